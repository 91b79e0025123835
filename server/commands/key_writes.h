/* Commands that make one change to each of some keys, and reply by how that went. On a lone server
 * they reply at once, and in a fleet when the changes have been applied. */
#ifndef SERVER_COMMANDS_KEY_WRITES_H
#define SERVER_COMMANDS_KEY_WRITES_H

#include "server/commands/call.h"

/* A status that holds an errno has no bit. */
#define STATUS_BIT(status) (1U << (status))
_Static_assert(STATUS_IO <= 32, "every other status has a bit");

struct key_write_reply {
    /* If not 0, the reply is the number of keys changed, and these STATUS_BITs are no errors.
     * Otherwise it is OK. */
    unsigned uncounted;
    const char *missing; /* The error for a missing key, if not NOFILTER. */
};

/* `how` is static, or NULL for OK and the usual errors. */
void write_key(const struct call *call, const struct change *change,
               const struct key_write_reply *how);
void write_keys(const struct call *call, const struct change *change, const struct bytes *keys,
                size_t n_keys, const struct key_write_reply *how);

#endif

/* How commands treat the keys that the configuration declares. */
#ifndef SERVER_COMMANDS_DECLARED_KEYS_H
#define SERVER_COMMANDS_DECLARED_KEYS_H

#include "server/commands/creation.h"
#include "server/commands/item_replies.h"

/* Whether a check of `key` that failed with `status` is answered "maybe", as its filter is not
 * complete. */
bool declared_answers_maybe(const struct call *call, struct bytes key, enum filter_family family,
                            enum status status);

/* The task with which a write goes to `key`. It may point into *room. */
struct item_task declared_write_task(const struct item_task *task, struct bytes key,
                                     struct creation *room);

/* These two reply with an error, and return true, if a client may not make the write. The first
 * refuses any write to a followed key, and the second judges a command that is not on items. */
bool declared_refuses_followed(const struct call *call, struct bytes key);
bool declared_refuses_command(const struct call *call);

#endif

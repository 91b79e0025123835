/* Bringing one filter over from RedisBloom or from another Tamis. */
#ifndef SERVER_CLI_MIGRATE_KEY_H
#define SERVER_CLI_MIGRATE_KEY_H

#include "server/cli/chunks.h"

enum existing_keys { EXISTING_COMPARE, EXISTING_REPLACE, EXISTING_SKIP };

enum verdict {
    VERDICT_COPIED,
    VERDICT_PRESENT,  /* The destination had the key already, and that will do. */
    VERDICT_GONE,     /* It was deleted or expired at the source. */
    VERDICT_CHANGING, /* It was not copied, because it kept changing. */
    VERDICT_FAILED,   /* It was not copied, and `error` says why. */
    VERDICT_CUT_OFF,  /* Likewise, and a connection is lost. */
    N_VERDICTS,
};

struct migration {
    struct client *source;
    struct client *destination;
    bool is_from_tamis;
    enum existing_keys existing;
    uint64_t max_attempts;

    uint64_t n_keys[N_VERDICTS]; /* The caller keeps these. */
    struct error error;
};

/* The family of a key whose TYPE is this, or 0 if it is no filter. */
enum filter_family migrate_family_of(const redisReply *type);

/* Leaves the key at the destination either as it was, or whole and with its expiry. */
enum verdict migrate_key(struct migration *migration, struct bytes key);

#endif

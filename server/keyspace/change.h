/* Every mutation of the keyspace is one of these values, and change_apply is the one function that
 * carries it out, for a command, for recovery and for the fleet.
 *
 * A change holds its own conditions and its own time, so applying it depends on nothing but the
 * keyspace. It holds hashes, never items. */
#ifndef SERVER_KEYSPACE_CHANGE_H
#define SERVER_KEYSPACE_CHANGE_H

#include <stdint.h>

#include "server/keyspace/actor.h"

struct spool;

/* The numbers of types and flags are stored: never change them. Each comment lists the fields that
 * the type uses besides `key`, `flags` and `now_ms`, and how it can fail besides STATUS_NOMEM,
 * STATUS_IO, and STATUS_MISSING where it needs the key. */
enum change_type {
    /* family, hash_id, seed, effect (as a request), and spec and expire_at_ms to create a missing
     * key with. WRONG_TYPE, UNSUPPORTED, REHASH, LOADING. Recorded as its CHANGE_EFFECTs. */
    CHANGE_WRITE = 1,
    /* effect: what a CHANGE_WRITE did to one shard. CORRUPT. */
    CHANGE_EFFECT = 2,
    /* spec, expire_at_ms. EXISTS, WRONG_TYPE, LOADING, RANGE. */
    CHANGE_CREATE = 3,
    /* filter, expire_at_ms. EXISTS. */
    CHANGE_PUT = 4,
    CHANGE_DELETE = 5,
    /* target. EXISTS. */
    CHANGE_RENAME = 6,
    /* expire_at_ms, 0 to persist. DECLINED. */
    CHANGE_EXPIRE = 7,
    /* Empties the filter. */
    CHANGE_CLEAR = 8,
    /* Deletes every key. */
    CHANGE_FLUSH = 9,
    /* Expires the key, or turns its window, if that is due at now_ms. Never MISSING. */
    CHANGE_TICK = 10,
    /* token, spec. Opens a load. With the spec of a kind that is loaded whole, a missing key
     * becomes a placeholder that takes adds; without a spec, it is a dump and the key must be
     * missing. WRONG_TYPE, EXISTS, LOADING, and RANGE when too many are open. */
    CHANGE_OPEN = 11,
    /* token. Abandons a load; a placeholder is deleted with its last one. CANCELLED. */
    CHANGE_CLOSE = 12,
    /* token, filter, kept, and began_ms if the key has marks. Ends a load with its result.
     * CANCELLED if the load is no longer open: the key was deleted or replaced, or a later load was
     * published. */
    CHANGE_PUBLISH = 13,
    /* Marks the key's filter as suspect, until a whole filter replaces it. Never MISSING. */
    CHANGE_SUSPECT = 14,
    /* Marks every filter, and every key that is missing. */
    CHANGE_SUSPECT_ALL = 15,
    /* Ends all suspicion, as CHANGE_FLUSH does too. DECLINED if there is none. */
    CHANGE_ACCEPT_LOSS = 16,
};

enum change_flag {
    CHANGE_REPLACE = 1,     /* PUT, RENAME: even if the key is taken. */
    CHANGE_REBUILD = 2,     /* OPEN: a rebuild, which any load displaces. Needs no spec. */
    CHANGE_IF_LASTING = 4,  /* EXPIRE: only if the key has no expiry. */
    CHANGE_IF_EXPIRING = 8, /* EXPIRE: only if it has one. */
    CHANGE_IF_LATER = 16,   /* EXPIRE */
    CHANGE_IF_EARLIER = 32, /* EXPIRE */
    /* WRITE, CREATE, OPEN: the entry that it makes is_declared, and is a placeholder if its kind is
     * loaded whole. */
    CHANGE_DECLARED = 64,
    /* OPEN: the key starts to remember its adds. PUBLISH: the table holds the recent adds, so they
     * are remembered further. See load_marks.h. */
    CHANGE_KEEP_ADDS = 128,
};

/* Borrows all that it points to. */
struct change {
    enum change_type type;
    unsigned flags;
    struct bytes key;
    /* The key first expires, and for a write its window turns, if that is due by then. 0 lets no
     * time pass. */
    uint64_t now_ms;

    struct effect effect; /* As a request it may hold any number of items. */
    enum filter_family family;
    enum hash_id hash_id; /* With the seed: what the items were hashed for. */
    uint64_t seed;

    const struct filter_spec *spec;
    uint64_t expire_at_ms;
    struct bytes target;
    uint64_t token;
    uint64_t began_ms;

    struct filter *filter; /* Applying takes references of its own to these two. */
    struct spool *kept;
    struct bytes attachment; /* What stands for those two in a record; see struct recorder. */
};

/* Whether version 1 of the journal and of a fleet's log cannot hold the change. */
static inline bool change_needs_version2(const struct change *change)
{
    return change->type > CHANGE_PUBLISH || change->flags >= CHANGE_DECLARED ||
           change->began_ms != 0 ||
           (change->spec != NULL && filter_sizing_version(change->spec) > 1);
}

/* Whether a filter takes an op, or 0 for a check, from the commands of `family`. Client libraries
 * have no methods for XF.*, so Xor filters take the checks and adds of BF.* too. */
static inline bool filter_serves(const struct filter *filter, enum filter_family family,
                                 enum filter_op op)
{
    return filter->ops->family == family ||
           (filter->ops->family == FAMILY_XOR && family == FAMILY_BLOOM && op <= OP_ADD);
}

struct change_result {
    uint8_t *outcomes; /* Set by the caller of a CHANGE_WRITE on items: room for one each. */
    uint64_t number;   /* Maintenance: the step's result. */
    bool was_rebuild;  /* PUBLISH: the load was a rebuild. */

    const struct hash_function *hash; /* With the seed: what STATUS_REHASH asks for. */
    uint64_t seed;
};

/* Applies the change and tells the keyspace's subscribers what was done. A change that fails does
 * nothing. The actor may be inside the gate or outside, and pauses if the change needs that.
 * `result` may be NULL unless items are written. */
MUST_CHECK enum status change_apply(struct actor *actor, const struct change *change,
                                    struct change_result *result);

enum { EFFECT_BATCH_WORDS = 2 * FILTER_BATCH, EFFECT_BATCH_EFFECTS = 128 };

/* The effects of many CHANGE_EFFECTs on items, gathered so that their cache misses overlap. */
struct effect_batch {
    size_t n_effects, n_words, n_keys, key_bytes;
    struct effect effects[EFFECT_BATCH_EFFECTS];
    /* Consecutive effects on one key form a group. Each has its key, and where it ends. */
    struct bytes keys[KEYSPACE_MAX_PREFETCH];
    struct group_end {
        size_t effects, words;
    } ends[KEYSPACE_MAX_PREFETCH];
    uint64_t words[EFFECT_BATCH_WORDS];
    char key_room[2 * MAX_KEY_SIZE];
};

/* As change_apply for each of them, up to the first that fails. */
MUST_CHECK enum status change_apply_batch(struct actor *actor, const struct effect_batch *batch);

#endif

/* Applies the log's entries to this node's keyspace, and knows the last one that it applied. */
#ifndef SERVER_FLEET_APPLIER_H
#define SERVER_FLEET_APPLIER_H

#include "server/fleet/health.h"
#include "server/fleet/proposals.h"
#include "server/fleet/recent.h"
#include "server/fleet/tail.h"

struct applier {
    struct keyspace *keyspace;
    struct proposals *proposals;
    struct health *health;
    _Atomic uint64_t time_ms; /* Every expiry and turn that was due by then has been applied. */

    /* Only the follower uses these three. */
    bool is_whole;            /* The keyspace is not a checkpoint that was restored in part. */
    struct timeline timeline; /* Of the entries that the keyspace holds; empty if not known. */
    struct recent_entries recent;

    /* The follower holds it, outside the gate, for the whole of each entry. */
    pthread_mutex_t mutex;
    struct entry_id last; /* Applied. Its position is 0 if the filters match no entry. */
    struct tail tail;
};

void applier_init(struct applier *applier, struct proposals *proposals, struct health *health);
void applier_fini(struct applier *applier);

struct entry_id applier_last(struct applier *applier);

/* Sets `last` after the keyspace has changed other than by an entry. It cancels any checkpoint that
 * is being written. */
void applier_set_last(struct applier *applier, struct entry_id last);

/* Says that the keyspace is that of the checkpoint at `base`, in a log with this timeline. */
void applier_restart(struct applier *applier, struct entry_id base, const struct timeline *engine);

/* Applies the entry that follows `last`, on a thread that is exempt from the budget. A failure
 * clears `last`, unless only the connection failed and the keyspace is unchanged. */
MUST_CHECK bool applier_apply(struct applier *applier, const struct log_entry *entry, uint64_t term,
                              struct engine_connection *connection, struct error *error);

/* For a repair: applies an entry that followed other entries than this node's, and leaves `last`
 * clear. A filter that fails to take what the entry brings it becomes suspect. An entry of a term
 * that the node has left is older than some that it holds, and so may only add. */
MUST_CHECK bool applier_merge(struct applier *applier, const struct log_entry *entry, uint64_t term,
                              struct engine_connection *connection, struct error *error);
void applier_suspect_all(struct applier *applier);

#endif

/* This node's proposals on their way: from whoever proposes one, through the appender to the
 * engine, and back through the follower, which applies it. A round of a proposal is over when the
 * engine has acknowledged its entry and the follower has applied that same entry. */
#ifndef SERVER_FLEET_PROPOSALS_H
#define SERVER_FLEET_PROPOSALS_H

#include <pthread.h>

#include "server/fleet/round.h"

struct proposals {
    const struct settings *settings;
    uint64_t node_id;
    struct admission admission;
    _Atomic uint64_t n_uncertain_writes;

    pthread_mutex_t mutex; /* Guards all below, and the last fields of each proposal. */
    pthread_cond_t has_work;
    struct link queued;
    struct link sent;
    uint64_t n_tickets;
    uint64_t n_batches;
    bool is_closed;
};

void proposals_init(struct proposals *proposals, const struct settings *settings,
                    struct keyspace *keyspace, uint64_t node_id);

/* Queues a proposal, or fails it at once with STATUS_STALE unless the node `takes_writes`. */
void proposals_submit(struct proposals *proposals, struct proposal *proposal, bool takes_writes);

/* These fail some of the proposals: those that have waited too long; the unsent; all; and all,
 * including those to come. */
void proposals_expire(struct proposals *proposals);
void proposals_refuse_queued(struct proposals *proposals);
void proposals_abandon(struct proposals *proposals);
void proposals_close(struct proposals *proposals);

struct outgoing_batch {
    uint64_t sequence;
    struct buffer bytes;
    struct blob attachment;
};

/* For the appender. Packs what is queued, and returns false if nothing is to be sent within
 * `wait_ms`. The caller frees the bytes either way. */
bool proposals_take(struct proposals *proposals, struct outgoing_batch *batch, uint64_t wait_ms);
void proposals_acknowledge(struct proposals *proposals, uint64_t sequence, uint64_t token);
void proposals_fail(struct proposals *proposals, uint64_t sequence, enum status failure);

/* For the follower. NULL if the proposal has been given up; otherwise it lasts until it is
 * released. `token` is the entry's if the whole round has now been applied, and otherwise 0. */
struct proposal *proposals_claim(struct proposals *proposals, uint64_t ticket);
void proposals_release(struct proposals *proposals, struct proposal *proposal, uint64_t token);

#endif

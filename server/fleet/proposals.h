/* This node's proposals on their way: from whoever proposes one, through the appender to the
 * engine, and back through the follower, which applies it. A round of a proposal is over when the
 * engine has acknowledged its entry, the follower has applied that same entry, and every node that
 * holds a lease has too. */
#ifndef SERVER_FLEET_PROPOSALS_H
#define SERVER_FLEET_PROPOSALS_H

#include <pthread.h>

#include "server/fleet/health.h"
#include "server/fleet/round.h"

struct proposals {
    const struct settings *settings;
    struct health *health; /* Its mutex is taken inside the one below. */
    uint64_t node_id;
    struct admission admission;
    _Atomic uint64_t n_uncertain_writes;

    pthread_mutex_t mutex; /* Guards all below, and the last fields of each proposal. */
    pthread_cond_t has_work;
    struct link queued;
    struct link sent;
    uint64_t n_tickets;
    struct term_position visible; /* The follower's term, and what every reader has passed in it. */
    bool is_closed;
};

void proposals_init(struct proposals *proposals, struct health *health, struct keyspace *keyspace);

/* Queues a proposal, or fails it at once with STATUS_STALE unless the node `takes_writes`. */
void proposals_submit(struct proposals *proposals, struct proposal *proposal, bool takes_writes);

/* These fail some of the proposals: those that have waited too long; the unsent; all; and all,
 * including those to come. */
void proposals_expire(struct proposals *proposals);
void proposals_refuse_queued(struct proposals *proposals);
void proposals_abandon(struct proposals *proposals);
void proposals_close(struct proposals *proposals);

/* For the appender. Packs what is queued, and returns false if nothing is to be sent within
 * `wait_ms`. The caller frees the bytes either way. */
bool proposals_take(struct proposals *proposals, struct outgoing_batch *batch, uint64_t wait_ms);
bool proposals_await_batch(struct proposals *proposals, uint64_t ticket); /* Whether any does. */
void proposals_acknowledge(struct proposals *proposals, uint64_t ticket, struct term_position at,
                           uint64_t token);
void proposals_fail(struct proposals *proposals, uint64_t ticket, enum status failure);

/* The first entry for which a proposal waits on the readers, or 0. Telling how far those have got
 * is false, and does nothing, unless that is in the follower's term. */
uint64_t proposals_first_unseen(struct proposals *proposals);
bool proposals_set_visible(struct proposals *proposals, struct term_position visible);
void proposals_set_term(struct proposals *proposals, uint64_t term);

/* For the follower. NULL if the proposal has been given up; otherwise it lasts until it is
 * released. `token` is the entry's if the whole round has now been applied, and otherwise 0. */
struct proposal *proposals_claim(struct proposals *proposals, uint64_t ticket);
void proposals_release(struct proposals *proposals, struct proposal *proposal, uint64_t token);

#endif

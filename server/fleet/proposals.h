/* This node's changes on their way round: from the thread that proposes one, through the appender
 * to the engine, and back through the follower, which applies it. */
#ifndef SERVER_FLEET_PROPOSALS_H
#define SERVER_FLEET_PROPOSALS_H

#include <pthread.h>

#include "server/fleet/batch.h"
#include "server/fleet/ledger.h"
#include "server/keyspace/keyspace.h"

struct playback;

struct proposal {
    struct bytes records;
    struct blob parcel;
    enum status status; /* Of applying it. */

    /* A single change has these two, */
    const struct change *change;
    struct change_result *result;
    /* and a block this, which the follower calls in the block's pause. */
    void (*perform)(struct proposal *proposal, struct actor *actor, struct playback *playback);

    /* Used only by proposals.c. */
    struct link link;
    pthread_cond_t settled;
    uint64_t ticket;
    uint64_t sequence;       /* Of its batch; 0 until it is in one. */
    uint64_t appended_token; /* Of the entry that the engine acknowledged. */
    uint64_t applied_token;  /* Of the entry that was applied, which a failover can make another. */
    enum status failure;
    bool is_claimed;
};

struct proposals {
    uint64_t node_id;
    pthread_mutex_t mutex; /* Guards all below, and the last part of each proposal. */
    pthread_cond_t has_work;
    struct link queued;
    struct link sent;
    uint64_t n_tickets;
    uint64_t n_batches;
    bool is_closed;
};

void proposals_init(struct proposals *proposals, uint64_t node_id);

/* Waits, outside the gate, until the proposal is both safe in the engine and applied here. Fails
 * with STATUS_UNCERTAIN if it may yet be either, and with anything else if it never will. */
MUST_CHECK enum status proposals_submit(struct proposals *proposals, struct proposal *proposal,
                                        uint64_t patience_ms);

/* Each of these fails what is waiting: the unsent, or all, or all now and later. */
void proposals_refuse_queued(struct proposals *proposals);
void proposals_abandon(struct proposals *proposals);
void proposals_close(struct proposals *proposals);

struct shipment {
    uint64_t sequence;
    struct buffer batch;
    struct blob parcel;
};

/* For the appender. Packs what is queued, and is false if nothing comes in time. */
bool proposals_take(struct proposals *proposals, struct shipment *shipment, uint64_t wait_ms);
void proposals_acknowledge(struct proposals *proposals, uint64_t sequence, uint64_t token);
void proposals_fail(struct proposals *proposals, uint64_t sequence, enum status failure);

/* For the follower. NULL if no one waits for it any more; otherwise it lasts until released. A
 * token of 0 says that it was not applied after all. */
struct proposal *proposals_claim(struct proposals *proposals, uint64_t ticket);
void proposals_release(struct proposals *proposals, struct proposal *proposal, uint64_t token);

#endif

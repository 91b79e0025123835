#include "server/fleet/proposals.h"

#include "server/util/clock.h"
#include "server/util/thread.h"

/* The engine copies a batch several times while it serves no one else. */
#define FULL_BATCH_SIZE (256 * KIB)

static struct proposal *proposal_at(struct link *link)
{
    return CONTAINER_OF(link, struct proposal, link);
}

void proposals_init(struct proposals *proposals, uint64_t node_id)
{
    *proposals = (struct proposals){.node_id = node_id,
                                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .has_work = PTHREAD_COND_INITIALIZER};
    list_init(&proposals->queued);
    list_init(&proposals->sent);
}

static bool has_succeeded(const struct proposal *proposal)
{
    return proposal->applied_token != 0 && proposal->applied_token == proposal->appended_token;
}

static bool is_settled(const struct proposal *proposal)
{
    return !proposal->is_claimed && (has_succeeded(proposal) || proposal->failure != STATUS_OK);
}

static void wake_if_settled(struct proposal *proposal)
{
    if (is_settled(proposal))
        pthread_cond_signal(&proposal->settled);
}

/* An unsent one leaves the queue at once, so that it stays unsent. */
static void fail(struct proposal *proposal, enum status failure)
{
    if (proposal->sequence == 0)
        list_remove(&proposal->link);
    if (proposal->failure == STATUS_OK)
        proposal->failure = failure;
    wake_if_settled(proposal);
}

static void await(struct proposals *proposals, struct proposal *proposal, uint64_t deadline_ms)
{
    while (!is_settled(proposal)) {
        const uint64_t now_ms = clock_steady_ms();
        if (proposal->failure != STATUS_OK)
            pthread_cond_wait(&proposal->settled, &proposals->mutex);
        else if (now_ms < deadline_ms)
            thread_wait_ms(&proposal->settled, &proposals->mutex, deadline_ms - now_ms);
        else
            fail(proposal, proposal->sequence == 0 ? STATUS_STALE : STATUS_UNCERTAIN);
    }
}

enum status proposals_submit(struct proposals *proposals, struct proposal *proposal,
                             uint64_t patience_ms)
{
    if (proposal->records.size > BATCH_MAX_PART_SIZE)
        return STATUS_RANGE;
    proposal->settled = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&proposals->mutex);
    proposal->ticket = ++proposals->n_tickets;
    list_append(&proposals->queued, &proposal->link);
    if (proposals->is_closed)
        fail(proposal, STATUS_STALE);
    pthread_cond_signal(&proposals->has_work);
    await(proposals, proposal, clock_steady_ms() + patience_ms);
    list_remove(&proposal->link);
    pthread_mutex_unlock(&proposals->mutex);
    pthread_cond_destroy(&proposal->settled);
    return has_succeeded(proposal) ? STATUS_OK : proposal->failure;
}

void proposals_refuse_queued(struct proposals *proposals)
{
    pthread_mutex_lock(&proposals->mutex);
    while (!list_is_empty(&proposals->queued))
        fail(proposal_at(proposals->queued.next), STATUS_STALE);
    pthread_mutex_unlock(&proposals->mutex);
}

void proposals_abandon(struct proposals *proposals)
{
    proposals_refuse_queued(proposals);
    pthread_mutex_lock(&proposals->mutex);
    for (struct link *at = proposals->sent.next; at != &proposals->sent; at = at->next)
        fail(proposal_at(at), STATUS_UNCERTAIN);
    pthread_mutex_unlock(&proposals->mutex);
}

void proposals_close(struct proposals *proposals)
{
    pthread_mutex_lock(&proposals->mutex);
    proposals->is_closed = true;
    pthread_cond_signal(&proposals->has_work);
    pthread_mutex_unlock(&proposals->mutex);
    proposals_abandon(proposals);
}

/* A change with a parcel travels alone, so that a node which cannot fetch it has applied no part of
 * the entry, and can simply try again. */
static void pack(struct proposals *proposals, struct shipment *shipment)
{
    shipment->sequence = ++proposals->n_batches;
    shipment->parcel = proposal_at(proposals->queued.next)->parcel;
    batch_begin(&shipment->batch, proposals->node_id);
    do {
        struct proposal *const proposal = proposal_at(list_pop(&proposals->queued));
        list_append(&proposals->sent, &proposal->link);
        proposal->sequence = shipment->sequence;
        batch_add(&shipment->batch, (struct batch_part){proposal->perform != NULL, proposal->ticket,
                                                        proposal->records});
    } while (!list_is_empty(&proposals->queued) && shipment->batch.size < FULL_BATCH_SIZE &&
             shipment->parcel.id == 0 && proposal_at(proposals->queued.next)->parcel.id == 0);
}

bool proposals_take(struct proposals *proposals, struct shipment *shipment, uint64_t wait_ms)
{
    pthread_mutex_lock(&proposals->mutex);
    if (list_is_empty(&proposals->queued) && !proposals->is_closed)
        thread_wait_ms(&proposals->has_work, &proposals->mutex, wait_ms);
    const bool has_work = !list_is_empty(&proposals->queued);
    if (has_work)
        pack(proposals, shipment);
    pthread_mutex_unlock(&proposals->mutex);
    if (has_work)
        batch_end(&shipment->batch);
    return has_work;
}

void proposals_acknowledge(struct proposals *proposals, uint64_t sequence, uint64_t token)
{
    pthread_mutex_lock(&proposals->mutex);
    for (struct link *at = proposals->sent.next; at != &proposals->sent; at = at->next) {
        struct proposal *const proposal = proposal_at(at);
        if (proposal->sequence == sequence) {
            proposal->appended_token = token;
            wake_if_settled(proposal);
        }
    }
    pthread_mutex_unlock(&proposals->mutex);
}

void proposals_fail(struct proposals *proposals, uint64_t sequence, enum status failure)
{
    pthread_mutex_lock(&proposals->mutex);
    for (struct link *at = proposals->sent.next; at != &proposals->sent; at = at->next) {
        if (proposal_at(at)->sequence == sequence)
            fail(proposal_at(at), failure);
    }
    pthread_mutex_unlock(&proposals->mutex);
}

struct proposal *proposals_claim(struct proposals *proposals, uint64_t ticket)
{
    struct proposal *found = NULL;
    pthread_mutex_lock(&proposals->mutex);
    for (struct link *at = proposals->sent.next; found == NULL && at != &proposals->sent;
         at = at->next) {
        if (proposal_at(at)->ticket == ticket && !is_settled(proposal_at(at)))
            found = proposal_at(at);
    }
    if (found != NULL)
        found->is_claimed = true;
    pthread_mutex_unlock(&proposals->mutex);
    return found;
}

void proposals_release(struct proposals *proposals, struct proposal *proposal, uint64_t token)
{
    pthread_mutex_lock(&proposals->mutex);
    proposal->is_claimed = false;
    proposal->applied_token = token;
    wake_if_settled(proposal);
    pthread_mutex_unlock(&proposals->mutex);
}

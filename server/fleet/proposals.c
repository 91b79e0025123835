#include "server/fleet/proposals.h"

#include "server/fleet/lease.h"
#include "server/fleet/timing.h"
#include "server/util/clock.h"
#include "server/util/thread.h"

static struct proposal *proposal_at(struct link *link)
{
    return CONTAINER_OF(link, struct proposal, link);
}

void proposals_init(struct proposals *proposals, struct health *health, struct keyspace *keyspace)
{
    *proposals = (struct proposals){.settings = health->settings,
                                    .health = health,
                                    .node_id = health->node_id,
                                    .admission.keyspace = keyspace,
                                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .has_work = PTHREAD_COND_INITIALIZER};
    list_init(&proposals->queued);
    list_init(&proposals->sent);
}

/* This and the next five functions are called under the mutex. */
static void enqueue(struct proposals *proposals, struct proposal *proposal, bool has_progressed)
{
    if (has_progressed)
        proposal->deadline_ms = clock_steady_ms() + fleet_timeout_ms(proposals->settings);
    proposal->ticket = proposal->position = proposal->appended_token = proposal->applied_token = 0;
    list_append(&proposals->queued, &proposal->link);
    pthread_cond_signal(&proposals->has_work);
}

/* Queues the proposal for another round, or hands it back to its proposer. */
static void end_round(struct proposals *proposals, struct proposal *proposal)
{
    list_remove(&proposal->link);
    const bool has_progressed = round_end(proposal, &proposals->admission);
    if (proposal->n_settled < proposal->n_writes) {
        if (!proposals->is_closed) {
            enqueue(proposals, proposal, has_progressed);
            return;
        }
        proposal->failure = STATUS_STALE; /* No appender is left to take it from the queue. */
        round_end(proposal, &proposals->admission);
    }
    proposals->n_uncertain_writes +=
        proposal->failure == STATUS_UNCERTAIN &&
        (proposal->n_writes == 0 || proposal->writes->change.type != CHANGE_TICK);
    progress_advance(&proposal->progress, PROPOSAL_SETTLED);
}

static bool awaits_readers(const struct proposals *proposals, const struct proposal *proposal)
{
    return fleet_uses_leases(proposals->settings) &&
           proposal->position > proposals->visible.position;
}

static void end_round_if_over(struct proposals *proposals, struct proposal *proposal)
{
    const bool has_succeeded = proposal->applied_token != 0 &&
                               proposal->applied_token == proposal->appended_token &&
                               !awaits_readers(proposals, proposal);
    if (proposal->is_claimed || (!has_succeeded && proposal->failure == STATUS_OK))
        return;
    if (has_succeeded) {
        /* The entry counts as acknowledged only now. Had the engine lost it before any node applied
         * it, no client would have been told of it, and the filters must not become suspect. */
        health_note_acknowledged(proposals->health,
                                 (struct term_position){proposal->term, proposal->position});
        proposal->failure = STATUS_OK;
    }
    end_round(proposals, proposal);
}

/* The first failure stands, and STATUS_OK is none. */
static void fail(struct proposals *proposals, struct proposal *proposal, enum status failure)
{
    if (proposal->failure == STATUS_OK)
        proposal->failure = failure;
    end_round_if_over(proposals, proposal);
}

static void fail_due(struct proposals *proposals, struct link *list, uint64_t now_ms,
                     enum status failure)
{
    for (struct link *link = list->next; link != list;) {
        struct proposal *const proposal = proposal_at(link);
        link = link->next;
        fail(proposals, proposal, proposal->deadline_ms <= now_ms ? failure : STATUS_OK);
    }
}

static void fail_all_due(struct proposals *proposals, uint64_t now_ms)
{
    pthread_mutex_lock(&proposals->mutex);
    fail_due(proposals, &proposals->sent, now_ms, STATUS_UNCERTAIN);
    fail_due(proposals, &proposals->queued, now_ms, STATUS_STALE);
    pthread_mutex_unlock(&proposals->mutex);
}

void proposals_submit(struct proposals *proposals, struct proposal *proposal, bool takes_writes)
{
    pthread_mutex_lock(&proposals->mutex);
    enqueue(proposals, proposal, true);
    if (proposals->is_closed || !takes_writes)
        fail(proposals, proposal, STATUS_STALE);
    pthread_mutex_unlock(&proposals->mutex);
}

void proposals_expire(struct proposals *proposals)
{
    fail_all_due(proposals, clock_steady_ms());
}

void proposals_refuse_queued(struct proposals *proposals)
{
    pthread_mutex_lock(&proposals->mutex);
    fail_due(proposals, &proposals->queued, UINT64_MAX, STATUS_STALE);
    pthread_mutex_unlock(&proposals->mutex);
}

void proposals_abandon(struct proposals *proposals)
{
    fail_all_due(proposals, UINT64_MAX);
}

void proposals_close(struct proposals *proposals)
{
    pthread_mutex_lock(&proposals->mutex);
    proposals->is_closed = true;
    pthread_cond_signal(&proposals->has_work);
    pthread_mutex_unlock(&proposals->mutex);
    proposals_abandon(proposals);
}

/* Adds a round of the first queued proposal to the batch, and returns whether there was anything to
 * add. It releases the mutex meanwhile. */
static bool pack_next(struct proposals *proposals, struct outgoing_batch *batch)
{
    struct proposal *const proposal = proposal_at(list_pop(&proposals->queued));
    list_append(&proposals->sent, &proposal->link);
    proposal->ticket = ++proposals->n_tickets;
    proposal->batch_ticket = batch->ticket;
    proposal->is_claimed = true;
    pthread_mutex_unlock(&proposals->mutex);
    const size_t size_before = batch->bytes.size;
    const enum status status = round_pack(proposal, &proposals->admission, &batch->bytes);
    const bool has_added = batch->bytes.size > size_before;
    pthread_mutex_lock(&proposals->mutex);
    proposal->is_claimed = false;
    if (has_added) {
        batch->attachment = proposal->attachment;
        end_round_if_over(proposals, proposal);
    } else {
        proposal->failure = status;
        end_round(proposals, proposal);
    }
    return has_added;
}

/* A change with an attachment travels alone, so that a node which cannot fetch it has applied no
 * part of the entry, and can simply try again. */
bool proposals_take(struct proposals *proposals, struct outgoing_batch *batch, uint64_t wait_ms)
{
    batch_begin(&batch->bytes, proposals->node_id);
    pthread_mutex_lock(&proposals->mutex);
    if (list_is_empty(&proposals->queued) && !proposals->is_closed)
        thread_wait_ms(&proposals->has_work, &proposals->mutex, wait_ms);
    batch->ticket = proposals->n_tickets + 1;
    bool has_parts = false;
    while (!list_is_empty(&proposals->queued) && batch->bytes.size < BATCH_FULL_SIZE &&
           batch->attachment.id == 0 &&
           !(has_parts && proposal_at(proposals->queued.next)->attachment.id != 0))
        has_parts |= pack_next(proposals, batch);
    pthread_mutex_unlock(&proposals->mutex);
    batch_end(&batch->bytes);
    if (batch->bytes.failed)
        proposals_fail(proposals, batch->ticket, STATUS_NOMEM);
    return has_parts && !batch->bytes.failed;
}

bool proposals_await_batch(struct proposals *proposals, uint64_t ticket)
{
    bool is_awaited = false;
    pthread_mutex_lock(&proposals->mutex);
    for (struct link *link = proposals->sent.next; link != &proposals->sent; link = link->next)
        is_awaited |= proposal_at(link)->batch_ticket == ticket;
    pthread_mutex_unlock(&proposals->mutex);
    return is_awaited;
}

/* Tells each proposal of a batch its entry, or else the failure. One that has its entry is given
 * the time to outwait a reader that has died. */
static void conclude_batch(struct proposals *proposals, uint64_t ticket, struct term_position at,
                           uint64_t token, enum status failure)
{
    const uint64_t outwaited_ms = clock_steady_ms() + 2 * (uint64_t)LEASE_LAPSE_MS;
    pthread_mutex_lock(&proposals->mutex);
    for (struct link *link = proposals->sent.next; link != &proposals->sent;) {
        struct proposal *const proposal = proposal_at(link);
        link = link->next;
        if (proposal->batch_ticket != ticket)
            continue;
        proposal->term = at.term;
        proposal->position = at.position;
        proposal->appended_token = token;
        if (awaits_readers(proposals, proposal))
            proposal->deadline_ms = max_u64(proposal->deadline_ms, outwaited_ms);
        fail(proposals, proposal, failure);
    }
    pthread_mutex_unlock(&proposals->mutex);
}

void proposals_acknowledge(struct proposals *proposals, uint64_t ticket, struct term_position at,
                           uint64_t token)
{
    conclude_batch(proposals, ticket, at, token, STATUS_OK);
}

void proposals_fail(struct proposals *proposals, uint64_t ticket, enum status failure)
{
    conclude_batch(proposals, ticket, (struct term_position){0}, 0, failure);
}

/* Batches are acknowledged in the order in which they were sent. */
uint64_t proposals_first_unseen(struct proposals *proposals)
{
    uint64_t position = 0;
    pthread_mutex_lock(&proposals->mutex);
    for (struct link *link = proposals->sent.next; position == 0 && link != &proposals->sent;
         link = link->next) {
        if (awaits_readers(proposals, proposal_at(link)))
            position = proposal_at(link)->position;
    }
    pthread_mutex_unlock(&proposals->mutex);
    return position;
}

bool proposals_set_visible(struct proposals *proposals, struct term_position visible)
{
    pthread_mutex_lock(&proposals->mutex);
    const bool is_same_term = visible.term == proposals->visible.term;
    if (is_same_term)
        proposals->visible.position = max_u64(proposals->visible.position, visible.position);
    for (struct link *link = proposals->sent.next; link != &proposals->sent;) {
        struct proposal *const proposal = proposal_at(link);
        link = link->next;
        end_round_if_over(proposals, proposal);
    }
    pthread_mutex_unlock(&proposals->mutex);
    return is_same_term;
}

void proposals_set_term(struct proposals *proposals, uint64_t term)
{
    pthread_mutex_lock(&proposals->mutex);
    if (proposals->visible.term != term)
        proposals->visible = (struct term_position){term, 0};
    pthread_mutex_unlock(&proposals->mutex);
}

struct proposal *proposals_claim(struct proposals *proposals, uint64_t ticket)
{
    struct proposal *found = NULL;
    pthread_mutex_lock(&proposals->mutex);
    for (struct link *link = proposals->sent.next; found == NULL && link != &proposals->sent;
         link = link->next) {
        if (proposal_at(link)->ticket == ticket && proposal_at(link)->applied_token == 0)
            found = proposal_at(link);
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
    end_round_if_over(proposals, proposal);
    pthread_mutex_unlock(&proposals->mutex);
}

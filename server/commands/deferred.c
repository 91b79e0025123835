#include "server/commands/deferred.h"

#include <assert.h>
#include <stdlib.h>

#include "server/commands/clients.h"
#include "server/commands/growth.h"
#include "server/commands/tracking.h"
#include "server/fleet/fleet.h"
#include "server/util/arena.h"

/* A reply that is still to be made: a conclusion, or those of a block's reads. */
struct pending_reply {
    size_t immediate_end; /* The immediate replies up to this offset come before it. */
    size_t writes_end;    /* Its writes are those up to this index that no earlier one has. */
    const struct command_desc *desc;
    struct conclusion conclusion;
    struct bytes reads;
};

struct deferred {
    struct proposal proposal;
    struct arena copies;
    struct buffer writes;  /* Of struct write. */
    struct buffer pending; /* Of struct pending_reply. */
    struct reply immediate;
    struct pending_reply last_added;
    bool is_short_of_memory; /* For the present command, or for any of a block's. */

    /* A block has these. Its replies are kept apart, since the fleet may yet fail to confirm it. */
    request_runner *run_reads;
    struct call context;
    struct reply block_replies;

    size_t n_replied;
    struct pending_reply last_replied;
};

static struct write *writes_of(const struct deferred *deferred)
{
    return (struct write *)(void *)deferred->writes.data;
}

bool deferred_begin(struct call *call, request_runner *run_reads)
{
    struct deferred *const deferred = malloc(sizeof *deferred);
    if (deferred == NULL) {
        call_fail_buffers(call);
        return false;
    }
    struct budget *const budget = &call->services->clients->buffers;
    const struct reply empty = {.buffer.budget = budget, .resp3 = call->reply->resp3};
    *deferred = (struct deferred){.copies.budget = budget,
                                  .writes.budget = budget,
                                  .pending.budget = budget,
                                  .immediate = empty,
                                  .run_reads = run_reads,
                                  .context = *call,
                                  .block_replies = empty};
    call->session->deferred = deferred;
    call->services->clients->n_blocked++;
    call->reply = &deferred->immediate;
    return true;
}

/* Adding */

static void *copy(struct deferred *deferred, const void *data, size_t size)
{
    void *const piece = arena_copy(&deferred->copies, data, size);
    deferred->is_short_of_memory |= piece == NULL;
    return piece;
}

static struct bytes copy_bytes(struct deferred *deferred, struct bytes bytes)
{
    return (struct bytes){copy(deferred, bytes.data, bytes.size), bytes.size};
}

static void add_write(struct deferred *deferred, const struct change *change,
                      const struct bytes *items, size_t n_items)
{
    struct bytes *const copies = copy(deferred, items, n_items * sizeof *items);
    for (size_t i = 0; i < n_items && !deferred->is_short_of_memory; i++)
        copies[i] = copy_bytes(deferred, items[i]);
    const struct write write = {.change = *change,
                                .items = copies,
                                .n_items = n_items,
                                .follows_read =
                                    deferred->last_added.reads.size > 0 &&
                                    deferred->last_added.writes_end == deferred->proposal.n_writes,
                                .result.outcomes = arena_alloc(&deferred->copies, n_items)};
    buffer_append(&deferred->writes, &write, sizeof write);
    deferred->is_short_of_memory |= write.result.outcomes == NULL || deferred->writes.failed;
    deferred->proposal.n_writes++;
}

void deferred_add_change(const struct call *call, const struct change *change,
                         const struct bytes *items, size_t n_items)
{
    struct deferred *const deferred = call->session->deferred;
    struct change kept = *change;
    kept.key = copy_bytes(deferred, change->key);
    kept.target = copy_bytes(deferred, change->target);
    if (change->spec != NULL)
        kept.spec = copy(deferred, change->spec, sizeof *change->spec);
    for (; n_items > WRITE_MAX_ITEMS; items += WRITE_MAX_ITEMS, n_items -= WRITE_MAX_ITEMS)
        add_write(deferred, &kept, items, WRITE_MAX_ITEMS);
    add_write(deferred, &kept, items, n_items);
}

/* Outside a block, a command for which there is no memory is taken back and refused alone. */
static void add_pending(const struct call *call, struct pending_reply pending)
{
    struct deferred *const deferred = call->session->deferred;
    pending.desc = call->desc;
    pending.immediate_end = deferred->immediate.buffer.size;
    pending.writes_end = deferred->proposal.n_writes;
    if (!deferred->is_short_of_memory)
        buffer_append(&deferred->pending, &pending, sizeof pending);
    deferred->is_short_of_memory |= deferred->pending.failed;
    if (!deferred->is_short_of_memory) {
        deferred->last_added = pending;
    } else if (deferred->run_reads == NULL) {
        deferred->proposal.n_writes = deferred->last_added.writes_end;
        deferred->writes.size = deferred->proposal.n_writes * sizeof(struct write);
        deferred->is_short_of_memory = deferred->writes.failed = deferred->pending.failed = false;
        call_fail_buffers(call);
    }
}

void deferred_add_conclusion(const struct call *call, struct conclusion conclusion)
{
    add_pending(call, (struct pending_reply){.conclusion = conclusion});
}

void deferred_add_reads(const struct call *call, struct bytes requests)
{
    add_pending(call, (struct pending_reply){.reads = requests});
}

/* Replying */

static void copy_immediate(const struct deferred *deferred, size_t end, struct reply *reply)
{
    const size_t start = deferred->last_replied.immediate_end;
    if (end > start)
        buffer_append(&reply->buffer, deferred->immediate.buffer.data + start, end - start);
}

/* Makes the replies that need no more than the first `n_applied` writes. */
static void reply_up_to(struct deferred *deferred, const struct call *call, size_t n_applied)
{
    const struct pending_reply *const all = (const void *)deferred->pending.data;
    for (; deferred->n_replied < deferred->pending.size / sizeof *all; deferred->n_replied++) {
        const struct pending_reply *const next = &all[deferred->n_replied];
        if (next->writes_end > n_applied)
            return;
        const size_t first = deferred->last_replied.writes_end;
        copy_immediate(deferred, next->immediate_end, call->reply);
        const size_t start = call->reply->buffer.size;
        assert(next->reads.size == 0 || deferred->run_reads != NULL);
        if (next->reads.size > 0)
            deferred->run_reads(call, next->reads);
        else
            next->conclusion.reply(call, &next->conclusion, writes_of(deferred) + first,
                                   next->writes_end - first);
        call_count_errors(call, next->desc, start);
        deferred->last_replied = *next;
    }
    copy_immediate(deferred, deferred->immediate.buffer.size, call->reply);
    call->reply->buffer.failed |= deferred->immediate.buffer.failed;
}

static void observe_block(struct proposal *proposal, size_t n_applied, struct actor *actor)
{
    struct deferred *const deferred = CONTAINER_OF(proposal, struct deferred, proposal);
    struct call call = deferred->context;
    call.actor = actor;
    call.reply = &deferred->block_replies;
    reply_up_to(deferred, &call, n_applied);
}

void deferred_propose(const struct call *call)
{
    struct deferred *const deferred = call->session->deferred;
    struct proposal *const proposal = &deferred->proposal;
    proposal->writes = writes_of(deferred);
    proposal->observe = deferred->run_reads != NULL ? observe_block : NULL;
    progress_init(&proposal->progress);
    if (deferred->is_short_of_memory || (proposal->n_writes == 0 && proposal->observe == NULL))
        progress_advance(&proposal->progress, PROPOSAL_SETTLED);
    else
        fleet_propose(call->services->fleet, proposal);
}

struct progress *deferred_progress(struct deferred *deferred)
{
    return &deferred->proposal.progress;
}

bool deferred_is_large(const struct deferred *deferred)
{
    return deferred->copies.size + deferred->writes.size + deferred->block_replies.buffer.size >
           4 * LOOP_MAX_BYTES;
}

/* A block that the fleet refuses, or does not confirm, has one error for all its replies. */
void deferred_reply(const struct call *call)
{
    struct deferred *const deferred = call->session->deferred;
    keyspace_enter(call->actor);
    for (size_t i = 0; !deferred->is_short_of_memory && i < deferred->proposal.n_writes; i++) {
        const struct write *const write = &writes_of(deferred)[i];
        growth_note_write(call, write->change.key, write->status, write->result.outcomes,
                          write->n_items);
        if ((i + 1) % KEYS_AT_ONCE == 0)
            keyspace_yield_if_due(call->actor);
    }
    keyspace_leave(call->actor);
    const size_t start = call->reply->buffer.size;
    if (deferred->run_reads == NULL)
        reply_up_to(deferred, call, deferred->proposal.n_writes);
    else if (deferred->is_short_of_memory)
        call_fail_buffers(call);
    else if (deferred->proposal.failure != STATUS_OK)
        call_fail(call, deferred->proposal.failure);
    else
        reply_splice(call->reply, &deferred->block_replies);
    call_count_errors(call, deferred->context.desc, start);
    session_end_transaction(call->session);
    if (deferred->run_reads != NULL && call->session->tracking.is_active)
        tracking_conclude(call->session);
    deferred_end(call->session, call->services->clients);
}

void deferred_end(struct session *session, struct clients *clients)
{
    struct deferred *const deferred = session->deferred;
    if (deferred == NULL)
        return;
    progress_fini(&deferred->proposal.progress);
    arena_fini(&deferred->copies);
    buffer_fini(&deferred->writes);
    buffer_fini(&deferred->pending);
    buffer_fini(&deferred->immediate.buffer);
    buffer_fini(&deferred->block_replies.buffer);
    free(deferred);
    session->deferred = NULL;
    clients->n_blocked--;
}

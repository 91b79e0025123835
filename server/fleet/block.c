#include "server/fleet/block.h"

#include "server/fleet/admission.h"
#include "server/fleet/forecast.h"

/* A block is rehearsed again if one of its filters is replaced while it is on its way. */
enum { MAX_REHEARSALS = 8 };

struct rehearsal {
    struct sequencer sequencer;
    struct forecast forecast;
    struct record_writer writer;
    struct buffer records;
    bool is_out_of_memory;
};

static enum status collect(struct sequencer *sequencer, struct actor *actor,
                           const struct change *change, struct change_result *result)
{
    struct rehearsal *const rehearsal = CONTAINER_OF(sequencer, struct rehearsal, sequencer);
    const enum status status = forecast_add(&rehearsal->forecast, actor, change, result);
    rehearsal->is_out_of_memory |= status == STATUS_NOMEM;
    if (status != STATUS_OK)
        return status;
    record_append(&rehearsal->writer, change, &rehearsal->records);
    if (change_count_items(change) > 0)
        memset(result->outcomes, OUTCOME_NO, change_count_items(change));
    return STATUS_OK;
}

struct performance {
    struct sequencer sequencer;
    struct playback *playback;
};

static bool is_same_change(const struct change *asked, const struct change *collected)
{
    if (asked->type != collected->type || !bytes_equal(asked->key, collected->key))
        return false;
    const size_t n_items = change_count_items(asked);
    if (n_items != change_count_items(collected) || asked->effect.op != collected->effect.op)
        return false;
    return n_items == 0 || asked->hash_id != collected->hash_id || asked->seed != collected->seed ||
           memcmp(asked->effect.words, collected->effect.words,
                  asked->effect.n_words * sizeof(uint64_t)) == 0;
}

/* Exactly the collected changes are applied, in order, whatever is asked. A command that stops at
 * its first failure asks for fewer than it did in rehearsal, where nothing fails. */
static enum status replay(struct sequencer *sequencer, struct actor *actor,
                          const struct change *asked, struct change_result *result)
{
    struct playback *const playback =
        CONTAINER_OF(sequencer, struct performance, sequencer)->playback;
    for (struct change collected; playback_next(playback, &collected);) {
        if (is_same_change(asked, &collected)) {
            const enum status status = playback_apply(playback, actor, &collected, result);
            return status == STATUS_REHASH ? STATUS_CANCELLED : status; /* It is too late. */
        }
        playback_apply(playback, actor, &collected, NULL);
    }
    return STATUS_UNCERTAIN;
}

struct block_proposal {
    struct proposal proposal;
    struct block *block;
};

static void perform(struct proposal *proposal, struct actor *actor, struct playback *playback)
{
    struct block *const block = CONTAINER_OF(proposal, struct block_proposal, proposal)->block;
    struct performance performance = {{replay}, playback};
    actor->sequencer = &performance.sequencer;
    block->perform(block, actor);
    actor->sequencer = NULL;
}

static enum status rehearse_and_propose(struct block *block, struct actor *actor,
                                        struct proposals *proposals, uint64_t patience_ms)
{
    struct rehearsal rehearsal = {.sequencer = {collect}};
    actor->sequencer = &rehearsal.sequencer;
    block->rehearse(block, actor);
    actor->sequencer = NULL;
    actor_leave(actor);
    const double memory_needed = rehearsal.forecast.memory_needed;
    forecast_fini(&rehearsal.forecast);

    struct block_proposal proposed = {
        {.records = buffer_bytes(&rehearsal.records), .perform = perform}, block};
    enum status status = STATUS_NOMEM;
    if (!rehearsal.is_out_of_memory && !rehearsal.records.failed &&
        admission_allows(&actor->keyspace->budget, memory_needed))
        status = proposals_submit(proposals, &proposed.proposal, patience_ms);
    buffer_fini(&rehearsal.records);
    actor_enter(actor);
    return status == STATUS_OK ? proposed.proposal.status : status;
}

enum status block_commit(struct block *block, struct actor *actor, struct proposals *proposals,
                         uint64_t patience_ms)
{
    enum status status = STATUS_REHASH;
    for (unsigned i = 0; i < MAX_REHEARSALS && status == STATUS_REHASH; i++)
        status = rehearse_and_propose(block, actor, proposals, patience_ms);
    return status;
}

/* Leaves the playback where it was, unless that fails. */
static enum status check_hashing(struct playback *playback, const struct actor *actor)
{
    const struct bytes records = playback->reader.rest;
    struct forecast forecast = {0};
    enum status status = STATUS_OK;
    for (struct change change; status == STATUS_OK && playback_next(playback, &change);)
        status = forecast_add(&forecast, actor, &change, NULL);
    forecast_fini(&forecast);
    if (status == STATUS_NOMEM)
        playback->failure = status;
    if (playback->failure != STATUS_OK)
        return playback->failure;
    playback_start(playback, records, playback->time_ms);
    return status;
}

enum status block_apply(struct playback *playback, struct actor *actor, struct proposal *proposal)
{
    actor_pause(actor);
    const enum status status = check_hashing(playback, actor);
    if (status != STATUS_OK)
        return status;
    actor->pinned = true;
    actor->now_ms = playback->time_ms;
    if (proposal != NULL)
        proposal->perform(proposal, actor, playback);
    for (struct change change; playback_next(playback, &change);)
        playback_apply(playback, actor, &change, NULL);
    actor->pinned = false;
    return STATUS_OK;
}

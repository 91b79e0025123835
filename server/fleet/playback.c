#include "server/fleet/playback.h"

void playback_start(struct playback *playback, struct bytes records, uint64_t time_ms)
{
    record_reader_start(&playback->reader, records);
    playback->time_ms = time_ms;
    playback->failure = STATUS_OK;
}

void playback_fini(struct playback *playback)
{
    record_reader_fini(&playback->reader);
    buffer_fini(&playback->outcomes);
}

bool playback_next(struct playback *playback, struct change *change)
{
    if (playback->failure != STATUS_OK || record_reader_is_done(&playback->reader))
        return false;
    playback->failure = record_read(&playback->reader, change);
    return playback->failure == STATUS_OK;
}

static size_t change_count_items(const struct change *change)
{
    if (change->type != CHANGE_WRITE || change->effect.op >= OP_COMPACT)
        return 0;
    return change->effect.n_words / (change->hash_id == HASH_MURMUR_PAIR ? 2 : 1);
}

static enum status apply(struct playback *playback, struct actor *actor,
                         const struct change *change, struct change_result *result)
{
    if (change_brings_filter(change) && change->filter == NULL)
        return STATUS_CORRUPT;
    const size_t n_items = change_count_items(change);
    if (!buffer_reserve(&playback->outcomes, n_items)) {
        buffer_fini(&playback->outcomes);
        return STATUS_NOMEM;
    }
    result->outcomes = (uint8_t *)playback->outcomes.data;
    struct change timed = *change;
    timed.now_ms = playback->time_ms;
    const enum status status = change_apply(actor, &timed, result);
    return status == STATUS_OK && n_items > 0 &&
                   memchr(result->outcomes, OUTCOME_NOMEM, n_items) != NULL
               ? STATUS_NOMEM
               : status;
}

enum status playback_apply(struct playback *playback, struct actor *actor,
                           const struct change *change, struct change_result *result)
{
    const enum status status = apply(playback, actor, change, result);
    if (status == STATUS_NOMEM || status == STATUS_IO || status == STATUS_CORRUPT)
        playback->failure = status;
    return status;
}

#include "server/log/replay.h"

#include "server/keyspace/lazy_free.h"
#include "server/util/spool.h"

enum { WORK_PER_PAUSE = 8192, WORK_PER_CHANGE = 32 };

static void count_work(struct replayer *replayer, size_t work)
{
    replayer->work += work;
    if (replayer->work >= WORK_PER_PAUSE) {
        replayer->work = 0;
        keyspace_yield(&replayer->actor);
    }
}

static enum status apply_batch(struct replayer *replayer)
{
    struct effect_batch *const batch = &replayer->batch;
    if (batch->n_effects == 0)
        return STATUS_OK;
    const enum status status = change_apply_batch(&replayer->actor, batch);
    count_work(replayer, batch->n_words);
    batch->n_effects = batch->n_words = batch->n_keys = batch->key_bytes = 0;
    return status;
}

/* The effect is on the key of the record that was read last. */
static enum status enqueue(struct replayer *replayer, const struct effect *effect, bool is_same_key)
{
    if (effect->n_words == 0 || effect->n_words > EFFECT_BATCH_WORDS)
        return STATUS_CORRUPT;
    struct effect_batch *const batch = &replayer->batch;
    if (batch->n_effects == EFFECT_BATCH_EFFECTS || batch->n_keys == KEYSPACE_MAX_PREFETCH ||
        batch->n_words + effect->n_words > EFFECT_BATCH_WORDS || batch->key_bytes > MAX_KEY_SIZE) {
        const enum status status = apply_batch(replayer);
        if (status != STATUS_OK)
            return status;
    }
    const struct bytes key = replayer->reader.key;
    if (batch->n_keys == 0 || (!is_same_key && !bytes_equal(key, batch->keys[batch->n_keys - 1]))) {
        char *const copy = memcpy(batch->key_room + batch->key_bytes, key.data, key.size);
        batch->keys[batch->n_keys++] = (struct bytes){copy, key.size};
        batch->key_bytes += key.size;
    }
    uint64_t *const words = batch->words + batch->n_words;
    memcpy(words, effect->words, effect->n_words * sizeof *words);
    batch->n_words += effect->n_words;
    batch->effects[batch->n_effects++] =
        (struct effect){effect->op, effect->sequence, words, effect->n_words};
    batch->ends[batch->n_keys - 1] = (struct group_end){batch->n_effects, batch->n_words};
    return STATUS_OK;
}

enum status replay_recorded(struct replayer *replayer, const struct change *change)
{
    if (keyspace_is_stopping(replayer->actor.keyspace))
        return STATUS_CANCELLED;
    /* A write is recorded only as its effects. */
    enum status status = change->type == CHANGE_WRITE ? STATUS_CORRUPT : apply_batch(replayer);
    if (status == STATUS_OK) {
        status = change_apply(&replayer->actor, change, NULL);
        count_work(replayer, WORK_PER_CHANGE + change->effect.n_words);
    }
    return status;
}

static enum status replay_with_attachment(struct replayer *replayer, struct change *change,
                                          replay_step *step)
{
    /* The effects before it are applied first, since a repair keeps them if the fetch fails. */
    enum status status = apply_batch(replayer);
    keyspace_leave(&replayer->actor);
    if (status == STATUS_OK)
        status = replayer->fetch(replayer, change);
    keyspace_enter(&replayer->actor);
    if (status == STATUS_OK)
        status = step(replayer, change);
    lazy_free_filter(replayer->actor.keyspace, change->filter);
    spool_release(change->kept);
    return status;
}

static enum status replay_record(struct replayer *replayer, replay_step *step, bool is_first)
{
    struct record_reader *const reader = &replayer->reader;
    const bool batches_effects = step == replay_recorded;
    /* Most of a journal is short records, which need no struct change and no key comparison. */
    if (batches_effects && !is_first && record_next_is_short(reader)) {
        struct effect effect;
        const enum status status = record_read_short(reader, &effect);
        return status == STATUS_OK ? enqueue(replayer, &effect, true) : status;
    }
    struct change change;
    const enum status status = record_read(reader, &change);
    if (status != STATUS_OK)
        return status;
    if (batches_effects && change.type == CHANGE_EFFECT &&
        !filter_op_is_maintenance(change.effect.op))
        return enqueue(replayer, &change.effect, false);
    return change.type == CHANGE_PUT || change.type == CHANGE_PUBLISH
               ? replay_with_attachment(replayer, &change, step)
               : step(replayer, &change);
}

enum status replay_run(struct replayer *replayer, struct bytes run, replay_step *step)
{
    struct record_reader *const reader = &replayer->reader;
    enum status status = STATUS_OK;
    record_reader_start(reader, run);
    for (; status == STATUS_OK && !record_reader_is_done(reader); replayer->n_records++)
        status = replay_record(replayer, step, reader->rest.size == run.size);
    return status;
}

enum status replay_finish(struct replayer *replayer, enum status status)
{
    if (status == STATUS_OK && replayer->batch.n_effects > 0)
        status = change_apply_batch(&replayer->actor, &replayer->batch);
    record_reader_fini(&replayer->reader);
    return status;
}

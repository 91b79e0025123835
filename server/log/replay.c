#include "server/log/replay.h"

#include "server/util/spool.h"

enum { WORK_PER_PAUSE = 8192, WORK_PER_CHANGE = 32 };

static void count_work(struct replayer *replayer, size_t work)
{
    replayer->work += work;
    if (replayer->work >= WORK_PER_PAUSE) {
        replayer->work = 0;
        actor_leave(&replayer->actor);
    }
}

static void prefetch_words(const struct filter *filter, const uint64_t *words, size_t n_words)
{
    const size_t width = filter->ops->hash->n_words;
    const size_t n_items = width == 1 ? n_words : n_words / width;
    for (size_t done = 0; done < n_items; done += FILTER_BATCH)
        filter_prefetch(filter, words + done * width, min_u64(n_items - done, FILTER_BATCH));
}

static enum status apply_effects(const struct effect_batch *batch, struct catalog *catalog)
{
    struct entry *entries[CATALOG_MAX_PREFETCH];
    const size_t n_keys = batch->n_keys;
    catalog_prefetch(catalog, batch->keys, n_keys);
    for (size_t i = 0, start = 0; i < n_keys; start = batch->ends[i++].words) {
        struct entry *const entry = catalog_find(catalog, batch->keys[i]);
        if (entry == NULL || entry->filter == NULL)
            return STATUS_MISSING;
        entries[i] = entry;
        prefetch_words(entry->filter, batch->words + start, batch->ends[i].words - start);
    }
    enum status status = STATUS_OK;
    for (size_t i = 0, next = 0; i < n_keys; i++) {
        for (; next < batch->ends[i].effects && status == STATUS_OK; next++)
            status = filter_replay(entries[i]->filter, &batch->effects[next]);
        catalog_wake(catalog, entries[i]);
    }
    return status;
}

static enum status apply_batch(struct replayer *replayer)
{
    struct effect_batch *const batch = &replayer->batch;
    if (batch->n_effects == 0)
        return STATUS_OK;
    actor_pause(&replayer->actor);
    const enum status status = apply_effects(batch, replayer->actor.keyspace->catalog);
    count_work(replayer, batch->n_words);
    batch->n_effects = batch->n_words = batch->n_keys = batch->key_bytes = 0;
    return status;
}

/* The effect is on the key of the record that was read last. */
static enum status enqueue(struct replayer *replayer, const struct effect *effect, bool is_same_key)
{
    if (effect->n_words == 0 || effect->n_words > REPLAY_BATCH_WORDS)
        return STATUS_CORRUPT;
    struct effect_batch *const batch = &replayer->batch;
    if (batch->n_effects == REPLAY_BATCH_EFFECTS || batch->n_keys == CATALOG_MAX_PREFETCH ||
        batch->n_words + effect->n_words > REPLAY_BATCH_WORDS || batch->key_bytes > MAX_KEY_SIZE) {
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
    if (change->type == CHANGE_EFFECT && !filter_op_is_maintenance(change->effect.op))
        return enqueue(replayer, &change->effect, false);
    if (replayer->actor.keyspace->stopping)
        return STATUS_CANCELLED;
    /* A write is recorded only as its effects. */
    enum status status = change->type == CHANGE_WRITE ? STATUS_CORRUPT : apply_batch(replayer);
    if (status == STATUS_OK) {
        actor_pause(&replayer->actor);
        status = change_apply(&replayer->actor, change, NULL);
        count_work(replayer, WORK_PER_CHANGE + change->effect.n_words);
    }
    return status;
}

static enum status replay_change(struct replayer *replayer, replay_step *step)
{
    struct change change;
    enum status status = record_read(&replayer->reader, &change);
    if (status != STATUS_OK)
        return status;
    if (change.type != CHANGE_PUT && change.type != CHANGE_PUBLISH)
        return step(replayer, &change);

    /* The effects before it are applied first, since a repair keeps them if the fetch fails. */
    status = apply_batch(replayer);
    actor_leave(&replayer->actor);
    if (status == STATUS_OK)
        status = replayer->fetch(replayer, &change);
    if (status == STATUS_OK)
        status = step(replayer, &change);
    filter_release(change.filter);
    spool_release(change.kept);
    return status;
}

enum status replay_run(struct replayer *replayer, struct bytes run, replay_step *step)
{
    struct record_reader *const reader = &replayer->reader;
    enum status status = STATUS_OK;
    record_reader_start(reader, run);
    for (; status == STATUS_OK && reader->rest.size > 0; replayer->n_records++) {
        /* Most of a journal is short records, which need no struct change and no key comparison. */
        if (step == replay_recorded && reader->rest.size < run.size &&
            record_next_is_short(reader)) {
            struct effect effect;
            status = record_read_short(reader, &effect);
            if (status == STATUS_OK)
                status = enqueue(replayer, &effect, true);
        } else {
            status = replay_change(replayer, step);
        }
    }
    return status;
}

enum status replay_finish(struct replayer *replayer, enum status status)
{
    if (status == STATUS_OK)
        status = apply_batch(replayer);
    actor_leave(&replayer->actor);
    record_reader_fini(&replayer->reader);
    return status;
}

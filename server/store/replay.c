#include "server/store/replay.h"

#include <stdlib.h>

#include "server/log/record.h"
#include "server/util/spool.h"

enum { BATCH_WORDS = 2 * FILTER_BATCH, BATCH_EFFECTS = 128, WORK_PER_SLICE = 8192 };
enum { WORK_PER_CHANGE = 32, KEYS_PER_SLICE = 1024 };

struct stretch_end {
    size_t effects, words;
};

/* Effects wait here, across runs, so that the cache misses of many single adds overlap. */
struct batch {
    size_t n_effects, n_words, n_keys, key_bytes;
    struct effect effects[BATCH_EFFECTS];
    struct bytes keys[CATALOG_MAX_PREFETCH]; /* One for each stretch of effects on one key. */
    struct stretch_end ends[CATALOG_MAX_PREFETCH];
    uint64_t words[BATCH_WORDS];
    char key_room[2 * MAX_KEY_SIZE];
};

struct replay {
    struct run_visitor visitor;
    struct actor actor;
    struct attachment_codec *codec;
    struct record_reader reader;
    uint64_t n_records;
    size_t work; /* In this slice, counted in items. */
    struct batch batch;
};

static void account(struct replay *replay, size_t work)
{
    replay->work += work;
    if (replay->work >= WORK_PER_SLICE) {
        replay->work = 0;
        actor_leave(&replay->actor);
    }
}

static void prefetch_words(const struct filter *filter, const uint64_t *words, size_t n_words)
{
    const size_t width = filter->ops->hash->n_words;
    const size_t n_items = width == 1 ? n_words : n_words / width;
    for (size_t done = 0; done < n_items; done += FILTER_BATCH)
        filter_prefetch(filter, words + done * width, min_u64(n_items - done, FILTER_BATCH));
}

static enum status apply_effects(const struct batch *batch, struct catalog *catalog)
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

static enum status drain(struct replay *replay)
{
    struct batch *const batch = &replay->batch;
    if (batch->n_effects == 0)
        return STATUS_OK;
    actor_pause(&replay->actor);
    const enum status status = apply_effects(batch, replay->actor.keyspace->catalog);
    account(replay, batch->n_words);
    batch->n_effects = batch->n_words = batch->n_keys = batch->key_bytes = 0;
    return status;
}

/* The effect is on the key of the record that was read last. */
static enum status enqueue(struct replay *replay, const struct effect *effect, bool is_same_key)
{
    if (effect->n_words == 0 || effect->n_words > BATCH_WORDS)
        return STATUS_CORRUPT;
    struct batch *const batch = &replay->batch;
    if (batch->n_effects == BATCH_EFFECTS || batch->n_keys == CATALOG_MAX_PREFETCH ||
        batch->n_words + effect->n_words > BATCH_WORDS || batch->key_bytes > MAX_KEY_SIZE) {
        const enum status status = drain(replay);
        if (status != STATUS_OK)
            return status;
    }
    const struct bytes key = replay->reader.key;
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
    batch->ends[batch->n_keys - 1] = (struct stretch_end){batch->n_effects, batch->n_words};
    return STATUS_OK;
}

static enum status apply_alone(struct replay *replay, struct change *change)
{
    enum status status = change->type == CHANGE_WRITE ? STATUS_CORRUPT : drain(replay);
    if (status == STATUS_OK && (change->type == CHANGE_PUT || change->type == CHANGE_PUBLISH)) {
        actor_leave(&replay->actor);
        status = attachment_codec_open(replay->codec, change);
    }
    if (status == STATUS_OK) {
        actor_pause(&replay->actor);
        status = change_apply(&replay->actor, change, NULL);
        account(replay, WORK_PER_CHANGE + change->effect.n_words);
    }
    filter_release(change->filter);
    spool_release(change->kept);
    return status;
}

static enum status replay_record(struct replay *replay, bool is_first_of_run)
{
    struct record_reader *const reader = &replay->reader;
    if (!is_first_of_run && record_next_is_short(reader)) {
        struct effect effect;
        const enum status status = record_read_short(reader, &effect);
        return status == STATUS_OK ? enqueue(replay, &effect, true) : status;
    }
    struct change change;
    const enum status status = record_read(reader, &change);
    if (status != STATUS_OK)
        return status;
    return change.type == CHANGE_EFFECT && change.effect.op < OP_COMPACT
               ? enqueue(replay, &change.effect, false)
               : apply_alone(replay, &change);
}

static enum status replay_run(struct run_visitor *visitor, struct bytes run)
{
    struct replay *const replay = CONTAINER_OF(visitor, struct replay, visitor);
    enum status status = STATUS_OK;
    record_reader_start(&replay->reader, run);
    while (status == STATUS_OK && !record_reader_is_done(&replay->reader)) {
        status = replay_record(replay, replay->reader.rest.size == run.size);
        if (status == STATUS_OK && replay->actor.keyspace->stopping)
            status = STATUS_CANCELLED;
        replay->n_records++;
    }
    return status;
}

/* The file is read outside the gate, since the disk may keep us waiting. */
struct gateless_source {
    struct source source;
    struct source *file;
    struct actor *actor;
};

static enum status read_outside_gate(struct source *source, void *data, size_t size)
{
    const struct gateless_source *const self = CONTAINER_OF(source, struct gateless_source, source);
    actor_leave(self->actor);
    return source_read(self->file, data, size);
}

enum status replay_file(struct source *source, uint64_t number, struct keyspace *keyspace,
                        struct attachment_codec *codec, uint64_t *n_records)
{
    struct replay *const replay = calloc(1, sizeof *replay);
    if (replay == NULL)
        return STATUS_NOMEM;
    replay->visitor.visit = replay_run;
    replay->actor = (struct actor){.keyspace = keyspace, .may_block = true};
    replay->codec = codec;
    codec->number = number;

    struct gateless_source gateless = {
        {read_outside_gate, source->remaining}, source, &replay->actor};
    struct frames_survey survey;
    enum status status =
        frames_read(&gateless.source, number, &replay->visitor, &keyspace->stopping, &survey);
    if (status == STATUS_OK)
        status = drain(replay);
    actor_leave(&replay->actor);
    *n_records += replay->n_records;
    record_reader_fini(&replay->reader);
    free(replay);

    const bool is_no_fault_of_the_file = status == STATUS_OK || status == STATUS_NOMEM ||
                                         status == STATUS_IO || status == STATUS_NEWER ||
                                         keyspace->stopping;
    return is_no_fault_of_the_file ? status : STATUS_CORRUPT;
}

/* Noted as records, since the catalog must not change under a scan. */
struct closings {
    struct record_writer writer;
    struct buffer run;
};

static void note_closings(void *context, struct entry *entry)
{
    struct closings *const closings = context;
    for (size_t i = 0; entry->loads != NULL && i < entry->loads->n_open; i++) {
        const struct change close = {
            .type = CHANGE_CLOSE, .key = entry_key(entry), .token = entry->loads->open[i].token};
        record_append(&closings->writer, &close, &closings->run);
    }
}

enum status replay_close_loads(struct keyspace *keyspace)
{
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    struct closings closings = {0};
    uint64_t cursor = 0;
    do {
        actor_yield(&actor);
        cursor = catalog_scan(keyspace->catalog, cursor, KEYS_PER_SLICE, note_closings, &closings);
    } while (cursor != 0);

    struct record_reader reader = {0};
    enum status status = closings.run.failed ? STATUS_NOMEM : STATUS_OK;
    record_reader_start(&reader, buffer_bytes(&closings.run));
    while (status == STATUS_OK && !record_reader_is_done(&reader)) {
        struct change close;
        status = record_read(&reader, &close);
        if (status == STATUS_OK)
            status = change_apply(&actor, &close, NULL);
    }
    actor_leave(&actor);
    record_reader_fini(&reader);
    buffer_fini(&closings.run);
    return status;
}

/* A frame is a u64 size, a run of records and a checksum. An empty one is the last. */
#include "server/fleet/tail.h"

#include "server/fleet/blob.h"
#include "server/fleet/playback.h"

#define FRAME_SIZE (64 * KIB)

static enum status admit(struct recorder *recorder, const struct change *change, size_t size)
{
    (void)recorder, (void)change, (void)size;
    return STATUS_OK; /* A record that cannot be kept costs the checkpoint, never the change. */
}

static void record(struct recorder *recorder, const struct change *change)
{
    struct tail *const tail = CONTAINER_OF(recorder, struct tail, recorder);
    if (tail->frames == NULL)
        return;
    struct change timeless = *change;
    if (change->type != CHANGE_TICK)
        timeless.now_ms = 0;
    record_append(&tail->writer, &timeless, &tail->run);
}

/* The engine is the journal: by the time a write is answered it is safe. */
static uint64_t flush(struct recorder *recorder)
{
    return recorder->safe.position;
}

void tail_init(struct tail *tail)
{
    *tail = (struct tail){.recorder = {.admit = admit, .record = record, .flush = flush}};
    progress_init(&tail->recorder.safe);
}

bool tail_start(struct tail *tail, const char *dir)
{
    record_writer_reset(&tail->writer);
    tail->frames = spool_create(dir, NULL);
    return tail->frames != NULL;
}

static enum status write_frame(struct sink *sink, struct bytes run)
{
    struct encoder encoder;
    encoder_init(&encoder, sink);
    encode_u64(&encoder, run.size);
    if (run.size > 0)
        encode_bytes(&encoder, run.data, run.size);
    encode_checksum(&encoder);
    return encoder.status;
}

static void end_frame(struct tail *tail)
{
    if (tail->run.failed ||
        write_frame(&tail->frames->sink, buffer_bytes(&tail->run)) != STATUS_OK) {
        spool_release(tail->frames);
        tail->frames = NULL;
    }
    buffer_fini(&tail->run);
    record_writer_reset(&tail->writer);
}

void tail_drain(struct tail *tail)
{
    if (tail->run.size >= FRAME_SIZE)
        end_frame(tail);
}

struct spool *tail_stop(struct tail *tail)
{
    if (tail->run.size > 0 || tail->run.failed)
        end_frame(tail);
    struct spool *const frames = tail->frames;
    tail->frames = NULL;
    return frames;
}

static enum status copy_frames(struct spool *frames, struct sink *sink)
{
    enum status status = spool_finish(frames);
    if (status != STATUS_OK)
        return status;
    struct spool_reader reader = spool_reader_open(frames, 0);
    while (status == STATUS_OK && reader.source.remaining > 0) {
        char piece[FRAME_SIZE];
        const size_t size = min_u64(reader.source.remaining, sizeof piece);
        status = source_read(&reader.source, piece, size);
        if (status == STATUS_OK)
            status = sink->write(sink, piece, size);
    }
    spool_reader_close(&reader);
    return status;
}

enum status tail_write(struct spool *frames, struct sink *sink)
{
    const enum status status = frames != NULL ? copy_frames(frames, sink) : STATUS_OK;
    return status == STATUS_OK ? write_frame(sink, bytes_of("")) : status;
}

static enum status read_frame(struct source *source, struct buffer *run)
{
    struct decoder decoder;
    decoder_init(&decoder, source);
    const uint64_t size = decode_u64(&decoder);
    run->size = 0;
    if (size > 0 && decoder_expect(&decoder, size, 1)) {
        if (!buffer_reserve(run, size))
            return STATUS_NOMEM;
        decode_bytes(&decoder, run->data, size);
        run->size = size;
    }
    decode_checksum(&decoder);
    return decoder.status;
}

static enum status replay_run(struct record_reader *reader, struct keyspace *keyspace,
                              struct engine_connection *connection)
{
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    enum status status = STATUS_OK;
    while (status == STATUS_OK && !record_reader_is_done(reader)) {
        struct change change;
        status = record_read(reader, &change);
        if (status == STATUS_OK && change.type == CHANGE_WRITE)
            status = STATUS_CORRUPT;
        if (status == STATUS_OK && change_brings_filter(&change)) {
            actor_leave(&actor);
            status =
                attachment_fetch(connection, change.attachment, &keyspace->budget, &change.filter);
        }
        if (status == STATUS_OK) {
            actor_pause(&actor);
            status = change_apply(&actor, &change, NULL);
        }
        filter_release(change.filter);
    }
    actor_leave(&actor);
    return status;
}

enum status tail_replay(struct source *source, struct keyspace *keyspace,
                        struct engine_connection *connection)
{
    struct buffer run = {0};
    struct record_reader reader = {0};
    enum status status = read_frame(source, &run);
    while (status == STATUS_OK && run.size > 0) {
        record_reader_start(&reader, buffer_bytes(&run));
        status = replay_run(&reader, keyspace, connection);
        if (status == STATUS_OK)
            status = read_frame(source, &run);
    }
    record_reader_fini(&reader);
    buffer_fini(&run);
    return status;
}

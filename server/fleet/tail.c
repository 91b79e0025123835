/* A frame is a u64 size, a run of records and a checksum. An empty one is the last. */
#include "server/fleet/tail.h"

#include "server/fleet/blob.h"
#include "server/log/replay.h"

#define FRAME_SIZE (64 * KIB)

/* A record that cannot be kept fails the checkpoint, never the change. */
static void record(struct subscriber *subscriber, const struct change *change)
{
    struct tail *const tail = CONTAINER_OF(subscriber, struct tail, subscriber);
    record_append(&tail->writer, change, &tail->run);
}

bool tail_start(struct tail *tail, struct keyspace *keyspace, const char *dir)
{
    *tail = (struct tail){{record}, keyspace, spool_create(dir, NULL)};
    if (tail->frames != NULL)
        keyspace_subscribe(keyspace, &tail->subscriber);
    return tail->frames != NULL;
}

static struct spool *take_frames(struct tail *tail)
{
    struct spool *const frames = tail->frames;
    if (frames != NULL)
        keyspace_unsubscribe(tail->keyspace, &tail->subscriber);
    tail->frames = NULL;
    return frames;
}

static enum status write_frame(struct sink *sink, struct bytes run)
{
    struct encoder encoder;
    encoder_init(&encoder, sink);
    encode_sized(&encoder, run);
    encode_checksum(&encoder);
    return encoder.status;
}

static void end_frame(struct tail *tail)
{
    if (tail->run.failed || write_frame(&tail->frames->sink, buffer_bytes(&tail->run)) != STATUS_OK)
        spool_release(take_frames(tail));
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
    return take_frames(tail);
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
    decode_sized(&decoder, run);
    decode_checksum(&decoder);
    return decoder.status;
}

struct tail_replay {
    struct replayer replayer;
    struct engine_connection *connection;
    struct error *error;
};

static enum status fetch(struct replayer *replayer, struct change *change)
{
    const struct tail_replay *const replay = CONTAINER_OF(replayer, struct tail_replay, replayer);
    return attachment_fetch(replay->connection, change->attachment,
                            keyspace_budget(replayer->actor.keyspace), &change->filter,
                            replay->error)
               ? STATUS_OK
               : replay->error->status;
}

bool tail_replay(struct source *source, struct keyspace *keyspace,
                 struct engine_connection *connection, struct error *error)
{
    struct tail_replay replay = {
        {{.keyspace = keyspace, .may_block = true}, fetch}, connection, error};
    struct buffer run = {0};
    enum status status = read_frame(source, &run);
    while (status == STATUS_OK && run.size > 0) {
        keyspace_enter(&replay.replayer.actor);
        status = replay_run(&replay.replayer, buffer_bytes(&run), replay_recorded);
        keyspace_leave(&replay.replayer.actor);
        if (status == STATUS_OK)
            status = read_frame(source, &run);
    }
    buffer_fini(&run);
    return blob_succeeded(connection, replay_finish(&replay.replayer, status), error);
}

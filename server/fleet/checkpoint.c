#include "server/fleet/checkpoint.h"

#include <inttypes.h>

#include "server/fleet/blob.h"
#include "server/log/image.h"
#include "server/util/log.h"

static struct image *capture(struct keyspace *keyspace)
{
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    keyspace_pause(&actor);
    struct image *const image = image_begin(&actor);
    keyspace_resume(&actor);
    return image;
}

/* Takes over the image, which is NULL if there was no memory for it. */
static enum status write_image(struct image *image, struct sink *sink)
{
    const enum status status =
        image_note_keys(image) ? image_write(image, sink, NULL) : STATUS_NOMEM;
    image_destroy(image);
    return status;
}

/* Writes an image captured at `from`, and the tail that brings it to `to`. */
static enum status write_image_and_tail(struct applier *applier, struct blob_writer *writer,
                                        struct entry_id *from, struct entry_id *to)
{
    struct engine_connection *const connection = writer->connection;
    pthread_mutex_lock(&applier->mutex);
    *from = applier->last;
    const bool is_recording = from->position != 0 && tail_start(&applier->tail, applier->keyspace,
                                                                connection->engine->settings->dir);
    struct image *const image = is_recording ? capture(applier->keyspace) : NULL;
    pthread_mutex_unlock(&applier->mutex);
    if (from->position == 0)
        return STATUS_STALE;

    enum status status = write_image(image, &writer->sink);

    pthread_mutex_lock(&applier->mutex);
    *to = applier->last;
    struct spool *const frames = tail_stop(&applier->tail);
    pthread_mutex_unlock(&applier->mutex);
    if (status == STATUS_OK && frames != NULL)
        status = tail_write(frames, &writer->sink);
    else if (status == STATUS_OK &&
             !ENGINE_FAIL(connection, writer->error, STATUS_CANCELLED,
                          "the node reloaded, or had no room for the writes made meanwhile"))
        status = STATUS_CANCELLED;
    spool_release(frames);
    return status;
}

bool checkpoint_write(struct applier *applier, struct engine_connection *connection,
                      struct membership who, bool take_over, struct error *error)
{
    struct blob_writer writer = blob_writer_open(connection, error);
    struct entry_id from = {0};
    struct entry_id to = {0};
    if (!engine_log_begin_checkpoint(connection, who, writer.blob.id, take_over, error) ||
        !blob_writer_close(&writer, write_image_and_tail(applier, &writer, &from, &to)) ||
        !engine_log_commit_checkpoint(connection, who, writer.blob, from.position, to, error))
        return false;
    log_message(LOG_VERBOSE, "wrote a checkpoint of %" PRIu64 " bytes at entry %" PRIu64,
                writer.blob.size, to.position);
    return true;
}

bool checkpoint_write_first(struct keyspace *keyspace, struct engine_connection *connection,
                            struct blob *checkpoint, uint64_t *default_seed, struct error *error)
{
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    keyspace_enter(&actor);
    *default_seed = keyspace_default_seed(&actor);
    keyspace_leave(&actor);
    struct blob_writer writer = blob_writer_open(connection, error);
    enum status status = write_image(capture(keyspace), &writer.sink);
    if (status == STATUS_OK)
        status = tail_write(NULL, &writer.sink);
    const bool written = blob_writer_close(&writer, status);
    *checkpoint = writer.blob;
    return written;
}

/* Where there is room for both, the old filters stay until the new ones are read, so that the fleet
 * can be seeded from them if the engine is lost meanwhile. */
static bool restore(struct keyspace *keyspace, struct engine_connection *connection,
                    const struct log_state *state, bool *is_whole, struct error *error)
{
    struct budget *const budget = keyspace_budget(keyspace);
    if (state->checkpoint.id == 0 || budget->used + state->checkpoint.size > budget->limit) {
        if (!succeeded(keyspace_replace(keyspace, state->default_seed, SUSPICION_NONE, NULL, NULL),
                       error))
            return false;
        *is_whole = false;
    }
    if (state->checkpoint.id == 0)
        return true;

    struct blob_reader reader = blob_reader_open(connection, state->checkpoint, error);
    const bool has_image =
        blob_succeeded(connection, image_restore(keyspace, &reader.source, NULL), error);
    *is_whole &= !has_image;
    const bool restored = has_image && tail_replay(&reader.source, keyspace, connection, error);
    blob_reader_close(&reader);
    return restored;
}

bool checkpoint_restore(struct applier *applier, struct engine_connection *connection,
                        const struct log_state *state, struct error *error)
{
    applier_set_last(applier, (struct entry_id){0});
    if (!restore(applier->keyspace, connection, state, &applier->is_whole, error))
        return false;
    applier_restart(applier, state->base, &state->timeline);
    return true;
}

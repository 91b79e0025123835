#include "server/fleet/checkpoint.h"

#include <inttypes.h>

#include "server/fleet/blob.h"
#include "server/log/image.h"
#include "server/util/log.h"

static struct image *capture(struct keyspace *keyspace)
{
    struct image *const image = image_create(keyspace);
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    actor_pause(&actor);
    const bool is_captured = image != NULL && image_capture(image, keyspace);
    actor_leave(&actor);
    if (is_captured)
        return image;
    image_destroy(image);
    return NULL;
}

/* Takes over the image, which is NULL if there was no memory for it. */
static enum status write_image(struct image *image, struct sink *sink)
{
    const enum status status = image != NULL ? image_write(image, sink, NULL) : STATUS_NOMEM;
    image_destroy(image);
    return status;
}

/* Writes an image captured at `from`, and the tail that brings it to `to`. */
static enum status write_image_and_tail(struct mirror *mirror, struct blob_writer *writer,
                                        struct place *from, struct place *to)
{
    struct engine_connection *const connection = writer->connection;
    pthread_mutex_lock(&mirror->mutex);
    *from = mirror->place;
    const bool is_recording = from->position != 0 && tail_start(&mirror->tail, mirror->keyspace,
                                                                connection->engine->settings->dir);
    struct image *const image = is_recording ? capture(mirror->keyspace) : NULL;
    pthread_mutex_unlock(&mirror->mutex);
    if (from->position == 0)
        return STATUS_STALE;

    enum status status = write_image(image, &writer->sink);

    pthread_mutex_lock(&mirror->mutex);
    *to = mirror->place;
    struct spool *const frames = tail_stop(&mirror->tail);
    pthread_mutex_unlock(&mirror->mutex);
    if (status == STATUS_OK && frames != NULL)
        status = tail_write(frames, &writer->sink);
    else if (status == STATUS_OK &&
             !ENGINE_FAIL(connection, writer->error, STATUS_CANCELLED,
                          "the node reloaded, or had no room for the writes made meanwhile"))
        status = STATUS_CANCELLED;
    spool_release(frames);
    return status;
}

bool checkpoint_write(struct mirror *mirror, struct engine_connection *connection,
                      struct membership who, bool seize, struct error *error)
{
    struct blob_writer writer = blob_writer_open(connection, error);
    struct place from = {0};
    struct place to = {0};
    if (!ledger_begin_checkpoint(connection, who, writer.blob.id, seize, error) ||
        !blob_writer_close(&writer, write_image_and_tail(mirror, &writer, &from, &to)) ||
        !ledger_commit_checkpoint(connection, who, writer.blob, from.position, to, error))
        return false;
    log_message(LOG_VERBOSE, "wrote a checkpoint of %" PRIu64 " bytes at entry %" PRIu64,
                writer.blob.size, to.position);
    return true;
}

bool checkpoint_write_first(struct keyspace *keyspace, struct engine_connection *connection,
                            struct blob *checkpoint, struct error *error)
{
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
                    const struct survey *survey, bool *is_whole, struct error *error)
{
    struct budget *const budget = &keyspace->budget;
    if (survey->checkpoint.id == 0 || budget->used + survey->checkpoint.size > budget->limit) {
        struct catalog *const empty = catalog_create(budget);
        if (empty == NULL)
            return succeeded(STATUS_NOMEM, error);
        keyspace_replace(keyspace, empty, survey->default_seed);
        *is_whole = false;
    }
    if (survey->checkpoint.id == 0)
        return true;

    struct blob_reader reader = blob_reader_open(connection, survey->checkpoint, error);
    const bool has_image =
        blob_succeeded(connection, image_restore(keyspace, &reader.source, NULL), error);
    *is_whole &= !has_image;
    const bool restored = has_image && tail_replay(&reader.source, keyspace, connection, error);
    blob_reader_close(&reader);
    return restored;
}

bool checkpoint_load(struct mirror *mirror, struct engine_connection *connection,
                     const struct survey *survey, bool *is_whole, struct error *error)
{
    mirror_set_place(mirror, (struct place){0});
    if (!restore(mirror->keyspace, connection, survey, is_whole, error))
        return false;
    *is_whole = true;
    mirror_set_place(mirror, survey->base);
    return true;
}

#include "server/fleet/checkpoint.h"

#include <inttypes.h>

#include "server/fleet/blob.h"
#include "server/log/image.h"
#include "server/util/log.h"

/* A connection that is still open has no reason of its own to give. */
static enum status explain(struct engine_connection *connection, enum status status)
{
    return status != STATUS_OK && connection->is_open
               ? engine_fail(connection, status, "%s", status_text(status))
               : status;
}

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
static enum status write_image(struct image *image, struct keyspace *keyspace, struct sink *sink)
{
    const enum status status =
        image != NULL ? image_write(image, sink, (struct image_options){NULL, &keyspace->stopping})
                      : STATUS_NOMEM;
    image_destroy(image);
    return status;
}

/* Writes the mirror as it goes from one place to another. */
static enum status write_moving(struct mirror *mirror, struct blob_writer *writer,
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

    enum status status = write_image(image, mirror->keyspace, &writer->sink);

    pthread_mutex_lock(&mirror->mutex);
    *to = mirror->place;
    struct spool *const frames = tail_stop(&mirror->tail);
    pthread_mutex_unlock(&mirror->mutex);
    if (status == STATUS_OK)
        status =
            frames != NULL
                ? tail_write(frames, &writer->sink)
                : engine_fail(connection, STATUS_CANCELLED,
                              "the node reloaded, or had no room for the writes made meanwhile");
    spool_release(frames);
    return status;
}

enum status checkpoint_write(struct mirror *mirror, struct engine_connection *connection,
                             struct membership who, bool seize)
{
    struct blob_writer writer = blob_writer_open(connection);
    struct place from = {0};
    struct place to = {0};
    enum status status = ledger_begin_checkpoint(connection, who, writer.blob.id, seize);
    if (status == STATUS_OK)
        status = write_moving(mirror, &writer, &from, &to);
    status = blob_writer_close(&writer, status);
    if (status == STATUS_OK)
        status = ledger_commit_checkpoint(connection, who, writer.blob, from.position, to);
    if (status == STATUS_OK)
        log_message(LOG_VERBOSE, "wrote a checkpoint of %" PRIu64 " bytes at entry %" PRIu64,
                    writer.blob.size, to.position);
    return explain(connection, status);
}

enum status checkpoint_write_first(struct keyspace *keyspace, struct engine_connection *connection,
                                   struct blob *checkpoint)
{
    struct blob_writer writer = blob_writer_open(connection);
    enum status status = write_image(capture(keyspace), keyspace, &writer.sink);
    if (status == STATUS_OK)
        status = tail_write(NULL, &writer.sink);
    status = blob_writer_close(&writer, status);
    *checkpoint = writer.blob;
    return explain(connection, status);
}

/* Takes over the catalog, which is NULL if there was no memory for it. */
static enum status swap_in(struct keyspace *keyspace, struct catalog *catalog,
                           uint64_t default_seed, bool *is_whole)
{
    if (catalog == NULL)
        return STATUS_NOMEM;
    keyspace_replace(keyspace, catalog, default_seed);
    *is_whole = false;
    return STATUS_OK;
}

/* Where there is room for both, the old filters stay until the new ones have come: should the
 * engine be lost meanwhile, they are what is left to seed the fleet from. */
static enum status restore(struct keyspace *keyspace, struct engine_connection *connection,
                           const struct survey *survey, bool *is_whole)
{
    struct budget *const budget = &keyspace->budget;
    enum status status = STATUS_OK;
    if (survey->checkpoint.id == 0 || budget->used + survey->checkpoint.size > budget->limit)
        status = swap_in(keyspace, catalog_create(budget), survey->default_seed, is_whole);
    if (survey->checkpoint.id == 0 || status != STATUS_OK)
        return status;

    struct blob_reader reader = blob_reader_open(connection, survey->checkpoint);
    struct catalog *catalog = NULL;
    uint64_t default_seed = 0;
    status = image_read(&reader.source, budget, (struct image_options){NULL, &keyspace->stopping},
                        &catalog, &default_seed);
    if (status == STATUS_OK)
        status = swap_in(keyspace, catalog, default_seed, is_whole);
    if (status == STATUS_OK)
        status = tail_replay(&reader.source, keyspace, connection);
    blob_reader_close(&reader);
    return status;
}

enum status checkpoint_load(struct mirror *mirror, struct engine_connection *connection,
                            const struct survey *survey, bool *is_whole)
{
    mirror_set_place(mirror, (struct place){0});
    const enum status status = restore(mirror->keyspace, connection, survey, is_whole);
    if (status != STATUS_OK)
        return explain(connection, status);
    *is_whole = true;
    mirror_set_place(mirror, survey->base);
    return STATUS_OK;
}

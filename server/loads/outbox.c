#include "server/loads/outbox.h"

#include <stdlib.h>

#include "server/loads/backup.h"
#include "server/loads/chunk.h"
#include "server/util/clock.h"
#include "server/util/numbers.h"

/* A dump that has been idle for this long is dropped for a new one that needs its room. */
enum { REPLACEABLE_AFTER_MS = 10 * 1000 };

struct dump {
    struct link link;
    uint64_t first_iterator;
    uint64_t size;
    uint64_t active_ms;  /* On the steady clock. */
    struct spool *spool; /* NULL once it has been read to the end. */
    bool is_backup;
    size_t key_size;
    char key[];
};

void outbox_init(struct outbox *outbox, struct keyspace *keyspace, const char *dir)
{
    *outbox = (struct outbox){keyspace, dir, PTHREAD_MUTEX_INITIALIZER, .next_id = random_u64()};
    list_init(&outbox->open);
    list_init(&outbox->ended);
}

static struct dump *dump_of(struct link *link)
{
    return CONTAINER_OF(link, struct dump, link);
}

static void destroy(struct dump *dump)
{
    if (dump != NULL)
        spool_release(dump->spool);
    free(dump);
}

/* Drops the longest idle dump, if it has been idle for that long. Returns whether it did. */
static bool drop_idle(struct outbox *outbox, uint64_t idle_ms)
{
    struct dump *dump = NULL;
    pthread_mutex_lock(&outbox->mutex);
    if (!list_is_empty(&outbox->open) &&
        clock_steady_ms() - dump_of(outbox->open.next)->active_ms >= idle_ms) {
        dump = dump_of(list_pop(&outbox->open));
        outbox->n_open--;
        outbox->bytes -= dump->size;
    }
    pthread_mutex_unlock(&outbox->mutex);
    const bool is_dropped = dump != NULL;
    destroy(dump);
    return is_dropped;
}

void outbox_sweep(struct outbox *outbox, uint64_t timeout_ms)
{
    while (drop_idle(outbox, timeout_ms))
        continue;
}

void outbox_fini(struct outbox *outbox)
{
    outbox_sweep(outbox, 0);
    while (!list_is_empty(&outbox->ended))
        destroy(dump_of(list_pop(&outbox->ended)));
}

/* Open dumps may take twice maxmemory on disk, but one dump alone is never refused. */
static bool try_reserve(struct outbox *outbox, uint64_t size)
{
    const uint64_t limit = keyspace_budget(outbox->keyspace)->limit;
    pthread_mutex_lock(&outbox->mutex);
    const bool fits = outbox->n_open < OUTBOX_MAX_DUMPS &&
                      (outbox->n_open == 0 || (outbox->bytes + size) / 2 <= limit);
    if (fits) {
        outbox->n_open++;
        outbox->bytes += size;
    }
    pthread_mutex_unlock(&outbox->mutex);
    return fits;
}

static bool write_file(struct keyspace *keyspace, const struct capture *capture,
                       struct spool *spool, struct error *error)
{
    return (capture != NULL
                ? succeeded(capture_write(keyspace, *capture, CHUNK_MAX_FILE_SIZE, &spool->sink),
                            error)
                : backup_write(keyspace, &spool->sink, error)) &&
           succeeded(spool_finish(spool), error);
}

bool outbox_open(struct outbox *outbox, const struct bytes *key, const struct capture *capture,
                 uint64_t *iterator, uint64_t *file_size, struct error *error)
{
    struct budget *const budget = keyspace_budget(outbox->keyspace);
    const uint64_t estimate = capture != NULL ? capture->size : budget->used;
    while (!try_reserve(outbox, estimate)) {
        if (!drop_idle(outbox, REPLACEABLE_AFTER_MS))
            return FAIL(error, "too many dumps are being fetched; try again in ten seconds");
    }
    const struct bytes name = key != NULL ? *key : bytes_of("");
    struct dump *const dump = malloc(sizeof *dump + name.size);
    if (dump != NULL) {
        *dump = (struct dump){.spool = spool_create_for(outbox->dir, budget, estimate),
                              .is_backup = key == NULL,
                              .key_size = name.size};
        memcpy(dump->key, name.data, name.size);
    }
    const bool is_written = dump != NULL && dump->spool != NULL
                                ? write_file(outbox->keyspace, capture, dump->spool, error)
                                : FAIL_AS(error, STATUS_NOMEM, "not enough memory");

    pthread_mutex_lock(&outbox->mutex);
    outbox->bytes -= estimate;
    if (is_written) {
        *iterator = dump->first_iterator = chunk_first_iterator(outbox->next_id++);
        *file_size = dump->size = dump->spool->size;
        dump->active_ms = clock_steady_ms();
        outbox->bytes += dump->size;
        list_append(&outbox->open, &dump->link);
    } else {
        outbox->n_open--;
    }
    pthread_mutex_unlock(&outbox->mutex);
    if (!is_written)
        destroy(dump);
    return is_written;
}

static bool is_dump_of(const struct dump *dump, const struct bytes *key)
{
    if (key == NULL)
        return dump->is_backup;
    return !dump->is_backup && bytes_equal(*key, (struct bytes){dump->key, dump->key_size});
}

static struct dump *find(struct link *dumps, const struct bytes *key, uint64_t first_iterator)
{
    for (struct link *link = dumps->previous; link != dumps; link = link->previous) {
        struct dump *const dump = dump_of(link);
        if (dump->first_iterator == first_iterator && is_dump_of(dump, key))
            return dump;
    }
    return NULL;
}

/* Moves the dump to the ended list, and hands its spool to the caller. The mutex is held. */
static struct spool *end(struct outbox *outbox, struct dump *dump)
{
    struct spool *const spool = dump->spool;
    dump->spool = NULL;
    outbox->n_open--;
    outbox->bytes -= dump->size;
    if (outbox->n_ended == OUTBOX_MAX_DUMPS)
        free(dump_of(list_pop(&outbox->ended)));
    else
        outbox->n_ended++;
    list_remove(&dump->link);
    list_append(&outbox->ended, &dump->link);
    return spool;
}

/* Gives a reference to the spool, unless the dump has ended before. The mutex is held. */
static enum status take_spool(struct outbox *outbox, const struct bytes *key, uint64_t iterator,
                              struct spool **spool)
{
    const uint64_t number = chunk_number(iterator);
    struct dump *dump = find(&outbox->open, key, iterator - number);
    if (dump == NULL)
        dump = find(&outbox->ended, key, iterator - number);
    if (dump == NULL)
        return STATUS_MISSING;
    const uint64_t last = divide_up(dump->size, CHUNK_SIZE);
    if (number > last || (number < last && dump->spool == NULL))
        return STATUS_MISSING;

    if (number < last) {
        dump->active_ms = clock_steady_ms();
        list_remove(&dump->link);
        list_append(&outbox->open, &dump->link);
        *spool = spool_retain(dump->spool);
    } else if (dump->spool != NULL) {
        *spool = end(outbox, dump);
    }
    return STATUS_OK;
}

enum status outbox_read(struct outbox *outbox, const struct bytes *key, uint64_t iterator,
                        struct buffer *chunk)
{
    struct spool *spool = NULL;
    pthread_mutex_lock(&outbox->mutex);
    enum status status = take_spool(outbox, key, iterator, &spool);
    pthread_mutex_unlock(&outbox->mutex);

    const uint64_t offset = chunk_number(iterator) * CHUNK_SIZE;
    if (spool != NULL && offset < spool->size) {
        struct spool_reader reader = spool_reader_open(spool, offset);
        const size_t size = min_u64(reader.source.remaining, CHUNK_SIZE);
        status = buffer_reserve(chunk, size)
                     ? source_read(&reader.source, chunk->data + chunk->size, size)
                     : STATUS_NOMEM;
        if (status == STATUS_OK)
            chunk->size += size;
        spool_reader_close(&reader);
    }
    spool_release(spool);
    return status;
}

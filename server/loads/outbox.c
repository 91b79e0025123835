#include "server/loads/outbox.h"

#include <pthread.h>
#include <stdlib.h>

#include "server/loads/chunk.h"
#include "server/util/clock.h"
#include "server/util/list.h"
#include "server/util/numbers.h"
#include "server/util/report.h"

/* A dump that has been idle for this long gives way to a new one that needs its room. */
enum { GIVE_WAY_MS = 10 * 1000 };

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

struct outbox {
    struct keyspace *keyspace;
    const char *dir;

    pthread_mutex_t mutex; /* Guards the rest, and is never held while a spool is used or freed. */
    struct link open;      /* Longest idle first, like the next. */
    struct link ended;     /* Remembered so that the last request can be repeated too. */
    uint64_t n_open, n_ended;
    uint64_t bytes; /* Like n_open, it counts the dumps that are still being written. */
    uint64_t next_id;
};

struct outbox *outbox_create(struct keyspace *keyspace, const char *dir)
{
    struct outbox *const outbox = malloc(sizeof *outbox);
    if (outbox == NULL)
        return NULL;
    *outbox = (struct outbox){.keyspace = keyspace,
                              .dir = dir,
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .next_id = random_u64()};
    list_init(&outbox->open);
    list_init(&outbox->ended);
    return outbox;
}

static struct dump *dump_of(struct link *link)
{
    return CONTAINER_OF(link, struct dump, link);
}

static void destroy_all(struct link *dumps)
{
    while (!list_is_empty(dumps)) {
        struct dump *const dump = dump_of(list_pop(dumps));
        spool_release(dump->spool);
        free(dump);
    }
}

void outbox_destroy(struct outbox *outbox)
{
    if (outbox != NULL) {
        destroy_all(&outbox->open);
        destroy_all(&outbox->ended);
    }
    free(outbox);
}

/* Moves the longest idle dump to `dropped`, if it has been idle for that long. */
static bool drop_idle(struct outbox *outbox, uint64_t idle_ms, struct link *dropped)
{
    if (list_is_empty(&outbox->open) ||
        clock_steady_ms() - dump_of(outbox->open.next)->active_ms < idle_ms)
        return false;
    struct dump *const dump = dump_of(list_pop(&outbox->open));
    outbox->n_open--;
    outbox->bytes -= dump->size;
    list_append(dropped, &dump->link);
    return true;
}

/* There is room on disk for two dumps of all that the server can hold. */
static bool has_room(const struct outbox *outbox, uint64_t size)
{
    return outbox->n_open < OUTBOX_MAX_DUMPS &&
           (outbox->n_open == 0 ||
            (outbox->bytes + size) / 2 <= keyspace_budget(outbox->keyspace)->limit);
}

static bool reserve(struct outbox *outbox, uint64_t size)
{
    struct link dropped;
    list_init(&dropped);
    pthread_mutex_lock(&outbox->mutex);
    bool fits = has_room(outbox, size);
    while (!fits && drop_idle(outbox, GIVE_WAY_MS, &dropped))
        fits = has_room(outbox, size);
    if (fits) {
        outbox->n_open++;
        outbox->bytes += size;
    }
    pthread_mutex_unlock(&outbox->mutex);
    destroy_all(&dropped);
    return fits;
}

/* Gives the room that was reserved to the spool, which it takes over; or gives it back, if `made`
 * says that making the spool failed. */
static enum status settle(struct outbox *outbox, uint64_t reserved, enum status made,
                          const struct bytes *key, struct spool *spool, uint64_t *iterator,
                          uint64_t *file_size)
{
    const struct bytes name = key != NULL ? *key : bytes_of("");
    struct dump *const dump = made == STATUS_OK ? malloc(sizeof *dump + name.size) : NULL;
    pthread_mutex_lock(&outbox->mutex);
    outbox->bytes -= reserved;
    if (dump != NULL) {
        *iterator = chunk_first_iterator(outbox->next_id++);
        *file_size = spool->size;
        *dump = (struct dump){.first_iterator = *iterator,
                              .size = spool->size,
                              .active_ms = clock_steady_ms(),
                              .spool = spool,
                              .is_backup = key == NULL,
                              .key_size = name.size};
        memcpy(dump->key, name.data, name.size);
        outbox->bytes += dump->size;
        list_append(&outbox->open, &dump->link);
    } else {
        outbox->n_open--;
    }
    pthread_mutex_unlock(&outbox->mutex);
    if (dump != NULL)
        return STATUS_OK;
    spool_release(spool);
    return made == STATUS_OK ? STATUS_NOMEM : made;
}

enum status outbox_open(struct outbox *outbox, struct bytes key, struct capture capture,
                        uint64_t *iterator, uint64_t *file_size)
{
    if (!reserve(outbox, capture.size))
        return STATUS_DECLINED;
    struct spool *spool = NULL;
    const enum status status = capture_spool(outbox->keyspace, capture, outbox->dir, &spool);
    return settle(outbox, capture.size, status, &key, spool, iterator, file_size);
}

enum status outbox_open_backup(struct outbox *outbox, uint64_t *iterator, uint64_t *file_size,
                               struct printable *culprit)
{
    struct budget *const budget = keyspace_budget(outbox->keyspace);
    const uint64_t estimate = budget->used;
    if (!reserve(outbox, estimate))
        return STATUS_DECLINED;
    struct spool *const spool = spool_create(outbox->dir, budget);
    enum status status = spool != NULL ? spool_expect(spool, estimate) : STATUS_NOMEM;
    if (status == STATUS_OK)
        status = backup_write(outbox->keyspace, &spool->sink, culprit);
    if (status == STATUS_OK)
        status = spool_finish(spool);
    return settle(outbox, estimate, status, NULL, spool, iterator, file_size);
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

/* Returns the dump's reference to its spool. */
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

/* Gives a reference to the spool, unless the dump has ended before. */
static enum status visit(struct outbox *outbox, const struct bytes *key, uint64_t iterator,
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
    enum status status = visit(outbox, key, iterator, &spool);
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

void outbox_sweep(struct outbox *outbox, uint64_t timeout_ms)
{
    struct link dropped;
    list_init(&dropped);
    pthread_mutex_lock(&outbox->mutex);
    while (drop_idle(outbox, timeout_ms, &dropped))
        continue;
    pthread_mutex_unlock(&outbox->mutex);
    destroy_all(&dropped);
}

void outbox_report(struct outbox *outbox, struct report *report)
{
    pthread_mutex_lock(&outbox->mutex);
    const uint64_t n_open = outbox->n_open;
    const uint64_t bytes = outbox->bytes;
    pthread_mutex_unlock(&outbox->mutex);
    report_gauge(report, "outgoing_dumps", "Dumps that SCANDUMP has begun and not ended.", n_open);
    report_gauge(report, "outgoing_dump_bytes", "The size of those dumps.", bytes);
}

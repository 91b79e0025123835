#include "server/loads/inbox.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "lib/redisbloom/dump.h"
#include "server/loads/capture.h"
#include "server/loads/chunk.h"
#include "server/util/clock.h"
#include "server/util/list.h"
#include "server/util/log.h"
#include "server/util/numbers.h"
#include "server/util/report.h"

struct arrival {
    /* Under the inbox's mutex. */
    struct link link;
    bool is_taken;      /* One thread has the rest to itself. */
    uint64_t active_ms; /* On the steady clock. */

    uint64_t token;
    enum filter_family family;
    uint64_t size; /* Of the filter's file. */
    uint64_t kept_size;
    uint64_t iterator;   /* The last chunk's. */
    struct spool *spool; /* NULL once the load has failed, until its placeholder is gone. */
    struct spool *kept;  /* NULL unless kept hashes follow the file. */
    struct bytes key;
    struct bytes redisbloom_header; /* Empty for a dump of our own. */
    char storage[];                 /* Of those two. */
};

struct inbox {
    struct keyspace *keyspace;
    const char *dir;

    pthread_mutex_t mutex; /* Guards the rest. It may be taken inside the gate. */
    struct link arrivals;
    uint64_t n_arrivals;
    uint64_t bytes; /* All that their headers announced. */
};

struct inbox *inbox_create(struct keyspace *keyspace, const char *dir)
{
    struct inbox *const inbox = malloc(sizeof *inbox);
    if (inbox == NULL)
        return NULL;
    *inbox = (struct inbox){.keyspace = keyspace, .dir = dir, .mutex = PTHREAD_MUTEX_INITIALIZER};
    list_init(&inbox->arrivals);
    return inbox;
}

static struct arrival *arrival_of(struct link *link)
{
    return CONTAINER_OF(link, struct arrival, link);
}

static void release_spools(struct arrival *arrival)
{
    spool_release(arrival->spool);
    spool_release(arrival->kept);
    arrival->spool = arrival->kept = NULL;
}

static void forget(struct inbox *inbox, struct arrival *arrival)
{
    pthread_mutex_lock(&inbox->mutex);
    list_remove(&arrival->link);
    inbox->n_arrivals--;
    inbox->bytes -= arrival->size;
    pthread_mutex_unlock(&inbox->mutex);
    release_spools(arrival);
    free(arrival);
}

void inbox_destroy(struct inbox *inbox)
{
    while (inbox != NULL && !list_is_empty(&inbox->arrivals))
        forget(inbox, arrival_of(list_pop(&inbox->arrivals)));
    free(inbox);
}

static void put_back(struct inbox *inbox, struct arrival *arrival)
{
    pthread_mutex_lock(&inbox->mutex);
    arrival->is_taken = false;
    arrival->active_ms = clock_steady_ms();
    pthread_mutex_unlock(&inbox->mutex);
}

/* The dump that the key waits for, or NULL. The actor is inside. */
static const struct open_load *awaited_by(const struct actor *actor, struct bytes key)
{
    const struct entry *const entry = catalog_find(actor->keyspace->catalog, key);
    return entry != NULL && entry->filter == NULL ? &entry->loads->open[0] : NULL;
}

/* The caller holds the mutex. */
static struct arrival *find(struct inbox *inbox, uint64_t token)
{
    for (struct link *link = inbox->arrivals.next; link != &inbox->arrivals; link = link->next) {
        if (arrival_of(link)->token == token)
            return arrival_of(link);
    }
    return NULL;
}

static enum status close_load(struct actor *actor, struct bytes key, uint64_t token)
{
    actor_enter(actor);
    const struct change change = {.type = CHANGE_CLOSE, .key = key, .token = token};
    const enum status status = keyspace_commit(actor, &change, NULL);
    return status == STATUS_CANCELLED ? STATUS_OK : status;
}

/* Ends a load that the caller has taken. If its placeholder cannot go now, a sweep tries again. */
static bool abandon(struct inbox *inbox, struct actor *actor, struct arrival *arrival)
{
    const int cause = errno;
    actor_leave(actor);
    release_spools(arrival); /* First, for they may be what filled the disk. */
    const bool closed = close_load(actor, arrival->key, arrival->token) == STATUS_OK;
    if (closed)
        forget(inbox, arrival);
    else
        put_back(inbox, arrival);
    errno = cause;
    return closed;
}

static bool is_cancelled(const struct actor *actor, const struct arrival *arrival)
{
    const struct open_load *const load = awaited_by(actor, arrival->key);
    return load == NULL || load->token != arrival->token;
}

/* Takes one load that is over, or returns NULL. */
static struct arrival *take_spent(struct inbox *inbox, struct actor *actor, uint64_t timeout_ms)
{
    struct arrival *spent = NULL;
    actor_enter(actor);
    pthread_mutex_lock(&inbox->mutex);
    const uint64_t now_ms = clock_steady_ms();
    for (struct link *link = inbox->arrivals.next; link != &inbox->arrivals && spent == NULL;
         link = link->next) {
        struct arrival *const arrival = arrival_of(link);
        if (!arrival->is_taken &&
            (arrival->spool == NULL || now_ms - arrival->active_ms >= timeout_ms ||
             is_cancelled(actor, arrival))) {
            arrival->is_taken = true;
            spent = arrival;
        }
    }
    pthread_mutex_unlock(&inbox->mutex);
    return spent;
}

void inbox_sweep(struct inbox *inbox, struct actor *actor, uint64_t timeout_ms)
{
    for (struct arrival *spent; (spent = take_spent(inbox, actor, timeout_ms)) != NULL;) {
        const bool cancelled = is_cancelled(actor, spent);
        actor_leave(actor);
        if (cancelled) {
            forget(inbox, spent);
            continue;
        }
        if (spent->spool != NULL)
            log_message(LOG_WARNING, "gave up on the dump for %s, which stopped arriving",
                        printable(spent->key).text);
        if (!abandon(inbox, actor, spent))
            break;
    }
    actor_leave(actor);
}

/* Returns a problem, or NULL. */
static const char *read_header(const struct chunk *chunk, struct chunk_header *header)
{
    if (chunk->iterator == REDISBLOOM_HEADER_ITERATOR) {
        header->family = chunk->family;
        return chunk->family == 0
                   ? "RedisBloom's dumps are loaded with BF.LOADCHUNK or CF.LOADCHUNK"
                   : redisbloom_header_problem(chunk->family, chunk->data, &header->file_size);
    }
    const enum status status = chunk_header_read(chunk->data, header);
    if (status != STATUS_OK)
        return status_text(status);
    if (header->family == 0)
        return "a backup is loaded with 'tamis restore'";
    return chunk->family != 0 && chunk->family != header->family
               ? "the dump is of another type of filter"
               : NULL;
}

/* Enters a load in the inbox, taken. */
static enum status admit(struct inbox *inbox, const struct chunk *chunk, struct chunk_header header,
                         struct arrival **out)
{
    const uint64_t limit = inbox->keyspace->budget.limit;
    if (header.file_size > CHUNK_MAX_FILE_SIZE ||
        !budget_has_room(&inbox->keyspace->budget, header.file_size))
        return STATUS_NOMEM;
    const size_t header_size = chunk->iterator == REDISBLOOM_HEADER_ITERATOR ? chunk->data.size : 0;
    struct arrival *const arrival = malloc(sizeof *arrival + chunk->key.size + header_size);
    if (arrival == NULL)
        return STATUS_NOMEM;
    *arrival = (struct arrival){
        .is_taken = true,
        .token = random_u64(),
        .family = header.family,
        .size = header.file_size,
        .kept_size = header.kept_size,
        .iterator = chunk->iterator,
        .key = {arrival->storage, chunk->key.size},
        .redisbloom_header = {arrival->storage + chunk->key.size, header_size},
    };
    memcpy(mempcpy(arrival->storage, chunk->key.data, chunk->key.size), chunk->data.data,
           header_size);

    pthread_mutex_lock(&inbox->mutex);
    enum status status = STATUS_OK;
    if (inbox->n_arrivals == INBOX_MAX_LOADS) {
        status = STATUS_DECLINED;
    } else if (inbox->bytes + arrival->size > limit) {
        status = STATUS_NOMEM;
    } else {
        list_append(&inbox->arrivals, &arrival->link);
        inbox->n_arrivals++;
        inbox->bytes += arrival->size;
    }
    pthread_mutex_unlock(&inbox->mutex);
    if (status == STATUS_OK)
        *out = arrival;
    else
        free(arrival);
    return status;
}

/* A placeholder opened by another node of a fleet, which may be dead, gives way. */
static enum status clear_orphan(struct inbox *inbox, struct actor *actor, struct bytes key)
{
    actor_enter(actor);
    const struct open_load *const load = awaited_by(actor, key);
    if (load == NULL)
        return STATUS_OK;
    pthread_mutex_lock(&inbox->mutex);
    const bool is_here = find(inbox, load->token) != NULL;
    pthread_mutex_unlock(&inbox->mutex);
    return is_here ? STATUS_LOADING : close_load(actor, key, load->token);
}

static enum status create_spool(const struct inbox *inbox, uint64_t size, struct spool **out)
{
    *out = spool_create(inbox->dir, &inbox->keyspace->budget);
    return *out != NULL ? spool_expect(*out, size) : STATUS_NOMEM;
}

enum status inbox_open(struct inbox *inbox, struct actor *actor, const struct chunk *header,
                       const char **problem)
{
    struct chunk_header announced = {0};
    *problem = read_header(header, &announced);
    if (*problem != NULL)
        return STATUS_CORRUPT;

    inbox_sweep(inbox, actor, UINT64_MAX); /* What DEL has just cancelled takes no room. */
    struct arrival *arrival = NULL;
    enum status status = admit(inbox, header, announced, &arrival);
    if (status == STATUS_DECLINED)
        *problem = "too many dumps are arriving at once";
    if (status != STATUS_OK)
        return status;

    status = create_spool(inbox, arrival->size, &arrival->spool);
    if (status == STATUS_OK && announced.has_kept)
        status = create_spool(inbox, arrival->kept_size, &arrival->kept);
    if (status == STATUS_OK)
        status = clear_orphan(inbox, actor, header->key);
    if (status == STATUS_OK) {
        const struct change change = {
            .type = CHANGE_OPEN, .key = header->key, .token = arrival->token};
        status = keyspace_commit(actor, &change, NULL);
    }
    actor_leave(actor);
    if (status == STATUS_OK)
        put_back(inbox, arrival);
    else
        forget(inbox, arrival);
    return status;
}

static uint64_t missing_size(const struct arrival *arrival)
{
    return arrival->size - arrival->spool->size +
           (arrival->kept != NULL ? arrival->kept_size - arrival->kept->size : 0);
}

/* One chunk may hold both the end of the file and the start of the kept hashes. */
static enum status store_chunk(struct arrival *arrival, struct bytes data)
{
    const size_t size = min_u64(data.size, arrival->size - arrival->spool->size);
    const enum status status = spool_write(arrival->spool, data.data, size);
    return status == STATUS_OK && size < data.size
               ? spool_write(arrival->kept, data.data + size, data.size - size)
               : status;
}

/* NULL if this is the chunk that the load needs next. */
static const char *chunk_problem(const struct arrival *arrival, const struct chunk *chunk)
{
    const uint64_t missing = missing_size(arrival);
    const size_t size = chunk->data.size;
    if (chunk->family != 0 && chunk->family != arrival->family)
        return "the header was for another type of filter";
    if (arrival->redisbloom_header.size > 0) {
        if (size == 0 || chunk->iterator != arrival->iterator + size)
            return "the chunk is out of order, or is not of the size that its iterator gives";
        return size > missing ? "there is more data than the header announced" : NULL;
    }
    if (chunk->iterator != arrival->iterator + 1)
        return "the chunk is out of order, or belongs to another dump";
    return size != min_u64(missing, CHUNK_SIZE) ? "the chunk is of the wrong size" : NULL;
}

static enum status decode(struct keyspace *keyspace, const struct arrival *arrival, uint64_t seed,
                          struct filter **out)
{
    struct spool_reader reader = spool_reader_open(arrival->spool, 0);
    const enum status status =
        arrival->redisbloom_header.size > 0
            ? capture_read_redisbloom(keyspace, arrival->family, arrival->redisbloom_header, seed,
                                      &reader.source, out)
            : capture_read(keyspace, &reader.source, out);
    spool_reader_close(&reader);
    return status;
}

static enum status publish(struct actor *actor, struct arrival *arrival, const char **problem)
{
    actor_enter(actor);
    const uint64_t seed = actor->keyspace->default_seed;
    actor_leave(actor);
    struct change change = {.type = CHANGE_PUBLISH,
                            .key = arrival->key,
                            .token = arrival->token,
                            .kept = arrival->kept};
    enum status status = spool_finish(arrival->spool);
    if (status == STATUS_OK && arrival->kept != NULL)
        status = spool_finish(arrival->kept);
    if (status == STATUS_OK && arrival->kept != NULL)
        status = capture_verify_kept(actor->keyspace, arrival->kept, NULL);
    if (status == STATUS_OK)
        status = decode(actor->keyspace, arrival, seed, &change.filter);
    if (capture_is_at_fault(status)) {
        *problem = status_text(status);
        return STATUS_CORRUPT;
    }
    if (status != STATUS_OK)
        return status;

    spool_release(arrival->spool);
    arrival->spool = NULL;
    if (change.filter->ops->family == arrival->family) {
        actor_enter(actor);
        status = keyspace_commit(actor, &change, NULL);
        actor_leave(actor);
    } else {
        *problem = "the filter is not of the type that the header announced";
        status = STATUS_CORRUPT;
    }
    filter_release(change.filter);
    return status;
}

/* Takes the load that the key waits for. */
static enum status take(struct inbox *inbox, struct actor *actor, struct bytes key,
                        struct arrival **out, const char **problem)
{
    actor_enter(actor);
    const struct open_load *const load = awaited_by(actor, key);
    if (load == NULL)
        return keyspace_find(actor, key) != NULL ? STATUS_EXISTS : STATUS_MISSING;

    pthread_mutex_lock(&inbox->mutex);
    struct arrival *const arrival = find(inbox, load->token);
    const bool is_free = arrival != NULL && !arrival->is_taken;
    if (is_free)
        arrival->is_taken = true;
    pthread_mutex_unlock(&inbox->mutex);
    *out = arrival;
    if (is_free)
        return STATUS_OK;
    *problem = arrival != NULL
                   ? "another chunk for this key is being loaded"
                   : "the earlier chunks are not on this server; send the dump from its header";
    return STATUS_DECLINED;
}

enum status inbox_append(struct inbox *inbox, struct actor *actor, const struct chunk *chunk,
                         const char **problem)
{
    struct arrival *arrival = NULL;
    enum status status = take(inbox, actor, chunk->key, &arrival, problem);
    actor_leave(actor);
    if (status != STATUS_OK)
        return status;

    *problem = arrival->spool != NULL ? chunk_problem(arrival, chunk) : "an earlier chunk failed";
    status = *problem == NULL ? store_chunk(arrival, chunk->data) : STATUS_CORRUPT;
    if (status == STATUS_OK && missing_size(arrival) > 0) {
        arrival->iterator = chunk->iterator;
        put_back(inbox, arrival);
        return STATUS_OK;
    }
    if (status == STATUS_OK)
        status = publish(actor, arrival, problem);
    if (status == STATUS_OK)
        forget(inbox, arrival);
    else
        abandon(inbox, actor, arrival);
    return status;
}

void inbox_report(struct inbox *inbox, struct report *report)
{
    pthread_mutex_lock(&inbox->mutex);
    const uint64_t n_arrivals = inbox->n_arrivals;
    const uint64_t bytes = inbox->bytes;
    pthread_mutex_unlock(&inbox->mutex);
    report_gauge(report, "incoming_dumps", "Dumps that LOADCHUNK has begun and not ended.",
                 n_arrivals);
    report_gauge(report, "incoming_dump_bytes", "The size that those dumps announced.", bytes);
}

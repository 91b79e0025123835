#include "server/loads/inbox.h"

#include "lib/redisbloom/dump.h"
#include "server/loads/capture.h"
#include "server/loads/chunk.h"
#include "server/util/log.h"

/* Fails with STATUS_CORRUPT unless `fault`, which says what is wrong with the dump, is NULL. */
static bool check_no_fault(const char *fault, struct error *error)
{
    return fault == NULL || FAIL_AS(error, STATUS_CORRUPT, "%s", fault);
}

/* Whether the key is waiting for a dump, and if so that dump's token. */
static bool awaits_dump(const struct actor *actor, struct bytes key, uint64_t *token)
{
    const struct entry *const entry = keyspace_find_any(actor, key);
    if (entry == NULL || entry->filter != NULL)
        return false;
    *token = entry->loads->open[0].token;
    return true;
}

/* The mutex is held. */
static struct load *find(const struct loads *loads, uint64_t token)
{
    struct load *load = registry_next(loads, NULL, LOAD_DUMP);
    while (load != NULL && load->token != token)
        load = registry_next(loads, load, LOAD_DUMP);
    return load;
}

static void end_dump(struct load *load, struct actor *actor, enum status cause)
{
    if (cause == STATUS_EXPIRED)
        log_message(LOG_WARNING, "gave up on the dump for %s, which stopped arriving",
                    printable(load->key).text);
    registry_end(load, actor);
}

/* Returns what is wrong with the header, or NULL. */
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

/* Makes the load a dump, if there is room for one of `size` bytes beside the others. */
static bool admit(struct load *load, uint64_t size, struct error *error)
{
    struct loads *const loads = load->loads;
    struct budget *const budget = keyspace_budget(loads->keyspace);
    if (size > CHUNK_MAX_FILE_SIZE || !budget_has_room(budget, size))
        return succeeded(STATUS_NOMEM, error);
    uint64_t total_size = size;
    pthread_mutex_lock(&loads->mutex);
    const bool is_admitted = registry_count(loads, LOAD_DUMP, &total_size) < INBOX_MAX_LOADS
                                 ? total_size <= budget->limit || succeeded(STATUS_NOMEM, error)
                                 : FAIL(error, "too many dumps are arriving at once");
    if (is_admitted) {
        load->type = LOAD_DUMP;
        load->size = size;
        load->end = end_dump;
    }
    pthread_mutex_unlock(&loads->mutex);
    return is_admitted;
}

static enum status create_spools(struct load *load, struct actor *actor, bool has_kept)
{
    const char *const dir = load->loads->settings->dir;
    struct budget *const budget = keyspace_budget(actor->keyspace);
    keyspace_leave(actor);
    load->spool = spool_create_for(dir, budget, load->size);
    if (load->spool != NULL && has_kept)
        load->kept = spool_create_for(dir, budget, load->kept_size);
    keyspace_enter(actor);
    return load->spool != NULL && (load->kept != NULL || !has_kept) ? STATUS_OK : STATUS_NOMEM;
}

/* A dump opened by another node of a fleet, which may be dead, is closed for the new one. */
static enum status close_foreign_dump(struct loads *loads, struct actor *actor, struct bytes key)
{
    struct change close = {.type = CHANGE_CLOSE, .key = key};
    if (!awaits_dump(actor, key, &close.token))
        return STATUS_OK;
    pthread_mutex_lock(&loads->mutex);
    const struct load *const own = find(loads, close.token);
    const bool is_arriving = own != NULL && own->phase != PHASE_UNCLOSED;
    pthread_mutex_unlock(&loads->mutex);
    const enum status status = is_arriving ? STATUS_LOADING : keyspace_commit(actor, &close, NULL);
    return status == STATUS_CANCELLED ? STATUS_OK : status;
}

bool inbox_open(struct loads *loads, struct actor *actor, const struct chunk *header,
                struct error *error)
{
    struct chunk_header announced = {0};
    if (!check_no_fault(read_header(header, &announced), error))
        return false;

    registry_sweep(loads, actor, LOAD_DUMP); /* This frees a dump that DEL has just cancelled. */
    const bool is_redisbloom = header->iterator == REDISBLOOM_HEADER_ITERATOR;
    struct load *const load =
        registry_add(loads, header->key, is_redisbloom ? header->data : bytes_of(""));
    if (load == NULL)
        return succeeded(STATUS_NOMEM, error);
    load->family = announced.family;
    load->kept_size = announced.kept_size;
    load->iterator = header->iterator;
    if (!admit(load, announced.file_size, error) ||
        !succeeded(create_spools(load, actor, announced.has_kept), error) ||
        !succeeded(close_foreign_dump(loads, actor, header->key), error)) {
        registry_end(load, actor);
        return false;
    }
    if (!succeeded(registry_open(load, actor, 0, NULL), error))
        return false;
    registry_set_phase(load, PHASE_IDLE);
    return true;
}

static uint64_t missing_size(const struct load *load)
{
    return load->size - load->spool->size +
           (load->kept != NULL ? load->kept_size - load->kept->size : 0);
}

/* Returns what is wrong with the chunk, or NULL if it is the one that the load needs next. */
static const char *chunk_fault(const struct load *load, const struct chunk *chunk)
{
    if (load->spool == NULL)
        return "an earlier chunk failed";
    const uint64_t missing = missing_size(load);
    const size_t size = chunk->data.size;
    if (chunk->family != 0 && chunk->family != load->family)
        return "the header was for another type of filter";
    if (load->name.size > 0) {
        if (size == 0 || chunk->iterator != load->iterator + size)
            return "the chunk is out of order, or is not of the size that its iterator gives";
        return size > missing ? "there is more data than the header announced" : NULL;
    }
    if (chunk->iterator != load->iterator + 1)
        return "the chunk is out of order, or belongs to another dump";
    return size != min_u64(missing, CHUNK_SIZE) ? "the chunk is of the wrong size" : NULL;
}

/* One chunk may hold both the end of the file and the start of the kept hashes. */
static enum status store_chunk(struct load *load, struct bytes data)
{
    const size_t size = min_u64(data.size, load->size - load->spool->size);
    const enum status status = spool_write(load->spool, data.data, size);
    return status == STATUS_OK && size < data.size
               ? spool_write(load->kept, data.data + size, data.size - size)
               : status;
}

/* Makes the filter of a dump that has all arrived. `seed` is for a dump from RedisBloom. */
static enum status decode(const struct load *load, uint64_t seed, struct filter **out)
{
    struct keyspace *const keyspace = load->loads->keyspace;
    enum status status = spool_finish(load->spool);
    if (status == STATUS_OK && load->kept != NULL)
        status = spool_finish(load->kept);
    if (status == STATUS_OK && load->kept != NULL)
        status = capture_verify_kept(keyspace, load->kept, NULL);
    if (status != STATUS_OK)
        return status;
    struct spool_reader reader = spool_reader_open(load->spool, 0);
    reader.source.cancel = keyspace_stop_flag(keyspace);
    status = load->name.size > 0 ? redisbloom_load(load->family, load->name, &reader.source, seed,
                                                   keyspace_budget(keyspace), out)
                                 : capture_read(keyspace, &reader.source, out);
    spool_reader_close(&reader);
    return status;
}

/* The actor is outside the gate. */
static bool publish(struct load *load, struct actor *actor, uint64_t seed, struct error *error)
{
    struct change change = {
        .type = CHANGE_PUBLISH, .key = load->key, .token = load->token, .kept = load->kept};
    const enum status status = decode(load, seed, &change.filter);
    if (status != STATUS_OK)
        return capture_is_bad_data(status) ? check_no_fault(status_text(status), error)
                                           : succeeded(status, error);
    spool_release(load->spool);
    load->spool = NULL;

    const bool is_published =
        change.filter->ops->family == load->family
            ? succeeded(keyspace_commit(actor, &change, NULL), error)
            : check_no_fault("the filter is not of the type that the header announced", error);
    filter_release(change.filter);
    return is_published;
}

/* Takes the load that the key waits for. Returns NULL on failure. */
static struct load *take(struct loads *loads, const struct actor *actor, struct bytes key,
                         struct error *error)
{
    uint64_t token = 0;
    if (!awaits_dump(actor, key, &token)) {
        succeeded(keyspace_find(actor, key) != NULL ? STATUS_EXISTS : STATUS_MISSING, error);
        return NULL;
    }
    pthread_mutex_lock(&loads->mutex);
    struct load *const load = find(loads, token);
    const bool is_free = load != NULL && load->phase != PHASE_TAKEN;
    if (is_free)
        registry_take(load);
    pthread_mutex_unlock(&loads->mutex);
    if (is_free)
        return load;
    error_set(error, STATUS_DECLINED, "%s",
              load != NULL
                  ? "another chunk for this key is being loaded"
                  : "the earlier chunks are not on this server; send the dump from its header");
    return NULL;
}

bool inbox_append(struct loads *loads, struct actor *actor, const struct chunk *chunk,
                  struct error *error)
{
    struct load *const load = take(loads, actor, chunk->key, error);
    if (load == NULL)
        return false;
    const uint64_t seed = keyspace_default_seed(actor);
    keyspace_leave(actor);
    const bool is_stored = check_no_fault(chunk_fault(load, chunk), error) &&
                           succeeded(store_chunk(load, chunk->data), error);
    const bool needs_more = is_stored && missing_size(load) > 0;
    const bool is_published = is_stored && !needs_more && publish(load, actor, seed, error);
    keyspace_enter(actor);
    load->iterator = chunk->iterator;
    if (needs_more)
        registry_set_phase(load, PHASE_IDLE);
    else
        registry_end(load, actor);
    return needs_more || is_published;
}

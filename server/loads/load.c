#include "server/loads/load.h"

#include <inttypes.h>

#include "server/util/log.h"

#define DEFAULT_ERROR_RATE 0x1p-8

/* A smaller set may well halve from one load to the next. */
enum { MIN_ITEMS_FOR_SHRINK_CHECK = 1000 };

bool load_succeeded(enum status status, struct error *error)
{
    if (status == STATUS_NOMEM)
        return FAIL_AS(error, status, "not enough memory for this load within 'maxmemory'");
    if (status_is_io(status))
        return FAIL_AS(error, status, "the load could not be stored: %s", status_text(status));
    if (status == STATUS_CANCELLED)
        return FAIL_AS(error, status,
                       "the load was cancelled: the key was deleted or replaced, a load that "
                       "began later was published, or the fleet lost writes");
    return succeeded(status, error);
}

bool load_check_shrink(const struct filter *old, uint64_t n_new, struct error *error)
{
    const uint64_t n_old = filter_describe(old).items;
    return n_old < MIN_ITEMS_FOR_SHRINK_CHECK || n_new >= n_old - n_old / 2 ||
           FAIL_AS(error, STATUS_RANGE,
                   "the load would shrink the set from %" PRIu64 " items to %" PRIu64
                   ", which usually means a failed export; if that is right, say --allow-shrink to "
                   "tamis load, or \"allow-shrink yes\" after a preload's path",
                   n_old, n_new);
}

struct filter_spec load_placeholder_spec(const struct actor *actor)
{
    return (struct filter_spec){.kind = KIND_XOR,
                                .seed = keyspace_default_seed(actor),
                                .error_rate = DEFAULT_ERROR_RATE,
                                .keep_hashes = true};
}

/* A key that guards a database remembers its adds, whatever fills it. */
static unsigned open_flags(const struct load *load)
{
    const struct filter_source *const source = declared_find(&load->loads->declared, load->key);
    const bool guards = source != NULL && source->declaration->kind != SOURCE_FILE;
    return (load->is_rebuild ? CHANGE_REBUILD : 0U) | (guards ? CHANGE_DECLARED : 0U) |
           (guards || load->keeps_adds ? CHANGE_KEEP_ADDS : 0U);
}

bool load_open(struct load *load, struct actor *actor, struct error *error)
{
    load->hashes = hash_list_create(keyspace_budget(actor->keyspace));
    if (load->hashes == NULL) {
        registry_end(load, actor);
        return load_succeeded(STATUS_NOMEM, error);
    }
    const struct filter_spec placeholder = load_placeholder_spec(actor);
    const enum status status =
        registry_open(load, actor, open_flags(load), load->is_rebuild ? NULL : &placeholder);
    if (status == STATUS_RANGE)
        return FAIL_AS(error, status, "at most %d loads and uploads may be open on one key",
                       MAX_OPEN_LOADS);
    if (status != STATUS_OK)
        return load_succeeded(status, error);

    const struct entry *const entry = load_entry(load, actor);
    if (entry == NULL) {
        registry_end(load, actor);
        return load_succeeded(STATUS_CANCELLED, error);
    }
    load->spec = filter_describe(entry->filter).spec;
    load->began_ms = actor->now_ms;
    load->keeps_adds |= entry->is_declared;
    history_note_open(&load->loads->histories, load->key);
    return true;
}

struct load *load_begin(struct loads *loads, struct actor *actor, struct bytes key, bool is_rebuild,
                        struct error *error)
{
    struct load *const load = registry_add(loads, key, bytes_of(""));
    if (load == NULL) {
        load_succeeded(STATUS_NOMEM, error);
        return NULL;
    }
    load->is_rebuild = is_rebuild;
    return load_open(load, actor, error) ? load : NULL;
}

void load_configure(struct load *load, const struct actor *actor,
                    const struct load_options *options)
{
    const struct entry *const entry = load_entry(load, actor);
    if (entry != NULL)
        load->spec = filter_describe(entry->filter).spec;
    const struct filter_source *const source = declared_find(&load->loads->declared, load->key);
    if (source != NULL && source->declaration->error_rate > 0)
        load->spec.error_rate = source->declaration->error_rate;
    if (options->error_rate > 0)
        load->spec.error_rate = options->error_rate;
    if (options->has_layout)
        load->spec.parameters[XOR_LAYOUT] = options->layout;
    if (options->has_keep_hashes)
        load->spec.keep_hashes = options->keep_hashes;
    load->refuses_shrink = options->refuses_shrink;
}

enum status load_add_hashed(struct load *load, const struct bytes *items, const uint64_t *hashes,
                            size_t n_items)
{
    for (size_t i = 0; i < n_items; i++)
        load->has_empty_item |= items[i].size == 0;
    return hash_list_add(load->hashes, hashes, n_items);
}

enum status load_add(struct load *load, const struct bytes *items, size_t n_items)
{
    enum status status = STATUS_OK;
    for (size_t done = 0; done < n_items && status == STATUS_OK; done += FILTER_BATCH) {
        uint64_t hashes[FILTER_BATCH];
        const size_t n = min_u64(n_items - done, FILTER_BATCH);
        hash_xxh3.hash(load->spec.seed, items + done, n, hashes);
        status = load_add_hashed(load, items + done, hashes, n);
    }
    return status;
}

void load_abandon(struct load *load, struct actor *actor, const struct error *error)
{
    struct loads *const loads = load->loads;
    const struct entry *const entry = load_entry(load, actor);
    enum log_level level = LOG_WARNING;
    if (error->status == STATUS_CANCELLED) {
        level = load->is_rebuild ? LOG_VERBOSE : LOG_NOTICE;
        loads->n_cancelled++;
    } else {
        loads->n_failed++;
        /* The other sources report their own failures. */
        struct filter_source *const source = declared_find(&loads->declared, load->key);
        if (source != NULL && source->declaration->kind == SOURCE_CLIENT && !load->is_rebuild)
            declared_note_failure(source, error);
        if (entry != NULL)
            history_note_failure(&loads->histories, entry, load->is_rebuild, error);
    }
    log_message(level, "%s was not %s: %s", printable(load->key).text,
                load->is_rebuild ? "rebuilt" : "loaded", error->text);
    registry_end(load, actor);
}

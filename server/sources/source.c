#include "server/sources/source.h"

#include "server/loads/build.h"
#include "server/util/log.h"

/* In a fleet each batch is a round trip to the engine. */
enum { ADD_BATCH = 2048 };

const struct follow_options *source_follow_options(const struct filter_source *source)
{
    return source->freshness != NULL ? &source->declaration->follow : NULL;
}

struct freshness *source_freshness(struct filter_source *source)
{
    return source->freshness;
}

static struct actor enter(const struct filter_source *source)
{
    struct actor actor = {.keyspace = source->loads->keyspace, .may_block = true};
    keyspace_enter(&actor);
    return actor;
}

/* No reply follows these changes, so nothing else would hand them to the journal's file. */
static void leave(const struct filter_source *source, struct actor *actor)
{
    keyspace_leave(actor);
    if (actor->committed)
        registry_flush(source->loads);
}

static enum status delete_other_type(const struct filter_source *source, struct actor *actor)
{
    const struct entry *const entry = keyspace_find(actor, source_key(source));
    if (entry == NULL || entry->filter->ops->family == FAMILY_XOR)
        return STATUS_OK;
    log_message(LOG_WARNING, "replacing the %s filter %s, since that key now follows a table",
                filter_family_of(entry->filter)->name, printable(source_key(source)).text);
    const struct change change = {.type = CHANGE_DELETE, .key = source_key(source)};
    return keyspace_commit(actor, &change, NULL);
}

/* The source reloads the filter when its overlay has grown, so rebuilds need no kept hashes. */
bool source_begin_load(struct filter_source *source, struct load **out, struct error *error)
{
    struct actor actor = enter(source);
    *out = load_succeeded(delete_other_type(source, &actor), error)
               ? load_begin(source->loads, &actor, source_key(source), false, error)
               : NULL;
    if (*out != NULL) {
        (*out)->keeps_adds = true;
        load_configure(*out, &actor,
                       &(struct load_options){.has_keep_hashes = true, .keep_hashes = false});
    }
    leave(source, &actor);
    return *out != NULL;
}

bool source_finish_load(struct filter_source *source, struct load *load, struct error *error)
{
    struct actor actor = enter(source);
    const bool is_published = build_now(load, &actor, &(struct build_result){0}, error);
    leave(source, &actor);
    return is_published;
}

void source_abandon_load(struct filter_source *source, struct load *load)
{
    struct actor actor = enter(source);
    registry_end(load, &actor);
    leave(source, &actor);
}

/* A key that has been deleted needs no items: it answers "maybe" until a later load. */
static enum status add_batch(const struct filter_source *source, struct actor *actor,
                             const struct bytes *items, size_t n_items)
{
    uint64_t hashes[ADD_BATCH];
    uint8_t outcomes[ADD_BATCH] = {0};
    enum status status = STATUS_REHASH;
    while (status == STATUS_REHASH) {
        const struct entry *const entry = keyspace_find_any(actor, source_key(source));
        const struct change change = {.type = CHANGE_WRITE,
                                      .key = source_key(source),
                                      .effect = {OP_ADD, .words = hashes, .n_words = n_items},
                                      .family = FAMILY_XOR,
                                      .hash_id = hash_xxh3.id,
                                      .seed = entry != NULL && entry->filter != NULL
                                                  ? entry->filter->seed
                                                  : keyspace_default_seed(actor)};
        keyspace_leave(actor);
        hash_xxh3.hash(change.seed, items, n_items, hashes);
        keyspace_enter(actor);
        status = keyspace_commit(actor, &change, &(struct change_result){.outcomes = outcomes});
    }
    if (memchr(outcomes, OUTCOME_NOMEM, n_items) != NULL)
        return STATUS_NOMEM;
    return status == STATUS_MISSING ? STATUS_OK : status;
}

bool source_add(struct filter_source *source, const struct bytes *items, size_t n_items,
                struct error *error)
{
    struct actor actor = enter(source);
    enum status status = STATUS_OK;
    for (size_t done = 0; done < n_items && status == STATUS_OK; done += ADD_BATCH)
        status = add_batch(source, &actor, items + done, min_u64(n_items - done, ADD_BATCH));
    leave(source, &actor);
    return succeeded(status, error) || FAIL_WHILE(error, "cannot add the table's new values");
}

bool source_is_loaded(struct filter_source *source)
{
    struct actor actor = enter(source);
    const bool is_loaded = declared_loaded_entry(source, &actor) != NULL;
    leave(source, &actor);
    return is_loaded;
}

void source_report_failure(struct filter_source *source, const struct error *error)
{
    if (declared_note_failure(source, error))
        log_message(LOG_WARNING, "cannot follow the table of %s: %s",
                    printable(source_key(source)).text, error->text);
}

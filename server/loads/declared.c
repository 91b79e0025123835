#include "server/loads/declared.h"

#include <errno.h>
#include <stdlib.h>

#include "server/util/clock.h"

static bool add_freshness(struct filter_source *source, struct error *error)
{
    struct freshness *const freshness = malloc(sizeof *freshness);
    if (freshness != NULL && freshness_init(freshness, source->declaration->follow.max_lag_ms)) {
        source->freshness = freshness;
        return true;
    }
    error_set(error, STATUS_NOMEM, "cannot prepare to follow a table: %s", strerror(errno));
    free(freshness);
    return false;
}

bool declared_init(struct declared *declared, struct loads *loads, const struct settings *settings,
                   struct error *error)
{
    *declared = (struct declared){0};
    const struct declarations *const declarations = &declared->declarations;
    if (!settings_declarations(settings, &declared->declarations, error))
        return false;
    declared->sources = calloc(declarations->n_keys + 1, sizeof *declared->sources);
    if (declared->sources == NULL)
        return succeeded(STATUS_NOMEM, error);
    for (size_t i = 0; i < declarations->n_keys; i++) {
        struct filter_source *const source = &declared->sources[declared->n_sources++];
        *source = (struct filter_source){&declarations->keys[i], loads,
                                         .mutex = PTHREAD_MUTEX_INITIALIZER};
        if (source->declaration->kind == SOURCE_DATABASE && !add_freshness(source, error))
            return false;
        declared->has_followed |= source->freshness != NULL;
    }
    return true;
}

void declared_fini(struct declared *declared)
{
    for (size_t i = 0; i < declared->n_sources; i++) {
        if (declared->sources[i].freshness != NULL)
            freshness_fini(declared->sources[i].freshness);
        free(declared->sources[i].freshness);
    }
    free(declared->sources);
    declarations_fini(&declared->declarations);
}

/* A key may hold a filter of another type from before it was declared to follow a table. */
const struct entry *declared_loaded_entry(const struct filter_source *source,
                                          const struct actor *actor)
{
    const struct entry *const entry = keyspace_find(actor, source->declaration->key);
    if (entry == NULL || entry->is_suspect)
        return NULL;
    return source->freshness == NULL || entry->filter->ops->family == FAMILY_XOR ? entry : NULL;
}

bool declared_note_failure(struct filter_source *source, const struct error *error)
{
    pthread_mutex_lock(&source->mutex);
    const bool is_new = strcmp(source->failure.error.text, error->text) != 0;
    source->failure = (struct source_failure){*error, clock_wall_ms(), source->failure.count + 1};
    pthread_mutex_unlock(&source->mutex);
    return is_new;
}

void declared_note_success(struct filter_source *source)
{
    if (source == NULL)
        return;
    pthread_mutex_lock(&source->mutex);
    source->failure.error.text[0] = '\0';
    pthread_mutex_unlock(&source->mutex);
}

struct source_state declared_state(struct filter_source *source, const struct actor *actor)
{
    const struct entry *const entry = declared_loaded_entry(source, actor);
    const struct freshness *const freshness = source->freshness;
    struct source_state state = {
        .is_complete = entry != NULL && (freshness == NULL || freshness_is_following(freshness)),
        .lag_ms = freshness != NULL ? freshness_lag_ms(freshness) : UINT64_MAX,
        .loaded_ms =
            max_u64(source->file_loaded_ms, entry != NULL ? entry_last_mark(entry).began_ms : 0)};
    pthread_mutex_lock(&source->mutex);
    state.failure = source->failure;
    pthread_mutex_unlock(&source->mutex);
    return state;
}

const char *declared_kind_name(const struct filter_source *source)
{
    static const char *const names[] = {
        [SOURCE_DATABASE] = "follow", [SOURCE_CLIENT] = "loaded", [SOURCE_FILE] = "preload"};
    return names[source->declaration->kind];
}

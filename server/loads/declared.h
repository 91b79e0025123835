/* The filters that the configuration declares, while the server runs. Any thread may call these. */
#ifndef SERVER_LOADS_DECLARED_H
#define SERVER_LOADS_DECLARED_H

#include <pthread.h>

#include "server/config/declarations.h"
#include "server/config/settings.h"
#include "server/keyspace/actor.h"
#include "server/loads/freshness.h"

struct source_failure {
    struct error error; /* Its text is empty once a load has succeeded. */
    uint64_t time_ms;   /* On the wall clock. */
    uint64_t count;     /* Of all failures since the start. */
};

/* A declared key, and what this server knows of its source. */
struct filter_source {
    const struct declaration *declaration;
    struct loads *loads;
    struct freshness *freshness;     /* NULL unless the filter is followed. */
    _Atomic uint64_t file_loaded_ms; /* When this process last preloaded the key, or 0. */
    pthread_mutex_t mutex;           /* Guards the failure. No lock is taken under it. */
    struct source_failure failure;
};

struct declared {
    struct declarations declarations;
    struct filter_source *sources; /* One for each declared key. */
    size_t n_sources;
    bool has_followed;
};

/* Call declared_fini whether or not this succeeds. */
MUST_CHECK bool declared_init(struct declared *declared, struct loads *loads,
                              const struct settings *settings, struct error *error);
void declared_fini(struct declared *declared);

/* NULL if the key is not declared. */
static inline struct filter_source *declared_find(const struct declared *declared, struct bytes key)
{
    for (size_t i = 0; i < declared->n_sources; i++) {
        if (bytes_equal(declared->sources[i].declaration->key, key))
            return &declared->sources[i];
    }
    return NULL;
}

/* The entry that holds the source's loaded filter, or NULL. The actor is inside the gate. */
const struct entry *declared_loaded_entry(const struct filter_source *source,
                                          const struct actor *actor);

/* Keeps a failure for FILTER.INFO and the metrics. Returns false if it repeats the last one. */
bool declared_note_failure(struct filter_source *source, const struct error *error);

/* Clears the text of the last failure. Accepts NULL. */
void declared_note_success(struct filter_source *source);

struct source_state {
    bool is_complete;   /* Its checks may answer "no". */
    uint64_t lag_ms;    /* UINT64_MAX unless it is followed, and a fence has passed. */
    uint64_t loaded_ms; /* When the last load began, on the wall clock; 0 if that is not known. */
    struct source_failure failure;
};

/* The actor is inside the gate. */
struct source_state declared_state(struct filter_source *source, const struct actor *actor);

/* The word that declared it: follow, loaded or preload. */
const char *declared_kind_name(const struct filter_source *source);

#endif

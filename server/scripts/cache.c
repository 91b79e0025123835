#include "server/scripts/cache.h"

#include <pthread.h>
#include <sched.h>
#include <search.h>
#include <stdlib.h>

enum { MAX_IDLE = 64 };

struct cached_script {
    struct script_id id; /* It comes first, so that an id alone can be searched for. */
    size_t size;
    char text[];
};

struct part {
    void *tree; /* Of struct cached_script, for tsearch. */
    size_t size;
};

struct script_cache {
    /* A thread looks first in the slot of its processor, so that loops share no cache line. */
    struct {
        _Alignas(CACHE_LINE) struct interpreter *_Atomic interpreter;
    } idle[MAX_IDLE];
    struct budget *budget;
    _Atomic uint64_t generation; /* Raised whenever scripts are dropped. */

    pthread_mutex_t mutex;
    struct part parts[N_SCRIPT_ORIGINS];
};

struct script_cache *script_cache_create(struct budget *budget)
{
    struct script_cache *const cache = budget_alloc(NULL, sizeof *cache);
    if (cache != NULL) {
        cache->budget = budget;
        pthread_mutex_init(&cache->mutex, NULL);
    }
    return cache;
}

void script_cache_destroy(struct script_cache *cache)
{
    if (cache == NULL)
        return;
    script_cache_flush(cache);
    for (size_t i = 0; i < MAX_IDLE; i++)
        interpreter_destroy(cache->idle[i].interpreter);
    budget_free(NULL, cache, sizeof *cache);
}

/* Texts */

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct script_id));
}

static const struct cached_script *find_in(const struct part *part, const struct script_id *id)
{
    const struct cached_script *const *const node = tfind(id, &part->tree, compare_ids);
    return node != NULL ? *node : NULL;
}

static void drop_all(struct script_cache *cache, struct part *part)
{
    tdestroy(part->tree, free);
    *part = (struct part){0};
    cache->generation++;
}

static bool insert(struct part *part, const struct script_id *id, struct bytes text)
{
    struct cached_script *const script = malloc(sizeof *script + text.size);
    if (script == NULL)
        return false;
    script->id = *id;
    script->size = text.size;
    memcpy(script->text, text.data, text.size);
    if (tsearch(script, &part->tree, compare_ids) == NULL) {
        free(script);
        return false;
    }
    part->size += text.size + SCRIPT_CACHE_OVERHEAD;
    return true;
}

bool script_cache_add(struct script_cache *cache, enum script_origin origin,
                      const struct script_id *id, struct bytes text)
{
    struct part *const part = &cache->parts[origin];
    const size_t max_used = SCRIPT_CACHE_PART_SIZE - SCRIPT_CACHE_OVERHEAD - text.size;
    pthread_mutex_lock(&cache->mutex);
    bool is_there = find_in(part, id) != NULL;
    if (!is_there && part->size > max_used && origin == SCRIPT_EVALUATED)
        drop_all(cache, part);
    is_there = is_there || (part->size <= max_used && insert(part, id, text));
    pthread_mutex_unlock(&cache->mutex);
    return is_there;
}

bool script_cache_find(struct script_cache *cache, const struct script_id *id, struct buffer *text)
{
    const struct cached_script *script = NULL;
    pthread_mutex_lock(&cache->mutex);
    for (size_t i = 0; script == NULL && i < N_SCRIPT_ORIGINS; i++)
        script = find_in(&cache->parts[i], id);
    if (script != NULL && text != NULL)
        buffer_append(text, script->text, script->size);
    pthread_mutex_unlock(&cache->mutex);
    return script != NULL;
}

void script_cache_flush(struct script_cache *cache)
{
    pthread_mutex_lock(&cache->mutex);
    for (size_t i = 0; i < N_SCRIPT_ORIGINS; i++)
        drop_all(cache, &cache->parts[i]);
    pthread_mutex_unlock(&cache->mutex);
}

/* Interpreters */

struct interpreter *script_cache_take(struct script_cache *cache)
{
    const size_t first = (unsigned)sched_getcpu();
    struct interpreter *interpreter = NULL;
    for (size_t i = first; interpreter == NULL && i < first + MAX_IDLE; i++)
        interpreter = atomic_exchange(&cache->idle[i % MAX_IDLE].interpreter, NULL);
    if (interpreter == NULL)
        interpreter = interpreter_create(cache->budget);
    if (interpreter != NULL)
        interpreter_keep_generation(interpreter, cache->generation);
    return interpreter;
}

void script_cache_return(struct script_cache *cache, struct interpreter *interpreter)
{
    const size_t first = (unsigned)sched_getcpu();
    for (size_t i = first; interpreter_is_small(interpreter) && i < first + MAX_IDLE; i++) {
        if (atomic_compare_exchange_strong(&cache->idle[i % MAX_IDLE].interpreter,
                                           &(struct interpreter *){NULL}, interpreter))
            return;
    }
    interpreter_destroy(interpreter);
}

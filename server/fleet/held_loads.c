#include "server/fleet/held_loads.h"

#include <stdlib.h>

#include "server/util/log.h"

enum { KEYS_PER_SLICE = 1024 };

struct load_name {
    struct link link;
    uint64_t token;
    size_t key_size;
    char key[];
};

static struct load_name *name_at(struct link *link)
{
    return CONTAINER_OF(link, struct load_name, link);
}

static bool add_name(struct link *list, struct bytes key, uint64_t token)
{
    struct load_name *const name = malloc(sizeof *name + key.size);
    if (name == NULL)
        return false;
    name->token = token;
    name->key_size = key.size;
    memcpy(name->key, key.data, key.size);
    list_append(list, &name->link);
    return true;
}

static void free_names(struct link *list)
{
    for (struct link *at = list->next, *next; at != list; at = next) {
        next = at->next;
        free(name_at(at));
    }
}

static void drop_name(struct load_name *name)
{
    list_remove(&name->link);
    free(name);
}

void held_loads_init(struct held_loads *held)
{
    *held = (struct held_loads){.mutex = PTHREAD_MUTEX_INITIALIZER};
    list_init(&held->loads);
}

void held_loads_fini(struct held_loads *held)
{
    free_names(&held->loads);
}

bool held_loads_add(struct held_loads *held, struct bytes key, uint64_t token)
{
    pthread_mutex_lock(&held->mutex);
    const bool added = add_name(&held->loads, key, token);
    pthread_mutex_unlock(&held->mutex);
    return added;
}

void held_loads_remove(struct held_loads *held, uint64_t token)
{
    pthread_mutex_lock(&held->mutex);
    struct link *at = held->loads.next;
    while (at != &held->loads && name_at(at)->token != token)
        at = at->next;
    if (at != &held->loads)
        drop_name(name_at(at));
    pthread_mutex_unlock(&held->mutex);
}

void held_loads_prune(struct held_loads *held, const struct actor *actor)
{
    pthread_mutex_lock(&held->mutex);
    for (struct link *at = held->loads.next, *next; at != &held->loads; at = next) {
        next = at->next;
        struct load_name *const name = name_at(at);
        const struct entry *const entry =
            catalog_find(actor->keyspace->catalog, (struct bytes){name->key, name->key_size});
        if (entry == NULL || entry_find_load(entry, name->token) == NULL)
            drop_name(name);
    }
    pthread_mutex_unlock(&held->mutex);
}

struct buffer held_loads_tokens(struct held_loads *held)
{
    struct buffer tokens = {0};
    pthread_mutex_lock(&held->mutex);
    for (struct link *at = held->loads.next; at != &held->loads; at = at->next)
        buffer_append(&tokens, &name_at(at)->token, sizeof(uint64_t));
    pthread_mutex_unlock(&held->mutex);
    return tokens;
}

struct census {
    struct link names;
    bool found_any;
};

/* One that cannot be noted for want of memory is found again by the next census. */
static void note_loads(void *context, struct entry *entry)
{
    struct census *const census = context;
    for (size_t i = 0; entry->loads != NULL && i < entry->loads->n_open; i++) {
        census->found_any = true;
        if (!add_name(&census->names, entry_key(entry), entry->loads->open[i].token))
            return;
    }
}

static bool is_among(const struct buffer *tokens, uint64_t token)
{
    for (size_t offset = 0; offset < tokens->size; offset += sizeof token) {
        if (memcmp(tokens->data + offset, &token, sizeof token) == 0)
            return true;
    }
    return false;
}

static void close_orphan(struct actor *actor, const struct load_name *name)
{
    const struct change close = {
        .type = CHANGE_CLOSE, .key = {name->key, name->key_size}, .token = name->token};
    actor_enter(actor);
    const enum status status = keyspace_commit(actor, &close, NULL);
    actor_leave(actor);
    if (status == STATUS_OK)
        log_message(LOG_WARNING, "gave up a load of %s, whose node has gone",
                    printable(close.key).text);
}

bool held_loads_close_orphans(struct actor *actor, struct engine_connection *connection,
                              struct buffer *suspects)
{
    struct census census = {0};
    list_init(&census.names);
    uint64_t cursor = 0;
    do {
        actor_enter(actor);
        cursor =
            catalog_scan(actor->keyspace->catalog, cursor, KEYS_PER_SLICE, note_loads, &census);
        actor_leave(actor);
    } while (cursor != 0 && !actor->keyspace->stopping);

    struct buffer unvouched = {0};
    for (struct link *at = census.names.next; at != &census.names; at = at->next) {
        const struct load_name *const name = name_at(at);
        bool is_vouched_for = true;
        if (engine_connect(connection) != STATUS_OK ||
            ledger_is_vouched_for(connection, name->token, &is_vouched_for) != STATUS_OK)
            break;
        if (is_vouched_for)
            continue;
        buffer_append(&unvouched, &name->token, sizeof name->token);
        if (is_among(suspects, name->token))
            close_orphan(actor, name);
    }
    buffer_fini(suspects);
    *suspects = unvouched;
    free_names(&census.names);
    return !census.found_any;
}

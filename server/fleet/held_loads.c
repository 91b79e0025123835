#include "server/fleet/held_loads.h"

#include "server/util/log.h"

enum { KEYS_PER_SLICE = 1024 };

/* Names lie end to end in a buffer: a token, a key's size, and the key. */
struct load_name {
    uint64_t token;
    struct bytes key;
    size_t end; /* The offset of the next. */
};

enum { NAME_HEADER_SIZE = 2 * sizeof(uint64_t) };

static bool add_name(struct buffer *names, struct bytes key, uint64_t token)
{
    const bool has_room = buffer_reserve(names, NAME_HEADER_SIZE + key.size);
    if (has_room) {
        buffer_append(names, (const uint64_t[]){token, key.size}, NAME_HEADER_SIZE);
        buffer_append(names, key.data, key.size);
    }
    names->failed = false; /* What it holds is still good. */
    return has_room;
}

static struct load_name name_at(const struct buffer *names, size_t offset)
{
    uint64_t header[2];
    memcpy(header, names->data + offset, NAME_HEADER_SIZE);
    offset += NAME_HEADER_SIZE;
    return (struct load_name){header[0], {names->data + offset, header[1]}, offset + header[1]};
}

/* Returns where the next name then is. */
static size_t drop_name(struct buffer *names, size_t offset)
{
    const size_t end = name_at(names, offset).end;
    memmove(names->data + offset, names->data + end, names->size - end);
    names->size -= end - offset;
    return offset;
}

void held_loads_init(struct held_loads *held)
{
    *held = (struct held_loads){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

void held_loads_fini(struct held_loads *held)
{
    buffer_fini(&held->names);
}

bool held_loads_add(struct held_loads *held, struct bytes key, uint64_t token)
{
    pthread_mutex_lock(&held->mutex);
    const bool added = add_name(&held->names, key, token);
    pthread_mutex_unlock(&held->mutex);
    return added;
}

void held_loads_remove(struct held_loads *held, uint64_t token)
{
    pthread_mutex_lock(&held->mutex);
    for (size_t at = 0; at < held->names.size;) {
        const struct load_name name = name_at(&held->names, at);
        at = name.token == token ? drop_name(&held->names, at) : name.end;
    }
    pthread_mutex_unlock(&held->mutex);
}

void held_loads_prune(struct held_loads *held, const struct actor *actor)
{
    pthread_mutex_lock(&held->mutex);
    for (size_t at = 0; at < held->names.size;) {
        const struct load_name name = name_at(&held->names, at);
        const struct entry *const entry = catalog_find(actor->keyspace->catalog, name.key);
        const bool is_open = entry != NULL && entry_find_load(entry, name.token) != NULL;
        at = is_open ? name.end : drop_name(&held->names, at);
    }
    pthread_mutex_unlock(&held->mutex);
}

struct buffer held_loads_tokens(struct held_loads *held)
{
    struct buffer tokens = {0};
    pthread_mutex_lock(&held->mutex);
    for (struct load_name name = {0}; name.end < held->names.size;) {
        name = name_at(&held->names, name.end);
        buffer_append(&tokens, &name.token, sizeof name.token);
    }
    pthread_mutex_unlock(&held->mutex);
    return tokens;
}

struct census {
    struct buffer names;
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

static void close_orphan(struct actor *actor, struct load_name name)
{
    const struct change close = {.type = CHANGE_CLOSE, .key = name.key, .token = name.token};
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
    uint64_t cursor = 0;
    do {
        actor_enter(actor);
        cursor =
            catalog_scan(actor->keyspace->catalog, cursor, KEYS_PER_SLICE, note_loads, &census);
        actor_leave(actor);
    } while (cursor != 0 && !actor->keyspace->stopping);

    struct buffer unvouched = {0};
    for (struct load_name name = {0}; name.end < census.names.size;) {
        name = name_at(&census.names, name.end);
        bool is_vouched_for = true;
        struct error error;
        if (!engine_connect(connection, &error) ||
            !ledger_is_vouched_for(connection, name.token, &is_vouched_for, &error))
            break;
        if (is_vouched_for)
            continue;
        buffer_append(&unvouched, &name.token, sizeof name.token);
        if (is_among(suspects, name.token))
            close_orphan(actor, name);
    }
    buffer_fini(suspects);
    *suspects = unvouched;
    buffer_fini(&census.names);
    return !census.found_any;
}

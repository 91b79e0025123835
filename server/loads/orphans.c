#include "server/loads/orphans.h"

#include "server/util/log.h"

/* The key is copied into `room`, since a placeholder goes with its last token. */
static struct change close_of(const struct entry *entry, uint64_t token,
                              char room[static MAX_KEY_SIZE])
{
    const struct bytes key = {memcpy(room, entry->key, entry->key_size), entry->key_size};
    return (struct change){.type = CHANGE_CLOSE, .key = key, .token = token};
}

static bool find_to_close(const struct actor *actor, bool only_rebuilds, struct change *close,
                          char room[static MAX_KEY_SIZE])
{
    for (const struct entry *entry = NULL; (entry = keyspace_next_loading(actor, entry)) != NULL;) {
        for (size_t i = 0; i < entry_n_open_loads(entry); i++) {
            if (!only_rebuilds || entry->loads->open[i].is_rebuild) {
                *close = close_of(entry, entry->loads->open[i].token, room);
                return true;
            }
        }
    }
    return false;
}

static enum status close_here(struct keyspace *keyspace, bool only_rebuilds)
{
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    enum status status = STATUS_OK;
    struct change close;
    char room[MAX_KEY_SIZE];
    keyspace_enter(&actor);
    while (status == STATUS_OK && find_to_close(&actor, only_rebuilds, &close, room)) {
        status = change_apply(&actor, &close, NULL);
        keyspace_yield(&actor);
    }
    keyspace_leave(&actor);
    return status;
}

enum status orphans_close_all(struct keyspace *keyspace)
{
    return close_here(keyspace, false);
}

enum status orphans_close_rebuilds(struct keyspace *keyspace)
{
    return close_here(keyspace, true);
}

/* An array of uint64_t. A token that is left out for want of memory is found the next time. */
static struct buffer list_open_tokens(struct keyspace *keyspace)
{
    struct buffer tokens = {0};
    struct actor actor = {.keyspace = keyspace};
    keyspace_enter(&actor);
    const struct entry *entry = NULL;
    while ((entry = keyspace_next_loading(&actor, entry)) != NULL) {
        for (size_t i = 0; i < entry_n_open_loads(entry); i++)
            buffer_append(&tokens, &entry->loads->open[i].token, sizeof(uint64_t));
    }
    keyspace_leave(&actor);
    return tokens;
}

static void close_for_fleet(struct keyspace *keyspace, uint64_t token)
{
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    keyspace_enter(&actor);
    const struct entry *entry = keyspace_next_loading(&actor, NULL);
    while (entry != NULL && entry_find_load(entry, token) == NULL)
        entry = keyspace_next_loading(&actor, entry);
    if (entry != NULL) {
        char room[MAX_KEY_SIZE];
        const struct change close = close_of(entry, token, room);
        if (keyspace_commit(&actor, &close, NULL) == STATUS_OK)
            log_message(LOG_WARNING, "gave up a load of %s, whose node has gone",
                        printable(close.key).text);
    }
    keyspace_leave(&actor);
}

static bool contains(const struct buffer *tokens, uint64_t token)
{
    for (size_t offset = 0; offset < tokens->size; offset += sizeof token) {
        if (memcmp(tokens->data + offset, &token, sizeof token) == 0)
            return true;
    }
    return false;
}

void orphans_close_unrenewed(struct keyspace *keyspace, renewal_query *query, void *context,
                             struct buffer *suspects)
{
    struct buffer open = list_open_tokens(keyspace);
    struct buffer unrenewed = {0};
    for (size_t offset = 0; offset < open.size; offset += sizeof(uint64_t)) {
        uint64_t token = 0;
        memcpy(&token, open.data + offset, sizeof token);
        bool is_renewed = true;
        if (!query(context, token, &is_renewed))
            break;
        if (is_renewed)
            continue;
        buffer_append(&unrenewed, &token, sizeof token);
        if (contains(suspects, token))
            close_for_fleet(keyspace, token);
    }
    buffer_fini(&open);
    buffer_fini(suspects);
    *suspects = unrenewed;
}

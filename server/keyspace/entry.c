#include "server/keyspace/entry.h"

#include <assert.h>

#include "server/util/spool.h"

struct entry *entry_create(struct budget *budget, struct bytes key)
{
    assert(key.size <= MAX_KEY_SIZE);
    struct entry *const entry = budget_alloc(budget, sizeof *entry + key.size);
    if (entry != NULL && key.size > 0) {
        entry->key_size = (uint16_t)key.size;
        memcpy(entry->key, key.data, key.size);
    }
    return entry;
}

void entry_destroy(struct budget *budget, struct entry *entry)
{
    if (entry == NULL)
        return;
    filter_release(entry->filter);
    spool_release(entry_kept(entry));
    if (entry->loads != NULL)
        budget_free(budget, entry->loads->history, entry->loads->history_size);
    budget_free(budget, entry->loads, sizeof *entry->loads);
    budget_free(budget, entry, sizeof *entry + entry->key_size);
}

bool entry_need_loads(struct budget *budget, struct entry *entry)
{
    if (entry->loads == NULL)
        entry->loads = budget_alloc(budget, sizeof *entry->loads);
    return entry->loads != NULL;
}

const struct open_load *entry_find_load(const struct entry *entry, uint64_t token)
{
    for (size_t i = 0; i < entry_n_open_loads(entry); i++) {
        if (entry->loads->open[i].token == token)
            return &entry->loads->open[i];
    }
    return NULL;
}

struct load_mark entry_first_mark(const struct entry *entry)
{
    return entry_n_marks(entry) > 0 ? entry->loads->marks.list[0] : (struct load_mark){UINT64_MAX};
}

struct load_mark entry_last_mark(const struct entry *entry)
{
    const size_t n_marks = entry_n_marks(entry);
    return n_marks > 0 ? entry->loads->marks.list[n_marks - 1] : (struct load_mark){UINT64_MAX};
}

uint64_t entry_next_due_ms(const struct entry *entry)
{
    uint64_t turn_ms = entry->filter != NULL ? filter_next_turn_ms(entry->filter) : 0;
    if (turn_ms == 0)
        return entry->expire_at_ms;
    if (!entry->is_declared && filter_describe(entry->filter).items == 0)
        turn_ms = UINT64_MAX;
    return entry->expire_at_ms != 0 ? min_u64(turn_ms, entry->expire_at_ms) : turn_ms;
}

uint64_t entry_bytes(const struct entry *entry)
{
    uint64_t bytes = sizeof *entry + entry->key_size;
    if (entry->filter != NULL)
        bytes += filter_describe(entry->filter).bytes;
    if (entry->loads != NULL)
        bytes += sizeof *entry->loads + entry->loads->history_size;
    if (entry_kept(entry) != NULL)
        bytes += entry_kept(entry)->memory.capacity;
    return bytes;
}

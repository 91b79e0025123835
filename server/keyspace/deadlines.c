#include "server/keyspace/deadlines.h"

#include <assert.h>

#define SLOT_SIZE sizeof(struct entry *)

static struct entry **slots_of(const struct deadlines *deadlines)
{
    return (void *)deadlines->heap.data;
}

static void place(struct entry **slots, size_t index, struct entry *entry)
{
    slots[index] = entry;
    entry->deadline_index = (uint32_t)index;
}

/* Fills the hole at `index` with `entry`, moving it up or down as its deadline asks. */
static void sift(struct deadlines *deadlines, size_t index, struct entry *entry)
{
    struct entry **const slots = slots_of(deadlines);
    const size_t n_slots = deadlines->heap.size / SLOT_SIZE;
    for (; index > 0 && slots[(index - 1) / 2]->due_ms > entry->due_ms; index = (index - 1) / 2)
        place(slots, index, slots[(index - 1) / 2]);
    for (size_t child = 2 * index + 1; child < n_slots; index = child, child = 2 * index + 1) {
        child += child + 1 < n_slots && slots[child + 1]->due_ms < slots[child]->due_ms;
        if (slots[child]->due_ms >= entry->due_ms)
            break;
        place(slots, index, slots[child]);
    }
    place(slots, index, entry);
}

bool deadlines_reserve(struct deadlines *deadlines)
{
    deadlines->heap.failed = false; /* Memory may have been freed since. */
    return buffer_reserve(&deadlines->heap, SLOT_SIZE);
}

void deadlines_add(struct deadlines *deadlines, struct entry *entry)
{
    assert(deadlines->heap.capacity - deadlines->heap.size >= SLOT_SIZE);
    deadlines->heap.size += SLOT_SIZE;
    sift(deadlines, deadlines->heap.size / SLOT_SIZE - 1, entry);
}

void deadlines_remove(struct deadlines *deadlines, const struct entry *entry)
{
    deadlines->heap.size -= SLOT_SIZE;
    struct entry *const last = slots_of(deadlines)[deadlines->heap.size / SLOT_SIZE];
    if (last != entry)
        sift(deadlines, entry->deadline_index, last);
}

struct entry *deadlines_first(const struct deadlines *deadlines)
{
    return deadlines->heap.size > 0 ? slots_of(deadlines)[0] : NULL;
}

#include "server/fleet/recent.h"

#include <stdlib.h>

/* Far more than a master holds back from a healthy replica. */
#define MAX_SIZE (4 * MIB)

struct copy {
    struct link link; /* It is first, so that the analyzer sees who owns the struct. */
    struct log_entry entry;
    char batch[];
};

static struct copy *copy_at(struct link *link)
{
    return CONTAINER_OF(link, struct copy, link);
}

void recent_init(struct recent_entries *recent)
{
    list_init(&recent->entries);
    recent->size = 0;
}

static void shrink_to(struct recent_entries *recent, size_t size)
{
    while (recent->size > size) {
        struct copy *const oldest = copy_at(list_pop(&recent->entries));
        recent->size -= sizeof *oldest + oldest->entry.batch.size;
        free(oldest);
    }
}

void recent_clear(struct recent_entries *recent)
{
    shrink_to(recent, 0);
}

void recent_add(struct recent_entries *recent, const struct log_entry *entry)
{
    const size_t size = sizeof(struct copy) + entry->batch.size;
    struct copy *const copy = size <= MAX_SIZE ? malloc(size) : NULL;
    shrink_to(recent, copy != NULL ? MAX_SIZE - size : 0);
    if (copy == NULL)
        return;
    copy->entry = *entry;
    copy->entry.batch.data = memcpy(copy->batch, entry->batch.data, entry->batch.size);
    list_append(&recent->entries, (struct link *)copy);
    recent->size += size;
}

const struct log_entry *recent_after(const struct recent_entries *recent, struct entry_id id)
{
    for (struct link *link = recent->entries.next; link != &recent->entries; link = link->next) {
        const struct log_entry *const entry = &copy_at(link)->entry;
        if (entry->id.position == id.position + 1 && entry->previous_token == id.token)
            return entry;
    }
    return NULL;
}

const struct log_entry *recent_next(const struct recent_entries *recent,
                                    const struct log_entry *entry)
{
    const struct copy *const copy =
        (const void *)((const char *)entry - offsetof(struct copy, entry));
    return copy->link.next != &recent->entries ? &copy_at(copy->link.next)->entry : NULL;
}

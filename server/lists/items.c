#include "server/lists/items.h"

#include "server/lists/text.h"

static inline void push(struct list_items *items, struct bytes item)
{
    const uint32_t size = (uint32_t)item.size;
    struct buffer *const queue = &items->queue;
    if (!buffer_reserve(queue, sizeof size + size))
        return;
    char *const room = queue->data + queue->size;
    queue->size += sizeof size + size;
    memcpy(room, &size, sizeof size);
    if (size > 0)
        memcpy(room + sizeof size, item.data, size);
}

static void add_blank(struct list_items *items, struct bytes value)
{
    if (!items->keeps_blanks || items->options->are_queries) {
        items->counts.skipped++;
        return;
    }
    if (!items->has_empty_key) {
        items->has_empty_key = true;
        items->counts.blanks++;
        push(items, bytes_of(""));
    }
    if (value.size > 0) {
        items->counts.blanks++;
        push(items, value);
    }
}

void list_items_add(struct list_items *items, struct bytes value)
{
    const bool is_raw = items->options->raw;
    const struct bytes item = is_raw ? value : list_trim(value);
    if (item.size == 0 && !is_raw) {
        add_blank(items, value);
        return;
    }
    items->counts.items++;
    push(items, item);
    if (item.size < value.size)
        list_items_add_spelling(items, value);
}

void list_items_add_spelling(struct list_items *items, struct bytes spelling)
{
    if (items->options->are_queries)
        return;
    items->counts.spellings++;
    push(items, spelling);
}

size_t list_items_take(struct list_items *items, struct bytes batch[FILTER_BATCH])
{
    size_t n_items = 0;
    while (n_items < FILTER_BATCH && items->start < items->queue.size) {
        uint32_t size;
        memcpy(&size, items->queue.data + items->start, sizeof size);
        batch[n_items++] = (struct bytes){items->queue.data + items->start + sizeof size, size};
        items->start += sizeof size + size;
    }
    if (items->start == items->queue.size)
        items->start = items->queue.size = 0;
    return n_items;
}

/* The items that have been read and not yet given out, and the spellings that each is stored in. */
#ifndef SERVER_LISTS_ITEMS_H
#define SERVER_LISTS_ITEMS_H

#include "lib/buffer.h"
#include "lib/filter.h"
#include "server/lists/options.h"

/* What list_next gives is the items, the spellings and the blanks. */
struct list_counts {
    uint64_t bytes; /* Read from the descriptor, before any unpacking. */
    uint64_t lines;
    uint64_t items;
    uint64_t spellings; /* Of those items, with the blanks or quotes that were around them. */
    uint64_t blanks;    /* The empty key, once, and keys made of nothing but blanks. */
    uint64_t skipped;   /* Blank lines, comments, titles, the header, and rows without a value. */
};

/* Zero it, then set the first two. */
struct list_items {
    const struct list_options *options;
    bool keeps_blanks; /* A value that is empty once trimmed is a key, and not a blank line. */

    bool has_empty_key;
    struct list_counts counts; /* Without the bytes and lines. */
    struct buffer queue;       /* Each item's size as a uint32_t, and then its bytes. */
    size_t start;              /* Of the next item to give. */
};

/* Adds a line's, cell's or member's value, trimmed and, if that differs, as it stands. Nothing
 * tells whether the blanks around it are part of the key, and a filter must not deny either. */
void list_items_add(struct list_items *items, struct bytes value);

/* Adds another way to read the value that was added last. */
void list_items_add_spelling(struct list_items *items, struct bytes spelling);

/* The items last until the next add. */
size_t list_items_take(struct list_items *items, struct bytes batch[FILTER_BATCH]);

#endif

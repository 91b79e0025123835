#include "lib/freeze.h"

#include <stdlib.h>
#include <string.h>

#ifndef __clang__
/* GCC 12's analyser loses a pointer that is stored at a computed index, as every one here is. */
#pragma GCC diagnostic ignored "-Wanalyzer-malloc-leak"
#endif

enum {
    WORD_SIZE = sizeof(uint64_t),
    PAGE_WORDS = 512,
    PAGE_BYTES = PAGE_WORDS * WORD_SIZE,
    STEP_PAGES = 8,   /* Copied in one hold of the lock. */
    GROWTH_WORDS = 8, /* A saved page has room for a multiple of this. */
};

/* The old values of those words of one page that have changed, in the page's order. */
struct saved_page {
    uint64_t is_saved[PAGE_WORDS / 64];
    size_t n_words;
    uint64_t words[];
};

struct frozen_table {
    const char *data; /* NULL once it has been freed. */
    size_t size;
    size_t n_copied;           /* Pages that the encoder has copied; writers skip them. */
    struct saved_page **pages; /* NULL until the first save; then NULL for an unchanged page. */
};

void freeze_begin(struct freeze *freeze, struct freeze **list, struct lock *lock, size_t n_tables)
{
    struct frozen_table *const tables = calloc(n_tables, sizeof *tables);
    *freeze = (struct freeze){.next = *list,
                              .list = list,
                              .lock = lock,
                              .tables = tables,
                              .n_tables = tables != NULL ? n_tables : 0,
                              .failed = tables == NULL};
    *list = freeze;
}

void freeze_table(struct freeze *freeze, size_t index, const void *data, size_t size)
{
    if (index < freeze->n_tables)
        freeze->tables[index] = (struct frozen_table){.data = data, .size = size};
}

static bool is_saved(const struct saved_page *page, size_t word)
{
    return page != NULL && (page->is_saved[word / 64] >> word % 64 & 1) != 0;
}

/* Adds a word that the page lacks. Returns where the page now is, or NULL if there is no room. */
static struct saved_page *insert(struct saved_page *page, size_t word, uint64_t value)
{
    if (page == NULL)
        page = calloc(1, sizeof *page + GROWTH_WORDS * sizeof value);
    else if (page->n_words % GROWTH_WORDS == 0)
        page = realloc(page, sizeof *page + (page->n_words + GROWTH_WORDS) * sizeof value);
    if (page == NULL)
        return NULL;

    const uint64_t bit = (uint64_t)1 << word % 64;
    size_t rank = (size_t)__builtin_popcountll(page->is_saved[word / 64] & (bit - 1));
    for (size_t i = 0; i < word / 64; i++)
        rank += (size_t)__builtin_popcountll(page->is_saved[i]);
    memmove(&page->words[rank + 1], &page->words[rank], (page->n_words - rank) * sizeof value);
    page->words[rank] = value;
    page->is_saved[word / 64] |= bit;
    page->n_words++;
    return page;
}

static bool save(struct frozen_table *table, size_t offset)
{
    const size_t number = offset / PAGE_BYTES, word = offset % PAGE_BYTES / WORD_SIZE;
    if (table->data == NULL || number < table->n_copied)
        return true;
    if (table->pages == NULL)
        table->pages = calloc(divide_up(table->size, PAGE_BYTES), sizeof(struct saved_page *));
    if (table->pages == NULL)
        return false;
    if (is_saved(table->pages[number], word))
        return true;

    const size_t start = offset - offset % WORD_SIZE;
    uint64_t value = 0;
    memcpy(&value, table->data + start, min_u64(WORD_SIZE, table->size - start));
    struct saved_page *const page = insert(table->pages[number], word, value);
    if (page != NULL)
        table->pages[number] = page;
    return page != NULL;
}

void freezes_save(struct freeze *list, size_t index, size_t offset)
{
    for (struct freeze *freeze = list; freeze != NULL; freeze = freeze->next) {
        if (index < freeze->n_tables && !freeze->failed)
            freeze->failed = !save(&freeze->tables[index], offset);
    }
}

void freezes_forget(struct freeze *list, size_t index)
{
    for (struct freeze *freeze = list; freeze != NULL; freeze = freeze->next) {
        if (index < freeze->n_tables)
            freeze->tables[index].data = NULL;
    }
}

/* Puts the old values back into a copy of their page, and frees them. */
static void restore(struct saved_page **place, uint64_t copy[static PAGE_WORDS])
{
    struct saved_page *const page = *place;
    size_t rank = 0;
    for (size_t i = 0; page != NULL && i < COUNT_OF(page->is_saved); i++) {
        for (uint64_t rest = page->is_saved[i]; rest != 0; rest &= rest - 1)
            copy[i * 64 + lowest_bit(rest)] = page->words[rank++];
    }
    free(page);
    *place = NULL;
}

static void encode_step(struct freeze *freeze, struct frozen_table *table, struct encoder *encoder)
{
    uint64_t copy[STEP_PAGES * PAGE_WORDS];
    const size_t first = table->n_copied;
    const size_t size = min_u64(sizeof copy, table->size - first * PAGE_BYTES);

    lock_acquire(freeze->lock);
    if (table->data != NULL)
        memcpy(copy, table->data + first * PAGE_BYTES, size);
    else
        memset(copy, 0, size);
    table->n_copied += divide_up(size, PAGE_BYTES);
    struct saved_page **const pages = table->pages;
    if (freeze->failed)
        encoder_fail(encoder, STATUS_NOMEM);
    lock_release(freeze->lock);

    for (size_t i = first; pages != NULL && i < table->n_copied; i++)
        restore(&pages[i], &copy[(i - first) * PAGE_WORDS]);
    encode_bytes(encoder, copy, size);
}

void freeze_encode(struct freeze *freeze, size_t index, struct encoder *encoder)
{
    if (index >= freeze->n_tables) {
        encoder_fail(encoder, STATUS_NOMEM);
        return;
    }
    struct frozen_table *const table = &freeze->tables[index];
    while (table->n_copied * PAGE_BYTES < table->size && encoder->status == STATUS_OK)
        encode_step(freeze, table, encoder);
}

void freeze_end(struct freeze *freeze)
{
    lock_acquire(freeze->lock);
    struct freeze **link = freeze->list;
    while (*link != freeze)
        link = &(*link)->next;
    *link = freeze->next;
    lock_release(freeze->lock);

    for (size_t i = 0; i < freeze->n_tables; i++) {
        const struct frozen_table *const table = &freeze->tables[i];
        for (size_t page = table->n_copied; table->pages != NULL && page * PAGE_BYTES < table->size;
             page++)
            free(table->pages[page]);
        free(table->pages);
    }
    free(freeze->tables);
}

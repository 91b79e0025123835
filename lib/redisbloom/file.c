/* An imported filter's part of the filter file. See docs/formats/redisbloom.md.
 *
 * It has no shards to copy one at a time, and may be far too large to copy under its lock. So the
 * encoder goes page by page, and a writer that is about to change a page ahead of it puts the old
 * contents aside. That memory is outside the budget: a full server must still be able to save. */
#include <stdlib.h>

#include "lib/redisbloom/imported.h"

struct file_header {
    uint64_t sequence;
    uint64_t deletes;
    struct imported_options options;
    uint64_t n_tables;
    uint64_t n_overflow_entries;
};

/* The filter as it was when one encoding began. */
struct capture {
    struct capture *next;
    struct file_header header;
    const struct table *newest;
    uint64_t n_newest_items;
    struct exact_entry *overflow;
    char **saved; /* By page number; NULL for a page that has not changed. */
    uint64_t next_page, n_pages;
    bool failed;
};

static size_t copy_page(const struct table *table, uint64_t page, char *copy)
{
    const uint64_t start = (page - table->first_page) * IMPORTED_PAGE;
    const size_t size = min_u64(IMPORTED_PAGE, table->shape.n_bytes - start);
    memcpy(copy, &table->bytes[start], size);
    return size;
}

void imported_preserve(struct imported *imported, const struct table *table, uint64_t offset)
{
    const uint64_t page = table->first_page + offset / IMPORTED_PAGE;
    for (struct capture *capture = imported->captures; capture != NULL; capture = capture->next) {
        if (page < capture->next_page || page >= capture->n_pages || capture->saved[page] != NULL)
            continue;
        char *const copy = budget_alloc(NULL, IMPORTED_PAGE);
        if (copy != NULL)
            copy_page(table, page, copy);
        capture->saved[page] = copy;
        capture->failed |= copy == NULL;
    }
}

/* Needs the lock. Call end_capture even if it fails. */
static void begin_capture(struct imported *imported, struct capture *capture)
{
    const struct table *const newest = imported->newest;
    const uint64_t n_entries = exact_map_count(&imported->overflow.counts);
    const uint64_t n_pages = newest->first_page + divide_up(newest->shape.n_bytes, IMPORTED_PAGE);
    *capture = (struct capture){
        .next = imported->captures,
        .header = {imported->sequence, imported->deletes, imported->options, newest->index + 1U,
                   n_entries},
        .newest = newest,
        .n_newest_items = newest->n_items,
        .overflow = calloc(n_entries + 1, sizeof *capture->overflow),
        .saved = calloc(n_pages, sizeof *capture->saved),
    };
    imported->captures = capture;
    capture->failed = capture->overflow == NULL || capture->saved == NULL;
    if (capture->failed)
        return;
    capture->n_pages = n_pages;
    for (uint64_t i = 0, cursor = 0; i < n_entries; i++)
        exact_map_next(&imported->overflow.counts, &cursor, &capture->overflow[i]);
}

static void end_capture(struct imported *imported, struct capture *capture)
{
    lock_acquire(&imported->lock);
    struct capture **link = &imported->captures;
    while (*link != capture)
        link = &(*link)->next;
    *link = capture->next;
    lock_release(&imported->lock);

    for (uint64_t page = 0; page < capture->n_pages; page++)
        budget_free(NULL, capture->saved[page], IMPORTED_PAGE);
    free(capture->saved);
    free(capture->overflow);
}

static void encode_table(struct imported *imported, struct capture *capture,
                         const struct table *table, struct encoder *encoder)
{
    encode_bytes(encoder, &table->shape, sizeof table->shape);
    encode_u64(encoder, table == capture->newest ? capture->n_newest_items : table->n_items);
    for (uint64_t done = 0; done < table->shape.n_bytes && encoder->status == STATUS_OK;) {
        char live[IMPORTED_PAGE];
        lock_acquire(&imported->lock);
        const uint64_t page = capture->next_page++;
        const size_t size = copy_page(table, page, live);
        if (capture->failed)
            encoder_fail(encoder, STATUS_NOMEM);
        lock_release(&imported->lock);

        encode_bytes(encoder, capture->saved[page] != NULL ? capture->saved[page] : live, size);
        budget_free(NULL, capture->saved[page], IMPORTED_PAGE);
        capture->saved[page] = NULL;
        done += size;
    }
}

void imported_encode(struct filter *filter, uint64_t mark, struct encoder *encoder)
{
    (void)mark; /* The sequence says which writes the file holds. */
    struct imported *const imported = imported_of(filter);
    struct capture capture;
    lock_acquire(&imported->lock);
    begin_capture(imported, &capture);
    const bool begun = !capture.failed;
    lock_release(&imported->lock);

    if (begun) {
        encode_bytes(encoder, &capture.header, sizeof capture.header);
        for (const struct table *table = imported->oldest; table != capture.newest;
             table = table->newer)
            encode_table(imported, &capture, table, encoder);
        encode_table(imported, &capture, capture.newest, encoder);
        const uint64_t n_entries = capture.header.n_overflow_entries;
        overflow_sort(capture.overflow, n_entries);
        encode_bytes(encoder, capture.overflow, n_entries * sizeof *capture.overflow);
    } else {
        encoder_fail(encoder, STATUS_NOMEM);
    }
    end_capture(imported, &capture);
}

struct filter *imported_decode(const struct filter_ops *ops, struct decoder *decoder, uint64_t seed,
                               struct budget *budget)
{
    struct file_header header = {0};
    decode_bytes(decoder, &header, sizeof header);
    if (!decoder_require(decoder, imported_options_problem(ops->family, &header.options) == NULL &&
                                      header.sequence <= INT64_MAX && header.n_tables >= 1 &&
                                      header.n_tables <= IMPORTED_MAX_TABLES))
        return NULL;
    struct imported *const imported = imported_create(ops, header.options, seed, budget, decoder);
    if (imported == NULL)
        return NULL;
    imported->sequence = header.sequence;
    imported->deletes = header.deletes;
    for (uint64_t i = 0; i < header.n_tables; i++) {
        struct table_shape shape = {0};
        decode_bytes(decoder, &shape, sizeof shape);
        imported_read_table(imported, &shape, decode_u64(decoder), decoder);
    }
    overflow_decode(&imported->overflow, budget, header.n_overflow_entries, 0, 0, decoder);
    return imported_finish(imported, decoder);
}

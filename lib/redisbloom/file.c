/* An imported filter's part of the filter file. See docs/formats/redisbloom.md. */
#include "lib/redisbloom/imported.h"

struct file_header {
    uint64_t sequence;
    uint64_t deletes;
    struct imported_options options;
    uint64_t n_tables;
    uint64_t n_overflow_entries;
};

/* A Bloom filter's writers do not save what they change: its replay sets the same bits again. */
void imported_encode(struct filter *filter, uint64_t mark, struct encoder *encoder)
{
    (void)mark; /* The sequence says which writes the file holds. */
    struct imported *const imported = imported_of(filter);
    struct freeze freeze;
    struct exact_copy overflow;

    lock_acquire(&imported->lock);
    const struct table *const newest = imported->newest;
    const uint64_t n_newest_items = newest->n_items;
    exact_copy_begin(&overflow, &imported->overflow.counts);
    const struct file_header header = {imported->sequence, imported->deletes, imported->options,
                                       newest->index + 1U, overflow.n_entries};
    freeze_begin(&freeze, &imported->freezes, &imported->lock, header.n_tables);
    for (const struct table *table = newest; table != NULL; table = table->older)
        freeze_table(&freeze, table->index, table->bytes, table->shape.n_bytes);
    lock_release(&imported->lock);

    encode_bytes(encoder, &header, sizeof header);
    for (const struct table *table = imported->oldest;; table = table->newer) {
        encode_bytes(encoder, &table->shape, sizeof table->shape);
        encode_u64(encoder, table == newest ? n_newest_items : table->n_items);
        freeze_encode(&freeze, table->index, encoder);
        if (table == newest)
            break;
    }
    freeze_end(&freeze);
    overflow_encode(&overflow, &imported->lock, encoder);
}

struct filter *imported_decode(struct decoder *decoder, struct filter_spec spec,
                               struct budget *budget)
{
    const struct filter_ops *const ops = filter_ops_of(spec.kind);
    struct file_header header = {0};
    decode_bytes(decoder, &header, sizeof header);
    if (!decoder_require(decoder, imported_options_problem(ops->family, &header.options) == NULL &&
                                      header.sequence <= INT64_MAX && header.n_tables >= 1 &&
                                      header.n_tables <= IMPORTED_MAX_TABLES))
        return NULL;
    struct imported *const imported =
        imported_create(ops, header.options, spec.seed, budget, decoder);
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
    return &imported->filter;
}

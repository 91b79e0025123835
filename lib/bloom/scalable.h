/* The inside of a scalable Bloom filter, after Almeida et al., "Scalable Bloom Filters": a list of
 * layers, of which only the newest takes adds. Private to lib/bloom. */
#ifndef LIB_BLOOM_SCALABLE_H
#define LIB_BLOOM_SCALABLE_H

#include "lib/bloom/layer.h"

/* Above any estimate from a table's bits, and far from overflowing. */
#define BLOOM_MAX_COUNT ((uint64_t)1 << 56)

_Static_assert(FILTER_MAX_EXPANSION <= UINT16_MAX, "an expansion is kept in 16 bits");

struct bloom {
    struct filter filter;
    struct layer *_Atomic newest;
    struct layer first;
    double error_rate;
    uint16_t expansion;
    uint8_t sizing;
    struct lock growth_lock;

    /* The first layer's items according to a merge that ended after the filter had grown. Marks
     * depend on the counts of older layers, so those cannot be raised. */
    _Atomic uint64_t late_count;
};

static inline struct bloom *bloom_of(struct filter *filter)
{
    return (struct bloom *)filter;
}

static inline const struct bloom *const_bloom_of(const struct filter *filter)
{
    return (const struct bloom *)filter;
}

struct filter_spec bloom_spec(const struct bloom *bloom);

/* Makes a filter of one empty layer, with one reference, or returns NULL. */
struct bloom *bloom_allocate(const struct filter_spec *spec, const struct shape *shape,
                             struct budget *budget);

/* Puts an empty layer on top of the full newest one, or returns false without memory. */
MUST_CHECK bool bloom_push_layer(struct bloom *bloom, const struct shape *shape, uint64_t capacity);

/* merge.c */
enum status bloom_maintain(struct filter *filter, enum filter_op op, const uint64_t *words,
                           size_t n_words, uint64_t *result, struct effect_log *log);

/* file.c. The parameters and the layers are separate for the sake of windows, whose generations
 * share one set of parameters. */
void bloom_encode(struct filter *filter, uint64_t mark, struct encoder *encoder);
struct filter *bloom_decode(struct decoder *decoder, struct filter_spec spec,
                            struct budget *budget);
void bloom_encode_parameters(const struct filter_spec *spec, struct encoder *encoder);
/* Completes a spec whose other fields are set. Returns whether it was read and is valid. */
bool bloom_decode_parameters(struct decoder *decoder, struct filter_spec *spec);
void bloom_encode_layers(const struct filter *filter, uint64_t mark, struct encoder *encoder);
struct filter *bloom_decode_layers(struct decoder *decoder, const struct filter_spec *spec,
                                   struct budget *budget);

#endif

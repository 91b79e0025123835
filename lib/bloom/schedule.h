/* How a scalable Bloom filter divides its error rate among its layers, and how large each one is.
 * A journal holds no record of growth, so all of this is part of the formats: see enum sizing.
 * Private to lib/bloom. */
#ifndef LIB_BLOOM_SCHEDULE_H
#define LIB_BLOOM_SCHEDULE_H

#include "lib/bloom/layer.h"

/* The most items that the filter will ever take. */
uint64_t schedule_item_limit(const struct filter_spec *spec);

/* Whether the first layer is small enough for hash collisions to leave it an error rate. That holds
 * for a valid spec, but the capacity of a window's generation can also come from a file. */
bool schedule_has_budget(const struct filter_spec *spec);

struct shape schedule_first_shape(const struct filter_spec *spec);

struct layer_plan {
    uint64_t capacity; /* 0 if the filter cannot grow any further. */
    struct shape shape;
};

/* Plans the layer to follow the newest. */
struct layer_plan schedule_next_layer(const struct filter_spec *spec, const struct layer *newest);

#endif

/* The filter that the flags of `load`, `build` and `size` ask for, and the counting of distinct
 * items that sizes it. Every failure has been complained of. */
#ifndef SERVER_CLI_RECIPE_H
#define SERVER_CLI_RECIPE_H

#include "lib/filter.h"
#include "lib/xor/hash_list.h"

enum recipe_type { TYPE_XOR, TYPE_BLOOM, TYPE_CUCKOO };
extern const char *const recipe_type_names[]; /* Ends with NULL. */

/* Zero stands for a flag that was not given. */
struct recipe {
    unsigned type; /* An enum recipe_type. */
    double error_rate;
    uint64_t capacity;
};

// clang-format off
#define RECIPE_FLAGS(recipe)                                           \
    {"type", .choice = &(recipe).type, .choices = recipe_type_names},  \
    {"error", .rate = &(recipe).error_rate},                           \
    {"capacity", .number = &(recipe).capacity, .min = 1}
// clang-format on

/* After a failure the exit status is EXIT_USAGE. */
MUST_CHECK bool recipe_check(const struct recipe *recipe);

/* A filter with room for that many items, and otherwise as a server would make it by default. */
struct filter_spec recipe_spec(const struct recipe *recipe, uint64_t n_items);

/* Hashes any number of items into a hash list. */
MUST_CHECK bool hash_list_items(struct hash_list *hash_list, uint64_t seed,
                                const struct bytes *items, size_t n_items);
MUST_CHECK bool hash_list_count_distinct(const struct hash_list *hash_list, uint64_t *count);

#endif

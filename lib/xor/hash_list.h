/* An unordered list of hashes, with repeats, that is collected for an Xor build: about 8 bytes a
 * hash when large, and a few hundred bytes when it holds few. One thread at a time may use a hash
 * list. */
#ifndef LIB_XOR_HASH_LIST_H
#define LIB_XOR_HASH_LIST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base.h"
#include "lib/budget.h"
#include "lib/status.h"

struct hash_list;

/* NULL if the budget refuses. The budget outlives the hash list. */
MUST_CHECK struct hash_list *hash_list_create(struct budget *budget);
void hash_list_destroy(struct hash_list *list); /* Accepts NULL. */

/* Adds all of the hashes, or fails with STATUS_NOMEM and adds none. */
MUST_CHECK enum status hash_list_add(struct hash_list *list, const uint64_t *hashes,
                                     size_t n_hashes);

uint64_t hash_list_count(const struct hash_list *list); /* Repeats included. */

/* The hashes lie in 2^bin_bits bins, by their top bits, so that a build can take a shard at a time
 * without sorting. A hash list of more than HASH_LIST_SMALL hashes has HASH_LIST_BIN_BITS; a
 * smaller one has 0. */
enum { HASH_LIST_SMALL = 16384, HASH_LIST_BIN_BITS = 10 };
unsigned hash_list_bin_bits(const struct hash_list *list);

/* A few thousand hashes of one bin at most, borrowed until the hash list changes. */
struct hash_list_run {
    const uint64_t *hashes;
    size_t n_hashes;
    const struct hash_list_chunk *chunk;
};

/* Steps a zeroed run through a bin. */
bool hash_list_next_run(const struct hash_list *list, uint32_t bin, struct hash_list_run *run);
uint64_t hash_list_bin_count(const struct hash_list *list, uint32_t bin);

#endif

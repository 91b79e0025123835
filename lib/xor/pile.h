/* A bag of hashes waiting for an Xor build: about 8 bytes a hash when large, and a few hundred
 * bytes when it holds few. One thread at a time may use a pile. */
#ifndef LIB_XOR_PILE_H
#define LIB_XOR_PILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base.h"
#include "lib/budget.h"
#include "lib/status.h"

struct pile;

/* NULL if the budget refuses. The budget outlives the pile. */
MUST_CHECK struct pile *pile_create(struct budget *budget);
void pile_destroy(struct pile *pile); /* Accepts NULL. */

/* Adds all of the hashes, or fails with STATUS_NOMEM and adds none. */
MUST_CHECK enum status pile_add(struct pile *pile, const uint64_t *hashes, size_t n_hashes);

uint64_t pile_count(const struct pile *pile); /* Repeats included. */

/* The hashes lie in 2^bin_bits bins, by their top bits, so that a build can take a shard at a time
 * without sorting. A pile of more than PILE_SMALL hashes has PILE_BIN_BITS; a smaller one has 0. */
enum { PILE_SMALL = 16384, PILE_BIN_BITS = 10 };
unsigned pile_bin_bits(const struct pile *pile);

/* A few thousand hashes of one bin at most, borrowed until the pile changes. */
struct pile_run {
    const uint64_t *hashes;
    size_t n_hashes;
    const struct pile_chunk *chunk;
};

/* Steps a zeroed run through a bin. */
bool pile_next_run(const struct pile *pile, uint32_t bin, struct pile_run *run);
uint64_t pile_bin_count(const struct pile *pile, uint32_t bin);

#endif

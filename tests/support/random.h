/* Seeded randomness, so that a failing test fails again. */
#ifndef TESTS_SUPPORT_RANDOM_H
#define TESTS_SUPPORT_RANDOM_H

#include <stdint.h>

#include "lib/hash.h"

/* The hash of the test item with this number. Distinct numbers give distinct hashes. */
static inline uint64_t test_hash(uint64_t number)
{
    return hash_mix((number + 1) * 0x9e3779b97f4a7c15);
}

/* `state` starts as the seed. */
static inline uint64_t random_next(uint64_t *state)
{
    return test_hash(*state += 0xd1b54a32d192ed03);
}

static inline uint64_t random_below(uint64_t *state, uint64_t limit)
{
    return hash_reduce(random_next(state), limit);
}

#endif

/* MurmurHash64A, by Austin Appleby, as RedisBloom applies it. Both ignore the filter's seed. */
#ifndef LIB_REDISBLOOM_MURMUR_H
#define LIB_REDISBLOOM_MURMUR_H

#include "lib/hash.h"

extern const struct hash_function hash_murmur;      /* For its Cuckoo filters. */
extern const struct hash_function hash_murmur_pair; /* For its Bloom filters: a start and a step. */

#endif

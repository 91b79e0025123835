/* Shorthand for the tests of Xor filters. Each call fails the test if it cannot do its job. */
#ifndef TESTS_LIB_XOR_SUPPORT_H
#define TESTS_LIB_XOR_SUPPORT_H

#include "lib/xor/xor.h"

struct filter_spec xor_spec(int width, enum xor_layout layout);

/* A range is test_hash(first) to test_hash(end - 1). */
void hash_list_range(struct hash_list *hash_list, uint64_t first, uint64_t end);
struct hash_list *hash_list_of_range(uint64_t first, uint64_t end);

struct filter *must_build(struct filter_spec spec, const struct hash_list *hash_list);
struct filter *build_range(struct filter_spec spec, uint64_t first, uint64_t end);

/* These replace *filter. Publishing releases `built` too. */
uint64_t must_seal(struct filter **filter, uint64_t oldest_needed); /* Returns the new epoch. */
void must_publish(struct filter **filter, struct filter *built, uint64_t since, uint64_t keep_from);

/* Adds about half of `n_keys` hashes to the upper half, whose keys under this salt all lie
 * together: enough of them overflow one slot's degree, or one bucket. */
void hash_list_against(struct hash_list *hash_list, uint64_t salt, uint64_t n_keys);

#endif

/* Shorthand for Criterion tests of filters. Each call fails the test if it cannot do its job. */
#ifndef TESTS_SUPPORT_FILTERS_H
#define TESTS_SUPPORT_FILTERS_H

#include "lib/buffer.h"
#include "lib/filter.h"

/* Unlike cr_assert, costs nothing while it passes. */
void require_ok(enum status status, const char *action);

struct filter *must_create(struct filter_spec spec);

/* These four are for kinds with one-word hashes. A range is test_hash(first) to test_hash(end - 1),
 * and the result is how many of it said yes. */
bool holds(const struct filter *filter, uint64_t hash);
enum outcome write_one(struct filter *filter, enum filter_op op, uint64_t hash);
uint64_t check_range(const struct filter *filter, uint64_t first, uint64_t end);
uint64_t write_range(struct filter *filter, enum filter_op op, uint64_t first, uint64_t end,
                     struct effect_log *log);

/* The caller calls buffer_fini. */
struct buffer must_encode(struct filter *filter);
struct filter *must_decode(struct bytes file);
bool same_bytes(struct filter *a, struct filter *b);

/* An effect log that remembers, for one thread. */
struct effect_tape {
    struct effect_log log;
    struct buffer effects;
};

struct effect_tape effect_tape_empty(void);
void effect_tape_replay(const struct effect_tape *tape, struct filter *filter);
void effect_tape_fini(struct effect_tape *tape);

#endif

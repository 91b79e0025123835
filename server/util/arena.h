/* Memory that is handed out in pieces, which never move, and is freed all at once. */
#ifndef SERVER_UTIL_ARENA_H
#define SERVER_UTIL_ARENA_H

#include "lib/budget.h"

/* Start with {.budget = ...}. */
struct arena {
    struct budget *budget;
    struct arena_block *newest;
    size_t n_free; /* In the newest block. */
    size_t size;   /* Of all the blocks. */
};

/* The memory is aligned for a pointer or a 64-bit number. NULL if the budget refuses. */
MUST_CHECK void *arena_alloc(struct arena *arena, size_t size);
MUST_CHECK void *arena_copy(struct arena *arena, const void *data, size_t size);
void arena_fini(struct arena *arena);

#endif

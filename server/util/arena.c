#include "server/util/arena.h"

#include <string.h>

#define MIN_BLOCK_SIZE ((size_t)256)
#define MAX_BLOCK_SIZE (64 * KIB) /* Unless one piece needs more. */

struct arena_block {
    struct arena_block *older;
    size_t size;
};

void *arena_alloc(struct arena *arena, size_t size)
{
    size = divide_up(size, sizeof(uint64_t)) * sizeof(uint64_t);
    if (arena->newest == NULL || size > arena->n_free) {
        const size_t block_size = max_u64(sizeof(struct arena_block) + size,
                                          min_u64(MIN_BLOCK_SIZE + arena->size, MAX_BLOCK_SIZE));
        struct arena_block *const block = budget_alloc(arena->budget, block_size);
        if (block == NULL)
            return NULL;
        *block = (struct arena_block){arena->newest, block_size};
        arena->newest = block;
        arena->n_free = block_size - sizeof *block;
        arena->size += block_size;
    }
    char *const piece = (char *)arena->newest + arena->newest->size - arena->n_free;
    arena->n_free -= size;
    return piece;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    void *const copy = arena_alloc(arena, size);
    return copy != NULL && size > 0 ? memcpy(copy, data, size) : copy;
}

void arena_fini(struct arena *arena)
{
    while (arena->newest != NULL) {
        struct arena_block *const block = arena->newest;
        arena->newest = block->older;
        budget_free(arena->budget, block, block->size);
    }
}

#include "lib/xor/screen.h"

/* At five hashes a word, a screen doubles halfway between the counts at which most of a map's
 * leaves split. So the two are never at their emptiest together. */
enum { MIN_WORDS = 4, MAX_HASHES_PER_WORD = 5 };

/* Each hash of a leaf may be the first to touch its page of a new table, so the steps are spread.
 */
enum { ADDS_PER_STEP = 8 };

static size_t table_size(uint64_t n_words)
{
    return sizeof(struct screen_table) + n_words * sizeof(uint64_t);
}

static struct screen_table *create_table(struct screen *screen, struct budget *budget,
                                         uint64_t n_words)
{
    struct screen_table *const table = budget_alloc(budget, table_size(n_words));
    if (table == NULL)
        return NULL;
    table->word_mask = n_words - 1;
    screen->bytes += table_size(n_words);
    return table;
}

/* Frees the table, which may be NULL, and the smaller ones. */
static void free_tables(struct screen *screen, struct budget *budget, struct screen_table *table)
{
    while (table != NULL) {
        struct screen_table *const smaller = table->smaller;
        const size_t size = table_size(table->word_mask + 1);
        screen->bytes -= size;
        budget_free(budget, table, size);
        table = smaller;
    }
}

void screen_fini(struct screen *screen, struct budget *budget)
{
    free_tables(screen, budget, screen->next);
    free_tables(screen, budget, screen->table);
}

void screen_trim(struct screen *screen, struct budget *budget)
{
    struct screen_table *const table = screen->table;
    if (table == NULL)
        return;
    free_tables(screen, budget, table->smaller);
    table->smaller = NULL;
}

static void set_bits(void *context, uint64_t hash)
{
    struct screen_table *const table = context;
    _Atomic uint64_t *const word = &table->words[screen_index(table->word_mask, hash)];
    const uint64_t bits = (uint64_t)1 << hash % 64 | (uint64_t)1 << (hash >> 6) % 64 |
                          (uint64_t)1 << (hash >> 12) % 64;
    atomic_store_explicit(word, *word | bits, memory_order_relaxed); /* See screen_passes. */
}

static void take_step_of_growth(struct screen *screen, struct budget *budget,
                                const struct exact_map *map)
{
    const uint64_t n_words = screen->table->word_mask + 1;
    if (screen->next == NULL && exact_map_count(map) >= n_words * MAX_HASHES_PER_WORD)
        screen->next = create_table(screen, budget, 2 * n_words);
    if (screen->next == NULL)
        return;
    screen->next_rank = exact_map_visit_leaf(map, screen->next_rank, set_bits, screen->next);
    if (screen->next_rank != 0)
        return;
    screen->next->smaller = screen->table;
    screen->table = screen->next;
    screen->next = NULL;
}

bool screen_add(struct screen *screen, struct budget *budget, const struct exact_map *map,
                uint64_t hash)
{
    if (screen->table == NULL)
        screen->table = create_table(screen, budget, MIN_WORDS);
    if (screen->table == NULL)
        return false;
    if (exact_map_count(map) % ADDS_PER_STEP == 0)
        take_step_of_growth(screen, budget, map);
    set_bits(screen->table, hash);
    if (screen->next != NULL)
        set_bits(screen->next, hash);
    return true;
}

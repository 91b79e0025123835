#include "server/cli/recipe.h"

#include "lib/cuckoo/spec.h"
#include "lib/xor/distinct.h"
#include "server/cli/messages.h"

/* A filter that starts smaller than this saves nothing, and needs more layers if it grows. */
enum { MIN_CAPACITY = 64 };

const char *const recipe_type_names[] = {
    [TYPE_XOR] = "xor", [TYPE_BLOOM] = "bloom", [TYPE_CUCKOO] = "cuckoo", NULL};

bool recipe_check(const struct recipe *recipe)
{
    if (recipe->type == TYPE_XOR && recipe->capacity > 0)
        return MISUSE("an Xor filter is always as large as its set: --capacity goes with --type "
                      "bloom or cuckoo");
    const struct filter_spec spec = recipe_spec(recipe, 0);
    const char *const problem = filter_spec_problem(&spec);
    return problem == NULL || MISUSE("%s", problem);
}

struct filter_spec recipe_spec(const struct recipe *recipe, uint64_t n_items)
{
    static const struct filter_spec defaults[] = {
        [TYPE_XOR] = {KIND_XOR, .error_rate = 0x1p-8, .keep_hashes = true},
        [TYPE_BLOOM] = {KIND_BLOOM, .error_rate = 0.01, .capacity = MIN_CAPACITY, .expansion = 2},
        [TYPE_CUCKOO] = {KIND_CUCKOO, .error_rate = 0.01, .capacity = MIN_CAPACITY, .expansion = 2,
                         .parameters = {CUCKOO_DEFAULT_BUCKET_SIZE, CUCKOO_DEFAULT_MAX_ITERATIONS}},
    };
    struct filter_spec spec = defaults[recipe->type];
    if (recipe->error_rate > 0)
        spec.error_rate = recipe->error_rate;
    spec.capacity = max_u64(spec.capacity, max_u64(recipe->capacity, n_items));
    spec.sizing = filter_best_sizing(&spec);
    return spec;
}

bool hash_list_items(struct hash_list *hash_list, uint64_t seed, const struct bytes *items,
                     size_t n_items)
{
    for (size_t done = 0; done < n_items; done += FILTER_BATCH) {
        uint64_t hashes[FILTER_BATCH];
        const size_t n = min_u64(n_items - done, FILTER_BATCH);
        hash_xxh3.hash(seed, items + done, n, hashes);
        if (hash_list_add(hash_list, hashes, n) != STATUS_OK)
            return COMPLAIN("not enough memory for more than %s",
                            amount_of(hash_list_count(hash_list), "item").text);
    }
    return true;
}

bool hash_list_count_distinct(const struct hash_list *hash_list, uint64_t *count)
{
    const enum status status = distinct_count_all(hash_list, NULL, NULL, count);
    return status == STATUS_OK || COMPLAIN("%s", status_text(status));
}

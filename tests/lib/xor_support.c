#include "tests/lib/xor_support.h"

#include <math.h>

#include "tests/support/filters.h"
#include "tests/support/random.h"

struct filter_spec xor_spec(int width, enum xor_layout layout)
{
    return (struct filter_spec){.kind = KIND_XOR,
                                .seed = 1,
                                .error_rate = ldexp(1, -width),
                                .parameters[XOR_LAYOUT] = layout};
}

void hash_list_range(struct hash_list *hash_list, uint64_t first, uint64_t end)
{
    uint64_t hashes[FILTER_BATCH];
    for (; first < end; first += FILTER_BATCH) {
        const size_t n = min_u64(end - first, FILTER_BATCH);
        for (size_t i = 0; i < n; i++)
            hashes[i] = test_hash(first + i);
        require_ok(hash_list_add(hash_list, hashes, n), "listing hashes");
    }
}

struct hash_list *hash_list_of_range(uint64_t first, uint64_t end)
{
    struct hash_list *const hash_list = hash_list_create(NULL);
    require_ok(hash_list != NULL ? STATUS_OK : STATUS_NOMEM, "creating a hash list");
    hash_list_range(hash_list, first, end);
    return hash_list;
}

struct filter *must_build(struct filter_spec spec, const struct hash_list *hash_list)
{
    struct filter *filter = NULL;
    require_ok(xor_build(&spec, hash_list, NULL, NULL, &filter), "building");
    return filter;
}

struct filter *build_range(struct filter_spec spec, uint64_t first, uint64_t end)
{
    struct hash_list *const hash_list = hash_list_of_range(first, end);
    struct filter *const filter = must_build(spec, hash_list);
    hash_list_destroy(hash_list);
    return filter;
}

uint64_t must_seal(struct filter **filter, uint64_t oldest_needed)
{
    struct filter *const old = *filter;
    require_ok(xor_overlay_ops.seal(old, oldest_needed, filter), "sealing");
    filter_release(old);
    return xor_overlay_ops.epoch(*filter);
}

void must_publish(struct filter **filter, struct filter *built, uint64_t since, uint64_t keep_from)
{
    struct filter *const old = *filter;
    require_ok(xor_overlay_ops.publish(old, built, since, keep_from, filter), "publishing");
    filter_release(old);
    filter_release(built);
}

void hash_list_against(struct hash_list *hash_list, uint64_t salt, uint64_t n_keys)
{
    uint64_t inverse = salt;
    while (inverse * salt != 1)
        inverse *= 2 - inverse * salt;
    for (uint64_t key = 0; key < n_keys; key++) {
        const uint64_t hash = key * inverse;
        if (hash >> 63 != 0)
            require_ok(hash_list_add(hash_list, &hash, 1), "listing hashes");
    }
}

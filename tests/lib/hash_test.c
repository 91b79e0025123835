#include <criterion/criterion.h>

#include "lib/hash.h"
#include "lib/shards.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(hash);

Test(hash, values_are_pinned_because_files_depend_on_them)
{
    cr_assert_eq(hash_bytes(0, "", 0), 0x2d06800538d394c2);
    cr_assert_eq(hash_mix(0x9e3779b97f4a7c15), 0xe220a8397b1dcdaf);
}

Test(hash, a_batch_hashes_as_its_items_do)
{
    const struct bytes items[] = {{"", 0}, {"a\0b", 3}, bytes_of("a rather longer item than most")};
    uint64_t hashes[COUNT_OF(items)];
    hash_xxh3.hash(42, items, COUNT_OF(items), hashes);
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        cr_assert_eq(hashes[i], hash_bytes(42, items[i].data, items[i].size));
        cr_assert_neq(hashes[i], hash_bytes(43, items[i].data, items[i].size));
    }
}

Test(hash, grouping_by_shard_keeps_every_item_and_its_order)
{
    uint64_t hashes[FILTER_BATCH];
    for (size_t i = 0; i < FILTER_BATCH; i++)
        hashes[i] = test_hash(i % 100);

    for (unsigned bits = 0; bits <= 12; bits += 3) {
        struct shard_order order;
        shard_order_init(&order, hashes, FILTER_BATCH, bits);
        size_t next_origin[1 << 12] = {0};
        size_t n_in_order = 0;
        for (struct shard_group group = {0}; shard_order_next(&order, &group);) {
            for (size_t i = group.begin; i < group.end; i++) {
                const size_t origin = order.origins[i];
                n_in_order += order.hashes[i] == hashes[origin] &&
                              shard_of(hashes[origin], bits) == group.shard &&
                              origin >= next_origin[group.shard];
                next_origin[group.shard] = origin + 1;
            }
        }
        cr_assert_eq(n_in_order, FILTER_BATCH);
    }
}

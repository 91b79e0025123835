/* What every row of the kind table promises. */
#include <criterion/criterion.h>

#include "lib/overlay.h"
#include "tests/support/filters.h"
#include "tests/support/suite.h"

SUITE(kinds);

static const struct {
    struct filter_spec spec;
    uint64_t stored[SPEC_STORED_NUMBERS]; /* As docs/formats/store.md orders them. */
} examples[] = {
    {{KIND_BLOOM, 7, 0.001, 100, 2}},
    {{KIND_CUCKOO, 7, 0.001, 100, 2, .parameters = {3, 20}}, {3, 20, 0, 0, 0}},
    {{KIND_XOR, 7, 0.001, .keep_hashes = true, .parameters = {2}}, {0, 0, 0, 0, 2}},
    {{KIND_WINDOW, 7, 0.001, 100, 2, .parameters = {1000, 5}}, {0, 0, 1000, 5, 0}},
    {{KIND_COUNTING, 7, 0.001, 100}},
};

Test(kinds, each_row_leads_to_its_own_kind_with_the_entries_that_its_ops_need)
{
#define KIND_VALUE(constant, number, ops) constant,
    static const enum filter_kind kinds[] = {FILTER_KINDS(KIND_VALUE)};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const struct filter_ops *const ops = filter_ops_of(kinds[i]);
        bool has_maintenance = false;
        for (enum filter_op op = OP_ADD; op < OP_END; op++)
            has_maintenance |= filter_op_is_maintenance(op) && (ops->supported >> op & 1) != 0;
        cr_assert_eq(ops->kind, kinds[i], "%s", ops->name);
        cr_assert_eq(ops->maintain != NULL, has_maintenance, "%s", ops->name);
        cr_assert_eq(ops->count != NULL, ops->family == FAMILY_CUCKOO, "%s", ops->name);
        cr_assert_eq(ops->create != NULL, ops->size_for != NULL, "%s", ops->name);
        cr_assert_eq(ops->turn != NULL, ops->next_turn_ms != NULL, "%s", ops->name);
    }
}

Test(kinds, parameters_keep_their_places_in_a_record)
{
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        uint64_t numbers[SPEC_STORED_NUMBERS];
        filter_spec_encode(&examples[i].spec, numbers);
        cr_assert_arr_eq(numbers, examples[i].stored, sizeof numbers, "example %zu", i);
        struct filter_spec decoded = {.kind = examples[i].spec.kind};
        cr_assert(filter_spec_decode(&decoded, numbers));
        cr_assert_arr_eq(decoded.parameters, examples[i].spec.parameters,
                         sizeof decoded.parameters);
    }
    const uint64_t unknown_layout[SPEC_STORED_NUMBERS] = {[4] = 99};
    cr_assert_not(filter_spec_decode(&(struct filter_spec){.kind = KIND_XOR}, unknown_layout));
    cr_assert_not(filter_spec_decode(&(struct filter_spec){.kind = 99}, examples[0].stored));
}

Test(kinds, clearing_makes_an_empty_filter_and_leaves_the_old_one_untouched)
{
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct filter *const old = must_create(examples[i].spec);
        write_range(old, OP_ADD, 0, 50, NULL);
        struct buffer before = must_encode(old);

        struct budget budget = {.limit = 0};
        struct filter *cleared = NULL;
        cr_assert_eq(filter_clear(old, &budget, &cleared), STATUS_NOMEM);
        budget.limit = BUDGET_UNLIMITED;
        require_ok(filter_clear(old, &budget, &cleared), "clearing");
        cr_assert_eq(check_range(cleared, 0, 50), 0);
        cr_assert_eq(budget.used, filter_describe(cleared).bytes, "%s", old->ops->name);
        const struct overlay_ops *const overlay = old->ops->overlay;
        if (overlay != NULL) {
            cr_assert_eq(overlay->generation(cleared), overlay->generation(old) + 1);
            cr_assert_eq(overlay->epoch(cleared), overlay->epoch(old) + 1);
        }
        write_range(cleared, OP_ADD, 50, 100, NULL);
        filter_release(cleared);

        struct buffer after = must_encode(old);
        cr_assert(bytes_equal(buffer_bytes(&before), buffer_bytes(&after)), "%s", old->ops->name);
        buffer_fini(&before);
        buffer_fini(&after);
        filter_release(old);
    }
}

Test(kinds, a_window_has_grown_once_any_generation_has)
{
    struct filter *const window =
        must_create((struct filter_spec){KIND_WINDOW, 7, 0.001, 100, 1, .parameters = {1000}});
    write_range(window, OP_ADD, 0, 90, NULL);
    cr_assert_not(filter_describe(window).has_grown);
    write_range(window, OP_ADD, 90, 150, NULL);
    cr_assert(filter_describe(window).has_grown);
    filter_release(window);
}

Test(kinds, hashing_and_prefetching_by_turns_gives_the_hashes_of_one_item_at_a_time)
{
    static const char text[FILTER_BATCH] = "Items of every length are cut from this.";
    struct bytes items[FILTER_BATCH];
    for (size_t i = 0; i < FILTER_BATCH; i++)
        items[i] = (struct bytes){text, i};
    for (size_t kind = 0; kind < COUNT_OF(examples); kind++) {
        struct filter *const filter = must_create(examples[kind].spec);
        uint64_t plain[FILTER_BATCH];
        for (size_t i = 0; i < FILTER_BATCH; i++)
            filter_hash(filter, &items[i], 1, &plain[i]);
        size_t n_different = 0;
        for (size_t n = 1; n <= FILTER_BATCH; n++) {
            uint64_t hashes[FILTER_BATCH] = {0};
            filter_hash_and_prefetch(filter, items, n, hashes);
            n_different += memcmp(hashes, plain, n * sizeof *plain) != 0;
        }
        cr_assert_eq(n_different, 0, "%s", filter->ops->name);
        filter_release(filter);
    }
}

#include <criterion/criterion.h>
#include <inttypes.h>
#include <stdlib.h>

#include "tests/lib/xor_support.h"
#include "tests/support/filters.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(xor_overlay);

#define NONE UINT64_MAX

/* So wide that no test here meets a false positive. */
static struct filter *build_exact(uint64_t first, uint64_t end)
{
    return build_range(xor_spec(32, LAYOUT_AUTO), first, end);
}

Test(xor_overlay, writes_answer_by_what_came_before)
{
    struct filter *const filter = build_exact(0, 100);
    cr_assert_eq(xor_overlay_ops.bytes(filter), 0);
    cr_assert_eq(write_range(filter, OP_ADD, 90, 120, NULL), 20);
    cr_assert_eq(write_range(filter, OP_DELETE, 115, 130, NULL), 5);
    cr_assert_eq(write_range(filter, OP_DELETE, 0, 10, NULL), 10);
    cr_assert_eq(check_range(filter, 10, 115), 105);
    cr_assert_eq(check_range(filter, 0, 200), 105);

    const struct filter_info info = filter_describe(filter);
    cr_assert_eq(info.items, 105);
    cr_assert_eq(info.pending_adds, 25);
    cr_assert_eq(info.pending_deletes, 25);
    cr_assert_gt(xor_overlay_ops.bytes(filter), 0);

    uint8_t outcomes[2];
    write_one(filter, OP_DELETE, 0);
    filter_write(filter, OP_ADD, (uint64_t[]){0, 0}, 2, outcomes, NULL);
    cr_assert(outcomes[0] == OUTCOME_YES && outcomes[1] == OUTCOME_NO && holds(filter, 0));
    filter_release(filter);
}

Test(xor_overlay, an_add_that_met_a_false_positive_outlives_the_table)
{
    struct filter *filter = build_range(xor_spec(1, LAYOUT_AUTO), 0, 100);
    const uint64_t since = must_seal(&filter, NONE);
    struct effect_tape tape = effect_tape_empty();
    cr_assert_lt(write_range(filter, OP_ADD, 100, 1100, &tape.log), 600);
    const size_t logged = tape.effects.size;
    cr_assert_gt(logged, 1000 * sizeof(uint64_t));
    cr_assert_eq(write_range(filter, OP_ADD, 100, 1100, &tape.log), 0);
    cr_assert_eq(tape.effects.size, logged, "a repeat was logged");

    must_publish(&filter, build_exact(0, 0), since, NONE);
    cr_assert_eq(check_range(filter, 100, 1100), 1000);
    cr_assert_eq(check_range(filter, 0, 100), 0);
    effect_tape_fini(&tape);
    filter_release(filter);
}

Test(xor_overlay, a_placeholder_hands_its_adds_to_the_first_table)
{
    struct filter *const placeholder = must_create(xor_spec(8, LAYOUT_XOR));
    cr_assert_eq(xor_overlay_ops.generation(placeholder), 0);
    cr_assert_lt(filter_describe(placeholder).bytes, 200);
    cr_assert_eq(write_range(placeholder, OP_ADD, 100, 110, NULL), 10);

    struct filter *filter = filter_retain(placeholder);
    must_publish(&filter, build_exact(0, 100), 0, NONE);
    cr_assert_eq(xor_overlay_ops.generation(filter), 1);
    cr_assert_eq(filter_describe(filter).as.xor_table.fingerprint_bits, 32);
    cr_assert_eq(check_range(filter, 0, 200), 110);
    filter_release(filter);
    cr_assert_eq(check_range(placeholder, 0, 200), 10);
    filter_release(placeholder);
}

Test(xor_overlay, replaced_writes_have_no_say_until_an_older_build_is_published)
{
    struct filter *filter = build_exact(0, 10);
    const uint64_t older = must_seal(&filter, NONE);
    write_range(filter, OP_DELETE, 0, 5, NULL);
    write_range(filter, OP_ADD, 20, 22, NULL);
    const uint64_t newer = must_seal(&filter, older);

    must_publish(&filter, build_exact(0, 10), newer, older);
    cr_assert_eq(check_range(filter, 0, 30), 10);
    cr_assert_eq(filter_describe(filter).pending_deletes, 0);
    must_publish(&filter, build_exact(0, 10), older, NONE);
    cr_assert_eq(check_range(filter, 0, 30), 7);
    cr_assert_eq(filter_describe(filter).pending_deletes, 5);
    filter_release(filter);
}

Test(xor_overlay, publishing_refuses_another_seed_or_an_epoch_to_come)
{
    struct filter_spec spec = xor_spec(8, LAYOUT_AUTO);
    struct filter *const filter = build_range(spec, 0, 10);
    spec.seed++;
    struct filter *const foreign = build_range(spec, 0, 10);
    struct filter *next = NULL;
    cr_assert_eq(xor_overlay_ops.publish(filter, foreign, 0, NONE, &next), STATUS_REHASH);
    cr_assert_eq(xor_overlay_ops.publish(filter, filter, 1, NONE, &next), STATUS_RANGE);
    cr_assert_null(next);
    filter_release(filter);
    filter_release(foreign);
}

static void merge_all(struct filter **filter)
{
    for (struct overlay_merge merge; xor_overlay_ops.merge_init(&merge, *filter, NONE, NONE);
         xor_overlay_ops.merge_fini(&merge)) {
        struct filter *const old = *filter;
        require_ok(xor_overlay_ops.merge_run(&merge, NULL), "merging");
        require_ok(xor_overlay_ops.merge_apply(&merge, old, filter), "applying a merge");
        filter_release(old);
    }
}

/* An item written in every epoch is pending once for each segment, which counts them. */
Test(xor_overlay, abandoned_builds_leave_few_segments)
{
    static const struct {
        uint64_t n_builds, n_writes, max_segments;
    } cases[] = {{300, 3, 1}, {30, 3000, 8}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct filter *filter = build_exact(0, 0);
        const uint64_t end = cases[i].n_builds * cases[i].n_writes;
        for (uint64_t first = 0; first < end; first += cases[i].n_writes) {
            write_range(filter, OP_ADD, first, first + cases[i].n_writes, NULL);
            write_one(filter, OP_DELETE, 0);
            must_seal(&filter, NONE);
            merge_all(&filter);
        }
        cr_assert_leq(filter_describe(filter).pending_deletes, cases[i].max_segments);
        cr_assert_eq(filter_describe(filter).items, end);
        cr_assert_eq(check_range(filter, 0, end), end);
        filter_release(filter);
    }
}

/* Each epoch deletes item 0, so the pending deletes count the segments. */
static struct filter *with_epochs(uint64_t n_epochs, uint64_t n_writes, uint64_t oldest_needed)
{
    struct filter *filter = build_exact(0, 0);
    for (uint64_t i = 0; i < n_epochs; i++) {
        write_range(filter, OP_ADD, i * n_writes, (i + 1) * n_writes, NULL);
        write_one(filter, OP_DELETE, 0);
        must_seal(&filter, oldest_needed);
    }
    return filter;
}

Test(xor_overlay, a_seal_merges_a_few_thousand_entries_at_most)
{
    struct filter *filter = with_epochs(12, 3000, NONE);
    cr_assert_eq(filter_describe(filter).pending_deletes, 12);
    cr_assert(xor_overlay_ops.needs_merge(filter, NONE, NONE));
    cr_assert_not(xor_overlay_ops.needs_merge(filter, 8, NONE));
    filter_release(filter);

    filter = with_epochs(12, 1000, 0);
    must_seal(&filter, NONE);
    cr_assert_eq(filter_describe(filter).pending_deletes, 10);
    filter_release(filter);
}

Test(xor_overlay, a_merge_keeps_later_writes_and_yields_to_a_new_table)
{
    struct filter *filter = with_epochs(9, 3000, NONE);
    struct overlay_merge merge;
    cr_assert(xor_overlay_ops.merge_init(&merge, filter, NONE, NONE));
    static const _Atomic bool cancel = true;
    cr_assert_eq(xor_overlay_ops.merge_run(&merge, &cancel), STATUS_CANCELLED);
    cr_assert_eq(xor_overlay_ops.merge_run(&merge, NULL), STATUS_OK);
    write_range(filter, OP_DELETE, 0, 10, NULL);
    const uint64_t since = must_seal(&filter, 9);

    struct filter *merged = NULL;
    cr_assert_eq(xor_overlay_ops.merge_apply(&merge, filter, &merged), STATUS_OK);
    cr_assert_eq(check_range(merged, 0, 30000), 26990);
    cr_assert_eq(filter_describe(merged).items, 26990);
    filter_release(merged);

    must_publish(&filter, build_exact(0, 0), since, 0);
    /* Epochs that are only remembered are merged too, and count again under an older build. */
    cr_assert_eq(xor_overlay_ops.merge_apply(&merge, filter, &merged), STATUS_OK);
    cr_assert_eq(check_range(merged, 0, 30000), 0);
    must_publish(&merged, build_exact(0, 0), 0, NONE);
    cr_assert_eq(check_range(merged, 0, 30000), 26990);
    filter_release(merged);

    must_publish(&filter, build_exact(0, 0), since, NONE);
    cr_assert_eq(xor_overlay_ops.merge_apply(&merge, filter, &merged), STATUS_CANCELLED);
    xor_overlay_ops.merge_fini(&merge);
    filter_release(filter);
}

static struct filter *create_empty(struct budget *budget)
{
    const struct filter_spec spec = xor_spec(32, LAYOUT_AUTO);
    struct filter *filter = NULL;
    require_ok(filter_create(&spec, budget, &filter), "creating");
    return filter;
}

Test(xor_overlay, deletes_overdraw_a_full_budget_by_a_bounded_amount)
{
    struct budget budget = {.limit = BUDGET_UNLIMITED};
    struct filter *const filter = create_empty(&budget);
    uint64_t item = 0;
    for (int round = 0; round < 2; round++) {
        cr_assert(budget_has_room(&budget, 1));
        const uint64_t full = budget.used;
        budget.limit = 1;
        while (write_one(filter, OP_DELETE, test_hash(item++)) != OUTCOME_NOMEM && item < 1000000)
            continue;
        cr_assert_geq(budget.used, full + BUDGET_MIN_OVERDRAFT);
        cr_assert_leq(budget.used, full + BUDGET_MIN_OVERDRAFT + 64 * KIB);
        budget.limit = BUDGET_UNLIMITED;
    }
    filter_release(filter);
}

Test(xor_overlay, every_refused_allocation_changes_nothing)
{
    const struct filter_spec spec = xor_spec(32, LAYOUT_AUTO);
    struct budget budget = {0};
    struct filter *filter = NULL;
    while (filter_create(&spec, &budget, &filter) != STATUS_OK)
        budget.limit++;

    uint64_t n_wrong = 0;
    for (uint64_t item = 0; item < 120; item++) {
        const uint64_t hash = test_hash(item);
        const struct effect add = {.op = OP_ADD, .words = &hash, .n_words = 1};
        for (budget.limit = budget.used; write_one(filter, OP_ADD, hash) == OUTCOME_NOMEM;
             budget.limit += 8)
            n_wrong += filter_replay(filter, &add) != STATUS_NOMEM || holds(filter, hash) ||
                       filter_describe(filter).items != item;
        if (item % 30 != 0)
            continue;
        struct filter *sealed = NULL;
        const uint64_t used = budget.used;
        for (budget.limit = used; xor_overlay_ops.seal(filter, NONE, &sealed) != STATUS_OK;
             budget.limit += 8)
            n_wrong += budget.used != used;
        filter_release(filter);
        for (budget.limit = budget.used;
             xor_overlay_ops.publish(sealed, sealed, 0, 0, &filter) != STATUS_OK;)
            budget.limit += 8;
        filter_release(sealed);
    }
    cr_assert_eq(n_wrong, 0);
    cr_assert_eq(check_range(filter, 0, 200), 120);
    cr_assert_eq(filter_describe(filter).bytes, budget.used);

    struct budget scant = {.limit = 200};
    struct hash_list *const hash_list = hash_list_create(&scant);
    cr_assert_eq(xor_list_added(filter, xor_overlay_ops.epoch(filter), hash_list), STATUS_NOMEM);
    hash_list_destroy(hash_list);
    filter_release(filter);
    cr_assert_eq(budget.used, 0);
}

Test(xor_overlay, an_entry_takes_at_most_200_bits_at_every_count_from_10000)
{
    struct budget budget = {.limit = BUDGET_UNLIMITED};
    struct filter *const filter = create_empty(&budget);
    for (uint64_t n_entries = 100; n_entries <= 600000; n_entries += 100) {
        write_range(filter, OP_ADD, n_entries - 100, n_entries, NULL);
        if (n_entries >= 10000 && 8 * budget.used > 200 * n_entries)
            cr_assert_fail("%" PRIu64 " entries take %" PRIu64 " bytes", n_entries, budget.used);
    }
    cr_assert_eq(filter_describe(filter).bytes, budget.used);
    filter_release(filter);
    cr_assert_eq(budget.used, 0);
}

/* Writes or checks a batch of any length. Returns how many results differed from the model's. */
static uint64_t run_batch(struct filter *filter, bool *model, uint64_t n_keys, uint64_t *random)
{
    uint64_t keys[FILTER_BATCH], hashes[FILTER_BATCH], n_wrong = 0;
    uint8_t results[FILTER_BATCH];
    const size_t n = 1 + random_below(random, FILTER_BATCH >> random_below(random, 4));
    for (size_t i = 0; i < n; i++) {
        keys[i] = random_below(random, n_keys);
        hashes[i] = test_hash(keys[i]);
    }
    const uint64_t choice = random_below(random, 6);
    const bool is_write = choice < 3, is_add = choice < 2;
    if (is_write)
        filter_write(filter, is_add ? OP_ADD : OP_DELETE, hashes, n, results, NULL);
    else
        filter_check(filter, hashes, n, results);
    for (size_t i = 0; i < n; i++) {
        if (is_write && results[i] == OUTCOME_NOMEM)
            continue;
        n_wrong += results[i] != (is_write ? model[keys[i]] != is_add : model[keys[i]]);
        if (is_write)
            model[keys[i]] = is_add;
    }
    return n_wrong;
}

/* Leaves split and screens double many times, and at times the budget refuses either. */
Test(xor_overlay, a_large_overlay_matches_an_exact_model_in_batches_of_any_length)
{
    enum { N_KEYS = 60000, N_STEPS = 3000 };
    for (uint64_t seed = 0; seed < 4; seed++) {
        struct budget budget = {.limit = BUDGET_UNLIMITED};
        struct filter *filter = create_empty(&budget);
        bool model[N_KEYS] = {false};
        uint64_t random = seed, n_wrong = 0, n_present = 0;
        for (uint64_t step = 1; step <= N_STEPS; step++) {
            if (step % 50 == 0)
                budget.limit = step % 150 == 0 ? budget.used + 2 * KIB : BUDGET_UNLIMITED;
            if (step % 1100 == 0 && seed % 2 == 1)
                must_seal(&filter, NONE);
            n_wrong += run_batch(filter, model, step * N_KEYS / N_STEPS, &random);
        }
        struct buffer file = must_encode(filter);
        struct filter *const copy = must_decode(buffer_bytes(&file));
        for (uint64_t key = 0; key < N_KEYS; key++) {
            n_wrong += holds(filter, test_hash(key)) != model[key];
            n_wrong += holds(copy, test_hash(key)) != model[key];
            n_present += model[key];
        }
        cr_assert_eq(n_wrong, 0, "seed %" PRIu64, seed);
        cr_assert(n_present > N_KEYS / 4 && filter_describe(filter).items == n_present);
        cr_assert_eq(filter_describe(filter).bytes, budget.used);
        buffer_fini(&file);
        filter_release(copy);
        filter_release(filter);
    }
}

/* A model of a key's life: writes, overlapping loads, rebuilds and restarts. */

enum { UNIVERSE = 400, N_JOBS = 3 };

/* A build that has begun. `result` is what the set will be if it is published. */
struct job {
    struct filter *sealed; /* NULL for a job that is not open. */
    bool is_rebuild;
    bool loaded[UNIVERSE];
    bool result[UNIVERSE];
};

struct life {
    uint64_t random;
    struct filter *filter;
    struct buffer kept;
    bool present[UNIVERSE];
    struct job jobs[N_JOBS];
};

static uint64_t oldest_needed(const struct life *life)
{
    uint64_t oldest = NONE;
    for (size_t i = 0; i < N_JOBS; i++) {
        if (life->jobs[i].sealed != NULL)
            oldest = min_u64(oldest, xor_overlay_ops.epoch(life->jobs[i].sealed));
    }
    return oldest;
}

static void close_job(struct job *job)
{
    filter_release(job->sealed);
    job->sealed = NULL;
}

static void begin_job(struct life *life, struct job *job)
{
    must_seal(&life->filter, oldest_needed(life));
    job->sealed = filter_retain(life->filter);
    job->is_rebuild = random_below(&life->random, 2) == 0;
    for (size_t item = 0; item < UNIVERSE; item++) {
        job->loaded[item] = random_below(&life->random, 2) == 0;
        job->result[item] = job->is_rebuild ? life->present[item] : job->loaded[item];
    }
}

static struct hash_list *hash_list_for(struct life *life, const struct job *job)
{
    struct hash_list *const hash_list = hash_list_of_range(0, 0);
    if (job->is_rebuild) {
        const uint64_t since = xor_overlay_ops.epoch(job->sealed);
        uint64_t *const hashes = (void *)life->kept.data;
        const size_t n =
            xor_drop_deleted(job->sealed, since, hashes, life->kept.size / sizeof *hashes);
        require_ok(hash_list_add(hash_list, hashes, n), "listing the kept hashes");
        require_ok(xor_list_added(job->sealed, since, hash_list), "listing the overlay");
    } else {
        for (uint64_t item = 0; item < UNIVERSE; item++)
            hash_list_range(hash_list, item, item + job->loaded[item]);
    }
    return hash_list;
}

static void publish_job(struct life *life, struct job *job)
{
    if (job->is_rebuild &&
        xor_overlay_ops.generation(job->sealed) != xor_overlay_ops.generation(life->filter)) {
        close_job(job);
        return;
    }
    struct hash_list *const hash_list = hash_list_for(life, job);
    const struct filter_spec spec = xor_spec(32, LAYOUT_AUTO);
    struct buffer_sink sink = buffer_sink_of(&life->kept);
    struct filter *built = NULL;
    life->kept.size = 0;
    require_ok(
        xor_build(&spec, hash_list, &(struct xor_build_options){.kept = &sink.sink}, NULL, &built),
        "building");
    hash_list_destroy(hash_list);

    const uint64_t since = xor_overlay_ops.epoch(job->sealed);
    close_job(job);
    must_publish(&life->filter, built, since, oldest_needed(life));
    memcpy(life->present, job->result, sizeof life->present);
}

/* Returns how many writes answered wrongly. */
static uint64_t write_some(struct life *life)
{
    uint64_t n_wrong = 0;
    for (uint64_t n = random_below(&life->random, 60); n > 0; n--) {
        const uint64_t item = random_below(&life->random, UNIVERSE);
        const bool add = random_below(&life->random, 2) == 0;
        const enum outcome due = life->present[item] != add ? OUTCOME_YES : OUTCOME_NO;
        n_wrong += write_one(life->filter, add ? OP_ADD : OP_DELETE, test_hash(item)) != due;
        life->present[item] = add;
        for (size_t i = 0; i < N_JOBS; i++)
            life->jobs[i].result[item] = add;
    }
    return n_wrong;
}

static void restart(struct life *life)
{
    struct buffer file = must_encode(life->filter);
    filter_release(life->filter);
    life->filter = must_decode(buffer_bytes(&file));
    buffer_fini(&file);
}

/* Returns how many answers were wrong. */
static uint64_t take_step(struct life *life)
{
    uint64_t n_wrong = 0;
    struct job *const job = &life->jobs[random_below(&life->random, N_JOBS)];
    const uint64_t choice = random_below(&life->random, 10);
    if (choice < 4)
        n_wrong += write_some(life);
    else if (choice == 4)
        restart(life);
    else if (job->sealed == NULL)
        begin_job(life, job);
    else if (choice < 8)
        close_job(job);
    else
        publish_job(life, job);
    for (uint64_t item = 0; item < UNIVERSE; item++)
        n_wrong += holds(life->filter, test_hash(item)) != life->present[item];
    return n_wrong;
}

Test(xor_overlay, loads_rebuilds_and_restarts_match_an_exact_model)
{
    const uint64_t n_seeds = getenv("TEST_SOAK") != NULL ? 500 : 8;
    for (uint64_t seed = 0; seed < n_seeds; seed++) {
        struct life life = {.random = seed, .filter = must_create(xor_spec(32, LAYOUT_AUTO))};
        for (int step = 0; step < 1000; step++) {
            if (take_step(&life) > 0)
                cr_assert_fail("seed %" PRIu64 ", step %d", seed, step);
        }
        cr_assert_gt(xor_overlay_ops.generation(life.filter), 20);
        for (size_t i = 0; i < N_JOBS; i++)
            close_job(&life.jobs[i]);
        filter_release(life.filter);
        buffer_fini(&life.kept);
    }
}

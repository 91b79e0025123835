/* The work done in one pause is counted here. `make measure ONLY=stalls` times it. */
#include "server/keyspace/keyspace.h"
#include "server/keyspace/state.h"
#include "server/util/clock.h"
#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(stalls);

static struct entry *insert_numbered(struct catalog *catalog, struct budget *budget,
                                     uint32_t number, uint64_t expire_at_ms)
{
    struct entry *const entry =
        entry_create(budget, (struct bytes){(const char *)&number, sizeof number});
    if (entry == NULL || !catalog_reserve(catalog))
        cr_assert_fail("out of memory");
    else
        entry->expire_at_ms = expire_at_ms;
    catalog_insert(catalog, entry);
    return entry;
}

static void count_visit(void *n_visits, struct entry *entry)
{
    (void)entry;
    ++*(uint64_t *)n_visits;
}

static bool visits_each_key_once(const struct catalog *catalog)
{
    uint64_t n_scanned = 0, n_toured = 0, cursor = 0;
    do
        cursor = catalog_scan(catalog, cursor, 100, count_visit, &n_scanned);
    while (cursor != 0);
    catalog_visit_all(catalog, count_visit, &n_toured);
    return n_scanned == catalog_counts(catalog).keys && n_toured == n_scanned;
}

Test(stalls, the_catalog_grows_and_shrinks_a_few_entries_at_a_time)
{
    enum { N_KEYS = 150000 };
    struct budget budget = {.limit = BUDGET_UNLIMITED};
    struct catalog *const catalog = catalog_create(&budget);
    uint64_t most_moved = 0, n_wrong = 0;
    for (uint32_t step = 0; step < 2 * N_KEYS; step++) {
        const uint64_t before = catalog_counts(catalog).moved;
        const uint32_t number = step % N_KEYS;
        if (step < N_KEYS) {
            insert_numbered(catalog, &budget, number, 0);
        } else {
            struct entry *const entry =
                catalog_find(catalog, (struct bytes){(const char *)&number, sizeof number});
            catalog_remove(catalog, entry);
            entry_destroy(&budget, entry);
        }
        most_moved = max_u64(most_moved, catalog_counts(catalog).moved - before);
        n_wrong += step % 16500 == 0 && !visits_each_key_once(catalog);
    }
    cr_assert_eq(n_wrong, 0);
    cr_assert_gt(catalog_counts(catalog).moved, N_KEYS);
    /* A bucket holds one entry on average, so any seed stays far below this. */
    cr_assert_leq(most_moved, (uint64_t)5 * CATALOG_BUCKETS_PER_STEP);
    catalog_destroy(catalog);
    cr_assert_eq(budget.used, 0);
}

/* A subscriber that counts the changes made in each pause. */
struct pause_counter {
    struct subscriber subscriber;
    const struct gate *gate;
    uint64_t pause;
    uint64_t n_changes, most_changes;
};

static void count_change(struct subscriber *subscriber, const struct change *change)
{
    (void)change;
    struct pause_counter *const counter =
        CONTAINER_OF(subscriber, struct pause_counter, subscriber);
    counter->n_changes =
        counter->gate->current_ticket == counter->pause ? counter->n_changes + 1 : 1;
    counter->pause = counter->gate->current_ticket;
    counter->most_changes = max_u64(counter->most_changes, counter->n_changes);
}

static void expire_many(uint64_t log_time_ms)
{
    enum { N_KEYS = 10000 };
    struct keyspace *const keyspace = keyspace_create(NULL);
    struct pause_counter counter = {{count_change}, &keyspace->gate};
    keyspace_subscribe(keyspace, &counter.subscriber);
    keyspace_trust_until(keyspace, UINT64_MAX);
    for (uint32_t i = 0; i < N_KEYS; i++)
        insert_numbered(keyspace->catalog, &keyspace->budget, i, clock_wall_ms() - 1000);

    struct actor actor = {.keyspace = keyspace, .may_block = true};
    if (log_time_ms == 0) {
        cr_assert_not(keyspace_tick(keyspace, 1000));
    } else {
        keyspace_enter(&actor);
        cr_assert_eq(keyspace_advance_time(&actor, log_time_ms), STATUS_OK);
        keyspace_leave(&actor);
    }
    cr_assert_eq(keyspace_n_expired(keyspace), N_KEYS);
    cr_assert(counter.most_changes > 0 && counter.most_changes <= TICKS_PER_PAUSE);
    keyspace_destroy(keyspace);
}

Test(stalls, keys_that_expire_at_once_go_a_few_in_each_pause)
{
    expire_many(0);
}

Test(stalls, keys_that_one_entry_of_a_log_expires_go_a_few_in_each_pause)
{
    expire_many(clock_wall_ms() + 60000);
}

/* Each epoch deletes the same item, so the pending deletes count the overlay's segments. */
Test(stalls, the_segments_of_aborted_uploads_are_merged_in_the_background)
{
    enum { N_UPLOADS = 14, N_ADDS = 3000, N_ITEMS = N_UPLOADS * N_ADDS };
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "XF.LOAD k NOKEEP EMPTY", "0");
    for (uint64_t first = 0; first < N_ITEMS; first += N_ADDS) {
        ask_range(server.client, "XF.MADD k", "", first, first + N_ADDS);
        EXPECT(server.client, "XF.DEL k absent", "0");
        EXPECT(server.client, "XF.BEGIN k u", "+OK");
        EXPECT(server.client, "XF.ABORT k u", "...");
    }
    for (int life = 0; life < 2; life++) {
        if (life > 0) {
            server_kill(&server);
            server_restart(&server, NULL);
        }
        EVENTUALLY(filter_number(server.client, "k", "pending_deletes") == 8);
        cr_assert_eq(ask_range(server.client, "XF.MEXISTS k", "", 0, N_ITEMS + 100), N_ITEMS);
    }
    server_stop(&server);
}

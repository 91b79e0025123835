/* The contract in server/keyspace/listing.h. A listing is compared with its plain twin, a visit of
 * every entry in the pause in which it begins. */
#include <inttypes.h>
#include <pthread.h>

#include "server/keyspace/keyspace.h"
#include "server/keyspace/listing.h"
#include "server/keyspace/state.h"
#include "tests/support/filters.h"
#include "tests/support/fleet.h"
#include "tests/support/random.h"
#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(listing);

enum { START_MS = 1000000, MAX_WAIT_MS = 200 };

static const struct filter_spec specs[] = {
    {.kind = KIND_BLOOM, .error_rate = 0.01, .capacity = 2, .expansion = 2},
    {.kind = KIND_XOR, .error_rate = 0.01},
};

/* The entries that a visitor was shown. The sum does not depend on their order. */
struct digest {
    uint64_t n_entries, sum;
};

static void add_to_digest(void *context, struct entry *entry)
{
    struct digest *const digest = context;
    const struct filter_info info = filter_describe(entry->filter);
    const uint64_t facts[] = {(uintptr_t)entry->filter, filter_mark(entry->filter),
                              info.pending_adds,        entry->expire_at_ms,
                              entry->is_placeholder,    entry->is_suspect,
                              entry_n_open_loads(entry)};
    digest->n_entries++;
    digest->sum += hash_bytes(hash_bytes(0, facts, sizeof facts), entry->key, entry->key_size);
}

struct world {
    struct actor actor;
    uint64_t random;
    uint64_t n_names;
    uint64_t now_ms;
};

static struct bytes key_of(const uint64_t *number)
{
    return (struct bytes){(const char *)number, sizeof *number};
}

/* Half of the names have a key. */
static struct world world_create(uint64_t seed, uint64_t n_keys)
{
    struct world world = {{keyspace_create(NULL), .may_block = true}, seed, 2 * n_keys, START_MS};
    keyspace_pause(&world.actor);
    for (uint64_t i = 0; i < n_keys; i++) {
        const struct change create = {CHANGE_CREATE, .key = key_of(&i), .spec = &specs[i % 8 == 0]};
        require_ok(change_apply(&world.actor, &create, NULL), "creating");
    }
    keyspace_resume(&world.actor);
    return world;
}

static enum status apply_as_batch(struct actor *actor, const struct change *change)
{
    const struct effect_batch batch = {.n_effects = 1,
                                       .n_words = 1,
                                       .n_keys = 1,
                                       .effects = {change->effect},
                                       .keys = {change->key},
                                       .ends = {{1, 1}},
                                       .words = {change->effect.words[0]}};
    return change_apply_batch(actor, &batch);
}

/* Tries a change of one or two keys, and returns whether it was applied. */
static bool change_some_key(struct world *world)
{
    static const enum change_type types[] = {
        CHANGE_WRITE,  CHANGE_WRITE, CHANGE_EFFECT, CHANGE_CREATE, CHANGE_DELETE, CHANGE_RENAME,
        CHANGE_EXPIRE, CHANGE_CLEAR, CHANGE_TICK,   CHANGE_OPEN,   CHANGE_CLOSE,  CHANGE_SUSPECT};
    uint64_t *const random = &world->random;
    const uint64_t key = random_below(random, world->n_names);
    const uint64_t target = random_below(random, world->n_names);
    const uint64_t hash = random_next(random);
    struct change change = {.type = types[random_below(random, COUNT_OF(types))],
                            .key = key_of(&key),
                            .target = key_of(&target),
                            .now_ms = ++world->now_ms,
                            .effect = {.op = OP_ADD, .words = &hash, .n_words = 1},
                            .family = FAMILY_BLOOM,
                            .hash_id = HASH_XXH3};
    change.spec = &specs[change.type == CHANGE_OPEN];
    if (change.type == CHANGE_RENAME)
        change.flags = CHANGE_REPLACE;
    if (change.type == CHANGE_EXPIRE)
        change.expire_at_ms = world->now_ms + random_below(random, MAX_WAIT_MS);

    keyspace_enter(&world->actor);
    const enum status status =
        change.type == CHANGE_EFFECT && random_below(random, 2) == 0
            ? apply_as_batch(&world->actor, &change)
            : change_apply(&world->actor, &change,
                           &(struct change_result){.outcomes = &(uint8_t){0}});
    keyspace_leave(&world->actor);
    return status == STATUS_OK;
}

enum global_change { FLUSH, SUSPECT_ALL, ACCEPT_LOSS, REPLACE, NO_CHANGE, N_GLOBAL_CHANGES };

static void change_every_key(struct world *world, enum global_change which)
{
    static const enum change_type types[] = {[FLUSH] = CHANGE_FLUSH,
                                             [SUSPECT_ALL] = CHANGE_SUSPECT_ALL,
                                             [ACCEPT_LOSS] = CHANGE_ACCEPT_LOSS};
    enum status status = STATUS_OK;
    if (which == REPLACE)
        status = keyspace_replace(world->actor.keyspace, 0, SUSPICION_NONE, NULL, NULL);
    else if (which != NO_CHANGE)
        status = change_apply(&world->actor, &(struct change){types[which]}, NULL);
    require_ok(status, "changing every key");
}

struct trial {
    struct listing *listing;
    struct digest expected, seen;
};

static void begin_trial(struct trial *trial, struct actor *actor)
{
    *trial = (struct trial){0};
    keyspace_pause(actor);
    keyspace_visit_all(actor, add_to_digest, &trial->expected);
    trial->listing = listing_begin(actor, add_to_digest, &trial->seen);
    keyspace_resume(actor);
    cr_assert_not_null(trial->listing);
}

static bool is_exact(const struct trial *trial)
{
    return trial->seen.n_entries == trial->expected.n_entries &&
           trial->seen.sum == trial->expected.sum;
}

static uint64_t change_keys(struct world *world, uint64_t n_tries)
{
    uint64_t n_applied = 0;
    for (uint64_t i = 0; i < n_tries; i++)
        n_applied += change_some_key(world);
    return n_applied;
}

Test(listing, overlapping_listings_show_the_keys_as_they_were_when_each_began)
{
    static const uint64_t sizes[] = {1, 40, 1100, 4500};
    enum { N_TRIES = 300 };
    for (uint64_t seed = 0; seed < N_GLOBAL_CHANGES * COUNT_OF(sizes); seed++) {
        struct world world = world_create(seed, sizes[seed / N_GLOBAL_CHANGES]);
        struct trial trials[2];
        for (size_t i = 0; i < COUNT_OF(trials); i++) {
            cr_assert_gt(change_keys(&world, N_TRIES), N_TRIES / 4);
            begin_trial(&trials[i], &world.actor);
        }
        change_keys(&world, N_TRIES);
        change_every_key(&world, (enum global_change)(seed % N_GLOBAL_CHANGES));
        for (size_t i = 0; i < COUNT_OF(trials); i++) {
            do
                change_keys(&world, N_TRIES);
            while (listing_step(trials[i].listing));
            change_keys(&world, N_TRIES);
            listing_end(trials[i].listing);
            cr_assert(is_exact(&trials[i]), "seed %" PRIu64, seed);
        }

        change_every_key(&world, REPLACE);
        job_queue_drain(&world.actor.keyspace->frees);
        cr_assert_eq(world.actor.keyspace->budget.used, 0);
        keyspace_destroy(world.actor.keyspace);
    }
}

/* The catalog's seed is random, but a slice of ten times the average has a chance of 1e-25. */
Test(listing, the_entries_visited_at_once_do_not_grow_with_the_keys)
{
    enum { N_KEYS = 1 << 15, N_PER_STEP = LISTING_KEYS_PER_SLICE * LISTING_SLICES_PER_STEP };
    struct world world = world_create(1, N_KEYS);
    struct trial trial;
    begin_trial(&trial, &world.actor);
    const uint64_t *const n_seen = &trial.seen.n_entries;
    cr_assert_eq(*n_seen, 0);

    uint64_t most_in_change = 0, most_in_step = 0;
    for (bool has_more = true; has_more;) {
        for (int i = 0; i < 50; i++) {
            const uint64_t before = *n_seen;
            change_some_key(&world);
            most_in_change = max_u64(most_in_change, *n_seen - before);
        }
        const uint64_t before = *n_seen;
        if (before > N_KEYS / 2)
            change_every_key(&world, FLUSH);
        has_more = listing_step(trial.listing);
        most_in_step = max_u64(most_in_step, *n_seen - before);
    }
    listing_end(trial.listing);
    cr_assert(is_exact(&trial));
    cr_assert(most_in_change > 0 && most_in_change <= (uint64_t)2 * 10 * LISTING_KEYS_PER_SLICE);
    cr_assert_leq(most_in_step, (uint64_t)2 * N_PER_STEP);
    keyspace_destroy(world.actor.keyspace);
}

/* Against a server */

enum { N_SERVED_KEYS = 20000, PIPELINE_DEPTH = 100, SHORT_LIFE_MS = 2 };

/* Reads that many replies, and returns a hash of the numbers and strings among them. */
static uint64_t read_replies(redisContext *client, size_t n_replies)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < n_replies; i++) {
        void *next = NULL;
        if (redisGetReply(client, &next) != REDIS_OK)
            cr_assert_fail("%s", client->errstr);
        const redisReply *const reply = next;
        hash = hash_bytes(hash + (uint64_t)reply->integer, reply->len > 0 ? reply->str : "",
                          reply->len);
        freeReplyObject(next);
    }
    return hash;
}

static void create_keys(redisContext *client)
{
    for (int key = 0; key < N_SERVED_KEYS; key++)
        redisAppendCommand(client,
                           key % 4 == 0 ? "CF.INSERT %d CAPACITY 8 ITEMS first"
                                        : "BF.INSERT %d CAPACITY 8 ITEMS first",
                           key);
    read_replies(client, N_SERVED_KEYS);
}

/* A hash of every key's filter and expiry. */
static uint64_t hash_keys(redisContext *client)
{
    for (int key = 0; key < N_SERVED_KEYS; key++) {
        redisAppendCommand(client, "DUMP %d", key);
        redisAppendCommand(client, "PEXPIRETIME %d", key);
    }
    return read_replies(client, (size_t)2 * N_SERVED_KEYS);
}

struct churn {
    redisContext *client;
    uint64_t random;
    const _Atomic bool *is_over;
    _Atomic bool has_written;
    pthread_t thread;
};

/* Some fail, because the key is missing or of the other type. */
static void send_random_write(struct churn *churn)
{
    const int key = (int)random_below(&churn->random, N_SERVED_KEYS);
    const int other = (int)random_below(&churn->random, N_SERVED_KEYS);
    const uint64_t choice = random_below(&churn->random, 30);
    if (choice == 0)
        redisAppendCommand(churn->client, "DEL %d", key);
    else if (choice == 1)
        redisAppendCommand(churn->client, "RENAME %d %d", key, other);
    else if (choice == 2)
        redisAppendCommand(churn->client, "EXPIRE %d %d", key, 100000 + other);
    else if (choice == 3)
        redisAppendCommand(churn->client, "PEXPIRE %d %d", key, SHORT_LIFE_MS);
    else if (choice == 4)
        redisAppendCommand(churn->client, "FILTER.CLEAR %d", key);
    else
        redisAppendCommand(churn->client, key % 4 == 0 ? "CF.ADD %d %d" : "BF.ADD %d %d", key,
                           other);
}

static void *run_churn(void *argument)
{
    struct churn *const churn = argument;
    while (!*churn->is_over) {
        for (int i = 0; i < PIPELINE_DEPTH; i++)
            send_random_write(churn);
        redisAppendCommand(churn->client, "MULTI");
        send_random_write(churn);
        send_random_write(churn);
        redisAppendCommand(churn->client, "EXEC");
        redisAppendCommand(churn->client, "COPY %d %d REPLACE",
                           (int)random_below(&churn->random, N_SERVED_KEYS),
                           (int)random_below(&churn->random, N_SERVED_KEYS));
        read_replies(churn->client, PIPELINE_DEPTH + 5);
        churn->has_written = true;
    }
    return NULL;
}

/* It returns once the keys with a short life have expired. */
static void save_under_writes(struct test_server *server, uint64_t seed)
{
    _Atomic bool is_over = false;
    struct churn churns[4];
    for (size_t i = 0; i < COUNT_OF(churns); i++) {
        churns[i] = (struct churn){server_connect(server), seed * COUNT_OF(churns) + i, &is_over};
        cr_assert_eq(pthread_create(&churns[i].thread, NULL, run_churn, &churns[i]), 0);
    }
    EVENTUALLY(churns[0].has_written);
    EVENTUALLY(strcmp(ask(server->client, "SAVE"), "+OK") == 0);
    is_over = true;
    for (size_t i = 0; i < COUNT_OF(churns); i++) {
        pthread_join(churns[i].thread, NULL);
        redisFree(churns[i].client);
    }
    EXPECT(server->client, "BF.ADD timer item", "1");
    ask(server->client, "PEXPIRE timer %d", SHORT_LIFE_MS);
    EVENTUALLY(ask_integer(server->client, "EXISTS timer") == 0);
}

/* If a Bloom filter were noted after an add, replaying the journal would count that add again. */
Test(listing, a_snapshot_of_many_keys_under_writes_restores_exactly)
{
    const char *const *const flags = STRINGS("--appendfsync", "everysec");
    struct test_server server = server_start(flags);
    create_keys(server.client);
    for (uint64_t round = 0; round < 2; round++) {
        save_under_writes(&server, round);
        const uint64_t hash = hash_keys(server.client);
        server_kill(&server);
        server_restart(&server, flags);
        cr_assert_eq(hash_keys(server.client), hash);
    }
    server_stop(&server);
}

Test(listing, a_checkpoint_of_many_keys_under_writes_restores_exactly)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2] = {node_start(engine.url, NULL)};
    create_keys(nodes[0].client);
    save_under_writes(&nodes[0], 0);
    nodes[1] = node_start(engine.url, NULL);
    nodes_settle(nodes, 2);
    cr_assert_eq(hash_keys(nodes[1].client), hash_keys(nodes[0].client));
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

/* A key that moved to a slice that had been visited would be missed, and the reverse seen twice. */
Test(listing, a_backup_under_renames_has_each_filter_once)
{
    struct test_server server = server_start(STRINGS("--appendfsync", "everysec"));
    create_keys(server.client);
    const char *const path = scratch_path("backup");
    const char *const said = scratch_write("said", bytes_of(""));
    const pid_t backup = process_start(
        STRINGS(built("tamis"), "backup", "-o", path, "--url", server.url), NULL, said);
    for (uint64_t random = 0; !process_has_ended(backup);) {
        for (int i = 0; i < PIPELINE_DEPTH; i++)
            redisAppendCommand(server.client, "RENAMENX %d %d",
                               (int)random_below(&random, (uint64_t)2 * N_SERVED_KEYS),
                               (int)random_below(&random, (uint64_t)2 * N_SERVED_KEYS));
        read_replies(server.client, PIPELINE_DEPTH);
    }
    cr_assert_eq(process_wait(backup), 0);
    EXPECT(server.client, "FLUSHALL", "+OK");
    const pid_t restore =
        process_start(STRINGS(built("tamis"), "restore", path, "--url", server.url), NULL, said);
    cr_assert_eq(process_wait(restore), 0);
    cr_assert_eq(ask_integer(server.client, "DBSIZE"), N_SERVED_KEYS);
    server_stop(&server);
}

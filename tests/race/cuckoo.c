/* Threads add to and delete from each kind of Cuckoo filter, so that entries relocate, overflow and
 * grow it, while it is checked, counted, described and encoded. No kept item may ever be missed,
 * and a file taken at any moment, during a compaction too, must replay to the final bytes. */
#include "lib/cuckoo/spec.h"
#include "lib/redisbloom/dump.h"
#include "tests/race/race.h"

enum { N_WRITERS = 2, N_ROUNDS = 150, N_PER_ROUND = 64, N_KEPT = 600, N_FILES = 4 };

struct race {
    struct filter *filter;
    struct race_journal journal;
    _Atomic uint64_t n_started, n_finished;
};

static void write_run(struct race *race, enum filter_op op, uint64_t first, size_t n)
{
    uint64_t hashes[FILTER_BATCH] = {0};
    uint8_t outcomes[FILTER_BATCH];
    for (size_t i = 0; i < n; i++)
        hashes[i] = test_hash(first + i);
    filter_write(race->filter, op, hashes, n, outcomes, &race->journal.log);
    for (size_t i = 0; i < n; i++)
        require(outcomes[i] == OUTCOME_YES, "a write was refused, or an item lost");
}

static uint64_t first_of(uint64_t writer, uint64_t round)
{
    return N_KEPT + (round * N_WRITERS + writer) * N_PER_ROUND;
}

/* Also adds and deletes copies of kept items, which moves their entries about. */
static void *write_items(void *argument)
{
    struct race *const race = argument;
    const uint64_t writer = race->n_started++;
    for (uint64_t round = 0; round < N_ROUNDS; round++) {
        write_run(race, OP_ADD, first_of(writer, round), N_PER_ROUND);
        write_run(race, OP_DELETE, first_of(writer, round), N_PER_ROUND / 2);
        for (unsigned i = 0; i < 8; i++)
            write_run(race, i < 4 ? OP_ADD : OP_DELETE, round * 4 % N_KEPT, 4);
    }
    race->n_finished++;
    return NULL;
}

static void *check_items(void *argument)
{
    const struct race *const race = argument;
    uint64_t seed = 1;
    do {
        require_members(race->filter, N_KEPT, &seed);
        const uint64_t hash = test_hash(random_below(&seed, N_KEPT));
        require(filter_count(race->filter, &hash) > 0, "a member was not counted");
        require(filter_describe(race->filter).layers > 0, "the layers went missing");
    } while (race->n_finished < N_WRITERS);
    return NULL;
}

static void *empty_and_compact(void *argument)
{
    struct race *const race = argument;
    for (uint64_t i = 0; i < (uint64_t)N_ROUNDS * N_WRITERS; i++)
        write_run(race, OP_DELETE, first_of(i, 0) + N_PER_ROUND / 2, N_PER_ROUND / 2);
    uint64_t next = 0;
    do {
        const uint64_t cursor = next;
        require(filter_maintain(race->filter, OP_COMPACT, &cursor, 1, &next, &race->journal.log) ==
                    STATUS_OK,
                "a compaction step failed");
    } while (next != 0);
    race->n_finished++;
    return NULL;
}

static void run_race(struct filter *filter)
{
    struct race race = {.filter = filter, .journal = RACE_JOURNAL_EMPTY};
    for (uint64_t first = 0; first < N_KEPT; first += 100)
        write_run(&race, OP_ADD, first, 100);

    pthread_t threads[N_WRITERS + 1];
    struct buffer files[N_FILES + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        require(pthread_create(&threads[i], NULL, i == 0 ? check_items : write_items, &race) == 0,
                "a thread did not start");
    for (size_t i = 0; race.n_finished < N_WRITERS || i < N_FILES; i++) {
        buffer_fini(&files[i % N_FILES]);
        files[i % N_FILES] = encode(filter, 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);

    require(pthread_create(&threads[0], NULL, empty_and_compact, &race) == 0,
            "a thread did not start");
    do {
        buffer_fini(&files[N_FILES]);
        files[N_FILES] = encode(filter, 0);
    } while (race.n_finished == N_WRITERS);
    pthread_join(threads[0], NULL);
    require(filter_describe(filter).items == N_KEPT, "the count is wrong");

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct filter *const copy = decode(files[i]);
        require_exact_replay(&race.journal, filter, copy);
        filter_release(copy);
    }
    buffer_fini(&race.journal.effects);
    filter_release(filter);
}

int main(void)
{
    static const struct filter_spec specs[] = {
        {KIND_CUCKOO, 1, 0.1, 700, 1, .parameters[CUCKOO_BUCKET_SIZE] = 4,
         .parameters[CUCKOO_MAX_ITERATIONS] = 500},
        {KIND_CUCKOO, 2, 1e-6, 1024, 2, .parameters[CUCKOO_BUCKET_SIZE] = 4,
         .parameters[CUCKOO_MAX_ITERATIONS] = 1},
        {KIND_CUCKOO, 3, 0.01, 10400, 0, .parameters[CUCKOO_BUCKET_SIZE] = 2,
         .parameters[CUCKOO_MAX_ITERATIONS] = 20},
    };
    struct filter *filter = NULL;
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        require(filter_create(&specs[i], NULL, &filter) == STATUS_OK, "no filter");
        run_race(filter);
    }

    /* An empty dump: 128 buckets of four, growing twofold. */
    static const char header[38] = {[8] = '\x80', [24] = 1, [32] = 4, [34] = 20, [36] = 2};
    static const char slots[512];
    struct memory_source data = memory_source_of((struct bytes){slots, sizeof slots});
    require(redisbloom_load(FAMILY_CUCKOO, (struct bytes){header, sizeof header}, &data.source, 0,
                            NULL, &filter) == STATUS_OK,
            "the dump did not load");
    run_race(filter);
    return 0;
}

/* Threads add the same items to each kind of Bloom filter, while it grows and is checked, described
 * and encoded. Each item must be news to exactly one thread, no member may ever be missed, and a
 * file taken at any moment must replay to the filter's final bytes. */
#include "lib/bloom/bloom.h"
#include "tests/race/race.h"

enum { N_WRITERS = 3, N_ITEMS = 40000, N_FILES = 3 };

struct race {
    struct filter *filter;
    struct race_journal journal;
    _Atomic uint64_t n_started;
    _Atomic uint64_t n_members; /* Items below this number are in the filter for good. */
    _Atomic uint8_t n_yes[N_ITEMS];
};

static void *write_items(void *argument)
{
    struct race *const race = argument;
    uint64_t seed = race->n_started++;
    const bool leads = seed == 0;
    for (uint64_t next = 0; next < N_ITEMS;) {
        uint64_t hashes[FILTER_BATCH];
        uint8_t outcomes[FILTER_BATCH];
        const size_t n = min_u64(1 + random_below(&seed, FILTER_BATCH), N_ITEMS - next);
        for (size_t i = 0; i < n; i++)
            hashes[i] = test_hash(next + i);
        filter_write(race->filter, OP_ADD, hashes, n, outcomes, &race->journal.log);
        for (size_t i = 0; i < n; i++) {
            require(outcomes[i] <= OUTCOME_YES, "an add was refused");
            race->n_yes[next + i] += outcomes[i];
        }
        next += n;
        if (leads)
            race->n_members = next;
        else if (filter_supports(race->filter, OP_DELETE))
            filter_write(race->filter, OP_DELETE, hashes, n, outcomes, &race->journal.log);
        require_members(race->filter, race->n_members, &seed);
    }
    return NULL;
}

static void run(struct filter_spec spec)
{
    struct race race = {.journal = RACE_JOURNAL_EMPTY};
    require(filter_create(&spec, NULL, &race.filter) == STATUS_OK, "creation failed");
    const uint64_t mark = filter_mark(race.filter);
    pthread_t writers[N_WRITERS];
    for (size_t i = 0; i < N_WRITERS; i++)
        require(pthread_create(&writers[i], NULL, write_items, &race) == 0, "no thread");

    struct filter *copies[N_FILES];
    uint64_t seed = N_WRITERS;
    for (size_t i = 0; i < N_FILES; i++) {
        while (race.n_members < (i + 1) * N_ITEMS / (N_FILES + 1))
            require(filter_describe(race.filter).estimated_error_rate < 1e-9, "the filter overran");
        copies[i] = decode(encode(race.filter, mark));

        const uint64_t n_members = race.n_members;
        struct filter *const dump = decode(encode(race.filter, filter_mark(race.filter)));
        require_members(dump, n_members, &seed);
        filter_release(dump);
    }
    for (size_t i = 0; i < N_WRITERS; i++)
        pthread_join(writers[i], NULL);

    for (size_t i = 0; i < N_ITEMS && !filter_supports(race.filter, OP_DELETE); i++)
        require(race.n_yes[i] == 1, "an item was not news to exactly one writer");
    for (size_t i = 0; i < N_FILES; i++) {
        require_exact_replay(&race.journal, race.filter, copies[i]);
        filter_release(copies[i]);
    }
    filter_release(race.filter);
    buffer_fini(&race.journal.effects);
}

int main(void)
{
    run((struct filter_spec){KIND_BLOOM, .error_rate = 1e-9, .capacity = 10, .expansion = 2,
                             .sizing = SIZING_LEAN});
    run((struct filter_spec){KIND_BLOOM, .error_rate = 1e-9, .capacity = N_ITEMS});
    run((struct filter_spec){KIND_WINDOW, .error_rate = 1e-9, .capacity = 1000, .expansion = 1,
                             .sizing = SIZING_LEAN, .parameters[WINDOW_LENGTH_MS] = 1000});
    run((struct filter_spec){KIND_COUNTING, .error_rate = 1e-9, .capacity = N_ITEMS + 1000});
    return EXIT_SUCCESS;
}

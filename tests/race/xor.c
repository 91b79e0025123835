/* Adds, deletes, checks and encodings of an Xor filter, while it is rebuilt and swapped. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/buffer.h"
#include "lib/filter_file.h"
#include "lib/xor/xor.h"
#include "tests/support/random.h"

enum { N_REBUILDS = 12, ROUNDS_PER_PHASE = 15, BATCH = 64, N_WRITERS = 2 };

/* Round r adds batch 2r + 1 for good, and deletes batch 2r from the first table. */
enum { N_ROUNDS = 2 * N_REBUILDS * ROUNDS_PER_PHASE };

struct race {
    pthread_rwlock_t pause; /* Held for writing to replace the filter. */
    struct filter *filter;
    pthread_barrier_t phase; /* Keeps the writers and the rebuilder in step. */
    _Atomic uint64_t n_rounds_done;
    _Atomic uint64_t n_yes;
};

static const struct filter_spec spec = {.kind = KIND_XOR, .error_rate = 0x1p-32};

static void require(bool condition, const char *promise)
{
    if (!condition) {
        fprintf(stderr, "xor: not true that %s\n", promise);
        abort();
    }
}

static void fill_batch(uint64_t batch, uint64_t hashes[static BATCH])
{
    for (uint64_t i = 0; i < BATCH; i++)
        hashes[i] = test_hash(batch * BATCH + i);
}

static void write_batch(struct race *race, enum filter_op op, uint64_t batch)
{
    uint64_t hashes[BATCH];
    uint8_t outcomes[BATCH];
    fill_batch(batch, hashes);
    pthread_rwlock_rdlock(&race->pause);
    filter_write(race->filter, op, hashes, BATCH, outcomes, NULL);
    pthread_rwlock_unlock(&race->pause);
    for (size_t i = 0; i < BATCH; i++)
        race->n_yes += outcomes[i] == OUTCOME_YES;
}

/* All writers make the same writes. */
static void *write_rounds(void *argument)
{
    struct race *const race = argument;
    for (uint64_t round = 0; round < N_ROUNDS; round++) {
        if (round % ROUNDS_PER_PHASE == 0)
            pthread_barrier_wait(&race->phase);
        write_batch(race, OP_ADD, 2 * round + 1);
        write_batch(race, OP_DELETE, 2 * round);
        race->n_rounds_done = round + 1;
    }
    return NULL;
}

static struct filter *retain_current(struct race *race)
{
    pthread_rwlock_rdlock(&race->pause);
    struct filter *const filter = filter_retain(race->filter);
    pthread_rwlock_unlock(&race->pause);
    return filter;
}

static void require_rounds(const struct filter *filter, uint64_t n_rounds)
{
    uint64_t hashes[BATCH];
    uint8_t answers[BATCH];
    for (uint64_t batch = 0; batch < 2 * n_rounds; batch++) {
        fill_batch(batch, hashes);
        filter_check(filter, hashes, BATCH, answers);
        require(memchr(answers, batch % 2 == 0, BATCH) == NULL, "every finished write shows");
    }
}

static void *check_and_encode(void *argument)
{
    struct race *const race = argument;
    for (uint64_t n_rounds = 0; n_rounds < N_ROUNDS;) {
        n_rounds = race->n_rounds_done;
        struct filter *const filter = retain_current(race);
        require_rounds(filter, n_rounds);
        require(filter_describe(filter).bytes >= xor_table_bytes(filter), "the table is counted");

        struct buffer file = {0};
        struct buffer_sink sink = buffer_sink_of(&file);
        require(filter_file_write(filter, 0, &sink.sink) == STATUS_OK, "a filter encodes");
        struct memory_source memory = memory_source_of(buffer_bytes(&file));
        struct filter *copy = NULL;
        require(filter_file_read(&memory.source, NULL, &copy) == STATUS_OK, "its file decodes");
        require_rounds(copy, n_rounds);
        filter_release(copy);
        filter_release(filter);
        buffer_fini(&file);
    }
    return NULL;
}

/* Builds from a hash list, which it destroys, and leaves the set's hashes in `kept`. */
static struct filter *build(struct hash_list *hash_list, struct buffer *kept)
{
    kept->size = 0;
    struct buffer_sink sink = buffer_sink_of(kept);
    const struct xor_build_options options = {.kept = &sink.sink};
    struct filter *built = NULL;
    require(xor_build(&spec, hash_list, &options, NULL, &built) == STATUS_OK, "a build succeeds");
    hash_list_destroy(hash_list);
    return built;
}

/* Publishes `built`, or seals if that is NULL. */
static void replace_filter(struct race *race, const struct filter *built)
{
    pthread_barrier_wait(&race->phase);
    pthread_rwlock_wrlock(&race->pause);
    struct filter *const old = race->filter;
    const enum status status = built != NULL
                                   ? xor_overlay_ops.publish(old, built, xor_overlay_ops.epoch(old),
                                                             UINT64_MAX, &race->filter)
                                   : xor_overlay_ops.seal(old, UINT64_MAX, &race->filter);
    pthread_rwlock_unlock(&race->pause);
    require(status == STATUS_OK, "the filter is replaced");
    filter_release(old);
}

static void rebuild(struct race *race, struct buffer *kept)
{
    replace_filter(race, NULL);
    const uint64_t since = xor_overlay_ops.epoch(race->filter);
    uint64_t *const hashes = (void *)kept->data;
    const size_t n = xor_drop_deleted(race->filter, since, hashes, kept->size / sizeof *hashes);
    struct hash_list *const hash_list = hash_list_create(NULL);
    require(hash_list != NULL && hash_list_add(hash_list, hashes, n) == STATUS_OK &&
                xor_list_added(race->filter, since, hash_list) == STATUS_OK,
            "the set is listed");
    struct filter *const built = build(hash_list, kept);
    replace_filter(race, built);
    filter_release(built);
}

static struct hash_list *first_hash_list(void)
{
    struct hash_list *const hash_list = hash_list_create(NULL);
    for (uint64_t round = 0; round < N_ROUNDS; round++) {
        uint64_t hashes[BATCH];
        fill_batch(2 * round, hashes);
        require(hash_list != NULL && hash_list_add(hash_list, hashes, BATCH) == STATUS_OK,
                "the set is listed");
    }
    return hash_list;
}

int main(void)
{
    struct buffer kept = {0};
    struct race race = {.pause = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                        .filter = build(first_hash_list(), &kept)};
    require(pthread_barrier_init(&race.phase, NULL, N_WRITERS + 1) == 0, "a barrier is made");
    pthread_t threads[N_WRITERS + 1];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        require(pthread_create(&threads[i], NULL, i < N_WRITERS ? write_rounds : check_and_encode,
                               &race) == 0,
                "a thread starts");
    for (int i = 0; i < N_REBUILDS; i++)
        rebuild(&race, &kept);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);

    require_rounds(race.filter, N_ROUNDS);
    require(race.n_yes == (uint64_t)2 * N_ROUNDS * BATCH, "one of two racing writes says yes");
    require(filter_describe(race.filter).items == (uint64_t)N_ROUNDS * BATCH, "the count is kept");
    pthread_barrier_destroy(&race.phase);
    filter_release(race.filter);
    buffer_fini(&kept);
    return 0;
}

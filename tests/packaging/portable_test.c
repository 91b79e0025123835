/* Filters of every kind are the same on every processor. Run once on each of two, with the same
 * directory in TEST_FILES: the first leaves its files and answers there, and the second, with
 * TEST_COMPARE set, holds its own against them. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/redisbloom/dump.h"
#include "lib/tamis.h"
#include "lib/xor/xor.h"
#include "tests/support/filters.h"
#include "tests/support/redisbloom_samples.h"
#include "tests/support/scratch.h"
#include "tests/support/suite.h"

SUITE(portable);

/* Items are numbers. The first N_MEMBERS are added. */
enum { N_MEMBERS = 5000, N_ITEMS = 20000, SEED = 11 };

static void hash_number(const struct filter *filter, uint64_t number, uint64_t *hash)
{
    filter_hash(filter, &(struct bytes){(const char *)&number, sizeof number}, 1, hash);
}

static struct filter *xor_of_strangers(const struct filter_spec *spec)
{
    struct hash_list *const hash_list = hash_list_create(NULL);
    cr_assert_not_null(hash_list);
    for (uint64_t i = 0; i < spec->capacity; i++) {
        const uint64_t number = N_MEMBERS + i, hash = hash_bytes(SEED, &number, sizeof number);
        require_ok(hash_list_add(hash_list, &hash, 1), "hash_list_add");
    }
    struct filter *filter = NULL;
    require_ok(xor_build(spec, hash_list, NULL, NULL, &filter), "xor_build");
    hash_list_destroy(hash_list);
    return filter;
}

/* Keeps the bytes under that name, or checks that they are the ones already kept. */
static void record(const char *name, struct bytes bytes)
{
    if (getenv("TEST_COMPARE") != NULL) {
        struct buffer kept = file_contents(name);
        cr_assert(bytes_equal(buffer_bytes(&kept), bytes), "%s differs", name);
        buffer_fini(&kept);
        return;
    }
    FILE *const file = fopen(name, "w");
    cr_assert(file != NULL && fwrite(bytes.data, 1, bytes.size, file) == bytes.size &&
                  fclose(file) == 0,
              "cannot write %s", name);
}

/* Fills the filter, and records its file and that file's answers. */
static void record_filter(const char *name, struct filter *filter)
{
    for (uint64_t number = 0; number < N_MEMBERS; number++) {
        uint64_t hash[HASH_MAX_WORDS];
        uint8_t outcome;
        hash_number(filter, number, hash);
        filter_write(filter, OP_ADD, hash, 1, &outcome, NULL);
    }
    cr_assert_not_null(getenv("TEST_FILES"));
    const char *const path = scratch_text("%s/%s.tamis", getenv("TEST_FILES"), name);
    struct buffer file = must_encode(filter);
    record(path, buffer_bytes(&file));
    buffer_fini(&file);
    filter_release(filter);

    struct tamis_filter *opened;
    cr_assert_eq(tamis_open(path, &opened), TAMIS_OK, "%s", path);
    char answers[N_ITEMS];
    for (uint64_t number = 0; number < N_ITEMS; number++)
        answers[number] = tamis_check(opened, &number, sizeof number) ? '1' : '0';
    record(scratch_text("%s.answers", path), (struct bytes){answers, sizeof answers});
    tamis_close(opened);
}

/* Many rates and sizes, since geometry comes from floating-point arithmetic. */
Test(portable, native_kinds)
{
    static const double rates[] = {0.2, 0.01, 0.003, 1e-4, 1e-6, 1e-9};
    static const uint64_t capacities[] = {10, 3333, 50000};
    static const uint64_t parameters[KIND_COUNTING + 1][FILTER_PARAMETERS] = {
        [KIND_CUCKOO] = {4, 500}, [KIND_WINDOW] = {60000}};
    for (enum filter_kind kind = KIND_BLOOM; kind <= KIND_COUNTING; kind++) {
        for (size_t i = 0; i < COUNT_OF(rates) * COUNT_OF(capacities); i++) {
            struct filter_spec spec = {.kind = kind,
                                       .seed = SEED,
                                       .error_rate = rates[i / COUNT_OF(capacities)],
                                       .capacity = capacities[i % COUNT_OF(capacities)],
                                       .expansion = kind == KIND_COUNTING ? 0 : 2,
                                       .parameters = {parameters[kind][0], parameters[kind][1]}};
            spec.sizing = filter_best_sizing(&spec);
            record_filter(scratch_text("%s-%g-%zu", filter_ops_of(kind)->name, spec.error_rate,
                                       (size_t)spec.capacity),
                          kind == KIND_XOR ? xor_of_strangers(&spec) : must_create(spec));
        }
    }
}

Test(portable, imported_kinds)
{
    for (size_t i = 0; i < N_REDISBLOOM_SAMPLES; i++) {
        struct redisbloom_sample sample = redisbloom_sample(i);
        struct memory_source data = memory_source_of(sample.data);
        struct filter *filter = NULL;
        require_ok(redisbloom_load(sample.family, sample.chunks[0].data, &data.source, SEED, NULL,
                                   &filter),
                   "redisbloom_load");
        record_filter(sample.name, filter);
        buffer_fini(&sample.file);
    }
}

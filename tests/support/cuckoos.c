#include "tests/support/cuckoos.h"

#include <criterion/criterion.h>

#include "lib/cuckoo/spec.h"
#include "lib/filter_file.h"
#include "tests/support/filters.h"
#include "tests/support/random.h"

struct filter_spec cuckoo_spec(uint64_t capacity, double error_rate)
{
    return (struct filter_spec){.kind = KIND_CUCKOO,
                                .seed = 7,
                                .error_rate = error_rate,
                                .capacity = capacity,
                                .expansion = 2,
                                .parameters[CUCKOO_BUCKET_SIZE] = 4,
                                .parameters[CUCKOO_MAX_ITERATIONS] = 500};
}

void compact_fully(struct filter *filter, struct effect_log *log)
{
    uint64_t next = 0;
    do {
        const uint64_t cursor = next;
        if (filter_maintain(filter, OP_COMPACT, &cursor, 1, &next, log) != STATUS_OK)
            cr_assert_fail("a compaction step failed");
    } while (next != 0);
}

static void exercise(struct filter *filter)
{
    enum { N = 60 };
    uint64_t hashes[N * HASH_MAX_WORDS];
    for (size_t i = 0; i < COUNT_OF(hashes); i++)
        hashes[i] = test_hash(i + 30);
    uint8_t outcomes[N], answers[N];
    if (filter_supports(filter, OP_DELETE)) {
        filter_write(filter, OP_DELETE, hashes, N, outcomes, NULL);
        compact_fully(filter, NULL);
    }
    filter_write(filter, OP_ADD, hashes, N, outcomes, NULL);
    filter_check(filter, hashes, N, answers);
    for (size_t i = 0; i < N; i++) {
        if (outcomes[i] == OUTCOME_YES && !answers[i])
            cr_assert_fail("an added item is missing");
    }
}

static enum status try_file(const char *data, size_t size, uint64_t memory)
{
    struct budget budget = {.limit = memory};
    struct memory_source source = memory_source_of((struct bytes){data, size});
    struct filter *filter = NULL;
    const enum status status = filter_file_read(&source.source, &budget, &filter);
    if (status == STATUS_OK)
        exercise(filter);
    filter_release(filter);
    if (budget.used != 0)
        cr_assert_fail("memory was not given back");
    return status;
}

void assert_file_withstands_damage(struct filter *filter)
{
    enum { HEADER_SIZE = 32, CHECKSUM_SIZE = 8 };
    struct buffer file = must_encode(filter);
    uint64_t n_wrong = 0;
    for (size_t size = 0; size < file.size; size++)
        n_wrong += try_file(file.data, size, MIB) != STATUS_TRUNCATED;

    uint64_t memory = 0;
    while (try_file(file.data, file.size, memory) == STATUS_NOMEM)
        memory += 8;
    n_wrong += try_file(file.data, file.size, memory) != STATUS_OK;

    unsigned char *const bytes = (unsigned char *)file.data;
    const size_t end = file.size - CHECKSUM_SIZE;
    for (size_t bit = 0; bit < file.size * 8; bit++) {
        unsigned char checksum[CHECKSUM_SIZE];
        memcpy(checksum, &bytes[end], sizeof checksum);
        bytes[bit / 8] ^= (unsigned char)(1U << bit % 8);
        n_wrong += try_file(file.data, file.size, MIB) == STATUS_OK;
        const uint64_t mended = hash_bytes(0, &bytes[HEADER_SIZE], end - HEADER_SIZE);
        memcpy(&bytes[end], &mended, sizeof mended);
        n_wrong += try_file(file.data, file.size, MIB) == STATUS_NOMEM; /* A lie about a size. */
        bytes[bit / 8] ^= (unsigned char)(1U << bit % 8);
        memcpy(&bytes[end], checksum, sizeof checksum);
    }
    cr_assert_eq(n_wrong, 0);
    buffer_fini(&file);
}

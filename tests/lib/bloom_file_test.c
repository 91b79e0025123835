/* Files and memory budgets, for all three kinds of Bloom filter. */
#include <criterion/criterion.h>
#include <inttypes.h>

#include "lib/bloom/bloom.h"
#include "lib/filter_file.h"
#include "lib/hash.h"
#include "tests/support/filters.h"
#include "tests/support/suite.h"

enum { HEADER_SIZE = 32, N_SAMPLE_ITEMS = 60 };

SUITE(bloom_file);

static const struct filter_spec specs[] = {
    {.kind = KIND_BLOOM, .seed = 7, .error_rate = 0.01, .capacity = 10, .expansion = 2},
    {.kind = KIND_WINDOW,
     .seed = 8,
     .error_rate = 0.01,
     .capacity = 20,
     .expansion = 2,
     .parameters[WINDOW_LENGTH_MS] = 1000,
     .parameters[WINDOW_START_MS] = 5000},
    {.kind = KIND_COUNTING, .seed = 9, .error_rate = 0.01, .capacity = N_SAMPLE_ITEMS},
    {KIND_BLOOM, 10, 0.01, 10, 2, .sizing = SIZING_LEAN},
    {KIND_WINDOW, 11, 0.01, 20, 2, .sizing = SIZING_LEAN, .parameters = {1000, 5000}},
};

/* A small filter with as much structure as its kind can have. */
static struct filter *sample(struct filter_spec spec)
{
    struct filter *filter = must_create(spec);
    write_range(filter, OP_ADD, 0, N_SAMPLE_ITEMS / 2, NULL);
    if (spec.kind == KIND_WINDOW) {
        struct filter *const old = filter;
        cr_assert_eq(filter_turn(old, filter_next_turn_ms(old), &filter), STATUS_OK);
        filter_release(old);
    }
    write_range(filter, OP_ADD, N_SAMPLE_ITEMS / 2, N_SAMPLE_ITEMS, NULL);
    return filter;
}

static struct buffer sample_file(struct filter_spec spec)
{
    struct filter *const filter = sample(spec);
    const struct buffer file = must_encode(filter);
    filter_release(filter);
    return file;
}

static enum status read_file(const char *data, size_t size, struct budget *budget,
                             struct filter **out)
{
    struct memory_source memory = memory_source_of((struct bytes){data, size});
    return filter_file_read(&memory.source, budget, out);
}

static void flip(struct buffer *file, size_t bit)
{
    ((unsigned char *)file->data)[bit / 8] ^= (unsigned char)(1U << bit % 8);
}

Test(bloom_file, round_trip_keeps_everything)
{
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        struct filter *const filter = sample(specs[i]);
        struct buffer file = must_encode(filter);
        struct filter *const copy = must_decode(buffer_bytes(&file));
        cr_assert_eq(check_range(copy, 0, N_SAMPLE_ITEMS), N_SAMPLE_ITEMS);
        cr_assert_eq(filter_describe(copy).fill_ratio, filter_describe(filter).fill_ratio);
        cr_assert_eq(filter_describe(copy).bytes, filter_describe(filter).bytes);
        cr_assert_eq(write_range(copy, OP_ADD, 0, 999, NULL),
                     write_range(filter, OP_ADD, 0, 999, NULL));
        cr_assert(same_bytes(copy, filter));
        filter_release(copy);
        filter_release(filter);
        buffer_fini(&file);
    }
}

/* Journals are replayed by later builds on other machines, so not even sizing may drift. */
Test(bloom_file, bytes_are_the_same_everywhere)
{
    static const uint64_t digests[] = {0x3350cf2f9aae3982, 0xceb552e1b8c1bf88, 0x1ae1f3accc74bfb6,
                                       0x4b7ce92034cc8edc, 0x1ae98e834bc27d6b};
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        struct buffer file = sample_file(specs[i]);
        const uint64_t digest = hash_bytes(0, file.data, file.size);
        cr_expect_eq(digest, digests[i], "kind %d: %#" PRIx64, specs[i].kind, digest);
        buffer_fini(&file);
    }
}

Test(bloom_file, only_a_lean_filter_needs_version_2)
{
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        struct buffer file = sample_file(specs[i]);
        cr_assert_eq(file.data[FILTER_FILE_MAGIC_SIZE], specs[i].sizing == SIZING_LEAN ? 2 : 1);
        buffer_fini(&file);
    }
}

Test(bloom_file, description_makes_an_empty_twin)
{
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        struct filter *const filter = must_create(specs[i]);
        struct filter *const empty = must_create(specs[i]);
        write_range(filter, OP_ADD, 0, 500, NULL);
        struct filter *const twin = must_create(filter_describe(filter).spec);
        cr_assert(same_bytes(twin, empty));
        cr_assert_eq(filter_describe(twin).estimated_error_rate, 0);
        cr_assert_eq(filter_describe(twin).as.bloom.estimated_items, 0);
        filter_release(twin);
        filter_release(empty);
        filter_release(filter);
    }
}

Test(bloom_file, every_truncation_and_flipped_bit_is_refused)
{
    struct budget budget = {.limit = MIB};
    uint64_t n_accepted = 0;
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        struct buffer file = sample_file(specs[i]);
        struct filter *filter = NULL;
        for (size_t size = 0; size < file.size; size++)
            n_accepted += read_file(file.data, size, &budget, &filter) != STATUS_TRUNCATED;
        for (size_t bit = 0; bit < file.size * 8; bit++) {
            flip(&file, bit);
            const enum status status = read_file(file.data, file.size, &budget, &filter);
            n_accepted += status == STATUS_OK || status == STATUS_NOMEM;
            flip(&file, bit);
        }
        buffer_fini(&file);
    }
    cr_assert_eq(n_accepted, 0);
    cr_assert_eq(budget.used, 0);
}

/* With its checksum made good, only the decoder's own checks stand between a lie and a crash. */
Test(bloom_file, whatever_is_accepted_works)
{
    struct budget budget = {.limit = 64 * MIB};
    uint64_t n_refused = 0;
    uint64_t n_broken = 0;
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        struct buffer file = sample_file(specs[i]);
        const size_t body_end = file.size - sizeof(uint64_t);
        for (size_t bit = (size_t)HEADER_SIZE * 8; bit < body_end * 8; bit++) {
            flip(&file, bit);
            const uint64_t sum = hash_bytes(0, file.data + HEADER_SIZE, body_end - HEADER_SIZE);
            memcpy(file.data + body_end, &sum, sizeof sum);
            struct filter *filter = NULL;
            if (read_file(file.data, file.size, &budget, &filter) == STATUS_OK) {
                const uint64_t n_added = write_range(filter, OP_ADD, 1000, 1020, NULL);
                n_broken += check_range(filter, 1000, 1020) < n_added;
                n_broken += !(filter_describe(filter).estimated_error_rate <= 1);
            } else {
                n_refused++;
            }
            filter_release(filter);
            flip(&file, bit);
        }
        cr_assert(n_refused > 0 && n_refused < body_end * 4);
        n_refused = 0;
        buffer_fini(&file);
    }
    cr_assert_eq(n_broken, 0);
    cr_assert_eq(budget.used, 0);
}

Test(bloom_file, every_refused_allocation_is_undone)
{
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        struct buffer file = sample_file(specs[i]);
        for (int reading = 0; reading <= 1; reading++) {
            struct budget budget = {0};
            struct filter *filter = NULL;
            enum status status = STATUS_NOMEM;
            for (; status == STATUS_NOMEM && budget.used == 0; budget.limit += 8) {
                status = reading ? read_file(file.data, file.size, &budget, &filter)
                                 : filter_create(&specs[i], &budget, &filter);
            }
            cr_assert_eq(status, STATUS_OK, "leaked at a limit of %" PRIu64, budget.limit);
            cr_assert_eq(filter_describe(filter).bytes, budget.used);
            filter_release(filter);
            cr_assert_eq(budget.used, 0);
        }
        buffer_fini(&file);
    }
}

/* A sink that writes to the filter between the pieces of its file. */
struct busy_sink {
    struct sink sink;
    struct buffer file;
    struct filter *filter;
    struct effect_tape tape;
    uint64_t next;
};

static enum status write_busily(struct sink *sink, const void *data, size_t size)
{
    struct busy_sink *const busy = CONTAINER_OF(sink, struct busy_sink, sink);
    write_range(busy->filter, OP_ADD, busy->next, busy->next + 2500, &busy->tape.log);
    if (filter_supports(busy->filter, OP_DELETE))
        write_range(busy->filter, OP_DELETE, busy->next, busy->next + 1500, &busy->tape.log);
    busy->next += 2500;
    buffer_append(&busy->file, data, size);
    return STATUS_OK;
}

Test(bloom_file, a_file_taken_amid_writes_replays_exactly)
{
    const uint64_t items_before[] = {0, 19000, 30000};
    for (size_t i = 0; i < COUNT_OF(specs) * COUNT_OF(items_before); i++) {
        struct filter_spec spec = specs[i % COUNT_OF(specs)];
        spec.capacity = spec.kind == KIND_COUNTING ? 60000 : 20000;
        struct busy_sink busy = {.sink = {write_busily},
                                 .filter = must_create(spec),
                                 .tape = effect_tape_empty(),
                                 .next = items_before[i / COUNT_OF(specs)]};
        write_range(busy.filter, OP_ADD, 0, busy.next, NULL);
        cr_assert_eq(filter_file_write(busy.filter, filter_mark(busy.filter), &busy.sink),
                     STATUS_OK);

        struct filter *const copy = must_decode(buffer_bytes(&busy.file));
        cr_assert_not(same_bytes(copy, busy.filter));
        effect_tape_replay(&busy.tape, copy);
        cr_assert(same_bytes(copy, busy.filter), "case %zu", i);
        filter_release(copy);
        filter_release(busy.filter);
        effect_tape_fini(&busy.tape);
        buffer_fini(&busy.file);
    }
}

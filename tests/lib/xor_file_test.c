#include <criterion/criterion.h>

#include "lib/filter_file.h"
#include "lib/xor/geometry.h"
#include "tests/lib/xor_support.h"
#include "tests/support/filters.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(xor_file);

enum { HEADER_SIZE = 32, CHECKSUM_SIZE = 8 };

/* Has a table, and a dormant, a sealed and an open segment. */
static struct filter *sample_filter(enum xor_layout layout)
{
    struct filter_spec spec = xor_spec(5, layout);
    spec.keep_hashes = true;
    struct filter *filter = must_create(spec);
    write_range(filter, OP_ADD, 100, 102, NULL);
    const uint64_t since = must_seal(&filter, 0);
    write_range(filter, OP_ADD, 200, 203, NULL);
    must_publish(&filter, build_range(spec, 0, 60), since, 0);
    must_seal(&filter, 0);
    write_range(filter, OP_DELETE, 0, 3, NULL);
    return filter;
}

static enum status try_read(struct bytes file, struct budget *budget, struct filter **out)
{
    struct memory_source memory = memory_source_of(file);
    return filter_file_read(&memory.source, budget, out);
}

Test(xor_file, keeps_the_spec_the_epochs_and_the_overlay)
{
    struct filter *const filter = sample_filter(LAYOUT_FUSE);
    struct buffer file = must_encode(filter);
    struct filter *const copy = must_decode(buffer_bytes(&file));
    const struct filter_info info = filter_describe(copy);
    cr_assert(info.spec.keep_hashes && info.spec.parameters[XOR_LAYOUT] == LAYOUT_FUSE &&
              info.spec.seed == 1);
    cr_assert(info.generation == 1 && xor_overlay_ops.epoch(copy) == 2);
    cr_assert(info.pending_adds == 3 && info.pending_deletes == 3);
    cr_assert_eq(info.items, filter_describe(filter).items);
    cr_assert_eq(check_range(copy, 0, 60), 57);
    cr_assert(same_bytes(filter, copy));
    filter_release(filter);
    filter_release(copy);
    buffer_fini(&file);
}

/* Writes to a filter each time that its encoding reaches the sink. */
struct busy_sink {
    struct sink sink;
    struct buffer file;
    struct filter *filter;
    struct effect_tape tape;
    uint64_t random;
};

static enum status write_meanwhile(struct sink *sink, const void *data, size_t size)
{
    struct busy_sink *const busy = CONTAINER_OF(sink, struct busy_sink, sink);
    const uint64_t first = random_below(&busy->random, 1000);
    write_range(busy->filter, first % 2 == 0 ? OP_ADD : OP_DELETE, first, first + 100,
                &busy->tape.log);
    buffer_append(&busy->file, data, size);
    return STATUS_OK;
}

Test(xor_file, a_file_taken_during_writes_replays_to_the_same_bytes)
{
    for (uint64_t seed = 0; seed < 10; seed++) {
        struct busy_sink busy = {.sink = {write_meanwhile},
                                 .filter = sample_filter(LAYOUT_XOR),
                                 .tape = effect_tape_empty(),
                                 .random = seed};
        cr_assert_eq(filter_file_write(busy.filter, 0, &busy.sink), STATUS_OK);
        struct filter *const copy = must_decode(buffer_bytes(&busy.file));
        cr_assert_not(same_bytes(copy, busy.filter));
        effect_tape_replay(&busy.tape, copy);
        cr_assert(same_bytes(copy, busy.filter));

        const struct filter_info a = filter_describe(busy.filter);
        const struct filter_info b = filter_describe(copy);
        cr_assert(a.items == b.items && a.pending_adds == b.pending_adds &&
                  a.pending_deletes == b.pending_deletes);
        filter_release(copy);
        filter_release(busy.filter);
        effect_tape_fini(&busy.tape);
        buffer_fini(&busy.file);
    }
}

static struct buffer sample_file(enum xor_layout layout)
{
    struct filter *const filter = sample_filter(layout);
    const struct buffer file = must_encode(filter);
    filter_release(filter);
    return file;
}

static void flip(struct buffer *file, size_t bit)
{
    ((uint8_t *)file->data)[bit / 8] ^= (uint8_t)(1U << bit % 8);
}

Test(xor_file, every_truncation_and_bit_flip_is_refused_without_much_memory)
{
    struct buffer file = sample_file(LAYOUT_FUSE);
    struct budget budget = {.limit = 16 * KIB};
    struct filter *filter = NULL;
    size_t n_missed = 0;
    for (size_t size = 0; size < file.size; size++)
        n_missed += try_read((struct bytes){file.data, size}, &budget, &filter) != STATUS_TRUNCATED;
    for (size_t bit = 0; bit < file.size * 8; bit++) {
        flip(&file, bit);
        const enum status status = try_read(buffer_bytes(&file), &budget, &filter);
        n_missed += status == STATUS_OK || status == STATUS_NOMEM;
        flip(&file, bit);
    }
    cr_assert_eq(n_missed, 0);
    cr_assert_eq(budget.used, 0);
    buffer_fini(&file);
}

/* A checksum is no defence against a file made to lie. AddressSanitizer watches the probes. */
Test(xor_file, a_forged_file_is_refused_or_safe_to_use)
{
    for (enum xor_layout layout = LAYOUT_XOR; layout < LAYOUT_END; layout++) {
        struct buffer file = sample_file(layout);
        const size_t body_end = file.size - CHECKSUM_SIZE;
        size_t n_accepted = 0;
        size_t n_lost = 0;
        for (size_t bit = (size_t)HEADER_SIZE * 8; bit < body_end * 8; bit++) {
            flip(&file, bit);
            const uint64_t sum = hash_bytes(0, file.data + HEADER_SIZE, body_end - HEADER_SIZE);
            memcpy(file.data + body_end, &sum, sizeof sum);
            struct filter *filter = NULL;
            if (try_read(buffer_bytes(&file), NULL, &filter) == STATUS_OK) {
                n_accepted++;
                write_range(filter, OP_ADD, 0, 200, NULL);
                must_seal(&filter, UINT64_MAX);
                n_lost += 200 - check_range(filter, 0, 200);
                filter_release(filter);
            }
            flip(&file, bit);
        }
        cr_assert_gt(n_accepted, 0);
        cr_assert_eq(n_lost, 0);
        buffer_fini(&file);
    }
}

Test(xor_file, every_refused_allocation_is_reported_and_leaks_nothing)
{
    struct buffer file = sample_file(LAYOUT_XOR);
    struct budget budget = {0};
    struct filter *filter = NULL;
    size_t n_wrong = 0;
    for (; try_read(buffer_bytes(&file), &budget, &filter) == STATUS_NOMEM; budget.limit++)
        n_wrong += budget.used != 0;
    cr_assert_eq(n_wrong, 0);
    cr_assert_not_null(filter);
    cr_assert_eq(filter_describe(filter).bytes, budget.used);
    filter_release(filter);
    buffer_fini(&file);
}

/* The example in docs/formats/xor.md. */
Test(xor_file, probing_is_as_documented)
{
    const struct geometry classic = {
        .salt = 0x123456789abcdef1, .n_starts = 1, .band_length = 1001};
    const struct geometry fuse = {.salt = classic.salt, .n_starts = 137, .band_length = 8192};
    const uint64_t key = salted_key(classic.salt, 0xfedcba9876543210);
    cr_assert_eq(key, 0x224a4396ee274286);
    cr_assert_eq(key_fingerprint(key, 13), 6982);
    const struct triple triples[] = {geometry_triple(classic, key), geometry_triple(fuse, key)};
    const struct triple due[] = {{{134, 1450, 2616}}, {{150327, 159934, 166321}}};
    cr_assert_arr_eq(triples, due, sizeof due);
}

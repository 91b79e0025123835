/* Records, frames and side files, without a server. */
#include "lib/xor/spec.h"
#include "server/log/record.h"
#include "server/store/attachments.h"
#include "server/store/frames.h"
#include "tests/server/store_support.h"
#include "tests/support/filters.h"
#include "tests/support/suite.h"

SUITE(store_format);

static bool same_specs(const struct filter_spec *a, const struct filter_spec *b)
{
    if (a == NULL || b == NULL)
        return a == b;
    return a->kind == b->kind && a->seed == b->seed && a->error_rate == b->error_rate &&
           a->capacity == b->capacity && a->expansion == b->expansion &&
           memcmp(a->parameters, b->parameters, sizeof a->parameters) == 0 &&
           a->keep_hashes == b->keep_hashes && a->sizing == b->sizing;
}

static struct bytes words_of(const struct effect *effect)
{
    return (struct bytes){(const char *)effect->words, effect->n_words * sizeof(uint64_t)};
}

static bool same_changes(const struct change *a, const struct change *b)
{
    return a->type == b->type && a->flags == b->flags && bytes_equal(a->key, b->key) &&
           a->now_ms == b->now_ms && a->effect.op == b->effect.op &&
           a->effect.sequence == b->effect.sequence &&
           bytes_equal(words_of(&a->effect), words_of(&b->effect)) && a->family == b->family &&
           a->hash_id == b->hash_id && a->seed == b->seed && same_specs(a->spec, b->spec) &&
           a->expire_at_ms == b->expire_at_ms && bytes_equal(a->target, b->target) &&
           a->token == b->token && bytes_equal(a->attachment, b->attachment);
}

Test(store_format, every_change_survives_a_record_and_no_prefix_of_one_is_accepted)
{
    const uint64_t big = UINT64_MAX, words[20] = {1, big, 3, [19] = 4};
    const struct filter_spec spec = {
        KIND_XOR, big, 0.01, big, UINT32_MAX, true, .parameters = {LAYOUT_FUSE}};
    const struct filter_spec cuckoo = {KIND_CUCKOO, .parameters = {UINT32_MAX, UINT32_MAX}};
    const struct filter_spec window = {KIND_WINDOW, .sizing = SIZING_LEAN,
                                       .parameters = {big, big}};
    const struct bytes key = {"k\0y", 3}, other = bytes_of("other");
    const struct change changes[] = {
        {CHANGE_EFFECT, .effect = {OP_ADD, 0, words, 1}},
        {CHANGE_WRITE,
         63,
         key,
         big,
         {OP_MERGE, big, words, 20},
         FAMILY_XOR,
         HASH_MURMUR_PAIR,
         big,
         &spec,
         big,
         other,
         big,
         .attachment = other},
        {CHANGE_EFFECT, .key = key, .effect = {OP_ADD_NEW, 5, words, 15}},
        {CHANGE_EFFECT, .key = key, .effect = {OP_DELETE, big / 2 + 7, words, 16}},
        {CHANGE_EFFECT, .key = key, .effect = {OP_ADD, 0, words, 0}},
        {CHANGE_EFFECT, .key = key, .effect = {OP_COMPACT, 9, words, 1}},
        {CHANGE_EFFECT, .key = other, .effect = {OP_ADD, 8, words, 2}},
        {CHANGE_CREATE, .key = other, .spec = &spec, .expire_at_ms = 7},
        {CHANGE_CREATE, .key = other, .spec = &cuckoo},
        {CHANGE_CREATE, .key = other, .spec = &window},
        {CHANGE_PUT, CHANGE_REPLACE, key, .attachment = key},
        {CHANGE_DELETE, .key = key},
        {CHANGE_RENAME, .key = key, .target = other},
        {CHANGE_EXPIRE, CHANGE_IF_LATER, key, .expire_at_ms = 1},
        {CHANGE_CLEAR, .key = other},
        {CHANGE_FLUSH},
        {CHANGE_TICK, .key = key, .now_ms = 12345},
        {CHANGE_OPEN, CHANGE_REBUILD, key, .token = 1},
        {CHANGE_CLOSE, .key = key, .token = 1},
        {CHANGE_PUBLISH, .key = key, .token = 2, .attachment = other},
    };
    struct buffer run = {0};
    struct record_writer writer = {0};
    size_t ends[COUNT_OF(changes)];
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        const size_t start = run.size;
        record_append(&writer, &changes[i], &run);
        ends[i] = run.size;
        cr_assert_leq(ends[i] - start, record_max_size(&changes[i]));
    }

    struct record_reader reader = {0};
    size_t n_wrong = 0;
    for (size_t size = 0; size <= run.size; size++) {
        record_reader_start(&reader, (struct bytes){run.data, size});
        size_t i = 0;
        struct change change;
        for (; i < COUNT_OF(changes) && ends[i] <= size; i++)
            n_wrong +=
                record_read(&reader, &change) != STATUS_OK || !same_changes(&change, &changes[i]);
        n_wrong += record_read(&reader, &change) != STATUS_CORRUPT;
    }
    cr_assert_eq(n_wrong, 0);
    record_reader_fini(&reader);
    buffer_fini(&run);
}

enum { SECTOR = 512, N_COMMITS = 12, NUMBER = 3 };

struct sample {
    struct buffer file;
    uint64_t ends[N_COMMITS];
};

/* Runs of zeros with a lone bit, the hardest to tell from sectors that were never written. The
 * sizes leave padding, and an empty frame, at the ends of sectors. */
static struct sample make_sample(void)
{
    static const size_t sizes[N_COMMITS] = {475, 496, 9, 1500, 1, 1, 30, 600, 2, 3, 100, 700};
    static const char run[1500] = {[100] = 1};
    struct sample sample = {0};
    struct buffer_sink sink = buffer_sink_of(&sample.file);
    require_ok(frames_write_header(&sink.sink, 1), "writing a heading");
    cr_assert(buffer_reserve(&sample.file, 8 * KIB));
    struct journal_place place = {NUMBER, sample.file.size};
    for (size_t i = 0; i < N_COMMITS; i++) {
        if (i == 7)
            frames_put(&place, FRAME_RUN, (struct bytes){run, 50}, sample.file.data + place.offset);
        frames_put(&place, FRAME_COMMIT, (struct bytes){run, sizes[i]},
                   sample.file.data + place.offset);
        sample.ends[i] = sample.file.size = place.offset;
    }
    return sample;
}

static enum status summary_of(struct bytes file, struct frames_summary *summary)
{
    struct memory_source memory = memory_source_of(file);
    return frames_read(&memory.source, (struct journal_place){NUMBER}, NULL, summary);
}

static bool keeps_commits_up_to(const struct sample *sample, struct bytes file, uint64_t offset)
{
    uint64_t expected = STORE_HEADER_SIZE;
    for (size_t i = 0; i < N_COMMITS && sample->ends[i] <= offset; i++)
        expected = sample->ends[i];
    struct frames_summary summary;
    return summary_of(file, &summary) == STATUS_OK && summary.committed_size == expected &&
           (summary.is_torn || offset < expected + 8);
}

Test(store_format, every_flipped_bit_in_a_journal_is_damage)
{
    struct sample sample = make_sample();
    const size_t size = sample.file.size;
    buffer_append(&sample.file, (char[SECTOR]){0}, SECTOR);
    size_t n_missed = 0;
    for (size_t bit = 0; bit < 8 * size; bit += bit / 8 < sample.ends[N_COMMITS - 2] ? 5 : 1) {
        unsigned char *const byte = (unsigned char *)&sample.file.data[bit / 8];
        struct frames_summary summary;
        *byte ^= (unsigned char)(1 << bit % 8);
        const enum status status = summary_of(buffer_bytes(&sample.file), &summary);
        n_missed += status != STATUS_CORRUPT && status != STATUS_FOREIGN;
        *byte ^= (unsigned char)(1 << bit % 8);
    }
    cr_assert_eq(n_missed, 0);
    buffer_fini(&sample.file);
}

Test(store_format, every_torn_tail_keeps_the_commits_before_it)
{
    struct sample sample = make_sample();
    const size_t size = sample.file.size;
    char torn[8 * KIB] = {0};
    size_t n_wrong = 0;
    for (size_t cut = STORE_HEADER_SIZE; cut <= size; cut++) {
        memcpy(torn, sample.file.data, cut);
        n_wrong += !keeps_commits_up_to(&sample, (struct bytes){torn, cut}, cut);
        n_wrong += !keeps_commits_up_to(&sample, (struct bytes){torn, sizeof torn}, cut);
    }
    for (size_t hole = SECTOR; hole < size; hole += SECTOR) {
        memcpy(torn, sample.file.data, size);
        memset(torn + hole, 0, SECTOR);
        n_wrong += !keeps_commits_up_to(&sample, (struct bytes){torn, sizeof torn}, hole);
    }
    cr_assert_eq(n_wrong, 0);
    buffer_fini(&sample.file);
}

Test(store_format, a_hole_in_what_had_been_synced_is_damage)
{
    struct sample sample = make_sample();
    struct journal_place place = {NUMBER, sample.file.size};
    frames_note_synced(&place, sample.ends[5], sample.file.data + place.offset);
    const struct bytes file = {sample.file.data, place.offset};
    struct frames_summary summary;
    memset(sample.file.data + (sample.ends[5] / SECTOR + 1) * SECTOR, 0, SECTOR);
    cr_assert_eq(summary_of(file, &summary), STATUS_OK);
    memset(sample.file.data + SECTOR, 0, SECTOR);
    cr_assert_eq(summary_of(file, &summary), STATUS_CORRUPT);
    buffer_fini(&sample.file);
}

Test(store_format, a_side_file_stays_exactly_as_long_as_something_may_name_it)
{
    const char *const dir = scratch_dir();
    struct attachments *attachments = NULL;
    require_ok(attachments_create(dir, &attachments), "taking stock");
    const struct change change = {
        CHANGE_PUT, .filter = must_create((struct filter_spec){KIND_BLOOM, 1, 0.01, 100000})};
    struct buffer refused = {0}, applied = {0};
    require_ok(attachments_pack(attachments, &change, &refused), "packing");
    require_ok(attachments_pack(attachments, &change, &applied), "packing");

    attachments_sweep(attachments, 5); /* A snapshot, between the packing and the record. */
    cr_assert_eq(holdings_of(dir, "filter-").n_files, 2);
    attachments_settle(attachments, buffer_bytes(&refused), 0);
    attachments_settle(attachments, buffer_bytes(&applied), 5);
    attachments_sweep(attachments, 5);
    cr_assert_eq(holdings_of(dir, "").n_files, 1);
    cr_assert_eq(attachments_bytes_since(attachments, 5), holdings_of(dir, "").bytes);
    attachments_sweep(attachments, 6);
    cr_assert_eq(holdings_of(dir, "").n_files, 0);

    buffer_fini(&refused);
    buffer_fini(&applied);
    filter_release(change.filter);
    attachments_destroy(attachments);
}

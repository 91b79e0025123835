/* libtamis, through its public header. */
#include <criterion/criterion.h>
#include <errno.h>
#include <glob.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "lib/bloom/bloom.h"
#include "lib/tamis.h"
#include "tests/support/filters.h"
#include "tests/support/scratch.h"
#include "tests/support/suite.h"

SUITE(public);

/* The first N_MEMBERS items are members; the rest are strangers. */
enum { N_MEMBERS = 3000, N_ITEMS = 23000, SEED = 7 };
static const double error_rate = 0.01;
static const char *items[N_ITEMS];
static size_t sizes[N_ITEMS];

static struct tamis_filter *filled(enum tamis_type type)
{
    static char texts[N_ITEMS][16];
    for (size_t i = 0; i < N_ITEMS; i++) {
        items[i] = texts[i];
        sizes[i] = i == 0 ? 0 : (size_t)snprintf(texts[i], sizeof texts[i], "item%c%zu", 0, i);
    }
    struct tamis_filter *filter = NULL;
    if (type == TAMIS_XOR) {
        cr_assert_eq(tamis_build_xor(items, sizes, N_MEMBERS, error_rate, SEED, &filter), TAMIS_OK);
        return filter;
    }
    cr_assert_eq((type == TAMIS_BLOOM ? tamis_create_bloom : tamis_create_cuckoo)(500, error_rate,
                                                                                  2, SEED, &filter),
                 TAMIS_OK);
    size_t n_failed = 0;
    for (size_t i = 0; i < N_MEMBERS; i++)
        n_failed += tamis_add(filter, items[i], sizes[i], NULL) != TAMIS_OK;
    cr_assert_eq(n_failed, 0);
    return filter;
}

static size_t count_maybes(const struct tamis_filter *filter, size_t first, size_t end)
{
    size_t n = 0;
    for (size_t i = first; i < end; i++)
        n += tamis_check(filter, items[i], sizes[i]);
    return n;
}

/* Asks one filter in a batch, and the other an item at a time. */
static void assert_same_answers(const struct tamis_filter *a, const struct tamis_filter *b)
{
    static bool answers[N_ITEMS];
    tamis_check_many(a, items, sizes, N_ITEMS, answers);
    size_t n_different = 0;
    for (size_t i = 0; i < N_ITEMS; i++)
        n_different += answers[i] != tamis_check(b, items[i], sizes[i]);
    cr_assert_eq(n_different, 0);
}

Test(public, each_type_holds_its_members_within_its_error_rate)
{
    for (enum tamis_type type = TAMIS_BLOOM; type <= TAMIS_XOR; type++) {
        struct tamis_filter *const filter = filled(type);
        cr_assert_eq(count_maybes(filter, 0, N_MEMBERS), N_MEMBERS);
        cr_assert_leq((double)count_maybes(filter, N_MEMBERS, N_ITEMS),
                      error_rate * (N_ITEMS - N_MEMBERS));
        struct tamis_info info;
        tamis_describe(filter, &info, sizeof info);
        cr_assert(info.type == type && info.seed == SEED && info.error_rate == error_rate);
        cr_assert(info.items > N_MEMBERS - 60 && info.items <= N_MEMBERS);
        cr_assert(info.capacity >= info.items && info.bytes > N_MEMBERS / 2);
        tamis_close(filter);
    }
}

Test(public, a_saved_filter_gives_the_same_answers)
{
    const char *const path = scratch_path("filter.tamis");
    for (enum tamis_type type = TAMIS_BLOOM; type <= TAMIS_XOR; type++) {
        struct tamis_filter *const filter = filled(type), *from_file, *from_memory;
        void *data;
        size_t size;
        cr_assert_eq(tamis_save(filter, path), TAMIS_OK);
        cr_assert_eq(tamis_save_memory(filter, &data, &size), TAMIS_OK);
        cr_assert_eq(tamis_open(path, &from_file), TAMIS_OK);
        cr_assert_eq(tamis_open_memory(data, size, &from_memory), TAMIS_OK);
        free(data);
        assert_same_answers(from_file, filter);
        assert_same_answers(from_memory, filter);
        tamis_close(filter);
        tamis_close(from_file);
        tamis_close(from_memory);
    }
}

Test(public, deletes_leave_the_other_members)
{
    for (enum tamis_type type = TAMIS_CUCKOO; type <= TAMIS_XOR; type++) {
        struct tamis_filter *const filter = filled(type);
        size_t n_found = 0;
        for (size_t i = 0; i < 1000; i++) {
            bool found = false;
            n_found += tamis_delete(filter, items[i], sizes[i], &found) == TAMIS_OK && found;
        }
        cr_assert_eq(n_found, 1000);
        cr_assert_lt(count_maybes(filter, 0, 1000), 30);
        cr_assert_eq(count_maybes(filter, 1000, N_MEMBERS), N_MEMBERS - 1000);
        tamis_close(filter);
    }
}

Test(public, refusals_name_their_cause)
{
    struct tamis_filter *filter;
    cr_assert_eq(tamis_create_bloom(0, 0.01, 2, SEED, &filter), TAMIS_RANGE);
    cr_assert_eq(tamis_create_cuckoo(10, NAN, 2, SEED, &filter), TAMIS_RANGE);
    cr_assert_eq(tamis_build_xor(NULL, NULL, 0, 1, SEED, &filter), TAMIS_RANGE);
    cr_assert_null(filter);

    bool added = false;
    cr_assert_eq(tamis_create_bloom(1, 1e-6, 0, SEED, &filter), TAMIS_OK);
    cr_assert(tamis_add(filter, "a", 1, &added) == TAMIS_OK && added);
    cr_assert(tamis_add(filter, "a", 1, &added) == TAMIS_OK && !added);
    cr_assert_eq(tamis_add(filter, "b", 1, &added), TAMIS_FULL);
    cr_assert_eq(tamis_delete(filter, "a", 1, NULL), TAMIS_UNSUPPORTED);
    tamis_close(filter);

    cr_assert_str_eq(tamis_status_text(TAMIS_FULL), "the filter is full");
    cr_assert_str_eq(tamis_status_text(TAMIS_TRUNCATED), "the data is cut short");
    cr_assert_str_eq(tamis_status_text(TAMIS_CORRUPT + 1), "unknown status");
}

Test(public, bad_files_are_refused)
{
    struct tamis_filter *filter = filled(TAMIS_XOR);
    void *data;
    size_t size;
    cr_assert_eq(tamis_save_memory(filter, &data, &size), TAMIS_OK);
    tamis_close(filter);

    struct buffer file = {0};
    buffer_append(&file, data, size);
    buffer_append(&file, "\n", 1);
    free(data);
    cr_assert_eq(tamis_open_memory(file.data, size + 1, &filter), TAMIS_CORRUPT);
    cr_assert_null(filter);
    cr_assert_eq(tamis_open_memory(file.data, size - 1, &filter), TAMIS_TRUNCATED);
    cr_assert_eq(tamis_open_memory(NULL, 0, &filter), TAMIS_TRUNCATED);
    file.data[size / 2] ^= 1;
    cr_assert_eq(tamis_open_memory(file.data, size, &filter), TAMIS_CORRUPT);
    buffer_fini(&file);

    cr_assert_eq(tamis_open(scratch_write("list", bytes_of("a\nb\n")), &filter), TAMIS_FOREIGN);
    cr_assert(tamis_open(scratch_path("missing"), &filter) == TAMIS_IO && errno == ENOENT);
    cr_assert(tamis_open(scratch_dir(), &filter) == TAMIS_IO && errno == EISDIR);
}

Test(public, a_failed_save_leaves_the_old_file_and_no_other)
{
    struct tamis_filter *const filter = filled(TAMIS_BLOOM);
    const char *const path = scratch_write("filter.tamis", bytes_of("old"));
    struct rlimit before;
    cr_assert_eq(getrlimit(RLIMIT_FSIZE, &before), 0);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, before.rlim_max});
    const bool refused = tamis_save(filter, path) == TAMIS_IO && errno == EFBIG;
    setrlimit(RLIMIT_FSIZE, &before);
    cr_assert(refused);

    struct buffer contents = file_contents(path);
    cr_assert_str_eq(contents.data, "old");
    buffer_fini(&contents);
    glob_t found;
    cr_assert(glob(scratch_path("*"), 0, NULL, &found) == 0 && found.gl_pathc == 1);
    globfree(&found);

    cr_assert_eq(mkfifo(scratch_path("pipe"), 0600), 0);
    cr_assert(tamis_save(filter, scratch_path("pipe")) == TAMIS_IO && errno == EINVAL);
    tamis_close(filter);
}

Test(public, a_window_long_past_still_says_maybe_and_takes_no_adds)
{
    struct filter *const window =
        must_create((struct filter_spec){.kind = KIND_WINDOW,
                                         .error_rate = 0.01,
                                         .capacity = 10,
                                         .expansion = 2,
                                         .parameters[WINDOW_LENGTH_MS] = 2});
    write_one(window, OP_ADD, hash_bytes(0, "a", 1));
    struct buffer file = must_encode(window);
    struct tamis_filter *filter;
    cr_assert_eq(tamis_open_memory(file.data, file.size, &filter), TAMIS_OK);
    cr_assert(tamis_check(filter, "a", 1));
    cr_assert_eq(tamis_add(filter, "b", 1, NULL), TAMIS_UNSUPPORTED);
    struct tamis_info info;
    tamis_describe(filter, &info, sizeof info);
    cr_assert(info.type == TAMIS_BLOOM && info.window_ms == 2);
    tamis_close(filter);
    buffer_fini(&file);
    filter_release(window);
}

Test(public, describe_serves_older_and_newer_callers)
{
    struct tamis_filter *const filter = filled(TAMIS_XOR);
    struct {
        struct tamis_info info;
        uint64_t later_field;
    } caller = {.info.seed = 1, .later_field = 1};
    tamis_describe(filter, &caller.info, offsetof(struct tamis_info, seed));
    cr_assert(caller.info.items == N_MEMBERS && caller.info.seed == 1);
    tamis_describe(filter, (struct tamis_info *)&caller, sizeof caller);
    cr_assert(caller.info.seed == SEED && caller.later_field == 0);
    tamis_close(filter);
}

static void *add_strangers(void *filter)
{
    for (size_t i = N_MEMBERS; i < N_ITEMS; i++)
        tamis_add(filter, items[i], sizes[i], NULL);
    return NULL;
}

Test(public, a_filter_saved_while_it_grows_holds_the_earlier_members)
{
    for (enum tamis_type type = TAMIS_BLOOM; type <= TAMIS_XOR; type++) {
        struct tamis_filter *const filter = filled(type);
        pthread_t writer;
        cr_assert_eq(pthread_create(&writer, NULL, add_strangers, filter), 0);
        for (int round = 0; round < 10; round++) {
            void *data;
            size_t size;
            struct tamis_filter *copy;
            cr_assert_eq(tamis_save_memory(filter, &data, &size), TAMIS_OK);
            cr_assert_eq(tamis_open_memory(data, size, &copy), TAMIS_OK);
            cr_assert_eq(count_maybes(copy, 0, N_MEMBERS), N_MEMBERS);
            tamis_close(copy);
            free(data);
        }
        pthread_join(writer, NULL);
        cr_assert_eq(count_maybes(filter, 0, N_ITEMS), N_ITEMS);
        tamis_close(filter);
    }
}

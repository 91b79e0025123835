/* Times checks, adds and builds of each kind of filter at 1%. Items are already hashed, go in full
 * batches, and half of those checked are members. Each figure is the best of several rounds, which
 * leaves out what other programs took. The arguments are the numbers of items; by default one fits
 * the cache and the last does not.
 *
 * "Shared" is the rate of two threads on one filter, over that of two threads on a filter each. The
 * two take turns, so whatever the host does to a second core cancels out. */
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "lib/bloom/bloom.h"
#include "lib/cuckoo/spec.h"
#include "lib/filter.h"
#include "lib/xor/xor.h"

enum { N_THREADS = 2, MAX_GROWN_ITEMS = 1000000, DAY_MS = 86400000 };
enum { MIN_MADE_ITEMS = 30000000, CHECK_ROUNDS = 10, ROUND_CHECKS = 1000000 };

/* A "+" marks a filter that grows from the server's default capacity. */
static const struct subject {
    const char *name;
    struct filter_spec spec; /* Without a capacity, it is reserved for all the items. */
} SUBJECTS[] = {
    {"bloom", {.kind = KIND_BLOOM, .expansion = 2, .sizing = SIZING_LEAN}},
    {"bloom+", {.kind = KIND_BLOOM, .capacity = 100, .expansion = 2, .sizing = SIZING_LEAN}},
    {"window",
     {.kind = KIND_WINDOW,
      .expansion = 2,
      .sizing = SIZING_LEAN,
      .parameters[WINDOW_LENGTH_MS] = DAY_MS}},
    {"counting", {.kind = KIND_COUNTING}},
    {"cuckoo",
     {.kind = KIND_CUCKOO,
      .expansion = 2,
      .parameters[CUCKOO_BUCKET_SIZE] = 4,
      .parameters[CUCKOO_MAX_ITERATIONS] = 500}},
    {"cuckoo+",
     {.kind = KIND_CUCKOO,
      .capacity = 1024,
      .expansion = 2,
      .parameters[CUCKOO_BUCKET_SIZE] = 4,
      .parameters[CUCKOO_MAX_ITERATIONS] = 500}},
    {"xor", {.kind = KIND_XOR, .parameters[XOR_LAYOUT] = LAYOUT_XOR}},
    {"fuse", {.kind = KIND_XOR, .parameters[XOR_LAYOUT] = LAYOUT_FUSE}},
    {"ribbon", {.kind = KIND_XOR, .parameters[XOR_LAYOUT] = LAYOUT_RIBBON}},
};

static void require(bool condition, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "micro: %s\n", complaint);
        exit(EXIT_FAILURE);
    }
}

static void require_ok(enum status status)
{
    require(status == STATUS_OK, status_text(status));
}

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Members are numbered from 0. Returns how many hashes it wrote. */
static size_t hash_range(uint64_t first, uint64_t end, uint64_t hashes[FILTER_BATCH])
{
    const size_t n = min_u64(end - first, FILTER_BATCH);
    for (size_t i = 0; i < n; i++)
        hashes[i] = hash_mix(first + i);
    return n;
}

/* One thread's share of the work. */
struct share {
    struct filter *filter;
    uint64_t n_members;
    uint64_t first, end;
};

static void *add_share(void *argument)
{
    const struct share *const share = argument;
    uint64_t hashes[FILTER_BATCH];
    uint8_t outcomes[FILTER_BATCH];
    for (uint64_t first = share->first; first < share->end; first += FILTER_BATCH) {
        const size_t n = hash_range(first, share->end, hashes);
        filter_prefetch(share->filter, hashes, n);
        filter_write(share->filter, OP_ADD, hashes, n, outcomes, NULL);
    }
    return NULL;
}

static void *check_share(void *argument)
{
    const struct share *const share = argument;
    uint64_t hashes[FILTER_BATCH];
    uint8_t is_member[FILTER_BATCH], answers[FILTER_BATCH];
    bool denied = false;
    for (uint64_t first = share->first; first < share->end; first += FILTER_BATCH) {
        const size_t n = hash_range(first, share->end, hashes);
        for (size_t i = 0; i < n; i++) {
            const uint64_t number = hash_reduce(hashes[i], 2 * share->n_members);
            is_member[i] = number < share->n_members;
            hashes[i] = hash_mix(number);
        }
        filter_prefetch(share->filter, hashes, n);
        filter_check(share->filter, hashes, n, answers);
        for (size_t i = 0; i < n; i++)
            denied |= is_member[i] > answers[i];
    }
    require(!denied, "a member was denied");
    return NULL;
}

/* Elapsed nanoseconds an item, when each share has a thread. */
static double time_shares(void *(*work)(void *), struct share *shares, size_t n_shares)
{
    pthread_t threads[N_THREADS];
    uint64_t n_items = 0;
    const double start_ns = now_ns();
    for (size_t i = 0; i < n_shares; i++) {
        n_items += shares[i].end - shares[i].first;
        require(pthread_create(&threads[i], NULL, work, &shares[i]) == 0, "cannot start a thread");
    }
    for (size_t i = 0; i < n_shares; i++)
        pthread_join(threads[i], NULL);
    return (now_ns() - start_ns) / (double)n_items;
}

/* Nanoseconds an item: for one thread, and for two on one filter and on a filter each. */
struct times {
    double alone, shared, apart;
};

static struct times best_of(struct times a, struct times b)
{
    return (struct times){fmin(a.alone, b.alone), fmin(a.shared, b.shared), fmin(a.apart, b.apart)};
}

static struct times time_checks(struct filter *const filters[N_THREADS], uint64_t n_members)
{
    struct times best = {INFINITY, INFINITY, INFINITY};
    for (uint64_t round = 0; round < CHECK_ROUNDS; round++) {
        const uint64_t middle = (2 * round + 1) * ROUND_CHECKS;
        struct share shares[] = {{filters[0], n_members, middle - ROUND_CHECKS, middle},
                                 {filters[0], n_members, middle, middle + ROUND_CHECKS}};
        struct times times;
        times.alone = time_shares(check_share, shares, 1);
        times.shared = time_shares(check_share, shares, N_THREADS);
        shares[1].filter = filters[1];
        times.apart = time_shares(check_share, shares, N_THREADS);
        best = best_of(best, times);
    }
    return best;
}

static struct filter *renew(const struct filter_spec *spec, struct filter **filter)
{
    filter_release(*filter);
    require_ok(filter_create(spec, NULL, filter));
    return *filter;
}

/* Leaves both filters full. */
static struct times time_adds(const struct filter_spec *spec, uint64_t n_items,
                              struct filter *filters[N_THREADS])
{
    struct times times;
    struct share whole = {.filter = renew(spec, &filters[0]), .end = n_items};
    times.alone = time_shares(add_share, &whole, 1);
    struct share halves[] = {{.filter = renew(spec, &filters[0]), .end = n_items / 2},
                             {.filter = filters[0], .first = n_items / 2, .end = n_items}};
    times.shared = time_shares(add_share, halves, N_THREADS);
    struct share wholes[] = {{.filter = renew(spec, &filters[0]), .end = n_items},
                             {.filter = renew(spec, &filters[1]), .end = n_items}};
    times.apart = time_shares(add_share, wholes, N_THREADS);
    return times;
}

/* Includes gathering the hashes and removing duplicates. */
static double time_build(const struct filter_spec *spec, uint64_t n_items, struct filter **filter)
{
    filter_release(*filter);
    const double start_ns = now_ns();
    struct hash_list *const hash_list = hash_list_create(NULL);
    require_ok(hash_list != NULL ? STATUS_OK : STATUS_NOMEM);
    uint64_t hashes[FILTER_BATCH];
    for (uint64_t first = 0; first < n_items; first += FILTER_BATCH)
        require_ok(hash_list_add(hash_list, hashes, hash_range(first, n_items, hashes)));
    require_ok(xor_build(spec, hash_list, NULL, NULL, filter));
    hash_list_destroy(hash_list);
    return (now_ns() - start_ns) / (double)n_items;
}

/* A small filter is made many times over. Leaves both filters full. */
static struct times time_making(const struct filter_spec *spec, uint64_t n_items,
                                struct filter *filters[N_THREADS])
{
    const uint64_t n_rounds = max_u64(MIN_MADE_ITEMS / max_u64(n_items, 1000000), N_THREADS);
    struct times best = {INFINITY, INFINITY, INFINITY};
    for (uint64_t round = 0; round < n_rounds; round++) {
        if (spec->kind == KIND_XOR)
            best.alone = fmin(best.alone, time_build(spec, n_items, &filters[round % N_THREADS]));
        else
            best = best_of(best, time_adds(spec, n_items, filters));
    }
    return best;
}

static void measure(const struct subject *subject, uint64_t n_items)
{
    struct filter_spec spec = subject->spec;
    if (spec.capacity > 0 && n_items > MAX_GROWN_ITEMS)
        return;
    spec.capacity = spec.capacity > 0 ? spec.capacity : n_items;
    spec.error_rate = 0.01;
    const char *const problem = filter_spec_problem(&spec);
    require(problem == NULL, problem);

    struct filter *filters[N_THREADS] = {NULL};
    const struct times making = time_making(&spec, n_items, filters);
    const struct times checks = time_checks(filters, n_items);
    printf("%-9s%12" PRIu64 "%11.2f%10.1f%8.2f", subject->name, n_items,
           (double)filter_describe(filters[0]).bytes * 8 / (double)n_items, checks.alone,
           checks.apart / checks.shared);
    if (spec.kind == KIND_XOR)
        printf("%28.1f\n", making.alone);
    else
        printf("%10.1f%8.2f\n", making.alone, making.apart / making.shared);
    fflush(stdout);
    for (size_t i = 0; i < N_THREADS; i++)
        filter_release(filters[i]);
}

int main(int argc, char **argv)
{
    static const char *const default_sizes[] = {"100000", "1000000", "10000000", "100000000"};
    printf("%-9s%12s%11s%10s%8s%10s%8s%10s\n", "kind", "items", "bits/item", "check ns", "shared",
           "add ns", "shared", "build ns");
    for (size_t i = 0; i < (argc > 1 ? (size_t)argc - 1 : COUNT_OF(default_sizes)); i++) {
        char *end;
        const uint64_t n_items = strtoull(argc > 1 ? argv[i + 1] : default_sizes[i], &end, 10);
        require(n_items > 0 && *end == '\0', "each argument is a number of items");
        for (size_t j = 0; j < COUNT_OF(SUBJECTS); j++)
            measure(&SUBJECTS[j], n_items);
    }
    return EXIT_SUCCESS;
}

#include <stdlib.h>
#include <sys/stat.h>

#include "lib/filter_file.h"
#include "lib/xor/distinct.h"
#include "lib/xor/xor.h"
#include "server/cli/feed.h"
#include "server/cli/flags.h"
#include "server/cli/messages.h"
#include "server/cli/output.h"
#include "server/cli/recipe.h"
#include "server/cli/subcommand.h"

struct build {
    const char *path;
    struct recipe recipe;
    uint64_t seed;
    struct feed feed;
    struct hash_list *hash_list;
    struct filter *filter;
    uint64_t n_distinct;
};

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static bool configure(struct build *build, int argc, char **argv)
{
    struct feed_options *const source = &build->feed.options;
    const struct flag flags[] = {
        {"output", .text = &build->path, .letter = 'o'},
        {"seed", .number = &build->seed},
        {"allow-empty", .on = &source->allow_empty},
        RECIPE_FLAGS(build->recipe),
        LIST_FLAGS(source->list),
        {NULL},
    };
    struct operands operands;
    if (!flags_parse(argc, argv, flags, (const char *const[]){"FILE", NULL}, &operands))
        return false;
    source->path = operands.values[0];
    if (build->path == NULL)
        return MISUSE("-o OUT.tamis is missing");
    if (is_same_file(build->path, source->path))
        return MISUSE("-o names the list itself, which the filter would replace");
    return recipe_check(&build->recipe) && feed_check(&build->feed);
}

static bool gather(struct build *build)
{
    build->hash_list = hash_list_create(NULL);
    if (build->hash_list == NULL)
        return COMPLAIN("%s", status_text(STATUS_NOMEM));
    while (!build->feed.has_ended) {
        struct bytes items[FILTER_BATCH];
        size_t n_items;
        if (!feed_next(&build->feed, items, &n_items) ||
            !hash_list_items(build->hash_list, build->seed, items, n_items))
            return false;
    }
    return true;
}

static enum status add_hashes(struct filter *filter, const uint64_t *hashes, uint64_t n_hashes)
{
    for (uint64_t done = 0; done < n_hashes; done += FILTER_BATCH) {
        const size_t n = min_u64(n_hashes - done, FILTER_BATCH);
        uint8_t outcomes[FILTER_BATCH];
        filter_prefetch(filter, hashes + done, n);
        filter_write(filter, OP_ADD, hashes + done, n, outcomes, NULL);
        for (size_t i = 0; i < n; i++) {
            if (outcomes[i] > OUTCOME_YES) /* It may grow, so it cannot be full. */
                return STATUS_NOMEM;
        }
    }
    return STATUS_OK;
}

static enum status add_bin(struct filter *filter, struct distinct *distinct, uint32_t bin)
{
    uint64_t count = 0;
    enum status status = distinct_count(distinct, bin, &count);
    if (status != STATUS_OK || count == 0)
        return status;
    uint64_t *const hashes = malloc(count * sizeof *hashes);
    status = hashes != NULL ? distinct_copy(distinct, bin, count, hashes) : STATUS_NOMEM;
    if (status == STATUS_OK)
        status = add_hashes(filter, hashes, count);
    free(hashes);
    return status;
}

/* Bins come in the order of their hashes. That is harmless only because the first layer has room
 * for all: one that closed early would hold its items in one end of its table. */
static enum status create_and_fill(struct build *build, const struct filter_spec *spec)
{
    struct distinct distinct = {.hash_list = build->hash_list};
    enum status status = filter_create(spec, NULL, &build->filter);
    for (uint32_t bin = 0; status == STATUS_OK && bin >> hash_list_bin_bits(build->hash_list) == 0;
         bin++)
        status = add_bin(build->filter, &distinct, bin);
    distinct_fini(&distinct);
    return status;
}

static bool make_filter(struct build *build)
{
    progress_show_now("Building a filter of", build->feed.n_items, "item");
    const bool is_xor = build->recipe.type == TYPE_XOR;
    if (!is_xor && !hash_list_count_distinct(build->hash_list, &build->n_distinct))
        return false;
    struct filter_spec spec = recipe_spec(&build->recipe, build->n_distinct);
    spec.seed = build->seed;
    const enum status status = is_xor
                                   ? xor_build(&spec, build->hash_list, NULL, NULL, &build->filter)
                                   : create_and_fill(build, &spec);
    if (status != STATUS_OK) {
        spec.capacity = max_u64(spec.capacity, build->feed.n_items);
        const char *const problem = status == STATUS_RANGE ? filter_spec_problem(&spec) : NULL;
        return COMPLAIN("cannot build the filter: %s",
                        problem != NULL ? problem : status_text(status));
    }
    if (is_xor)
        build->n_distinct = filter_describe(build->filter).items;
    return true;
}

static bool save(struct filter *filter, struct output *output)
{
    const enum status status = filter_file_write(filter, filter_mark(filter), &output->sink);
    if (status == STATUS_NOMEM)
        complain("%s", status_text(status));
    return status == STATUS_OK && output_commit(output);
}

static int build_file(int argc, char **argv)
{
    struct build build = {.feed.label = "Reading"};
    if (!configure(&build, argc, argv))
        return EXIT_USAGE;
    struct output output;
    const bool built = output_open(&output, build.path) && feed_open(&build.feed) &&
                       gather(&build) && make_filter(&build) && save(build.filter, &output);
    if (built)
        tell("%s, stored %s in %s (%s, %s).", feed_summary(&build.feed).text,
             amount_of(build.n_distinct, "item").text, output.name,
             recipe_type_names[build.recipe.type], amount_of_bytes(output.size).text);
    output_close(&output);
    filter_release(build.filter);
    hash_list_destroy(build.hash_list);
    feed_close(&build.feed);
    return built ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct subcommand build_subcommand = {
    "build", "Make a filter file from a list, without a server",
    "Usage: tamis build -o OUT.tamis (FILE | -) [FLAG]...\n"
    "\n"
    "Writes a filter of the list's distinct items, for `tamis check`, `tamis import`,\n"
    "the preload setting or libtamis. The file appears whole or not at all.\n"
    "\n"
    "  -o, --output FILE Where to write it; - is standard output\n"
    "  --type TYPE       xor, bloom or cuckoo (xor)\n"
    "  --error RATE      The most false positives (1/256 for xor, otherwise 0.01)\n"
    "  --capacity N      Make a Bloom or Cuckoo filter this large, if that is more\n"
    "                    than the list needs\n"
    "  --seed N          The hash seed (0, so that one list always gives one file)\n"
    "  --allow-empty     Accept a list with no items\n"
    "\n" LIST_FLAGS_HELP "\n"
    "Examples:\n"
    "  tamis build -o blocked.tamis domains.txt.gz --comment '#'\n"
    "  tamis build -o skus.tamis products.csv --column sku --error 0.0001\n",
    build_file};

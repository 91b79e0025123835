#include <stdio.h>

#include "server/cli/feed.h"
#include "server/cli/flags.h"
#include "server/cli/messages.h"
#include "server/cli/stored.h"
#include "server/cli/subcommand.h"

enum { EXIT_PRINTED = 0, EXIT_NONE = 1, EXIT_TROUBLE = 2 }; /* As grep's. */

struct check {
    struct filter *filter;
    bool invert;
    bool has_printed;
};

static void print_matches(struct check *check, const struct bytes *items, size_t n_items)
{
    uint64_t hashes[FILTER_BATCH * HASH_MAX_WORDS];
    uint8_t answers[FILTER_BATCH];
    filter_hash_and_prefetch(check->filter, items, n_items, hashes);
    filter_check(check->filter, hashes, n_items, answers);
    for (size_t i = 0; i < n_items; i++) {
        if ((answers[i] != 0) != check->invert) {
            fwrite_unlocked(items[i].data, 1, items[i].size, stdout);
            putchar_unlocked('\n');
            check->has_printed = true;
        }
    }
}

static bool check_feed(struct check *check, struct feed *feed)
{
    bool ok = feed_open(feed);
    while (ok && !feed->has_ended) {
        struct bytes items[FILTER_BATCH];
        size_t n_items = 0;
        ok = feed_next(feed, items, &n_items);
        if (ok)
            print_matches(check, items, n_items);
        /* After a short batch the input may be waiting for these answers. */
        if (ok && (n_items < FILTER_BATCH || ferror(stdout)))
            ok = flush_results();
    }
    feed_close(feed);
    return ok;
}

static int check_items(int argc, char **argv)
{
    struct check check = {0};
    struct feed feed = {.options = {.path = "-", .list.are_queries = true, .allow_empty = true}};
    const struct flag flags[] = {
        {"invert", .on = &check.invert, .letter = 'v'},
        LIST_FLAGS(feed.options.list),
        {NULL},
    };
    struct operands operands;
    if (!flags_parse(argc, argv, flags, (const char *const[]){"FILE.tamis", "[ITEM...]", NULL},
                     &operands) ||
        !feed_check(&feed))
        return EXIT_USAGE;
    if (operands.count > 1 && list_options_given(&feed.options.list)) {
        complain("arguments are items, not lists; give a list on standard input, with <");
        return EXIT_USAGE;
    }
    check.filter = stored_filter_read(operands.values[0]);
    if (check.filter == NULL)
        return EXIT_TROUBLE;

    for (size_t i = 1; i < operands.count; i++)
        print_matches(&check, (struct bytes[]){bytes_of(operands.values[i])}, 1);
    const bool ok = operands.count > 1 ? flush_results() : check_feed(&check, &feed);
    filter_release(check.filter);
    return !ok ? EXIT_TROUBLE : check.has_printed ? EXIT_PRINTED : EXIT_NONE;
}

const struct subcommand check_subcommand = {
    "check", "Print the items that a filter file may hold",
    "Usage: tamis check FILE.tamis [ITEM]... [FLAG]...\n"
    "\n"
    "Prints the items that may be in the filter. Without any, it reads a list from\n"
    "standard input. As grep does, it exits 0 if it printed something, 1 if not, and\n"
    "2 on an error. Put -- before items that begin with a dash.\n"
    "\n"
    "  -v, --invert      Print the items that are certainly absent instead\n"
    "\n" LIST_FLAGS_HELP "\n"
    "Examples:\n"
    "  tamis check blocked.tamis example.com\n"
    "  tamis check customers.tamis --invert --column email < signups.csv\n",
    check_items};

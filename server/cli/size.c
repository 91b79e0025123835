#include <stdio.h>
#include <stdlib.h>

#include "lib/bloom/bloom.h"
#include "server/cli/flags.h"
#include "server/cli/messages.h"
#include "server/cli/recipe.h"
#include "server/cli/subcommand.h"

static const struct row {
    const char *name;
    enum recipe_type type;
    enum filter_kind kind;
    const char *use;
} rows[] = {
    {"xor", TYPE_XOR, KIND_XOR, "a set that is loaded whole"},
    {"bloom", TYPE_BLOOM, KIND_BLOOM, "adds only"},
    {"cuckoo", TYPE_CUCKOO, KIND_CUCKOO, "adds and deletes"},
    {"bloom WINDOW", TYPE_BLOOM, KIND_WINDOW, "items that age out"},
    {"bloom COUNTING", TYPE_BLOOM, KIND_COUNTING, "adds and deletes, fixed size"},
};

static struct filter_spec spec_of(const struct row *row, uint64_t n_items, double error_rate)
{
    struct filter_spec spec = recipe_spec(&(struct recipe){row->type, error_rate, 0}, n_items);
    spec.kind = row->kind;
    if (row->kind == KIND_WINDOW)
        spec.parameters[WINDOW_LENGTH_MS] = 1000; /* Its length makes no difference to the size. */
    if (row->kind == KIND_COUNTING)
        spec.expansion = 0;
    spec.sizing = filter_best_sizing(&spec);
    return spec;
}

static int size(int argc, char **argv)
{
    struct recipe wanted = {.type = TYPE_BLOOM, .error_rate = 0.01};
    const struct flag flags[] = {
        {"items", .number = &wanted.capacity, .min = 1},
        {"error", .rate = &wanted.error_rate},
        {NULL},
    };
    struct operands operands;
    if (!flags_parse(argc, argv, flags, (const char *const[]){NULL}, &operands) ||
        !(wanted.capacity > 0 || MISUSE("--items N is missing")) || !recipe_check(&wanted))
        return EXIT_USAGE;

    printf("%-14s  %10s  %9s  %s\n", "type", "memory", "bits/item", "for");
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        const struct filter_spec spec = spec_of(row, wanted.capacity, wanted.error_rate);
        const char *const problem = filter_spec_problem(&spec);
        if (problem != NULL) {
            printf("%-14s  %10s  %9s  %s\n", row->name, "-", "-", problem);
            continue;
        }
        const uint64_t bytes = filter_size_for(&spec);
        printf("%-14s  %10s  %9.1f  %s\n", row->name, amount_of_bytes(bytes).text,
               8 * (double)bytes / (double)wanted.capacity, row->use);
    }
    return EXIT_SUCCESS;
}

const struct subcommand size_subcommand = {
    "size", "Show what each type of filter would cost",
    "Usage: tamis size --items N [--error RATE]\n"
    "\n"
    "Prints the memory that each type of filter takes to hold N items.\n"
    "\n"
    "  --items N         How many items; for a window, how many in each, at a steady rate\n"
    "  --error RATE      The most false positives (0.01)\n"
    "\n"
    "Example:\n"
    "  tamis size --items 100000000 --error 0.001\n",
    size};

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "server/cli/flags.h"
#include "server/cli/messages.h"
#include "server/cli/stored.h"
#include "server/cli/subcommand.h"
#include "server/store/store.h"

static void print_count(const char *name, uint64_t value)
{
    printf("%s: %" PRIu64 "\n", name, value);
}

/* The names are those of FILTER.INFO. */
static void describe(const struct filter *filter)
{
    const struct filter_info info = filter_describe(filter);
    const enum filter_family family = filter->ops->family;
    printf("type: %s\nkind: %s\n", filter_family_name(family), filter->ops->name);
    print_count("items", info.items);
    print_count("capacity", info.capacity);
    print_count("bytes", info.bytes);
    printf("bits_per_item: %.2f\n",
           info.items > 0 ? 8 * (double)info.bytes / (double)info.items : 0);
    printf("error_rate: %g\nestimated_error_rate: %.3g\nfill_ratio: %.3f\n", info.spec.error_rate,
           info.estimated_error_rate, info.fill_ratio);
    print_count("layers", info.layers);
    print_count("shards", info.shards);
    print_count("seed", filter->seed);
    if (family == FAMILY_BLOOM) {
        print_count("bits", info.bits);
        print_count("hashes", info.hashes);
        print_count("window_seconds", info.spec.window_ms / 1000);
    } else {
        print_count("fingerprint_bits", info.fingerprint_bits);
    }
    if (family == FAMILY_CUCKOO)
        print_count("overflow_items", info.overflow_items);
    if (family == FAMILY_XOR) {
        printf("layout: %s\n", info.layout == LAYOUT_FUSE ? "fuse" : "xor");
        print_count("generation", info.generation);
        print_count("pending_adds", info.pending_adds);
        print_count("pending_deletes", info.pending_deletes);
    }
}

static bool inspect_file(const char *path)
{
    struct filter *const filter = stored_filter_read(path);
    if (filter == NULL)
        return false;
    describe(filter);
    puts("checksums: ok");
    filter_release(filter);
    return true;
}

static bool inspect_directory(const char *path)
{
    struct problem problem;
    if (!store_inspect(path, stdout, &problem))
        return COMPLAIN("%s", problem.text);
    puts("checksums: ok");
    return true;
}

static int inspect(int argc, char **argv)
{
    struct operands operands;
    if (!flags_parse(argc, argv, (const struct flag[]){{NULL}},
                     (const char *const[]){"FILE.tamis or DIR", NULL}, &operands))
        return EXIT_USAGE;
    const char *const path = operands.values[0];
    struct stat file;
    const bool is_directory = stat(path, &file) == 0 && S_ISDIR(file.st_mode);
    return (is_directory ? inspect_directory(path) : inspect_file(path)) ? EXIT_SUCCESS
                                                                         : EXIT_FAILURE;
}

const struct subcommand inspect_subcommand = {
    "inspect", "Describe and verify a filter file or a data directory",
    "Usage: tamis inspect (FILE.tamis | DIR)\n"
    "\n"
    "Reads all of a filter file, or of a server's data directory, and describes it.\n"
    "It changes nothing. Exits 0 if all is sound, and 1 with the cause if not.\n"
    "\n"
    "Examples:\n"
    "  tamis inspect blocked.tamis\n"
    "  tamis inspect /var/lib/tamis\n",
    inspect};

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "server/cli/backup_file.h"
#include "server/cli/flags.h"
#include "server/cli/messages.h"
#include "server/cli/stored.h"
#include "server/cli/subcommand.h"
#include "server/store/store.h"
#include "server/util/log.h"

static void print_count(const char *name, uint64_t value)
{
    printf("%s: %" PRIu64 "\n", name, value);
}

/* The names are those of FILTER.INFO. */
static void describe(const struct filter *filter)
{
    const struct filter_info info = filter_describe(filter);
    const struct family *const family = filter_family_of(filter);
    printf("type: %s\nkind: %s\n", family->name, filter->ops->name);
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
    const struct details details = family->details(&info.as);
    for (const struct detail *detail = details.list; detail->name != NULL; detail++) {
        if (detail->text != NULL)
            printf("%s: %s\n", detail->name, detail->text);
        else if (!detail->is_server_only)
            print_count(detail->name, detail->number);
    }
    if (filter->ops->overlay != NULL) {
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
    filter_release(filter);
    return true;
}

static void print_time(uint64_t unix_ms)
{
    struct tm parts = {0};
    char text[64] = "";
    gmtime_r(&(time_t){(time_t)(unix_ms / 1000)}, &parts);
    strftime(text, sizeof text, "%FT%TZ", &parts);
    fputs(text, stdout);
}

static bool describe_saved(const struct backup_file *file, const struct saved_filter *saved)
{
    struct filter *const filter = backup_file_decode(file, saved);
    if (filter == NULL)
        return false;
    const struct filter_info info = filter_describe(filter);
    printf("  %s: %s, %" PRIu64 " items, %" PRIu64 " bytes%s", printable(saved->key).text,
           filter->ops->name, info.items, info.bytes,
           saved->header.has_kept ? ", kept hashes" : "");
    if (saved->expire_at_ms != 0) {
        fputs(", expires ", stdout);
        print_time(saved->expire_at_ms);
    }
    putchar('\n');
    filter_release(filter);
    return true;
}

static bool inspect_backup(const char *path)
{
    struct backup_file file;
    bool is_sound = backup_file_open(&file, path);
    if (is_sound) {
        fputs("backup taken: ", stdout);
        print_time(file.heading.taken_ms);
        putchar('\n');
        print_count("default seed", file.heading.default_seed);
        print_count("filters", file.heading.n_filters);
    }
    for (size_t i = 0; is_sound && i < file.heading.n_filters; i++)
        is_sound = describe_saved(&file, &file.filters[i]);
    backup_file_close(&file);
    return is_sound;
}

static int inspect(int argc, char **argv)
{
    struct operands operands;
    if (!flags_parse(argc, argv, (const struct flag[]){{NULL}},
                     (const char *const[]){"FILE or DIR", NULL}, &operands))
        return EXIT_USAGE;
    const char *const path = operands.values[0];
    struct stat file;
    struct error error;
    const bool is_directory = stat(path, &file) == 0 && S_ISDIR(file.st_mode);
    const bool is_sound = is_directory ? went_well(store_inspect(path, stdout, &error), &error)
                          : backup_file_recognise(path) ? inspect_backup(path)
                                                        : inspect_file(path);
    if (is_sound)
        puts("checksums: ok");
    return is_sound ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct subcommand inspect_subcommand = {
    "inspect", "Describe and verify a filter file, a backup or a data directory",
    "Usage: tamis inspect (FILE | DIR)\n"
    "\n"
    "Reads all of a filter file, a backup or a server's data directory, and describes it.\n"
    "It changes nothing. Exits 0 if all is sound, and 1 with the cause if not.\n"
    "\n"
    "Examples:\n"
    "  tamis inspect blocked.tamis\n"
    "  tamis inspect /backup/tamis.backup\n"
    "  tamis inspect /var/lib/tamis/tamis-data\n",
    inspect};

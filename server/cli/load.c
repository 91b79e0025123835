#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/cli/connect.h"
#include "server/cli/flags.h"
#include "server/cli/interrupt.h"
#include "server/cli/loader.h"
#include "server/cli/messages.h"
#include "server/cli/subcommand.h"
#include "server/util/numbers.h"

static bool configure(struct loader *loader, int argc, char **argv)
{
    struct feed_options *const source = &loader->feed.options;
    const char *url_flag = NULL;
    const struct flag flags[] = {
        {"exec", .text = &source->command},
        {"from", .text = &source->from},
        {"match", .text = &source->match},
        {"strip", .text = &source->strip},
        {"allow-empty", .on = &source->allow_empty},
        {"allow-shrink", .on = &loader->allow_shrink},
        {"drop-adds", .on = &loader->drop_adds},
        {"url", .text = &url_flag},
        RECIPE_FLAGS(loader->recipe),
        LIST_FLAGS(source->list),
        {NULL},
    };
    struct operands operands;
    if (!flags_parse(argc, argv, flags, (const char *const[]){"KEY", "[FILE]", NULL}, &operands))
        return false;
    loader->key = operands.values[0];
    source->path = operands.count > 1 ? operands.values[1] : NULL;
    if (loader->key[0] == '\0')
        return MISUSE("KEY is empty");
    if ((source->path != NULL) + (source->command != NULL) + (source->from != NULL) != 1)
        return MISUSE("give a KEY and one source: FILE, - (standard input), --exec or --from");
    if (!recipe_check(&loader->recipe))
        return false;
    if (loader->drop_adds && loader->recipe.type != TYPE_XOR)
        return MISUSE("--drop-adds goes with an Xor filter");
    return feed_check(&loader->feed) && locate_server(url_flag, &loader->url);
}

static int load(int argc, char **argv)
{
    struct loader loader = {.feed.label = "Reading"};
    if (!configure(&loader, argc, argv))
        return EXIT_USAGE;
    snprintf(loader.draft, sizeof loader.draft, "tamis-load-%016" PRIx64, random_u64());
    waits.server = loader.client = connect_to(&loader.url, REPLY_TIMEOUT_MS);
    if (loader.client == NULL)
        return EXIT_FAILURE;

    interrupt_watch();
    const bool loaded =
        loader.recipe.type == TYPE_XOR ? load_snapshot(&loader) : load_adds(&loader);
    waits.server = NULL;
    client_destroy(loader.client);
    feed_close(&loader.feed);
    buffer_fini(&loader.batch.text);
    interrupt_reraise();
    return loaded ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct subcommand load_subcommand = {
    "load", "Fill a filter on a server from a list, an export or the keys of a Redis",
    "Usage: tamis load KEY (FILE | - | --exec COMMAND | --from URL) [FLAG]...\n"
    "\n"
    "Replaces the set of an Xor filter in one step. It keeps the items added since the\n"
    "previous load began, or in the last ten minutes if that is longer. With --type\n"
    "bloom or cuckoo it adds to the filter, or creates one that appears whole. If the\n"
    "source fails, the filter stays as it was.\n"
    "\n"
    "  --exec COMMAND    Read what this bash command prints, and use it only if every\n"
    "                    step and every part of a pipeline exits 0\n"
    "  --from URL        Read the key names of a Redis, or of a whole cluster\n"
    "  --match GLOB      With --from: only these keys (*)\n"
    "  --strip PREFIX    With --from: remove this from the front of each\n"
    "  --type TYPE       xor, bloom or cuckoo (xor)\n"
    "  --error RATE      The most false positives, such as 0.001 (the filter's present\n"
    "                    rate, else the server's default)\n"
    "  --capacity N      Make a new Bloom or Cuckoo filter this large, if that is more\n"
    "                    than the input needs. An existing one that falls short of\n"
    "                    --error or --capacity is an error\n"
    "  --drop-adds       Keep only the items that are added while this load runs\n"
    "  --allow-empty     Accept a source with no items\n"
    "  --allow-shrink    Replace a set of 1,000 or more with less than half as many\n" URL_FLAG_HELP
    "\n" LIST_FLAGS_HELP "\n"
    "Examples:\n"
    "  tamis load blocked domains.txt --comment '#'\n"
    "  tamis load emails customers.csv --column email --type bloom --error 0.001\n"
    "  tamis load users --exec \"psql -XAtc 'SELECT id FROM users'\"\n"
    "  tamis load cached --from redis://cache:6379 --match 'user:*' --strip user:\n",
    load};

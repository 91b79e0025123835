#include <stdio.h>
#include <stdlib.h>

#include "server/cli/flags.h"
#include "server/cli/messages.h"
#include "server/cli/subcommand.h"
#include "server/store/store.h"

static int repair(int argc, char **argv)
{
    struct operands operands;
    if (!flags_parse(argc, argv, (const struct flag[]){{NULL}}, (const char *const[]){"DIR", NULL},
                     &operands))
        return EXIT_USAGE;
    struct error error;
    return went_well(store_repair(operands.values[0], stdout, &error), &error) ? EXIT_SUCCESS
                                                                               : EXIT_FAILURE;
}

const struct subcommand repair_subcommand = {
    "repair", "Salvage what can be read of a damaged data directory",
    "Usage: tamis repair DIR\n"
    "\n"
    "Makes a data directory that the server refuses fit to start from. It keeps every\n"
    "write that came before the damage and loses the rest, so filters may then answer\n"
    "\"no\" for items that were added. The old files are kept in a subdirectory.\n"
    "A sound directory is left as it is. No server may be using it.\n"
    "\n"
    "Examples:\n"
    "  tamis repair /var/lib/tamis/tamis-data\n",
    repair};

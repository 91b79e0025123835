#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base.h"
#include "server/cli/flags.h"
#include "server/cli/messages.h"
#include "server/cli/subcommand.h"
#include "server/util/log.h"

static const struct subcommand *const subcommands[] = {
    &serve_subcommand,  &ping_subcommand,   &load_subcommand,    &build_subcommand,
    &check_subcommand,  &size_subcommand,   &inspect_subcommand, &export_subcommand,
    &import_subcommand, &backup_subcommand, &restore_subcommand, &migrate_subcommand,
    &repair_subcommand,
};

static void print_overview(FILE *out)
{
    fputs("Tamis serves Bloom, Cuckoo and Xor filters over the Redis protocol.\n\n"
          "Usage: tamis COMMAND [ARGUMENT]...\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        fprintf(out, "  %-9s%s\n", subcommands[i]->name, subcommands[i]->summary);
    fputs("\n`tamis COMMAND --help` explains a command; `tamis --version` gives the version.\n",
          out);
}

static bool is_help(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

/* Complains if there is none. */
static const struct subcommand *find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        if (strcmp(name, subcommands[i]->name) == 0)
            return subcommands[i];
    }
    complain("there is no command %s", printable(bytes_of(name)).text);
    refer_to_help();
    return NULL;
}

static int explain(const struct subcommand *subcommand)
{
    fputs(subcommand->help, stdout);
    return EXIT_SUCCESS;
}

static int run(const struct subcommand *subcommand, int argc, char **argv)
{
    messages_begin(subcommand->name);
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (is_help(argv[i]))
            return explain(subcommand);
    }
    return subcommand->run(argc, argv);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    const bool wants_help = strcmp(argv[1], "help") == 0;
    if (is_help(argv[1]) || (wants_help && (argc == 2 || is_help(argv[2])))) {
        print_overview(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("tamis " TAMIS_VERSION);
        return EXIT_SUCCESS;
    }
    if (wants_completions(argc, argv)) {
        for (size_t i = 0; i < COUNT_OF(subcommands); i++)
            puts(subcommands[i]->name);
        return EXIT_SUCCESS;
    }
    const struct subcommand *const subcommand = find(argv[wants_help ? 2 : 1]);
    if (subcommand == NULL)
        return EXIT_USAGE;
    return wants_help ? explain(subcommand) : run(subcommand, argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    const int status = dispatch(argc, argv);
    return flush_results() || status != EXIT_SUCCESS ? status : EXIT_FAILURE;
}

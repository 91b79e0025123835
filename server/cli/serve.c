#include <stdio.h>
#include <stdlib.h>

#include "server/cli/flags.h"
#include "server/cli/subcommand.h"
#include "server/config/declarations.h"
#include "server/config/sources.h"
#include "server/net/tls_port.h"
#include "server/server.h"
#include "server/sources/postgres/follower.h"
#include "server/util/log.h"

/* Takes --check out of the arguments, and tells whether it was there. */
static bool take_check(int *argc, char **argv)
{
    int n_kept = 0;
    for (int i = 0; i < *argc; i++) {
        if (strcmp(argv[i], "--check") != 0)
            argv[n_kept++] = argv[i];
    }
    const bool found = n_kept < *argc;
    *argc = n_kept;
    return found;
}

static bool configure(struct settings *settings, int argc, char **argv, struct error *error)
{
    const bool has_file = argc > 1 && strncmp(argv[1], "--", 2) != 0;
    const int first_flag = has_file ? 2 : 1;
    return settings_init(settings, error) &&
           (!has_file || settings_read_file(settings, argv[1], error)) &&
           settings_read_environment(settings, error) &&
           settings_read_flags(settings, argv + first_flag, (size_t)(argc - first_flag), error);
}

static int refuse(const struct error *error)
{
    fprintf(stderr, "tamis serve: %s\n", error->text);
    return EXIT_USAGE;
}

static int check_databases(const struct declarations *declarations)
{
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < declarations->n_keys; i++) {
        const struct declaration *const declaration = &declarations->keys[i];
        struct error error;
        if (declaration->kind == SOURCE_DATABASE && !follower_check(&declaration->follow, &error)) {
            fprintf(stderr, "tamis serve: cannot follow the table of %s: %s\n",
                    printable(declaration->key).text, error.text);
            status = EXIT_FAILURE;
        }
    }
    return status;
}

/* Finds the faults that no single setting shows. */
static int check(const struct settings *settings)
{
    struct declarations declarations;
    struct error error;
    const int status =
        settings_declarations(settings, &declarations, &error) && tls_port_check(settings, &error)
            ? check_databases(&declarations)
            : refuse(&error);
    declarations_fini(&declarations);
    if (status == EXIT_SUCCESS)
        puts("The settings are valid.");
    return status;
}

static int serve(int argc, char **argv)
{
    if (wants_completions(argc, argv)) {
        for (size_t i = 0; i < n_settings; i++)
            print_completions(argc, argv, setting_table[i].name, setting_table[i].choices);
        print_completions(argc, argv, "check", NULL);
        return EXIT_SUCCESS;
    }
    const bool only_check = take_check(&argc, argv);
    struct settings settings;
    struct error error;
    const int status = !configure(&settings, argc, argv, &error) ? refuse(&error)
                       : only_check                              ? check(&settings)
                                                                 : server_run(&settings);
    settings_fini(&settings);
    return status;
}

const struct subcommand serve_subcommand = {
    "serve", "Run the server",
    "Usage: tamis serve [FILE.conf] [--setting value]... [--check]\n"
    "\n"
    "Serves filters over the Redis protocol until SIGTERM or SIGINT. A flag overrides\n"
    "TAMIS_SETTING in the environment, which overrides the file. tamis.conf explains\n"
    "every setting.\n"
    "\n"
    "  --check   Say what is wrong with the settings or a followed database, and exit\n"
    "\n"
    "Examples:\n"
    "  tamis serve\n"
    "  tamis serve /etc/tamis/tamis.conf --port 7000 --maxmemory 2gb\n"
    "  TAMIS_REQUIREPASS=secret tamis serve --bind 0.0.0.0\n",
    serve};

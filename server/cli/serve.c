#include <stdio.h>
#include <stdlib.h>

#include "server/cli/flags.h"
#include "server/cli/subcommand.h"
#include "server/config/declarations.h"
#include "server/config/sources.h"
#include "server/net/tls_port.h"
#include "server/server.h"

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

/* Finds the faults that no single setting shows. */
static bool check(const struct settings *settings, struct error *error)
{
    struct declarations declarations;
    const bool ok =
        settings_declarations(settings, &declarations, error) && tls_port_check(settings, error);
    declarations_fini(&declarations);
    return ok;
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
    int status = EXIT_SUCCESS;
    if (!configure(&settings, argc, argv, &error) || (only_check && !check(&settings, &error))) {
        fprintf(stderr, "tamis serve: %s\n", error.text);
        status = EXIT_USAGE;
    } else if (only_check) {
        puts("The settings are valid.");
    } else {
        status = server_run(&settings);
    }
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
    "  --check   Read the settings, say what is wrong with them, and exit\n"
    "\n"
    "Examples:\n"
    "  tamis serve\n"
    "  tamis serve /etc/tamis/tamis.conf --port 7000 --maxmemory 2gb\n"
    "  TAMIS_REQUIREPASS=secret tamis serve --bind 0.0.0.0\n",
    serve};

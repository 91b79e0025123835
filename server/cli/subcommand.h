/* A subcommand of the tamis program. */
#ifndef SERVER_CLI_SUBCOMMAND_H
#define SERVER_CLI_SUBCOMMAND_H

struct subcommand {
    const char *name;
    const char *summary;
    const char *help; /* All that --help prints. */
    /* argv[0] is the subcommand's name. Returns the exit status. */
    int (*run)(int argc, char **argv);
};

enum { EXIT_USAGE = 2 };

extern const struct subcommand serve_subcommand;
extern const struct subcommand ping_subcommand;
extern const struct subcommand load_subcommand;
extern const struct subcommand build_subcommand;
extern const struct subcommand check_subcommand;
extern const struct subcommand size_subcommand;
extern const struct subcommand inspect_subcommand;
extern const struct subcommand export_subcommand;
extern const struct subcommand import_subcommand;
extern const struct subcommand backup_subcommand;
extern const struct subcommand restore_subcommand;
extern const struct subcommand migrate_subcommand;
extern const struct subcommand repair_subcommand;

#endif

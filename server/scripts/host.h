/* What the server gives a script for one run: arguments, limits, and a way to run commands. */
#ifndef SERVER_SCRIPTS_HOST_H
#define SERVER_SCRIPTS_HOST_H

#include "proto/reply.h"

/* An interpreter may hold this much without being charged for it, and keep it between scripts. */
#define SCRIPT_BASE_MEMORY MIB

enum script_end {
    SCRIPT_SUCCEEDED,
    SCRIPT_FAILED, /* The reply is its error. */
    /* A script cannot catch the rest, and they leave the reply to the host. */
    SCRIPT_OUT_OF_TIME,
    SCRIPT_OUT_OF_MEMORY,
    SCRIPT_INTERRUPTED,
};

/* KEYS and ARGV. */
struct script_arguments {
    const struct bytes *keys;
    size_t n_keys;
    const struct bytes *others;
    size_t n_others;
};

struct script_host {
    /* Appends the command's one reply, or returns false to end the script as SCRIPT_INTERRUPTED.
     * It may change the limits. */
    bool (*run_command)(struct script_host *host, const struct bytes *args, size_t n_args,
                        struct reply *reply);

    uint64_t now_ns; /* The steady time. Whichever side reads the clock keeps this current. */
    uint64_t deadline_ns;
    size_t max_memory; /* For the interpreter, and again for the script's reply. */

    bool has_caught_error; /* Set when the script goes on after an error. */
};

#endif

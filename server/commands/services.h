/* What commands can reach. Each part is opaque here, and outlives every connection. */
#ifndef SERVER_COMMANDS_SERVICES_H
#define SERVER_COMMANDS_SERVICES_H

#include <stdbool.h>
#include <stdint.h>

/* Clients gate their features on Redis's version, so HELLO and INFO claim one. */
#define CLAIMED_REDIS_VERSION "7.2.0"

struct services {
    struct settings *settings;
    struct keyspace *keyspace;
    struct job_queue *long_commands;
    const struct command_table *commands;
    struct clients *clients;
    struct stats *stats;
    struct slowlog *slowlog;
    struct script_cache *scripts;
    struct store *store;
    struct loads *loads;
    struct fleet *fleet; /* NULL on a lone server. */

    bool needs_password;      /* Protected mode is on, and a listener is reachable from outside. */
    _Atomic bool has_started; /* It has its filters, or has failed to join its fleet. */
    uint64_t started_ms;      /* On the steady clock. */
    char run_id[41];
};

#endif

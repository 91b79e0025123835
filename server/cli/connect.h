/* Finding the server that a subcommand is meant for. Every failure has been complained of. */
#ifndef SERVER_CLI_CONNECT_H
#define SERVER_CLI_CONNECT_H

#include "server/client/client.h"

enum {
    CONNECT_TIMEOUT_MS = 10 * 1000,
    REPLY_TIMEOUT_MS = 120 * 1000,
    CHUNK_TIMEOUT_MS = 30 * 60 * 1000, /* A whole filter may be read or stored before the reply. */
};

/* From --url, which may be NULL; else from TAMIS_URL; else where `tamis serve` would listen in this
 * environment, with its password. After a failure the exit status is EXIT_USAGE. */
MUST_CHECK bool locate_server(const char *url_flag, struct url *url);

/* The Redis that --from names. After a failure the exit status is EXIT_USAGE. */
MUST_CHECK bool locate_source(const char *from_flag, struct url *url);

/* Both give a connected client, which the caller destroys, or NULL. */
struct client *connect_within(const struct url *url, unsigned timeout_ms);
struct client *connect_to(const struct url *url, unsigned reply_timeout_ms);

#define URL_FLAG_HELP                                                                              \
    "  --url URL         The server: redis://[user:password@]host:port, rediss://...\n"            \
    "                    or unix://path (TAMIS_URL, else where `tamis serve` would\n"              \
    "                    listen in this environment)\n"

#endif

/* Finding the server that a subcommand is meant for. Every failure has been complained of. */
#ifndef SERVER_CLI_CONNECT_H
#define SERVER_CLI_CONNECT_H

#include "server/client/client.h"

enum { CONNECT_TIMEOUT_MS = 10 * 1000, REPLY_TIMEOUT_MS = 120 * 1000 };

/* From --url, which may be NULL; else from TAMIS_URL; else where `tamis serve` would listen in this
 * environment, with its password. After a failure the exit status is EXIT_USAGE. */
MUST_CHECK bool locate_server(const char *url_flag, struct url *url);

/* The Redis that --from names. After a failure the exit status is EXIT_USAGE. */
MUST_CHECK bool locate_source(const char *from_flag, struct url *url);

/* A client that waits REPLY_TIMEOUT_MS for replies, or NULL. The caller destroys it. */
struct client *connect_to(const struct url *url);

/* Whether a call on the client succeeded. Complains if not. */
MUST_CHECK bool went_well(const struct client *client, enum status status);

#define URL_FLAG_HELP                                                                              \
    "  --url URL         The server: redis://[user:password@]host:port, rediss://...\n"            \
    "                    or unix://path (TAMIS_URL, else where `tamis serve` would\n"              \
    "                    listen in this environment)\n"

#endif

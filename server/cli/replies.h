/* Reading the replies and errors that a server gives a subcommand. */
#ifndef SERVER_CLI_REPLIES_H
#define SERVER_CLI_REPLIES_H

#include "server/client/client.h"

/* The value of this name in an array of names and values, if it has that REDIS_REPLY_ type;
 * otherwise NULL. `map` may be NULL. */
const redisReply *map_field(const redisReply *map, const char *name, int type);

/* The value of a line of INFO, or no bytes. `info` may be NULL. */
struct bytes info_field(const redisReply *info, const char *name);

/* Whether the client's latest error reply begins with this code. */
bool was_told(const struct client *client, const char *code);

#endif

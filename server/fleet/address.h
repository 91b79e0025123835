/* fleet-url: a server's URL (see server/client/url.h), or Sentinels and the name of their master:
 *
 *   redis+sentinel://[[user:]password@]host[:port][,host[:port]]...]/master[/db][?parameters]
 *
 * With rediss+sentinel://, TLS is used throughout. The credentials are the master's. The Sentinels'
 * own, if they have any, are the parameters sentinel-user and sentinel-password. */
#ifndef SERVER_FLEET_ADDRESS_H
#define SERVER_FLEET_ADDRESS_H

#include <stddef.h>

#include "lib/bytes.h"
#include "server/client/url.h"

enum { MAX_SENTINELS = 9 };

struct engine_address {
    struct url server; /* With Sentinels, its host and port are theirs to give. */
    struct url sentinels[MAX_SENTINELS];
    size_t n_sentinels;
    char master_name[128];
};

/* The error never quotes the text, which may hold a password. */
MUST_CHECK bool engine_address_parse(const char *text, struct engine_address *address,
                                     struct error *error);

/* A server that a Sentinel or a cluster has named. All zero, it is the server in fleet-url. */
struct endpoint {
    char host[sizeof((struct url *)NULL)->host];
    uint16_t port;
};

/* Fails, and changes nothing, if the host is too long or the port is not one. An empty host stands
 * for that in fleet-url. */
MUST_CHECK bool endpoint_set(struct endpoint *endpoint, struct bytes host, uint64_t port);
bool endpoint_equal(const struct endpoint *a, const struct endpoint *b);

/* How to reach that server, with the credentials and the TLS settings of fleet-url. */
struct url engine_address_url(const struct engine_address *address,
                              const struct endpoint *endpoint);

#endif

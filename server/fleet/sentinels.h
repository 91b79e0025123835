/* Asking Sentinels which server is the master. */
#ifndef SERVER_FLEET_SENTINELS_H
#define SERVER_FLEET_SENTINELS_H

#include "server/client/client.h"
#include "server/fleet/address.h"
#include "server/util/error.h"

/* Asks each through `client`, and believes the one that knows of the latest failover. Fails with
 * STATUS_CANCELLED, or with STATUS_IO if none can tell or the master is about to change. */
MUST_CHECK bool sentinels_find_master(const struct engine_address *address, struct client *client,
                                      struct url *master, struct error *error);

#endif

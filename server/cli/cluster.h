/* Which primary of a Redis Cluster holds each hash slot.
 *
 * The map is learnt by asking for the TYPE of one absent key in each slot, which a node either
 * answers or redirects. Unlike CLUSTER SLOTS, that is open to a user with only +@read, and it also
 * shows a slot that is being migrated. Every failure but an interrupt has been complained of. */
#ifndef SERVER_CLI_CLUSTER_H
#define SERVER_CLI_CLUSTER_H

#include "server/client/client.h"

struct cluster;

/* Asks the node at `url`, to which `client` is connected; it may be a replica. The keys asked for
 * begin as `pattern` does, for a user who may read only those. Returns NULL unless every slot is
 * served and at rest. The caller frees the result. */
struct cluster *cluster_discover(struct client *client, const struct url *url, const char *pattern);

/* The primaries that hold slots. Each URL has the scheme and the credentials of the first node's.
 */
size_t cluster_size(const struct cluster *cluster);
struct url cluster_url(const struct cluster *cluster, size_t primary);

/* Whether this primary, to which `client` is connected, still holds all of its slots and migrates
 * none. If that is so before and after a scan of it, the scan has seen those slots' keys. */
MUST_CHECK bool cluster_confirm(const struct cluster *cluster, size_t primary,
                                struct client *client);

#endif

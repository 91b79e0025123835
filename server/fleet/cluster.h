/* What a node needs to know of a Redis Cluster: its redirections, and which other nodes to ask when
 * the master is gone. All of a fleet's keys are in one slot. */
#ifndef SERVER_FLEET_CLUSTER_H
#define SERVER_FLEET_CLUSTER_H

#include <hiredis/hiredis.h>
#include <pthread.h>

#include "server/fleet/address.h"

enum redirection {
    REDIRECTION_NONE,
    REDIRECTION_MOVED, /* Another node serves the slot. */
    /* ASK or TRYAGAIN: the slot's keys are split between two nodes. A script needs them all, so the
     * caller waits for the MOVED that follows. */
    REDIRECTION_MIGRATING,
    REDIRECTION_DOWN, /* CLUSTERDOWN: a failover is needed or under way. */
};

/* Classifies an error reply from `node`. For REDIRECTION_MOVED, sets `node` to the slot's owner. */
enum redirection cluster_redirection(const char *reply, struct endpoint *node);

enum { MAX_CLUSTER_NODES = 16 };

/* Initialise the mutex, and leave the rest zero. Any thread may call these. */
struct cluster {
    pthread_mutex_t mutex;
    struct endpoint nodes[MAX_CLUSTER_NODES];
    size_t n_nodes;
    size_t n_asked;
    uint64_t refreshed_ms; /* On the steady clock; 0 for never. */
};

bool cluster_is_known(struct cluster *cluster);
bool cluster_needs_refresh(struct cluster *cluster);

/* Takes the nodes from the reply of `source` to CLUSTER SLOTS. */
void cluster_refresh(struct cluster *cluster, const redisReply *slots,
                     const struct endpoint *source);

/* Gives each known node in turn, and the one that fleet-url names, but passes over `failed`. */
struct endpoint cluster_next_node(struct cluster *cluster, const struct endpoint *failed);

#endif

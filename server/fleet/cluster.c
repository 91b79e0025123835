#include "server/fleet/cluster.h"

#include "server/util/clock.h"
#include "server/util/numbers.h"

enum { REFRESH_INTERVAL_MS = 10000 };

static bool has_code(const char *reply, const char *code)
{
    return bytes_equal((struct bytes){reply, strcspn(reply, " ")}, bytes_of(code));
}

/* An empty host stands for that of the node which replied, and "?" for one that is not known. */
static bool locate(struct endpoint *node, struct bytes host, uint64_t port)
{
    const struct endpoint source = *node;
    return !bytes_is(host, "?") &&
           endpoint_set(node, host.size > 0 ? host : bytes_of(source.host), port);
}

/* The reply is like "MOVED 3999 10.0.0.2:6379". An IPv6 address has no brackets. */
static bool parse_moved(const char *reply, struct endpoint *node)
{
    const char *const space = strrchr(reply, ' ');
    const char *const colon = space != NULL ? strrchr(space, ':') : NULL;
    uint64_t port = 0;
    return colon != NULL && parse_u64(bytes_of(colon + 1), &port) &&
           locate(node, (struct bytes){space + 1, (size_t)(colon - space - 1)}, port);
}

enum redirection cluster_redirection(const char *reply, struct endpoint *node)
{
    if (has_code(reply, "MOVED") && parse_moved(reply, node))
        return REDIRECTION_MOVED;
    if (has_code(reply, "ASK") || has_code(reply, "TRYAGAIN"))
        return REDIRECTION_MIGRATING;
    return has_code(reply, "CLUSTERDOWN") ? REDIRECTION_DOWN : REDIRECTION_NONE;
}

static uint64_t refreshed_ms(struct cluster *cluster)
{
    pthread_mutex_lock(&cluster->mutex);
    const uint64_t time_ms = cluster->refreshed_ms;
    pthread_mutex_unlock(&cluster->mutex);
    return time_ms;
}

bool cluster_is_known(struct cluster *cluster)
{
    return refreshed_ms(cluster) != 0;
}

bool cluster_needs_refresh(struct cluster *cluster)
{
    const uint64_t time_ms = refreshed_ms(cluster);
    return time_ms == 0 || clock_steady_ms() - time_ms >= REFRESH_INTERVAL_MS;
}

/* A node is [host or nil, port, ...]. */
static void add_node(struct cluster *cluster, const redisReply *entry, struct endpoint node)
{
    if (entry->elements < 2 || cluster->n_nodes == MAX_CLUSTER_NODES)
        return;
    const redisReply *const host = entry->element[0];
    if (!locate(&node, bytes_of(host->type == REDIS_REPLY_STRING ? host->str : ""),
                (uint64_t)entry->element[1]->integer))
        return;
    for (size_t i = 0; i < cluster->n_nodes; i++) {
        if (endpoint_equal(&cluster->nodes[i], &node))
            return;
    }
    cluster->nodes[cluster->n_nodes++] = node;
}

/* The reply is [[first slot, last slot, master, replica...]...]. */
void cluster_refresh(struct cluster *cluster, const redisReply *slots,
                     const struct endpoint *source)
{
    pthread_mutex_lock(&cluster->mutex);
    cluster->n_nodes = 0;
    for (size_t i = 0; i < slots->elements; i++) {
        for (size_t j = 2; j < slots->element[i]->elements; j++)
            add_node(cluster, slots->element[i]->element[j], *source);
    }
    cluster->refreshed_ms = clock_steady_ms();
    pthread_mutex_unlock(&cluster->mutex);
}

struct endpoint cluster_next_node(struct cluster *cluster, const struct endpoint *failed)
{
    struct endpoint node = *failed;
    pthread_mutex_lock(&cluster->mutex);
    for (size_t n_tries = 0; n_tries < 2 && endpoint_equal(&node, failed); n_tries++) {
        const size_t index = cluster->n_asked++ % (cluster->n_nodes + 1);
        node = index < cluster->n_nodes ? cluster->nodes[index] : (struct endpoint){0};
    }
    pthread_mutex_unlock(&cluster->mutex);
    return node;
}

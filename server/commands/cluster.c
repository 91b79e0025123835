/* With cluster-compat, the server describes itself as a Redis Cluster of one node that holds every
 * slot. It never redirects, so the keys of a command may be of any slots. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/hash.h"
#include "server/commands/call.h"
#include "server/commands/clients.h"
#include "server/commands/groups.h"
#include "server/config/settings.h"

enum { N_SLOTS = 16384 };

struct node {
    char host[MAX_HOST_SIZE + 1];
    uint64_t port;
    bool is_tls;
    char id[41];
};

/* The node as this client can reach it. The id follows from the address, so that it is the same
 * after a restart, and for all the nodes of a fleet that share one announced address. */
static struct node describe_node(const struct call *call)
{
    const struct settings *const settings = call->services->settings;
    struct node node = {"127.0.0.1", settings->port}; /* For a client on the Unix socket. */
    const char *const local = call->session->local_address;
    const char *const colon = strrchr(local, ':');
    if (colon != NULL) {
        const int n_brackets = local[0] == '[';
        snprintf(node.host, sizeof node.host, "%.*s", (int)(colon - local) - 2 * n_brackets,
                 local + n_brackets);
        node.port = strtoull(colon + 1, NULL, 10);
        node.is_tls = node.port == settings->tls_port;
    }
    if (settings->cluster_announce_ip[0] != '\0')
        snprintf(node.host, sizeof node.host, "%s", settings->cluster_announce_ip);
    const uint64_t announced_port =
        node.is_tls ? settings->cluster_announce_tls_port : settings->cluster_announce_port;
    if (announced_port != 0)
        node.port = announced_port;
    for (uint64_t i = 0; i < sizeof node.id / 8; i++)
        snprintf(node.id + 8 * i, 9, "%08" PRIx32,
                 (uint32_t)hash_bytes(node.port << 8 | i, node.host, strlen(node.host)));
    return node;
}

static void slots(const struct call *call, const struct node *node)
{
    struct reply *const reply = call->reply;
    reply_array(reply, 1);
    reply_array(reply, 3);
    reply_count(reply, 0);
    reply_count(reply, N_SLOTS - 1);
    reply_array(reply, 4);
    reply_text(reply, node->host);
    reply_count(reply, node->port);
    reply_text(reply, node->id);
    reply_map(reply, 0); /* Other names of the node. */
}

static void shards(const struct call *call, const struct node *node)
{
    struct reply *const reply = call->reply;
    reply_array(reply, 1);
    reply_map(reply, 2);
    reply_text(reply, "slots");
    reply_array(reply, 2);
    reply_count(reply, 0);
    reply_count(reply, N_SLOTS - 1);
    reply_text(reply, "nodes");
    reply_array(reply, 1);
    reply_map(reply, 7);
    reply_text(reply, "id");
    reply_text(reply, node->id);
    reply_text(reply, node->is_tls ? "tls-port" : "port");
    reply_count(reply, node->port);
    reply_text(reply, "ip");
    reply_text(reply, node->host);
    reply_text(reply, "endpoint");
    reply_text(reply, node->host);
    reply_text(reply, "role");
    reply_text(reply, "master");
    reply_text(reply, "replication-offset");
    reply_count(reply, 0);
    reply_text(reply, "health");
    reply_text(reply, "online");
}

/* The port after the @ is that of the bus between nodes, and there is none. */
static void nodes(const struct call *call, const struct node *node)
{
    struct buffer text = {0};
    buffer_printf(&text, "%s %s:%" PRIu64 "@0 myself,master - 0 0 1 connected 0-%d\n", node->id,
                  node->host, node->port, N_SLOTS - 1);
    call_conclude_with_text(call, &text);
}

/* ioredis waits for the state "ok" before it sends any command. */
static void info(const struct call *call, const struct node *node)
{
    (void)node;
    struct buffer text = {0};
    buffer_printf(&text,
                  "cluster_state:%s\r\ncluster_slots_assigned:%d\r\ncluster_slots_ok:%d\r\n"
                  "cluster_slots_pfail:0\r\ncluster_slots_fail:0\r\ncluster_known_nodes:1\r\n"
                  "cluster_size:1\r\ncluster_current_epoch:1\r\ncluster_my_epoch:1\r\n",
                  call->actor->readiness == READINESS_LOADING ? "fail" : "ok", N_SLOTS, N_SLOTS);
    call_conclude_with_text(call, &text);
}

static void my_id(const struct call *call, const struct node *node)
{
    reply_text(call->reply, node->id);
}

/* What lies between the first { and the next }, unless that is empty; or else the whole key. */
static struct bytes hash_tag(struct bytes key)
{
    const char *const open = memchr(key.data, '{', key.size);
    const char *const close =
        open != NULL ? memchr(open, '}', key.size - (size_t)(open - key.data)) : NULL;
    return close != NULL && close > open + 1 ? (struct bytes){open + 1, (size_t)(close - open) - 1}
                                             : key;
}

/* The cluster specification takes the XMODEM variant of CRC-16. */
static void key_slot(const struct call *call, const struct node *node)
{
    (void)node;
    const struct bytes tag = hash_tag(call->args[2]);
    unsigned crc = 0;
    keyspace_leave(call->actor); /* The argument may be long. */
    for (size_t i = 0; i < tag.size; i++) {
        crc ^= (unsigned)(unsigned char)tag.data[i] << 8;
        for (int bit = 0; bit < 8; bit++)
            crc = crc << 1 ^ (crc & 0x8000 ? 0x1021 : 0);
    }
    keyspace_enter(call->actor);
    reply_count(call->reply, crc % N_SLOTS);
}

static void acknowledge(const struct call *call, const struct node *node)
{
    (void)node;
    reply_ok(call->reply);
}

struct answer {
    void (*give)(const struct call *call, const struct node *node);
};

/* Some clients try CLUSTER first, and take this error to mean that the server stands alone. */
static void answer(const struct call *call)
{
    if (!call->services->settings->cluster_compat) {
        reply_error(call->reply, "ERR This instance has cluster support disabled");
        return;
    }
    const struct answer *const how = call_variant(call);
    const struct node node = describe_node(call);
    how->give(call, &node);
}

#define ANSWER(give)                                                                               \
    COMMAND_NO_DATA, .handler = answer, .variant = &(const struct answer)                          \
    {                                                                                              \
        give                                                                                       \
    }

static const struct command commands[] = {
    {"CLUSTER", "", "Commands for cluster clients.", .min_args = 2},
    {"CLUSTER SLOTS", "", "Gives every slot to this server.", 2, 2, ANSWER(slots)},
    {"CLUSTER SHARDS", "", "Describes this server as the only shard.", 2, 2, ANSWER(shards)},
    {"CLUSTER NODES", "", "Describes this server as the only node.", 2, 2, ANSWER(nodes)},
    {"CLUSTER INFO", "", "Reports the state of the cluster of one.", 2, 2, ANSWER(info)},
    {"CLUSTER MYID", "", "Tells this node's id.", 2, 2, ANSWER(my_id)},
    {"CLUSTER KEYSLOT", "key", "Tells a key's slot.", 3, 3, ANSWER(key_slot)},
    {"READONLY", "", "Does nothing, as there are no replicas.", 1, 1, ANSWER(acknowledge)},
    {"READWRITE", "", "Does nothing, as there are no replicas.", 1, 1, ANSWER(acknowledge)},
};

const struct command_group cluster_commands = {"cluster", commands, COUNT_OF(commands)};

#include "server/cli/cluster.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/cli/interrupt.h"
#include "server/cli/messages.h"
#include "server/cli/replies.h"
#include "server/util/numbers.h"

enum { N_SLOTS = 16384, MAX_PREFIX_SIZE = 256 };

/* A probe is a key made of the cluster's prefix and a number. */
#define PROBE_WORD "tamis-probe-"
#define PROBE_NUMBER "%06" PRIu32

struct address {
    char host[sizeof((struct url *)0)->host];
    uint16_t port; /* 0 stands for the first node, at the URL that the user gave. */
};

struct cluster {
    struct url first;
    char prefix[MAX_PREFIX_SIZE + sizeof PROBE_WORD];
    uint32_t probe_of[N_SLOTS]; /* Numbers start at 1. */
    uint16_t primary_of[N_SLOTS];
    size_t n_primaries;
    struct address primaries[N_SLOTS]; /* Only the pages in use become resident. */
};

/* Continues a CRC-16/XMODEM, whose low 14 bits are the slot of a key that has no hash tag. */
static uint16_t crc16(uint16_t crc, const char *text)
{
    for (; *text != '\0'; text++) {
        crc ^= (uint16_t)((uint8_t)*text << 8);
        for (int bit = 0; bit < 8; bit++)
            crc = (uint16_t)(crc << 1 ^ (crc & 0x8000 ? 0x1021 : 0));
    }
    return crc;
}

/* The numbers of six digits reach every slot. A CRC is linear, so that holds after any prefix. */
static void choose_probes(struct cluster *cluster, const char *pattern)
{
    const size_t literal_size = min_u64(strcspn(pattern, "*?[\\{"), MAX_PREFIX_SIZE);
    snprintf(cluster->prefix, sizeof cluster->prefix, "%.*s" PROBE_WORD, (int)literal_size,
             pattern);
    const uint16_t prefix_crc = crc16(0, cluster->prefix);
    for (uint32_t number = 1, n_chosen = 0; n_chosen < N_SLOTS; number++) {
        char digits[16];
        snprintf(digits, sizeof digits, PROBE_NUMBER, number);
        uint32_t *const probe = &cluster->probe_of[crc16(prefix_crc, digits) % N_SLOTS];
        if (*probe == 0) {
            *probe = number;
            n_chosen++;
        }
    }
}

static void send_probe(const struct cluster *cluster, struct client *client, size_t slot)
{
    client_appendf(client, "TYPE %s" PROBE_NUMBER, cluster->prefix, cluster->probe_of[slot]);
}

/* Complains of a probe that failed, and is false. */
static bool fail_probe(const struct client *client, const struct error *error)
{
    if (interrupted())
        return false;
    const bool is_moving = was_told(client, "ASK ") || was_told(client, "MOVED ");
    return COMPLAIN(is_moving
                        ? "the cluster's slots are moving, so keys could be missed; try again "
                          "once they are at rest (%s)"
                        : "cannot find every primary of the cluster, which takes TYPE on a key "
                          "of each slot (%s)",
                    error->text);
}

/* Reads "MOVED slot host:port". An IPv6 address has no brackets, and an empty host is the host
 * that was asked. */
static bool read_redirection(const struct cluster *cluster, const char *reply,
                             struct address *address)
{
    const char *const host = strrchr(reply, ' ') + 1;
    const char *const colon = strrchr(host, ':');
    uint64_t port = 0;
    if (colon == NULL || (size_t)(colon - host) >= sizeof address->host ||
        !parse_u64(bytes_of(colon + 1), &port) || port == 0 || port > UINT16_MAX)
        return false;
    address->port = (uint16_t)port;
    if (colon > host)
        memcpy(address->host, host, (size_t)(colon - host));
    else
        memcpy(address->host, cluster->first.host, sizeof address->host);
    return true;
}

static uint16_t find_or_add_primary(struct cluster *cluster, const struct address *address)
{
    size_t i = 0;
    while (i < cluster->n_primaries && (cluster->primaries[i].port != address->port ||
                                        strcmp(cluster->primaries[i].host, address->host) != 0))
        i++;
    if (i == cluster->n_primaries)
        cluster->primaries[cluster->n_primaries++] = *address;
    return (uint16_t)i;
}

static bool map_slots(struct cluster *cluster, struct client *client)
{
    for (size_t slot = 0; slot < N_SLOTS; slot++)
        send_probe(cluster, client, slot);
    for (size_t slot = 0; slot < N_SLOTS; slot++) {
        struct address address = {0};
        struct error error;
        const bool is_redirected = !client_expect(client, REDIS_REPLY_STATUS, NULL, &error);
        if (is_redirected && !was_told(client, "MOVED "))
            return fail_probe(client, &error);
        if (is_redirected && !read_redirection(cluster, client_refusal(client), &address))
            return COMPLAIN("cannot follow the cluster's redirection (%s)", error.text);
        cluster->primary_of[slot] = find_or_add_primary(cluster, &address);
    }
    return true;
}

struct cluster *cluster_discover(struct client *client, const struct url *url, const char *pattern)
{
    struct cluster *const cluster = calloc(1, sizeof *cluster);
    if (cluster == NULL) {
        complain("%s", status_text(STATUS_NOMEM));
        return NULL;
    }
    cluster->first = *url;
    choose_probes(cluster, pattern);
    if (map_slots(cluster, client))
        return cluster;
    free(cluster);
    return NULL;
}

size_t cluster_size(const struct cluster *cluster)
{
    return cluster->n_primaries;
}

struct url cluster_url(const struct cluster *cluster, size_t primary)
{
    const struct address *const address = &cluster->primaries[primary];
    struct url url = cluster->first;
    if (address->port != 0) {
        url.scheme = url.scheme == URL_TLS ? URL_TLS : URL_TCP;
        memcpy(url.host, address->host, sizeof url.host);
        url.port = address->port;
    }
    return url;
}

bool cluster_confirm(const struct cluster *cluster, size_t primary, struct client *client)
{
    size_t n_sent = 0;
    for (size_t slot = 0; slot < N_SLOTS; slot++) {
        if (cluster->primary_of[slot] == primary) {
            send_probe(cluster, client, slot);
            n_sent++;
        }
    }
    for (size_t i = 0; i < n_sent; i++) {
        struct error error;
        if (!client_expect(client, REDIS_REPLY_STATUS, NULL, &error))
            return fail_probe(client, &error);
    }
    return true;
}

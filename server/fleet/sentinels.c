#include "server/fleet/sentinels.h"

#include <stdio.h>

#include "server/util/numbers.h"

/* Short, since one that is down must not hold up the answer of the rest. */
enum { TIMEOUT_MS = 1000 };

struct opinion {
    char host[sizeof((struct url *)NULL)->host];
    uint64_t port;
    uint64_t epoch;
    bool is_choosing; /* It has begun a failover, and does not name the new master yet. */
};

static const char *text_at(const redisReply *array, size_t index)
{
    return index < array->elements && array->element[index]->type == REDIS_REPLY_STRING
               ? array->element[index]->str
               : "";
}

static const char *field(const redisReply *pairs, const char *name)
{
    for (size_t i = 0; i < pairs->elements; i += 2) {
        if (strcmp(text_at(pairs, i), name) == 0)
            return text_at(pairs, i + 1);
    }
    return "";
}

/* `about` describes the old master until a failover ends; `place` is the new one's from the moment
 * it is promoted. */
static bool interpret(const redisReply *about, const redisReply *place, struct opinion *opinion)
{
    snprintf(opinion->host, sizeof opinion->host, "%s", text_at(place, 0));
    opinion->is_choosing = strstr(field(about, "flags"), "failover_in_progress") != NULL &&
                           strcmp(field(about, "ip"), text_at(place, 0)) == 0 &&
                           strcmp(field(about, "port"), text_at(place, 1)) == 0;
    return parse_u64(bytes_of(text_at(place, 1)), &opinion->port) && opinion->port <= UINT16_MAX &&
           parse_u64(bytes_of(field(about, "config-epoch")), &opinion->epoch);
}

static bool ask(struct client *client, const struct url *sentinel, const char *name,
                struct opinion *opinion, struct error *error)
{
    redisReply *about = NULL;
    redisReply *place = NULL;
    const bool answered =
        client_connect(client, sentinel, TIMEOUT_MS, error) &&
        client_call(client, REDIS_REPLY_ARRAY, &about, error, "SENTINEL MASTER %s", name) &&
        client_call(client, REDIS_REPLY_ARRAY, &place, error, "SENTINEL GET-MASTER-ADDR-BY-NAME %s",
                    name);
    const bool ok =
        answered ? interpret(about, place, opinion) ||
                       FAIL(error, "%s does not answer as a Sentinel", url_label(sentinel).text)
                 : FAIL_WHILE(error, "no Sentinel names the master %s", name);
    freeReplyObject(about);
    freeReplyObject(place);
    return ok;
}

bool sentinels_find_master(const struct engine_address *address, struct client *client,
                           struct url *master, struct error *error)
{
    struct opinion best = {0};
    for (size_t i = 0; i < address->n_sentinels; i++) {
        struct opinion opinion = {0};
        const bool answered =
            ask(client, &address->sentinels[i], address->master_name, &opinion, error);
        if (!answered && error->status == STATUS_CANCELLED)
            return false;
        if (answered && (best.port == 0 || opinion.epoch > best.epoch ||
                         (opinion.epoch == best.epoch && opinion.is_choosing)))
            best = opinion;
    }
    if (best.is_choosing)
        return FAIL_AS(error, STATUS_IO, "the Sentinels are choosing a new master for %s",
                       address->master_name);
    if (best.port == 0)
        return FAIL_AS(error, STATUS_IO, "%s", error->text);
    *master = address->server;
    memcpy(master->host, best.host, sizeof master->host);
    master->port = (uint16_t)best.port;
    return true;
}

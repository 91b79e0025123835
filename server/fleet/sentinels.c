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

static enum status ask(struct client *client, const struct url *sentinel, const char *name,
                       struct opinion *opinion, struct problem *problem)
{
    redisReply *about = NULL;
    redisReply *place = NULL;
    enum status status = client_connect(client, sentinel, TIMEOUT_MS);
    if (status == STATUS_OK)
        status = client_call(client, REDIS_REPLY_ARRAY, &about, "SENTINEL MASTER %s", name);
    if (status == STATUS_OK)
        status = client_call(client, REDIS_REPLY_ARRAY, &place,
                             "SENTINEL GET-MASTER-ADDR-BY-NAME %s", name);
    if (status != STATUS_OK) {
        problem_set(problem, "no Sentinel names the master %s: %s", name, client_error(client));
    } else if (!interpret(about, place, opinion)) {
        problem_set(problem, "%s does not answer as a Sentinel", url_label(sentinel).text);
        status = STATUS_FOREIGN;
    }
    freeReplyObject(about);
    freeReplyObject(place);
    return status;
}

enum status sentinels_find_master(const struct engine_address *address, struct client *client,
                                  struct url *master, struct problem *problem)
{
    struct opinion best = {0};
    for (size_t i = 0; i < address->n_sentinels; i++) {
        struct opinion opinion = {0};
        const enum status status =
            ask(client, &address->sentinels[i], address->master_name, &opinion, problem);
        if (status == STATUS_CANCELLED)
            return status;
        if (status == STATUS_OK && (best.port == 0 || opinion.epoch > best.epoch ||
                                    (opinion.epoch == best.epoch && opinion.is_choosing)))
            best = opinion;
    }
    if (best.is_choosing)
        problem_set(problem, "the Sentinels are choosing a new master for %s",
                    address->master_name);
    if (best.port == 0 || best.is_choosing)
        return STATUS_IO;
    *master = address->server;
    memcpy(master->host, best.host, sizeof master->host);
    master->port = (uint16_t)best.port;
    return STATUS_OK;
}

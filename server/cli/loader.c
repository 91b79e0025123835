#include "server/cli/loader.h"

#include "server/cli/connect.h"
#include "server/cli/interrupt.h"
#include "server/cli/messages.h"
#include "server/util/clock.h"
#include "server/util/log.h"

enum {
    IDLE_MS = 900, /* The server's `timeout` is at least a second. */
    UNDO_TIMEOUT_MS = 3000,
};

bool loader_send(struct loader *loader, const struct bytes *head, size_t n_head)
{
    client_begin(loader->client, n_head + loader->batch.n_items);
    client_arguments(loader->client, head, n_head);
    client_arguments(loader->client, loader->batch.items, loader->batch.n_items);
    loader->last_sent_ms = clock_steady_ms();
    return may_go_on(loader->client, client_flush(loader->client));
}

bool loader_has_idled(const struct loader *loader)
{
    return clock_steady_ms() - loader->last_sent_ms >= IDLE_MS;
}

bool loader_reconnect(struct loader *loader)
{
    const enum status status = client_connect(loader->client, &loader->url, CONNECT_TIMEOUT_MS);
    client_set_timeout(loader->client, REPLY_TIMEOUT_MS);
    loader->last_sent_ms = clock_steady_ms();
    return may_go_on(loader->client, status);
}

bool loader_was_told(const struct loader *loader, const char *code)
{
    return strncmp(client_cause(loader->client), code, strlen(code)) == 0;
}

static const redisReply *field_of(const redisReply *map, const char *name, int type)
{
    for (size_t i = 0; map != NULL && i + 1 < map->elements; i += 2) {
        const redisReply *const label = map->element[i];
        if (bytes_is((struct bytes){label->str, label->len}, name) &&
            map->element[i + 1]->type == type)
            return map->element[i + 1];
    }
    return NULL;
}

bool loader_find(struct loader *loader, bool *exists)
{
    struct client *const client = loader->client;
    redisReply *info = NULL;
    loader->last_sent_ms = clock_steady_ms();
    const enum status status =
        client_call(client, REDIS_REPLY_ARRAY, &info, "FILTER.INFO %s", loader->key);
    *exists = status == STATUS_OK;
    if (status == STATUS_DECLINED && loader_was_told(loader, "NOFILTER"))
        return true;

    const char *const wanted = recipe_type_names[loader->recipe.type];
    const redisReply *const type = field_of(info, "type", REDIS_REPLY_STRING);
    const bool fits =
        may_go_on(client, status) &&
        (type == NULL || strcmp(type->str, wanted) == 0 ||
         COMPLAIN("%s holds a filter of type %s, not %s: say --type %s, or delete it",
                  printable(bytes_of(loader->key)).text, type->str, wanted, type->str));
    freeReplyObject(info);
    return fits;
}

bool loader_undo(const struct loader *loader, const struct bytes *argv, size_t argc)
{
    struct client *const client = client_create();
    redisReply *reply = NULL;
    bool undone = false;
    if (client != NULL && client_connect(client, &loader->url, UNDO_TIMEOUT_MS) == STATUS_OK) {
        client_append(client, argv, argc);
        undone =
            client_expect(client, REDIS_REPLY_INTEGER, &reply) == STATUS_OK && reply->integer == 1;
    }
    freeReplyObject(reply);
    client_destroy(client);
    return undone;
}

void loader_conclude(const struct loader *loader, const char *verb, uint64_t n_items,
                     const char *preposition)
{
    /* The load has succeeded, even if its key is gone again before this can ask. */
    redisReply *info = NULL;
    const bool described = client_call(loader->client, REDIS_REPLY_ARRAY, &info, "FILTER.INFO %s",
                                       loader->key) == STATUS_OK;
    const redisReply *const size = described ? field_of(info, "bytes", REDIS_REPLY_INTEGER) : NULL;
    tell("%s, %s %s %s %s (%s, %s).", feed_summary(&loader->feed).text, verb,
         amount_of(n_items, "item").text, preposition, printable(bytes_of(loader->key)).text,
         recipe_type_names[loader->recipe.type],
         size != NULL ? amount_of_bytes((uint64_t)size->integer).text : "size unknown");
    freeReplyObject(info);
}

#include "server/cli/loader.h"

#include "server/cli/connect.h"
#include "server/cli/interrupt.h"
#include "server/cli/messages.h"
#include "server/cli/replies.h"
#include "server/util/clock.h"
#include "server/util/log.h"
#include "server/util/numbers.h"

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
    struct error error;
    return may_go_on(client_flush(loader->client, &error), &error);
}

bool loader_has_idled(const struct loader *loader)
{
    return clock_steady_ms() - loader->last_sent_ms >= IDLE_MS;
}

bool loader_reconnect(struct loader *loader)
{
    struct error error;
    const bool ok = client_connect(loader->client, &loader->url, CONNECT_TIMEOUT_MS, &error);
    client_set_timeout(loader->client, REPLY_TIMEOUT_MS);
    loader->last_sent_ms = clock_steady_ms();
    return may_go_on(ok, &error);
}

/* A Bloom or Cuckoo filter keeps the error rate and capacity that it has. */
static bool check_parameters(const struct loader *loader, const redisReply *info)
{
    const struct recipe *const recipe = &loader->recipe;
    const redisReply *const rate = map_field(info, "error_rate", REDIS_REPLY_STRING);
    const redisReply *const capacity = map_field(info, "capacity", REDIS_REPLY_INTEGER);
    double error_rate = 0;
    if (rate == NULL || capacity == NULL || !parse_double(bytes_of(rate->str), &error_rate))
        return COMPLAIN("the reply to FILTER.INFO has no error rate and capacity");

    /* The server gives 15 digits, so a rate that was asked for with more comes back rounded. */
    const bool errs_more = recipe->error_rate > 0 && error_rate > recipe->error_rate * (1 + 1e-14);
    const bool is_smaller = (uint64_t)capacity->integer < recipe->capacity;
    return (!errs_more && !is_smaller) ||
           COMPLAIN("%s exists with an error rate of %s and a capacity of %s, so %s cannot be "
                    "honoured; load under a new name, or add to this filter as it is",
                    printable(bytes_of(loader->key)).text, rate->str,
                    amount_of((uint64_t)capacity->integer, NULL).text,
                    !is_smaller ? "--error"
                    : errs_more ? "--error and --capacity"
                                : "--capacity");
}

bool loader_find(struct loader *loader, bool *exists)
{
    struct client *const client = loader->client;
    redisReply *info = NULL;
    loader->last_sent_ms = clock_steady_ms();
    struct error error;
    const bool ok =
        client_call(client, REDIS_REPLY_ARRAY, &info, &error, "FILTER.INFO %s", loader->key);
    *exists = ok;
    if (was_told(client, "NOFILTER"))
        return true;

    const char *const wanted = recipe_type_names[loader->recipe.type];
    const redisReply *const type = map_field(info, "type", REDIS_REPLY_STRING);
    const bool fits =
        may_go_on(ok, &error) &&
        (type == NULL || strcmp(type->str, wanted) == 0 ||
         COMPLAIN("%s holds a filter of type %s, not %s: say --type %s, or delete it",
                  printable(bytes_of(loader->key)).text, type->str, wanted, type->str)) &&
        (loader->recipe.type == TYPE_XOR || check_parameters(loader, info));
    freeReplyObject(info);
    return fits;
}

bool loader_undo(const struct loader *loader, const struct bytes *argv, size_t argc)
{
    struct client *const client = client_create();
    struct error error;
    long long answer = 0;
    bool ok = client != NULL && client_connect(client, &loader->url, UNDO_TIMEOUT_MS, &error);
    if (ok) {
        client_append(client, argv, argc);
        ok = client_expect_integer(client, &answer, &error);
    }
    client_destroy(client);
    return ok && answer == 1;
}

void loader_summarize(const struct loader *loader, const char *verb, uint64_t n_items,
                      const char *preposition)
{
    /* The load has succeeded, even if its key is gone again before this can ask. */
    redisReply *info = NULL;
    const bool described = client_call(loader->client, REDIS_REPLY_ARRAY, &info, &(struct error){0},
                                       "FILTER.INFO %s", loader->key);
    const redisReply *const size = described ? map_field(info, "bytes", REDIS_REPLY_INTEGER) : NULL;
    tell("%s, %s %s %s %s (%s, %s).", feed_summary(&loader->feed).text, verb,
         amount_of(n_items, "item").text, preposition, printable(bytes_of(loader->key)).text,
         recipe_type_names[loader->recipe.type],
         size != NULL ? amount_of_bytes((uint64_t)size->integer).text : "size unknown");
    freeReplyObject(info);
}

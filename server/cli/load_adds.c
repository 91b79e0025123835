/* `tamis load` of a Bloom or Cuckoo filter. Adds cannot be taken back, so none is sent until the
 * source has been read to a good end. A new filter is filled under another name, which expires
 * should this process die, and is then renamed: half filled, it would say "no" wrongly. */
#include <inttypes.h>
#include <stdio.h>

#include "server/cli/interrupt.h"
#include "server/cli/loader.h"
#include "server/cli/messages.h"
#include "server/util/log.h"

/* A draft lives ten minutes, and longer for a list that a very slow server would need it for. */
enum { DRAFT_LIFE_S = 600, SLOWEST_ITEMS_PER_S = 10000 };

struct adds {
    struct loader *loader;
    bool is_cuckoo;
    FILE *spill;
    uint64_t n_batches;
    uint64_t n_needed; /* What a new filter needs room for. */

    uint64_t n_added;  /* In the latest pass over the spill file, as is the next. */
    char refusal[200]; /* Why the first item that was refused was. */
};

/* `hash_list` is NULL unless repeats are to be told apart. */
static bool spill_all(struct adds *adds, struct hash_list *hash_list)
{
    struct loader *const loader = adds->loader;
    const struct batch *const batch = &loader->batch;
    while (batch_fill(&loader->batch, &loader->feed)) {
        if (batch->n_items == 0)
            return true;
        adds->n_batches++;
        if (!spill_write(adds->spill, batch) ||
            (hash_list != NULL && !hash_list_items(hash_list, 0, batch->items, batch->n_items)))
            return false;
    }
    return false;
}

/* A repeat takes no room in a Bloom filter. In a Cuckoo filter it is an add like any other, which
 * a delete of its own will take back. */
static bool read_source(struct adds *adds, bool is_new)
{
    const bool counts_distinct = is_new && !adds->is_cuckoo;
    struct hash_list *const hash_list = counts_distinct ? hash_list_create(NULL) : NULL;
    if (counts_distinct && hash_list == NULL)
        return COMPLAIN("%s", status_text(STATUS_NOMEM));
    bool read = feed_open(&adds->loader->feed) && spill_all(adds, hash_list);
    adds->n_needed = adds->loader->feed.n_items;
    read = read && (hash_list == NULL || hash_list_count_distinct(hash_list, &adds->n_needed));
    hash_list_destroy(hash_list);
    return read;
}

static bool count_reply(struct adds *adds)
{
    struct client *const client = adds->loader->client;
    redisReply *reply = NULL;
    struct error error;
    const bool ok = client_expect(client, REDIS_REPLY_ARRAY, &reply, &error);
    for (size_t i = 0; ok && i < reply->elements; i++) {
        const redisReply *const answer = reply->element[i];
        if (answer->type == REDIS_REPLY_INTEGER && answer->integer >= 0)
            adds->n_added++;
        else if (adds->refusal[0] == '\0')
            snprintf(adds->refusal, sizeof adds->refusal, "%s",
                     answer->type == REDIS_REPLY_ERROR ? answer->str : "the filter is full");
    }
    freeReplyObject(reply);
    return may_go_on(ok, &error);
}

/* Not INSERTNX: an item that it took for present would have no entry of its own, and would vanish
 * when the item it collided with is deleted. */
static bool add_all(struct adds *adds, const char *key)
{
    struct loader *const loader = adds->loader;
    const struct bytes head[] = {bytes_of(adds->is_cuckoo ? "CF.INSERT" : "BF.INSERT"),
                                 bytes_of(key), bytes_of("NOCREATE"), bytes_of("ITEMS")};
    adds->n_added = 0;
    if (!spill_rewind(adds->spill))
        return false;
    for (uint64_t n_sent = 0, n_answered = 0;;) {
        const bool has_more = n_sent < adds->n_batches && adds->refusal[0] == '\0';
        if (has_more && n_sent - n_answered < LOADER_WINDOW) {
            if (!spill_read(adds->spill, &loader->batch) ||
                !loader_send(loader, head, COUNT_OF(head)))
                return false;
            n_sent++;
        } else if (n_answered < n_sent) {
            if (!count_reply(adds))
                return false;
            n_answered++;
            progress_show("Adding", adds->n_added, loader->feed.n_items, adds->n_added, "item");
        } else {
            return adds->n_added == loader->feed.n_items ||
                   COMPLAIN("the server refused an item: %s", adds->refusal);
        }
    }
}

/* --error, or else the server's own default. */
static bool choose_rate(const struct adds *adds, char *rate, size_t room)
{
    struct client *const client = adds->loader->client;
    if (adds->loader->recipe.error_rate > 0) {
        snprintf(rate, room, "%.17g", adds->loader->recipe.error_rate);
        return true;
    }
    redisReply *reply = NULL;
    struct error error;
    const bool ok = client_call(client, REDIS_REPLY_ARRAY, &reply, &error, "CONFIG GET %s",
                                adds->is_cuckoo ? "cf-error-rate" : "bf-error-rate");
    const bool found = ok && reply->elements == 2 && reply->element[1]->type == REDIS_REPLY_STRING;
    if (found)
        snprintf(rate, room, "%s", reply->element[1]->str);
    freeReplyObject(reply);
    return may_go_on(ok, &error) &&
           (found || COMPLAIN("the server has no default error rate: say --error"));
}

static bool reserve_draft(const struct adds *adds)
{
    const struct loader *const loader = adds->loader;
    char rate[32];
    if (!choose_rate(adds, rate, sizeof rate))
        return false;
    const uint64_t capacity = recipe_spec(&loader->recipe, adds->n_needed).capacity;
    const uint64_t life_s = DRAFT_LIFE_S + loader->feed.n_items / SLOWEST_ITEMS_PER_S;
    if (adds->is_cuckoo)
        client_appendf(loader->client, "CF.RESERVE %s %" PRIu64 " ERROR %s EX %" PRIu64,
                       loader->draft, capacity, rate, life_s);
    else
        client_appendf(loader->client, "BF.RESERVE %s %s %" PRIu64 " EX %" PRIu64, loader->draft,
                       rate, capacity, life_s);
    struct error error;
    return may_go_on(client_expect(loader->client, REDIS_REPLY_STATUS, NULL, &error), &error);
}

/* A rename carries the expiry along, and the name may turn out to be another filter's, whose
 * expiry is not ours to touch. So the draft's goes first, and a draft that stays is deleted. */
static bool rename_draft(const struct loader *loader, bool *renamed)
{
    struct client *const client = loader->client;
    client_appendf(client, "PERSIST %s", loader->draft);
    client_appendf(client, "RENAMENX %s %s", loader->draft, loader->key);
    client_appendf(client, "DEL %s", loader->draft);
    struct error error;
    long long answer = 0;
    const bool ok = client_expect(client, REDIS_REPLY_INTEGER, NULL, &error) &&
                    client_expect_integer(client, &answer, &error) &&
                    client_expect(client, REDIS_REPLY_INTEGER, NULL, &error);
    *renamed = answer == 1;
    return went_well(ok, &error);
}

static bool create(struct adds *adds, bool *created)
{
    const struct loader *const loader = adds->loader;
    const bool filled = reserve_draft(adds) && add_all(adds, loader->draft);
    if (filled && rename_draft(loader, created))
        return true;
    const struct bytes delete[] = {bytes_of("DEL"), bytes_of(loader->draft)};
    const bool deleted = loader_undo(loader, delete, COUNT_OF(delete));
    tell(deleted || !filled ? "%s was not created." : "%s was created whole, or not at all.",
         printable(bytes_of(loader->key)).text);
    return false;
}

static bool extend(struct adds *adds)
{
    const struct loader *const loader = adds->loader;
    const struct printable key = printable(bytes_of(loader->key));
    if (!add_all(adds, loader->key)) {
        tell("At least %s of the %s went into %s; the others may answer \"no\".",
             amount_of(adds->n_added, NULL).text, amount_of(loader->feed.n_items, "item").text,
             key.text);
        return false;
    }
    loader_summarize(loader, "added", adds->n_added, "to");
    return true;
}

/* Says that the key is as it was, and is false. */
static bool give_up(const struct loader *loader)
{
    tell("Nothing was added to %s.", printable(bytes_of(loader->key)).text);
    return false;
}

static bool read_and_add(struct adds *adds)
{
    struct loader *const loader = adds->loader;
    bool exists;
    if (!loader_find(loader, &exists))
        return false;
    /* The key may have come or gone while the source was read. */
    if (!read_source(adds, !exists) || (loader_has_idled(loader) && !loader_reconnect(loader)) ||
        !loader_find(loader, &exists))
        return give_up(loader);
    if (exists)
        return extend(adds);

    bool created = false;
    if (!create(adds, &created))
        return false;
    if (!created) /* Somebody else has taken the name meanwhile. */
        return loader_find(loader, &exists) ? extend(adds) : give_up(loader);
    loader_summarize(loader, "stored", adds->n_needed, "in");
    return true;
}

bool load_adds(struct loader *loader)
{
    struct adds adds = {loader, loader->recipe.type == TYPE_CUCKOO, .spill = spill_create()};
    if (adds.spill == NULL)
        return false;
    const bool loaded = read_and_add(&adds);
    fclose(adds.spill);
    return loaded;
}

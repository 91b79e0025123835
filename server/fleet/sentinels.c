#include "server/fleet/sentinels.h"

#include "server/util/clock.h"
#include "server/util/numbers.h"

enum { POLL_INTERVAL_MS = 300 };

static struct bytes text_at(const redisReply *array, size_t index)
{
    return bytes_of(index < array->elements && array->element[index]->type == REDIS_REPLY_STRING
                        ? array->element[index]->str
                        : "");
}

static struct bytes field(const redisReply *pairs, const char *name)
{
    for (size_t i = 0; i < pairs->elements; i += 2) {
        if (bytes_is(text_at(pairs, i), name))
            return text_at(pairs, i + 1);
    }
    return bytes_of("");
}

static bool parse_endpoint(struct bytes host, struct bytes port, struct endpoint *endpoint)
{
    uint64_t number = 0;
    return parse_u64(port, &number) && endpoint_set(endpoint, host, number);
}

/* `state`, the reply to SENTINEL MASTER, has the old master's address until a failover ends.
 * `address` is the new master's from the moment it is promoted, which is when the epoch rises. */
static bool interpret(const redisReply *state, const redisReply *address, struct opinion *opinion)
{
    struct endpoint monitored;
    uint64_t n_others = 0;
    if (!parse_endpoint(text_at(address, 0), text_at(address, 1), &opinion->master) ||
        !parse_endpoint(field(state, "ip"), field(state, "port"), &monitored) ||
        !parse_u64(field(state, "config-epoch"), &opinion->epoch) ||
        !parse_u64(field(state, "num-slaves"), &opinion->n_replicas) ||
        !parse_u64(field(state, "num-other-sentinels"), &n_others))
        return false;
    opinion->n_sentinels = n_others + 1;
    opinion->is_failing_over = strstr(field(state, "flags").data, "failover_in_progress") != NULL &&
                               endpoint_equal(&monitored, &opinion->master);
    return true;
}

/* A Sentinel has no transactions, so the address is read before the state and again after it. If
 * the two differ, the state may belong to either, and the opinion's asked_ms is left 0. */
static bool ask(struct client *client, const char *name, struct opinion *opinion,
                struct error *error)
{
    const uint64_t asked_ms = clock_steady_ms();
    client_appendf(client, "SENTINEL GET-MASTER-ADDR-BY-NAME %s", name);
    client_appendf(client, "SENTINEL MASTER %s", name);
    client_appendf(client, "SENTINEL GET-MASTER-ADDR-BY-NAME %s", name);
    redisReply *replies[3] = {NULL};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(replies); i++)
        ok = client_expect(client, CLIENT_ANY_REPLY, &replies[i], error);
    ok = ok && (interpret(replies[1], replies[2], opinion) ||
                FAIL(error, "a listed server does not answer as a Sentinel"));
    if (ok && bytes_equal(text_at(replies[0], 0), text_at(replies[2], 0)) &&
        bytes_equal(text_at(replies[0], 1), text_at(replies[2], 1)))
        opinion->asked_ms = asked_ms;
    opinion->answered_ms = clock_steady_ms();
    for (size_t i = 0; i < COUNT_OF(replies); i++)
        freeReplyObject(replies[i]);
    return ok;
}

static uint64_t poll_sentinel(void *argument)
{
    struct sentinel *const sentinel = argument;
    struct sentinels *const all = sentinel->all;
    const size_t index = (size_t)(sentinel - all->listed);
    if (all->is_stopping)
        return TASK_WHEN_WOKEN;
    const uint64_t began_ms = clock_steady_ms();
    struct opinion opinion = {0};
    struct error failure = {0};
    sentinel->is_connected =
        (sentinel->is_connected || client_connect(sentinel->client, &all->address->sentinels[index],
                                                  SENTINEL_TIMEOUT_MS, &failure)) &&
        ask(sentinel->client, all->address->master_name, &opinion, &failure);

    pthread_mutex_lock(&all->mutex);
    sentinel->failure = failure;
    if (opinion.asked_ms != 0)
        all->opinions[index] = opinion;
    pthread_mutex_unlock(&all->mutex);
    all->on_answer(all);
    return POLL_INTERVAL_MS - min_u64(clock_steady_ms() - began_ms, POLL_INTERVAL_MS);
}

bool sentinels_start(struct sentinels *sentinels, const struct engine_address *address,
                     void (*on_answer)(struct sentinels *))
{
    *sentinels = (struct sentinels){address, on_answer, .mutex = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < address->n_sentinels; i++) {
        struct sentinel *const sentinel = &sentinels->listed[i];
        sentinel->all = sentinels;
        sentinel->client = client_create();
        if (sentinel->client == NULL) {
            sentinels_stop(sentinels);
            return false;
        }
        task_start(&sentinel->task, poll_sentinel, sentinel, 0);
    }
    return true;
}

void sentinels_stop(struct sentinels *sentinels)
{
    sentinels->is_stopping = true;
    for (size_t i = 0; i < MAX_SENTINELS && sentinels->listed[i].client != NULL; i++) {
        struct sentinel *const sentinel = &sentinels->listed[i];
        client_interrupt(sentinel->client);
        task_stop(&sentinel->task);
        client_destroy(sentinel->client);
    }
}

void sentinels_ask_now(struct sentinels *sentinels)
{
    for (size_t i = 0; i < sentinels->address->n_sentinels; i++)
        task_wake(&sentinels->listed[i].task);
}

struct majority sentinels_majority(struct sentinels *sentinels)
{
    pthread_mutex_lock(&sentinels->mutex);
    const struct majority majority =
        majority_of(sentinels->opinions, sentinels->address->n_sentinels, clock_steady_ms());
    pthread_mutex_unlock(&sentinels->mutex);
    return majority;
}

static bool fail_without_majority(struct sentinels *sentinels, struct error *error)
{
    const struct engine_address *const address = sentinels->address;
    const char *cause = "they disagree, or are slow to answer";
    pthread_mutex_lock(&sentinels->mutex);
    for (size_t i = 0; i < address->n_sentinels; i++) {
        if (sentinels->listed[i].failure.text[0] != '\0')
            cause = sentinels->listed[i].failure.text;
    }
    error_set(error, STATUS_IO, "no majority of the %zu listed Sentinels names the master %s: %s",
              address->n_sentinels, address->master_name, cause);
    pthread_mutex_unlock(&sentinels->mutex);
    return false;
}

static bool allows(struct sentinels *sentinels, const struct majority *majority,
                   enum purpose purpose, struct error *error)
{
    if (!majority->is_recent)
        return fail_without_majority(sentinels, error);
    return purpose == PURPOSE_READ || !majority->is_contested ||
           FAIL_AS(error, STATUS_IO, "the Sentinels are choosing a new master for %s",
                   sentinels->address->master_name);
}

bool sentinels_allow(struct sentinels *sentinels, enum purpose purpose, struct error *error)
{
    if (sentinels->address->n_sentinels == 0)
        return true;
    const struct majority majority = sentinels_majority(sentinels);
    return allows(sentinels, &majority, purpose, error);
}

bool sentinels_allow_acknowledging(struct sentinels *sentinels, const struct endpoint *master,
                                   uint64_t left_ms, struct error *error)
{
    const struct majority majority = sentinels_majority(sentinels);
    if (!allows(sentinels, &majority, PURPOSE_WRITE, error))
        return false;
    if (!endpoint_equal(&majority.master, master))
        return FAIL_AS(error, STATUS_IO, "the engine's master has changed");
    return majority_rules_out_promotion(&majority, left_ms) ||
           FAIL_AS(error, STATUS_IO,
                   "a replica has left the master, and a Sentinel that has not answered may be "
                   "promoting it");
}

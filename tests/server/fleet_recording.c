#include "tests/server/fleet_recording.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/util/clock.h"
#include "tests/support/fleet_traffic.h"
#include "tests/support/random.h"

enum { MAX_ADDS = 1 << 20, ADDS_TO_AWAIT = 10, ADDS_PER_LOAD = 64, RECENT_ADDS = 300 };
enum { WRITE_PACE_US = 5000, CHECK_PACE_NS = 10000000, ITEMS_PER_WRITER = 4 };

/* A checker soon gives up and asks again, so that a frozen node finds a recent check waiting. */
enum { CHECK_TIMEOUT_US = 250000 };

/* Each writer's item `number` goes to the filter `number % N_FILTERS`. */
enum { BLOOM, CUCKOO, XOR, N_FILTERS };
static const char *const check_commands[N_FILTERS][2] = {
    {"BF.MEXISTS", "bloom"}, {"CF.MEXISTS", "cuckoo"}, {"XF.MEXISTS", "xor"}};

struct item {
    uint32_t writer, number;
};

struct add {
    _Atomic uint64_t acknowledged_ns; /* 0 if it was not. */
    enum fate added, deleted;
};

/* A check that was answered "no". */
struct denial {
    struct item item;
    uint64_t began_ns, ended_ns;
};

/* The two clients of one node. */
struct clients {
    struct recording *recording;
    uint32_t site;
    uint16_t port;
    pthread_t writer, checker;

    _Atomic uint32_t n_adds; /* Those that have been begun. */
    _Atomic uint64_t n_acknowledged, n_answers, n_absent_denied;
    struct add adds[MAX_ADDS];
    struct buffer denials; /* Guarded by the recording's mutex. */
};

struct recording {
    struct test_server *nodes;
    _Atomic bool stopping;
    pthread_mutex_t mutex;
    pthread_cond_t acknowledged; /* Wakes the checkers, since a check at once is the hardest. */
    _Atomic uint32_t latest_filter;
    struct clients clients[N_SITES];
};

struct item_name {
    char text[24];
};

static struct item_name name_of(struct item item)
{
    struct item_name name;
    snprintf(name.text, sizeof name.text, "%" PRIu32 ":%" PRIu32, item.writer, item.number);
    return name;
}

/* A Cuckoo item is added twice in one command and deleted once. Its count is then odd, also if a
 * repair has repeated the add. A delete that is lost or repeated makes it even. */
static void add_item(struct clients *clients, struct fate_client *client, uint32_t number)
{
    struct recording *const recording = clients->recording;
    struct add *const add = &clients->adds[number];
    const struct item_name name = name_of((struct item){clients->site, number});
    const uint32_t filter = number % N_FILTERS;
    if (filter == CUCKOO)
        add->added = attempt(client, NULL, "CF.INSERT cuckoo ITEMS %s %s", name.text, name.text);
    else
        add->added =
            attempt(client, NULL, filter == BLOOM ? "BF.ADD bloom %s" : "XF.ADD xor %s", name.text);
    if (add->added != FATE_ACKNOWLEDGED)
        return;
    add->acknowledged_ns = clock_steady_ns();
    recording->latest_filter = filter;
    pthread_cond_broadcast(&recording->acknowledged);
    clients->n_acknowledged++;
    if (filter == CUCKOO)
        add->deleted = attempt(client, NULL, "CF.DEL cuckoo %s", name.text);
}

static void *run_writer(void *argument)
{
    struct clients *const clients = argument;
    struct fate_client client = {clients->port};
    while (!clients->recording->stopping && clients->n_adds < MAX_ADDS) {
        const uint32_t number = clients->n_adds++;
        add_item(clients, &client, number);
        if (number % ADDS_PER_LOAD == 0) /* So that some entries have attachments. */
            attempt(&client, NULL, "XF.LOAD loaded ITEMS %u", number);
        usleep(WRITE_PACE_US);
    }
    redisFree(client.context);
    return NULL;
}

/* Takes from each writer its last two items in that filter, of which one may be on its way, a
 * recent one, and one of any age. Returns how many it took. */
static size_t choose_items(const struct recording *recording, uint32_t filter, uint64_t *random,
                           struct item items[N_SITES * ITEMS_PER_WRITER])
{
    size_t n_items = 0;
    for (uint32_t writer = 0; writer < N_SITES; writer++) {
        const uint64_t n = (recording->clients[writer].n_adds + N_FILTERS - 1 - filter) / N_FILTERS;
        const uint64_t ages[ITEMS_PER_WRITER] = {0, 1, random_below(random, RECENT_ADDS),
                                                 random_below(random, n + 1)};
        for (size_t i = 0; i < ITEMS_PER_WRITER; i++) {
            if (ages[i] < n)
                items[n_items++] =
                    (struct item){writer, (uint32_t)(n - 1 - ages[i]) * N_FILTERS + filter};
        }
    }
    return n_items;
}

/* Returns false if the connection has failed. */
static bool check_items(struct clients *clients, redisContext *client, uint64_t *random)
{
    struct recording *const recording = clients->recording;
    const uint32_t filter = recording->latest_filter;
    struct item items[N_SITES * ITEMS_PER_WRITER + 1];
    const size_t n_items = choose_items(recording, filter, random, items);
    items[n_items] = (struct item){N_SITES, (uint32_t)random_next(random)}; /* Nobody adds it. */
    struct item_name names[COUNT_OF(items)];
    const char *words[2 + COUNT_OF(items)] = {check_commands[filter][0], check_commands[filter][1]};
    for (size_t i = 0; i <= n_items; i++) {
        names[i] = name_of(items[i]);
        words[2 + i] = names[i].text;
    }

    const uint64_t began_ns = clock_steady_ns();
    redisReply *const reply = redisCommandArgv(client, (int)n_items + 3, words, NULL);
    const uint64_t ended_ns = clock_steady_ns();
    if (reply == NULL)
        return false;
    if (reply->elements == n_items + 1) {
        clients->n_answers += n_items;
        clients->n_absent_denied += reply->element[n_items]->integer == 0;
        pthread_mutex_lock(&recording->mutex);
        for (size_t i = 0; i < n_items; i++) {
            const struct denial denial = {items[i], began_ns, ended_ns};
            if (reply->element[i]->integer == 0)
                buffer_append(&clients->denials, &denial, sizeof denial);
        }
        pthread_mutex_unlock(&recording->mutex);
    }
    freeReplyObject(reply);
    return true;
}

static void await_acknowledgement(struct recording *recording)
{
    const uint64_t until_ns = clock_awake_ns() + CHECK_PACE_NS;
    const struct timespec until = {(time_t)(until_ns / 1000000000), (long)(until_ns % 1000000000)};
    pthread_mutex_lock(&recording->mutex);
    pthread_cond_clockwait(&recording->acknowledged, &recording->mutex, CLOCK_MONOTONIC, &until);
    pthread_mutex_unlock(&recording->mutex);
}

static void *run_checker(void *argument)
{
    struct clients *const clients = argument;
    const struct timeval timeout = {0, CHECK_TIMEOUT_US};
    uint64_t random = clients->site;
    while (!clients->recording->stopping) {
        redisContext *const client = redisConnectWithTimeout("127.0.0.1", clients->port, timeout);
        const bool is_connected =
            client != NULL && client->err == 0 && redisSetTimeout(client, timeout) == REDIS_OK;
        do
            await_acknowledgement(clients->recording);
        while (is_connected && !clients->recording->stopping &&
               check_items(clients, client, &random));
        redisFree(client);
    }
    return NULL;
}

struct recording *recording_start(struct test_server nodes[N_SITES])
{
    nodes_settle(nodes, N_SITES);
    EXPECT(nodes[0].client, "BF.RESERVE bloom 0.000001 1000", "+OK");
    EXPECT(nodes[0].client, "CF.RESERVE cuckoo 1000 ERROR 0.00000001", "+OK");
    EXPECT(nodes[0].client, "XF.LOAD xor ITEMS first", "1");
    struct recording *const recording = calloc(1, sizeof *recording);
    if (recording == NULL)
        abort();
    recording->nodes = nodes;
    pthread_mutex_init(&recording->mutex, NULL);
    pthread_cond_init(&recording->acknowledged, NULL);
    for (uint32_t i = 0; i < N_SITES; i++) {
        struct clients *const clients = &recording->clients[i];
        clients->recording = recording;
        clients->site = i;
        clients->port = nodes[i].port;
        cr_assert_eq(pthread_create(&clients->writer, NULL, run_writer, clients), 0);
        cr_assert_eq(pthread_create(&clients->checker, NULL, run_checker, clients), 0);
    }
    return recording;
}

bool recording_await(struct recording *recording, unsigned sites)
{
    uint64_t n_acknowledged[N_SITES];
    uint64_t n_absent_denied[N_SITES];
    for (size_t i = 0; i < N_SITES; i++) {
        n_acknowledged[i] = recording->clients[i].n_acknowledged + ADDS_TO_AWAIT;
        n_absent_denied[i] = recording->clients[i].n_absent_denied + ADDS_TO_AWAIT;
    }
    struct patience patience = {0};
    for (size_t i = 0; i < N_SITES; i++) {
        const struct clients *const clients = &recording->clients[i];
        while ((sites & SITE(i)) && (clients->n_acknowledged < n_acknowledged[i] ||
                                     clients->n_absent_denied < n_absent_denied[i])) {
            if (!patience_wait(&patience))
                return false;
        }
    }
    return true;
}

static void judge(const struct clients *checker, struct denial denial,
                  struct recording_summary *summary)
{
    const struct item item = denial.item;
    const uint64_t acknowledged_ns =
        checker->recording->clients[item.writer].adds[item.number].acknowledged_ns;
    if (acknowledged_ns == 0 || denial.began_ns < acknowledged_ns || summary->n_false_denials++ > 0)
        return;
    summary->first_false_denial = scratch_text(
        "node %" PRIu32 " denied item %s of %s, in a check that began %.3f ms after node %" PRIu32
        " had acknowledged it, took %.3f ms, and ended %.3f s ago",
        checker->site, name_of(item).text, check_commands[item.number % N_FILTERS][1],
        (double)(denial.began_ns - acknowledged_ns) / 1e6, item.writer,
        (double)(denial.ended_ns - denial.began_ns) / 1e6,
        (double)(clock_steady_ns() - denial.ended_ns) / 1e9);
}

struct recording_summary recording_summarize(struct recording *recording)
{
    struct recording_summary summary = {0};
    pthread_mutex_lock(&recording->mutex);
    for (size_t i = 0; i < N_SITES; i++) {
        const struct clients *const clients = &recording->clients[i];
        summary.n_acknowledged += clients->n_acknowledged;
        summary.n_answers += clients->n_answers;
        summary.n_absent_denied += clients->n_absent_denied;
        cr_assert_not(clients->denials.failed);
        for (size_t at = 0; at < clients->denials.size; at += sizeof(struct denial)) {
            struct denial denial;
            memcpy(&denial, clients->denials.data + at, sizeof denial);
            judge(clients, denial, &summary);
        }
    }
    pthread_mutex_unlock(&recording->mutex);
    return summary;
}

void recording_stop(struct recording *recording)
{
    recording->stopping = true;
    for (size_t i = 0; i < N_SITES; i++) {
        pthread_join(recording->clients[i].writer, NULL);
        pthread_join(recording->clients[i].checker, NULL);
    }
}

/* Only the Cuckoo filter has so few false positives that a refused add can be seen to be absent. */
static bool is_possible(const struct add *add, uint32_t filter, long count)
{
    if (add->added == FATE_ACKNOWLEDGED && count == 0)
        return false;
    if (filter != CUCKOO || add->deleted == FATE_UNKNOWN)
        return true;
    return add->added == FATE_REFUSED ? count == 0
                                      : (count % 2 == 1) == (add->deleted == FATE_ACKNOWLEDGED);
}

void recording_expect_final_state(struct recording *recording)
{
    static const char *const queries[N_FILTERS] = {"BF.EXISTS bloom", "CF.COUNT cuckoo",
                                                   "XF.EXISTS xor"};
    static const char *const fates[] = {"refused or not sent", "acknowledged", "uncertain"};
    nodes_expect_identical(recording->nodes, N_SITES);
    for (uint32_t writer = 0; writer < N_SITES; writer++) {
        redisContext *const client = recording->nodes[(writer + 1) % N_SITES].client;
        for (uint32_t number = 0; number < recording->clients[writer].n_adds; number++) {
            const struct add *const add = &recording->clients[writer].adds[number];
            const struct item_name name = name_of((struct item){writer, number});
            const char *const query = queries[number % N_FILTERS];
            const char *answer = NULL;
            EVENTUALLY((answer = ask(client, "%s %s", query, name.text))[0] != '-');
            if (!is_possible(add, number % N_FILTERS, strtol(answer, NULL, 10)))
                cr_assert_fail("%s %s gives %s; its add was %s, and its delete %s", query,
                               name.text, answer, fates[add->added], fates[add->deleted]);
        }
    }
}

void recording_destroy(struct recording *recording)
{
    for (size_t i = 0; i < N_SITES; i++)
        buffer_fini(&recording->clients[i].denials);
    free(recording);
}

/* Many connections at once. These are the tests that matter most against a TSan server. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(concurrency);

enum { N_THREADS = 4 };

struct crew {
    const struct test_server *server;
    void (*work)(struct crew *crew, redisContext *client, unsigned index);
    _Atomic unsigned next_index;
    _Atomic uint64_t total;
    _Atomic uint64_t progress;
    _Atomic bool done;
};

static void *run_member(void *argument)
{
    struct crew *const crew = argument;
    redisContext *const client = server_connect(crew->server);
    crew->work(crew, client, crew->next_index++);
    redisFree(client);
    return NULL;
}

static void run_crew(struct crew *crew)
{
    pthread_t threads[N_THREADS];
    for (size_t i = 0; i < N_THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, run_member, crew), 0);
    for (size_t i = 0; i < N_THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void add_the_same_items(struct crew *crew, redisContext *client, unsigned index)
{
    for (int i = 0; i < 200; i++)
        crew->total += (uint64_t)ask_integer(client, "BF.ADD b single:%d", i);
    crew->total += ask_range(client, index % 2 ? "BF.MADD b" : "BF.INSERT b ITEMS", "", 0, 30000);
}

Test(concurrency, of_racing_adds_of_one_item_exactly_one_is_told_it_is_new)
{
    struct test_server server = server_start(STRINGS("--bf-error-rate", "1e-10"));
    struct crew crew = {&server, add_the_same_items};
    run_crew(&crew);
    cr_assert_eq(crew.total, 30200);
    EXPECT(server.client, "BF.CARD b", "30200");
    server_stop(&server);
}

static void grow_and_delete(struct crew *crew, redisContext *client)
{
    for (uint64_t end = 1000; end <= 30000; end += 1000) {
        ask_range(client, "BF.MADD b", "", end - 1000, end);
        ask_range(client, "CF.INSERT c ITEMS", "", end - 1000, end);
        ask_range(client, "CF.INSERT c ITEMS", "passing", end - 1000, end);
        crew->progress = end;
        crew->total += 1000 - ask_range(client, "CF.MDEL c", "passing", end - 1000, end);
    }
    crew->done = true;
}

static void reshape(struct crew *crew, redisContext *client)
{
    static const char *const commands[] = {"MULTI",
                                           "RENAME b aside",
                                           "RENAME aside b",
                                           "EXEC",
                                           "CF.COMPACT c",
                                           "BF.ADD other x",
                                           "PEXPIRE other 1",
                                           "SCAN 0",
                                           "INFO all",
                                           "FILTER.INFO c",
                                           "CLIENT LIST",
                                           "DEL other",
                                           "CONFIG SET timeout 0"};
    while (!crew->done) {
        for (size_t i = 0; i < COUNT_OF(commands); i++)
            crew->total += ask(client, "%s", commands[i])[0] == '-';
    }
}

static void write_reshape_or_check(struct crew *crew, redisContext *client, unsigned index)
{
    if (index == 0)
        grow_and_delete(crew, client);
    if (index == 1)
        reshape(crew, client);
    while (!crew->done) {
        const uint64_t end = crew->progress;
        const uint64_t first = end - min_u64(end, 3000);
        crew->total +=
            end - first -
            ask_range(client, index == 2 ? "BF.MEXISTS b" : "CF.MEXISTS c", "", first, end);
    }
}

Test(concurrency, no_member_is_denied_while_others_add_grow_delete_compact_and_rename)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.ADD b first", "1");
    EXPECT(server.client, "CF.ADD c first", "1");
    struct crew crew = {&server, write_reshape_or_check};
    run_crew(&crew);
    cr_assert_eq(crew.total, 0);
    cr_assert_eq(ask_range(server.client, "CF.MEXISTS c", "", 0, 30000), 30000);
    server_stop(&server);
}

static void replace_or_add(struct crew *crew, redisContext *client, unsigned index)
{
    for (unsigned i = 0; i < 200; i++) {
        if (index == 0) {
            ask(client, "DEL b");
            ask(client, "BF.RESERVE b 0.01 100 SEED %u", i);
            continue;
        }
        ask(client, "MULTI");
        ask(client, "BF.ADD b %u:%u", index, i);
        ask(client, "BF.EXISTS b %u:%u", index, i);
        crew->total += !text_matches(ask(client, "EXEC"), "[..., 1]");
        crew->total += ask(client, "BF.ADD b plain")[0] == '-';
    }
}

Test(concurrency, an_add_hashes_for_the_filter_it_lands_in)
{
    struct test_server server = server_start(NULL);
    struct crew crew = {&server, replace_or_add};
    run_crew(&crew);
    cr_assert_eq(crew.total, 0);
    server_stop(&server);
}

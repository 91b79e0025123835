/* BF.RESERVE ... COUNTING and BF.DEL. */
#include "tests/support/dumps.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(counting_server);

Test(counting_server, only_a_counting_filter_deletes)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.ADD plain pear", "1");
    EXPECT(server.client, "BF.DEL plain pear", "-ERR ...COUNTING...CF...");
    EXPECT(server.client, "BF.EXISTS plain pear", "1");

    EXPECT(server.client, "BF.RESERVE c 0.000001 100 COUNTING", "+OK");
    EXPECT(server.client, "BF.MADD c pear pear", "[1, 0]");
    EXPECT(server.client, "BF.DEL c plum", "0");
    EXPECT(server.client, "BF.DEL c pear", "1");
    EXPECT(server.client, "BF.EXISTS c pear", "1");
    EXPECT(server.client, "BF.DEL c pear", "1");
    EXPECT(server.client, "BF.EXISTS c pear", "0");
    server_stop(&server);
}

enum { N_ITEMS = 300, HOT_ITEM = 0 };

/* Half the steps go to one item, whose count climbs far past what a counter holds and comes back.
 */
static void churn(redisContext *client, unsigned counts[N_ITEMS], uint64_t *random, bool is_rising)
{
    for (int step = 0; step < 600; step++) {
        const unsigned item = step % 2 ? HOT_ITEM : 1 + (unsigned)random_below(random, N_ITEMS - 1);
        const bool adds = item == HOT_ITEM ? is_rising || counts[item] == 1
                                           : counts[item] == 0 || random_below(random, 3) == 0;
        const long long answer = ask_integer(client, "BF.%s c id:%u", adds ? "ADD" : "DEL", item);
        if (counts[item] > 0 && answer != !adds)
            cr_assert_fail("id:%u was lost", item);
        counts[item] = adds ? counts[item] + 1 : counts[item] - 1;
    }
}

static void expect_model(redisContext *client, const unsigned counts[N_ITEMS])
{
    unsigned n_lost = 0, n_lingering = 0;
    for (unsigned item = 0; item < N_ITEMS; item++) {
        const bool is_present = ask_integer(client, "BF.EXISTS c id:%u", item) == 1;
        n_lost += counts[item] > 0 && !is_present;
        n_lingering += counts[item] == 0 && is_present;
    }
    cr_assert_eq(n_lost, 0);
    cr_assert_leq(n_lingering, 3);
}

Test(counting_server, follows_an_exact_multiset_through_saturation_kills_and_restores)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.RESERVE c 0.001 1000 COUNTING SEED 3", "+OK");
    unsigned counts[N_ITEMS] = {0};
    uint64_t random = 11;
    churn(server.client, counts, &random, true);
    EXPECT(server.client, "SAVE", "+OK");
    churn(server.client, counts, &random, false);
    const struct bytes before = dump_of(server.client, "c");
    server_kill(&server);

    server_restart(&server, NULL);
    cr_assert(bytes_equal(dump_of(server.client, "c"), before), "a change was not replayed once");
    expect_model(server.client, counts);
    EXPECT_TEXT(restore_from(server.client, "c", "0", before, "REPLACE"), "+OK");
    churn(server.client, counts, &random, false);
    expect_model(server.client, counts);
    server_stop(&server);
}

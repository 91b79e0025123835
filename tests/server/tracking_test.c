#include "tests/support/both.h"
#include "tests/support/wire.h"

SUITE(tracking);

#define GONE(key) ">[\"invalidate\", [\"" key "\"]]"

static struct wire open_tracked(const struct test_server *server, const char *options)
{
    struct wire wire = wire_open(server);
    EXPECT_WIRE(wire_ask(&wire, "HELLO 3"), "{...}");
    EXPECT_WIRE(wire_ask(&wire, scratch_text("CLIENT TRACKING ON %s", options)), "+OK");
    return wire;
}

TEST_ON_BOTH(tracking, each_read_is_invalidated_straight_after_its_reply, NULL)
{
    struct wire wire = open_tracked(server, "");
    EXPECT_WIRE(wire_pipeline(&wire, "BF.EXISTS a x\nBF.EXISTS b x\nBF.ADD a x\nBF.ADD a y\n"
                                     "BF.EXISTS a x\nDBSIZE"),
                "false; " GONE("a") "; false; " GONE("b") "; true; true; true; " GONE("a") "; 1");
    EXPECT_WIRE(wire_pipeline(&wire, "EXISTS a b\nMEMORY USAGE c"),
                "1; >[\"invalidate\", [\"a\", \"b\"]]; nil; " GONE("c"));
    EXPECT_WIRE(wire_pipeline(&wire, "CLIENT TRACKING OFF\nBF.EXISTS a x"), "+OK; true");
    EXPECT_WIRE(wire_pipeline(&wire, "CLIENT TRACKING ON\nRESET\nHELLO 3\nBF.EXISTS a x"),
                "+OK; +RESET; {...}; true");
    wire_close(&wire);
}

TEST_ON_BOTH(tracking, caching_covers_the_next_command_alone, NULL)
{
    struct wire in = open_tracked(server, "OPTIN");
    EXPECT_WIRE(wire_pipeline(&in, "BF.EXISTS a x\nCLIENT CACHING YES\n\nBF.EXISTS b x\n"
                                   "BF.EXISTS c x\nBF.EXISTS d x"),
                "false; +OK; false; " GONE("b") "; false; false");
    wire_close(&in);

    struct wire out = open_tracked(server, "OPTOUT");
    EXPECT_WIRE(wire_pipeline(&out, "CLIENT CACHING NO\nBF.EXISTS a x\nBF.EXISTS b x"),
                "+OK; false; false; " GONE("b"));
    static const char *const between[] = {"BF.ADD w x", "NONSENSE", "MULTI\nBF.ADD w x\nEXEC",
                                          "MULTI\nCLIENT CACHING NO\nEXEC", "MULTI\nDISCARD"};
    for (size_t i = 0; i < COUNT_OF(between); i++)
        EXPECT_WIRE(
            wire_pipeline(&out, scratch_text("CLIENT CACHING NO\n%s\nBF.EXISTS a x", between[i])),
            "+OK; ...; false; " GONE("a"));
    wire_close(&out);
}

/* The first block is what rueidis sends for each cached read. */
TEST_ON_BOTH(tracking, the_keys_of_a_block_follow_its_whole_reply, NULL)
{
    struct wire wire = open_tracked(server, "OPTIN");
    EXPECT_WIRE(
        wire_pipeline(&wire, "CLIENT CACHING YES\nMULTI\nPTTL a\nBF.EXISTS a x\nEXEC\nTTL a"),
        "+OK; +OK; +QUEUED; +QUEUED; [-2, false]; " GONE("a") "; -2");
    EXPECT_WIRE(wire_pipeline(&wire, "CLIENT CACHING YES\nMULTI\nBF.EXISTS a x\nBF.ADD b x\n"
                                     "BF.EXISTS b x\nEXEC\nTTL a"),
                "...+QUEUED; [false, true, true]; >[\"invalidate\", [\"a\", \"b\"]]; -2");
    EXPECT_WIRE(wire_pipeline(&wire, "CLIENT CACHING YES\nMULTI\nTTL a\nCLIENT TRACKING OFF\nEXEC"),
                "...+QUEUED; [-2, +OK]; " GONE("a"));
    wire_close(&wire);
}

TEST_ON_BOTH(tracking, the_keys_that_a_script_reads_follow_its_whole_reply, NULL)
{
    struct wire wire = open_tracked(server, "");
    EXPECT_WIRE(
        wire_pipeline(&wire, "EVAL \"return {redis.call('ttl', 'a'), redis.call('ttl', 'b')}\" 0"),
        "[-2, -2]; >[\"invalidate\", [\"a\", \"b\"]]");
    EXPECT_WIRE(wire_pipeline(&wire, "EVAL \"return redis.call('bf.add', KEYS[1], 'x')\" 1 a"),
                "1; " GONE("a"));
    wire_close(&wire);
}

TEST_ON_BOTH(tracking, a_mode_in_which_no_invalidation_would_arrive_is_refused, NULL)
{
    EXPECT(server->client, "CLIENT TRACKING ON", "-ERR ...HELLO 3...");
    struct wire wire = open_tracked(server, "");
    static const char *const refused[] = {"BCAST", "BCAST PREFIX a", "REDIRECT 1"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        EXPECT_WIRE(wire_ask(&wire, scratch_text("CLIENT TRACKING ON %s", refused[i])),
                    "-ERR ...not supported...");
    EXPECT_WIRE(wire_pipeline(&wire, "HELLO 2\nTTL a"), "-ERR ...TRACKING OFF...; -2; " GONE("a"));
    wire_close(&wire);
}

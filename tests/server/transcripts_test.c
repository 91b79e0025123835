/* Plays tests/data/transcripts. "== name" starts a case on an empty server, and each step is
 * "command => reply", with " | reply" where RESP3's differs. */
#include "proto/words.h"
#include "server/client/request.h"
#include "tests/support/both.h"
#include "tests/support/wire.h"

SUITE(transcripts);

/* A transcript's single quotes understand escapes, as only double ones do at redis-cli. */
static const char *send_step(struct wire *wire, char *command)
{
    for (char *quote = command; (quote = strchr(quote, '\'')) != NULL;)
        *quote = '"';
    struct bytes line = bytes_of(command);
    struct bytes words[64];
    size_t n_words = 0;
    while (n_words < COUNT_OF(words) && words_next(&line, command, &words[n_words]) == WORD_FOUND)
        command += words[n_words++].size;

    struct buffer request = {0};
    request_begin(&request, n_words);
    request_arguments(&request, words, n_words);
    wire_send(wire, buffer_bytes(&request));
    buffer_fini(&request);
    return wire_read(wire);
}

static bool play_step(struct wire *wire, char *line, char *arrow, bool resp3)
{
    *arrow = '\0';
    char *wanted = arrow + strlen(" => ");
    char *const bar = strstr(wanted, " | ");
    if (bar != NULL) {
        *bar = '\0';
        wanted = resp3 ? bar + strlen(" | ") : wanted;
    }
    const char *const command = scratch_text("%s", line);
    const char *const reply = send_step(wire, line);
    const bool same = text_matches(reply, wanted);
    if (!same)
        fprintf(stderr, "RESP%d %s\n  wanted %s\n  got    %s\n", 2 + resp3, command, wanted, reply);
    return same;
}

static void play(const struct test_server *server, const char *name, bool resp3)
{
    struct buffer transcript = file_contents(scratch_text("tests/data/transcripts/%s", name));
    struct wire wire = wire_open(server);
    size_t n_steps = 0;
    size_t n_passed = 0;
    char *rest = transcript.data;
    for (char *line; (line = strsep(&rest, "\n")) != NULL;) {
        char *const arrow = strstr(line, " => ");
        if (strncmp(line, "==", 2) == 0) {
            wire_close(&wire);
            wire = wire_open(server);
            wire_ask(&wire, resp3 ? "HELLO 3" : "HELLO 2");
            EXPECT_WIRE(wire_ask(&wire, "FLUSHALL"), "+OK");
        } else if (arrow != NULL && line[0] != '#') {
            n_steps++;
            n_passed += play_step(&wire, line, arrow, resp3);
        }
    }
    wire_close(&wire);
    buffer_fini(&transcript);
    cr_assert(n_steps > 0 && n_passed == n_steps, "%zu of %zu steps passed", n_passed, n_steps);
}

static void play_in_both_protocols(const char *name)
{
    struct test_server server = server_start(STRINGS("--maxmemory", "1gb"));
    play(&server, name, false);
    play(&server, name, true);
    server_stop(&server);
}

Test(transcripts, replies_are_those_recorded_from_redisbloom)
{
    play_in_both_protocols("redisbloom.txt");
}

Test(transcripts, deliberate_differences_hold)
{
    play_in_both_protocols("differences.txt");
}

Test(transcripts, additions_answer_as_documented)
{
    play_in_both_protocols("tamis.txt");
}

#define USERS "--user", "shop", "on", ">pw", "~shop:*", "+@all", "--user", "nobody", "on", ">pw"
#define ANNOUNCED "--cluster-announce-ip", "127.0.0.9", "--cluster-announce-port", "7000"

/* Redis shows that the transcript is what Redis says. */
static void play_on_redis(const char *name, const char *const arguments[], const char *preparation)
{
    struct redis redis = redis_start(arguments);
    cr_assert_eq(ask_engine(&redis, preparation)[0], '+');
    play(&(struct test_server){.port = redis.port}, name, false);
    play(&(struct test_server){.port = redis.port}, name, true);
    redis_stop(&redis);
}

Test(transcripts, redis_gives_the_recorded_replies)
{
    play_on_redis("redis.txt", STRINGS(USERS), "PING");
    play_on_redis("redis-cluster.txt",
                  STRINGS("--cluster-enabled", "yes", "--cluster-port",
                          scratch_text("%u", free_port()), ANNOUNCED),
                  "CLUSTER ADDSLOTSRANGE 0 16383");
}

TEST_ON_BOTH(transcripts, replies_are_those_of_redis, STRINGS(USERS))
{
    play(server, "redis.txt", false);
    play(server, "redis.txt", true);
}

TEST_ON_BOTH(transcripts, replies_are_those_of_a_redis_cluster_of_one,
             STRINGS("--cluster-compat", "yes", ANNOUNCED))
{
    play(server, "redis-cluster.txt", false);
    play(server, "redis-cluster.txt", true);
}

Test(transcripts, scripts_answer_as_they_do_on_redis)
{
    play_in_both_protocols("scripts.txt");
}

/* `tamis migrate`. To act at an exact point of a migration, a test stands between it and its
 * source. From there it can also play RedisBloom, by answering SCANDUMP with the sample dumps. */
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/reply.h"
#include "server/util/files.h"
#include "tests/support/dumps.h"
#include "tests/support/redis.h"
#include "tests/support/suite.h"

SUITE(migrate);

struct scene {
    struct test_server source, destination;
    /* Sees each request first, and returns whether it has dealt with it. */
    bool (*intercept)(struct scene *scene, const redisReply *request, struct reply *reply);
    unsigned n_chunks; /* SCANDUMPs so far, the present one included. */
    unsigned n_dumps;  /* Those of them with iterator 0. */
    const char *user;  /* For the source's URL: "name:password@", or "". */
    const char *db;    /* Likewise: "/1", or "". */
    unsigned cue;      /* For the interceptor. */
    pid_t pid;
    const char *output; /* Of the last run: stdout and stderr. */
};

static struct scene scene_start(void)
{
    return (struct scene){
        .source = server_start(NULL), .destination = server_start(NULL), .user = "", .db = ""};
}

static void scene_stop(struct scene *scene)
{
    EXPECT(scene->destination.client, "KEYS tamis-staging:*", "[]");
    EVENTUALLY(info_number(scene->destination.client, "incoming_dumps") == 0);
    server_stop(&scene->source);
    server_stop(&scene->destination);
}

/* NOLINTNEXTLINE(misc-no-recursion): replies nest, and hiredis bounds how deep. */
static void repeat_reply(struct reply *out, const redisReply *reply)
{
    if (reply->type == REDIS_REPLY_ARRAY)
        reply_array(out, reply->elements);
    else if (reply->type == REDIS_REPLY_INTEGER)
        reply_integer(out, reply->integer);
    else if (reply->type == REDIS_REPLY_STRING)
        reply_bulk(out, (struct bytes){reply->str, reply->len});
    else if (reply->type == REDIS_REPLY_STATUS)
        reply_simple(out, reply->str);
    else if (reply->type == REDIS_REPLY_ERROR)
        reply_error(out, "%s", reply->str);
    else
        reply_null(out);
    for (size_t i = 0; i < reply->elements; i++)
        repeat_reply(out, reply->element[i]);
}

static bool is_scandump(const redisReply *request)
{
    return strstr(request->element[0]->str, ".SCANDUMP") != NULL;
}

static void answer(struct scene *scene, const redisReply *request, struct reply *out)
{
    scene->n_chunks += is_scandump(request);
    scene->n_dumps += is_scandump(request) && strcmp(request->element[2]->str, "0") == 0;
    if (scene->intercept != NULL && scene->intercept(scene, request, out))
        return;
    const char *words[8];
    size_t sizes[8];
    for (size_t i = 0; i < request->elements; i++) {
        words[i] = request->element[i]->str;
        sizes[i] = request->element[i]->len;
    }
    redisReply *const reply =
        redisCommandArgv(scene->source.client, (int)request->elements, words, sizes);
    repeat_reply(out, reply);
    freeReplyObject(reply);
}

static void relay_until_closed(struct scene *scene, int fd)
{
    redisContext *const peer = redisConnectFd(fd);
    for (void *request; redisGetReply(peer, &request) == REDIS_OK; freeReplyObject(request)) {
        struct reply reply = {0};
        answer(scene, request, &reply);
        if (file_write_all(fd, reply.buffer.data, reply.buffer.size) != STATUS_OK)
            shutdown(fd, SHUT_RDWR);
        buffer_fini(&reply.buffer);
    }
    redisFree(peer);
}

/* Returns the exit status. Either flag may be NULL. */
static int run_migrate(struct scene *scene, const char *flag, const char *value)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    cr_assert(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
              listen(listener, 1) == 0 &&
              getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) ==
                  0);
    const char *const path = scratch_write("output", bytes_of(""));
    scene->n_chunks = scene->n_dumps = 0;
    scene->pid =
        process_start(STRINGS(built("tamis"), "migrate", "--url", scene->destination.url, "--from",
                              scratch_text("redis://%s127.0.0.1:%u%s", scene->user,
                                           ntohs(address.sin_port), scene->db),
                              flag, value),
                      NULL, path);
    relay_until_closed(scene, accept(listener, NULL, NULL));
    close(listener);
    const int status = process_wait(scene->pid);
    struct buffer output = file_contents(path);
    scene->output = scratch_text("%s", output.data);
    buffer_fini(&output);
    return status;
}

static void expect_migrate(struct scene *scene, const char *flag, const char *value, int status,
                           const char *output)
{
    const int actual = run_migrate(scene, flag, value);
    EXPECT_TEXT(scene->output, output);
    cr_assert_eq(actual, status, "%s", scene->output);
}

static void expect_copy(const struct scene *scene, const char *key)
{
    cr_assert(
        bytes_equal(dump_of(scene->source.client, key), dump_of(scene->destination.client, key)),
        "%s", key);
    const long long theirs = ask_integer(scene->source.client, "EXPIRETIME %s", key);
    const long long ours = ask_integer(scene->destination.client, "EXPIRETIME %s", key);
    cr_assert(theirs == -1 ? ours == -1 : ours >= theirs - 1 && ours < theirs + 60, "%s", key);
}

Test(migrate, copies_matching_filters_with_their_expiries)
{
    struct scene scene = scene_start();
    EXPECT(scene.source.client, "BF.INSERT a:bloom EX 5000 ITEMS pear", "[1]");
    EXPECT(scene.source.client, "CF.RESERVE a:empty 100", "+OK");
    EXPECT(scene.source.client, "XF.LOAD a:xor ITEMS pear", "1");
    EXPECT(scene.source.client, "BF.ADD 'a:two words\"' pear", "1");
    EXPECT(scene.source.client, "BF.ADD b pear", "1");
    expect_migrate(&scene, "--match", "a:*", 0, "...copied \"a:xor\"...Copied 4 filters;...");
    for (const char *const *key = STRINGS("a:bloom", "a:empty", "a:xor"); *key != NULL; key++)
        expect_copy(&scene, *key);
    EXPECT(scene.destination.client, "BF.EXISTS 'a:two words\"' pear", "1");
    EXPECT(scene.destination.client, "DBSIZE", "4");
    scene_stop(&scene);
}

Test(migrate, a_key_that_differs_at_the_destination_is_replaced_only_when_told)
{
    struct scene scene = scene_start();
    EXPECT(scene.source.client, "BF.ADD k pear", "1");
    EXPECT(scene.destination.client, "BF.INSERT k EX 100 ITEMS plum", "[1]");
    expect_migrate(&scene, NULL, NULL, 1, "...\"k\" was not copied...--replace...1 not copied...");
    expect_migrate(&scene, "--skip-existing", NULL, 0, "present \"k\"\n...");
    EXPECT(scene.destination.client, "BF.MEXISTS k pear plum", "[0, 1]");
    expect_migrate(&scene, "--replace", NULL, 0, "copied \"k\"\n...");
    expect_copy(&scene, "k");

    EXPECT(scene.source.client, "EXPIRE k 7000", "1");
    expect_migrate(&scene, NULL, NULL, 0, "present \"k\"\n...");
    expect_copy(&scene, "k");
    scene_stop(&scene);
}

static bool kill_on_cue(struct scene *scene, const redisReply *request, struct reply *reply)
{
    (void)reply;
    return is_scandump(request) && scene->n_chunks == scene->cue && kill(scene->pid, SIGKILL) == 0;
}

Test(migrate, a_kill_leaves_only_whole_filters_and_the_next_run_finishes)
{
    struct scene scene = scene_start();
    const char *const keys[] = {"one", "two"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        EXPECT(scene.source.client,
               scratch_text("BF.INSERT %s CAPACITY 1000000 EX 5000 ITEMS pear", keys[i]), "[1]");

    /* A dump takes four requests, and a filter two dumps. These fall in mid-copy and mid-check. */
    const unsigned cues[] = {3, 6, 11, 14};
    scene.intercept = kill_on_cue;
    for (size_t i = 0; i < COUNT_OF(cues); i++) {
        scene.cue = cues[i];
        cr_assert_eq(run_migrate(&scene, NULL, NULL), 128 + SIGKILL, "%s", scene.output);
        cr_assert_eq(ask_integer(scene.destination.client, "EXISTS one two"), cues[i] > 8);
        for (size_t j = 0; j < COUNT_OF(keys); j++) {
            if (ask_integer(scene.destination.client, "EXISTS %s", keys[j]) == 1)
                expect_copy(&scene, keys[j]);
        }
    }
    scene.intercept = NULL;
    expect_migrate(&scene, NULL, NULL, 0, "...Copied 1 filter; 1 already there, 0 not copied...");
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        expect_copy(&scene, keys[i]);
    scene_stop(&scene);
}

/* Until its cue, it swaps one item for another before each second dump. */
static bool swap_an_item(struct scene *scene, const redisReply *request, struct reply *reply)
{
    (void)reply;
    if (is_scandump(request) && strcmp(request->element[2]->str, "0") == 0 &&
        scene->n_dumps % 2 == 0 && scene->n_dumps <= scene->cue) {
        const long long serial = ask_integer(scene->source.client, "CF.COUNT serial x");
        cr_assert_eq(ask_integer(scene->source.client, "CF.ADD k id:%lld", serial + 1), 1);
        cr_assert_eq(ask_integer(scene->source.client, "CF.DEL k id:%lld", serial), 1);
        EXPECT(scene->source.client, "CF.ADD serial x", "1");
    }
    return false;
}

Test(migrate, a_change_that_keeps_the_count_is_noticed)
{
    struct scene scene = scene_start();
    EXPECT(scene.source.client, "CF.ADD k id:0", "1");
    scene.intercept = swap_an_item;
    scene.cue = 100;
    expect_migrate(&scene, "--match", "k", 1, "...trying again...changed during every attempt...");
    cr_assert_eq(scene.n_dumps, 6);
    EXPECT(scene.destination.client, "DBSIZE", "0");

    scene.cue = 2;
    expect_migrate(&scene, "--match", "k", 0, "...trying again...copied \"k\"...");
    expect_copy(&scene, "k");
    scene_stop(&scene);
}

static bool delete_on_cue(struct scene *scene, const redisReply *request, struct reply *reply)
{
    (void)reply;
    if (is_scandump(request) && scene->n_chunks == scene->cue)
        EXPECT(scene->source.client, "DEL k", "1");
    return false;
}

Test(migrate, a_filter_deleted_meanwhile_is_not_brought_back)
{
    struct scene scene = scene_start();
    scene.intercept = delete_on_cue;
    for (scene.cue = 1; scene.cue <= 6; scene.cue++) {
        EXPECT(scene.source.client, "BF.ADD k pear", "1");
        expect_migrate(&scene, NULL, NULL, 0, "...gone \"k\"...");
        EXPECT(scene.destination.client, "DBSIZE", "0");
    }
    scene_stop(&scene);
}

/* A key that is a number stands for that sample. Dumps up to the cue have a blank last chunk, as if
 * the filter had been emptied while it was read. */
static bool play_redisbloom(struct scene *scene, const redisReply *request, struct reply *reply)
{
    if (strcmp(request->element[0]->str, "INFO") == 0) {
        reply_error(reply, "NOPERM this user has no permissions to run the 'info' command");
        return true;
    }
    if (!is_scandump(request) || request->element[1]->len != 1)
        return false;
    struct redisbloom_sample sample =
        redisbloom_sample(strtoul(request->element[1]->str, NULL, 10));
    cr_assert(strncmp(request->element[0]->str, prefix_of_sample(&sample), 2) == 0);
    const uint64_t iterator = strtoull(request->element[2]->str, NULL, 10);
    size_t next = 0;
    while (next < sample.n_chunks && sample.chunks[next].iterator <= iterator)
        next++;
    if (next + 1 == sample.n_chunks && scene->n_dumps <= scene->cue)
        memset(sample.file.data, 0, sample.file.size);
    reply_array(reply, 2);
    reply_count(reply, next < sample.n_chunks ? sample.chunks[next].iterator : 0);
    reply_bulk(reply, next < sample.n_chunks ? sample.chunks[next].data : bytes_of(""));
    buffer_fini(&sample.file);
    return true;
}

Test(migrate, brings_redisblooms_dumps_over_and_tells_a_torn_one_from_a_damaged_one)
{
    struct scene scene = scene_start();
    scene.intercept = play_redisbloom;
    for (size_t i = 0; i < N_REDISBLOOM_SAMPLES; i++) {
        struct redisbloom_sample sample = redisbloom_sample(i);
        ask(scene.source.client, "%s.ADD %zu stand-in", prefix_of_sample(&sample), i);
        buffer_fini(&sample.file);
    }
    EXPECT(scene.source.client, "CF.RESERVE empty 100 BUCKETSIZE 2 MAXITERATIONS 9", "+OK");

    scene.cue = 100;
    expect_migrate(&scene, "--match", "0", 1, "tamis migrate: \"0\" was not copied...damaged...");
    scene.cue = 1;
    expect_migrate(&scene, "--match", "0", 0, "...trying again...copied \"0\"...");
    scene.cue = 0;
    expect_migrate(&scene, NULL, NULL, 0, "...Copied 5 filters; 1 already there...");
    for (size_t i = 0; i < N_REDISBLOOM_SAMPLES; i++) {
        struct redisbloom_sample sample = redisbloom_sample(i);
        expect_sample(scene.destination.client, scratch_text("%zu", i), &sample);
        buffer_fini(&sample.file);
    }
    EXPECT(scene.destination.client, "CF.INFO empty", "...Bucket size, 2,...Max iterations, 9]");
    scene_stop(&scene);
}

/* A real Redis stands behind the relay. Its string "TYPE" stands for a key of that type, whose dump
 * is a sample's, or else begins with the header of an old RedisBloom. */
static bool play_modules(struct scene *scene, const redisReply *request, struct reply *reply)
{
    if (strcmp(request->element[0]->str, "TYPE") == 0) {
        redisReply *const type =
            redisCommand(scene->source.client, "GET %s", request->element[1]->str);
        reply_simple(reply, type->str);
        freeReplyObject(type);
        return true;
    }
    if (is_scandump(request) && strcmp(request->element[1]->str, "old") == 0) {
        static const char header[46] = {[0] = 1, [8] = 2, [24] = 1};
        reply_array(reply, 2);
        reply_count(reply, 1);
        reply_bulk(reply, (struct bytes){header, sizeof header});
        return true;
    }
    return is_scandump(request) && play_redisbloom(scene, request, reply);
}

static struct scene scene_over(const struct redis *redis)
{
    return (struct scene){.source.client = redisConnect("127.0.0.1", redis->port),
                          .destination = server_start(NULL),
                          .intercept = play_modules,
                          .user = "",
                          .db = ""};
}

static void scene_over_stop(struct scene *scene, struct redis *redis)
{
    redisFree(scene->source.client);
    server_stop(&scene->destination);
    redis_stop(redis);
}

Test(migrate, filters_that_tamis_cannot_read_are_failures_by_name)
{
    struct redis redis = redis_start(NULL);
    struct scene scene = scene_over(&redis);
    EXPECT(scene.source.client, "MSET 0 MBbloom-- valkeys bloomfltr old MBbloomCF", "+OK");
    expect_migrate(&scene, "--match", "[0v]*", 1,
                   "...\"valkeys\" was not copied: it is a valkey-bloom filter (bloomfltr)..."
                   "Copied 1 filter; 0 already there, 1 not copied, 0 keys of other types...");
    expect_migrate(&scene, "--match", "old", 1,
                   "...\"old\" was not copied...RedisBloom 2.2.0 to 2.2.10...1 not copied...");
    EXPECT(scene.destination.client, "KEYS *", "[\"0\"]");
    scene_over_stop(&scene, &redis);
}

Test(migrate, filters_in_other_databases_are_failures_unless_the_url_names_one)
{
    struct redis redis = redis_start(NULL);
    struct scene scene = scene_over(&redis);
    redisContext *const source = scene.source.client;
    for (const char *const *command =
             STRINGS("SELECT 15", "SET 1 MBbloom--", "SELECT 3", "SET page string", "SELECT 0",
                     "SET 0 MBbloom--", "ACL SETUSER hosted on >pw ~* +@all -info",
                     "ACL SETUSER reader on >pw ~* +@read");
         *command != NULL; command++)
        EXPECT(source, *command, "+OK");

    for (const char *const *user = STRINGS("", "hosted:pw@"); *user != NULL; user++) {
        scene.user = *user;
        expect_migrate(&scene, "--replace", NULL, 1,
                       "copied \"0\"\ntamis migrate: \"1\" was not copied: it is in database 15;..."
                       "Copied 1 filter; 0 already there, 1 not copied, 0 keys of other types...");
        EXPECT(source, "SELECT 0", "+OK");
        expect_migrate(&scene, "--match", "0", 0, "present \"0\"\n...");
        EXPECT(source, "SELECT 0", "+OK");
    }
    scene.user = "reader:pw@";
    expect_migrate(&scene, NULL, NULL, 1,
                   "...cannot look in database 1 (...NOPERM...incomplete...");
    scene.db = "/0";
    expect_migrate(&scene, NULL, NULL, 0, "present \"0\"\n...");
    scene.user = "hosted:pw@";
    scene.db = "/15";
    expect_migrate(&scene, NULL, NULL, 0, "copied \"1\"\n...");
    scene_over_stop(&scene, &redis);
}

/* The only node of a Valkey cluster, whose version is the cue. */
static bool play_valkey_cluster(struct scene *scene, const redisReply *request, struct reply *reply)
{
    const char *const command = request->element[0]->str;
    if (strcmp(command, "TYPE") == 0) {
        reply_simple(reply, "none");
        return true;
    }
    if (strcmp(command, "HELLO") != 0)
        return false;
    const char *const words[] = {"server",  "valkey",  "mode",
                                 "cluster", "version", scratch_text("%u.1.0", scene->cue)};
    reply_array(reply, COUNT_OF(words));
    for (size_t i = 0; i < COUNT_OF(words); i++)
        reply_text(reply, words[i]);
    return true;
}

Test(migrate, a_cluster_that_can_have_other_databases_is_not_taken_to_have_one)
{
    struct redis redis = redis_start(NULL);
    struct scene scene = scene_over(&redis);
    EXPECT(scene.source.client, "ACL SETUSER reader on >pw ~* +@read", "+OK");
    scene.intercept = play_valkey_cluster;
    scene.user = "reader:pw@";
    scene.cue = 8;
    expect_migrate(&scene, NULL, NULL, 0, "Copied 0 filters...");
    scene.cue = 9;
    expect_migrate(&scene, NULL, NULL, 1, "...cannot look in database 1...");
    scene_over_stop(&scene, &redis);
}

static bool lose_the_primary(struct scene *scene, const redisReply *request, struct reply *reply)
{
    if (strcmp(request->element[0]->str, "SCAN") == 0)
        EXPECT(scene->source.client, scratch_text("REPLICAOF 127.0.0.1 %u", free_port()), "+OK");
    return play_modules(scene, request, reply);
}

Test(migrate, a_link_that_goes_down_during_the_scan_is_a_failure)
{
    struct redis redis = redis_start(NULL);
    struct scene scene = scene_over(&redis);
    scene.intercept = lose_the_primary;
    EXPECT(scene.source.client, "SET 0 MBbloom--", "+OK");
    expect_migrate(&scene, NULL, NULL, 1,
                   "copied \"0\"\n...link to its primary is down...incomplete...");
    scene_over_stop(&scene, &redis);
}

static void expect_direct(const char *from, const char *to, int status, const char *out,
                          const char *err)
{
    struct process_result result = process_run(
        STRINGS(built("tamis"), "migrate", "--from", from, "--url", to), NULL, NO_INPUT);
    EXPECT_TEXT(result.out.data, out);
    EXPECT_TEXT(result.err.data, err);
    cr_assert_eq(result.status, status);
    process_result_fini(&result);
}

Test(migrate, skips_other_types_and_refuses_a_wrong_destination)
{
    struct redis redis = redis_start(NULL);
    struct test_server server = server_start(NULL);
    redisContext *const client = redisConnect("127.0.0.1", redis.port);
    EXPECT(client, "SADD fruit pear", "1");
    redisFree(client);
    expect_direct(redis.url, server.url, 0, "skipped \"fruit\" of type \"set\"\n",
                  "...1 key of other types skipped.\n");
    expect_direct(server.url, redis.url, 1, "", "...not a Tamis server\n");
    expect_direct(server.url, server.url, 1, "", "...the same server\n");
    server_stop(&server);
    redis_stop(&redis);
}

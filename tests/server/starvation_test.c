/* Fails each of the server's allocations in turn. A leak shows in used_memory, and in the exit
 * status of a server built with ASan. */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/suite.h"
#include "tests/support/wire.h"

SUITE(starvation);

struct script {
    const char *const *commands;
    /* If the command `add` was answered 1, then `check` must be afterwards. Both may be NULL. */
    const char *add, *check;
};

static _Atomic int64_t *share_countdown(const char *path)
{
    const int fd = open(path, O_RDWR);
    void *const shared = mmap(NULL, sizeof(int64_t), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    cr_assert_neq(shared, MAP_FAILED);
    close(fd);
    return shared;
}

/* Returns whether the add was acknowledged. Counts the replies that are errors or hang-ups. */
static bool play(const struct test_server *server, const struct script *script,
                 unsigned *n_failures)
{
    bool added = false;
    struct wire wire = wire_open(server);
    for (const char *const *command = script->commands; *command != NULL; command++) {
        const char *const reply = wire_ask(&wire, *command);
        *n_failures += reply[0] == '-' || strcmp(reply, "closed") == 0;
        added |=
            script->add != NULL && strcmp(*command, script->add) == 0 && strcmp(reply, "1") == 0;
    }
    wire_close(&wire);
    return added;
}

static bool is_answering(const struct test_server *server)
{
    redisReply *const reply = redisCommand(server->client, "PING");
    const bool answered = reply != NULL;
    freeReplyObject(reply);
    return answered;
}

static void starve(const struct script *script)
{
    const char *const path = scratch_write("countdown", (struct bytes){(char[8]){0}, 8});
    _Atomic int64_t *const countdown = share_countdown(path);
    struct test_server server = server_prepare();
    server_launch(&server, STRINGS("--slowlog-log-slower-than", "0", "--slowlog-max-len", "2"),
                  STRINGS(scratch_text("LD_PRELOAD=%s", built("shims/starve.so")),
                          scratch_text("TEST_STARVE_FILE=%s", path)));
    server_await(&server);

    /* These also grow each loop's table of watchers, which libuv cannot do without. */
    unsigned n_failures = 0;
    for (int i = 0; i < 2; i++) {
        cr_assert_eq(play(&server, script, &n_failures), script->add != NULL);
        EXPECT(server.client, "FLUSHALL", "+OK");
    }
    cr_assert_eq(n_failures, 0);

    bool starved = true;
    for (int64_t n = 1; starved; n++) {
        *countdown = n;
        const bool added = play(&server, script, &n_failures);
        starved = atomic_exchange(countdown, 0) <= 0;
        if (!is_answering(&server))
            server_stop(&server); /* It shows the log. */
        if (added)
            EXPECT(server.client, script->check, "1");
        EXPECT(server.client, "FLUSHALL", "+OK");
    }
    cr_assert_gt(n_failures, 0);
    EXPECT(server.client, "CONFIG SET xf-upload-timeout 1", "+OK"); /* For unfinished dumps. */
    EVENTUALLY(info_number(server.client, "used_memory") == 0);
    server_stop(&server);
    munmap(countdown, sizeof *countdown);
}

Test(starvation, bloom_and_key_commands)
{
    starve(&(struct script){STRINGS("BF.RESERVE b 0.001 2 EX 100", "BF.MADD b 1 2", "BF.ADD b kept",
                                    "BF.RESERVE w 0.01 10 WINDOW 60", "BF.ADD w x",
                                    "BF.RESERVE n 0.01 10 COUNTING", "BF.ADD s x", "BF.MERGE m s",
                                    "RENAME s t", "EXPIRE t 100", "FILTER.CLEAR t", "FILTER.INFO b",
                                    "KEYS *", "SCAN 0", "DEL t w"),
                            "BF.ADD b kept", "BF.EXISTS b kept"});
}

Test(starvation, cuckoo_commands_and_blocks)
{
    const char *const insert = "CF.INSERT c ITEMS r r r r r r r r r r r 1 2 3 4 5 6 7 8 9 10 11 12 "
                               "13 14 15 16 17 18 19 20";
    starve(&(struct script){STRINGS("CF.RESERVE c 4", "CF.ADD c kept", insert, "CF.COMPACT c",
                                    "MULTI", "CF.ADD d x", "CF.DEL d x", "EXEC"),
                            "CF.ADD c kept", "CF.EXISTS c kept"});
}

Test(starvation, xor_commands)
{
    starve(&(struct script){STRINGS("XF.LOAD x ITEMS a b", "XF.BEGIN x u", "XF.APPEND x u c d",
                                    "XF.ADD x kept", "XF.LOAD x UPLOAD u 2", "XF.DEL x c",
                                    "XF.REBUILD x", "XF.LOAD y EMPTY", "FILTER.CLEAR y"),
                            "XF.ADD x kept", "XF.EXISTS x kept"});
}

Test(starvation, copies_and_snapshots)
{
    starve(
        &(struct script){STRINGS("CF.ADD c kept", "COPY c d", "DUMP c", "CF.SCANDUMP c 0", "SAVE"),
                         "CF.ADD c kept", "CF.EXISTS c kept"});
}

Test(starvation, connection_and_server_commands)
{
    starve(&(struct script){.commands = STRINGS("HELLO 3 SETNAME me", "CLIENT LIST", "INFO all",
                                                "CONFIG GET *", "CONFIG SET readonly-pass x",
                                                "COMMAND DOCS bf.add", "SLOWLOG GET", "RESET")});
}

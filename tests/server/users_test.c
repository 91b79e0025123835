#include "server/commands/table.h"
#include "tests/support/both.h"
#include "tests/support/wire.h"

SUITE(users);

/* Of "hunter2". */
#define HASH "f52fbd32b2b3b86ff88ef6c490628285f482af15ddcb29541f94bcf526a3f6c7"
#define SHOP "--user", "shop", "on", ">hunter2", "~shop:*", "~common", "+@all"
#define NO_KEY "-NOPERM No permissions to access a key"

static struct wire log_in(const struct test_server *server, const char *name)
{
    struct wire wire = wire_open(server);
    EXPECT_WIRE(wire_ask(&wire, scratch_text("AUTH %s hunter2", name)), "+OK");
    return wire;
}

TEST_ON_BOTH(users, each_rule_has_its_effect,
             STRINGS("--user", scratch_text("hashed on #%s '>two words' ~* +@read", HASH), "--user",
                     "left", "on", ">hunter2", "~*", "+@all", "off", "--user",
                     "keyless on >hunter2 +@all", "--user", "open on ~* +@all"))
{
    static const char *const refused[] = {("hashed " HASH), "hashed hunter", "hashed two",
                                          "left hunter2",   "open ''",       "reader ''"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        EXPECT(server->client, scratch_text("AUTH %s", refused[i]), "-WRONGPASS ...");
    EXPECT(server->client, "AUTH hashed 'two words'", "+OK");
    EXPECT(server->client, "HELLO 2 AUTH hashed hunter2", "[...]");
    EXPECT(server->client, "BF.EXISTS b x", "0");
    EXPECT(server->client, "BF.ADD b x", "-NOPERM User hashed has no permissions to run...");
    EXPECT(server->client, "CLIENT KILL ID 1", "-NOPERM ...");
    EXPECT(server->client, "AUTH keyless hunter2", "+OK");
    EXPECT(server->client, "BF.EXISTS b x", NO_KEY);
}

/* The syntax is the manual's word on which arguments are keys, so a row that declares too few fails
 * here. Each key in turn is outside the patterns. */
TEST_ON_BOTH(users, patterns_hold_for_every_key_of_every_command, STRINGS(SHOP))
{
    static const char *const key_words[] = {"key",         "key...", "newkey",
                                            "destination", "source", "source..."};
    struct wire wire = log_in(server, "shop");
    struct command_table table;
    command_table_init(&table);
    size_t n_tried = 0;
    for (const struct command_desc *desc = table.descs; desc < table.descs + table.n_descs;
         desc++) {
        const struct command *const command = desc->command;
        const char *word = command->syntax;
        const size_t first = desc->parent != NULL ? 2 : 1;
        for (size_t at = first; *word != '\0' && strcmp(desc->group, "cluster") != 0; at++) {
            const struct bytes name = {word, strcspn(word, " ")};
            word += name.size + (word[name.size] == ' ');
            bool is_key = false;
            for (size_t i = 0; i < COUNT_OF(key_words); i++)
                is_key |= bytes_equal(name, bytes_of(key_words[i]));
            if (!is_key)
                continue;
            const size_t foreign = at + (name.data[name.size - 1] == '.' ? 20 : 0);
            const char *line = command->name;
            for (size_t i = first; i <= foreign || i < command->min_args; i++)
                line = scratch_text("%s %s", line, i == foreign ? "other" : "shop:a");
            cr_expect_str_eq(wire_ask(&wire, line), NO_KEY, "%s", line);
            n_tried++;
        }
    }
    cr_assert_gt(n_tried, 60);
    wire_close(&wire);
}

TEST_ON_BOTH(users, patterns_hold_within_a_batch_and_a_block, STRINGS(SHOP))
{
    EXPECT(server->client, "BF.ADD other x", "1");
    struct wire wire = log_in(server, "shop");
    EXPECT_WIRE(wire_pipeline(&wire, "BF.ADD shop:a x\nBF.ADD shop:a y\nBF.ADD other y\n"
                                     "BF.ADD other z\nBF.ADD common x\nBF.ADD commoner x"),
                "1; 1; " NO_KEY "; " NO_KEY "; 1; " NO_KEY);
    EXPECT_WIRE(wire_pipeline(&wire, "BF.EXISTS shop:a x\nBF.EXISTS other x\nBF.EXISTS common x"),
                "1; " NO_KEY "; 1");
    EXPECT_WIRE(wire_pipeline(&wire, "MULTI\nBF.ADD shop:a z\nBF.ADD other z\nEXEC"),
                "+OK; +QUEUED; " NO_KEY "; -EXECABORT ...");
    EXPECT_WIRE(wire_pipeline(&wire, "MULTI\nBF.ADD shop:a z\nKEYS o*\nEXEC"), "...; [1, []]");
    wire_close(&wire);
    EXPECT(server->client, "BF.CARD other", "1");
    EXPECT(server->client, "DBSIZE", "3");
}

Test(users, a_login_within_a_block_holds_for_the_rest_of_it)
{
    struct test_server server = server_start(STRINGS(SHOP));
    struct wire wire = wire_open(&server);
    EXPECT_WIRE(
        wire_pipeline(&wire, "MULTI\nAUTH shop hunter2\nBF.ADD common x\nBF.ADD other x\nEXEC"),
        "...; [+OK, 1, " NO_KEY "]");
    wire_close(&wire);
    server_stop(&server);
}

TEST_ON_BOTH(users, other_keys_are_neither_named_nor_altered,
             STRINGS(SHOP, "--slowlog-log-slower-than", "0", "--preload", "private-list",
                     scratch_write("list", bytes_of("a\nb\n"))))
{
    EXPECT(server->client, "BF.ADD private x", "1");
    EXPECT(server->client, "BF.ADD shop:a x", "1");
    EXPECT(server->client, "CONFIG GET preload", "[...private-list...]");
    struct wire wire = log_in(server, "shop");
    EXPECT_WIRE(wire_pipeline(&wire, "KEYS *\nSCAN 0 COUNT 100\nSCAN 0 MATCH p* COUNT 100"),
                "[\"shop:a\"]; [\"0\", [\"shop:a\"]]; [\"0\", []]");
    static const char *const refused[] = {"FLUSHALL",         "FLUSHDB",
                                          "BACKUP 0",         "FLEET.SEED EMPTY REPLACE",
                                          "SLOWLOG GET",      "CONFIG SET readonly-pass mine",
                                          "FLEET.ACCEPTLOSS", "FLEET.UPGRADE"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        EXPECT_WIRE(wire_ask(&wire, refused[i]), "-NOPERM User shop ... needs ~*");
    static const char *const allowed[] = {"INFO everything", "CONFIG GET *", "CLIENT LIST",
                                          "SLOWLOG LEN", "DBSIZE"};
    for (size_t i = 0; i < COUNT_OF(allowed); i++) {
        const char *const reply = wire_ask(&wire, allowed[i]);
        cr_expect(reply[0] != '-' && strstr(reply, "private") == NULL, "%s", reply);
    }
    wire_close(&wire);
    EXPECT(server->client, "BF.EXISTS private x", "1");
}

TEST_ON_BOTH(users, passwords_and_hashes_are_never_shown,
             STRINGS(SHOP, "--user", scratch_text("hashed on #%s ~* +@all", HASH),
                     "--slowlog-log-slower-than", "0", "--loglevel", "debug"))
{
    static const char *const probes[] = {"AUTH hashed hunter2", "CONFIG SET user 'x on >hunter2'",
                                         "CONFIG GET *",        "CONFIG GET user",
                                         "SLOWLOG GET -1",      "INFO all",
                                         "CLIENT LIST",         "CLIENT INFO"};
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        const char *const reply = ask(server->client, "%s", probes[i]);
        cr_expect(!strstr(reply, "hunter2") && !strstr(reply, "f52fbd"), "%s", reply);
    }
    cr_assert_not(server_logged(server, "hunter2") || server_logged(server, "f52fbd"));
}

Test(users, a_bad_line_is_refused_by_name_without_its_secrets)
{
    static const struct {
        const char *line, *complaint;
    } cases[] = {
        {"a on >hunter2 +get", "...line 1: user \"a\": the rule \"+get\" is not supported..."},
        {"a on >hunter2 -@dangerous", "...the rule \"-@dangerous\" is not supported..."},
        {"a on nopass", "...the rule \"nopass\" is not supported..."},
        {"a on %R~x", "...the rule \"%R~x\" is not supported..."},
        {"a on &*", "...the rule \"&*\" is not supported..."},
        {"a <hunter2", "...the rule <password is not supported..."},
        {"a !" HASH, "...the rule !sha256 is not supported..."},
        {"a on hunter2", "...rule 2 is unknown..."},
        {"a on > hunter2", "...a password must follow >..."},
        {"a on #hunter2", "...64 lower-case hexadecimal digits..."},
        {"a on #" HASH "0", "...64 lower-case hexadecimal digits..."},
        {">hunter2 on", "...must begin with its name..."},
        {"a on \">hunter2", "...unbalanced quotes..."},
        {"a on >hunter2\nuser a off", "...line 2: user \"a\" is described twice..."},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *const file =
            scratch_write("bad.conf", bytes_of(scratch_text("user %s\n", cases[i].line)));
        struct process_result result =
            process_run(STRINGS(built("tamis"), "serve", file, "--check"), NULL, NO_INPUT);
        const char *const said = result.err.data;
        cr_expect(result.status == 2 && text_matches(said, cases[i].complaint) &&
                      !strstr(said, "hunter2") && !strstr(said, "f52fbd"),
                  "%s", said);
        process_result_fini(&result);
    }
}

Test(users, a_line_describes_a_built_in_user_and_its_setting_still_counts)
{
    struct test_server server = server_prepare();
    server_launch(&server, STRINGS("--requirepass", "root", "--readonly-pass", "peephole"),
                  STRINGS("TAMIS_USER=default off\r\nreader on >hunter2 ~common +@read\n"));
    server_await(&server);
    EXPECT(server.client, "DBSIZE", "-NOAUTH ...");
    EXPECT(server.client, "AUTH root", "-WRONGPASS ...");
    EXPECT(server.client, "AUTH reader hunter2", "+OK");
    EXPECT(server.client, "AUTH reader peephole", "+OK");
    EXPECT(server.client, "EXISTS other", NO_KEY);
    server_stop(&server);

    server_restart(&server, STRINGS("--user", "default", "off", SHOP));
    EXPECT(server.client, "DBSIZE", "-NOAUTH ...");
    EXPECT(server.client, "AUTH default anything", "-WRONGPASS ...");
    EXPECT(server.client, "AUTH shop hunter2", "+OK");
    EXPECT(server.client, "RESET", "+RESET");
    EXPECT(server.client, "DBSIZE", "-NOAUTH ...");
    server_stop(&server);
}

Test(users, a_named_user_does_not_satisfy_protected_mode_while_default_is_open)
{
    struct test_server server = server_prepare();
    server_launch(&server, STRINGS("--bind", "0.0.0.0", SHOP), NULL);
    cr_assert_eq(process_wait(server.pid), 1);
    cr_assert(server_logged(&server, "with no password"));
}

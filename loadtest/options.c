#include "loadtest/options.h"

#include <inttypes.h>
#include <stdio.h>

#include "loadtest/workload.h"
#include "server/util/numbers.h"

#define DEFAULT_URL "redis://127.0.0.1"
#define DEFAULT_SECONDS 5
#define MAX_SECONDS 86400
#define MAX_ITEMS_IN_FLIGHT ((uint64_t)100000000)

/* The flags as they are typed, where that differs from the options that they amount to. */
struct flags {
    struct options options;
    const char *url, *host, *socket, *password, *type, *seconds;
    uint64_t port;
};

struct flag {
    const char *name;
    const char *value; /* What the help calls it; NULL for a switch, which sets a bool. */
    size_t offset;
    uint64_t min, max; /* Of a uint64_t. If both are zero, it is a string. */
    const char *help;
};

#define AT(member) offsetof(struct flags, member)

static const struct flag FLAGS[] = {
    {"--url", "URL", AT(url), 0, 0, "redis:// or unix:// (" DEFAULT_URL ":6390)"},
    {"--host", "HOST", AT(host), 0, 0, "in place of the URL's host"},
    {"--port", "N", AT(port), 1, UINT16_MAX, "in place of its port"},
    {"--socket", "PATH", AT(socket), 0, 0, "a Unix socket, in place of both"},
    {"--password", "TEXT", AT(password), 0, 0, "in place of its password"},
    {"--type", "TYPE", AT(type), 0, 0, "bloom, cuckoo, xor, or set for Redis's own (bloom)"},
    {"--items", "N", AT(options.n_items), 1, MAX_MEMBERS, "members in all, of 17 bytes (10000000)"},
    {"--error", "RATE", AT(options.error_rate), 0, 0,
     "error rate (0.01; for cuckoo, the server's default)"},
    {"--grow", NULL, AT(options.grow), 0, 0, "reserve nothing: adds create and grow the filter"},
    {"--overlay", "PERCENT", AT(options.overlay_percent), 0, 99,
     "of an Xor filter's items, added after its load (0)"},
    {"--key", "NAME", AT(options.key), 0, 0, "the key, or what the keys begin with (tamis-bench)"},
    {"--keys", "N", AT(options.n_keys), 1, MAX_KEYS, "each command takes another of N keys (1)"},
    {"--keep", NULL, AT(options.keep), 0, 0, "do not delete the keys afterwards"},
    {"--reuse", NULL, AT(options.reuse), 0, 0, "do not fill them: an earlier run kept them"},
    {"--connections", "N", AT(options.n_connections), 1, 100000,
     "each with one pipeline in flight (8)"},
    {"--pipeline", "N", AT(options.pipeline), 1, 1000000, "commands sent together (64)"},
    {"--batch", "N", AT(options.batch), 1, 1000000, "items in a command (1)"},
    {"--writes", "PERCENT", AT(options.write_percent), 0, 100,
     "commands that add (0); 100 goes from empty to full"},
    {"--multi", NULL, AT(options.multi), 0, 0, "wrap each pipeline in MULTI and EXEC"},
    {"--script", NULL, AT(options.script), 0, 0, "send each check as a Lua script, by EVALSHA"},
    {"--rate", "N", AT(options.rate), 1, 1000000000,
     "commands a second; latencies then count time spent queued"},
    {"--seconds", "S", AT(seconds), 0, 0, "how long to run (5; with --writes 100, until full)"},
    {"--seed", "N", AT(options.seed), 0, UINT64_MAX, "for the choice of items (1)"},
    {"--json", NULL, AT(options.json), 0, 0, "print the results as one JSON object"},
    {"--help", NULL, AT(options.help), 0, 0, "print this"},
};

void options_print_help(void)
{
    puts("Usage: tamis-bench [OPTION]...\n\n"
         "Measures Tamis, RedisBloom or Redis. It replaces the key with a filter of its own,\n"
         "sends checks and adds, and deletes the key. Half of the items checked are members.\n"
         "A latency is that of a whole pipeline. Defaults are in brackets.\n");
    for (const struct flag *flag = FLAGS; flag < FLAGS + COUNT_OF(FLAGS); flag++) {
        char usage[32];
        snprintf(usage, sizeof usage, "%s %s", flag->name, flag->value != NULL ? flag->value : "");
        printf("  %-19s%s\n", usage, flag->help);
    }
    puts("\nIt exits with 1 if the server denied a member, and with 2 on any other failure.\n\n"
         "Examples:\n"
         "  tamis-bench --pipeline 4 --batch 100\n"
         "  tamis-bench --type cuckoo --writes 100 --pipeline 4 --batch 100\n"
         "  tamis-bench --connections 50 --pipeline 1 --rate 50000 --writes 10\n"
         "  tamis-bench --port 6379 --type set --json");
}

static const struct flag *find_flag(const char *argument)
{
    const struct bytes name = {argument, strcspn(argument, "=")};
    for (size_t i = 0; i < COUNT_OF(FLAGS); i++) {
        if (bytes_equal(name, bytes_of(FLAGS[i].name)))
            return &FLAGS[i];
    }
    return NULL;
}

static bool set_value(const struct flag *flag, const char *text, void *field, struct error *error)
{
    uint64_t *const number = field;
    if (flag->max == 0)
        *(const char **)field = text;
    else if (!parse_u64(bytes_of(text), number) || *number < flag->min || *number > flag->max)
        return FAIL(error, "%s takes a number from %" PRIu64 " to %" PRIu64 ", not \"%s\"",
                    flag->name, flag->min, flag->max, text);
    return true;
}

static bool read_flags(int argc, char **argv, struct flags *flags, struct error *error)
{
    for (int i = 1; i < argc; i++) {
        const struct flag *const flag = find_flag(argv[i]);
        if (flag == NULL)
            return FAIL(error, "unknown option \"%s\"; --help lists them", argv[i]);

        void *const field = (char *)flags + flag->offset;
        const char *const equals = strchr(argv[i], '=');
        if (flag->value == NULL && equals != NULL)
            return FAIL(error, "%s takes no value", flag->name);
        if (flag->value == NULL)
            *(bool *)field = true;
        else if (equals == NULL && i + 1 == argc)
            return FAIL(error, "%s needs a value", flag->name);
        else if (!set_value(flag, equals != NULL ? equals + 1 : argv[++i], field, error))
            return false;
    }
    return true;
}

static bool override(char *part, size_t capacity, const char *text)
{
    return text == NULL || (size_t)snprintf(part, capacity, "%s", text) < capacity;
}

static bool settle_url(const struct flags *flags, struct url *url, struct error *error)
{
    if (!url_parse(flags->url, URL_TAMIS_PORT, url, error))
        return FAIL_WHILE(error, "bad --url");
    if (url->scheme == URL_TLS)
        return FAIL(error, "rediss:// is not supported: use the server's plain port");
    if (flags->socket != NULL)
        url->scheme = URL_UNIX;
    if (url->scheme == URL_UNIX && (flags->host != NULL || flags->port != 0))
        return FAIL(error, "a Unix socket has no --host or --port");
    if (flags->port != 0)
        url->port = (uint16_t)flags->port;
    return (override(url->host, sizeof url->host, flags->host) &&
            override(url->path, sizeof url->path, flags->socket) &&
            override(url->password, sizeof url->password, flags->password)) ||
           FAIL(error, "--host, --socket or --password is too long");
}

static bool settle_data(const struct flags *flags, struct options *options, struct error *error)
{
    while (strcasecmp(flags->type, TARGETS[options->target].name) != 0) {
        if (options->target++ == TARGET_SET)
            return FAIL(error, "--type is bloom, cuckoo, xor or set, not \"%s\"", flags->type);
    }
    double rate;
    if (options->error_rate != NULL &&
        (!parse_double(bytes_of(options->error_rate), &rate) || rate <= 0 || rate >= 1))
        return FAIL(error, "--error takes a rate between 0 and 1");
    if (options->error_rate != NULL && (options->grow || options->target == TARGET_SET))
        return FAIL(error, "--error does not go with --grow or --type set");
    if (options->grow && options->target == TARGET_XOR)
        return FAIL(error, "an Xor filter is loaded whole, so it cannot --grow");
    if (options->overlay_percent > 0 && options->target != TARGET_XOR)
        return FAIL(error, "only an Xor filter has an --overlay");
    if (strlen(options->key) > MAX_KEY_PREFIX)
        return FAIL(error, "--key is longer than %d bytes", MAX_KEY_PREFIX);
    if (options->n_items < options->n_keys * (options_only_add(options) ? options->batch : 1))
        return FAIL(error, "--items is too few for so many --keys, or for a --batch of adds");
    options->n_items -= options->n_items % options->n_keys;
    return true;
}

static bool settle_load(const struct flags *flags, struct options *options, struct error *error)
{
    if (options->reuse && options_only_add(options))
        return FAIL(error, "--writes 100 starts from empty, so it cannot --reuse");
    if (options->n_connections * options->pipeline * options->batch > MAX_ITEMS_IN_FLIGHT)
        return FAIL(error, "--connections times --pipeline times --batch is at most %" PRIu64,
                    MAX_ITEMS_IN_FLIGHT);
    if (flags->seconds == NULL)
        options->seconds = options_only_add(options) ? 0 : DEFAULT_SECONDS;
    else if (!parse_double(bytes_of(flags->seconds), &options->seconds) ||
             options->seconds < 0.001 || options->seconds > MAX_SECONDS)
        return FAIL(error, "--seconds takes a number from 0.001 to %d", MAX_SECONDS);
    return true;
}

bool options_parse(int argc, char **argv, struct options *options, struct error *error)
{
    struct flags flags = {.url = DEFAULT_URL,
                          .type = "bloom",
                          .options = {.key = "tamis-bench",
                                      .n_keys = 1,
                                      .n_items = 10000000,
                                      .n_connections = 8,
                                      .pipeline = 64,
                                      .batch = 1,
                                      .seed = 1}};
    if (!read_flags(argc, argv, &flags, error))
        return false;
    *options = flags.options;
    return options->help ||
           (settle_url(&flags, &options->url, error) && settle_data(&flags, options, error) &&
            settle_load(&flags, options, error));
}

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/cli/connect.h"
#include "server/cli/flags.h"
#include "server/cli/messages.h"
#include "server/cli/migrate_key.h"
#include "server/cli/redis_source.h"
#include "server/cli/replies.h"
#include "server/cli/subcommand.h"
#include "server/util/log.h"

enum { DEFAULT_ATTEMPTS = 3 };

#define VALKEY_BLOOM_TYPE "bloomfltr"

/* One run of the subcommand. */
struct run {
    struct migration migration;
    struct redis_source source;
    uint32_t db; /* The database whose filters are copied. */
    uint64_t n_skipped;
};

static bool identify_servers(struct run *run)
{
    struct client *const destination = run->migration.destination;
    const redisReply *const theirs = run->source.info; /* A source that denies it is no Tamis. */
    redisReply *ours = NULL;
    struct error error;
    bool fit = went_well(client_call(destination, REDIS_REPLY_STRING, &ours, &error, "INFO server"),
                         &error);
    if (fit && info_field(ours, "tamis_version").size == 0)
        fit = COMPLAIN("the destination is not a Tamis server");
    if (fit && bytes_equal(info_field(theirs, "run_id"), info_field(ours, "run_id")))
        fit = COMPLAIN("the source and the destination are the same server");
    run->migration.is_from_tamis = info_field(theirs, "tamis_version").size > 0;
    freeReplyObject(ours);
    return fit;
}

/* Returns whether the migration can go on. */
static bool visit_filter(struct migration *migration, struct bytes key)
{
    static const char *const words[] = {
        [VERDICT_COPIED] = "copied", [VERDICT_PRESENT] = "present", [VERDICT_GONE] = "gone"};
    const enum verdict verdict = migrate_key(migration, key);
    migration->n_keys[verdict]++;
    progress_erase();
    if (verdict < COUNT_OF(words))
        printf("%s %s\n", words[verdict], printable(key).text);
    else if (verdict == VERDICT_CHANGING)
        complain("%s was not copied: it changed during every attempt; stop the writes to it",
                 printable(key).text);
    else
        complain("%s was not copied: %s", printable(key).text, migration->error.text);
    return flush_results() && verdict != VERDICT_CUT_OFF;
}

/* Returns whether the key is a filter to copy. If it is not, this accounts for it. */
static bool sort_key(struct run *run, struct bytes key, const redisReply *type)
{
    const bool is_valkeys = strcmp(type->str, VALKEY_BLOOM_TYPE) == 0;
    const bool is_filter = (is_valkeys || migrate_family_of(type) != 0) && !is_staging_key(key);
    const uint32_t db = run->source.url.db;
    if (!is_filter) {
        if (db == run->db && strcmp(type->str, "none") != 0) {
            printf("skipped %s of type %s\n", printable(key).text,
                   printable(bytes_of(type->str)).text);
            run->n_skipped++;
        }
        return false;
    }
    if (db != run->db)
        complain("%s was not copied: it is in database %" PRIu32 "; name a database in the URL, as "
                 "in %s, to copy only that one",
                 printable(key).text, db, url_label(&run->source.url).text);
    else if (is_valkeys)
        complain("%s was not copied: it is a valkey-bloom filter (" VALKEY_BLOOM_TYPE "), which "
                 "Tamis cannot read; make it from its items with `tamis load`",
                 printable(key).text);
    else
        return true;
    run->migration.n_keys[VERDICT_FAILED]++;
    return false;
}

/* Asks for all the types at once, since most of a Redis's keys may be something else. Moves the
 * filters that are to be copied to the front of `keys`. */
static bool pick_filters(struct run *run, redisReply *keys, size_t *n_filters)
{
    struct client *const source = run->source.client;
    for (size_t i = 0; i < keys->elements; i++)
        client_appendf(source, "TYPE %b", keys->element[i]->str, keys->element[i]->len);
    progress_erase();
    for (size_t i = 0; i < keys->elements; i++) {
        redisReply *const key = keys->element[i];
        redisReply *type = NULL;
        struct error error;
        if (!went_well(client_expect(source, REDIS_REPLY_STATUS, &type, &error), &error))
            return false;
        if (sort_key(run, (struct bytes){key->str, key->len}, type)) {
            keys->element[i] = keys->element[*n_filters];
            keys->element[(*n_filters)++] = key;
        }
        freeReplyObject(type);
    }
    return true;
}

/* Returns whether every key was visited. */
static bool visit_all(struct run *run)
{
    for (redisReply *keys; redis_source_next(&run->source, &keys);) {
        if (keys == NULL)
            return true;
        size_t n_filters = 0;
        if (!pick_filters(run, keys, &n_filters))
            return false;
        run->migration.source = run->source.client;
        for (size_t i = 0; i < n_filters; i++) {
            const redisReply *const key = keys->element[i];
            if (!visit_filter(&run->migration, (struct bytes){key->str, key->len}))
                return false;
        }
    }
    return false;
}

static bool migrate_all(struct run *run)
{
    const bool finished = visit_all(run);
    const uint64_t *const n_keys = run->migration.n_keys;
    const uint64_t n_left =
        n_keys[VERDICT_CHANGING] + n_keys[VERDICT_FAILED] + n_keys[VERDICT_CUT_OFF];
    tell("Copied %s; %" PRIu64 " already there, %" PRIu64 " not copied, %s of other types skipped.",
         amount_of(n_keys[VERDICT_COPIED], "filter").text, n_keys[VERDICT_PRESENT], n_left,
         amount_of(run->n_skipped, "key").text);
    if (!finished)
        complain("the migration is incomplete; mend the cause above, and run it again");
    return finished && n_left == 0;
}

static int migrate(int argc, char **argv)
{
    struct run run = {.migration.max_attempts = DEFAULT_ATTEMPTS};
    struct migration *const migration = &run.migration;
    struct redis_source_options options = {"*", CHUNK_TIMEOUT_MS};
    const char *url_flag = NULL;
    const char *from_flag = NULL;
    bool replace = false, skip = false;
    const struct flag flags[] = {
        {"url", .text = &url_flag},
        {"from", .text = &from_flag},
        {"match", .text = &options.pattern},
        {"replace", .on = &replace},
        {"skip-existing", .on = &skip},
        {"attempts", .number = &migration->max_attempts, .min = 1},
        {NULL},
    };
    struct operands operands;
    struct url from, to;
    if (!flags_parse(argc, argv, flags, (const char *const[]){NULL}, &operands) ||
        !(from_flag != NULL || MISUSE("say where the filters are, with --from URL")) ||
        !(!replace || !skip || MISUSE("--replace and --skip-existing exclude each other")) ||
        !locate_source(from_flag, &from) || !locate_server(url_flag, &to))
        return EXIT_USAGE;

    migration->existing = replace ? EXISTING_REPLACE : skip ? EXISTING_SKIP : EXISTING_COMPARE;
    run.db = from.db;
    options.all_databases = !from.names_db;
    if (redis_source_open(&run.source, &from, options))
        migration->destination = connect_to(&to, CHUNK_TIMEOUT_MS);
    const bool done = migration->destination != NULL && identify_servers(&run) && migrate_all(&run);
    client_destroy(migration->destination);
    redis_source_close(&run.source);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct subcommand migrate_subcommand = {
    "migrate", "Copy filters out of RedisBloom, or another Tamis",
    "Usage: tamis migrate --from URL [--match GLOB] [--replace | --skip-existing]\n"
    "                     [--attempts N] [--url URL]\n"
    "\n"
    "Copies every matching filter with its expiry, and prints a line for each key. The\n"
    "source is only read. Stop the writes to it first: a filter that changes while it is\n"
    "copied is tried again, and then left out. Exits 1 if any filter was left out.\n"
    "\n"
    "Each filter appears whole or not at all, so it is safe to run again after an\n"
    "interruption. A key that the destination already has is compared with the source's,\n"
    "and is left alone and reported if they differ.\n"
    "\n"
    "  --from URL        The source, written as for --url. Any node of a cluster stands\n"
    "                    for all its primaries. Unless the URL names a database, as in\n"
    "                    /0, a filter outside database 0 counts as left out\n"
    "  --match GLOB      Only these keys (*)\n"
    "  --replace         Overwrite keys that the destination has\n"
    "  --skip-existing   Keep them without comparing: the quickest way to resume\n"
    "  --attempts N      Tries for a filter that keeps changing (3)\n" URL_FLAG_HELP "\n"
    "Examples:\n"
    "  tamis migrate --from redis://localhost:6379\n"
    "  tamis migrate --from rediss://:secret@old:6380 --match 'seen:*' --replace\n",
    migrate};

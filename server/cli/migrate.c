#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/cli/connect.h"
#include "server/cli/flags.h"
#include "server/cli/messages.h"
#include "server/cli/migrate_key.h"
#include "server/cli/subcommand.h"
#include "server/util/log.h"
#include "server/util/numbers.h"

enum { DEFAULT_ATTEMPTS = 3, SCAN_COUNT = 1000 };

struct survey {
    struct migration migration;
    const char *pattern;
    uint64_t n_skipped;
};

/* The value of a line of INFO, or nothing. */
static struct bytes info_field(const redisReply *info, const char *label)
{
    const char *const line = info != NULL ? strstr(info->str, label) : NULL;
    const char *const value = line != NULL ? line + strlen(label) : "";
    return (struct bytes){value, strcspn(value, "\r\n")};
}

static bool identify_servers(struct migration *migration)
{
    redisReply *theirs = NULL;
    redisReply *ours = NULL;
    /* A hosted Redis may deny INFO, and then it is no Tamis. */
    const enum status status =
        client_call(migration->source, REDIS_REPLY_STRING, &theirs, "INFO server");
    bool fit =
        (status == STATUS_DECLINED || went_well(migration->source, status)) &&
        went_well(migration->destination,
                  client_call(migration->destination, REDIS_REPLY_STRING, &ours, "INFO server"));
    if (fit && info_field(ours, "\ntamis_version:").size == 0)
        fit = COMPLAIN("the destination is not a Tamis server");
    if (fit && bytes_equal(info_field(theirs, "\nrun_id:"), info_field(ours, "\nrun_id:")))
        fit = COMPLAIN("the source and the destination are the same server");
    migration->is_from_tamis = info_field(theirs, "\ntamis_version:").size > 0;
    freeReplyObject(theirs);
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
        complain("%s was not copied: %s", printable(key).text, migration->problem.text);
    return flush_results() && verdict != VERDICT_CUT_OFF;
}

/* Asks for all the types at once, since most of a Redis's keys may be something else. Moves the
 * filters to the front of `keys`. */
static bool pick_filters(struct survey *survey, redisReply *keys, size_t *n_filters)
{
    struct client *const source = survey->migration.source;
    for (size_t i = 0; i < keys->elements; i++)
        client_appendf(source, "TYPE %b", keys->element[i]->str, keys->element[i]->len);
    progress_erase();
    for (size_t i = 0; i < keys->elements; i++) {
        redisReply *const element = keys->element[i];
        const struct bytes key = {element->str, element->len};
        redisReply *type = NULL;
        if (!went_well(source, client_expect(source, REDIS_REPLY_STATUS, &type)))
            return false;
        if (migrate_family_of(type) != 0 && !is_staging_key(key)) {
            keys->element[i] = keys->element[*n_filters];
            keys->element[(*n_filters)++] = element;
        } else if (strcmp(type->str, "none") != 0) {
            printf("skipped %s of type %s\n", printable(key).text,
                   printable(bytes_of(type->str)).text);
            survey->n_skipped++;
        }
        freeReplyObject(type);
    }
    return true;
}

static bool read_page(const redisReply *page, uint64_t *cursor)
{
    bool fit = page->elements == 2 && page->element[0]->type == REDIS_REPLY_STRING &&
               page->element[1]->type == REDIS_REPLY_ARRAY &&
               parse_u64((struct bytes){page->element[0]->str, page->element[0]->len}, cursor);
    for (size_t i = 0; fit && i < page->element[1]->elements; i++)
        fit = page->element[1]->element[i]->type == REDIS_REPLY_STRING;
    return fit || COMPLAIN("the source did not answer SCAN with a cursor and keys");
}

/* Returns whether every key was visited. */
static bool visit_all(struct survey *survey)
{
    struct client *const source = survey->migration.source;
    uint64_t cursor = 0;
    bool going = true;
    do {
        redisReply *page = NULL;
        size_t n_filters = 0;
        going = went_well(source, client_call(source, REDIS_REPLY_ARRAY, &page,
                                              "SCAN %" PRIu64 " MATCH %s COUNT %d", cursor,
                                              survey->pattern, SCAN_COUNT)) &&
                read_page(page, &cursor) && pick_filters(survey, page->element[1], &n_filters);
        for (size_t i = 0; going && i < n_filters; i++) {
            const redisReply *const key = page->element[1]->element[i];
            going = visit_filter(&survey->migration, (struct bytes){key->str, key->len});
        }
        freeReplyObject(page);
    } while (going && cursor != 0);
    return going;
}

static bool migrate_all(struct survey *survey)
{
    const bool finished = visit_all(survey);
    const uint64_t *const n_keys = survey->migration.n_keys;
    const uint64_t n_left =
        n_keys[VERDICT_CHANGING] + n_keys[VERDICT_FAILED] + n_keys[VERDICT_CUT_OFF];
    tell("Copied %s; %" PRIu64 " already there, %" PRIu64 " not copied, %s of other types skipped.",
         amount_of(n_keys[VERDICT_COPIED], "filter").text, n_keys[VERDICT_PRESENT], n_left,
         amount_of(survey->n_skipped, "key").text);
    if (!finished)
        complain("stopped early; run it again to go on");
    return finished && n_left == 0;
}

static int migrate(int argc, char **argv)
{
    struct survey survey = {.migration.max_attempts = DEFAULT_ATTEMPTS, .pattern = "*"};
    struct migration *const migration = &survey.migration;
    const char *url_flag = NULL;
    const char *from_flag = NULL;
    bool replace = false, skip = false;
    const struct flag flags[] = {
        {"url", .text = &url_flag},
        {"from", .text = &from_flag},
        {"match", .text = &survey.pattern},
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
    migration->source = chunks_connect(&from);
    migration->destination = migration->source != NULL ? chunks_connect(&to) : NULL;
    const bool done =
        migration->destination != NULL && identify_servers(migration) && migrate_all(&survey);
    client_destroy(migration->destination);
    client_destroy(migration->source);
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
    "  --from URL        The source, written as for --url\n"
    "  --match GLOB      Only these keys (*)\n"
    "  --replace         Overwrite keys that the destination has\n"
    "  --skip-existing   Keep them without comparing: the quickest way to resume\n"
    "  --attempts N      Tries for a filter that keeps changing (3)\n" URL_FLAG_HELP "\n"
    "Examples:\n"
    "  tamis migrate --from redis://localhost:6379\n"
    "  tamis migrate --from rediss://:secret@old:6380 --match 'seen:*' --replace\n",
    migrate};

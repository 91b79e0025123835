/* A restore loads every filter under a staging key, which changes none of the user's keys, and then
 * renames them all in one MULTI block. A failure before that block only has to remove the staging
 * keys. */
#include <inttypes.h>
#include <stdlib.h>

#include "server/cli/backup_file.h"
#include "server/cli/chunks.h"
#include "server/cli/connect.h"
#include "server/cli/flags.h"
#include "server/cli/interrupt.h"
#include "server/cli/messages.h"
#include "server/cli/replies.h"
#include "server/cli/subcommand.h"
#include "server/util/log.h"

/* Replies are read once this many commands, or bytes of chunks, are on their way. */
enum { MAX_PENDING = 1024, MAX_PENDING_BYTES = 4 * CHUNK_SIZE };

/* A block pauses the server and must fit its limit, so more keys than this take several. */
enum { MAX_BLOCK_KEYS = 100000, MAX_BLOCK_KEY_BYTES = 32 * MIB };

enum { MAX_NAMED = 5 }; /* Keys that get a line of complaint each. */

struct restore {
    struct backup_file file;
    struct client *client;
    struct error error; /* Of the client's latest failure. */
    bool replace;
    struct saved_filter *filters; /* Those of the file that are to be restored. */
    size_t n_filters;

    char *room;                                      /* For one chunk, while filters are staged. */
    const struct saved_filter *pending[MAX_PENDING]; /* For each reply that is due, its filter. */
    size_t n_pending;
    uint64_t pending_bytes;

    size_t n_staged; /* The first so many filters may have a staging key. */
    size_t n_restored;
    size_t n_expired;
    size_t n_refused; /* Failures of single keys. */
    bool is_connected;
    bool is_uncertain; /* A block was sent, and its outcome is not known. */
};

/* Whether a call on the client succeeded. Complains if not. */
static bool check(struct restore *restore, bool ok)
{
    restore->is_connected &= ok || restore->error.status == STATUS_DECLINED;
    return went_well(ok, &restore->error);
}

static void refuse(struct restore *restore, const struct saved_filter *saved, const char *cause)
{
    if (restore->n_refused++ < MAX_NAMED)
        complain("cannot restore %s: %s", printable(saved->key).text, cause);
}

static void refuse_taken_key(struct restore *restore, const struct saved_filter *saved)
{
    refuse(restore, saved, "the key exists; --replace would replace it");
}

/* Expiries are judged by the server's clock. */
static bool read_clock(struct restore *restore, uint64_t *now_ms)
{
    redisReply *reply = NULL;
    if (!check(restore,
               client_call(restore->client, REDIS_REPLY_ARRAY, &reply, &restore->error, "TIME")))
        return false;
    const bool is_time =
        reply->elements == 2 && reply->element[0]->str != NULL && reply->element[1]->str != NULL;
    if (is_time)
        *now_ms = 1000 * strtoull(reply->element[0]->str, NULL, 10) +
                  strtoull(reply->element[1]->str, NULL, 10) / 1000;
    freeReplyObject(reply);
    return is_time || COMPLAIN("TIME did not answer with a time");
}

static bool has_expired(const struct saved_filter *saved, uint64_t now_ms)
{
    return saved->expire_at_ms != 0 && saved->expire_at_ms <= now_ms;
}

/* A staging key in the backup is an import or a restore that was under way. */
static bool choose_filters(struct restore *restore)
{
    uint64_t now_ms = 0;
    if (!read_clock(restore, &now_ms))
        return false;
    restore->filters = restore->file.filters;
    for (size_t i = 0; i < restore->file.heading.n_filters; i++) {
        const struct saved_filter saved = restore->file.filters[i];
        if (has_expired(&saved, now_ms))
            restore->n_expired++;
        else if (!is_staging_key(saved.key))
            restore->filters[restore->n_filters++] = saved;
    }
    return true;
}

static bool may_take_keys(struct restore *restore)
{
    for (size_t start = 0; !restore->replace && start < restore->n_filters; start += MAX_PENDING) {
        const size_t end = min_u64(start + MAX_PENDING, restore->n_filters);
        for (size_t i = start; i < end; i++)
            client_append(restore->client,
                          (const struct bytes[]){bytes_of("EXISTS"), restore->filters[i].key}, 2);
        for (size_t i = start; i < end; i++) {
            long long exists = 0;
            if (!check(restore, client_expect_integer(restore->client, &exists, &restore->error))) {
                restore->is_connected = false; /* Unread replies would answer later commands. */
                return false;
            }
            if (exists)
                refuse_taken_key(restore, &restore->filters[i]);
        }
    }
    return restore->n_refused == 0;
}

/* Staging */

/* Reads every reply that is due. Only the first error is reported, since it causes the others. */
static bool await_replies(struct restore *restore)
{
    bool all_ok = true;
    for (size_t i = 0; i < restore->n_pending && restore->is_connected; i++) {
        const struct saved_filter *const saved = restore->pending[i];
        const bool ok = client_expect(restore->client, CLIENT_ANY_REPLY, NULL, &restore->error);
        if (ok || restore->error.status != STATUS_DECLINED) {
            restore->n_staged = (size_t)(saved - restore->filters) + 1;
            check(restore, ok);
        } else if (all_ok) {
            refuse(restore, saved, client_refusal(restore->client));
        }
        all_ok &= ok;
    }
    restore->n_pending = restore->pending_bytes = 0;
    return all_ok;
}

/* Call it after queueing each command. */
static bool note_pending(struct restore *restore, const struct saved_filter *saved, size_t size)
{
    restore->pending[restore->n_pending++] = saved;
    restore->pending_bytes += size;
    const bool is_full =
        restore->n_pending == MAX_PENDING || restore->pending_bytes >= MAX_PENDING_BYTES;
    return (!is_full || await_replies(restore)) && !interrupted();
}

static bool stage(struct restore *restore, const struct saved_filter *saved)
{
    struct client *const client = restore->client;
    const struct staging_key staging = staging_key_for(saved->key);
    client_appendf(client, "DEL %s", staging.text); /* A restore that was killed leaves it. */
    if (!note_pending(restore, saved, 0))
        return false;

    struct chunk_cutter cutter = {saved->header, fileno(restore->file.stream), saved->offset,
                                  restore->room};
    do {
        const enum status status = chunks_cut(&cutter);
        if (status != STATUS_OK)
            return COMPLAIN("%s: %s", restore->file.name, status_text(status));
        client_appendf(client, "FILTER.LOADCHUNK %s %" PRIu64 " %b", staging.text, cutter.iterator,
                       cutter.data.data, cutter.data.size);
        if (!note_pending(restore, saved, cutter.data.size))
            return false;
        const uint64_t n_bytes = saved->offset + cutter.n_cut;
        progress_show("restoring", n_bytes, restore->file.size, n_bytes, "bytes");
    } while (!cutter.is_done);

    if (saved->expire_at_ms == 0)
        return true;
    client_appendf(client, "PEXPIREAT %s %" PRIu64, staging.text, saved->expire_at_ms);
    return note_pending(restore, saved, 0);
}

static bool stage_all(struct restore *restore)
{
    restore->room = malloc(CHUNK_SIZE);
    bool all_ok = restore->room != NULL || COMPLAIN("not enough memory");
    for (size_t i = 0; all_ok && i < restore->n_filters; i++)
        all_ok = stage(restore, &restore->filters[i]);
    free(restore->room);
    return await_replies(restore) && all_ok;
}

static bool discard_staged(struct restore *restore)
{
    bool ok = restore->is_connected;
    for (size_t done = 0; done < restore->n_staged && ok; done += MAX_PENDING) {
        const size_t n = min_u64(restore->n_staged - done, MAX_PENDING);
        client_begin(restore->client, 1 + n);
        client_arguments(restore->client, (const struct bytes[]){bytes_of("DEL")}, 1);
        for (size_t i = 0; i < n; i++) {
            const struct staging_key staging = staging_key_for(restore->filters[done + i].key);
            client_arguments(restore->client, (const struct bytes[]){bytes_of(staging.text)}, 1);
        }
        ok = client_expect(restore->client, REDIS_REPLY_INTEGER, NULL, &restore->error);
    }
    return ok || restore->n_staged == 0;
}

/* Renaming */

static size_t block_size(const struct saved_filter *filters, size_t n_filters)
{
    size_t n = 0;
    for (size_t bytes = 0; n < min_u64(n_filters, MAX_BLOCK_KEYS) && bytes < MAX_BLOCK_KEY_BYTES;)
        bytes += filters[n++].key.size;
    return n;
}

/* If a command is not queued, EXEC is refused too, so only EXEC's reply need be looked at.
 * Returns that reply, or NULL after complaining. */
static redisReply *run_block(struct restore *restore, const struct saved_filter *filters, size_t n)
{
    struct client *const client = restore->client;
    client_appendf(client, "MULTI");
    for (size_t i = 0; i < n; i++)
        client_appendf(client, "%s %s %b", restore->replace ? "RENAME" : "RENAMENX",
                       staging_key_for(filters[i].key).text, filters[i].key.data,
                       filters[i].key.size);
    client_appendf(client, "EXEC");
    bool is_connected = true;
    for (size_t i = 0; i <= n && is_connected; i++)
        is_connected = client_expect(client, CLIENT_ANY_REPLY, NULL, &restore->error) ||
                       restore->error.status == STATUS_DECLINED;
    redisReply *replies = NULL;
    if (!check(restore,
               is_connected && client_expect(client, REDIS_REPLY_ARRAY, &replies, &restore->error)))
        restore->is_uncertain = !restore->is_connected || was_told(client, "UNCERTAIN");
    return replies;
}

/* A staged filter has its expiry, so it may be gone by the time of its rename. */
static bool count_block(struct restore *restore, const struct saved_filter *filters, size_t n,
                        const redisReply *replies)
{
    uint64_t now_ms = 0;
    const bool has_clock = read_clock(restore, &now_ms);
    for (size_t i = 0; i < min_u64(n, replies->elements); i++) {
        const redisReply *const reply = replies->element[i];
        if (reply->type == REDIS_REPLY_ERROR && has_expired(&filters[i], now_ms))
            restore->n_expired++;
        else if (reply->type == REDIS_REPLY_ERROR)
            refuse(restore, &filters[i], reply->str);
        else if (reply->type == REDIS_REPLY_INTEGER && reply->integer == 0)
            refuse_taken_key(restore, &filters[i]);
        else
            restore->n_restored++;
    }
    return has_clock;
}

/* Once it has begun it goes on to the end, through a signal or the refusal of a key. */
static bool rename_all(struct restore *restore)
{
    for (size_t done = 0, n = 0; done < restore->n_filters; done += n) {
        const struct saved_filter *const filters = restore->filters + done;
        n = block_size(filters, restore->n_filters - done);
        redisReply *const replies = run_block(restore, filters, n);
        const bool all_ok = replies != NULL && count_block(restore, filters, n, replies);
        freeReplyObject(replies);
        if (!all_ok)
            return false;
    }
    return restore->n_refused == 0;
}

static void tell_failure(const struct restore *restore, bool is_cleaned_up)
{
    if (restore->n_refused > MAX_NAMED)
        complain("cannot restore %s", amount_of(restore->n_refused - MAX_NAMED, "other key").text);
    if (!is_cleaned_up)
        complain("keys named " STAGING_PREFIX "* may be left; the next restore of this backup "
                 "removes them");
    if (restore->is_uncertain)
        tell("It is not known whether the filters were restored. Run it again with --replace.");
    else if (restore->n_restored > 0)
        tell("Restored only %s of %s. Run it again with --replace.",
             amount_of(restore->n_restored, NULL).text,
             amount_of(restore->n_filters, "filter").text);
    else
        tell("Nothing was restored.");
}

/* The keys are looked at before the work, to fail early, and after it, since that may be long. */
static bool run(struct restore *restore)
{
    restore->is_connected = true;
    if (!choose_filters(restore) || !may_take_keys(restore) || !stage_all(restore) ||
        !may_take_keys(restore) || interrupted() || !rename_all(restore)) {
        tell_failure(restore, discard_staged(restore));
        return false;
    }
    tell("Restored %s from %s.", amount_of(restore->n_restored, "filter").text, restore->file.name);
    if (restore->n_expired > 0)
        tell("Left out %s that had expired.", amount_of(restore->n_expired, "filter").text);
    return true;
}

static int restore_backup(int argc, char **argv)
{
    struct restore restore = {0};
    const char *url_flag = NULL;
    const struct flag flags[] = {
        {"replace", .on = &restore.replace}, {"url", .text = &url_flag}, {NULL}};
    struct operands operands;
    struct url url;
    if (!flags_parse(argc, argv, flags, (const char *const[]){"FILE", NULL}, &operands) ||
        !locate_server(url_flag, &url))
        return EXIT_USAGE;

    if (backup_file_open(&restore.file, operands.values[0]))
        restore.client = connect_to(&url, CHUNK_TIMEOUT_MS);
    interrupt_watch();
    const bool done = restore.client != NULL && run(&restore);
    client_destroy(restore.client);
    backup_file_close(&restore.file);
    interrupt_reraise();
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct subcommand restore_subcommand = {
    "restore", "Bring a backup's filters back to a server",
    "Usage: tamis restore FILE [--replace] [--url URL]\n"
    "\n"
    "Verifies a file from `tamis backup`, sends all of its filters, and then puts them in\n"
    "place together. If the file is damaged, the filters do not fit, or one of the keys\n"
    "exists, nothing is restored. Keys that the backup lacks are left alone. A FILE of -\n"
    "is standard input.\n"
    "\n"
    "  --replace         Replace the keys that exist. They answer until then, so the server\n"
    "                    needs memory for both\n" URL_FLAG_HELP "\n"
    "Examples:\n"
    "  tamis restore /backup/tamis.backup\n"
    "  docker exec -i CONTAINER tamis restore - --replace < tamis.backup\n",
    restore_backup};

/* A filter is loaded under a staging key, given its expiry, and renamed into place.
 *
 * RedisBloom's dump is read from the live filter, and its counters can stay the same across a
 * change: an add and a delete, a compaction, a key that is made anew. So a copy counts only if a
 * second dump, begun after the first has ended, has the same bytes. */
#include "server/cli/migrate_key.h"

#include <stdio.h>

#include "lib/xxh3.h"
#include "server/cli/messages.h"
#include "server/cli/replies.h"
#include "server/util/log.h"

/* For a staged filter whose migration is killed and never run again. */
enum { STAGING_LIFETIME_S = 24 * 3600 };

struct move {
    struct migration *migration;
    struct problem *problem;
    struct bytes key;
    struct staging_key staging;
    struct remote_key from;
};

enum filter_family migrate_family_of(const redisReply *type)
{
    for (enum filter_family family = 1; family < FAMILY_END; family++) {
        if (strcmp(type->str, filter_families[family].type_name) == 0)
            return family;
    }
    return 0;
}

/* Reads the integer that answers the command just queued. */
static enum status read_integer(const struct move *move, struct client *client, long long *value)
{
    redisReply *reply = NULL;
    const enum status status = client_expect(client, REDIS_REPLY_INTEGER, &reply);
    if (status == STATUS_OK)
        *value = reply->integer;
    freeReplyObject(reply);
    return chunks_explain(client, status, move->problem);
}

/* Reads one more chunk into the digest. */
static enum status advance(const struct move *move, const char *doing, struct chunk_reader *reader,
                           uint64_t *digest)
{
    const enum status status = chunks_next(reader, move->problem);
    *digest = XXH3_64bits_withSeed(reader->data.data, reader->data.size, *digest);
    char label[48];
    snprintf(label, sizeof label, "%s %.32s", doing, printable(move->key).text);
    progress_show(label, min_u64(reader->received, reader->size), reader->size,
                  move->migration->n_keys[VERDICT_COPIED], "filters copied");
    return status;
}

static enum status digest_of(const struct move *move, struct remote_key filter, uint64_t *digest)
{
    struct chunk_reader reader = {.from = filter};
    enum status status = STATUS_OK;
    *digest = 0;
    do
        status = advance(move, "verifying", &reader, digest);
    while (status == STATUS_OK && reader.iterator != 0);
    chunks_end(&reader);
    return status;
}

static long long number_in(const redisReply *info, const char *name)
{
    const redisReply *const field = map_field(info, name, REDIS_REPLY_INTEGER);
    return field != NULL ? field->integer : 0;
}

/* RedisBloom has no dump of a Cuckoo filter without items, so one is made to its description. */
static enum status stage_empty_cuckoo(const struct move *move)
{
    struct client *const source = move->migration->source;
    struct client *const destination = move->migration->destination;
    redisReply *info = NULL;
    enum status status =
        client_call(source, REDIS_REPLY_ARRAY, &info, "CF.INFO %b", move->key.data, move->key.size);
    if (status != STATUS_OK)
        return chunks_explain(source, status, move->problem);
    const long long bucket_size = number_in(info, "Bucket size");
    const unsigned long long capacity =
        max_u64((uint64_t)number_in(info, "Number of buckets"), 2) * (uint64_t)bucket_size;
    status = client_call(destination, REDIS_REPLY_STATUS, NULL,
                         "CF.RESERVE %s %llu BUCKETSIZE %lld MAXITERATIONS %lld EXPANSION %lld",
                         move->staging.text, capacity, bucket_size,
                         number_in(info, "Max iterations"), number_in(info, "Expansion rate"));
    freeReplyObject(info);
    return chunks_explain(destination, status, move->problem);
}

/* Passes the dump on. Data that is refused may only be torn by a change at the source, which takes
 * the whole digest to tell: so that is no failure here, and the reason is left in `problem`. */
static enum status relay(const struct move *move, uint64_t *digest, bool *is_refused)
{
    const struct remote_key to = {move->migration->destination, bytes_of(move->staging.text),
                                  move->from.family};
    struct chunk_reader reader = {.from = move->from};
    enum status status = advance(move, "copying", &reader, digest);
    if (status == STATUS_OK && reader.iterator == 0 && move->from.family == FAMILY_CUCKOO)
        status = stage_empty_cuckoo(move);
    while (status == STATUS_OK && reader.iterator != 0) {
        if (!*is_refused)
            status = chunks_send(to, reader.iterator, reader.data, move->problem);
        *is_refused |= status == STATUS_DECLINED && reader.n_chunks > 1;
        if (status == STATUS_OK || (status == STATUS_DECLINED && *is_refused))
            status = advance(move, "copying", &reader, digest);
    }
    chunks_end(&reader);
    return status;
}

/* Leaves the filter under the staging key. STATUS_STALE if the source changed meanwhile. */
static enum status stage(const struct move *move)
{
    struct client *const destination = move->migration->destination;
    uint64_t copied = 0, present = 0;
    bool is_refused = false;
    long long is_staged = 0;
    enum status status = relay(move, &copied, &is_refused);
    if (status == STATUS_OK) {
        client_appendf(destination, "EXPIRE %s %d", move->staging.text, STAGING_LIFETIME_S);
        status = read_integer(move, destination, &is_staged);
    }
    if (status == STATUS_OK)
        status = digest_of(move, move->from, &present);
    if (status != STATUS_OK)
        return status;
    if (present != copied)
        return STATUS_STALE;
    if (!is_refused && !is_staged)
        problem_set(move->problem, "the source's dump ended before all that it announced");
    return is_refused || !is_staged ? STATUS_DECLINED : STATUS_OK;
}

/* The time left is carried over, not the date, so the two clocks need not agree. */
static enum status copy_expiry(const struct move *move, struct bytes target)
{
    struct client *const source = move->migration->source;
    struct client *const destination = move->migration->destination;
    enum { LASTING = -1 };
    long long ttl_ms = 0;
    client_appendf(source, "PTTL %b", move->key.data, move->key.size);
    const enum status status = read_integer(move, source, &ttl_ms);
    if (status != STATUS_OK)
        return status;
    if (ttl_ms == LASTING)
        client_appendf(destination, "PERSIST %b", target.data, target.size);
    else if (ttl_ms > 0)
        client_appendf(destination, "PEXPIRE %b %lld", target.data, target.size, ttl_ms);
    else
        return STATUS_STALE;
    return read_integer(move, destination, &(long long){0});
}

/* A key that an earlier run copied will do, if the source has not changed since. */
static enum status accept_existing(const struct move *move)
{
    struct client *const destination = move->migration->destination;
    uint64_t staged = 0, existing = 0;
    enum status status =
        digest_of(move, (struct remote_key){destination, bytes_of(move->staging.text)}, &staged);
    if (status == STATUS_OK)
        status = digest_of(move, (struct remote_key){destination, move->key}, &existing);
    if (status != STATUS_OK)
        return status;
    if (staged == existing)
        return copy_expiry(move, move->key);
    problem_set(move->problem, "the destination holds something else under that key; "
                               "--replace overwrites it, and --skip-existing keeps it");
    return STATUS_DECLINED;
}

static enum status install(const struct move *move, enum verdict *verdict)
{
    struct client *const destination = move->migration->destination;
    enum status status = copy_expiry(move, bytes_of(move->staging.text));
    if (status != STATUS_OK)
        return status;
    const bool replaces = move->migration->existing == EXISTING_REPLACE;
    redisReply *reply = NULL;
    status = client_call(destination, CLIENT_ANY_REPLY, &reply, "%s %s %b",
                         replaces ? "RENAME" : "RENAMENX", move->staging.text, move->key.data,
                         move->key.size);
    if (status != STATUS_OK)
        return chunks_explain(destination, status, move->problem);
    *verdict = replaces || reply->integer == 1 ? VERDICT_COPIED : VERDICT_PRESENT;
    freeReplyObject(reply);
    return *verdict == VERDICT_PRESENT && move->migration->existing == EXISTING_COMPARE
               ? accept_existing(move)
               : STATUS_OK;
}

/* Sets *family to 0 if the key holds no filter. */
static enum status look_up(const struct move *move, enum filter_family *family,
                           struct problem *problem)
{
    struct client *const source = move->migration->source;
    redisReply *type = NULL;
    const enum status status =
        client_call(source, REDIS_REPLY_STATUS, &type, "TYPE %b", move->key.data, move->key.size);
    if (status == STATUS_OK)
        *family = migrate_family_of(type);
    freeReplyObject(type);
    return chunks_explain(source, status, problem);
}

static enum status attempt(struct move *move, enum verdict *verdict)
{
    const struct migration *const migration = move->migration;
    enum filter_family family = 0;
    enum status status = look_up(move, &family, move->problem);
    *verdict = VERDICT_GONE;
    if (status != STATUS_OK || family == 0)
        return status;
    move->from =
        (struct remote_key){migration->source, move->key, migration->is_from_tamis ? 0 : family};
    status = stage(move);
    if (status == STATUS_OK)
        status = install(move, verdict);

    /* Most any command is refused if the key is deleted, or expires, under it. */
    enum filter_family now = family;
    if (status == STATUS_DECLINED && look_up(move, &now, &(struct problem){0}) == STATUS_OK &&
        now != family)
        return STATUS_STALE;
    return status;
}

enum verdict migrate_key(struct migration *migration, struct bytes key)
{
    struct client *const destination = migration->destination;
    struct move move = {migration, &migration->problem, key, staging_key_for(key)};
    enum verdict verdict = VERDICT_PRESENT;
    long long exists = 0;
    enum status status = staging_discard(destination, &move.staging, move.problem);
    if (status == STATUS_OK && migration->existing == EXISTING_SKIP) {
        client_appendf(destination, "EXISTS %b", key.data, key.size);
        status = read_integer(&move, destination, &exists);
    }

    bool again = status == STATUS_OK && !exists;
    for (uint64_t n = 1; again; n++) {
        status = attempt(&move, &verdict);
        struct problem untidy;
        if ((status != STATUS_OK || verdict != VERDICT_COPIED) &&
            staging_discard(destination, &move.staging, &untidy) != STATUS_OK) {
            *move.problem = untidy;
            return VERDICT_CUT_OFF;
        }
        again = status == STATUS_STALE && n < migration->max_attempts;
        if (again)
            tell("%s changed while it was being copied; trying again.", printable(key).text);
    }
    if (status == STATUS_OK)
        return verdict;
    if (status == STATUS_STALE)
        return VERDICT_CHANGING;
    return status == STATUS_DECLINED ? VERDICT_FAILED : VERDICT_CUT_OFF;
}

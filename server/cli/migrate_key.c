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
    struct error *error;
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

/* Reads one more chunk into the digest. */
static bool advance(const struct move *move, const char *doing, struct chunk_reader *reader,
                    uint64_t *digest)
{
    const bool ok = chunks_next(reader, move->error);
    *digest = XXH3_64bits_withSeed(reader->data.data, reader->data.size, *digest);
    char label[48];
    snprintf(label, sizeof label, "%s %.32s", doing, printable(move->key).text);
    progress_show(label, min_u64(reader->received, reader->size), reader->size,
                  move->migration->n_keys[VERDICT_COPIED], "filters copied");
    return ok;
}

static bool digest_of(const struct move *move, struct remote_key filter, uint64_t *digest)
{
    struct chunk_reader reader = {.from = filter};
    bool ok = true;
    *digest = 0;
    do
        ok = advance(move, "verifying", &reader, digest);
    while (ok && reader.iterator != 0);
    chunks_end(&reader);
    return ok;
}

static long long number_in(const redisReply *info, const char *name)
{
    const redisReply *const field = map_field(info, name, REDIS_REPLY_INTEGER);
    return field != NULL ? field->integer : 0;
}

/* RedisBloom has no dump of a Cuckoo filter without items, so one is made to its description. */
static bool stage_empty_cuckoo(const struct move *move)
{
    struct client *const source = move->migration->source;
    struct client *const destination = move->migration->destination;
    redisReply *info = NULL;
    if (!client_call(source, REDIS_REPLY_ARRAY, &info, move->error, "CF.INFO %b", move->key.data,
                     move->key.size))
        return false;
    const long long bucket_size = number_in(info, "Bucket size");
    const unsigned long long capacity =
        max_u64((uint64_t)number_in(info, "Number of buckets"), 2) * (uint64_t)bucket_size;
    const bool ok =
        client_call(destination, REDIS_REPLY_STATUS, NULL, move->error,
                    "CF.RESERVE %s %llu BUCKETSIZE %lld MAXITERATIONS %lld EXPANSION %lld",
                    move->staging.text, capacity, bucket_size, number_in(info, "Max iterations"),
                    number_in(info, "Expansion rate"));
    freeReplyObject(info);
    return ok;
}

/* Passes the dump on. Data that is refused may only be torn by a change at the source, which takes
 * the whole digest to tell: so that is no failure here, and the reason is left in the error. */
static bool relay(const struct move *move, uint64_t *digest, bool *is_refused)
{
    const struct remote_key to = {move->migration->destination, bytes_of(move->staging.text),
                                  move->from.family};
    struct chunk_reader reader = {.from = move->from};
    bool ok = advance(move, "copying", &reader, digest);
    if (ok && reader.iterator == 0 && move->from.family == FAMILY_CUCKOO)
        ok = stage_empty_cuckoo(move);
    while (ok && reader.iterator != 0) {
        if (!*is_refused && !chunks_send(to, reader.iterator, reader.data, move->error))
            ok = *is_refused = move->error->status == STATUS_DECLINED && reader.n_chunks > 1;
        ok = ok && advance(move, "copying", &reader, digest);
    }
    chunks_end(&reader);
    return ok;
}

/* Leaves the filter under the staging key. STATUS_STALE if the source changed meanwhile. */
static bool stage(const struct move *move)
{
    struct client *const destination = move->migration->destination;
    uint64_t copied = 0, present = 0;
    bool is_refused = false;
    long long is_staged = 0;
    if (!relay(move, &copied, &is_refused))
        return false;
    client_appendf(destination, "EXPIRE %s %d", move->staging.text, STAGING_LIFETIME_S);
    if (!client_expect_integer(destination, &is_staged, move->error) ||
        !digest_of(move, move->from, &present))
        return false;
    if (present != copied)
        return succeeded(STATUS_STALE, move->error);
    return !is_refused &&
           (is_staged || FAIL(move->error, "the source's dump ended before all that it announced"));
}

/* The time left is carried over, not the date, so the two clocks need not agree. */
static bool copy_expiry(const struct move *move, struct bytes target)
{
    struct client *const source = move->migration->source;
    struct client *const destination = move->migration->destination;
    enum { LASTING = -1 };
    long long ttl_ms = 0;
    client_appendf(source, "PTTL %b", move->key.data, move->key.size);
    if (!client_expect_integer(source, &ttl_ms, move->error))
        return false;
    if (ttl_ms == LASTING)
        client_appendf(destination, "PERSIST %b", target.data, target.size);
    else if (ttl_ms > 0)
        client_appendf(destination, "PEXPIRE %b %lld", target.data, target.size, ttl_ms);
    else
        return succeeded(STATUS_STALE, move->error);
    return client_expect(destination, REDIS_REPLY_INTEGER, NULL, move->error);
}

/* A key that an earlier run copied will do, if the source has not changed since. */
static bool accept_existing(const struct move *move)
{
    struct client *const destination = move->migration->destination;
    uint64_t staged = 0, existing = 0;
    if (!digest_of(move, (struct remote_key){destination, bytes_of(move->staging.text)}, &staged) ||
        !digest_of(move, (struct remote_key){destination, move->key}, &existing))
        return false;
    if (staged == existing)
        return copy_expiry(move, move->key);
    return FAIL(move->error, "the destination holds something else under that key; "
                             "--replace overwrites it, and --skip-existing keeps it");
}

static bool install(const struct move *move, enum verdict *verdict)
{
    struct client *const destination = move->migration->destination;
    const bool replaces = move->migration->existing == EXISTING_REPLACE;
    redisReply *reply = NULL;
    if (!copy_expiry(move, bytes_of(move->staging.text)) ||
        !client_call(destination, CLIENT_ANY_REPLY, &reply, move->error, "%s %s %b",
                     replaces ? "RENAME" : "RENAMENX", move->staging.text, move->key.data,
                     move->key.size))
        return false;
    *verdict = replaces || reply->integer == 1 ? VERDICT_COPIED : VERDICT_PRESENT;
    freeReplyObject(reply);
    return *verdict == VERDICT_COPIED || move->migration->existing != EXISTING_COMPARE ||
           accept_existing(move);
}

/* Sets *family to 0 if the key holds no filter. */
static bool look_up(const struct move *move, enum filter_family *family, struct error *error)
{
    struct client *const source = move->migration->source;
    redisReply *type = NULL;
    if (!client_call(source, REDIS_REPLY_STATUS, &type, error, "TYPE %b", move->key.data,
                     move->key.size))
        return false;
    *family = migrate_family_of(type);
    freeReplyObject(type);
    return true;
}

static bool attempt(struct move *move, enum verdict *verdict)
{
    const struct migration *const migration = move->migration;
    enum filter_family family = 0;
    *verdict = VERDICT_GONE;
    if (!look_up(move, &family, move->error))
        return false;
    if (family == 0)
        return true;
    move->from =
        (struct remote_key){migration->source, move->key, migration->is_from_tamis ? 0 : family};
    if (stage(move) && install(move, verdict))
        return true;

    /* Almost any command is refused if the key is deleted, or expires, under it. */
    enum filter_family now = family;
    if (move->error->status == STATUS_DECLINED && look_up(move, &now, &(struct error){0}) &&
        now != family)
        move->error->status = STATUS_STALE;
    return false;
}

enum verdict migrate_key(struct migration *migration, struct bytes key)
{
    struct client *const destination = migration->destination;
    struct move move = {migration, &migration->error, key, staging_key_for(key)};
    enum verdict verdict = VERDICT_PRESENT;
    long long exists = 0;
    bool ok = staging_discard(destination, &move.staging, move.error);
    if (ok && migration->existing == EXISTING_SKIP) {
        client_appendf(destination, "EXISTS %b", key.data, key.size);
        ok = client_expect_integer(destination, &exists, move.error);
    }

    bool again = ok && !exists;
    for (uint64_t n = 1; again; n++) {
        ok = attempt(&move, &verdict);
        if ((!ok || verdict != VERDICT_COPIED) &&
            !staging_discard(destination, &move.staging, move.error))
            return VERDICT_CUT_OFF;
        again = !ok && move.error->status == STATUS_STALE && n < migration->max_attempts;
        if (again)
            tell("%s changed while it was being copied; trying again.", printable(key).text);
    }
    if (ok)
        return verdict;
    if (move.error->status == STATUS_STALE)
        return VERDICT_CHANGING;
    return move.error->status == STATUS_DECLINED ? VERDICT_FAILED : VERDICT_CUT_OFF;
}

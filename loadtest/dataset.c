#include "loadtest/dataset.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { CHUNK_ITEMS = 1000, MAX_UNREAD = 32, MAX_VERIFIED = 1000000 };

/* A pipeline that reads its replies a few at a time. After a failure it sends nothing. */
struct session {
    struct client *client;
    const struct options *options;
    struct error *error;
    struct tally *tally; /* If set, every answer is about a member. */
    size_t n_unread;
    bool failed;
};

static bool note_answer(struct session *session, const redisReply *answer)
{
    if (answer->type == REDIS_REPLY_ERROR)
        return FAIL(session->error, "the server refused an item: %s", answer->str);
    if (answer->type == REDIS_REPLY_INTEGER && answer->integer < 0)
        return FAIL(session->error, "the server refused an item: the filter is full");
    if (session->tally != NULL) {
        session->tally->n_members++;
        session->tally->n_denied += answer->integer == 0;
    }
    return true;
}

static bool read_reply(struct session *session)
{
    redisReply *reply;
    if (!client_expect(session->client, CLIENT_ANY_REPLY, &reply, session->error))
        return false;
    bool good = true;
    for (size_t i = 0; good && i < reply->elements; i++)
        good = note_answer(session, reply->element[i]);
    freeReplyObject(reply);
    return good;
}

static bool drain(struct session *session)
{
    for (; session->n_unread > 0 && !session->failed; session->n_unread--)
        session->failed = !read_reply(session);
    return !session->failed;
}

/* The words end at the first NULL. The items are `first`, and each `step` after the one before. */
static void send_items(struct session *session, const char *const words[], uint64_t first,
                       uint64_t step, size_t n_items)
{
    if (session->failed)
        return;
    size_t n_words = 0;
    while (words[n_words] != NULL)
        n_words++;
    client_begin(session->client, n_words + n_items);
    for (size_t i = 0; i < n_words; i++)
        client_arguments(session->client, (struct bytes[]){bytes_of(words[i])}, 1);
    for (size_t i = 0; i < n_items; i++) {
        char item[ITEM_SIZE];
        item_write(item, first + i * step);
        client_arguments(session->client, &(struct bytes){item, ITEM_SIZE}, 1);
    }
    if (++session->n_unread == MAX_UNREAD)
        drain(session);
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define SEND(session, ...) send_items(session, WORDS(__VA_ARGS__), 0, 0, 0)

/* Sends the key's items from rank `begin` to `end`. */
static void fill(struct session *session, const char *const words[], uint64_t key, uint64_t begin,
                 uint64_t end)
{
    const uint64_t n_keys = session->options->n_keys;
    for (uint64_t rank = begin; rank < end && !session->failed; rank += CHUNK_ITEMS)
        send_items(session, words, rank * n_keys + key, n_keys, min_u64(CHUNK_ITEMS, end - rank));
}

struct number {
    char text[sizeof "18446744073709551615"];
};

static struct number number_of(uint64_t value)
{
    struct number number;
    snprintf(number.text, sizeof number.text, "%" PRIu64, value);
    return number;
}

/* Without kept hashes, no rebuild folds the overlay in during the run. */
static void load_key(struct session *session, uint64_t key, uint64_t n_items,
                     const char *error_rate)
{
    const struct key_name name = key_name(session->options, key);
    const uint64_t n_loaded = n_items - n_items * session->options->overlay_percent / 100;
    const struct number count = number_of(n_loaded);
    SEND(session, "XF.BEGIN", name.text, "fill");
    fill(session, WORDS("XF.APPEND", name.text, "fill"), key, 0, n_loaded);
    SEND(session, "XF.LOAD", name.text, "ERROR", error_rate, n_loaded < n_items ? "NOKEEP" : "KEEP",
         "UPLOAD", "fill", count.text);
    fill(session, WORDS("XF.MADD", name.text), key, n_loaded, n_items);
}

static void create_key(struct session *session, uint64_t key, uint64_t n_items)
{
    const struct options *const options = session->options;
    const struct key_name name = key_name(options, key);
    const char *const error_rate = options->error_rate != NULL ? options->error_rate : "0.01";
    const struct number capacity = number_of(options->n_items / options->n_keys);

    if (options->target == TARGET_XOR && n_items == 0) {
        SEND(session, "XF.LOAD", name.text, "ERROR", error_rate, "EMPTY");
    } else if (options->target == TARGET_XOR) {
        load_key(session, key, n_items, error_rate);
    } else {
        if (options->target == TARGET_BLOOM && !options->grow)
            SEND(session, "BF.RESERVE", name.text, error_rate, capacity.text);
        if (options->target == TARGET_CUCKOO && !options->grow) /* RedisBloom's takes no ERROR. */
            SEND(session, "CF.RESERVE", name.text, capacity.text,
                 options->error_rate != NULL ? "ERROR" : NULL, error_rate);
        const struct target_commands *const target = &TARGETS[options->target];
        fill(session, WORDS(target->add[true], name.text, target->before_added), key, 0, n_items);
    }
}

bool dataset_create(struct client *client, const struct workload *workload, struct error *error)
{
    struct session session = {.client = client, .options = workload->options, .error = error};
    session.failed = !dataset_delete(client, workload->options, error);
    for (uint64_t key = 0; key < workload->options->n_keys && !session.failed; key++)
        create_key(&session, key, workload->n_filled);
    return drain(&session);
}

bool dataset_delete(struct client *client, const struct options *options, struct error *error)
{
    struct session session = {.client = client, .options = options, .error = error};
    for (uint64_t key = 0; key < options->n_keys && !session.failed; key++) {
        const struct key_name name = key_name(options, key);
        SEND(&session, "DEL", name.text);
    }
    return drain(&session);
}

bool dataset_load_script(struct client *client, const struct workload *workload,
                         struct error *error)
{
    return !workload->options->script ||
           client_call(client, REDIS_REPLY_STRING, NULL, error, "SCRIPT LOAD %s", workload->script);
}

bool dataset_verify(struct client *client, const struct workload *workload, struct tally *tally,
                    struct error *error)
{
    const struct options *const options = workload->options;
    struct session session = {.client = client, .options = options, .error = error, .tally = tally};
    /* With one key, the items of successive adds are consecutive and can share a command. */
    const uint64_t n_added = workload->n_adds * options->batch;
    const uint64_t run = options->n_keys == 1 ? CHUNK_ITEMS : options->batch;
    const uint64_t stride = run * divide_up(n_added, MAX_VERIFIED);
    for (uint64_t index = 0; index < n_added && !session.failed; index += stride) {
        const uint64_t first = workload_added_item(workload, index);
        const struct key_name name = key_name(options, first % options->n_keys);
        send_items(&session, WORDS(TARGETS[options->target].check[true], name.text), first,
                   options->n_keys, min_u64(run, n_added - index));
    }
    return drain(&session);
}

static double info_number(const char *info, const char *label)
{
    const char *const found = strstr(info, label);
    return found != NULL ? strtod(found + strlen(label), NULL) : NAN;
}

bool server_cpu_seconds(struct client *client, double *seconds, struct error *error)
{
    redisReply *info;
    *seconds = NAN;
    if (!client_call(client, REDIS_REPLY_STRING, &info, error, "INFO"))
        return error->status == STATUS_DECLINED;
    *seconds =
        info_number(info->str, "\nused_cpu_sys:") + info_number(info->str, "\nused_cpu_user:");
    freeReplyObject(info);
    return true;
}

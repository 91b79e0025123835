#include "tests/server/crash_model.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/random.h"
#include "tests/support/server.h"

/* That many kept hashes are too large to lie in a record. */
enum { MAX_BATCH = 40, N_FILLERS = 8200, MAX_WORDS = N_FILLERS + MODEL_ITEMS + 16 };

static const struct {
    const char *create; /* NULL if it is made from another. */
    const char *add;
    const char *check;
    uint8_t max_count;
} kinds[N_SLOTS] = {
    [SHARED_BLOOM] = {"BF.INSERT %s ERROR 1e-9 CAPACITY 50 ITEMS first", "BF.MADD %s", "BF", 1},
    [SHARED_CUCKOO] = {"CF.INSERTNX %s ERROR 1e-9 CAPACITY 1024 ITEMS first", "CF.INSERT %s ITEMS",
                       "CF", 20},
    [OWN_BLOOM] = {"BF.RESERVE %s 1e-9 10", "BF.MADD %s", "BF", 1},
    [OWN_CUCKOO] = {"CF.RESERVE %s 16 ERROR 1e-9", "CF.INSERT %s ITEMS", "CF", 20},
    [SLOPPY] = {"BF.RESERVE %s 0.25 4", "BF.MADD %s", "BF", 1},
    [WINDOW] = {"BF.RESERVE %s 1e-9 20 WINDOW 86400", "BF.MADD %s", "BF", 1},
    [COUNTING] = {"BF.RESERVE %s 1e-9 3500 COUNTING", "BF.MADD %s", "BF", 1},
    [COPIED] = {NULL, NULL, "BF", 1},
    [FIXED] = {"BF.RESERVE %s 1e-9 1000 NONSCALING", "BF.MADD %s", "BF", 1},
    [MERGED] = {NULL, NULL, "BF", 1},
    [XOR] = {"XF.LOAD %s BITS 32 EMPTY", "XF.MADD %s", "XF", 1},
};

struct key {
    char text[24];
};

static struct key key_of(const struct model *model, enum slot_name name, bool is_renamed)
{
    struct key key;
    snprintf(key.text, sizeof key.text, "%s%u:%u", is_renamed ? "renamed" : "key",
             name <= SHARED_CUCKOO ? 99 : model->id, name);
    return key;
}

static struct key present_key(const struct model *model, enum slot_name name)
{
    return key_of(model, name, model->acknowledged[name].is_renamed);
}

static void append_item(const struct model *model, size_t item, struct buffer *line)
{
    buffer_printf(line, " %u:%zu", model->id, item);
}

/* Queues the words of `line`, which it frees. */
static void queue(redisContext *client, struct buffer *line)
{
    const char *words[MAX_WORDS];
    int n_words = 0;
    char *rest = line->data;
    for (const char *word; (word = strsep(&rest, " ")) != NULL;)
        words[n_words++] = word;
    redisAppendCommandArgv(client, n_words, words, NULL);
    buffer_fini(line);
}

/* NOLINTNEXTLINE(misc-no-recursion): replies nest, and hiredis bounds how deep. */
static const char *first_error(const redisReply *reply)
{
    const char *error = reply->type == REDIS_REPLY_ERROR ? reply->str : NULL;
    for (size_t i = 0; i < reply->elements && error == NULL; i++)
        error = first_error(reply->element[i]);
    return error;
}

static bool send_line(struct model *model, struct buffer *line)
{
    queue(model->client, line);
    void *reply = NULL;
    if (redisGetReply(model->client, &reply) != REDIS_OK)
        return false;
    const char *const error = first_error(reply);
    model->was_refused = error != NULL && strncmp(error, "IOERR", 5) == 0;
    if (error != NULL && !model->was_refused)
        snprintf(model->unexpected, sizeof model->unexpected, "%s", error);
    const bool succeeded = error == NULL;
    freeReplyObject(reply);
    return succeeded;
}

PRINTF_LIKE(2) static bool send_command(struct model *model, const char *format, ...)
{
    struct buffer line = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&line, format, arguments);
    va_end(arguments);
    return send_line(model, &line);
}

/* The command's %s stands for the key. */
static struct buffer start_line(const struct model *model, enum slot_name name, const char *command)
{
    struct buffer line = {0};
    const char *const gap = strstr(command, "%s");
    buffer_printf(&line, "%.*s%s%s", (int)(gap - command), command, present_key(model, name).text,
                  gap + 2);
    return line;
}

static bool settle(struct model *model, bool succeeded)
{
    if (succeeded)
        memcpy(model->acknowledged, model->attempted, sizeof model->attempted);
    return succeeded;
}

static bool create(struct model *model, enum slot_name name)
{
    if (model->acknowledged[name].exists)
        return true;
    model->attempted[name].exists = true;
    struct buffer line = start_line(model, name, kinds[name].create);
    return settle(model, send_line(model, &line));
}

/* Adds or deletes a run of items. What it may not add twice, or delete at all, it leaves out. */
static bool write_items(struct model *model, enum slot_name name, const char *command, int step)
{
    struct buffer line = start_line(model, name, command);
    const size_t head_size = line.size;
    size_t item = random_below(&model->random, MODEL_ITEMS);
    const size_t end = min_u64(item + 1 + random_below(&model->random, MAX_BATCH), MODEL_ITEMS);
    for (; item < end && (name != COUNTING || step > 0 || line.size == head_size); item++) {
        uint8_t *const count = &model->attempted[name].counts[item];
        const bool fits = *count + step >= 0 && *count + step <= kinds[name].max_count;
        if (fits)
            *count = (uint8_t)(*count + step);
        if (fits || (kinds[name].max_count == 1 && name != COUNTING))
            append_item(model, item, &line);
    }
    if (line.size > head_size)
        return send_line(model, &line);
    buffer_fini(&line);
    return true;
}

static bool add(struct model *model, enum slot_name name)
{
    return create(model, name) && write_items(model, name, kinds[name].add, 1);
}

static bool delete_items(struct model *model)
{
    static const struct {
        enum slot_name name;
        const char *command;
    } choices[] = {{SHARED_CUCKOO, "CF.MDEL %s"},
                   {OWN_CUCKOO, "CF.MDEL %s"},
                   {COUNTING, "BF.DEL %s"},
                   {XOR, "XF.MDEL %s"}};
    const size_t i = random_below(&model->random, COUNT_OF(choices));
    return create(model, choices[i].name) &&
           write_items(model, choices[i].name, choices[i].command, -1);
}

static bool add_in_a_block(struct model *model)
{
    if (!create(model, OWN_BLOOM) || !create(model, SHARED_CUCKOO))
        return false;
    model->is_atomic = true;
    return send_command(model, "MULTI") && add(model, OWN_BLOOM) && add(model, SHARED_CUCKOO) &&
           send_command(model, "EXEC");
}

static bool change_key(struct model *model, enum slot_name name)
{
    struct slot *const slot = &model->attempted[name];
    const struct key key = present_key(model, name);
    if (!slot->exists)
        return true;
    model->is_atomic = true;
    switch (random_below(&model->random, 8)) {
    case 0:
        *slot = (struct slot){0};
        return send_command(model, "DEL %s", key.text);
    case 1:
        *slot = (struct slot){0};
        return send_command(model, "PEXPIRE %s 1", key.text) && usleep(3000) == 0;
    case 2:
        *slot = (struct slot){true, slot->is_renamed, slot->expire_at_s};
        return send_command(model, "FILTER.CLEAR %s", key.text);
    case 3:
        slot->expire_at_s = 0;
        return send_command(model, "PERSIST %s", key.text);
    case 4:
        slot->expire_at_s = 1000000000000 + random_below(&model->random, 1000000);
        return send_command(model, "EXPIREAT %s %" PRIu64, key.text, slot->expire_at_s);
    default:
        slot->is_renamed = !slot->is_renamed;
        return send_command(model, "RENAME %s %s", key.text,
                            key_of(model, name, slot->is_renamed).text);
    }
}

static bool copy(struct model *model)
{
    if (!create(model, COUNTING))
        return false;
    model->is_atomic = true;
    model->attempted[COPIED] = model->acknowledged[COUNTING];
    model->attempted[COPIED].is_renamed = model->acknowledged[COPIED].is_renamed;
    return send_command(model, "COPY %s %s REPLACE", present_key(model, COUNTING).text,
                        present_key(model, COPIED).text);
}

static bool merge(struct model *model)
{
    if (!create(model, FIXED))
        return false;
    model->attempted[MERGED].exists = true;
    for (size_t i = 0; i < MODEL_ITEMS; i++)
        model->attempted[MERGED].counts[i] |= model->acknowledged[FIXED].counts[i];
    return send_command(model, "BF.MERGE %s %s", present_key(model, MERGED).text,
                        present_key(model, FIXED).text);
}

/* An item that is added while the upload is open must survive the load. */
static bool load(struct model *model, uint64_t n_fillers)
{
    if (!create(model, XOR))
        return false;
    const struct key key = present_key(model, XOR);
    const uint64_t upload = random_next(&model->random);
    const size_t survivor = random_below(&model->random, MODEL_ITEMS);
    struct slot *const slot = &model->attempted[XOR];
    slot->counts[survivor] = 1;
    if (!settle(model, send_command(model, "XF.BEGIN %s %" PRIu64, key.text, upload) &&
                           send_command(model, "XF.ADD %s %u:%zu", key.text, model->id, survivor)))
        return false;

    struct buffer line = {0};
    buffer_printf(&line, "XF.APPEND %s %" PRIu64, key.text, upload);
    uint64_t n_sent = slot->n_fillers = n_fillers;
    for (size_t i = 0; i < n_fillers; i++)
        append_item(model, MODEL_ITEMS + i, &line);
    for (size_t i = 0; i < MODEL_ITEMS; i++) {
        const bool is_sent = random_below(&model->random, 2) == 0;
        slot->counts[i] = is_sent || i == survivor;
        n_sent += is_sent;
        if (is_sent)
            append_item(model, i, &line);
    }
    model->is_atomic = true;
    return send_line(model, &line) &&
           send_command(model, "XF.LOAD %s UPLOAD %" PRIu64 " %" PRIu64, key.text, upload, n_sent);
}

static bool maintain(struct model *model, enum slot_name name, const char *command)
{
    return create(model, name) &&
           send_command(model, "%s %s", command, present_key(model, name).text);
}

static bool attempt(struct model *model)
{
    const enum slot_name name = (enum slot_name)random_below(&model->random, N_SLOTS);
    const uint64_t choice = random_below(&model->random, 100);
    if (choice < 50)
        return name == COPIED ? copy(model) : name == MERGED ? merge(model) : add(model, name);
    if (choice < 70)
        return delete_items(model);
    if (choice < 78)
        return add_in_a_block(model);
    if (choice < 88)
        return name <= SHARED_CUCKOO ? add(model, name) : change_key(model, name);
    if (choice < 92)
        return load(model, choice == 91 ? N_FILLERS : 0);
    if (choice < 94)
        return maintain(model, XOR, "XF.REBUILD");
    if (choice < 96)
        return maintain(model, name % 2 == 0 ? SHARED_CUCKOO : OWN_CUCKOO, "CF.COMPACT");
    if (choice < 97) /* A window that turns, so that its turns are in the journal. */
        return send_command(model, "DEL turning%u", model->id) &&
               send_command(model, "BF.RESERVE turning%u 0.01 10 WINDOW 1", model->id) &&
               send_command(model, "BF.ADD turning%u item", model->id);
    return send_command(model, "BGSAVE SCHEDULE");
}

bool model_step(struct model *model)
{
    model->is_atomic = false;
    return settle(model, attempt(model));
}

bool model_load_large_set(struct model *model)
{
    model->is_atomic = false;
    return settle(model, load(model, N_FILLERS));
}

bool model_save(struct model *model)
{
    return send_command(model, "SAVE");
}

/* Verifying */

static redisReply *next_reply(redisContext *client)
{
    void *reply = NULL;
    if (redisGetReply(client, &reply) != REDIS_OK || first_error(reply) != NULL) {
        cr_assert_fail("a check failed: %s", reply != NULL ? first_error(reply) : client->errstr);
        abort();
    }
    return reply;
}

static void observe_counts(const struct model *model, enum slot_name name, const char *key,
                           redisContext *client, uint8_t *counts)
{
    const char *const command = kinds[name].max_count > 1 ? "COUNT" : "EXISTS";
    for (size_t i = 0; i < MODEL_ITEMS; i++) {
        char text[80];
        const int size = snprintf(text, sizeof text, "%s.%s %s %u:%zu\r\n", kinds[name].check,
                                  command, key, model->id, i);
        redisAppendFormattedCommand(client, text, (size_t)size);
    }
    for (size_t i = 0; i < MODEL_ITEMS; i++) {
        redisReply *const reply = next_reply(client);
        counts[i] = (uint8_t)reply->integer;
        freeReplyObject(reply);
    }
}

static uint64_t n_items_in(const struct slot *slot)
{
    uint64_t total = 0;
    for (size_t i = 0; i < MODEL_ITEMS; i++)
        total += slot->counts[i];
    return total;
}

static struct slot observe(const struct model *model, enum slot_name name, redisContext *client)
{
    const long long found[2] = {ask_integer(client, "EXISTS %s", key_of(model, name, false).text),
                                ask_integer(client, "EXISTS %s", key_of(model, name, true).text)};
    if (found[0] + found[1] > 1)
        cr_assert_fail("slot %u has both its names", name);
    struct slot slot = {.exists = found[0] + found[1] == 1, .is_renamed = found[1] == 1};
    const struct key key = key_of(model, name, slot.is_renamed);
    if (!slot.exists)
        return slot;
    const long long expire_at_s = ask_integer(client, "EXPIRETIME %s", key.text);
    slot.expire_at_s = expire_at_s > 0 ? (uint64_t)expire_at_s : 0;
    observe_counts(model, name, key.text, client, slot.counts);
    if (name == XOR && ask_integer(client, "XF.EXISTS %s %u:%d", key.text, model->id, MODEL_ITEMS))
        slot.n_fillers = N_FILLERS;
    /* Its false positives cannot be told from members, so they are not held against it. */
    for (size_t i = 0; name == SLOPPY && i < MODEL_ITEMS; i++)
        slot.counts[i] &= model->acknowledged[name].counts[i] & model->attempted[name].counts[i];
    return slot;
}

static bool same_name(const struct slot *a, const struct slot *b)
{
    return a->exists == b->exists && a->is_renamed == b->is_renamed &&
           a->expire_at_s == b->expire_at_s && a->n_fillers == b->n_fillers;
}

/* Another model may have made a shared key. */
static bool same_slots(const struct slot *a, const struct slot *b)
{
    bool same = true;
    for (enum slot_name name = 0; name < N_SLOTS; name++)
        same &= (name <= SHARED_CUCKOO || same_name(&a[name], &b[name])) &&
                (name == SLOPPY || memcmp(a[name].counts, b[name].counts, MODEL_ITEMS) == 0);
    return same;
}

static void verify_slot(const struct model *model, enum slot_name name, const struct slot *seen)
{
    const struct slot *const before = &model->acknowledged[name];
    const struct slot *const after = &model->attempted[name];
    if (!same_name(seen, before) && !same_name(seen, after) &&
        !(name <= SHARED_CUCKOO && seen->exists))
        cr_assert_fail("model %u, slot %u: wrong name, expiry or load", model->id, name);
    for (size_t i = 0; i < MODEL_ITEMS; i++) {
        if (seen->counts[i] != before->counts[i] && seen->counts[i] != after->counts[i])
            cr_assert_fail("model %u, slot %u: item %zu is there %u times, not %u or %u", model->id,
                           name, i, seen->counts[i], before->counts[i], after->counts[i]);
    }
}

static void verify_one(struct model *model, redisContext *client)
{
    if (model->unexpected[0] != '\0')
        cr_assert_fail("model %u was told: %s", model->id, model->unexpected);
    struct slot seen[N_SLOTS];
    for (enum slot_name name = 0; name < N_SLOTS; name++) {
        seen[name] = observe(model, name, client);
        verify_slot(model, name, &seen[name]);
    }
    /* A block is atomic against a crash. Its commands can still be refused one by one. */
    if (model->is_atomic && !model->was_refused && !same_slots(seen, model->acknowledged) &&
        !same_slots(seen, model->attempted))
        cr_assert_fail("model %u: part of an atomic change survived", model->id);
    memcpy(model->acknowledged, seen, sizeof seen);
    memcpy(model->attempted, seen, sizeof seen);
}

/* The filters' own counts show an add that was applied twice, which their answers may not. */
static void verify_total(const struct model *model, enum slot_name name, uint64_t expected,
                         redisContext *client)
{
    const struct key key = present_key(model, name);
    const double counted = filter_number(client, key.text, "items");
    if (counted != (double)expected)
        cr_assert_fail("%s counts %.0f items, not %" PRIu64, key.text, counted, expected);
}

/* The others estimate. */
static bool counts_exactly(enum slot_name name)
{
    return name != SLOPPY && name != WINDOW && name != MERGED && name != XOR;
}

void model_verify(struct model *models, size_t n_models, redisContext *client)
{
    uint64_t shared_totals[SHARED_CUCKOO + 1] = {0};
    for (struct model *model = models; model < models + n_models; model++) {
        verify_one(model, client);
        for (enum slot_name name = 0; name < N_SLOTS; name++) {
            const struct slot *const slot = &model->acknowledged[name];
            if (name <= SHARED_CUCKOO)
                shared_totals[name] += n_items_in(slot);
            else if (slot->exists && counts_exactly(name))
                verify_total(model, name, n_items_in(slot), client);
        }
    }
    for (enum slot_name name = 0; name <= SHARED_CUCKOO; name++) {
        if (!models->acknowledged[name].exists)
            continue;
        const long long n_first = ask_integer(client, "%s.EXISTS %s first", kinds[name].check,
                                              present_key(models, name).text);
        verify_total(models, name, shared_totals[name] + (uint64_t)n_first, client);
    }
}

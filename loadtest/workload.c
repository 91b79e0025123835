#include "loadtest/workload.h"

#include <ctype.h>
#include <stdio.h>

#include "lib/hash.h"
#include "server/client/request.h"
#include "server/scripts/script.h"

#define ITEM_PREFIX "item:"
#define ITEM_FRAME_SIZE (ITEM_SIZE + strlen("$17\r\n\r\n"))
#define STRANGERS ((uint64_t)1 << 47) /* Item numbers from here on are never added. */
#define KEY_STRIDE 2147483647 /* A prime above MAX_KEYS, so its multiples visit every key. */
#define GOLDEN_GAMMA 0x9e3779b97f4a7c15

const struct target_commands TARGETS[] = {
    [TARGET_BLOOM] = {"bloom", {"BF.EXISTS", "BF.MEXISTS"}, {"BF.ADD", "BF.MADD"}, NULL},
    [TARGET_CUCKOO] = {"cuckoo", {"CF.EXISTS", "CF.MEXISTS"}, {"CF.ADD", "CF.INSERT"}, "ITEMS"},
    [TARGET_XOR] = {"xor", {"XF.EXISTS", "XF.MEXISTS"}, {"XF.ADD", "XF.MADD"}, NULL},
    [TARGET_SET] = {"set", {"SISMEMBER", "SMISMEMBER"}, {"SADD", "SADD"}, NULL},
};

/* Names */

/* A letter from 'a' to 'p' for the low nibble of each of the first bytes. Numbers are spelt as
 * their low nibbles and then their high ones, which takes no table, loop or branch. */
static uint64_t letters_of(uint64_t number, unsigned n_bytes)
{
    return ((number & 0x0f0f0f0f0f0f0f0f) + 0x6161616161616161) & UINT64_MAX >> (64 - 8 * n_bytes);
}

static ALWAYS_INLINE void write_item_digits(char *item, uint64_t number)
{
    const uint64_t high = letters_of(number >> 4, 6);
    const uint64_t first = letters_of(number, 6) | high << 48;
    const uint32_t rest = (uint32_t)(high >> 16);
    memcpy(item + strlen(ITEM_PREFIX), &first, sizeof first);
    memcpy(item + strlen(ITEM_PREFIX) + sizeof first, &rest, sizeof rest);
}

void item_write(char item[ITEM_SIZE], uint64_t number)
{
    memcpy(item, ITEM_PREFIX, sizeof ITEM_PREFIX);
    write_item_digits(item, number);
}

static void write_key_digits(char *key_end, uint64_t key)
{
    const uint64_t digits = letters_of(key, 4) | letters_of(key >> 4, 4) << 32;
    memcpy(key_end - sizeof digits, &digits, sizeof digits);
}

struct key_name key_name(const struct options *options, uint64_t key)
{
    struct key_name name;
    const bool many = options->n_keys > 1;
    const int size =
        snprintf(name.text, sizeof name.text, "%s%s", options->key, many ? ":01234567" : "");
    if (many)
        write_key_digits(name.text + size, key);
    return name;
}

/* Requests */

/* `head` is the words before the key. */
static bool form_init(struct form *form, const struct options *options, const struct bytes *head,
                      size_t n_head, const char *before_items)
{
    const struct key_name key = key_name(options, 0);
    request_begin(&form->text, n_head + options->batch + (before_items != NULL ? 2 : 1));
    request_arguments(&form->text, head, n_head);
    request_arguments(&form->text, (struct bytes[]){bytes_of(key.text)}, 1);
    form->key_end = form->text.size - strlen("\r\n");
    if (before_items != NULL)
        request_arguments(&form->text, (struct bytes[]){bytes_of(before_items)}, 1);
    form->first_item = form->text.size + strlen("$17\r\n");

    char item[ITEM_SIZE];
    item_write(item, 0);
    for (uint64_t i = 0; i < options->batch; i++)
        request_arguments(&form->text, &(struct bytes){item, ITEM_SIZE}, 1);
    return !form->text.failed;
}

static bool check_form_init(struct workload *workload, const char *command)
{
    const struct options *const options = workload->options;
    if (!options->script)
        return form_init(&workload->check, options, (struct bytes[]){bytes_of(command)}, 1, NULL);
    snprintf(workload->script, sizeof workload->script, "return redis.call('%s', KEYS[1], %s)",
             command, options->batch > 1 ? "unpack(ARGV)" : "ARGV[1]");
    const struct script_id id = script_id_of(bytes_of(workload->script));
    const struct bytes head[] = {bytes_of("EVALSHA"), {id.text, sizeof id.text}, bytes_of("1")};
    return form_init(&workload->check, options, head, COUNT_OF(head), NULL);
}

bool workload_init(struct workload *workload, const struct options *options)
{
    const uint64_t n_per_key = options->n_items / options->n_keys;
    const bool only_add = options_only_add(options);
    *workload = (struct workload){
        .options = options,
        .n_filled = only_add ? 0 : n_per_key,
        .random = hash_mix(options->seed),
        .max_adds = only_add ? n_per_key / options->batch * options->n_keys : UINT64_MAX,
    };
    const struct target_commands *const target = &TARGETS[options->target];
    const bool many = options->batch > 1;
    return check_form_init(workload, target->check[many]) &&
           form_init(&workload->add, options, (struct bytes[]){bytes_of(target->add[many])}, 1,
                     many ? target->before_added : NULL);
}

void workload_fini(struct workload *workload)
{
    buffer_fini(&workload->check.text);
    buffer_fini(&workload->add.text);
}

static uint64_t next_random(uint64_t *state)
{
    return hash_mix(*state += GOLDEN_GAMMA);
}

/* A coin toss for each item of a check, so that the server cannot predict its answers. */
static bool is_member(uint64_t coins, uint64_t index)
{
    return (coins >> index % 64 & 1) != (index / 64 & 1);
}

static uint64_t key_of(const struct options *options, uint64_t command)
{
    return options->n_keys == 1 ? 0 : command % options->n_keys * KEY_STRIDE % options->n_keys;
}

uint64_t workload_added_item(const struct workload *workload, uint64_t index)
{
    const struct options *const options = workload->options;
    const uint64_t command = index / options->batch;
    const uint64_t rank =
        workload->n_filled + command / options->n_keys * options->batch + index % options->batch;
    return rank * options->n_keys + key_of(options, command);
}

/* Returns where the first item goes. The request has room. */
static char *copy_form(const struct workload *workload, const struct form *form, uint64_t key,
                       struct buffer *request)
{
    char *const command = request->data + request->size;
    memcpy(command, form->text.data, form->text.size);
    request->size += form->text.size;
    if (workload->options->n_keys > 1)
        write_key_digits(command + form->key_end, key);
    return command + form->first_item;
}

static void append_add(struct workload *workload, struct buffer *request)
{
    const uint64_t n_keys = workload->options->n_keys;
    const uint64_t batch = workload->options->batch;
    const uint64_t first = workload_added_item(workload, workload->n_adds++ * batch);
    char *const items = copy_form(workload, &workload->add, first % n_keys, request);
    for (uint64_t i = 0; i < batch; i++)
        write_item_digits(items + i * ITEM_FRAME_SIZE, first + i * n_keys);
}

static void append_check(struct workload *workload, uint64_t coins, struct buffer *request)
{
    const uint64_t n_keys = workload->options->n_keys;
    const uint64_t batch = workload->options->batch;
    const uint64_t n_filled = workload->n_filled;
    const uint64_t key = key_of(workload->options, workload->n_checks++);
    char *const items = copy_form(workload, &workload->check, key, request);
    uint64_t state = workload->random;
    for (uint64_t i = 0; i < batch; i++) {
        const uint64_t random = next_random(&state);
        const uint64_t choices[] = {STRANGERS | random % STRANGERS,
                                    hash_reduce(random, n_filled) * n_keys + key};
        write_item_digits(items + i * ITEM_FRAME_SIZE, choices[is_member(coins, i)]);
    }
    workload->random = state;
}

static void append_word(struct buffer *request, const char *word)
{
    request_begin(request, 1);
    request_arguments(request, (struct bytes[]){bytes_of(word)}, 1);
}

bool workload_next(struct workload *workload, struct pipeline *pipeline)
{
    const struct options *const options = workload->options;
    struct buffer *const request = &pipeline->request;
    request->size = 0;
    if (options->multi)
        append_word(request, "MULTI");
    const size_t longest = max_u64(workload->check.text.size, workload->add.text.size);
    if (!buffer_reserve(request, options->pipeline * longest))
        return false;

    size_t n = 0;
    for (; n < options->pipeline && !workload_is_done(workload); n++) {
        struct command_note *const note = &pipeline->notes[n];
        note->adds = hash_reduce(next_random(&workload->random), 100) < options->write_percent;
        note->coins = next_random(&workload->random);
        if (note->adds)
            append_add(workload, request);
        else
            append_check(workload, note->coins, request);
    }
    pipeline->n_commands = n;
    if (options->multi)
        append_word(request, "EXEC");
    return !request->failed;
}

/* Replies. A take that fails leaves `at` on the line that is unfinished or unexpected. */

struct cursor {
    const char *at;
    const char *end;
};

static bool take_line(struct cursor *cursor, const char *line)
{
    const size_t size = strlen(line);
    if ((size_t)(cursor->end - cursor->at) < size || memcmp(cursor->at, line, size) != 0)
        return false;
    cursor->at += size;
    return true;
}

static bool take_number(struct cursor *cursor, char type, uint64_t min, uint64_t max)
{
    if (cursor->at == cursor->end || *cursor->at != type)
        return false;
    struct cursor rest = {cursor->at + 1, cursor->end};
    uint64_t number = 0;
    for (; rest.at < rest.end && isdigit((unsigned char)*rest.at) && number <= max; rest.at++)
        number = number * 10 + (uint64_t)(*rest.at - '0');
    if (number < min || number > max || !take_line(&rest, "\r\n"))
        return false;
    *cursor = rest;
    return true;
}

static bool take_answers(struct cursor *cursor, uint64_t n_answers, struct command_note note,
                         struct tally *tally)
{
    /* ":0\r\n" and ":1\r\n" differ in one bit. */
    const uint32_t no = ':' | '0' << 8 | '\r' << 16 | '\n' << 24;
    const uint32_t yes_bit = 1 << 8;
    const uint64_t n_present = min_u64(n_answers, (size_t)(cursor->end - cursor->at) / sizeof no);
    uint64_t i = 0, n_members = 0, n_yes = 0, n_members_found = 0;
    for (uint32_t answer; i < n_present; i++) {
        memcpy(&answer, cursor->at + i * sizeof answer, sizeof answer);
        if ((answer & ~yes_bit) != no)
            break;
        const uint64_t yes = answer != no;
        const uint64_t member = is_member(note.coins, i);
        n_members += member;
        n_yes += yes;
        n_members_found += member & yes;
    }
    cursor->at += i * sizeof no;
    if (!note.adds) {
        tally->n_members += n_members;
        tally->n_denied += n_members - n_members_found;
        tally->n_strangers += i - n_members;
        tally->n_false_positives += n_yes - n_members_found;
    }
    return i == n_answers;
}

static bool take_reply(struct cursor *cursor, const struct options *options,
                       struct command_note note, struct tally *tally)
{
    const uint64_t batch = options->batch;
    tally->n_items += batch;
    if (note.adds && options->target == TARGET_SET)
        return take_number(cursor, ':', 0, batch);
    return (batch == 1 || take_number(cursor, '*', batch, batch)) &&
           take_answers(cursor, batch, note, tally);
}

static bool take_replies(struct cursor *cursor, const struct options *options,
                         const struct pipeline *pipeline, struct tally *tally)
{
    const size_t n_commands = pipeline->n_commands;
    bool good = true;
    if (options->multi) {
        good = take_line(cursor, "+OK\r\n");
        for (size_t i = 0; good && i < n_commands; i++)
            good = take_line(cursor, "+QUEUED\r\n");
        good = good && take_number(cursor, '*', n_commands, n_commands);
    }
    for (size_t i = 0; good && i < n_commands; i++)
        good = take_reply(cursor, options, pipeline->notes[i], tally);
    return good;
}

enum verdict workload_judge(const struct workload *workload, const struct pipeline *pipeline,
                            struct bytes replies, struct tally *tally, struct error *error)
{
    struct cursor cursor = {replies.data, replies.data + replies.size};
    struct tally updated = *tally;
    if (take_replies(&cursor, workload->options, pipeline, &updated) && cursor.at == cursor.end) {
        *tally = updated;
        return REPLIES_GOOD;
    }

    const char *const line_end = memmem(cursor.at, (size_t)(cursor.end - cursor.at), "\r\n", 2);
    if (line_end == NULL)
        return REPLIES_UNFINISHED;
    error_set(error, STATUS_DECLINED, "unexpected reply: %.*s", (int)(line_end - cursor.at),
              cursor.at);
    return REPLIES_UNEXPECTED;
}

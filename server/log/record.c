/* A record is either a type, a mask and the fields that the mask names, or the short form of an
 * effect on items of the previous key, whose first byte is
 *
 *     1 o o s n n n n     o: the op   s: a sequence follows   n: the words, or 0 if a count follows
 *
 * A batch is recorded shard by shard, so in a large filter most effects hold a single item. The
 * short form adds a byte to it, and a byte or two for its sequence: shards fill at the same pace,
 * so one's count is written as the difference from another's. */
#include "server/log/record.h"

enum { SHORT_FORM = 0x80, SHORT_OP_SHIFT = 5, SHORT_SEQUENCE = 0x10, SHORT_MAX_WORDS = 0x0f };

/* These bits are stored, and the fields follow in their order. An absent field is zero or empty. */
enum field {
    FIELD_KEY = 1 << 0, /* If it is absent, the key is the previous record's. */
    FIELD_EFFECT = 1 << 1,
    FIELD_HASHING = 1 << 2,
    FIELD_NOW = 1 << 3,
    FIELD_SPEC = 1 << 4,
    FIELD_EXPIRY = 1 << 5,
    FIELD_FLAGS = 1 << 6,
    FIELD_TARGET = 1 << 7,
    FIELD_TOKEN = 1 << 8,
    FIELD_ATTACHMENT = 1 << 9,
    FIELD_BEGAN = 1 << 10,
    ALL_FIELDS = (1 << 11) - 1,
};

enum { ALL_FLAGS = 2 * CHANGE_KEEP_ADDS - 1 };

/* The bits of a spec's last number. */
enum { SPEC_KEEPS_HASHES = 1, SPEC_IS_LEAN = 2, ALL_SPEC_FLAGS = 3 };

/* Writing */

static char *put_number(char *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (char)(value | 0x80);
    *out++ = (char)value;
    return out;
}

static char *put_raw(char *out, const void *data, size_t size)
{
    if (size > 0)
        memcpy(out, data, size);
    return out + size;
}

static char *put_word(char *out, uint64_t word)
{
    return put_raw(out, &word, sizeof word);
}

static char *put_bytes(char *out, struct bytes bytes)
{
    return put_raw(put_number(out, bytes.size), bytes.data, bytes.size);
}

static char *put_spec(char *out, const struct filter_spec *spec)
{
    out = put_number(out, spec->kind);
    out = put_word(out, spec->seed);
    out = put_raw(out, &spec->error_rate, sizeof spec->error_rate);
    out = put_number(out, spec->capacity);
    out = put_number(out, spec->expansion);
    uint64_t numbers[SPEC_STORED_NUMBERS];
    filter_spec_encode(spec, numbers);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        out = put_number(out, numbers[i]);
    return put_number(out, (spec->keep_hashes ? SPEC_KEEPS_HASHES : 0) |
                               (spec->sizing == SIZING_LEAN ? SPEC_IS_LEAN : 0));
}

static char *put_short_effect(struct record_writer *writer, const struct effect *effect, char *out)
{
    const size_t n_words = effect->n_words <= SHORT_MAX_WORDS ? effect->n_words : 0;
    *out++ = (char)(SHORT_FORM | effect->op << SHORT_OP_SHIFT |
                    (effect->sequence != 0 ? SHORT_SEQUENCE : 0) | n_words);
    if (effect->sequence != 0) {
        const uint64_t step = effect->sequence - writer->sequence;
        out = put_number(out, step << 1 ^ -(step >> 63)); /* The sign goes in the lowest bit. */
    }
    if (n_words == 0)
        out = put_number(out, effect->n_words);
    return put_raw(out, effect->words, effect->n_words * sizeof(uint64_t));
}

static unsigned fields_of(const struct change *change, bool has_new_key)
{
    const bool is_write = change->type == CHANGE_WRITE;
    return (has_new_key ? FIELD_KEY : 0) |
           (is_write || change->type == CHANGE_EFFECT ? FIELD_EFFECT : 0) |
           (is_write ? FIELD_HASHING : 0) | (change->now_ms != 0 ? FIELD_NOW : 0) |
           (change->spec != NULL ? FIELD_SPEC : 0) |
           (change->expire_at_ms != 0 ? FIELD_EXPIRY : 0) | (change->flags != 0 ? FIELD_FLAGS : 0) |
           (change->target.size != 0 ? FIELD_TARGET : 0) | (change->token != 0 ? FIELD_TOKEN : 0) |
           (change->attachment.size != 0 ? FIELD_ATTACHMENT : 0) |
           (change->began_ms != 0 ? FIELD_BEGAN : 0);
}

static char *put_fields(const struct change *change, unsigned fields, char *out)
{
    const struct effect *const effect = &change->effect;
    out = put_number(put_number(out, change->type), fields);
    if (fields & FIELD_KEY)
        out = put_bytes(out, change->key);
    if (fields & FIELD_EFFECT) {
        out = put_number(put_number(out, effect->op), effect->sequence);
        out = put_number(out, effect->n_words);
        out = put_raw(out, effect->words, effect->n_words * sizeof(uint64_t));
    }
    if (fields & FIELD_HASHING)
        out = put_word(put_number(put_number(out, change->family), change->hash_id), change->seed);
    if (fields & FIELD_NOW)
        out = put_number(out, change->now_ms);
    if (change->spec != NULL)
        out = put_spec(out, change->spec);
    if (fields & FIELD_EXPIRY)
        out = put_number(out, change->expire_at_ms);
    if (fields & FIELD_FLAGS)
        out = put_number(out, change->flags);
    if (fields & FIELD_TARGET)
        out = put_bytes(out, change->target);
    if (fields & FIELD_TOKEN)
        out = put_word(out, change->token);
    if (fields & FIELD_ATTACHMENT)
        out = put_bytes(out, change->attachment);
    return fields & FIELD_BEGAN ? put_number(out, change->began_ms) : out;
}

size_t record_write(struct record_writer *writer, const struct change *change, char *room)
{
    const bool has_new_key =
        !bytes_equal(change->key, (struct bytes){writer->key, writer->key_size});
    if (has_new_key) {
        put_raw(writer->key, change->key.data, change->key.size);
        writer->key_size = change->key.size;
    }
    const unsigned fields = fields_of(change, has_new_key);
    const char *const end = fields == FIELD_EFFECT && change->effect.op <= OP_DELETE
                                ? put_short_effect(writer, &change->effect, room)
                                : put_fields(change, fields, room);
    if (fields & FIELD_EFFECT)
        writer->sequence = change->effect.sequence;
    return (size_t)(end - room);
}

void record_append(struct record_writer *writer, const struct change *change, struct buffer *out)
{
    if (buffer_reserve(out, record_max_size(change)))
        out->size += record_write(writer, change, out->data + out->size);
}

/* Reading. As in lib/codec.h a failure sticks, and all that is read after it is zero or empty. */

struct cursor {
    struct bytes rest;
    enum status status;
};

static void fail(struct cursor *cursor, enum status status)
{
    if (cursor->status == STATUS_OK)
        cursor->status = status;
    cursor->rest.size = 0;
}

static struct bytes take_raw(struct cursor *cursor, size_t size)
{
    if (size > cursor->rest.size) {
        fail(cursor, STATUS_CORRUPT);
        size = 0;
    }
    const struct bytes taken = {cursor->rest.data, size};
    cursor->rest = (struct bytes){taken.data + size, cursor->rest.size - size};
    return taken;
}

static unsigned take_byte(struct cursor *cursor)
{
    const struct bytes byte = take_raw(cursor, 1);
    return byte.size > 0 ? (unsigned char)byte.data[0] : 0;
}

static uint64_t take_word(struct cursor *cursor)
{
    uint64_t word = 0;
    const struct bytes bytes = take_raw(cursor, sizeof word);
    memcpy(&word, bytes.data, bytes.size);
    return word;
}

static uint64_t take_long_number(struct cursor *cursor, uint64_t min, uint64_t max)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        const uint64_t byte = take_byte(cursor);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80 && (shift < 63 || byte <= 1) && value >= min && value <= max)
            return value;
        if (byte < 0x80)
            break;
    }
    fail(cursor, STATUS_CORRUPT);
    return 0;
}

/* Nearly every number is one byte, which is decoded without a call. */
static inline uint64_t take_between(struct cursor *cursor, uint64_t min, uint64_t max)
{
    const uint64_t first = cursor->rest.size > 0 ? (unsigned char)cursor->rest.data[0] : 0x80;
    return first < 0x80 && first >= min && first <= max ? take_byte(cursor)
                                                        : take_long_number(cursor, min, max);
}

static uint64_t take_number(struct cursor *cursor)
{
    return take_between(cursor, 0, UINT64_MAX);
}

static uint32_t take_u32(struct cursor *cursor)
{
    return (uint32_t)take_between(cursor, 0, UINT32_MAX);
}

static struct bytes take_bytes(struct cursor *cursor, size_t max_size)
{
    return take_raw(cursor, take_between(cursor, 0, max_size));
}

static size_t take_word_count(struct cursor *cursor)
{
    return take_between(cursor, 0, cursor->rest.size / sizeof(uint64_t));
}

static void take_words(struct cursor *cursor, size_t n_words, struct buffer *aligned,
                       struct effect *effect)
{
    const struct bytes words = take_raw(cursor, n_words * sizeof(uint64_t));
    aligned->size = 0;
    buffer_append(aligned, words.data, words.size);
    if (aligned->failed) {
        buffer_fini(aligned);
        fail(cursor, STATUS_NOMEM);
    }
    effect->words = (const uint64_t *)(const void *)aligned->data;
    effect->n_words = n_words;
}

/* The spec is validated when the change is applied, so that it fails as it did on its origin. */
static void take_spec(struct cursor *cursor, struct filter_spec *spec)
{
    spec->kind = (enum filter_kind)take_u32(cursor);
    spec->seed = take_word(cursor);
    const uint64_t rate = take_word(cursor);
    memcpy(&spec->error_rate, &rate, sizeof rate);
    spec->capacity = take_number(cursor);
    spec->expansion = take_u32(cursor);
    uint64_t numbers[SPEC_STORED_NUMBERS];
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = take_number(cursor);
    if (!filter_spec_decode(spec, numbers))
        fail(cursor, STATUS_CORRUPT);
    const uint64_t flags = take_between(cursor, 0, ALL_SPEC_FLAGS);
    spec->keep_hashes = (flags & SPEC_KEEPS_HASHES) != 0;
    spec->sizing = (flags & SPEC_IS_LEAN) != 0 ? SIZING_LEAN : SIZING_ORIGINAL;
}

static void take_short_effect(struct record_reader *reader, struct cursor *cursor, unsigned first,
                              struct effect *effect)
{
    effect->op = (enum filter_op)(first >> SHORT_OP_SHIFT & OP_DELETE);
    if (effect->op < OP_ADD)
        fail(cursor, STATUS_CORRUPT);
    if (first & SHORT_SEQUENCE) {
        const uint64_t step = take_number(cursor);
        effect->sequence = reader->sequence + (step >> 1 ^ -(step & 1));
    }
    reader->sequence = effect->sequence;
    const size_t n_words = first & SHORT_MAX_WORDS;
    take_words(cursor, n_words != 0 ? n_words : take_word_count(cursor), &reader->words, effect);
}

static bool fields_suit_type(uint64_t fields, unsigned type)
{
    const uint64_t effect_fields = type == CHANGE_WRITE    ? FIELD_EFFECT | FIELD_HASHING
                                   : type == CHANGE_EFFECT ? FIELD_EFFECT
                                                           : 0;
    return type >= CHANGE_WRITE && type <= CHANGE_ACCEPT_LOSS &&
           (fields & (FIELD_EFFECT | FIELD_HASHING)) == effect_fields &&
           (type != CHANGE_CREATE || (fields & FIELD_SPEC) != 0);
}

static void take_fields(struct record_reader *reader, struct cursor *cursor, unsigned type,
                        struct change *change)
{
    const uint64_t fields = take_between(cursor, 0, ALL_FIELDS);
    if (!fields_suit_type(fields, type)) {
        fail(cursor, STATUS_CORRUPT);
        return;
    }
    change->type = (enum change_type)type;
    if (fields & FIELD_KEY)
        reader->key = take_bytes(cursor, MAX_KEY_SIZE);
    if (fields & FIELD_EFFECT) {
        change->effect.op = (enum filter_op)take_between(cursor, OP_ADD, OP_END - 1);
        change->effect.sequence = reader->sequence = take_number(cursor);
        take_words(cursor, take_word_count(cursor), &reader->words, &change->effect);
    }
    if (fields & FIELD_HASHING) {
        change->family = (enum filter_family)take_between(cursor, 1, FAMILY_END - 1);
        change->hash_id = (enum hash_id)take_between(cursor, HASH_XXH3, HASH_MURMUR_PAIR);
        change->seed = take_word(cursor);
    }
    if (fields & FIELD_NOW)
        change->now_ms = take_number(cursor);
    if (fields & FIELD_SPEC) {
        take_spec(cursor, &reader->spec);
        change->spec = &reader->spec;
    }
    if (fields & FIELD_EXPIRY)
        change->expire_at_ms = take_number(cursor);
    if (fields & FIELD_FLAGS)
        change->flags = (unsigned)take_between(cursor, 0, ALL_FLAGS);
    change->target = fields & FIELD_TARGET ? take_bytes(cursor, MAX_KEY_SIZE) : bytes_of("");
    if (fields & FIELD_TOKEN)
        change->token = take_word(cursor);
    if (fields & FIELD_ATTACHMENT)
        change->attachment = take_bytes(cursor, SIZE_MAX);
    if (fields & FIELD_BEGAN)
        change->began_ms = take_between(cursor, 0, INT64_MAX);
}

void record_reader_start(struct record_reader *reader, struct bytes run)
{
    reader->rest = run;
    reader->key = bytes_of("");
    reader->sequence = 0;
}

void record_reader_fini(struct record_reader *reader)
{
    buffer_fini(&reader->words);
}

bool record_next_is_short(const struct record_reader *reader)
{
    return reader->rest.size > 0 && ((unsigned char)reader->rest.data[0] & SHORT_FORM) != 0;
}

enum status record_read_short(struct record_reader *reader, struct effect *effect)
{
    struct cursor cursor = {reader->rest, STATUS_OK};
    effect->sequence = 0;
    take_short_effect(reader, &cursor, take_byte(&cursor), effect);
    reader->rest = cursor.rest;
    return cursor.status;
}

enum status record_read(struct record_reader *reader, struct change *change)
{
    *change = (struct change){.type = CHANGE_EFFECT, .key = reader->key};
    if (record_next_is_short(reader))
        return record_read_short(reader, &change->effect);
    struct cursor cursor = {reader->rest, STATUS_OK};
    take_fields(reader, &cursor, take_byte(&cursor), change);
    change->key = reader->key;
    reader->rest = cursor.rest;
    return cursor.status;
}

void encode_sized(struct encoder *encoder, struct bytes bytes)
{
    encode_u64(encoder, bytes.size);
    encode_bytes(encoder, bytes.data, bytes.size);
}

void decode_sized(struct decoder *decoder, struct buffer *bytes)
{
    const uint64_t size = decode_u64(decoder);
    bytes->size = 0;
    if (decoder_expect(decoder, size, 1) && !buffer_reserve(bytes, size))
        decoder_fail(decoder, STATUS_NOMEM);
    decode_bytes(decoder, bytes->data, size);
    bytes->size = decoder->status == STATUS_OK ? size : 0;
}

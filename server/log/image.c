#include "server/log/image.h"

#include <stdlib.h>

#include "lib/filter_file.h"
#include "lib/overlay.h"
#include "server/keyspace/listing.h"
#include "server/log/record.h"
#include "server/util/spool.h"

/* Only an image with suspect filters, declared entries or load marks is of version 2. */
enum { IMAGE_VERSION = 2 };
enum { HAS_FILTER = 1, IS_PLACEHOLDER = 2, IS_SUSPECT = 4, IS_DECLARED = 8, HAS_MARKS = 16 };

static const char magic[8] = "\x89TAMKS\r\n";

struct captured {
    struct filter *filter;
    struct spool *kept;
    uint64_t mark;
    uint64_t expire_at_ms;
    uint16_t key_size;
    uint8_t n_open, n_marks;
    bool is_placeholder, is_suspect, is_declared;
};

/* These are flat arrays, so that noting a key almost never allocates. They are not
 * counted against maxmemory: a full server must still be able to take a snapshot. */
struct image {
    struct listing *listing; /* Until every key has been noted. */
    uint64_t default_seed;
    enum suspicion suspicion;
    bool needs_version2;
    struct buffer entries;                             /* Of struct captured. */
    struct buffer keys;                                /* End to end, in the entries' order. */
    struct buffer loads;                               /* Of struct open_load, likewise. */
    struct buffer marks;                               /* Of struct load_mark, likewise. */
    size_t next_entry, next_key, next_load, next_mark; /* Where image_next has got to in each. */
};

static struct captured *entries_of(const struct image *image, size_t *n_entries)
{
    *n_entries = image->entries.size / sizeof(struct captured);
    return (struct captured *)(void *)image->entries.data;
}

static void capture_entry(void *context, struct entry *entry)
{
    struct image *const image = context;
    if (image->entries.failed || !buffer_reserve(&image->entries, sizeof(struct captured)))
        return;
    struct captured captured = {.expire_at_ms = entry->expire_at_ms,
                                .key_size = entry->key_size,
                                .is_placeholder = entry->is_placeholder,
                                .is_suspect = entry->is_suspect,
                                .is_declared = entry->is_declared};
    if (entry->filter != NULL) {
        captured.filter = filter_retain(entry->filter);
        captured.mark = filter_mark(entry->filter);
    }
    const struct load_state *const loads = entry->loads;
    if (loads != NULL) {
        captured.kept = loads->kept != NULL ? spool_retain(loads->kept) : NULL;
        captured.n_open = (uint8_t)loads->n_open;
        buffer_append(&image->loads, loads->open, loads->n_open * sizeof loads->open[0]);
        captured.n_marks = (uint8_t)loads->marks.count;
        buffer_append(&image->marks, loads->marks.list,
                      captured.n_marks * sizeof(struct load_mark));
    }
    image->needs_version2 |= captured.is_declared || captured.n_marks > 0;
    buffer_append(&image->keys, entry->key, entry->key_size);
    buffer_append(&image->entries, &captured, sizeof captured);
}

struct image *image_begin(const struct actor *actor)
{
    struct image *const image = calloc(1, sizeof *image);
    if (image == NULL)
        return NULL;
    image->suspicion = keyspace_suspicion(actor->keyspace);
    image->needs_version2 = image->suspicion != SUSPICION_NONE;
    image->default_seed = keyspace_default_seed(actor);
    image->listing = listing_begin(actor, capture_entry, image);
    if (image->listing != NULL)
        return image;
    free(image);
    return NULL;
}

bool image_note_keys(struct image *image)
{
    if (image == NULL)
        return false;
    while (listing_step(image->listing))
        continue;
    listing_end(image->listing);
    image->listing = NULL;
    return !image->entries.failed && !image->keys.failed && !image->loads.failed &&
           !image->marks.failed;
}

static void release_captured(struct captured *captured)
{
    filter_release(captured->filter);
    spool_release(captured->kept);
    captured->filter = NULL;
    captured->kept = NULL;
}

void image_destroy(struct image *image)
{
    if (image == NULL)
        return;
    listing_end(image->listing);
    size_t n_entries = 0;
    struct captured *const entries = entries_of(image, &n_entries);
    for (size_t i = 0; i < n_entries; i++)
        release_captured(&entries[i]);
    buffer_fini(&image->entries);
    buffer_fini(&image->keys);
    buffer_fini(&image->loads);
    buffer_fini(&image->marks);
    free(image);
}

bool image_next(struct image *image, struct image_entry *entry)
{
    size_t n_entries = 0;
    struct captured *const entries = entries_of(image, &n_entries);
    if (image->next_entry > 0)
        release_captured(&entries[image->next_entry - 1]);
    if (image->next_entry == n_entries)
        return false;
    const struct captured *const captured = &entries[image->next_entry++];
    const struct open_load *const loads = (const void *)image->loads.data;
    *entry = (struct image_entry){
        .key = {captured->key_size > 0 ? image->keys.data + image->next_key : "",
                captured->key_size},
        .filter = captured->filter,
        .mark = captured->mark,
        .kept = captured->kept,
        .expire_at_ms = captured->expire_at_ms,
        .is_placeholder = captured->is_placeholder,
        .is_suspect = captured->is_suspect,
        .is_declared = captured->is_declared,
    };
    if (captured->n_open > 0) {
        entry->open = loads + image->next_load;
        entry->n_open = captured->n_open;
    }
    if (captured->n_marks > 0) {
        entry->marks = (const struct load_mark *)(const void *)image->marks.data + image->next_mark;
        entry->n_marks = captured->n_marks;
    }
    image->next_mark += captured->n_marks;
    image->next_key += captured->key_size;
    image->next_load += captured->n_open;
    return true;
}

/* Writing */

static void encode_kept(struct encoder *encoder, struct spool *kept, struct kept_codec *codec)
{
    struct buffer locator = {0};
    if (kept != NULL && codec != NULL)
        encoder_fail(encoder, codec->write(codec, kept, &locator));
    if (locator.failed)
        encoder_fail(encoder, STATUS_NOMEM);
    encode_sized(encoder, buffer_bytes(&locator));
    buffer_fini(&locator);
}

static void encode_entry(struct encoder *encoder, const struct image_entry *entry,
                         struct kept_codec *codec)
{
    encode_u16(encoder, (uint16_t)entry->key.size);
    encode_bytes(encoder, entry->key.data, entry->key.size);
    encode_u8(encoder, (entry->filter != NULL ? HAS_FILTER : 0) |
                           (entry->is_placeholder ? IS_PLACEHOLDER : 0) |
                           (entry->is_suspect ? IS_SUSPECT : 0) |
                           (entry->is_declared ? IS_DECLARED : 0) |
                           (entry->n_marks > 0 ? HAS_MARKS : 0));
    encode_u64(encoder, entry->expire_at_ms);
    encode_u8(encoder, (uint8_t)entry->n_open);
    for (size_t i = 0; i < entry->n_open; i++) {
        encode_u64(encoder, entry->open[i].token);
        encode_u64(encoder, entry->open[i].epoch);
        encode_u8(encoder, entry->open[i].is_rebuild);
    }
    if (entry->n_marks > 0)
        encode_u8(encoder, (uint8_t)entry->n_marks);
    for (size_t i = 0; i < entry->n_marks; i++) {
        encode_u64(encoder, entry->marks[i].epoch);
        encode_u64(encoder, entry->marks[i].began_ms);
    }
    encode_kept(encoder, entry->kept, codec);
    encode_checksum(encoder);
    if (entry->filter != NULL && encoder->status == STATUS_OK)
        encoder_fail(encoder, filter_file_write(entry->filter, entry->mark, encoder->sink));
}

enum status image_write(struct image *image, struct sink *sink, struct kept_codec *codec)
{
    struct encoder encoder;
    encoder_init(&encoder, sink);
    encode_bytes(&encoder, magic, sizeof magic);
    encode_u64(&encoder, image->needs_version2 ? 2 : 1);
    encode_u64(&encoder, image->default_seed);
    encode_u64(&encoder, image->entries.size / sizeof(struct captured));
    encode_checksum(&encoder);
    if (image->needs_version2) {
        encode_u8(&encoder, (uint8_t)image->suspicion);
        encode_checksum(&encoder);
    }
    for (struct image_entry entry; encoder.status == STATUS_OK && image_next(image, &entry);)
        encode_entry(&encoder, &entry, codec);
    return encoder.status;
}

/* Reading */

struct reading {
    struct decoder decoder;
    struct kept_codec *codec;
    struct budget *budget;
    struct buffer locator;
    uint64_t n_entries_left;
};

static void need_loads(struct reading *reading, struct entry *entry)
{
    if (!entry_need_loads(reading->budget, entry))
        decoder_fail(&reading->decoder, STATUS_NOMEM);
}

static void decode_loads(struct reading *reading, struct entry *entry)
{
    struct decoder *const decoder = &reading->decoder;
    const size_t n_open = decode_u8(decoder);
    if (decoder_require(decoder, n_open <= MAX_OPEN_LOADS) && n_open > 0)
        need_loads(reading, entry);
    for (size_t i = 0; i < n_open && decoder->status == STATUS_OK; i++) {
        struct open_load *const load = &entry->loads->open[entry->loads->n_open++];
        load->token = decode_u64(decoder);
        load->epoch = decode_u64(decoder);
        load->is_rebuild = decode_u8(decoder) != 0;
    }
}

static void decode_marks(struct reading *reading, struct entry *entry)
{
    struct decoder *const decoder = &reading->decoder;
    const size_t n_marks = decode_u8(decoder);
    if (decoder_require(decoder, n_marks > 0 && n_marks <= MAX_LOAD_MARKS))
        need_loads(reading, entry);
    for (size_t i = 0; i < n_marks && decoder->status == STATUS_OK; i++) {
        const uint64_t epoch = decode_u64(decoder);
        load_marks_append(&entry->loads->marks, (struct load_mark){epoch, decode_u64(decoder)});
    }
}

/* An entry is valid if some sequence of changes could have produced it. */
static bool is_valid(const struct entry *entry)
{
    const struct load_state *const loads = entry->loads;
    const size_t n_open = entry_n_open_loads(entry);
    if (entry->filter == NULL)
        return entry->is_placeholder && n_open == 1 && loads->kept == NULL &&
               loads->marks.count == 0 && !entry->is_declared;
    const struct overlay_ops *const overlay = entry->filter->ops->overlay;
    if (loads == NULL || overlay == NULL)
        return loads == NULL && !entry->is_placeholder;
    for (size_t i = 0; i < n_open; i++) {
        if (loads->open[i].epoch > overlay->epoch(entry->filter))
            return false;
    }
    return !entry->is_placeholder || entry->is_declared || n_open > 0;
}

static void decode_contents(struct reading *reading, struct entry *entry)
{
    struct decoder *const decoder = &reading->decoder;
    const unsigned flags = decode_u8(decoder);
    entry->is_placeholder = (flags & IS_PLACEHOLDER) != 0;
    entry->is_suspect = (flags & IS_SUSPECT) != 0;
    entry->is_declared = (flags & IS_DECLARED) != 0;
    entry->expire_at_ms = decode_u64(decoder);
    decode_loads(reading, entry);
    if ((flags & HAS_MARKS) != 0)
        decode_marks(reading, entry);
    decode_sized(decoder, &reading->locator);
    decode_checksum(decoder);
    if (!decoder_require(decoder, flags < 2 * HAS_MARKS))
        return;

    struct kept_codec *const codec = reading->codec;
    if (reading->locator.size > 0 && codec != NULL) {
        need_loads(reading, entry);
        if (decoder->status == STATUS_OK)
            decoder_fail(decoder,
                         codec->read(codec, buffer_bytes(&reading->locator), &entry->loads->kept));
    }
    if ((flags & HAS_FILTER) != 0 && decoder->status == STATUS_OK)
        decoder_fail(decoder, filter_file_read(decoder->source, reading->budget, &entry->filter));
    decoder_require(decoder, is_valid(entry));
}

static enum status decode_entry(void *context, struct entry **entry)
{
    struct reading *const reading = context;
    if (reading->n_entries_left-- == 0)
        return STATUS_OK;
    struct decoder *const decoder = &reading->decoder;
    char name[MAX_KEY_SIZE];
    const struct bytes key = {name, decode_u16(decoder)};
    if (decoder_require(decoder, key.size <= sizeof name))
        decode_bytes(decoder, name, key.size);
    if (decoder->status != STATUS_OK)
        return decoder->status;

    *entry = entry_create(reading->budget, key);
    if (*entry == NULL)
        return STATUS_NOMEM;
    decode_contents(reading, *entry);
    return decoder->status;
}

enum status image_restore(struct keyspace *keyspace, struct source *source,
                          struct kept_codec *codec)
{
    struct reading reading = {.codec = codec, .budget = keyspace_budget(keyspace)};
    struct decoder *const decoder = &reading.decoder;
    decoder_init(decoder, source);
    char start[sizeof magic] = {0};
    decode_bytes(decoder, start, sizeof start);
    if (memcmp(start, magic, sizeof magic) != 0)
        decoder_fail(decoder, STATUS_FOREIGN);
    const uint64_t version = decode_u64(decoder);
    const uint64_t seed = decode_u64(decoder);
    reading.n_entries_left = decode_u64(decoder);
    decode_checksum(decoder);
    if (version > IMAGE_VERSION)
        decoder_fail(decoder, STATUS_NEWER);
    const unsigned suspicion = version == 2 ? decode_u8(decoder) : SUSPICION_NONE;
    if (version == 2)
        decode_checksum(decoder);
    if (!decoder_require(decoder, version > 0 && suspicion <= SUSPICION_ALL))
        return decoder->status;

    const enum status status =
        keyspace_replace(keyspace, seed, (enum suspicion)suspicion, decode_entry, &reading);
    buffer_fini(&reading.locator);
    return status;
}

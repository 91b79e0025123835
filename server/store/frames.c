/*     u16 kind << 12 | size     u16 its complement     payload     u32 checksum
 *
 * The complement keeps a flipped size from reaching into the zeros that follow the last frame, and
 * the checksum's top two bits are set, so that one flip cannot make a frame end in a zero byte. */
#include "server/store/frames.h"

#include <stdlib.h>

#include "lib/hash.h"
#include "server/store/directory.h"

enum { SECTOR = 512, HEAD_SIZE = 4, CHECKSUM_SIZE = 4, OVERHEAD = HEAD_SIZE + CHECKSUM_SIZE };
enum { KIND_SHIFT = 12, SIZE_MASK = (1 << KIND_SHIFT) - 1 };

#define READ_SIZE (64 * KIB)

static const char magic[STORE_MAGIC_SIZE] = "\x89TAMJL\r\n";

enum status frames_write_header(struct sink *sink, uint64_t version)
{
    struct encoder encoder;
    encoder_init(&encoder, sink);
    store_encode_header(&encoder, magic, version);
    return encoder.status;
}

static uint32_t head_of(unsigned kind, size_t size)
{
    const uint32_t half = (uint32_t)(kind << KIND_SHIFT | size);
    return ~half << 16 | half;
}

/* The seed ties a frame to its place, so that a misplaced frame fails its checksum. */
static uint32_t checksum_of(struct journal_place place, const char *frame, size_t size)
{
    const uint64_t seed = place.file << 40 ^ place.offset;
    return (uint32_t)hash_bytes(seed, frame, HEAD_SIZE + size) | 0xc0000000;
}

static size_t left_in_sector(const struct journal_place *place)
{
    return SECTOR - place->offset % SECTOR;
}

static char *put_frame(struct journal_place *place, enum frame_kind kind, struct bytes payload,
                       char *out)
{
    const uint32_t head = head_of(kind, payload.size);
    memcpy(out, &head, HEAD_SIZE);
    memcpy(out + HEAD_SIZE, payload.data, payload.size);
    const uint32_t checksum = checksum_of(*place, out, payload.size);
    memcpy(out + HEAD_SIZE + payload.size, &checksum, CHECKSUM_SIZE);
    place->offset += OVERHEAD + payload.size;
    return out + OVERHEAD + payload.size;
}

char *frames_put(struct journal_place *place, enum frame_kind kind, struct bytes run, char *out)
{
    const size_t n_left = left_in_sector(place);
    if (n_left < OVERHEAD) {
        memset(out, 0, n_left);
        out += n_left;
        place->offset += n_left;
    }
    for (size_t size; run.size > (size = left_in_sector(place) - OVERHEAD);) {
        out = put_frame(place, FRAME_PART, (struct bytes){run.data, size}, out);
        run = (struct bytes){run.data + size, run.size - size};
    }
    return put_frame(place, kind, run, out);
}

char *frames_note_synced(struct journal_place *place, uint64_t synced_size, char *out)
{
    const struct bytes payload = {(const char *)&synced_size, sizeof synced_size};
    const bool fits = left_in_sector(place) >= OVERHEAD + payload.size;
    return fits ? put_frame(place, FRAME_SYNCED, payload, out) : out;
}

struct walk {
    struct journal_place place;
    struct run_visitor *visitor;
    struct frames_summary *summary;
    bool is_past_gap; /* Later frames are ignored, but may show that the gap is damage. */
    bool is_in_commit;
    size_t run_size;
    char run[FRAMES_MAX_RUN];
    char block[READ_SIZE];
};

static bool is_zeros(const char *data, size_t size)
{
    return size == 0 || (data[0] == 0 && memcmp(data, data + 1, size - 1) == 0);
}

enum finding { FOUND_FRAME, FOUND_ZEROS, FOUND_CUT_FRAME, FOUND_DAMAGE };

/* `n_left` bytes of the sector remain, which is at least a frame's overhead. */
static enum finding examine(struct journal_place place, const char *frame, size_t n_left,
                            unsigned *kind, struct bytes *payload)
{
    uint32_t head = 0;
    memcpy(&head, frame, HEAD_SIZE);
    *kind = (head & UINT16_MAX) >> KIND_SHIFT;
    *payload = (struct bytes){frame + HEAD_SIZE, head & SIZE_MASK};

    size_t last = HEAD_SIZE - 1;
    if (head == head_of(*kind, payload->size) && OVERHEAD + payload->size <= n_left) {
        uint32_t checksum = 0;
        memcpy(&checksum, payload->data + payload->size, CHECKSUM_SIZE);
        if (checksum == checksum_of(place, frame, payload->size))
            return FOUND_FRAME;
        last = OVERHEAD + payload->size - 1;
    }
    if (!is_zeros(frame + last, n_left - last))
        return FOUND_DAMAGE;
    return head == 0 ? FOUND_ZEROS : FOUND_CUT_FRAME;
}

static enum status take_part_of_run(struct walk *walk, enum frame_kind kind, struct bytes payload)
{
    if (payload.size > FRAMES_MAX_RUN - walk->run_size)
        return STATUS_CORRUPT;
    if (walk->visitor != NULL)
        memcpy(walk->run + walk->run_size, payload.data, payload.size);
    walk->run_size += payload.size;
    walk->is_in_commit = kind != FRAME_COMMIT;
    if (kind == FRAME_PART)
        return STATUS_OK;

    const struct bytes run = {walk->run, walk->run_size};
    walk->run_size = 0;
    if (kind == FRAME_COMMIT)
        walk->summary->committed_size = walk->place.offset;
    return walk->visitor != NULL ? walk->visitor->visit(walk->visitor, run) : STATUS_OK;
}

/* The walk's place is just past the frame. */
static enum status take_frame(struct walk *walk, unsigned kind, struct bytes payload)
{
    struct frames_summary *const summary = walk->summary;
    uint64_t synced_size = 0;
    if (kind == FRAME_SYNCED && payload.size == sizeof synced_size) {
        memcpy(&synced_size, payload.data, sizeof synced_size);
        summary->synced_size = max_u64(summary->synced_size, synced_size);
    } else if (walk->is_past_gap) {
        summary->is_torn = true;
    } else if (kind == FRAME_END && !walk->is_in_commit) {
        summary->is_ended = walk->is_past_gap = true;
    } else if (kind >= FRAME_PART && kind <= FRAME_COMMIT) {
        return take_part_of_run(walk, (enum frame_kind)kind, payload);
    } else {
        return STATUS_CORRUPT;
    }
    return STATUS_OK;
}

/* Takes the walk from its place, which is at `data`, to the end of that sector. */
static enum status walk_sector(struct walk *walk, const char *data)
{
    size_t n_left = left_in_sector(&walk->place);
    const uint64_t end = walk->place.offset + n_left;
    enum finding finding = FOUND_FRAME;
    while (n_left >= OVERHEAD) {
        unsigned kind = 0;
        struct bytes payload;
        finding = examine(walk->place, data, n_left, &kind, &payload);
        if (finding != FOUND_FRAME)
            break;
        data += OVERHEAD + payload.size;
        n_left -= OVERHEAD + payload.size;
        walk->place.offset = end - n_left;
        const enum status status = take_frame(walk, kind, payload);
        if (status != STATUS_OK)
            return status;
    }
    walk->place.offset = end;
    if (finding == FOUND_FRAME && is_zeros(data, n_left))
        return STATUS_OK;
    if (!walk->is_past_gap && (finding == FOUND_FRAME || finding == FOUND_DAMAGE))
        return STATUS_CORRUPT;
    walk->is_past_gap = true;
    walk->summary->is_torn |= finding != FOUND_ZEROS;
    return STATUS_OK;
}

/* A file that stops within a sector reads as if zeros filled it. */
static enum status walk_block(struct walk *walk, struct source *source)
{
    const uint64_t start = walk->place.offset;
    const size_t whole = READ_SIZE - start % SECTOR;
    const size_t size = min_u64(source->remaining, whole);
    memset(walk->block + size, 0, min_u64(whole - size, SECTOR));
    enum status status = walk->visitor != NULL
                             ? walk->visitor->read(walk->visitor, source, walk->block, size)
                             : source_read(source, walk->block, size);
    while (status == STATUS_OK && walk->place.offset < start + size)
        status = walk_sector(walk, walk->block + (walk->place.offset - start));
    return status;
}

enum status frames_read(struct source *source, struct journal_place start,
                        struct run_visitor *visitor, struct frames_summary *summary)
{
    *summary = (struct frames_summary){0};
    if (start.offset == 0) {
        struct decoder decoder;
        decoder_init(&decoder, source);
        store_decode_header(&decoder, magic);
        if (decoder.status != STATUS_OK)
            return decoder.status;
        start.offset = STORE_HEADER_SIZE;
    }
    summary->committed_size = start.offset;
    struct walk *const walk = calloc(1, sizeof *walk);
    if (walk == NULL)
        return STATUS_NOMEM;
    walk->place = start;
    walk->visitor = visitor;
    walk->summary = summary;
    enum status status = STATUS_OK;
    while (status == STATUS_OK && source->remaining > 0)
        status = walk_block(walk, source);
    summary->is_torn |= walk->is_in_commit;
    free(walk);

    const bool is_impossible =
        summary->synced_size > summary->committed_size || (summary->is_ended && summary->is_torn);
    return status == STATUS_OK && is_impossible ? STATUS_CORRUPT : status;
}

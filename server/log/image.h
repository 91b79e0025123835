/* The whole keyspace as bytes: the body of a snapshot, and of a fleet's checkpoint. See
 * docs/formats/store.md.
 *
 * Names, expiries and open loads are as at the capture. Filters are copied while they take writes,
 * so each holds all that came before the capture and perhaps more; replaying the effects that were
 * recorded since the capture makes them exact. */
#ifndef SERVER_LOG_IMAGE_H
#define SERVER_LOG_IMAGE_H

#include <stdint.h>

#include "lib/buffer.h"
#include "server/keyspace/keyspace.h"

struct image;

/* Translates an Xor filter's kept hashes to and from the locator that an image stores for them. */
struct kept_codec {
    /* Appends to `locator`, or leaves it empty to omit them. */
    enum status (*write)(struct kept_codec *codec, struct spool *kept, struct buffer *locator);
    enum status (*read)(struct kept_codec *codec, struct bytes locator, struct spool **kept);
};

/* Captures the keyspace as it is in the actor's pause, in a time that does not grow with the number
 * of keys. NULL if out of memory. */
struct image *image_begin(const struct actor *actor);

/* Notes each key as it was at the capture, and retains its filter. Call it once, outside the gate,
 * before the image is read. Call it soon, since until then the first write to each key takes a
 * pause. False if out of memory, or if `image` is NULL. */
MUST_CHECK bool image_note_keys(struct image *image);

/* May free large filters, so call it outside the gate. Accepts NULL. */
void image_destroy(struct image *image);

/* A key as it was at the capture. All that it points to is borrowed from the image. */
struct image_entry {
    struct bytes key;
    struct filter *filter; /* NULL while a dump is arriving. */
    uint64_t mark;
    struct spool *kept; /* Or NULL. */
    uint64_t expire_at_ms;
    bool is_placeholder, is_suspect, is_declared;
    const struct open_load *open;
    size_t n_open;
    const struct load_mark *marks;
    size_t n_marks;
};

/* Gives each entry in turn, and releases the one before, so call it outside the gate. */
bool image_next(struct image *image, struct image_entry *entry);

/* Takes every entry through image_next, and writes it. Many of the writes are a few bytes long.
 * Without a codec, kept hashes are omitted. Fails as the sink or the codec does, or with
 * STATUS_NOMEM. */
MUST_CHECK enum status image_write(struct image *image, struct sink *sink,
                                   struct kept_codec *codec);

/* Reads and validates an image, and leaves the source just past it. Only then does it replace the
 * keyspace's filters and default seed. Call it outside the gate. Fails as filter_file_read or the
 * codec does. */
MUST_CHECK enum status image_restore(struct keyspace *keyspace, struct source *source,
                                     struct kept_codec *codec);

#endif

/* One layer of a list's bytes: what the descriptor gives, or what the layer below unpacks to. */
#ifndef SERVER_LISTS_STREAM_H
#define SERVER_LISTS_STREAM_H

#include "lib/bytes.h"
#include "server/util/error.h"

enum { LIST_CHUNK = 64 * 1024 };

/* Each kind of layer embeds this as its first member. */
struct list_stream {
    /* Gives at least one byte and at most `room`, or none at the end of data that is whole. */
    bool (*produce)(struct list_stream *stream, char *out, size_t room, size_t *size);
    void (*fini)(struct list_stream *stream); /* Optional. */
    struct list_stream *below;
    struct error *error;
    const char *file_name; /* Of the file in an archive; otherwise NULL. */

    bool has_ended;
    size_t n_held; /* Bytes in `chunk` that were produced and not yet taken. */
    char chunk[LIST_CHUNK];
};

/* Puts a zeroed layer of `size` bytes on *top, and leaves `produce` and `fini` for the caller to
 * set. *top may be NULL. */
MUST_CHECK bool list_stream_push(struct list_stream **top, size_t size, struct error *error);

/* Adds to the bytes held, unless the stream has ended. There must be room. */
MUST_CHECK bool list_stream_fill(struct list_stream *stream);

/* Takes the next bytes, which last until the next call. There are none at the end. */
MUST_CHECK bool list_stream_take(struct list_stream *stream, struct bytes *bytes);

/* Copies out at least one byte and at most `room`, or none at the end. */
MUST_CHECK bool list_stream_read(struct list_stream *stream, char *out, size_t room, size_t *size);

/* Destroys the layers below it too. Accepts NULL. */
void list_stream_destroy(struct list_stream *stream);

/* The ways in which a list may be packed. */
enum list_packing {
    PACKING_GZIP,
    PACKING_XZ,
    PACKING_ZSTD,
    PACKING_BZIP2,
    PACKING_LZ4,
    PACKING_ZIP,
    PACKING_TAR,
    PACKING_NONE,
};

/* Both put a new layer on *top. After a failure, *top is still the caller's to destroy. */
MUST_CHECK bool list_stream_push_gzip(struct list_stream **top);
MUST_CHECK bool list_stream_push_archive(struct list_stream **top, enum list_packing packing);

#endif

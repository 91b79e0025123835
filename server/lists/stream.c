#include "server/lists/stream.h"

#include <stdlib.h>

bool list_stream_push(struct list_stream **top, size_t size, struct error *error)
{
    struct list_stream *const stream = calloc(1, size);
    if (stream == NULL)
        return succeeded(STATUS_NOMEM, error);
    stream->below = *top;
    stream->error = error;
    *top = stream;
    return true;
}

static bool produce(struct list_stream *stream, char *out, size_t room, size_t *size)
{
    *size = 0;
    if (!stream->has_ended && !stream->produce(stream, out, room, size))
        return false;
    stream->has_ended = *size == 0;
    return true;
}

bool list_stream_fill(struct list_stream *stream)
{
    size_t size;
    if (!produce(stream, stream->chunk + stream->n_held, LIST_CHUNK - stream->n_held, &size))
        return false;
    stream->n_held += size;
    return true;
}

bool list_stream_take(struct list_stream *stream, struct bytes *bytes)
{
    if (stream->n_held == 0 && !list_stream_fill(stream))
        return false;
    *bytes = (struct bytes){stream->chunk, stream->n_held};
    stream->n_held = 0;
    return true;
}

bool list_stream_read(struct list_stream *stream, char *out, size_t room, size_t *size)
{
    if (stream->n_held == 0)
        return produce(stream, out, room, size);
    *size = min_u64(room, stream->n_held);
    memcpy(out, stream->chunk, *size);
    stream->n_held -= *size;
    memmove(stream->chunk, stream->chunk + *size, stream->n_held);
    return true;
}

void list_stream_destroy(struct list_stream *stream)
{
    while (stream != NULL) {
        struct list_stream *const below = stream->below;
        if (stream->fini != NULL)
            stream->fini(stream);
        free(stream);
        stream = below;
    }
}

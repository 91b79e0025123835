/* gzip, by zlib. libarchive does not verify gzip's checksum, and both it and gzread drop whatever
 * follows the last member without a word. */
#define ZLIB_CONST
#include <zlib.h>

#include "server/lists/stream.h"

enum { GZIP_WINDOW_BITS = MAX_WBITS + 16 };

struct gzip {
    struct list_stream stream;
    z_stream inflater;
    bool between_members; /* A gzip file is any number of whole members. */
};

static bool inflate_some(struct gzip *gzip)
{
    struct error *const error = gzip->stream.error;
    const int result = inflate(&gzip->inflater, Z_NO_FLUSH);
    gzip->between_members = result == Z_STREAM_END;
    switch (result) {
    case Z_OK:
        return true;
    case Z_STREAM_END:
        inflateReset(&gzip->inflater);
        return true;
    case Z_MEM_ERROR:
        return succeeded(STATUS_NOMEM, error);
    case Z_BUF_ERROR:
        return FAIL_AS(error, STATUS_TRUNCATED,
                       "the gzip data is cut off; export or copy the file again");
    default:
        return FAIL_AS(error, STATUS_CORRUPT,
                       "the gzip data is damaged (%s); export or copy the file again",
                       gzip->inflater.msg != NULL ? gzip->inflater.msg : zError(result));
    }
}

static bool produce(struct list_stream *stream, char *out, size_t room, size_t *size)
{
    struct gzip *const gzip = CONTAINER_OF(stream, struct gzip, stream);
    z_stream *const inflater = &gzip->inflater;
    inflater->next_out = (Bytef *)out;
    inflater->avail_out = (uInt)room;
    while (inflater->avail_out == room) {
        if (inflater->avail_in == 0) {
            struct bytes packed;
            if (!list_stream_take(stream->below, &packed))
                return false;
            inflater->next_in = (const Bytef *)packed.data;
            inflater->avail_in = (uInt)packed.size;
        }
        if (inflater->avail_in == 0 && gzip->between_members)
            break;
        if (!inflate_some(gzip))
            return false;
    }
    *size = room - inflater->avail_out;
    return true;
}

static void fini(struct list_stream *stream)
{
    inflateEnd(&CONTAINER_OF(stream, struct gzip, stream)->inflater);
}

bool list_stream_push_gzip(struct list_stream **top)
{
    struct error *const error = (*top)->error;
    if (!list_stream_push(top, sizeof(struct gzip), error))
        return false;
    struct gzip *const gzip = CONTAINER_OF(*top, struct gzip, stream);
    gzip->stream.produce = produce;
    gzip->stream.fini = fini;
    return inflateInit2(&gzip->inflater, GZIP_WINDOW_BITS) == Z_OK ||
           succeeded(STATUS_NOMEM, error);
}

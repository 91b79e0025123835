/* gzread would do most of this, but it waits on a pipe until its buffer is full, and it drops
 * whatever follows the last member without a word. */
#include "server/lists/input.h"

#include <errno.h>
#include <unistd.h>

static const unsigned char GZIP_MAGIC[] = {0x1f, 0x8b};
enum { GZIP_WINDOW_BITS = MAX_WBITS + 16 };

void list_input_fini(struct list_input *input)
{
    if (input->format == INPUT_GZIP)
        inflateEnd(&input->stream);
}

static bool read_some(struct list_input *input, void *out, size_t room, size_t *size)
{
    const ssize_t result = input->at_eof ? 0 : TEMP_FAILURE_RETRY(read(input->fd, out, room));
    *size = result < 0 ? 0 : (size_t)result;
    if (result < 0)
        return list_fail(input->problem, STATUS_IO, "cannot be read: %s", strerror(errno));
    input->n_read += *size;
    input->at_eof = result == 0;
    return true;
}

/* Adds to the unused bytes, which are either none or at the start of the chunk. */
static bool read_chunk(struct list_input *input)
{
    z_stream *const stream = &input->stream;
    size_t size;
    if (!read_some(input, input->chunk + stream->avail_in, LIST_CHUNK - stream->avail_in, &size))
        return false;
    stream->next_in = input->chunk;
    stream->avail_in += (uInt)size;
    return true;
}

static bool find_format(struct list_input *input)
{
    while (input->stream.avail_in < sizeof GZIP_MAGIC && !input->at_eof) {
        if (!read_chunk(input))
            return false;
    }
    const bool gzip = memcmp(input->chunk, GZIP_MAGIC, sizeof GZIP_MAGIC) == 0;
    if (gzip && inflateInit2(&input->stream, GZIP_WINDOW_BITS) != Z_OK)
        return list_fail_nomem(input->problem);
    input->format = gzip ? INPUT_GZIP : INPUT_PLAIN;
    return true;
}

static bool read_plain(struct list_input *input, char *out, size_t room, size_t *size)
{
    z_stream *const stream = &input->stream;
    if (stream->avail_in == 0)
        return read_some(input, out, room, size);
    *size = min_u64(room, stream->avail_in);
    memcpy(out, stream->next_in, *size);
    stream->next_in += *size;
    stream->avail_in -= (uInt)*size;
    return true;
}

static bool inflate_some(struct list_input *input)
{
    z_stream *const stream = &input->stream;
    const int result = inflate(stream, Z_NO_FLUSH);
    input->between_members = result == Z_STREAM_END;
    switch (result) {
    case Z_OK:
        return true;
    case Z_STREAM_END:
        inflateReset(stream);
        return true;
    case Z_MEM_ERROR:
        return list_fail_nomem(input->problem);
    case Z_BUF_ERROR:
        return list_fail(input->problem, STATUS_TRUNCATED,
                         "the gzip data is cut off; export or copy the file again");
    default:
        return list_fail(input->problem, STATUS_CORRUPT,
                         "the gzip data is damaged (%s); export or copy the file again",
                         stream->msg != NULL ? stream->msg : zError(result));
    }
}

static bool read_gzip(struct list_input *input, char *out, size_t room, size_t *size)
{
    z_stream *const stream = &input->stream;
    stream->next_out = (Bytef *)out;
    stream->avail_out = (uInt)room;
    while (stream->avail_out == room) {
        if (stream->avail_in == 0 && !read_chunk(input))
            return false;
        if (stream->avail_in == 0 && input->between_members)
            break;
        if (!inflate_some(input))
            return false;
    }
    *size = room - stream->avail_out;
    return true;
}

bool list_input_read(struct list_input *input, char *out, size_t room, size_t *size)
{
    if (input->format == INPUT_UNKNOWN && !find_format(input))
        return false;
    return input->format == INPUT_GZIP ? read_gzip(input, out, room, size)
                                       : read_plain(input, out, room, size);
}

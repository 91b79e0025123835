#include "server/lists/input.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum { MAX_LAYERS = 4, TAR_MAGIC_OFFSET = 257, HEAD_SIZE = TAR_MAGIC_OFFSET + 5 };

static const struct {
    enum list_packing packing;
    size_t offset;
    const char *magic;
} SIGNATURES[] = {
    {PACKING_GZIP, 0, "\x1f\x8b"},
    {PACKING_XZ, 0, "\xfd\x37zXZ"},
    {PACKING_ZSTD, 0, "\x28\xb5\x2f\xfd"},
    {PACKING_ZSTD, 0, "P*M\x18"}, /* The skippable frame that pzstd begins with. */
    {PACKING_BZIP2, 4, "1AY&SY"}, /* "BZh9" comes first, but an item could well begin so. */
    {PACKING_BZIP2, 4, "\x17rE8P\x90"},
    {PACKING_LZ4, 0, "\x04\x22M\x18"},
    {PACKING_LZ4, 0, "\x02\x21L\x18"},
    {PACKING_ZIP, 0, "PK\x03\x04"},
    {PACKING_TAR, TAR_MAGIC_OFFSET, "ustar"},
};

struct descriptor {
    struct list_stream stream;
    struct list_input *input;
};

static bool read_descriptor(struct list_stream *stream, char *out, size_t room, size_t *size)
{
    struct list_input *const input = CONTAINER_OF(stream, struct descriptor, stream)->input;
    const ssize_t result = TEMP_FAILURE_RETRY(read(input->fd, out, room));
    if (result < 0)
        return FAIL_AS(input->error, status_of_errno(errno), "cannot be read: %s", strerror(errno));
    *size = (size_t)result;
    input->n_read += *size;
    return true;
}

/* No signature has a line end before it, so text from a pipe is not kept waiting. */
static bool find_packing(struct list_stream *stream, enum list_packing *packing)
{
    size_t size = 0;
    for (;;) {
        while (size < stream->n_held && stream->chunk[size] != '\n' && stream->chunk[size] != '\r')
            size++;
        if (size < stream->n_held || size >= HEAD_SIZE || stream->has_ended)
            break;
        if (!list_stream_fill(stream))
            return false;
    }
    *packing = PACKING_NONE;
    for (size_t i = 0; i < COUNT_OF(SIGNATURES) && *packing == PACKING_NONE; i++) {
        const size_t offset = SIGNATURES[i].offset;
        const struct bytes magic = bytes_of(SIGNATURES[i].magic);
        if (size >= offset + magic.size &&
            memcmp(stream->chunk + offset, magic.data, magic.size) == 0)
            *packing = SIGNATURES[i].packing;
    }
    if (stream->has_ended && size == stream->n_held && size >= strlen("BZh9") &&
        memcmp(stream->chunk, "BZh91AY&SY", min_u64(size, strlen("BZh91AY&SY"))) == 0)
        *packing = PACKING_BZIP2; /* It was cut off inside its signature. */
    /* A line of text may have "ustar" at any place, but a tar's header has NULs before it. */
    if (*packing == PACKING_TAR && memchr(stream->chunk, '\0', TAR_MAGIC_OFFSET) == NULL)
        *packing = PACKING_NONE;
    return true;
}

static bool open_layers(struct list_input *input)
{
    if (!list_stream_push(&input->top, sizeof(struct descriptor), input->error))
        return false;
    CONTAINER_OF(input->top, struct descriptor, stream)->input = input;
    input->top->produce = read_descriptor;

    enum list_packing packing;
    for (size_t n_layers = 0; find_packing(input->top, &packing); n_layers++) {
        if (packing == PACKING_NONE)
            return true;
        if (n_layers == MAX_LAYERS)
            return FAIL_AS(input->error, STATUS_FOREIGN,
                           "the file is packed more than %d times over; unpack it", MAX_LAYERS);
        if (packing == PACKING_GZIP ? !list_stream_push_gzip(&input->top)
                                    : !list_stream_push_archive(&input->top, packing))
            return false;
        if (input->top->file_name != NULL)
            input->file_name = input->top->file_name;
    }
    return false;
}

bool list_input_read(struct list_input *input, char *out, size_t room, size_t *size)
{
    return (input->top != NULL || open_layers(input)) &&
           list_stream_read(input->top, out, room, size);
}

bool list_input_is_ready(const struct list_input *input)
{
    return poll(&(struct pollfd){.fd = input->fd, .events = POLLIN}, 1, 0) > 0;
}

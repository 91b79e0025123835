/* A growing run of bytes, charged to a budget. A zeroed one is empty and has no budget.
 *
 * Once it has failed to grow, appends do nothing, so a writer checks once at the end. */
#ifndef LIB_BUFFER_H
#define LIB_BUFFER_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "lib/base.h"
#include "lib/budget.h"
#include "lib/bytes.h"
#include "lib/codec.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
    struct budget *budget;
    bool failed;
};

/* Frees the memory, and leaves the buffer empty and ready for use. */
void buffer_fini(struct buffer *buffer);

MUST_CHECK bool buffer_grow(struct buffer *buffer, size_t room);

/* Makes room for that many bytes at data + size. It may move the data. */
MUST_CHECK static inline bool buffer_reserve(struct buffer *buffer, size_t room)
{
    return !buffer->failed &&
           (buffer->capacity - buffer->size >= room || buffer_grow(buffer, room));
}

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size > 0 && buffer_reserve(buffer, size)) {
        memcpy(buffer->data + buffer->size, data, size);
        buffer->size += size;
    }
}

/* The text is followed by a NUL that `size` does not count. */
PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);
__attribute__((format(printf, 2, 0))) void buffer_vprintf(struct buffer *buffer, const char *format,
                                                          va_list arguments);

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){buffer->data, buffer->size};
}

/* A sink that appends to a buffer, and fails with STATUS_NOMEM. */
struct buffer_sink {
    struct sink sink;
    struct buffer *buffer;
};

struct buffer_sink buffer_sink_of(struct buffer *buffer);

#endif

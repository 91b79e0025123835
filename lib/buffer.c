#include "lib/buffer.h"

#include <stdio.h>
#include <stdlib.h>

enum { SMALLEST_CAPACITY = 64 };

void buffer_fini(struct buffer *buffer)
{
    free(buffer->data);
    budget_refund(buffer->budget, buffer->capacity);
    *buffer = (struct buffer){.budget = buffer->budget};
}

static bool resize(struct buffer *buffer, size_t capacity)
{
    if (!budget_charge_growth(buffer->budget, buffer->capacity, capacity))
        return false;
    char *const data = realloc(buffer->data, capacity);
    if (data == NULL) {
        budget_refund(buffer->budget, capacity - buffer->capacity);
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

bool buffer_grow(struct buffer *buffer, size_t room)
{
    const size_t ample = max_u64(buffer->capacity + buffer->capacity / 2, SMALLEST_CAPACITY);
    if (room > SIZE_MAX / 2 - buffer->size || !resize(buffer, max_u64(buffer->size + room, ample)))
        buffer->failed = true;
    return !buffer->failed;
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    va_list measured;
    va_copy(measured, arguments);
    const int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    if (length < 0)
        buffer->failed = true;
    else if (buffer_reserve(buffer, (size_t)length + 1))
        buffer->size +=
            (size_t)vsnprintf(buffer->data + buffer->size, (size_t)length + 1, format, arguments);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

static enum status write_to_buffer(struct sink *sink, const void *data, size_t size)
{
    struct buffer *const buffer = CONTAINER_OF(sink, struct buffer_sink, sink)->buffer;
    buffer_append(buffer, data, size);
    return buffer->failed ? STATUS_NOMEM : STATUS_OK;
}

struct buffer_sink buffer_sink_of(struct buffer *buffer)
{
    return (struct buffer_sink){{write_to_buffer}, buffer};
}

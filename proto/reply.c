#include "proto/reply.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_ERROR_SIZE = 512 };

static void append_line(struct reply *reply, struct bytes text)
{
    buffer_append(&reply->buffer, text.data, text.size);
    buffer_append(&reply->buffer, "\r\n", 2);
}

static void append_number(struct reply *reply, char type, bool negative, uint64_t magnitude)
{
    char text[sizeof ":-18446744073709551615"];
    char *const end = text + sizeof text;
    char *at = end;
    do
        *--at = (char)('0' + magnitude % 10);
    while ((magnitude /= 10) > 0);
    if (negative)
        *--at = '-';
    *--at = type;
    append_line(reply, (struct bytes){at, (size_t)(end - at)});
}

void reply_ok(struct reply *reply)
{
    reply_simple(reply, "OK");
}

void reply_simple(struct reply *reply, const char *text)
{
    buffer_append(&reply->buffer, "+", 1);
    append_line(reply, bytes_of(text));
}

void reply_integer(struct reply *reply, int64_t value)
{
    append_number(reply, ':', value < 0, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void reply_count(struct reply *reply, uint64_t value)
{
    append_number(reply, ':', false, min_u64(value, INT64_MAX));
}

void reply_double(struct reply *reply, double value)
{
    /* Fifteen digits give back any number that a person typed, and no noise after it. */
    char text[32];
    snprintf(text, sizeof text, "%.15g", value);
    if (reply->resp3) {
        buffer_append(&reply->buffer, ",", 1);
        append_line(reply, bytes_of(text));
    } else {
        reply_text(reply, text);
    }
}

void reply_bulk(struct reply *reply, struct bytes value)
{
    append_number(reply, '$', false, value.size);
    if (buffer_reserve(&reply->buffer, value.size + 2)) /* Grows once, not again for the end. */
        append_line(reply, value);
}

void reply_text(struct reply *reply, const char *text)
{
    reply_bulk(reply, bytes_of(text));
}

void reply_verbatim(struct reply *reply, struct bytes text)
{
    if (reply->resp3) {
        append_number(reply, '=', false, text.size + 4);
        buffer_append(&reply->buffer, "txt:", 4);
        append_line(reply, text);
    } else {
        reply_bulk(reply, text);
    }
}

void reply_null(struct reply *reply)
{
    append_line(reply, bytes_of(reply->resp3 ? "_" : "$-1"));
}

void reply_array(struct reply *reply, size_t n_elements)
{
    append_number(reply, '*', false, n_elements);
}

void reply_set(struct reply *reply, size_t n_elements)
{
    append_number(reply, reply->resp3 ? '~' : '*', false, n_elements);
}

void reply_map(struct reply *reply, size_t n_pairs)
{
    append_number(reply, reply->resp3 ? '%' : '*', false, reply->resp3 ? n_pairs : 2 * n_pairs);
}

void reply_push(struct reply *reply, size_t n_elements)
{
    append_number(reply, '>', false, n_elements);
}

static void prepend(struct buffer *buffer, struct bytes head)
{
    if (head.size == 0 || !buffer_reserve(buffer, head.size))
        return;
    memmove(buffer->data + head.size, buffer->data, buffer->size);
    memcpy(buffer->data, head.data, head.size);
    buffer->size += head.size;
}

/* A part that is larger than the reply's buffer takes its place, so that it is never held twice. */
void reply_splice(struct reply *reply, struct reply *part)
{
    if (part->buffer.size > reply->buffer.capacity && part->buffer.budget == reply->buffer.budget) {
        const struct buffer head = reply->buffer;
        prepend(&part->buffer, buffer_bytes(&head));
        reply->buffer = part->buffer;
        part->buffer = head;
    } else {
        buffer_append(&reply->buffer, part->buffer.data, part->buffer.size);
    }
    reply->buffer.failed |= part->buffer.failed;
    reply->has_new_error |= part->has_new_error;
    buffer_fini(&part->buffer);
}

void reply_error(struct reply *reply, const char *format, ...)
{
    char text[MAX_ERROR_SIZE] = "-";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + 1, sizeof text - 1, format, arguments);
    va_end(arguments);
    for (char *at = text; *at != '\0'; at++) {
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = ' ';
    }
    append_line(reply, bytes_of(text));
    reply->has_new_error = true;
}

uint64_t reply_visit_errors(struct bytes replies, void (*visit)(void *context, struct bytes text),
                            void *context)
{
    uint64_t n_failed = 0;
    uint64_t n_awaited = 0; /* Elements that the present outermost reply still lacks. */
    bool has_error = false;
    for (size_t at = 0; at < replies.size;) {
        const char *const line = replies.data + at;
        const char *const end = memchr(line, '\r', replies.size - at);
        if (end == NULL)
            break;
        at += (size_t)(end - line) + 2;
        n_awaited -= n_awaited > 0;
        if (line[0] == '-') {
            visit(context, (struct bytes){line + 1, (size_t)(end - line) - 1});
            n_failed += !has_error;
            has_error = true;
        } else if ((line[0] == '$' || line[0] == '=') && line[1] != '-') {
            at += strtoull(line + 1, NULL, 10) + 2;
        } else if (strchr("*~%>", line[0]) != NULL && line[1] != '-') {
            n_awaited += strtoull(line + 1, NULL, 10) * (line[0] == '%' ? 2 : 1);
        }
        has_error &= n_awaited > 0;
    }
    return n_failed;
}

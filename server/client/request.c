#include "server/client/request.h"

enum { MAX_HEADER = sizeof "$18446744073709551615\r\n" };

static char *put_line_end(char *out)
{
    out[0] = '\r';
    out[1] = '\n';
    return out + 2;
}

static char *put_header(char *out, char type, size_t number)
{
    size_t n_digits = 1;
    for (size_t rest = number; rest >= 10; rest /= 10)
        n_digits++;
    out[0] = type;
    for (size_t i = n_digits; i > 0; i--, number /= 10)
        out[i] = (char)('0' + number % 10);
    return put_line_end(out + 1 + n_digits);
}

void request_begin(struct buffer *out, size_t argc)
{
    if (buffer_reserve(out, MAX_HEADER))
        out->size = (size_t)(put_header(out->data + out->size, '*', argc) - out->data);
}

void request_arguments(struct buffer *out, const struct bytes *arguments, size_t n_arguments)
{
    for (size_t i = 0; i < n_arguments; i++) {
        const struct bytes argument = arguments[i];
        if (!buffer_reserve(out, MAX_HEADER + argument.size + strlen("\r\n")))
            return;
        char *const body = put_header(out->data + out->size, '$', argument.size);
        if (argument.size > 0)
            memcpy(body, argument.data, argument.size);
        out->size = (size_t)(put_line_end(body + argument.size) - out->data);
    }
}

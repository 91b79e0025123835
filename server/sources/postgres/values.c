#include "server/sources/postgres/values.h"

#define MAX_BATCH_BYTES (256 * KIB)

void values_fini(struct values *values)
{
    buffer_fini(&values->data);
}

static unsigned hex_value(char digit)
{
    return (unsigned)(digit <= '9' ? digit - '0' : digit - 'a' + 10);
}

/* A bytea arrives as \x and lower-case hexadecimal digits, and its item is the bytes themselves. */
static void append_bytea(struct buffer *data, struct bytes text)
{
    if (!buffer_reserve(data, text.size / 2))
        return;
    for (size_t i = 2; i + 1 < text.size; i += 2)
        data->data[data->size++] =
            (char)(hex_value(text.data[i]) << 4 | hex_value(text.data[i + 1]));
}

void values_add(struct values *values, struct bytes text)
{
    const size_t start = values->data.size;
    if (values->form == FORM_BYTES)
        append_bytea(&values->data, text);
    else
        buffer_append(&values->data, text.data, text.size);
    values->items[values->n_items++].size = values->data.size - start;
}

bool values_is_full(const struct values *values)
{
    return values->n_items == VALUES_MAX_ITEMS || values->data.size >= MAX_BATCH_BYTES;
}

bool values_take(struct values *values, size_t *n_items, struct error *error)
{
    if (values->data.failed)
        return succeeded(STATUS_NOMEM, error);
    const char *next = values->data.size > 0 ? values->data.data : "";
    for (size_t i = 0; i < values->n_items; i++) {
        values->items[i].data = next;
        next += values->items[i].size;
    }
    *n_items = values->n_items;
    values->n_items = values->data.size = 0;
    return true;
}

/* A batch of the column's values, as the items that clients will check. */
#ifndef SERVER_SOURCES_POSTGRES_VALUES_H
#define SERVER_SOURCES_POSTGRES_VALUES_H

#include "lib/buffer.h"
#include "server/loads/freshness.h"
#include "server/util/error.h"

enum { VALUES_MAX_ITEMS = 1024 };

/* Start with {.form = ...}. */
struct values {
    enum value_form form;
    struct buffer data;
    size_t n_items;
    struct bytes items[VALUES_MAX_ITEMS];
};

void values_fini(struct values *values);

/* Copies a value as PostgreSQL writes it. The batch must not be full. */
void values_add(struct values *values, struct bytes text);
bool values_is_full(const struct values *values);

/* Empties the batch into `items`, which last until the next add. */
MUST_CHECK bool values_take(struct values *values, size_t *n_items, struct error *error);

#endif

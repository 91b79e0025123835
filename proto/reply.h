/* Writing replies in RESP2 or RESP3. Running out of memory sets buffer.failed and nothing else. */
#ifndef PROTO_REPLY_H
#define PROTO_REPLY_H

#include <stdbool.h>
#include <stdint.h>

#include "lib/base.h"
#include "lib/buffer.h"
#include "lib/bytes.h"

struct reply {
    struct buffer buffer;
    bool resp3;
    bool has_new_error; /* reply_error sets it, for whoever counts errors to clear. */
};

void reply_ok(struct reply *reply);
void reply_simple(struct reply *reply, const char *text); /* One line, not from a client. */
void reply_integer(struct reply *reply, int64_t value);
void reply_count(struct reply *reply, uint64_t value); /* Saturates at the largest integer. */
void reply_double(struct reply *reply, double value);  /* A bulk string in RESP2. */
void reply_bulk(struct reply *reply, struct bytes value);
void reply_text(struct reply *reply, const char *text);      /* A bulk string. */
void reply_verbatim(struct reply *reply, struct bytes text); /* Lines for a person to read. */
void reply_null(struct reply *reply);

/* Each is followed by that many replies; a map by twice that many. */
void reply_array(struct reply *reply, size_t n_elements);
void reply_set(struct reply *reply, size_t n_elements);
void reply_map(struct reply *reply, size_t n_pairs);
void reply_push(struct reply *reply, size_t n_elements); /* RESP3 only. It answers no request. */

/* Moves over elements that were written apart, because their number was not known. Frees `part`. */
void reply_splice(struct reply *reply, struct reply *part);

/* The text starts with the error's code, if it has one. It is cut to a few hundred bytes and
 * control characters become spaces, so it may safely quote a client. */
PRINTF_LIKE(2) void reply_error(struct reply *reply, const char *format, ...);

/* Visits the text of each error, at any depth, in whole replies that these calls have written.
 * Returns how many of the outermost replies are errors or hold one. */
uint64_t reply_visit_errors(struct bytes replies, void (*visit)(void *context, struct bytes text),
                            void *context);

/* The arguments of "%.*s" for a quotation of a client's bytes. */
#define QUOTED(bytes) (int)min_u64((bytes).size, 128), (bytes).data

/* A yes or no for each of `values`, which are 0 or 1: booleans in RESP3, integers in RESP2. */
static inline void reply_bools(struct reply *reply, const uint8_t *values, size_t n_values)
{
    static const char all_encodings[2][2][4] = {{":0\r\n", ":1\r\n"}, {"#f\r\n", "#t\r\n"}};
    if (!buffer_reserve(&reply->buffer, 4 * n_values))
        return;
    const char(*const encodings)[4] = all_encodings[reply->resp3];
    char *const out = reply->buffer.data + reply->buffer.size;
    for (size_t i = 0; i < n_values; i++)
        memcpy(out + 4 * i, encodings[values[i]], 4);
    reply->buffer.size += 4 * n_values;
}

static inline void reply_bool(struct reply *reply, bool value)
{
    reply_bools(reply, &(uint8_t){value}, 1);
}

#endif

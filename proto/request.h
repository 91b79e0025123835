/* An incremental parser of RESP requests, multibulk and inline. It never allocates and never
 * alters its input, and gives the same results wherever the input is split. */
#ifndef PROTO_REQUEST_H
#define PROTO_REQUEST_H

#include <stddef.h>

#include "lib/bytes.h"

struct request_limits {
    size_t max_args;
    size_t max_bulk_size;
    size_t max_inline_size;
};

/* The caller's storage, used up from the front by each request parsed into it. */
struct request_room {
    struct bytes *args;
    size_t n_args;
    char *text; /* The words of inline requests. Multibulk arguments stay in the input. */
    size_t text_size;
};

struct request {
    const struct bytes *args;
    size_t n_args; /* 0 for a blank line or an empty array. */
    struct bytes raw;
};

/* How much of an unfinished request has been checked, so that each byte is scanned once however
 * slowly it arrives. Zero it to start, and whenever the input no longer begins where it did. */
struct request_parser {
    size_t checked;
    size_t args_left;
    const char *error; /* After REQUEST_INVALID: a static phrase. */
};

enum request_status {
    REQUEST_COMPLETE,
    REQUEST_PARTIAL,    /* Call again with the same input and more. */
    REQUEST_NEEDS_ROOM, /* It is whole, but needs out->n_args and out->raw.size of room. */
    REQUEST_INVALID,    /* The stream cannot be resynchronised. */
};

/* Parses the request at the start of `input`. *out borrows from `input` and `room`. */
enum request_status request_parse(struct request_parser *parser,
                                  const struct request_limits *limits, struct bytes input,
                                  struct request_room *room, struct request *out);

/* Parses up to `max_requests` of those that follow `first` in `input`, for as long as they are
 * whole, fit the room, and repeat its bytes up to the end of its second argument: its length,
 * command and key. Returns how many. Each is what request_parse would give, except that those two
 * arguments are the very bytes of `first`, which a caller can see without comparing them. */
size_t request_parse_repeats(const struct request *first, const struct request_limits *limits,
                             struct bytes input, struct request_room *room, struct request *out,
                             size_t max_requests);

/* Whether a parsed request is an inline one. */
static inline bool request_is_inline(const struct request *request)
{
    return request->raw.data[0] != '*';
}

#endif

/* Parses a stream as it would arrive in pieces. The tests and the fuzzer share it. */
#ifndef TESTS_PROTO_SPLITTING_H
#define TESTS_PROTO_SPLITTING_H

#include <stdlib.h>

#include "lib/buffer.h"
#include "proto/request.h"

static inline void describe_request(struct buffer *out, const struct request *request)
{
    buffer_append(out, "(", 1);
    for (size_t i = 0; i < request->n_args; i++) {
        buffer_append(out, "<", 1);
        buffer_append(out, request->args[i].data, request->args[i].size);
        buffer_append(out, ">", 1);
    }
    buffer_append(out, ")", 1);
}

static const struct request_limits small_limits = {
    .max_args = 20, .max_bulk_size = 200, .max_inline_size = 100};

/* Describes the repeats of `first` that follow it in `input`, and returns their size. The room and
 * the count are small, so that each is sometimes what ends the run. */
static inline size_t parse_repeats(const struct request *first, struct bytes input,
                                   struct buffer *out)
{
    struct bytes args[10];
    struct request repeats[4];
    const struct bytes rest = {input.data + first->raw.size, input.size - first->raw.size};
    const size_t n_repeats = request_parse_repeats(first, &small_limits, rest,
                                                   &(struct request_room){args, COUNT_OF(args)},
                                                   repeats, COUNT_OF(repeats));
    size_t size = 0;
    for (size_t i = 0; i < n_repeats; i++) {
        describe_request(out, &repeats[i]);
        size += repeats[i].raw.size;
    }
    return size;
}

/* The room is small, so that asking for more is tried too. */
static inline enum request_status parse_some(struct request_parser *parser, struct bytes input,
                                             struct buffer *out, size_t *size)
{
    struct bytes args[20];
    char text[100];
    struct request request = {0};
    enum request_status status = request_parse(parser, &small_limits, input,
                                               &(struct request_room){args, 3, text, 16}, &request);
    if (status == REQUEST_NEEDS_ROOM)
        status = request_parse(parser, &small_limits, input,
                               &(struct request_room){args, request.n_args, text, request.raw.size},
                               &request);
    if (status == REQUEST_COMPLETE) {
        describe_request(out, &request);
        *size = request.raw.size + parse_repeats(&request, input, out);
    }
    return status;
}

/* "(<arg><arg>)(<arg>)", then "!error" if the stream is refused. The parser sees the first
 * `first` bytes, and then `step` more each time, in a block of exactly that size. Byte by byte it
 * never sees a second request, so that way is the plain twin of request_parse_repeats. */
static inline struct buffer parse_in_pieces(struct bytes stream, size_t first, size_t step)
{
    struct buffer out = {0};
    struct request_parser parser = {0};
    size_t start = 0;
    for (size_t end = min_u64(first, stream.size);;) {
        char *const piece = malloc(max_u64(end - start, 1));
        if (piece == NULL)
            abort();
        memcpy(piece, stream.data + start, end - start);
        size_t size = 0;
        const enum request_status status =
            parse_some(&parser, (struct bytes){piece, end - start}, &out, &size);
        free(piece);
        start += size;
        if (status == REQUEST_COMPLETE)
            continue;
        if (status != REQUEST_PARTIAL || end == stream.size) {
            buffer_printf(&out, status == REQUEST_PARTIAL ? "%.0s" : "!%s",
                          status == REQUEST_INVALID ? parser.error : "");
            return out;
        }
        end = min_u64(end + step, stream.size);
    }
}

#endif

#include "proto/request.h"

#include "lib/base.h"
#include "proto/words.h"

enum { MAX_DIGITS = 18, N_HEAD_ARGS = 2, HEAD_STEP = 16 };

static enum request_status refuse(struct request_parser *parser, const char *error)
{
    parser->error = error;
    return REQUEST_INVALID;
}

static unsigned digit_value(char c)
{
    return (unsigned)(unsigned char)c - '0';
}

static bool is_line_end(const char *at)
{
    return memcmp(at, "\r\n", 2) == 0;
}

/* Reads the digits and line end after the type byte at *cursor. */
static ALWAYS_INLINE enum request_status read_length(const char **cursor, const char *end,
                                                     size_t *length)
{
    const char *const first = *cursor + 1;
    /* Nearly every length has one digit or two. */
    if (end - first >= 4 && digit_value(first[0]) <= 9) {
        *length = digit_value(first[0]);
        if (is_line_end(first + 1)) {
            *cursor = first + 3;
            return REQUEST_COMPLETE;
        }
        if (digit_value(first[1]) <= 9 && is_line_end(first + 2)) {
            *length = *length * 10 + digit_value(first[1]);
            *cursor = first + 4;
            return REQUEST_COMPLETE;
        }
    }

    const char *at = first;
    for (*length = 0; at < end && digit_value(*at) <= 9 && at - first < MAX_DIGITS; at++)
        *length = *length * 10 + digit_value(*at);
    if (end - at < 2)
        return at == end || *at == '\r' ? REQUEST_PARTIAL : REQUEST_INVALID;
    *cursor = at + 2;
    return at > first && is_line_end(at) ? REQUEST_COMPLETE : REQUEST_INVALID;
}

static ALWAYS_INLINE enum request_status read_bulk(struct request_parser *parser, size_t max_size,
                                                   const char **cursor, const char *end,
                                                   struct bytes *bulk)
{
    const char *at = *cursor;
    if (at == end)
        return REQUEST_PARTIAL;
    if (*at != '$')
        return refuse(parser, "expected '$' before an argument");

    size_t size = 0;
    const enum request_status status = read_length(&at, end, &size);
    if (status != REQUEST_COMPLETE)
        return status == REQUEST_INVALID ? refuse(parser, "invalid bulk length") : status;
    if (size > max_size)
        return refuse(parser, "invalid bulk length: the argument is longer than the limit");
    if ((size_t)(end - at) < size + 2)
        return REQUEST_PARTIAL;
    if (!is_line_end(at + size))
        return refuse(parser, "an argument does not end where its length says");
    *bulk = (struct bytes){at, size};
    *cursor = at + size + 2;
    return REQUEST_COMPLETE;
}

/* Reads `n_args` arguments from *offset on, into `args` unless that is NULL. */
static ALWAYS_INLINE enum request_status read_args(struct request_parser *parser, size_t max_size,
                                                   struct bytes input, size_t *offset,
                                                   size_t n_args, struct bytes *args)
{
    const char *at = input.data + *offset;
    for (size_t i = 0; i < n_args; i++) {
        struct bytes bulk = {0};
        const enum request_status status =
            read_bulk(parser, max_size, &at, input.data + input.size, &bulk);
        if (status != REQUEST_COMPLETE) {
            parser->checked = (size_t)(at - input.data);
            parser->args_left = n_args - i;
            return status;
        }
        if (args != NULL)
            args[i] = bulk;
    }
    *offset = (size_t)(at - input.data);
    return REQUEST_COMPLETE;
}

static enum request_status parse_multibulk(struct request_parser *parser,
                                           const struct request_limits *limits, struct bytes input,
                                           struct request_room *room, struct request *out)
{
    const char *at = input.data;
    size_t n_args = 0;
    enum request_status status = read_length(&at, input.data + input.size, &n_args);
    if (status != REQUEST_COMPLETE)
        return status == REQUEST_INVALID ? refuse(parser, "invalid multibulk length") : status;
    if (n_args > limits->max_args)
        return refuse(parser, "invalid multibulk length: more arguments than the limit");

    size_t offset = (size_t)(at - input.data);
    const bool resuming = parser->checked > 0;
    if (resuming || n_args > room->n_args) {
        size_t end = resuming ? parser->checked : offset;
        status = read_args(parser, limits->max_bulk_size, input, &end,
                           resuming ? parser->args_left : n_args, NULL);
        if (status != REQUEST_COMPLETE)
            return status;
        parser->checked = 0;
        *out = (struct request){.n_args = n_args, .raw = {input.data, end}};
        if (n_args > room->n_args)
            return REQUEST_NEEDS_ROOM;
    }

    status = read_args(parser, limits->max_bulk_size, input, &offset, n_args, room->args);
    if (status != REQUEST_COMPLETE)
        return status;
    *out = (struct request){room->args, n_args, {input.data, offset}};
    room->args += n_args;
    room->n_args -= n_args;
    return REQUEST_COMPLETE;
}

static enum request_status parse_inline(struct request_parser *parser,
                                        const struct request_limits *limits, struct bytes input,
                                        struct request_room *room, struct request *out)
{
    const size_t searched = min_u64(input.size, limits->max_inline_size);
    const size_t checked = min_u64(parser->checked, searched);
    const char *const newline = memchr(input.data + checked, '\n', searched - checked);
    if (newline == NULL) {
        parser->checked = searched;
        return searched == limits->max_inline_size ? refuse(parser, "too big inline request")
                                                   : REQUEST_PARTIAL;
    }
    parser->checked = 0;
    *out = (struct request){room->args, 0, {input.data, (size_t)(newline - input.data) + 1}};

    const bool text_fits = out->raw.size <= room->text_size;
    size_t text_used = 0;
    struct bytes line = out->raw;
    struct bytes word;
    enum word_status status;
    while ((status = words_next(&line, text_fits ? room->text + text_used : NULL, &word)) ==
           WORD_FOUND) {
        if (out->n_args < room->n_args)
            room->args[out->n_args] = word;
        out->n_args++;
        text_used += word.size;
    }
    if (status == WORD_BAD_QUOTES)
        return refuse(parser, "unbalanced quotes in request");
    if (out->n_args > limits->max_args)
        return refuse(parser, "more arguments than the limit");
    if (!text_fits || out->n_args > room->n_args)
        return REQUEST_NEEDS_ROOM;
    *room = (struct request_room){room->args + out->n_args, room->n_args - out->n_args,
                                  room->text + text_used, room->text_size - text_used};
    return REQUEST_COMPLETE;
}

enum request_status request_parse(struct request_parser *parser,
                                  const struct request_limits *limits, struct bytes input,
                                  struct request_room *room, struct request *out)
{
    if (input.size == 0)
        return REQUEST_PARTIAL;
    return input.data[0] == '*' ? parse_multibulk(parser, limits, input, room, out)
                                : parse_inline(parser, limits, input, room, out);
}

/* A head has a count and two lengths, so it is never shorter than one step. */
static ALWAYS_INLINE bool is_same_head(const char *a, const char *b, size_t size)
{
    for (size_t i = 0; i + HEAD_STEP < size; i += HEAD_STEP) {
        if (memcmp(a + i, b + i, HEAD_STEP) != 0)
            return false;
    }
    return memcmp(a + size - HEAD_STEP, b + size - HEAD_STEP, HEAD_STEP) == 0;
}

size_t request_parse_repeats(const struct request *first, const struct request_limits *limits,
                             struct bytes input, struct request_room *room, struct request *out,
                             size_t max_requests)
{
    const size_t n_args = first->n_args;
    if (n_args < N_HEAD_ARGS || request_is_inline(first))
        return 0;
    const struct bytes command = first->args[0], key = first->args[1];
    const char *const head = first->raw.data;
    const size_t head_size = (size_t)(key.data - head) + key.size + 2;
    const size_t max_size = limits->max_bulk_size;
    struct bytes *args = room->args;
    const struct bytes *const args_end = args + room->n_args;
    size_t n_requests = 0;
    for (; n_requests < max_requests && n_args <= (size_t)(args_end - args); n_requests++) {
        struct request_parser unused;
        size_t size = head_size;
        if (input.size < head_size || !is_same_head(input.data, head, head_size) ||
            read_args(&unused, max_size, input, &size, n_args - N_HEAD_ARGS, args + N_HEAD_ARGS) !=
                REQUEST_COMPLETE)
            break;
        args[0] = command;
        args[1] = key;
        out[n_requests] = (struct request){args, n_args, {input.data, size}};
        args += n_args;
        input = (struct bytes){input.data + size, input.size - size};
    }
    room->n_args = (size_t)(args_end - args);
    room->args = args;
    return n_requests;
}

/* The lines of a list, in UTF-8 unless they are raw. */
#ifndef SERVER_LISTS_LINES_H
#define SERVER_LISTS_LINES_H

#include <iconv.h>

#include "lib/buffer.h"
#include "server/lists/input.h"
#include "server/lists/options.h"
#include "server/lists/text.h"

struct list_line {
    struct bytes text;  /* Without a byte-order mark. */
    size_t ending_size; /* The line's ending follows the text in memory. */
    uint64_t number;
    bool continues; /* It is a later piece of a long line. */
};

struct list_lines {
    const struct list_options *options;
    struct error *error;
    iconv_t decoder; /* NULL when raw. */
    bool keeps_ascii;
    bool splits_long_lines; /* Into pieces, instead of refusing them. */
    bool in_long_line;
    uint64_t n_lines; /* Taken so far. */

    struct buffer text; /* Followed by a NUL. */
    size_t start;       /* Of the next line. */
    size_t searched;    /* That line does not end before this. */
    enum { TEXT_MORE, TEXT_ENDS, TEXT_UNDECODABLE } after_text;

    char head[16]; /* The list's first bytes, for telling what it is when it is not text. */
    size_t head_size;
    size_t n_encoded;
    char encoded[LIST_CHUNK];
    struct list_input input;
};

/* `lines` starts zeroed, and needs list_lines_fini even after a failure. */
bool list_lines_init(struct list_lines *lines, int fd, const struct list_options *options,
                     struct error *error);
void list_lines_fini(struct list_lines *lines);

/* False when no whole line is at hand, or on a failure. A line lasts until list_lines_fill. */
MUST_CHECK bool list_lines_take(struct list_lines *lines, struct list_line *line);

/* Waits for more input, once no line is at hand. False at the end, or on a failure. */
MUST_CHECK bool list_lines_fill(struct list_lines *lines);

#endif

/* The lines of a list, in UTF-8 unless they are raw. */
#ifndef SERVER_LISTS_LINES_H
#define SERVER_LISTS_LINES_H

#include <iconv.h>

#include "lib/buffer.h"
#include "server/lists/input.h"

struct list_line {
    struct bytes text;  /* Without a byte-order mark. */
    size_t ending_size; /* The line's ending follows the text in memory. */
    uint64_t number;
};

struct list_lines {
    struct list_problem *problem;
    iconv_t decoder; /* NULL when raw. */
    bool keeps_ascii;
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

bool list_is_encoding(const char *name);

/* `lines` starts zeroed, and needs list_lines_fini even after a failure. */
MUST_CHECK bool list_lines_init(struct list_lines *lines, int fd, struct list_problem *problem);
void list_lines_fini(struct list_lines *lines);

/* False when no whole line is at hand, or on a failure. A line lasts until list_lines_fill. */
MUST_CHECK bool list_lines_take(struct list_lines *lines, struct list_line *line);

/* Waits for more input, once no line is at hand. False at the end, or on a failure. */
MUST_CHECK bool list_lines_fill(struct list_lines *lines);

static inline bool list_is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static inline struct bytes list_trim(struct bytes text)
{
    while (text.size > 0 && list_is_blank(text.data[text.size - 1]))
        text.size--;
    while (text.size > 0 && list_is_blank(text.data[0]))
        text = (struct bytes){text.data + 1, text.size - 1};
    return text;
}

static inline bool list_starts_with(struct bytes text, struct bytes prefix)
{
    return text.size >= prefix.size && memcmp(text.data, prefix.data, prefix.size) == 0;
}

#endif

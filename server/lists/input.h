/* The bytes of a list: what a descriptor gives, inflated if that is gzip. */
#ifndef SERVER_LISTS_INPUT_H
#define SERVER_LISTS_INPUT_H

#include <zlib.h>

#include "server/lists/problem.h"

enum { LIST_CHUNK = 64 * 1024 };

/* Zero it, then set `fd` and `problem`. */
struct list_input {
    int fd;
    struct list_problem *problem;
    uint64_t n_read;

    enum { INPUT_UNKNOWN, INPUT_PLAIN, INPUT_GZIP } format;
    bool at_eof;
    bool between_members; /* A gzip file is any number of whole members. */
    z_stream stream;      /* next_in and avail_in are the unused part of `chunk`, in any format. */
    unsigned char chunk[LIST_CHUNK];
};

void list_input_fini(struct list_input *input);

/* Gives at least one byte and at most `room`, or none at the end. */
MUST_CHECK bool list_input_read(struct list_input *input, char *out, size_t room, size_t *size);

#endif

/* The bytes of a list: what a descriptor gives, unpacked if it is compressed or an archive. */
#ifndef SERVER_LISTS_INPUT_H
#define SERVER_LISTS_INPUT_H

#include "server/lists/stream.h"

/* Zero it, then set `fd` and `error`. Its owner destroys `top`. */
struct list_input {
    int fd;
    struct error *error;
    uint64_t n_read;
    struct list_stream *top; /* NULL until the first read. */
    const char *file_name;   /* From then on, that of the file in an archive, or NULL. */
};

/* Gives at least one byte and at most `room`, or none at the end. */
MUST_CHECK bool list_input_read(struct list_input *input, char *out, size_t room, size_t *size);

/* Whether the descriptor can be read without waiting. */
bool list_input_is_ready(const struct list_input *input);

#endif

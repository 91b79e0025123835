/* Formats commands into a buffer. hiredis's own formatter allocates for each command and calls
 * sprintf for each argument, which costs more than the server's whole work on an item. */
#ifndef SERVER_CLIENT_REQUEST_H
#define SERVER_CLIENT_REQUEST_H

#include "lib/buffer.h"

/* Exactly `argc` arguments must follow, in any number of calls. */
void request_begin(struct buffer *out, size_t argc);
void request_arguments(struct buffer *out, const struct bytes *arguments, size_t n_arguments);

#endif

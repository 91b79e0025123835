/* As much HTTP as probes and scrapers need: one GET or HEAD to a connection. Bytes in, bytes out.
 */
#ifndef SERVER_METRICS_HTTP_H
#define SERVER_METRICS_HTTP_H

#include <http_parser.h>

#include "lib/buffer.h"

enum { HTTP_MAX_REQUEST_SIZE = 8192 };

/* A zeroed one is ready for its first bytes. */
struct http_request {
    http_parser parser;
    size_t n_bytes;
    char target[32]; /* Its start, which is enough to tell our paths apart. */
    size_t target_size;
    bool is_complete;
};

/* 0 while more is needed, HTTP_STATUS_OK for a whole GET or HEAD, and otherwise the refusal. */
unsigned http_read(struct http_request *request, struct bytes data);

/* Ignores the query. */
bool http_path_is(const struct http_request *request, const char *path);

void http_respond(const struct http_request *request, unsigned status, struct bytes body,
                  struct buffer *out);

#endif

#include "server/metrics/http.h"

static int on_target(http_parser *parser, const char *data, size_t size)
{
    struct http_request *const request = CONTAINER_OF(parser, struct http_request, parser);
    size = min_u64(size, sizeof request->target - 1 - request->target_size);
    memcpy(request->target + request->target_size, data, size);
    request->target_size += size;
    return 0;
}

static int on_complete(http_parser *parser)
{
    CONTAINER_OF(parser, struct http_request, parser)->is_complete = true;
    http_parser_pause(parser, true); /* Whatever follows is ignored. */
    return 0;
}

unsigned http_read(struct http_request *request, struct bytes data)
{
    static const http_parser_settings callbacks = {.on_url = on_target,
                                                   .on_message_complete = on_complete};
    if (request->n_bytes == 0)
        http_parser_init(&request->parser, HTTP_REQUEST);
    const size_t size = min_u64(data.size, HTTP_MAX_REQUEST_SIZE - request->n_bytes);
    request->n_bytes += size;
    http_parser_execute(&request->parser, &callbacks, data.data, size);

    if (request->is_complete)
        return request->parser.method == HTTP_GET || request->parser.method == HTTP_HEAD
                   ? HTTP_STATUS_OK
                   : HTTP_STATUS_METHOD_NOT_ALLOWED;
    if (request->parser.http_errno != HPE_OK)
        return HTTP_STATUS_BAD_REQUEST;
    return request->n_bytes == HTTP_MAX_REQUEST_SIZE ? HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE
                                                     : 0;
}

bool http_path_is(const struct http_request *request, const char *path)
{
    return bytes_equal((struct bytes){request->target, strcspn(request->target, "?")},
                       bytes_of(path));
}

void http_respond(const struct http_request *request, unsigned status, struct bytes body,
                  struct buffer *out)
{
    /* The version in the type is that of Prometheus's text format. Others take it for plain text.
     */
    buffer_printf(out,
                  "HTTP/1.1 %u %s\r\n"
                  "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                  "Content-Length: %zu\r\n"
                  "X-Content-Type-Options: nosniff\r\n"
                  "Allow: GET, HEAD\r\n"
                  "Connection: close\r\n\r\n",
                  status, http_status_str((enum http_status)status), body.size);
    if (request->parser.method != HTTP_HEAD)
        buffer_append(out, body.data, body.size);
}

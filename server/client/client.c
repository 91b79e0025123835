#include "server/client/client.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/buffer.h"
#include "server/client/request.h"
#include "server/client/stream.h"

enum {
    RECEIVE_SIZE = 64 * 1024,
    /* hiredis shifts all that it holds after every kilobyte of replies, so it is given little. */
    FEED_SIZE = 8 * 1024,
    KEPT_CAPACITY = 4 * 1024 * 1024,
};

/* Bytes that wait their turn. */
struct queue {
    struct buffer buffer;
    size_t n_done;
};

struct client {
    struct stream stream;
    redisReader *reader;
    struct queue outbox;
    struct queue inbox;
    unsigned timeout_ms;
    enum status broken; /* STATUS_OK while connected. */
    struct url_label peer;
    size_t cause_offset;
    char error[1024];
};

static struct bytes queue_waiting(const struct queue *queue)
{
    const size_t size = queue->buffer.size - queue->n_done;
    return (struct bytes){size > 0 ? queue->buffer.data + queue->n_done : "", size};
}

static void queue_clear(struct queue *queue)
{
    if (queue->buffer.capacity > KEPT_CAPACITY || queue->buffer.failed)
        buffer_fini(&queue->buffer);
    queue->buffer.size = queue->n_done = 0;
}

static void queue_advance(struct queue *queue, size_t size)
{
    queue->n_done += size;
    const struct bytes waiting = queue_waiting(queue);
    if (waiting.size == 0) {
        queue_clear(queue);
    } else if (queue->n_done > waiting.size + KEPT_CAPACITY) {
        memcpy(queue->buffer.data, waiting.data, waiting.size);
        queue->buffer.size = waiting.size;
        queue->n_done = 0;
    }
}

static void disconnect(struct client *client, enum status reason)
{
    stream_close(&client->stream);
    if (client->reader != NULL)
        redisReaderFree(client->reader);
    client->reader = NULL;
    queue_clear(&client->outbox);
    queue_clear(&client->inbox);
    client->broken = reason;
}

PRINTF_LIKE(3)
static enum status fail(struct client *client, enum status status, const char *format, ...)
{
    client->cause_offset =
        (size_t)snprintf(client->error, sizeof client->error, "%s: ", client->peer.text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(client->error + client->cause_offset, sizeof client->error - client->cause_offset,
              format, arguments);
    va_end(arguments);
    for (char *c = client->error; *c != '\0'; c++) {
        if ((unsigned char)*c < ' ')
            *c = ' ';
    }

    if (status != STATUS_DECLINED && status != STATUS_CANCELLED)
        disconnect(client, status);
    return status;
}

static enum status fail_nomem(struct client *client)
{
    return fail(client, STATUS_NOMEM, "%s", status_text(STATUS_NOMEM));
}

/* A server that hangs up on a client often says why first. */
static enum status fail_stream(struct client *client, enum status status)
{
    const struct bytes unread = queue_waiting(&client->inbox);
    const char *const end = memchr(unread.data, '\r', min_u64(unread.size, sizeof client->error));
    if (status == STATUS_IO && end != NULL && unread.data[0] == '-')
        return fail(client, status, "%.*s (%s)", (int)(end - unread.data - 1), unread.data + 1,
                    client->stream.cause);
    return fail(client, status, "%s", client->stream.cause);
}

struct client *client_create(void)
{
    struct client *const client = calloc(1, sizeof *client);
    if (client == NULL)
        return NULL;
    if (!stream_init(&client->stream)) {
        client_destroy(client);
        return NULL;
    }
    client->broken = STATUS_IO;
    snprintf(client->error, sizeof client->error, "not connected");
    return client;
}

void client_destroy(struct client *client)
{
    if (client == NULL)
        return;
    disconnect(client, STATUS_IO);
    stream_fini(&client->stream);
    buffer_fini(&client->outbox.buffer);
    buffer_fini(&client->inbox.buffer);
    free(client);
}

static enum status log_in(struct client *client, const struct url *url)
{
    /* Servers from before Redis 6 know no users, and later ones mean "default" by none. */
    enum status status = STATUS_OK;
    if (url->user[0] != '\0' && strcmp(url->user, "default") != 0)
        status =
            client_call(client, REDIS_REPLY_STATUS, NULL, "AUTH %s %s", url->user, url->password);
    else if (url->password[0] != '\0')
        status = client_call(client, REDIS_REPLY_STATUS, NULL, "AUTH %s", url->password);
    if (status == STATUS_OK && url->db != 0)
        status = client_call(client, REDIS_REPLY_STATUS, NULL, "SELECT %u", url->db);
    return status;
}

enum status client_connect(struct client *client, const struct url *url, unsigned timeout_ms)
{
    disconnect(client, STATUS_OK);
    client->peer = url_label(url);
    client->timeout_ms = timeout_ms;
    client->reader = redisReaderCreate();
    if (client->reader == NULL)
        return fail_nomem(client);

    enum status status = stream_open(&client->stream, url, timeout_ms);
    status = status == STATUS_OK ? log_in(client, url)
                                 : fail(client, status, "cannot connect: %s", client->stream.cause);
    if (status != STATUS_OK)
        disconnect(client, STATUS_IO);
    return status;
}

void client_set_timeout(struct client *client, unsigned timeout_ms)
{
    client->timeout_ms = timeout_ms;
}

void client_begin(struct client *client, size_t argc)
{
    request_begin(&client->outbox.buffer, argc);
}

void client_arguments(struct client *client, const struct bytes *arguments, size_t n_arguments)
{
    request_arguments(&client->outbox.buffer, arguments, n_arguments);
}

void client_append(struct client *client, const struct bytes *argv, size_t argc)
{
    client_begin(client, argc);
    client_arguments(client, argv, argc);
}

static void append_formatted(struct client *client, const char *format, va_list arguments)
{
    char *command;
    const int size = redisvFormatCommand(&command, format, arguments);
    assert(size != -2 && "hiredis does not know this format");
    if (size < 0) {
        client->outbox.buffer.failed = true;
        return;
    }
    buffer_append(&client->outbox.buffer, command, (size_t)size);
    redisFreeCommand(command);
}

void client_appendf(struct client *client, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_formatted(client, format, arguments);
    va_end(arguments);
}

/* Takes in what has arrived; if nothing has, waits until that or sending may go on. */
static enum status receive(struct client *client, bool sending)
{
    struct buffer *const inbox = &client->inbox.buffer;
    if (!buffer_reserve(inbox, RECEIVE_SIZE))
        return fail_nomem(client);
    size_t size;
    enum status status =
        stream_receive(&client->stream, inbox->data + inbox->size, RECEIVE_SIZE, &size);
    inbox->size += size;
    if (status == STATUS_OK && size == 0)
        status = stream_wait(&client->stream, sending, client->timeout_ms);
    return status == STATUS_OK ? STATUS_OK : fail_stream(client, status);
}

enum status client_flush(struct client *client)
{
    enum status status = client->broken;
    if (status == STATUS_OK && client->outbox.buffer.failed)
        return fail_nomem(client);
    while (status == STATUS_OK && client->outbox.buffer.size > 0) {
        size_t n_sent;
        const enum status sending =
            stream_send(&client->stream, queue_waiting(&client->outbox), &n_sent);
        queue_advance(&client->outbox, n_sent);
        if (n_sent > 0)
            continue;
        /* After a failed send too: the server's last words, or its TLS alert, may tell more. */
        status = receive(client, true);
        if (status == STATUS_OK && sending != STATUS_OK)
            status = fail_stream(client, sending);
    }
    return status;
}

static enum status fail_reader(struct client *client)
{
    return client->reader->err == REDIS_ERR_OOM
               ? fail_nomem(client)
               : fail(client, STATUS_FOREIGN, "the reply is not in the Redis protocol (%s)",
                      client->reader->errstr);
}

enum status client_read(struct client *client, redisReply **reply)
{
    void *object = NULL;
    enum status status = client_flush(client);
    while (status == STATUS_OK) {
        if (redisReaderGetReply(client->reader, &object) != REDIS_OK)
            status = fail_reader(client);
        if (status != STATUS_OK || object != NULL)
            break;

        const struct bytes unread = queue_waiting(&client->inbox);
        const size_t size = min_u64(unread.size, FEED_SIZE);
        if (size == 0)
            status = receive(client, false);
        else if (redisReaderFeed(client->reader, unread.data, size) == REDIS_OK)
            queue_advance(&client->inbox, size);
        else
            status = fail_reader(client);
    }
    *reply = object;
    return status;
}

static const char *type_name(int type)
{
    switch (type) {
    case REDIS_REPLY_STRING:
        return "a string";
    case REDIS_REPLY_ARRAY:
        return "an array";
    case REDIS_REPLY_INTEGER:
        return "an integer";
    case REDIS_REPLY_NIL:
        return "nil";
    case REDIS_REPLY_STATUS:
        return "a status";
    default:
        return "another type";
    }
}

enum status client_expect(struct client *client, int type, redisReply **reply)
{
    redisReply *got;
    enum status status = client_read(client, &got);
    if (got != NULL && got->type == REDIS_REPLY_ERROR)
        status = fail(client, STATUS_DECLINED, "%s", got->str);
    else if (got != NULL && got->type != type && type != CLIENT_ANY_REPLY)
        status = fail(client, STATUS_DECLINED, "the server replied with %s instead of %s",
                      type_name(got->type), type_name(type));

    if (reply != NULL)
        *reply = status == STATUS_OK ? got : NULL;
    if (reply == NULL || status != STATUS_OK)
        freeReplyObject(got);
    return status;
}

enum status client_call(struct client *client, int type, redisReply **reply, const char *format,
                        ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_formatted(client, format, arguments);
    va_end(arguments);
    return client_expect(client, type, reply);
}

void client_interrupt(struct client *client)
{
    stream_interrupt(&client->stream);
}

const char *client_error(const struct client *client)
{
    return client->error;
}

const char *client_cause(const struct client *client)
{
    return client->error + client->cause_offset;
}

int client_detach(struct client *client)
{
    assert(client->broken == STATUS_OK && client->stream.tls == NULL);
    const int fd = client->stream.fd;
    client->stream.fd = -1;
    fail(client, STATUS_IO, "not connected");
    return fd;
}

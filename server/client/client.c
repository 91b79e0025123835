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
    struct queue output;
    struct queue input;
    unsigned timeout_ms;
    struct url_label peer;
    struct error failure; /* Why it is closed, while `reader` is NULL. */
    char refusal[sizeof((struct error *)NULL)->text];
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

static void disconnect(struct client *client)
{
    stream_close(&client->stream);
    if (client->reader != NULL)
        redisReaderFree(client->reader);
    client->reader = NULL;
    queue_clear(&client->output);
    queue_clear(&client->input);
}

/* Completes the error of a call that has failed, and closes the connection if it is lost. */
static bool fail(struct client *client, struct error *error)
{
    error_prefix(error, "%s", client->peer.text);
    error_make_one_line(error);
    client->failure = *error;
    if (error->status != STATUS_DECLINED && error->status != STATUS_CANCELLED)
        disconnect(client);
    return false;
}

static bool has_memory(bool ok, struct error *error)
{
    return succeeded(ok ? STATUS_OK : STATUS_NOMEM, error);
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
    error_set(&client->failure, STATUS_IO, "not connected");
    return client;
}

void client_destroy(struct client *client)
{
    if (client == NULL)
        return;
    disconnect(client);
    stream_fini(&client->stream);
    buffer_fini(&client->output.buffer);
    buffer_fini(&client->input.buffer);
    free(client);
}

static bool log_in(struct client *client, const struct url *url, struct error *error)
{
    /* Servers from before Redis 6 know no users, and later ones mean "default" by none. */
    bool ok = true;
    if (url->user[0] != '\0' && strcmp(url->user, "default") != 0)
        ok = client_call(client, REDIS_REPLY_STATUS, NULL, error, "AUTH %s %s", url->user,
                         url->password);
    else if (url->password[0] != '\0')
        ok = client_call(client, REDIS_REPLY_STATUS, NULL, error, "AUTH %s", url->password);
    return ok && (url->db == 0 ||
                  client_call(client, REDIS_REPLY_STATUS, NULL, error, "SELECT %u", url->db));
}

bool client_connect(struct client *client, const struct url *url, unsigned timeout_ms,
                    struct error *error)
{
    disconnect(client);
    client->peer = url_label(url);
    client->timeout_ms = timeout_ms;
    client->reader = redisReaderCreate();
    const bool is_open = has_memory(client->reader != NULL, error) &&
                         (stream_open(&client->stream, url, timeout_ms, error) ||
                          FAIL_WHILE(error, "cannot connect"));
    if (is_open ? log_in(client, url, error) : fail(client, error))
        return true;
    disconnect(client);
    client->failure.status = STATUS_IO;
    return false;
}

void client_set_timeout(struct client *client, unsigned timeout_ms)
{
    client->timeout_ms = timeout_ms;
}

void client_begin(struct client *client, size_t argc)
{
    request_begin(&client->output.buffer, argc);
}

void client_arguments(struct client *client, const struct bytes *arguments, size_t n_arguments)
{
    request_arguments(&client->output.buffer, arguments, n_arguments);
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
        client->output.buffer.failed = true;
        return;
    }
    buffer_append(&client->output.buffer, command, (size_t)size);
    redisFreeCommand(command);
}

void client_appendf(struct client *client, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_formatted(client, format, arguments);
    va_end(arguments);
}

/* A server that hangs up on a client often says why first. */
static bool fail_stream(struct client *client, struct error *error)
{
    const struct bytes unread = queue_waiting(&client->input);
    const char *const end = memchr(unread.data, '\r', min_u64(unread.size, sizeof error->text));
    if (error->status == STATUS_IO && end != NULL && unread.data[0] == '-')
        error_set(error, STATUS_IO, "%.*s (%s)", (int)(end - unread.data - 1), unread.data + 1,
                  error->text);
    return fail(client, error);
}

/* Takes in what has arrived; if nothing has, waits until that or sending may go on. */
static bool receive(struct client *client, bool sending, struct error *error)
{
    struct buffer *const input = &client->input.buffer;
    size_t size = 0;
    const bool ok =
        has_memory(buffer_reserve(input, RECEIVE_SIZE), error) &&
        stream_receive(&client->stream, input->data + input->size, RECEIVE_SIZE, &size, error);
    input->size += size;
    return (ok && (size > 0 || stream_wait(&client->stream, sending, client->timeout_ms, error))) ||
           fail_stream(client, error);
}

bool client_flush(struct client *client, struct error *error)
{
    if (client->reader == NULL)
        return FAIL_AS(error, client->failure.status, "%s", client->failure.text);
    if (!has_memory(!client->output.buffer.failed, error))
        return fail(client, error);
    while (client->output.buffer.size > 0) {
        size_t n_sent = 0;
        const bool ok =
            stream_send(&client->stream, queue_waiting(&client->output), &n_sent, error);
        queue_advance(&client->output, n_sent);
        /* After a failed send too: the server's last reply, or its TLS alert, may tell more. */
        if (n_sent == 0 && !receive(client, true, error))
            return false;
        if (!ok)
            return fail_stream(client, error);
    }
    return true;
}

static bool client_read(struct client *client, void **reply, struct error *error)
{
    redisReader *const reader = client->reader;
    while (redisReaderGetReply(reader, reply) == REDIS_OK) {
        if (*reply != NULL)
            return true;
        const struct bytes unread = queue_waiting(&client->input);
        const size_t size = min_u64(unread.size, FEED_SIZE);
        if (size == 0 && !receive(client, false, error))
            return false;
        if (size > 0 && redisReaderFeed(reader, unread.data, size) != REDIS_OK)
            break;
        queue_advance(&client->input, size);
    }
    if (has_memory(reader->err != REDIS_ERR_OOM, error))
        error_set(error, STATUS_FOREIGN, "the reply is not in the Redis protocol (%s)",
                  reader->errstr);
    return fail(client, error);
}

static const char *type_name(int type)
{
    static const char *const names[] = {
        [REDIS_REPLY_STRING] = "a string",    [REDIS_REPLY_ARRAY] = "an array",
        [REDIS_REPLY_INTEGER] = "an integer", [REDIS_REPLY_NIL] = "nil",
        [REDIS_REPLY_STATUS] = "a status",
    };
    return type >= REDIS_REPLY_STRING && type <= REDIS_REPLY_STATUS ? names[type] : "another type";
}

bool client_expect(struct client *client, int type, redisReply **reply, struct error *error)
{
    void *object = NULL;
    client->refusal[0] = '\0';
    bool ok = client_flush(client, error) && client_read(client, &object, error);
    redisReply *const got = object;
    if (ok && got->type == REDIS_REPLY_ERROR) {
        snprintf(client->refusal, sizeof client->refusal, "%s", got->str);
        error_set(error, STATUS_DECLINED, "%s", got->str);
        ok = fail(client, error);
    } else if (ok && got->type != type && type != CLIENT_ANY_REPLY) {
        error_set(error, STATUS_DECLINED, "the server replied with %s instead of %s",
                  type_name(got->type), type_name(type));
        ok = fail(client, error);
    }
    if (reply != NULL)
        *reply = ok ? got : NULL;
    if (reply == NULL || !ok)
        freeReplyObject(got);
    return ok;
}

bool client_expect_integer(struct client *client, long long *value, struct error *error)
{
    redisReply *reply = NULL;
    if (!client_expect(client, REDIS_REPLY_INTEGER, &reply, error))
        return false;
    *value = reply->integer;
    freeReplyObject(reply);
    return true;
}

bool client_call(struct client *client, int type, redisReply **reply, struct error *error,
                 const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_formatted(client, format, arguments);
    va_end(arguments);
    return client_expect(client, type, reply, error);
}

void client_interrupt(struct client *client)
{
    stream_interrupt(&client->stream);
}

const char *client_refusal(const struct client *client)
{
    return client->refusal;
}

int client_detach(struct client *client)
{
    assert(client->reader != NULL && client->stream.tls == NULL);
    const int fd = client->stream.fd;
    client->stream.fd = -1;
    disconnect(client);
    error_set(&client->failure, STATUS_IO, "not connected");
    return fd;
}

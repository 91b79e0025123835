#include "tests/support/server.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/words.h"

enum { MAX_FLAGS = 64, MAX_WORDS = 1100, RANGE_BATCH = 1000, MAX_SHOWN = 1 << 16 };
enum { MAX_QUOTED = 80 };

static const char *log_name(unsigned port)
{
    return scratch_text("log-%u", port);
}

struct test_server server_prepare(void)
{
    static _Atomic unsigned n_servers;
    signal(SIGPIPE, SIG_IGN);
    const uint16_t port = free_port();
    return (struct test_server){.port = port,
                                .seed = ++n_servers,
                                .dir = scratch_path(scratch_text("data-%u", port)),
                                .log_path = scratch_path(log_name(port)),
                                .url = scratch_text("redis://127.0.0.1:%u", port)};
}

void server_launch(struct test_server *server, const char *const flags[], const char *const env[])
{
    const char *argv[MAX_FLAGS] = {built("tamis"), "serve",
                                   "--port",       scratch_text("%u", server->port),
                                   "--dir",        server->dir,
                                   "--threads",    "2",
                                   "--hash-seed",  scratch_text("%u", server->seed)};
    size_t argc = 0;
    while (argv[argc] != NULL)
        argc++;
    for (size_t i = 0; flags != NULL && flags[i] != NULL; i++) {
        cr_assert_lt(argc + 1, MAX_FLAGS);
        argv[argc++] = flags[i];
    }
    scratch_write(log_name(server->port), bytes_of(""));
    server->pid = process_start(argv, env, server->log_path);
}

bool server_logged(const struct test_server *server, const char *text)
{
    struct buffer log = file_contents(server->log_path);
    const bool found = strstr(log.data, text) != NULL;
    buffer_fini(&log);
    return found;
}

/* Shows nothing if the port is not that of one of these servers. */
static void show_log(unsigned port)
{
    const char *const path = scratch_path(log_name(port));
    if (access(path, F_OK) != 0)
        return;
    struct buffer log = file_contents(path);
    fputs(log.data, stderr);
    buffer_fini(&log);
}

static void fail_with_log(const struct test_server *server, int status)
{
    show_log(server->port);
    cr_assert_fail("the server ended with status %d; its log is above", status);
}

static bool is_ready(const struct test_server *server)
{
    return server_logged(server, "notice: ready\n") ||
           server_logged(server, "\"message\":\"ready\"");
}

void server_await(struct test_server *server)
{
    EVENTUALLY(is_ready(server) || process_has_ended(server->pid));
    if (!is_ready(server))
        fail_with_log(server, process_wait(server->pid));
    server->client = server_connect(server);
}

void server_restart(struct test_server *server, const char *const flags[])
{
    server_launch(server, flags, NULL);
    server_await(server);
}

struct test_server server_start(const char *const flags[])
{
    struct test_server server = server_prepare();
    server_restart(&server, flags);
    return server;
}

static int end_server(struct test_server *server, int signal_number)
{
    redisFree(server->client);
    server->client = NULL;
    return process_stop(server->pid, signal_number);
}

void server_stop(struct test_server *server)
{
    const int status = end_server(server, SIGTERM);
    if (status != 0)
        fail_with_log(server, status);
}

void server_kill(struct test_server *server)
{
    const int status = end_server(server, SIGKILL);
    if (status != 128 + SIGKILL)
        fail_with_log(server, status);
}

redisContext *server_connect(const struct test_server *server)
{
    redisContext *const client = redisConnect("127.0.0.1", server->port);
    cr_assert(client != NULL && client->err == 0, "cannot connect to port %u", server->port);
    return client;
}

static redisReply *send_line(redisContext *client, const struct bytes command)
{
    struct bytes line = command;
    const char *words[MAX_WORDS];
    size_t sizes[MAX_WORDS];
    int n_words = 0;
    char *const text = malloc(line.size + 1);
    char *next = text;
    for (struct bytes word; words_next(&line, next, &word) == WORD_FOUND;) {
        if (n_words == MAX_WORDS) {
            cr_assert_fail("a command has more than %d words", MAX_WORDS);
            abort();
        }
        words[n_words] = word.data;
        sizes[n_words++] = word.size;
        next += word.size;
    }
    redisReply *const reply = redisCommandArgv(client, n_words, words, sizes);
    free(text);
    if (reply == NULL) {
        show_log((unsigned)client->tcp.port);
        cr_assert_fail("no reply to %.*s: %s", (int)min_u64(command.size, MAX_QUOTED), command.data,
                       client->errstr);
        abort();
    }
    return reply;
}

__attribute__((format(printf, 2, 0))) static redisReply *
send_formatted(redisContext *client, const char *format, va_list arguments)
{
    struct buffer line = {0};
    buffer_vprintf(&line, format, arguments);
    redisReply *const reply = send_line(client, buffer_bytes(&line));
    buffer_fini(&line);
    return reply;
}

/* NOLINTNEXTLINE(misc-no-recursion): replies nest, and hiredis bounds how deep. */
static void show(FILE *out, const redisReply *reply)
{
    if (reply->type == REDIS_REPLY_ARRAY) {
        fputc('[', out);
        for (size_t i = 0; i < reply->elements; i++) {
            fputs(i > 0 ? ", " : "", out);
            show(out, reply->element[i]);
        }
        fputc(']', out);
    } else if (reply->type == REDIS_REPLY_INTEGER) {
        fprintf(out, "%lld", reply->integer);
    } else if (reply->type == REDIS_REPLY_NIL) {
        fputs("nil", out);
    } else if (reply->type == REDIS_REPLY_STRING) {
        fprintf(out, "\"%s\"", reply->str);
    } else {
        fprintf(out, "%c%s", reply->type == REDIS_REPLY_ERROR ? '-' : '+', reply->str);
    }
}

static const char *show_and_free(redisReply *reply)
{
    static _Thread_local char shown[MAX_SHOWN];
    FILE *const out = fmemopen(shown, sizeof shown - 1, "w");
    show(out, reply);
    fclose(out);
    freeReplyObject(reply);
    return shown;
}

const char *ask(redisContext *client, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    redisReply *const reply = send_formatted(client, format, arguments);
    va_end(arguments);
    return show_and_free(reply);
}

long long ask_integer(redisContext *client, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    redisReply *const reply = send_formatted(client, format, arguments);
    va_end(arguments);
    const long long value = reply->integer;
    if (reply->type == REDIS_REPLY_INTEGER)
        freeReplyObject(reply);
    else
        cr_assert_fail("%s: wanted an integer, got %s", format, show_and_free(reply));
    return value;
}

bool text_matches(const char *text, const char *pattern)
{
    const char *gap = strstr(pattern, "...");
    if (gap == NULL)
        return strcmp(text, pattern) == 0;
    if (strncmp(text, pattern, (size_t)(gap - pattern)) != 0)
        return false;
    text += gap - pattern;
    for (pattern = gap + 3; (gap = strstr(pattern, "...")) != NULL; pattern = gap + 3) {
        text = memmem(text, strlen(text), pattern, (size_t)(gap - pattern));
        if (text == NULL)
            return false;
        text += gap - pattern;
    }
    return strlen(text) >= strlen(pattern) &&
           strcmp(text + strlen(text) - strlen(pattern), pattern) == 0;
}

void expect_reply(redisContext *client, const char *command, const char *pattern, const char *file,
                  int line)
{
    const char *const reply = ask(client, "%s", command);
    if (!text_matches(reply, pattern))
        cr_assert_fail("%s:%d: %.200s\n  wanted %s\n  got    %.2000s", file, line, command, pattern,
                       reply);
}

uint64_t ask_range(redisContext *client, const char *head, const char *prefix, uint64_t first,
                   uint64_t end)
{
    uint64_t n_yes = 0;
    for (; first < end; first += RANGE_BATCH) {
        struct buffer line = {0};
        buffer_printf(&line, "%s", head);
        for (uint64_t i = first; i < min_u64(end, first + RANGE_BATCH); i++) {
            char item[128];
            buffer_append(&line, item,
                          (size_t)snprintf(item, sizeof item, " %.100s%" PRIu64, prefix, i));
        }
        redisReply *const reply = send_line(client, buffer_bytes(&line));
        buffer_fini(&line);
        bool failed = reply->type == REDIS_REPLY_ERROR;
        for (size_t i = 0; i < reply->elements; i++) {
            failed |= reply->element[i]->type != REDIS_REPLY_INTEGER;
            n_yes += reply->element[i]->integer == 1;
        }
        if (failed)
            cr_assert_fail("%s: %.500s", head, show_and_free(reply));
        else
            freeReplyObject(reply);
    }
    return n_yes;
}

static double number_after(const char *text, const char *label)
{
    const char *const found = strstr(text, label);
    if (found == NULL) {
        cr_assert_fail("no %s in %s", label, text);
        abort();
    }
    const char *const value = found + strlen(label);
    return strtod(value + (*value == '"'), NULL);
}

double info_number(redisContext *client, const char *name)
{
    char label[128];
    snprintf(label, sizeof label, "\n%s:", name);
    return number_after(ask(client, "INFO all"), label);
}

double filter_number(redisContext *client, const char *key, const char *name)
{
    char label[128];
    snprintf(label, sizeof label, "\"%s\", ", name);
    return number_after(ask(client, "FILTER.INFO %s", key), label);
}

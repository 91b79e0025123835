#include <stdio.h>
#include <stdlib.h>

#include "server/cli/connect.h"
#include "server/cli/flags.h"
#include "server/cli/messages.h"
#include "server/cli/replies.h"
#include "server/cli/subcommand.h"
#include "server/util/log.h"

enum { DEFAULT_TIMEOUT_S = 2, MAX_TIMEOUT_S = 24 * 3600 };

static bool is_ready(struct client *client, const struct url *url)
{
    struct error error;
    redisReply *reply = NULL;
    if (!client_call(client, REDIS_REPLY_STATUS, &reply, &error, "PING"))
        return COMPLAIN("%s", error.text);
    const struct bytes answer = {reply->str, reply->len};
    const bool ready = bytes_equal(answer, bytes_of("PONG")) ||
                       COMPLAIN("%s: answered %s", url_label(url).text, printable(answer).text);
    freeReplyObject(reply);
    return ready;
}

static bool has_started(struct client *client, const struct url *url)
{
    struct error error;
    redisReply *info = NULL;
    if (!client_call(client, REDIS_REPLY_STRING, &info, &error, "INFO server"))
        return COMPLAIN("%s", error.text);
    const bool started = bytes_equal(info_field(info, "started"), bytes_of("1")) ||
                         COMPLAIN("%s: the server is still starting", url_label(url).text);
    freeReplyObject(info);
    return started;
}

static int ping(int argc, char **argv)
{
    const char *url_flag = NULL;
    uint64_t timeout_s = DEFAULT_TIMEOUT_S;
    bool start_suffices = false;
    const struct flag flags[] = {
        {"url", .text = &url_flag},
        {"timeout", .number = &timeout_s, .min = 1},
        {"started", .on = &start_suffices},
        {NULL},
    };
    struct operands operands;
    struct url url;
    if (!flags_parse(argc, argv, flags, (const char *const[]){NULL}, &operands) ||
        !locate_server(url_flag, &url))
        return EXIT_USAGE;

    struct client *const client =
        connect_within(&url, (unsigned)min_u64(timeout_s, MAX_TIMEOUT_S) * 1000);
    const bool ready =
        client != NULL && (start_suffices ? has_started(client, &url) : is_ready(client, &url));
    client_destroy(client);
    if (ready)
        puts("PONG");
    return ready ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct subcommand ping_subcommand = {
    "ping", "Tell whether the server is ready",
    "Usage: tamis ping [--url URL] [--timeout SECONDS] [--started]\n"
    "\n"
    "Prints PONG and exits 0 if the server is ready to answer checks. Exits 1 if it is\n"
    "unreachable, refuses the password, is still loading, or has lost its fleet.\n"
    "\n" URL_FLAG_HELP "  --timeout SECONDS How long to wait to connect, and for each reply (2)\n"
    "  --started         Also pass if it has lost its fleet, or has failed to join it\n"
    "\n"
    "Examples:\n"
    "  tamis ping\n"
    "  until tamis ping --url redis://:secret@filters:6390; do sleep 1; done\n",
    ping};

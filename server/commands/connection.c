/* The simplest commands about the connection itself. */
#include "server/commands/call.h"
#include "server/commands/clients.h"
#include "server/commands/groups.h"
#include "server/commands/probes.h"
#include "server/util/numbers.h"

static void echo(const struct call *call)
{
    keyspace_leave(call->actor); /* The message may be long. */
    reply_bulk(call->reply, call->args[1]);
    keyspace_enter(call->actor);
}

static void ping(const struct call *call)
{
    if (!probe_answers_checks(call->services, call->actor->readiness))
        call_fail(call, STATUS_STALE);
    else if (call->n_args == 2)
        echo(call);
    else
        reply_simple(call->reply, "PONG");
}

static void select_database(const struct call *call)
{
    int64_t index = 0;
    if (!parse_i64(call->args[1], &index))
        reply_error(call->reply, "ERR value is not an integer or out of range");
    else if (index != 0)
        reply_error(call->reply, "ERR DB index is out of range");
    else
        reply_ok(call->reply);
}

static void quit(const struct call *call)
{
    call->session->closing = true;
    reply_ok(call->reply);
}

static const struct command commands[] = {
    {"PING", "[message]", "Answers if the server is ready.", 1, 2, .handler = ping},
    {"ECHO", "message", "Repeats a message.", 2, 2, COMMAND_NO_DATA, .handler = echo},
    {"SELECT", "index", "Accepts database 0, the only one.", 2, 2, COMMAND_NO_DATA,
     .handler = select_database},
    {"QUIT", "", "Closes the connection.", 1, 0,
     COMMAND_NO_AUTH | COMMAND_NO_DATA | COMMAND_NOT_QUEUED, .handler = quit},
};

const struct command_group connection_commands = {"connection", commands, COUNT_OF(commands)};

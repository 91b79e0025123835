/* Commands about the server as a whole. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "server/commands/clients.h"
#include "server/commands/config.h"
#include "server/commands/groups.h"
#include "server/commands/slowlog.h"
#include "server/commands/stats.h"
#include "server/util/clock.h"
#include "server/util/numbers.h"

static void tell_time(const struct call *call)
{
    const uint64_t now_us = clock_read_ns(CLOCK_REALTIME) / 1000;
    const uint64_t parts[] = {now_us / 1000000, now_us % 1000000};
    reply_array(call->reply, COUNT_OF(parts));
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        char text[24];
        snprintf(text, sizeof text, "%" PRIu64, parts[i]);
        reply_text(call->reply, text);
    }
}

/* Every server takes writes and has no replicas, a fleet's node too. */
static void role(const struct call *call)
{
    reply_array(call->reply, 3);
    reply_text(call->reply, "master");
    reply_count(call->reply, 0); /* The replication offset. */
    reply_array(call->reply, 0);
}

/* Applications look for "bf" before they use filters. Its version 2.6 goes with Redis 7.2. */
void reply_modules(struct reply *reply)
{
    reply_array(reply, 1);
    reply_map(reply, 4);
    reply_text(reply, "name");
    reply_text(reply, "bf");
    reply_text(reply, "ver");
    reply_count(reply, 20600);
    reply_text(reply, "path");
    reply_text(reply, "");
    reply_text(reply, "args");
    reply_array(reply, 0);
}

static void list_modules(const struct call *call)
{
    reply_modules(call->reply);
}

static void reset_stats(const struct call *call)
{
    const struct services *const services = call->services;
    stats_reset(services->stats);
    services->stats->n_expired_at_reset = keyspace_n_expired(services->keyspace);
    services->clients->n_received = 0;
    services->clients->n_rejected = 0;
    services->clients->n_dropped = 0;
    reply_ok(call->reply);
}

static void slowlog_get(const struct call *call)
{
    int64_t count = 10;
    if (call->n_args == 3 && (!parse_i64(call->args[2], &count) || count < -1))
        call_fail_usage(call, "count must be a whole number, or -1 for all");
    else
        slowlog_reply(call->services->slowlog, (size_t)count, call->reply);
}

static void slowlog_len(const struct call *call)
{
    reply_count(call->reply, call->services->slowlog->n_records);
}

static void slowlog_reset(const struct call *call)
{
    slowlog_trim(call->services->slowlog, 0);
    reply_ok(call->reply);
}

/* As in Redis, success is a closed connection and no reply. */
static void shut_down(const struct call *call)
{
    if (call->n_args == 2 && !bytes_is(call->args[1], "SAVE") &&
        !bytes_is(call->args[1], "NOSAVE")) {
        call_fail_usage(call, "unknown option '%.*s'", QUOTED(call->args[1]));
        return;
    }
    call->session->closing = true;
    kill(getpid(), SIGTERM);
}

#define ADMIN (COMMAND_ADMIN | COMMAND_NO_DATA)

static const struct command commands[] = {
    {"INFO", "[section...]", "Reports the server's state.", 1, 32, COMMAND_NO_DATA,
     .handler = info_command},
    {"CONFIG", "", "Commands about settings.", .min_args = 2},
    {"CONFIG GET", "pattern...", "Shows settings, other than passwords.", 3, 128, COMMAND_NO_DATA,
     .handler = config_get},
    {"CONFIG SET", "(setting value)...", "Changes settings until the server stops.", 4, 128,
     COMMAND_ADMIN | COMMAND_HAS_SECRETS | COMMAND_NOT_IN_FLEET_MULTI | COMMAND_REACHES_ALL_KEYS,
     .handler = config_set},
    {"CONFIG RESETSTAT", "", "Sets the counters of commands, errors and connections to zero.", 2, 2,
     ADMIN, .handler = reset_stats},
    {"SLOWLOG", "", "Commands about slow commands.", .min_args = 2},
    {"SLOWLOG GET", "[count]", "Lists the latest slow commands.", 2, 3,
     ADMIN | COMMAND_REACHES_ALL_KEYS, .handler = slowlog_get},
    {"SLOWLOG LEN", "", "Counts the slow commands on record.", 2, 2, ADMIN, .handler = slowlog_len},
    {"SLOWLOG RESET", "", "Forgets the slow commands.", 2, 2, ADMIN, .handler = slowlog_reset},
    {"ROLE", "", "Tells that this server takes writes.", 1, 1, COMMAND_NO_DATA, .handler = role},
    {"MODULE", "", "Commands about modules.", .min_args = 2},
    {"MODULE LIST", "", "Names the Redis module whose commands are built in.", 2, 2,
     COMMAND_NO_DATA, .handler = list_modules},
    {"TIME", "", "Tells the server's time.", 1, 1, COMMAND_NO_DATA, .handler = tell_time},
    {"SHUTDOWN", "[SAVE | NOSAVE]", "Stops the server, as SIGTERM does.", 1, 2,
     ADMIN | COMMAND_NOT_IN_MULTI, .handler = shut_down},
};

const struct command_group server_commands = {"server", commands, COUNT_OF(commands)};

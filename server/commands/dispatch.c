#include "server/commands/dispatch.h"

#include <assert.h>

#include "server/commands/clients.h"
#include "server/commands/declared_keys.h"
#include "server/commands/deferred.h"
#include "server/commands/items.h"
#include "server/commands/slowlog.h"
#include "server/commands/stats.h"
#include "server/commands/tracking.h"
#include "server/config/settings.h"
#include "server/util/clock.h"
#include "server/util/log.h"

/* A block that writes pauses everyone else for as long as it runs. */
#define MAX_TRANSACTION_SIZE (64 * MIB)

/* A web page can make a browser send a request here, with commands hidden in its body. */
static bool is_http(const struct request *request)
{
    const struct bytes last = request->args[request->n_args - 1];
    return request_is_inline(request) &&
           (bytes_is(request->args[0], "host:") ||
            (request->n_args == 3 && last.size == 8 && memcmp(last.data, "HTTP/", 5) == 0));
}

static bool find_command(struct call *call, const struct request *request)
{
    const struct command_desc *const desc = command_find(call->services->commands, call->args[0]);
    call->desc = desc;
    if (desc == NULL && is_http(request)) {
        log_message(LOG_WARNING, "dropped %s, which spoke HTTP to the RESP port",
                    call->session->address);
        call->session->closing = true;
    } else if (desc == NULL) {
        reply_error(call->reply, "ERR unknown command '%.*s'", QUOTED(call->args[0]));
    } else if (desc->n_subcommands > 0 && call->n_args > 1) {
        call->desc = command_find_sub(desc, call->args[1]);
        if (call->desc == NULL)
            reply_error(call->reply, "ERR unknown subcommand '%.*s' of %s", QUOTED(call->args[1]),
                        desc->command->name);
    }
    return call->desc != NULL;
}

/* Replies with the reason if a key is too long, or is outside the user's patterns. */
static bool admit_keys(const struct call *call, const struct user *user)
{
    const struct key_range keys = command_keys(call->desc->command, call->args, call->n_args);
    for (size_t i = keys.first; i < keys.end; i++) {
        if (call->args[i].size > MAX_KEY_SIZE) {
            reply_error(call->reply, "ERR a key may be at most %d bytes long", MAX_KEY_SIZE);
            return false;
        }
        if (user->has_all_keys)
            continue;
        if (!user_matches_key(user, call->args[i])) {
            reply_error(call->reply, "NOPERM No permissions to access a key");
            return false;
        }
        if (i % KEYS_AT_ONCE == 0)
            keyspace_yield_if_due(call->actor);
    }
    return true;
}

static bool may_run(const struct user *user, const struct command *command)
{
    return user->commands == ALLOWED_ALL || (command->flags & COMMAND_NO_AUTH) ||
           (user->commands == ALLOWED_READS &&
            (command->flags & (COMMAND_WRITES | COMMAND_ADMIN)) == 0);
}

static bool is_allowed_in_fleet_block(const struct command *command)
{
    return command_is_plain_write(command) ||
           (command->flags & (COMMAND_WRITES | COMMAND_NOT_IN_FLEET_MULTI)) == 0;
}

bool dispatch_admit(const struct call *call)
{
    const struct command *const command = call->desc->command;
    const struct session *const session = call->session;
    const struct user *const user = session->user;
    const bool has_arity = command_takes(command, call->n_args);
    if (has_arity && user == NULL && (command->flags & COMMAND_NO_AUTH))
        return true;
    if (!has_arity)
        call_fail_arity(call);
    else if (user == NULL)
        reply_error(call->reply, "NOAUTH Authentication required.");
    else if (!may_run(user, command))
        reply_error(call->reply, "NOPERM User %s has no permissions to run the '%s' command",
                    user->name, call->desc->name);
    else if (!user->has_all_keys && (command->flags & COMMAND_REACHES_ALL_KEYS))
        reply_error(call->reply,
                    "NOPERM User %s has no permissions to run the '%s' command, which needs ~*",
                    user->name, call->desc->name);
    else if (call->actor->readiness == READINESS_LOADING && (command->flags & COMMAND_NO_DATA) == 0)
        reply_error(call->reply, "LOADING Tamis is loading its filters");
    else if (session->transaction.state != TRANSACTION_NONE &&
             (command->flags & COMMAND_NOT_IN_MULTI))
        reply_error(call->reply, "ERR %s is not allowed inside MULTI", command->name);
    else if (session->transaction.state != TRANSACTION_NONE && call->services->fleet != NULL &&
             !is_allowed_in_fleet_block(command))
        reply_error(call->reply, "ERR in a fleet, %s is not allowed inside MULTI", command->name);
    else if (admit_keys(call, user) && !declared_refuses_command(call))
        return true;
    stats_count_rejection(call->stats, call->desc);
    return false;
}

/* How many requests, the first included, are calls of the same command that would be admitted. */
static size_t run_length(const struct command *command, const struct request *requests,
                         size_t n_requests)
{
    if (command->items == NULL || n_requests == 1)
        return 1;
    const struct bytes name = requests->args[0];
    const size_t min_args = command->min_args;
    const size_t max_args = command->max_args > 0 ? command->max_args : SIZE_MAX;
    const struct request *next = requests + 1;
    while (next < requests + n_requests && next->n_args >= min_args && next->n_args <= max_args &&
           bytes_equal(next->args[0], name) && next->args[1].size <= MAX_KEY_SIZE &&
           next->raw.size <= LOOP_MAX_BYTES)
        next++;
    return (size_t)(next - requests);
}

/* How much of such a run may share a batch, given the user's patterns and the tracking. */
static size_t permitted_length(const struct session *session, const struct request *requests,
                               size_t n_run)
{
    const struct user *const user = session->user;
    if (session->tracking.is_active && tracking_concerns_next(session))
        return 1;
    size_t n = user->has_all_keys ? n_run : 1;
    while (n < n_run && (bytes_equal(requests[n].args[1], requests[n - 1].args[1]) ||
                         user_matches_key(user, requests[n].args[1])))
        n++;
    return n;
}

/* A script in a block cannot move to a worker by itself, so the whole block runs on one. */
static unsigned flags_in_block(const struct command *command)
{
    return command->flags | ((command->flags & COMMAND_RUNS_SCRIPT) ? COMMAND_BLOCKS : 0);
}

static void queue(const struct call *call, const struct request *request)
{
    struct transaction *const transaction = &call->session->transaction;
    if (transaction->state == TRANSACTION_OPEN) {
        if (transaction->requests.size + request->raw.size > MAX_TRANSACTION_SIZE) {
            reply_error(call->reply, "ERR a MULTI block may hold at most %zu MB of commands",
                        MAX_TRANSACTION_SIZE / MIB);
            transaction->state = TRANSACTION_FAILED;
            return;
        }
        buffer_append(&transaction->requests, request->raw.data, request->raw.size);
        if (transaction->requests.failed) {
            call_fail_buffers(call);
            transaction->state = TRANSACTION_FAILED;
            return;
        }
        transaction->flags |= flags_in_block(call->desc->command);
        transaction->n_commands++;
    }
    buffer_append(&call->reply->buffer, "+QUEUED\r\n", strlen("+QUEUED\r\n"));
}

static bool would_block(const struct call *call, const struct request *request, bool is_queued)
{
    const struct transaction *const transaction = &call->session->transaction;
    if (request->raw.size > LOOP_MAX_BYTES)
        return true;
    if (is_queued)
        return false;
    /* In a MULTI block, a command that is not queued is nearly always EXEC, which runs them all. */
    const unsigned flags = call->desc->command->flags | transaction->flags;
    return (flags & COMMAND_BLOCKS) || transaction->requests.size > LOOP_MAX_BYTES ||
           ((flags & COMMAND_STATEFUL) && call->services->fleet != NULL);
}

/* Consecutive requests as they arrived. */
static struct bytes requests_bytes(const struct request *requests, size_t n_requests)
{
    const struct bytes last = requests[n_requests - 1].raw;
    return (struct bytes){requests->raw.data, (size_t)(last.data - requests->raw.data) + last.size};
}

static void account(const struct call *call, const struct request *requests, size_t n_requests,
                    uint64_t duration_ns)
{
    stats_count_calls(call->stats, call->desc, n_requests, duration_ns);
    const struct settings *const settings = call->services->settings;
    if (duration_ns < settings->slowlog_threshold_us * 1000 * n_requests)
        return;
    for (size_t i = 0; i < n_requests; i++) {
        struct request shown = requests[i];
        if (call->desc->command->flags & COMMAND_HAS_SECRETS)
            shown.n_args = call->desc->parent != NULL ? 2 : 1;
        slowlog_add(call->services->slowlog, call->session, &shown, duration_ns / 1000 / n_requests,
                    settings->slowlog_max_len);
    }
}

size_t dispatch_run(struct call *call, const struct request *requests, size_t n_requests,
                    uint64_t *clock_ns)
{
    const struct transaction *const transaction = &call->session->transaction;
    size_t reply_start = call->reply->buffer.size;
    const struct command *const command = call->desc->command;
    const bool is_queued =
        (transaction->state == TRANSACTION_OPEN || transaction->state == TRANSACTION_FAILED) &&
        (command->flags & COMMAND_NOT_QUEUED) == 0;
    const bool is_deferred = call->services->fleet != NULL && command_is_plain_write(command);
    const bool is_in_run =
        call->session->deferred != NULL && transaction->state == TRANSACTION_NONE;
    if ((is_in_run && !is_deferred) ||
        (!call->actor->may_block && would_block(call, requests, is_queued)))
        return 0;
    size_t n_run = run_length(command, requests, n_requests);
    if (n_run > 1)
        n_run = permitted_length(call->session, requests, n_run);
    if (is_queued) {
        keyspace_leave(call->actor); /* The copy may be long. */
        for (size_t i = 0; i < n_run; i++)
            queue(call, &requests[i]);
        keyspace_enter(call->actor);
        call_count_errors(call, NULL, reply_start);
        return n_run;
    }

    if (transaction->state == TRANSACTION_DEFERRING && !is_deferred) {
        deferred_add_reads(call, requests_bytes(requests, n_run));
        return n_run;
    }
    if (is_deferred && call->session->deferred == NULL) {
        if (!deferred_begin(call, NULL)) {
            call_count_errors(call, NULL, reply_start);
            return 1;
        }
        reply_start = 0; /* The call has another reply now. */
    }
    if (command->items != NULL) {
        n_run = items_run(call, command->items, requests, n_run);
        call->session->must_repeat = n_run == 0;
    } else if (command->flags & COMMAND_OUTSIDE_GATE) {
        keyspace_leave(call->actor);
        command->handler(call);
        keyspace_enter(call->actor);
    } else {
        command->handler(call);
        assert(call->actor->is_inside);
    }
    if (call->session->must_repeat) {
        call->session->must_repeat = false;
        return 0;
    }
    call_count_errors(call, call->desc, reply_start);
    if (call->session->tracking.is_active)
        tracking_note(call);
    const uint64_t now_ns = clock_steady_ns();
    account(call, requests, n_run, now_ns - *clock_ns);
    *clock_ns = now_ns;
    return n_run;
}

size_t dispatch(struct call *call, const struct request *requests, size_t n_requests,
                uint64_t *clock_ns)
{
    if (requests->n_args == 0)
        return 1;
    struct transaction *const transaction = &call->session->transaction;
    call->args = requests->args;
    call->n_args = requests->n_args;
    const size_t reply_start = call->reply->buffer.size;
    if (!find_command(call, requests) || !dispatch_admit(call)) {
        call_count_errors(call, NULL, reply_start);
        if (transaction->state == TRANSACTION_OPEN)
            transaction->state = TRANSACTION_FAILED;
        session_end_script(call->session);
        return 1;
    }
    return dispatch_run(call, requests, n_requests, clock_ns);
}

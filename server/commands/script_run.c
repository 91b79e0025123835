#include "server/commands/script_run.h"

#include <inttypes.h>

#include "lib/xxh3.h"
#include "server/commands/clients.h"
#include "server/commands/dispatch.h"
#include "server/config/settings.h"
#include "server/scripts/cache.h"
#include "server/scripts/trials.h"
#include "server/util/clock.h"

enum { LOOP_SLICE_NS = 1000 * 1000 };

#define FLEET_REFUSAL "ERR in a fleet, a script that writes must run no other command"

/* Why a run was interrupted. */
enum need { NEEDS_WORKER, NEEDS_PAUSE, NEEDS_BLOCK_PAUSE, NEEDS_TRIALS, NEEDS_FLEET };

struct run {
    struct script_host host;
    const struct call *call;
    const struct script_request *request;
    struct interpreter *interpreter;
    struct script_traits traits;

    bool is_on_loop; /* The script has a loop's limits, and runs inside the gate. */
    bool has_paused;
    bool has_run_command;
    bool has_written;
    enum need need;
    int64_t max_reply; /* For NEEDS_TRIALS: the greatest number that the write could reply. */
};

/* Limits */

static void set_limits(struct run *run)
{
    const struct settings *const settings = run->call->services->settings;
    run->host.now_ns = clock_steady_ns();
    run->host.deadline_ns =
        run->host.now_ns +
        (run->is_on_loop ? LOOP_SLICE_NS : settings->script_timeout_ms * 1000 * 1000);
    run->host.max_memory = run->is_on_loop ? SCRIPT_BASE_MEMORY : settings->script_max_memory;
}

static void reply_limit(const struct run *run, enum script_end end)
{
    const struct settings *const settings = run->call->services->settings;
    const char *const effect = run->has_written ? "its writes so far stand" : "it changed nothing";
    if (end == SCRIPT_OUT_OF_TIME)
        reply_error(run->call->reply,
                    "ERR the script was stopped at 'script-timeout', %" PRIu64 " ms; %s",
                    (uint64_t)settings->script_timeout_ms, effect);
    else
        reply_error(run->call->reply,
                    "OOM the script was stopped at 'script-max-memory' or 'maxmemory-clients'; %s",
                    effect);
}

/* The gate. Off the loop, Lua runs outside it, so that a pause never waits for a long script. */

static void enter(const struct run *run)
{
    if (!run->is_on_loop)
        keyspace_enter(run->call->actor);
}

static void leave(const struct run *run)
{
    if (!run->is_on_loop)
        keyspace_leave(run->call->actor);
}

/* A pause stops every loop anyway, so from here on a loop may do all that a worker may. */
static void begin_pause(struct run *run)
{
    call_begin_block(run->call);
    run->call->actor->may_block = true;
    run->has_paused = true;
    run->is_on_loop = false;
    set_limits(run);
}

/* Commands */

static bool interrupt(struct run *run, enum need need)
{
    run->need = need;
    return false;
}

/* A script is kept from the commands that concern a connection or the server, rather than filters.
 * Those are also the ones that could not safely be run twice. */
static bool is_allowed_in_script(const struct command_desc *desc)
{
    const unsigned forbidden = COMMAND_ADMIN | COMMAND_NO_AUTH | COMMAND_NOT_QUEUED |
                               COMMAND_NOT_IN_MULTI | COMMAND_NOT_IN_FLEET_MULTI |
                               COMMAND_NOT_REPEATABLE | COMMAND_RUNS_SCRIPT;
    return (desc->command->flags & forbidden) == 0 &&
           (desc->parent == NULL || desc->command->keys != KEYS_NONE);
}

/* Replies with the reason if the command may not run. */
static bool admit(const struct run *run, struct call *call)
{
    call->desc = command_find(call->services->commands, call->args[0]);
    if (call->desc != NULL && call->desc->n_subcommands > 0 && call->n_args > 1)
        call->desc = command_find_sub(call->desc, call->args[1]);
    if (call->desc == NULL)
        reply_error(call->reply, "ERR Unknown Redis command called from script: '%.*s'",
                    QUOTED(call->args[0]));
    else if (!command_takes(call->desc->command, call->n_args))
        reply_error(call->reply, "ERR Wrong number of args calling Redis command from script");
    else if (!is_allowed_in_script(call->desc))
        reply_error(call->reply, "ERR This Redis command is not allowed from script");
    else if (run->traits.is_read_only && (call->desc->command->flags & COMMAND_WRITES))
        reply_error(call->reply, "ERR Write commands are not allowed from read-only scripts.");
    else
        return dispatch_admit(call);
    return false;
}

static bool execute(struct run *run, struct call *call, const struct request *request)
{
    if (dispatch_run(call, request, 1, &run->host.now_ns) == 0)
        return interrupt(run, NEEDS_WORKER);
    run->has_run_command = true;
    run->has_written |= (call->desc->command->flags & COMMAND_WRITES) != 0;
    return true;
}

static bool write_alone(struct run *run, struct call *call, const struct request *request)
{
    if (!actor_is_pausing(call->actor)) {
        struct transaction *const transaction = &call->session->transaction;
        transaction->needs_pause = transaction->state != TRANSACTION_NONE;
        if (transaction->needs_pause || run->has_run_command)
            return interrupt(run, transaction->needs_pause ? NEEDS_BLOCK_PAUSE : NEEDS_PAUSE);
        begin_pause(run);
    }
    return execute(run, call, request);
}

/* Writing in a fleet */

static uint64_t digest_of(const struct request *request)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < request->n_args; i++)
        digest = XXH3_64bits_withSeed(request->args[i].data, request->args[i].size, digest);
    return digest;
}

/* Whether the write replies OK, a boolean, an error or a number of keys, and nothing else. */
static bool has_few_replies(const struct command *command)
{
    return command_is_plain_write(command) && strstr(command->syntax, "item...") == NULL;
}

/* Gives the script the reply to the write at which it was abandoned. */
static void replay_write(struct run *run, const struct request *request, struct reply *reply)
{
    const struct suspended_script *const suspended = &run->call->session->script;
    if (digest_of(request) == suspended->digest)
        buffer_append(&reply->buffer, suspended->reply.buffer.data, suspended->reply.buffer.size);
    else
        reply_error(reply, "UNCERTAIN the script's write was made, but the script does not repeat");
    reply->buffer.failed |= suspended->reply.buffer.failed;
    run->has_run_command = run->has_written = true;
}

static bool write_in_fleet(struct run *run, struct call *call, const struct request *request)
{
    struct session *const session = call->session;
    const struct command *const command = call->desc->command;
    const bool resp3 = call->reply->resp3;
    if (session->transaction.state != TRANSACTION_NONE) {
        reply_error(call->reply, "ERR in a fleet, a script may not write inside MULTI");
    } else if (run->has_run_command) {
        reply_error(call->reply, FLEET_REFUSAL);
    } else if (session->script.interpreter != NULL) {
        replay_write(run, request, call->reply);
    } else if (!run->traits.calls_once) {
        run->max_reply = command->keys == KEYS_ALL ? (int64_t)call->n_args - 1 : 1;
        if (has_few_replies(command) && !run->host.has_caught_error)
            return interrupt(run, NEEDS_TRIALS);
        reply_error(call->reply, FLEET_REFUSAL ", and this one might");
    } else if (!execute(run, call, request)) {
        return false;
    } else if (session->deferred != NULL) {
        session->script =
            (struct suspended_script){run->interpreter,
                                      {{.budget = &call->services->clients->buffers}, resp3},
                                      digest_of(request)};
        return interrupt(run, NEEDS_FLEET);
    }
    return true;
}

static bool route(struct run *run, struct call *call, const struct request *request)
{
    if ((call->desc->command->flags & COMMAND_WRITES) == 0)
        return execute(run, call, request);
    return call->services->fleet != NULL ? write_in_fleet(run, call, request)
                                         : write_alone(run, call, request);
}

static bool run_command(struct script_host *host, const struct bytes *args, size_t n_args,
                        struct reply *reply)
{
    struct run *const run = CONTAINER_OF(host, struct run, host);
    struct request request = {args, n_args};
    for (size_t i = 0; i < n_args; i++)
        request.raw.size += args[i].size; /* Dispatch judges a request's cost by this. */
    struct call call = *run->call;
    call.reply = reply;
    call.args = args;
    call.n_args = n_args;

    enter(run);
    const bool goes_on = !admit(run, &call) || route(run, &call, &request);
    leave(run);
    return goes_on;
}

/* Runs */

static enum script_end compile(struct run *run, struct bytes text)
{
    return interpreter_compile(run->interpreter, &run->request->id, text, &run->host,
                               run->call->reply);
}

static enum script_end compile_cached(struct run *run)
{
    const struct call *const call = run->call;
    struct buffer text = {.budget = &call->services->clients->buffers};
    enum script_end end = SCRIPT_FAILED;
    if (!script_cache_find(call->services->scripts, &run->request->id, &text))
        reply_error(call->reply, SCRIPT_MISSING);
    else if (text.failed)
        end = SCRIPT_OUT_OF_MEMORY;
    else
        end = compile(run, text.size > 0 ? buffer_bytes(&text) : bytes_of(""));
    buffer_fini(&text);
    return end;
}

/* Takes an interpreter, and selects the script in it. */
static enum script_end prepare(struct run *run)
{
    const struct script_request *const request = run->request;
    struct script_cache *const cache = run->call->services->scripts;
    run->interpreter = run->call->session->script.interpreter;
    if (run->interpreter != NULL)
        return SCRIPT_SUCCEEDED;
    run->interpreter = script_cache_take(cache);
    if (run->interpreter == NULL)
        return SCRIPT_OUT_OF_MEMORY;
    if (interpreter_select(run->interpreter, &request->id))
        return SCRIPT_SUCCEEDED;
    if (request->text.data == NULL)
        return compile_cached(run);
    const enum script_end end = compile(run, request->text);
    if (end == SCRIPT_SUCCEEDED &&
        !script_cache_add(cache, SCRIPT_EVALUATED, &request->id, request->text))
        return SCRIPT_OUT_OF_MEMORY;
    return end;
}

static enum script_end run_until_done(struct run *run)
{
    const struct call *const call = run->call;
    const struct script_arguments *const arguments = &run->request->arguments;
    run->traits = interpreter_traits(run->interpreter);
    run->traits.is_read_only |= run->request->is_read_only;
    for (;;) {
        run->has_run_command = false;
        enum script_end end = interpreter_run(run->interpreter, arguments, &run->host, call->reply);
        if (end != SCRIPT_INTERRUPTED || (run->need != NEEDS_PAUSE && run->need != NEEDS_TRIALS))
            return end;
        if (run->need == NEEDS_PAUSE) {
            enter(run);
            begin_pause(run);
            leave(run);
            continue;
        }
        end = script_try_replies(run->interpreter, arguments, &run->host, run->max_reply,
                                 &call->services->clients->buffers);
        if (end == SCRIPT_INTERRUPTED)
            reply_error(call->reply, FLEET_REFUSAL ", and this one might");
        if (end != SCRIPT_SUCCEEDED)
            return end == SCRIPT_INTERRUPTED ? SCRIPT_FAILED : end;
        run->traits.calls_once = true;
    }
}

void script_evaluate(const struct call *call, const struct script_request *request)
{
    struct session *const session = call->session;
    const bool may_block = call->actor->may_block;
    struct run run = {.host.run_command = run_command,
                      .call = call,
                      .request = request,
                      .is_on_loop = !may_block,
                      .has_written = session->script.interpreter != NULL};
    set_limits(&run);
    leave(&run);
    enum script_end end = prepare(&run);
    if (end == SCRIPT_SUCCEEDED)
        end = run_until_done(&run);

    const bool is_at_limit = end == SCRIPT_OUT_OF_TIME || end == SCRIPT_OUT_OF_MEMORY;
    session->must_repeat = end == SCRIPT_INTERRUPTED || (is_at_limit && run.is_on_loop);
    if (is_at_limit && !session->must_repeat)
        reply_limit(&run, end);
    if (!session->must_repeat) {
        session->script.interpreter = NULL;
        session_end_script(session);
    }
    if (run.interpreter != NULL && session->script.interpreter == NULL)
        script_cache_return(call->services->scripts, run.interpreter);
    enter(&run);
    if (run.has_paused)
        call_end_block(call);
    call->actor->may_block = may_block;
}

bool script_check(const struct call *call, const struct script_request *request)
{
    struct run run = {.call = call, .request = request};
    set_limits(&run);
    run.interpreter = script_cache_take(call->services->scripts);
    enum script_end end = SCRIPT_OUT_OF_MEMORY;
    if (run.interpreter != NULL) {
        end = interpreter_select(run.interpreter, &request->id) ? SCRIPT_SUCCEEDED
                                                                : compile(&run, request->text);
        script_cache_return(call->services->scripts, run.interpreter);
    }
    if (end != SCRIPT_SUCCEEDED && end != SCRIPT_FAILED)
        reply_limit(&run, end);
    return end == SCRIPT_SUCCEEDED;
}

/* MULTI, EXEC and DISCARD. Dispatch does the queueing. */
#include "server/commands/clients.h"
#include "server/commands/deferred.h"
#include "server/commands/groups.h"
#include "server/commands/pipeline.h"

static void multi(const struct call *call)
{
    struct transaction *const transaction = &call->session->transaction;
    if (transaction->state != TRANSACTION_NONE) {
        reply_error(call->reply, "ERR MULTI calls can not be nested");
        return;
    }
    transaction->state = TRANSACTION_OPEN;
    reply_ok(call->reply);
}

/* A block that comes to wait for a fence takes back its replies, and stays open for EXEC to run it
 * again. Only a block that changes nothing ever waits. */
static void run_queued(const struct call *call)
{
    struct transaction *const transaction = &call->session->transaction;
    const size_t reply_start = call->reply->buffer.size;
    reply_array(call->reply, transaction->n_commands);
    pipeline_run_block(call, buffer_bytes(&transaction->requests));
    if (call->session->awaited != NULL) {
        call->reply->buffer.size = reply_start;
        transaction->state = TRANSACTION_OPEN;
        call->session->must_repeat = true;
    }
}

static void run_paused(const struct call *call)
{
    call_begin_block(call);
    run_queued(call);
    call_end_block(call);
}

/* A block whose scripts only read pauses nobody. If one comes to write, the block takes back its
 * replies and is run again in a pause. A block that cannot be run twice takes its pause at once. */
static void run_with_scripts(const struct call *call)
{
    const struct transaction *const transaction = &call->session->transaction;
    const size_t reply_start = call->reply->buffer.size;
    if ((transaction->flags & COMMAND_RUNS_ONCE) == 0 ||
        call->session->user->commands != ALLOWED_ALL) {
        run_queued(call);
        if (!transaction->needs_pause)
            return;
        call->reply->buffer.size = reply_start;
    }
    run_paused(call);
}

/* The block stays in the session, as TRANSACTION_RUNNING, until the fleet has applied it. */
static void defer_block(const struct call *call)
{
    struct call deferring = *call;
    if (!deferred_begin(&deferring, pipeline_run_block))
        return;
    call->session->transaction.state = TRANSACTION_DEFERRING;
    run_queued(&deferring);
    call->session->transaction.state = TRANSACTION_RUNNING;
}

static void run_block(const struct call *call)
{
    struct transaction *const transaction = &call->session->transaction;
    transaction->state = TRANSACTION_RUNNING;
    const unsigned writes = transaction->flags & (COMMAND_WRITES | COMMAND_MAY_WRITE);
    if (writes == COMMAND_MAY_WRITE && call->services->fleet == NULL)
        run_with_scripts(call);
    else if ((writes & COMMAND_WRITES) == 0)
        run_queued(call);
    else if (call->services->fleet != NULL)
        defer_block(call);
    else
        run_paused(call);
}

static void exec(const struct call *call)
{
    const enum transaction_state state = call->session->transaction.state;
    if (state == TRANSACTION_NONE)
        reply_error(call->reply, "ERR EXEC without MULTI");
    else if (state == TRANSACTION_FAILED)
        reply_error(call->reply, "EXECABORT Transaction discarded because of previous errors.");
    else
        run_block(call);
    if (call->session->deferred == NULL && call->session->awaited == NULL)
        session_end_transaction(call->session);
}

static void discard(const struct call *call)
{
    if (call->session->transaction.state == TRANSACTION_NONE)
        reply_error(call->reply, "ERR DISCARD without MULTI");
    else
        reply_ok(call->reply);
    session_end_transaction(call->session);
}

#define FLAGS (COMMAND_NOT_QUEUED | COMMAND_NO_DATA)

static const struct command commands[] = {
    {"MULTI", "", "Starts a block of commands that run together.", 1, 1, FLAGS, .handler = multi},
    {"EXEC", "", "Runs the commands queued since MULTI.", 1, 1, FLAGS, .handler = exec},
    {"DISCARD", "", "Drops the commands queued since MULTI.", 1, 1, FLAGS, .handler = discard},
};

const struct command_group transaction_commands = {"transactions", commands, COUNT_OF(commands)};

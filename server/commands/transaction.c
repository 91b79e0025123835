/* MULTI, EXEC and DISCARD. Dispatch does the queueing. */
#include "server/commands/clients.h"
#include "server/commands/groups.h"
#include "server/commands/pipeline.h"
#include "server/fleet/block.h"
#include "server/fleet/fleet.h"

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

/* Nobody sees part of a block that writes, and the journal keeps all of it or none. */
static void run_paused(const struct call *call, struct bytes requests)
{
    struct actor *const actor = call->actor;
    actor_pause(actor);
    actor->pinned = true;
    struct recorder *const recorder = actor->keyspace->recorder;
    if (recorder != NULL)
        recorder->bracket(recorder, true);
    pipeline_run_block(call, requests);
    if (recorder != NULL)
        recorder->bracket(recorder, false);
    actor->pinned = false;
}

struct fleet_block {
    struct block block;
    const struct call *call;
    struct bytes requests;
};

static void run_as(struct block *block, enum transaction_state state, struct actor *actor,
                   struct reply *reply)
{
    const struct fleet_block *const self = CONTAINER_OF(block, struct fleet_block, block);
    struct call call = *self->call;
    call.actor = actor;
    call.reply = reply;
    call.session->transaction.state = state;
    pipeline_run_block(&call, self->requests);
}

static void rehearse(struct block *block, struct actor *actor)
{
    struct reply unheard = {.buffer.failed = true}; /* Such a buffer takes nothing. */
    run_as(block, TRANSACTION_REHEARSING, actor, &unheard);
}

static void perform(struct block *block, struct actor *actor)
{
    run_as(block, TRANSACTION_RUNNING, actor,
           CONTAINER_OF(block, struct fleet_block, block)->call->reply);
}

/* A block that the fleet refuses, or does not confirm, has one error for all its replies. */
static void run_in_fleet(const struct call *call, struct bytes requests, size_t reply_start)
{
    struct fleet_block block = {{rehearse, perform}, call, requests};
    const enum status status = fleet_commit_block(call->services->fleet, call->actor, &block.block);
    if (status != STATUS_OK) {
        call->reply->buffer.size = reply_start;
        call_fail(call, status);
    }
}

static void run_block(const struct call *call)
{
    struct transaction *const transaction = &call->session->transaction;
    const struct bytes requests = buffer_bytes(&transaction->requests);
    transaction->state = TRANSACTION_RUNNING;
    const size_t reply_start = call->reply->buffer.size;
    reply_array(call->reply, transaction->n_commands);
    if ((transaction->flags & COMMAND_WRITES) == 0)
        pipeline_run_block(call, requests);
    else if (call->services->fleet != NULL)
        run_in_fleet(call, requests, reply_start);
    else
        run_paused(call, requests);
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

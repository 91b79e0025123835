#include "server/commands/pipeline.h"

#include <assert.h>

#include "server/commands/clients.h"
#include "server/commands/deferred.h"
#include "server/commands/dispatch.h"
#include "server/commands/items.h"
#include "server/commands/tracking.h"
#include "server/config/settings.h"
#include "server/keyspace/lazy_free.h"
#include "server/util/clock.h"

enum {
    SLICE_NS = 500 * 1000,
    ROOM_ARGS = 8192, /* A request with more is too long a job for a loop. */
    ROOM_TEXT = 16384,
    MAX_ARGS = 1 << 24,
    MAX_INLINE_SIZE = 65536,
};

/* Room for HELLO 3 AUTH user password SETNAME name, and for what clients send along with it. */
static const struct request_limits unauthenticated_limits = {
    .max_args = 10, .max_bulk_size = 16384, .max_inline_size = 4096};

struct pipeline {
    struct call call;
    struct request_parser *parser;
    struct request_limits limits;
    struct bytes input;
    size_t reply_allowance;
    bool is_block; /* A MULTI block runs to its end, even if its replies have to be dropped. */
    uint64_t clock_ns;
    uint64_t deadline_ns;
};

/* What follows `last` in the input. */
static struct bytes input_after(const struct pipeline *pipeline, struct bytes last)
{
    const char *const end = last.data + last.size;
    return (struct bytes){end, pipeline->input.size - (size_t)(end - pipeline->input.data)};
}

static void consume(struct pipeline *pipeline, struct bytes last)
{
    pipeline->input = input_after(pipeline, last);
}

/* Runs parsed requests until one has to wait. PIPELINE_NEEDS_INPUT means that all of them ran. */
static enum pipeline_state run_requests(struct pipeline *pipeline, const struct request *requests,
                                        size_t n_requests)
{
    struct call *const call = &pipeline->call;
    for (size_t done = 0; done < n_requests;) {
        if (pipeline->clock_ns >= pipeline->deadline_ns) {
            if (!call->actor->may_block)
                return PIPELINE_YIELDED;
            keyspace_yield(call->actor);
            pipeline->deadline_ns = pipeline->clock_ns + SLICE_NS;
        }
        if (call->reply->buffer.size >= pipeline->reply_allowance) {
            if (!pipeline->is_block)
                return PIPELINE_YIELDED;
            call->reply->buffer.failed = true;
        }

        const size_t n = dispatch(call, requests + done, n_requests - done, &pipeline->clock_ns);
        if (n == 0)
            return call->session->awaited != NULL ? PIPELINE_WAITING : PIPELINE_BLOCKED;
        done += n;
        consume(pipeline, requests[done - 1].raw);
        if (call->session->tracking.is_active && !pipeline->is_block &&
            requests[done - 1].n_args > 0)
            tracking_conclude(call->session);
        if (!pipeline->is_block && (call->session->closing || call->reply->buffer.failed))
            return PIPELINE_CLOSED;
        if (call->session->awaited != NULL ||
            (!pipeline->is_block && call->session->transaction.state == TRANSACTION_RUNNING))
            return PIPELINE_WAITING;
    }
    return PIPELINE_NEEDS_INPUT;
}

static enum pipeline_state refuse_oversized(struct pipeline *pipeline, struct bytes raw)
{
    struct transaction *const transaction = &pipeline->call.session->transaction;
    if (transaction->state == TRANSACTION_OPEN)
        transaction->state = TRANSACTION_FAILED;
    const size_t start = pipeline->call.reply->buffer.size;
    call_fail_buffers(&pipeline->call);
    call_count_errors(&pipeline->call, NULL, start);
    if (pipeline->call.session->tracking.is_active && !pipeline->is_block)
        tracking_conclude(pipeline->call.session);
    consume(pipeline, raw);
    return PIPELINE_NEEDS_INPUT;
}

/* Runs the request at the front of the input, which does not fit the room on the stack. */
static enum pipeline_state run_oversized(struct pipeline *pipeline, const struct request *measured)
{
    struct call *const call = &pipeline->call;
    struct transaction *const transaction = &call->session->transaction;
    const size_t args_size = measured->n_args * sizeof(struct bytes);
    const size_t text_size = request_is_inline(measured) ? measured->raw.size : 0;
    struct buffer own = {.budget = &call->services->clients->buffers};
    struct buffer *const memory = pipeline->is_block ? &transaction->room : &own;
    struct request request = {0};
    keyspace_leave(call->actor);
    const bool has_room = buffer_reserve(memory, args_size + text_size);
    if (has_room) {
        struct request_room room = {(void *)memory->data, measured->n_args,
                                    memory->data + args_size, text_size};
        request_parse(&(struct request_parser){0}, &pipeline->limits, measured->raw, &room,
                      &request);
    }
    keyspace_enter(call->actor);
    if (!has_room)
        return refuse_oversized(pipeline, measured->raw);

    const enum pipeline_state state = run_requests(pipeline, &request, 1);
    if (transaction->state == TRANSACTION_OPEN && own.capacity > transaction->room.capacity) {
        lazy_free_buffer(call->actor->keyspace, &transaction->room);
        transaction->room = own;
    } else {
        lazy_free_buffer(call->actor->keyspace, &own);
    }
    return state;
}

static void choose_limits(struct pipeline *pipeline)
{
    struct session *const session = pipeline->call.session;
    const struct settings *const settings = pipeline->call.services->settings;
    if (session->user == NULL)
        session->user = settings_open_user(settings);
    pipeline->limits =
        (struct request_limits){MAX_ARGS, settings->proto_max_bulk_len, MAX_INLINE_SIZE};
    if (pipeline->is_block)
        pipeline->limits.max_bulk_size = SIZE_MAX / 2; /* They were checked when queued. */
    else if (session->user == NULL)
        pipeline->limits = unauthenticated_limits;
}

/* Parses as many requests as fit and runs them. Sets *more if that may be done again. */
static enum pipeline_state run_some(struct pipeline *pipeline, bool *more)
{
    struct bytes args[ROOM_ARGS];
    char text[ROOM_TEXT];
    struct request_room room = {args, ROOM_ARGS, text, ROOM_TEXT};
    struct request requests[MAX_RUN];
    size_t n_requests = 0;

    choose_limits(pipeline);
    /* Each request of an unauthenticated client may change the limits for the next. A large input
     * is parsed outside the gate. */
    const size_t max_requests = pipeline->call.session->user == NULL ? 1 : MAX_RUN;
    const bool is_large = pipeline->input.size > LOOP_MAX_BYTES;
    if (is_large)
        keyspace_leave(pipeline->call.actor);

    struct bytes rest = pipeline->input;
    enum request_status status = REQUEST_COMPLETE;
    while (n_requests < max_requests && room.n_args >= ROOM_ARGS / 2) {
        struct request *const request = &requests[n_requests];
        status = request_parse(pipeline->parser, &pipeline->limits, rest, &room, request);
        if (status != REQUEST_COMPLETE)
            break;
        n_requests++;
        n_requests +=
            request_parse_repeats(request, &pipeline->limits, input_after(pipeline, request->raw),
                                  &room, request + 1, max_requests - n_requests);
        rest = input_after(pipeline, requests[n_requests - 1].raw);
    }
    if (is_large)
        keyspace_enter(pipeline->call.actor);

    *more = status != REQUEST_PARTIAL;
    if (n_requests > 0) {
        const enum pipeline_state state = run_requests(pipeline, requests, n_requests);
        if (state != PIPELINE_NEEDS_INPUT || *more)
            *pipeline->parser = (struct request_parser){0};
        return state;
    }
    if (status == REQUEST_NEEDS_ROOM)
        return pipeline->call.actor->may_block || pipeline->is_block ||
                       requests->n_args <= ROOM_ARGS
                   ? run_oversized(pipeline, requests)
                   : PIPELINE_BLOCKED;
    if (status == REQUEST_INVALID) {
        const size_t start = pipeline->call.reply->buffer.size;
        reply_error(pipeline->call.reply, "ERR Protocol error: %s%s", pipeline->parser->error,
                    pipeline->call.session->user == NULL ? " (limits are tight before AUTH)" : "");
        call_count_errors(&pipeline->call, NULL, start);
        return PIPELINE_CLOSED;
    }
    return PIPELINE_NEEDS_INPUT;
}

static enum pipeline_state run_all(struct pipeline *pipeline)
{
    enum pipeline_state state = PIPELINE_NEEDS_INPUT;
    for (bool more = true; more && state == PIPELINE_NEEDS_INPUT && pipeline->input.size > 0;)
        state = run_some(pipeline, &more);
    return state;
}

enum pipeline_state pipeline_run(const struct call *call, struct bytes *input,
                                 size_t reply_allowance)
{
    struct session *const session = call->session;
    if (session->deferred != NULL) {
        if (!call->actor->may_block && deferred_is_large(session->deferred))
            return PIPELINE_BLOCKED;
        struct call replying = *call;
        if (session->script.interpreter != NULL)
            replying.reply = &session->script.reply;
        deferred_reply(&replying);
    }
    const uint64_t now_ns = clock_steady_ns();
    session->awaited = NULL;
    if (session->arrived_ns == 0)
        session->arrived_ns = now_ns;
    struct pipeline pipeline = {.call = *call,
                                .parser = &session->parser,
                                .input = *input,
                                .reply_allowance = reply_allowance,
                                .clock_ns = now_ns,
                                .deadline_ns = now_ns + SLICE_NS};
    pipeline.call.may_wait = true;
    keyspace_enter(call->actor);
    const enum pipeline_state state =
        session->closing || session->is_killed ? PIPELINE_CLOSED : run_all(&pipeline);
    keyspace_leave(call->actor);
    assert(!actor_is_pausing(call->actor));
    *input = pipeline.input;
    session->closing = state == PIPELINE_CLOSED;
    if (session->deferred == NULL)
        return state;
    deferred_propose(call); /* Whatever ended the slice also ends the run of writes. */
    return PIPELINE_WAITING;
}

void pipeline_run_block(const struct call *call, struct bytes requests)
{
    const uint64_t cap = call->services->settings->maxmemory_clients;
    const uint64_t now_ns = clock_steady_ns();
    struct pipeline pipeline = {.call = *call,
                                .parser = &(struct request_parser){0},
                                .input = requests,
                                .reply_allowance = cap > 0 ? cap : SIZE_MAX,
                                .is_block = true,
                                .clock_ns = now_ns,
                                .deadline_ns =
                                    call->actor->may_block ? now_ns + SLICE_NS : UINT64_MAX};
    /* A block that waits for a fence is run again. */
    pipeline.call.may_wait &=
        (call->session->transaction.flags & (COMMAND_RUNS_ONCE | COMMAND_RUNS_SCRIPT)) == 0;
    run_all(&pipeline);
}

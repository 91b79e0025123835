#include "server/commands/call.h"

#include <stdio.h>

#include "server/commands/stats.h"

void call_fail(const struct call *call, enum status status)
{
    static const char *const errors[] = {
        [STATUS_NOMEM] = "OOM not enough memory for this within 'maxmemory'",
        [STATUS_MISSING] = "NOFILTER no such filter",
        [STATUS_EXISTS] = "ERR item exists",
        [STATUS_WRONG_TYPE] = "WRONGTYPE Operation against a key holding the wrong kind of value",
        [STATUS_LOADING] = "LOADING this filter has not all arrived yet",
        [STATUS_STALE] = "STALE this node is out of touch with its fleet",
        [STATUS_SUSPECT] = "STALE the fleet has lost writes; load again, or send FLEET.ACCEPTLOSS",
    };
    if (status < COUNT_OF(errors) && errors[status] != NULL)
        reply_error(call->reply, "%s", errors[status]);
    else if (status_is_io(status))
        reply_error(call->reply, "IOERR the change could not be stored: %s", status_text(status));
    else
        reply_error(call->reply, "%s %s", status == STATUS_UNCERTAIN ? "UNCERTAIN" : "ERR",
                    status_text(status));
}

void call_fail_buffers(const struct call *call)
{
    reply_error(call->reply, "OOM not enough memory for this within 'maxmemory-clients'");
}

void call_fail_arity(const struct call *call)
{
    reply_error(call->reply, "ERR wrong number of arguments for '%s' command", call->desc->name);
}

void call_fail_usage(const struct call *call, const char *format, ...)
{
    char complaint[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(complaint, sizeof complaint, format, arguments);
    va_end(arguments);
    const struct command *const command = call->desc->command;
    reply_error(call->reply, "ERR %s; usage: %s %s", complaint, command->name, command->syntax);
}

void call_count_errors_slowly(const struct call *call, const struct command_desc *desc,
                              size_t start)
{
    const struct buffer *const buffer = &call->reply->buffer;
    call->reply->has_new_error = false;
    if (buffer->failed || buffer->size <= start)
        return;
    const struct bytes replies = {buffer->data + start, buffer->size - start};
    const bool is_long = replies.size > LOOP_MAX_BYTES && call->actor->is_inside;
    if (is_long)
        keyspace_leave(call->actor);
    const uint64_t n_failed = error_stats_count(&call->services->stats->errors, replies);
    if (is_long)
        keyspace_enter(call->actor);
    if (desc != NULL)
        stats_count_failures(call->stats, desc, n_failed);
}

void call_conclude(const struct call *call, enum status status)
{
    if (status == STATUS_OK)
        reply_ok(call->reply);
    else
        call_fail(call, status);
}

void call_conclude_with_text(const struct call *call, struct buffer *text)
{
    if (text->failed)
        call_fail_buffers(call);
    else
        reply_verbatim(call->reply, buffer_bytes(text));
    buffer_fini(text);
}

enum status call_find(const struct call *call, struct bytes key, enum filter_family family,
                      const struct entry **entry)
{
    const struct entry *const found = keyspace_find_any(call->actor, key);
    if (found != NULL && found->filter == NULL)
        return STATUS_LOADING;
    if (found == NULL || !entry_is_visible(found, call->actor->now_ms))
        return STATUS_MISSING;
    if (family != 0 && found->filter->ops->family != family)
        return STATUS_WRONG_TYPE;
    *entry = found;
    return STATUS_OK;
}

const struct entry *call_require(const struct call *call, enum filter_family family,
                                 const char *missing)
{
    const struct entry *entry = NULL;
    const enum status status = call_find(call, call->args[1], family, &entry);
    if (status == STATUS_MISSING && missing != NULL)
        reply_error(call->reply, "%s", missing);
    else if (status != STATUS_OK)
        call_fail(call, status);
    return entry;
}

enum status call_maintain(const struct call *call, struct bytes key, const struct filter *like,
                          struct effect step, uint64_t *result)
{
    const struct change change = {.type = CHANGE_WRITE,
                                  .key = key,
                                  .family = like->ops->family,
                                  .hash_id = like->ops->hash->id,
                                  .seed = like->seed,
                                  .effect = step};
    struct change_result outcome = {0};
    const enum status status = keyspace_is_stopping(call->actor->keyspace)
                                   ? STATUS_CANCELLED
                                   : keyspace_commit(call->actor, &change, &outcome);
    keyspace_yield(call->actor);
    *result = outcome.number;
    return status;
}

void call_begin_block(const struct call *call)
{
    keyspace_pause(call->actor);
    struct recorder *const recorder = keyspace_recorder(call->actor->keyspace);
    if (recorder != NULL)
        recorder->bracket(recorder, true);
}

void call_end_block(const struct call *call)
{
    struct recorder *const recorder = keyspace_recorder(call->actor->keyspace);
    if (recorder != NULL)
        recorder->bracket(recorder, false);
    keyspace_resume(call->actor);
}

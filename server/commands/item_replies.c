#include "server/commands/item_replies.h"

void item_reply_failure(const struct item_task *task, enum status status)
{
    struct reply *const reply = task->call->reply;
    if (status == STATUS_MISSING && task->missing != NULL)
        reply_error(reply, "%s", task->missing);
    else if (status == STATUS_UNSUPPORTED)
        reply_error(reply, "ERR an ordinary Bloom filter cannot delete; use BF.RESERVE ... "
                           "COUNTING, or a Cuckoo filter (CF.ADD and CF.DEL)");
    else
        call_fail(task->call, status);
}

static void reply_outcome(const struct item_task *task, enum outcome outcome)
{
    struct reply *const reply = task->call->reply;
    const enum item_replies replies = task->command->replies;
    if (outcome == OUTCOME_NOMEM)
        call_fail(task->call, STATUS_NOMEM);
    else if (replies == REPLY_INTEGERS || (replies == REPLY_ARRAY_OR_FULL && !reply->resp3))
        reply_integer(reply, outcome == OUTCOME_FULL ? -1 : (int64_t)outcome);
    else if (outcome != OUTCOME_FULL || replies == REPLY_ARRAY_OR_FULL)
        reply_bool(reply, outcome == OUTCOME_YES);
    else if (task->command->family == FAMILY_BLOOM)
        reply_error(reply, "ERR non scaling filter is full");
    else
        reply_error(reply, "Filter is full");
}

void item_reply_outcomes(const struct item_task *task, const uint8_t *outcomes, size_t n_outcomes)
{
    struct reply *const reply = task->call->reply;
    uint8_t all = 0;
    for (size_t i = 0; task->command->op != 0 && i < n_outcomes; i++)
        all |= outcomes[i];
    if (all <= OUTCOME_YES && !(reply->resp3 && task->command->replies == REPLY_INTEGERS)) {
        reply_bools(reply, outcomes, n_outcomes);
        return;
    }
    for (size_t i = 0; i < n_outcomes; i++)
        reply_outcome(task, outcomes[i]);
}

void item_reply_step(const struct item_task *task, enum status status, const uint8_t *outcomes,
                     size_t n_items)
{
    if (status == STATUS_OK)
        item_reply_outcomes(task, outcomes, n_items);
    for (size_t i = 0; status != STATUS_OK && i < n_items; i++)
        item_reply_failure(task, status);
}

void item_reply_deferred(const struct call *call, const struct conclusion *conclusion,
                         const struct write *writes, size_t n_writes)
{
    const struct item_task task = {call, conclusion->rule, NULL, conclusion->missing};
    size_t n_items = 0;
    bool has_any_succeeded = false;
    for (size_t i = 0; i < n_writes; i++) {
        n_items += writes[i].n_items;
        has_any_succeeded |= writes[i].status == STATUS_OK;
    }
    if (!has_any_succeeded) {
        item_reply_failure(&task, writes->status);
        return;
    }
    if (task.command->replies != REPLY_ONE)
        reply_array(call->reply, n_items);
    for (size_t i = 0; i < n_writes; i++)
        item_reply_step(&task, writes[i].status, writes[i].result.outcomes, writes[i].n_items);
}

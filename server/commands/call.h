/* One invocation of a command, and the replies that many commands share. */
#ifndef SERVER_COMMANDS_CALL_H
#define SERVER_COMMANDS_CALL_H

#include "proto/reply.h"
#include "server/commands/services.h"
#include "server/commands/table.h"
#include "server/keyspace/keyspace.h"

/* A request or a MULTI block larger than this is too long a job for a loop. */
#define LOOP_MAX_BYTES (512 * KIB)

/* DEL and EXISTS handle at least this many keys without yielding. */
enum { KEYS_AT_ONCE = 16 };

struct call {
    const struct services *services;
    struct session *session;
    struct actor *actor;
    struct stats_shard *stats; /* The thread's own share of the statistics. */
    struct reply *reply;
    bool may_wait; /* A check may leave its request unanswered, to be run again after a fence. */

    const struct command_desc *desc;
    const struct bytes *args; /* The first is the command's name. */
    size_t n_args;
};

static inline const void *call_variant(const struct call *call)
{
    return call->desc->command->variant;
}

/* The error that fits a failure, unless the command has a message of its own. */
void call_fail(const struct call *call, enum status status);
void call_fail_buffers(const struct call *call); /* No room within maxmemory-clients. */
void call_fail_arity(const struct call *call);

/* "ERR <what is wrong>; usage: <the command's syntax>". */
PRINTF_LIKE(2) void call_fail_usage(const struct call *call, const char *format, ...);

void call_count_errors_slowly(const struct call *call, const struct command_desc *desc,
                              size_t start);

/* Counts any errors that were written to call->reply from the offset `start` on. Unless `desc` is
 * NULL, each reply that holds one is a failed call of that command. It may yield. */
static inline void call_count_errors(const struct call *call, const struct command_desc *desc,
                                     size_t start)
{
    if (call->reply->has_new_error)
        call_count_errors_slowly(call, desc, start);
}

/* Replies OK, or as call_fail. */
void call_conclude(const struct call *call, enum status status);

/* Replies with lines of text, or with OOM if they could not all be written. Frees `text`. */
void call_conclude_with_text(const struct call *call, struct buffer *text);

/* Finds the filter under `key`, of `family` unless that is 0. Fails with
 * STATUS_MISSING, STATUS_LOADING or STATUS_WRONG_TYPE, and replies nothing. */
MUST_CHECK enum status call_find(const struct call *call, struct bytes key,
                                 enum filter_family family, const struct entry **entry);

/* As call_find for the first argument, but a failure is answered, and is NULL. `missing` is the
 * error for a missing key, or NULL for NOFILTER. */
const struct entry *call_require(const struct call *call, enum filter_family family,
                                 const char *missing);

/* Commits one step of maintenance on the filter that `key` is expected to hold, and yields. */
MUST_CHECK enum status call_maintain(const struct call *call, struct bytes key,
                                     const struct filter *like, struct effect step,
                                     uint64_t *result);

/* Around a block that writes on a lone server. Nobody sees part of it, since it is a pause, and the
 * journal keeps all of it or none. Blocks do not nest. */
void call_begin_block(const struct call *call);
void call_end_block(const struct call *call);

#endif

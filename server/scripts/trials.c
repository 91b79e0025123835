#include "server/scripts/trials.h"

#include "server/util/clock.h"

/* The replies that are not numbers. */
enum { TRY_ERROR = -4, TRY_OK, TRY_FALSE, TRY_TRUE };

struct trial {
    struct script_host host;
    int64_t reply;
    bool has_replied;
};

static bool pretend(struct script_host *host, const struct bytes *args, size_t n_args,
                    struct reply *reply)
{
    (void)args, (void)n_args;
    struct trial *const trial = CONTAINER_OF(host, struct trial, host);
    if (trial->has_replied)
        return false;
    trial->has_replied = true;
    if (trial->reply == TRY_ERROR)
        reply_error(reply, "ERR");
    else if (trial->reply == TRY_OK)
        reply_ok(reply);
    else if (trial->reply < 0)
        reply_bool(reply, trial->reply == TRY_TRUE);
    else
        reply_integer(reply, trial->reply);
    return true;
}

enum script_end script_try_replies(struct interpreter *interpreter,
                                   const struct script_arguments *arguments,
                                   const struct script_host *limits, int64_t max_number,
                                   struct budget *budget)
{
    for (int64_t reply = TRY_ERROR; reply <= max_number; reply++) {
        struct trial trial = {*limits, reply};
        trial.host.run_command = pretend;
        trial.host.now_ns = clock_steady_ns();
        struct reply ignored = {.buffer.budget = budget};
        const enum script_end end = interpreter_run(interpreter, arguments, &trial.host, &ignored);
        buffer_fini(&ignored.buffer);
        if (end != SCRIPT_SUCCEEDED && end != SCRIPT_FAILED)
            return end;
        if (reply == TRY_ERROR && trial.host.has_caught_error)
            return SCRIPT_INTERRUPTED;
    }
    return SCRIPT_SUCCEEDED;
}

/* EVAL and its relatives, and SCRIPT. */
#include "server/commands/groups.h"
#include "server/commands/script_run.h"
#include "server/scripts/cache.h"
#include "server/util/numbers.h"

struct form {
    bool is_by_id;
    bool is_read_only;
};

/* Each of these replies if it fails. */

static bool take_text(const struct call *call, struct bytes text, struct script_request *request)
{
    if (text.size > SCRIPT_MAX_SIZE) {
        reply_error(call->reply, "ERR a script may be at most %zu bytes long", SCRIPT_MAX_SIZE);
        return false;
    }
    request->id = script_id_of(text);
    request->text = text;
    return true;
}

static bool take_id(const struct call *call, struct bytes id, struct script_request *request)
{
    const bool is_valid = script_id_parse(id, &request->id);
    if (!is_valid)
        reply_error(call->reply, SCRIPT_MISSING);
    return is_valid;
}

static bool take_arguments(const struct call *call, struct script_request *request)
{
    const size_t n_args = call->n_args - 3;
    int64_t n_keys = 0;
    if (!parse_i64(call->args[2], &n_keys)) {
        reply_error(call->reply, "ERR value is not an integer or out of range");
    } else if (n_keys < 0) {
        reply_error(call->reply, "ERR Number of keys can't be negative");
    } else if ((size_t)n_keys > n_args) {
        reply_error(call->reply, "ERR Number of keys can't be greater than number of args");
    } else {
        request->arguments = (struct script_arguments){
            call->args + 3, (size_t)n_keys, call->args + 3 + n_keys, n_args - (size_t)n_keys};
        return true;
    }
    return false;
}

static void evaluate(const struct call *call)
{
    const struct form *const form = call_variant(call);
    struct script_request request = {.is_read_only = form->is_read_only};
    if (take_arguments(call, &request) &&
        (form->is_by_id ? take_id : take_text)(call, call->args[1], &request))
        script_evaluate(call, &request);
}

static void load(const struct call *call)
{
    struct script_request request = {0};
    if (!take_text(call, call->args[2], &request) || !script_check(call, &request))
        return;
    if (script_cache_add(call->services->scripts, SCRIPT_LOADED, &request.id, request.text))
        reply_bulk(call->reply, (struct bytes){request.id.text, SCRIPT_ID_SIZE});
    else
        reply_error(call->reply, "OOM loaded scripts may take at most %zu MB; use SCRIPT FLUSH",
                    SCRIPT_CACHE_PART_SIZE / MIB);
}

static void exist(const struct call *call)
{
    reply_array(call->reply, call->n_args - 2);
    for (size_t i = 2; i < call->n_args; i++) {
        struct script_id id;
        reply_integer(call->reply, script_id_parse(call->args[i], &id) &&
                                       script_cache_find(call->services->scripts, &id, NULL));
    }
}

static void flush(const struct call *call)
{
    if (call->n_args == 3 && !bytes_is(call->args[2], "async") &&
        !bytes_is(call->args[2], "sync")) {
        reply_error(call->reply, "ERR SCRIPT FLUSH only support SYNC|ASYNC option");
        return;
    }
    script_cache_flush(call->services->scripts);
    reply_ok(call->reply);
}

#define FORM(...)                                                                                  \
    .handler = evaluate, .variant = &(const struct form)                                           \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define ARGUMENTS " numkeys [key...] [arg...]"
#define MAY_WRITE (COMMAND_RUNS_SCRIPT | COMMAND_MAY_WRITE)
#define CACHE (COMMAND_NO_DATA | COMMAND_OUTSIDE_GATE)

static const struct command commands[] = {
    {"EVAL", "script" ARGUMENTS, "Runs a Lua script as one block.", 3, 0, MAY_WRITE, KEYS_COUNTED,
     FORM(.is_by_id = false)},
    {"EVALSHA", "sha1" ARGUMENTS, "Runs a script that the server has cached.", 3, 0, MAY_WRITE,
     KEYS_COUNTED, FORM(.is_by_id = true)},
    {"EVAL_RO", "script" ARGUMENTS, "As EVAL, but the script may not write.", 3, 0,
     COMMAND_RUNS_SCRIPT, KEYS_COUNTED, FORM(.is_read_only = true)},
    {"EVALSHA_RO", "sha1" ARGUMENTS, "As EVALSHA, but the script may not write.", 3, 0,
     COMMAND_RUNS_SCRIPT, KEYS_COUNTED, FORM(.is_by_id = true, .is_read_only = true)},
    {"SCRIPT", "", "Manages the cache of scripts.", 2, 0},
    {"SCRIPT LOAD", "script", "Caches a script, and returns its SHA-1.", 3, 3,
     CACHE | COMMAND_BLOCKS, .handler = load},
    {"SCRIPT EXISTS", "sha1...", "Tells whether each script is cached.", 3, 0, CACHE,
     .handler = exist},
    {"SCRIPT FLUSH", "[ASYNC | SYNC]", "Empties the cache of scripts.", 2, 3,
     CACHE | COMMAND_ADMIN | COMMAND_BLOCKS, .handler = flush},
};

const struct command_group script_commands = {"scripting", commands, COUNT_OF(commands)};

/* XF.*: Xor filters, which are loaded whole and then take adds and deletes in an overlay. */
#include <math.h>

#include "server/commands/filter_info.h"
#include "server/commands/groups.h"
#include "server/commands/items.h"
#include "server/commands/options.h"
#include "server/loads/build.h"
#include "server/loads/uploads.h"

/* Another build's new table ends a rebuild, which then starts again from that one. */
enum { MAX_REBUILD_TRIES = 16 };

static void fail_with(const struct call *call, const struct error *error)
{
    const enum status status = error->status;
    if (status == STATUS_WRONG_TYPE || status == STATUS_MISSING || status == STATUS_LOADING ||
        status == STATUS_STALE || status == STATUS_UNCERTAIN)
        call_fail(call, status);
    else
        reply_error(call->reply, "%s %s",
                    status == STATUS_NOMEM ? "OOM"
                    : status_is_io(status) ? "IOERR"
                                           : "ERR",
                    error->text);
}

/* Takes the load over, and replies only if it succeeds. */
static bool build(const struct call *call, struct load *load, bool is_async, struct error *error)
{
    struct build_result result = {0};
    const bool is_built = is_async ? build_later(load, call->actor, error)
                                   : build_now(load, call->actor, &result, error);
    if (is_built && is_async)
        reply_ok(call->reply);
    else if (is_built)
        reply_count(call->reply, result.n_items);
    return is_built;
}

/* A MULTI block holds everyone else up for as long as it runs. */
static bool check_may_wait(const struct call *call, bool is_async)
{
    if (is_async || !actor_is_pausing(call->actor))
        return true;
    reply_error(call->reply, "ERR inside MULTI, %s must be ASYNC", call->desc->command->name);
    return false;
}

enum { ERROR, BITS, LAYOUT, KEEP, NOKEEP, NOSHRINK, SINCE, ASYNC, SOURCES };
enum { ITEMS = SOURCES, EMPTY, PATH, UPLOAD, LIST_OPTIONS };
enum { FORMAT = LIST_OPTIONS, COLUMN, DELIMITER, COMMENT, ENCODING, HEADER, RAW, N_OPTIONS };
enum { MAX_LIST_OPTION = 255 };

static const struct option load_options[N_OPTIONS] = {
    [ERROR] = {"ERROR", OPTION_RATE},
    [BITS] = {"BITS", OPTION_NUMBER, 1, FILTER_MAX_FINGERPRINT_BITS},
    [LAYOUT] = {"LAYOUT", OPTION_TEXT},
    [KEEP] = {"KEEP", OPTION_FLAG},
    [NOKEEP] = {"NOKEEP", OPTION_FLAG},
    [NOSHRINK] = {"NOSHRINK", OPTION_FLAG},
    [SINCE] = {"SINCE", OPTION_TEXT},
    [ASYNC] = {"ASYNC", OPTION_FLAG},
    [ITEMS] = {"ITEMS", OPTION_LAST},
    [EMPTY] = {"EMPTY", OPTION_LAST},
    [PATH] = {"FILE", OPTION_LAST},
    [UPLOAD] = {"UPLOAD", OPTION_LAST},
    [FORMAT] = {"FORMAT", OPTION_TEXT},
    [COLUMN] = {"COLUMN", OPTION_TEXT},
    [DELIMITER] = {"DELIMITER", OPTION_TEXT},
    [COMMENT] = {"COMMENT", OPTION_TEXT},
    [ENCODING] = {"ENCODING", OPTION_TEXT},
    [HEADER] = {"HEADER", OPTION_FLAG},
    [RAW] = {"RAW", OPTION_FLAG},
};

struct load_request {
    struct option_value values[N_OPTIONS];
    struct load_options options;
    const struct bytes *operands; /* The arguments after ITEMS, FILE or UPLOAD. */
    size_t n_operands;
    uint64_t n_uploaded;
    struct list_options list;
    char list_texts[N_OPTIONS - LIST_OPTIONS][MAX_LIST_OPTION + 1]; /* What `list` points into. */
};

static bool parse_layout(struct bytes word, enum xor_layout *layout)
{
    for (size_t i = 0; i < LAYOUT_END; i++) {
        if (bytes_is(word, xor_layout_names[i])) {
            *layout = (enum xor_layout)i;
            return true;
        }
    }
    return false;
}

/* Returns what is wrong with them, or NULL. */
static const char *read_parameters(const struct option_value *values, struct load_options *options)
{
    *options = (struct load_options){
        .error_rate = values[BITS].given ? ldexp(1, -(int)values[BITS].number) : values[ERROR].rate,
        .has_layout = values[LAYOUT].given,
        .has_keep_hashes = values[KEEP].given || values[NOKEEP].given,
        .keep_hashes = values[KEEP].given,
        .refuses_shrink = values[NOSHRINK].given};
    if (values[ERROR].given && values[BITS].given)
        return "give ERROR or BITS, not both";
    if (values[KEEP].given && values[NOKEEP].given)
        return "give KEEP or NOKEEP, not both";
    if (options->has_layout && !parse_layout(values[LAYOUT].text, &options->layout))
        return "LAYOUT must be AUTO, XOR, FUSE or RIBBON";
    const struct filter_spec spec = {.kind = KIND_XOR, .error_rate = options->error_rate};
    return values[ERROR].given ? filter_spec_problem(&spec) : NULL;
}

#define NO_ITEMS "the source holds no items; for an empty filter say EMPTY"

static const char *source_fault(const struct load_request *request)
{
    const struct option_value *const values = request->values;
    if (values[ITEMS].given)
        return request->n_operands > 0 ? NULL : NO_ITEMS;
    if (values[EMPTY].given)
        return request->n_operands == 0 ? NULL : "nothing may follow EMPTY";
    if (values[PATH].given)
        return request->n_operands == 1 ? NULL : "FILE takes one path, and comes last";
    if (!values[UPLOAD].given)
        return "a source is needed";
    if (request->n_operands != 2)
        return "UPLOAD takes a name and a count, and comes last";
    return !values[SINCE].given || bytes_equal(values[SINCE].text, request->operands[0])
               ? NULL
               : "SINCE and UPLOAD must name the same upload";
}

static bool parse_list_options(const struct call *call, struct load_request *request)
{
    const char *texts[N_OPTIONS] = {0};
    for (size_t i = LIST_OPTIONS; i < N_OPTIONS; i++) {
        const struct bytes text = request->values[i].text;
        if (!request->values[i].given)
            continue;
        if (!request->values[PATH].given) {
            call_fail_usage(call, "%s goes with FILE", load_options[i].name);
            return false;
        }
        char *const copy = request->list_texts[i - LIST_OPTIONS];
        if (text.size > 0)
            memcpy(copy, text.data, min_u64(text.size, MAX_LIST_OPTION));
        if (strlen(copy) != text.size) {
            call_fail_usage(call, "%s takes at most %d bytes, with no NUL", load_options[i].name,
                            MAX_LIST_OPTION);
            return false;
        }
        texts[i] = copy;
    }
    request->list = (struct list_options){.syntax = LIST_SYNTAX_COMMAND,
                                          .format = texts[FORMAT],
                                          .column = texts[COLUMN],
                                          .delimiter = texts[DELIMITER],
                                          .comment = texts[COMMENT],
                                          .encoding = texts[ENCODING],
                                          .header = request->values[HEADER].given,
                                          .raw = request->values[RAW].given};
    struct error error;
    if (list_options_check(&request->list, &error))
        return true;
    call_fail_usage(call, "%s", error.text);
    return false;
}

static bool parse_load(const struct call *call, struct load_request *request)
{
    static const struct option_table table = {load_options, N_OPTIONS};
    static const struct option count = {"count", OPTION_NUMBER, .max = INT64_MAX};
    size_t position = 2;
    if (!options_parse(call, &table, &position, request->values))
        return false;
    request->operands = call->args + position;
    request->n_operands = call->n_args - position;

    const char *fault = read_parameters(request->values, &request->options);
    if (fault == NULL)
        fault = source_fault(request);
    if (fault == NULL && request->values[UPLOAD].given) {
        struct option_value value;
        if (!option_parse_value(call, &count, request->operands[1], &value))
            return false;
        request->n_uploaded = value.number;
        request->values[SINCE] = (struct option_value){true, .text = request->operands[0]};
        fault = value.number > 0 ? NULL : NO_ITEMS;
    }
    if (fault != NULL)
        call_fail_usage(call, "%s", fault);
    return fault == NULL && parse_list_options(call, request);
}

static bool open_file(const struct call *call, const struct load_request *request,
                      struct input_file *file)
{
    const char *const dir = call->services->settings->import_dir;
    struct error error;
    keyspace_leave(call->actor);
    const bool opened =
        dir[0] != '\0'
            ? input_file_open_inside(dir, request->operands[0], &request->list, file, &error)
            : FAIL(&error, "FILE needs the setting import-dir; to send a file "
                           "from where you are, use tamis load");
    keyspace_enter(call->actor);
    if (!opened)
        reply_error(call->reply, "ERR %s", error.text);
    return opened;
}

/* A failure abandons the load. */
static bool add_operands(const struct call *call, const struct load_request *request,
                         struct load *load, struct error *error)
{
    keyspace_leave(call->actor);
    const enum status status = load_add(load, request->operands, request->n_operands);
    keyspace_enter(call->actor);
    if (!load_succeeded(status, error))
        load_abandon(load, call->actor, error);
    return status == STATUS_OK;
}

static void load_set(const struct call *call)
{
    struct load_request request = {0};
    const struct option_value *const values = request.values;
    struct input_file file = {0};
    if (!parse_load(call, &request) || !check_may_wait(call, values[ASYNC].given) ||
        (values[PATH].given && !open_file(call, &request, &file)))
        return;

    struct loads *const loads = call->services->loads;
    const struct upload_id upload = {call->args[1], values[SINCE].text};
    struct error error;
    struct load *const load =
        values[SINCE].given ? uploads_take(loads, call->actor, upload, request.n_uploaded, &error)
                            : load_begin(loads, call->actor, call->args[1], false, &error);
    if (load != NULL) {
        load->file = file;
        load_configure(load, call->actor, &request.options);
    } else {
        input_file_close(&file);
    }
    if (load == NULL || (values[ITEMS].given && !add_operands(call, &request, load, &error)) ||
        !build(call, load, values[ASYNC].given, &error))
        fail_with(call, &error);
}

static bool try_rebuild(const struct call *call, bool is_async, struct error *error)
{
    const struct entry *entry = NULL;
    if (!succeeded(call_find(call, call->args[1], FAMILY_XOR, &entry), error) ||
        !build_require_kept(entry, error))
        return false;
    struct load *const load =
        load_begin(call->services->loads, call->actor, call->args[1], true, error);
    return load != NULL && build(call, load, is_async, error);
}

static void rebuild(const struct call *call)
{
    static const struct option option = {"ASYNC", OPTION_FLAG};
    struct option_value async = {0};
    if (!options_parse(call, &(struct option_table){&option, 1}, &(size_t){2}, &async) ||
        !check_may_wait(call, async.given))
        return;
    struct error error;
    for (unsigned n_tries = 1; !try_rebuild(call, async.given, &error); n_tries++) {
        if (error.status != STATUS_CANCELLED || actor_is_pausing(call->actor) ||
            keyspace_is_stopping(call->actor->keyspace) || n_tries == MAX_REBUILD_TRIES) {
            fail_with(call, &error);
            break;
        }
    }
}

static struct upload_id upload_of(const struct call *call)
{
    return (struct upload_id){call->args[1], call->args[2]};
}

static void begin(const struct call *call)
{
    static const struct option option = {"KEEPADDS", OPTION_FLAG};
    struct option_value keeps_adds = {0};
    if (!options_parse(call, &(struct option_table){&option, 1}, &(size_t){3}, &keeps_adds))
        return;
    struct error error;
    if (uploads_begin(call->services->loads, call->actor, upload_of(call), keeps_adds.given,
                      &error))
        reply_ok(call->reply);
    else
        fail_with(call, &error);
}

static void append(const struct call *call)
{
    struct error error;
    uint64_t n_received = 0;
    if (uploads_append(call->services->loads, call->actor, upload_of(call), call->args + 3,
                       call->n_args - 3, &n_received, &error))
        reply_count(call->reply, n_received);
    else
        fail_with(call, &error);
}

static void abort_upload(const struct call *call)
{
    static const struct option option = {"FAILED", OPTION_TEXT};
    struct option_value failed = {0};
    if (options_parse(call, &(struct option_table){&option, 1}, &(size_t){3}, &failed))
        reply_bool(call->reply, uploads_abort(call->services->loads, call->actor, upload_of(call),
                                              failed.given ? &failed.text : NULL));
}

/* Unlike FILTER.INFO it shows a key's first load, so that a client can poll one that is ASYNC. */
static void info(const struct call *call)
{
    const struct entry *entry = NULL;
    const enum status status = call_find(call, call->args[1], FAMILY_XOR, &entry);
    if (status == STATUS_MISSING) {
        if (reply_if_unloaded(call))
            return;
        const struct entry *const hidden = keyspace_find_any(call->actor, call->args[1]);
        entry = hidden != NULL && hidden->is_placeholder ? hidden : NULL;
    }
    struct error error;
    if (entry != NULL)
        reply_filter_info(call, entry);
    else if (status == STATUS_MISSING &&
             history_first_failure(&call->services->loads->histories, call->args[1], &error))
        reply_error(call->reply, "NOFILTER no such filter; its first load failed: %s", error.text);
    else
        call_fail(call, status);
}

#define NOT_LOADED "NOFILTER no such filter; XF.LOAD creates one"

static const struct command commands[] = {
    {"XF.LOAD",
     "key [ERROR rate | BITS bits] [LAYOUT (AUTO | XOR | FUSE | RIBBON)] [KEEP | NOKEEP] "
     "[NOSHRINK] [SINCE upload] [ASYNC] [FORMAT format] [COLUMN column] [HEADER] "
     "[DELIMITER delimiter] [COMMENT prefix] [ENCODING encoding] [RAW] "
     "(ITEMS item... | EMPTY | FILE path | UPLOAD upload count)",
     "Builds an Xor filter of a whole set, and swaps it in.", 3, 0, COMMAND_WRITES | COMMAND_BLOCKS,
     KEYS_FIRST, .handler = load_set},
    {"XF.BEGIN", "key upload [KEEPADDS]",
     "Opens an upload. Adds and deletes from now on survive its load.", 3, 4,
     COMMAND_WRITES | COMMAND_STATEFUL, KEYS_FIRST, .handler = begin},
    {"XF.APPEND", "key upload item...", "Sends items to an upload.", 4, 0,
     COMMAND_WRITES | COMMAND_STATEFUL, KEYS_FIRST, .handler = append},
    {"XF.ABORT", "key upload [FAILED cause]", "Gives an upload up.", 3, 5,
     COMMAND_WRITES | COMMAND_BLOCKS, KEYS_FIRST, .handler = abort_upload},
    {"XF.EXISTS", "key item", "Tells whether an item may be present.", 3, 3, 0, KEYS_FIRST,
     .items = ITEM_COMMAND(FAMILY_XOR, .replies = REPLY_ONE)},
    {"XF.MEXISTS", "key item...", "Tells whether each item may be present.", 3, 0, 0, KEYS_FIRST,
     .items = ITEM_COMMAND(FAMILY_XOR, .replies = REPLY_ARRAY)},
    {"XF.ADD", "key item", "Adds an item to a loaded filter.", 3, 3, COMMAND_WRITES, KEYS_FIRST,
     .items = ITEM_COMMAND(FAMILY_XOR, OP_ADD, REPLY_ONE, .missing = NOT_LOADED)},
    {"XF.MADD", "key item...", "Adds items to a loaded filter.", 3, 0, COMMAND_WRITES, KEYS_FIRST,
     .items = ITEM_COMMAND(FAMILY_XOR, OP_ADD, REPLY_ARRAY, .missing = NOT_LOADED)},
    {"XF.DEL", "key item", "Deletes an item, and never harms another.", 3, 3, COMMAND_WRITES,
     KEYS_FIRST, .items = ITEM_COMMAND(FAMILY_XOR, OP_DELETE, .replies = REPLY_ONE)},
    {"XF.MDEL", "key item...", "Deletes items, and never harms others.", 3, 0, COMMAND_WRITES,
     KEYS_FIRST, .items = ITEM_COMMAND(FAMILY_XOR, OP_DELETE, .replies = REPLY_ARRAY)},
    {"XF.REBUILD", "key [ASYNC]", "Folds the adds and deletes since the last load into the table.",
     2, 3, COMMAND_WRITES | COMMAND_BLOCKS, KEYS_FIRST, .handler = rebuild},
    {"XF.INFO", "key", "Describes an Xor filter and its last build.", 2, 2, 0, KEYS_FIRST,
     .handler = info},
};

const struct command_group xor_commands = {"xf", commands, COUNT_OF(commands)};

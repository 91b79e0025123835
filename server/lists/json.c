/* JSON, by yajl: one array, or one value after another as in JSON lines.
 *
 * A value's path is the names of the members that lead to it, joined by dots; arrays add nothing to
 * it. The items are the values whose path is the column. A number is taken as it is written. */
#include <inttypes.h>
#include <yajl/yajl_parse.h>

#include "server/lists/parser.h"

enum { MAX_DEPTH = 64, MAX_SHOWN = 300 };

struct level {
    bool is_array;
    size_t path_size; /* Of the array or object itself. */
};

struct json {
    struct list_parser parser;
    const char *column; /* NULL: the values outside any object. */
    yajl_handle yajl;
    uint64_t line;
    size_t n_unparsed; /* Bytes fed since the last value. */

    size_t depth;
    size_t n_objects; /* Of the levels that are open. The outermost object is a record. */
    struct level levels[MAX_DEPTH];
    struct buffer path;

    uint64_t n_documents;
    uint64_t last_scalar_line; /* Of the last one that was a document by itself. */
    bool has_column;
    bool record_has_value;
    struct buffer shown; /* The paths seen while the column has not been, for a message. */
};

static bool at_column(const struct json *json)
{
    return json->column == NULL ? json->n_objects == 0
                                : json->n_objects > 0 && bytes_equal(buffer_bytes(&json->path),
                                                                     bytes_of(json->column));
}

static bool fail_at(struct json *json, const char *what)
{
    return FAIL_AS(json->parser.error, STATUS_CORRUPT, "line %" PRIu64 " %s", json->line, what);
}

static bool fail_no_column(struct json *json)
{
    const char *const column = json->column;
    return FAIL_AS(json->parser.error, STATUS_MISSING,
                   "%s%.80s%s; the JSON has %s; choose one with --column NAME",
                   column != NULL ? "there is no member \"" : "no member was chosen",
                   column != NULL ? column : "", column != NULL ? "\"" : "",
                   json->shown.size > 0 && !json->shown.failed ? json->shown.data : "none");
}

static void show_path(struct json *json)
{
    struct buffer *const shown = &json->shown;
    const size_t before = shown->size;
    if (json->has_column || before > MAX_SHOWN)
        return;
    const struct bytes path = json->path.size > 0 ? buffer_bytes(&json->path) : bytes_of("");
    const char *const comma = before > 0 ? ", " : "";
    buffer_printf(shown, "%s\"%.*s\"", comma, list_shown_size(path), path.data);
    if (!shown->failed &&
        list_holds((struct bytes){shown->data, before}, shown->data + before + strlen(comma)))
        shown->data[shown->size = before] = '\0';
}

static void begin_value(struct json *json)
{
    json->n_unparsed = 0;
    json->n_documents += json->depth == 0;
}

/* The text of a null is NULL. */
static int on_scalar(void *context, const char *text, size_t size)
{
    struct json *const json = context;
    begin_value(json);
    if (json->depth == 0) {
        /* yajl would read 007, or 2024-01-31, as several numbers. */
        if (json->last_scalar_line == json->line)
            return fail_at(json, "is not one JSON value; for plain text give --format lines");
        json->last_scalar_line = json->line;
    }
    if (text == NULL && json->n_objects == 0) {
        json->parser.items->counts.skipped++;
    } else if (!at_column(json)) {
        if (json->n_objects == 0)
            return fail_at(json, "has a value outside any object, which --column cannot name");
        show_path(json);
    } else if (text != NULL) {
        if (size > LIST_MAX_LINE)
            return fail_at(json, "has a value longer than the limit of 1 MiB");
        json->record_has_value = true;
        list_items_add(json->parser.items, (struct bytes){text, size});
    }
    return true;
}

static int on_null(void *context)
{
    return on_scalar(context, NULL, 0);
}

static int on_boolean(void *context, int value)
{
    const struct bytes text = bytes_of(value ? "true" : "false");
    return on_scalar(context, text.data, text.size);
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
    return on_scalar(context, size > 0 ? (const char *)text : "", size);
}

static bool open_level(struct json *json, bool is_array)
{
    if (json->depth == MAX_DEPTH)
        return fail_at(json, "is nested more than 64 deep");
    begin_value(json);
    json->levels[json->depth++] = (struct level){is_array, json->path.size};
    return true;
}

/* Each inner array could be a row, of which only one cell is the item. */
static int on_array(void *context)
{
    struct json *const json = context;
    const bool is_inner =
        json->depth > 0 ? json->levels[json->depth - 1].is_array : json->n_documents > 0;
    if (is_inner && at_column(json))
        return fail_at(json, "has an array among the items; make one array of them first, with jq "
                             "for example");
    return open_level(json, true);
}

static int on_array_end(void *context)
{
    ((struct json *)context)->depth--;
    return true;
}

static int on_object(void *context)
{
    struct json *const json = context;
    if (json->column != NULL && at_column(json))
        return FAIL_AS(json->parser.error, STATUS_RANGE,
                       "on line %" PRIu64 " \"%.80s\" is an object; choose one of its members "
                       "with --column %.80s.NAME",
                       json->line, json->column, json->column);
    if (json->n_objects++ == 0)
        json->record_has_value = false;
    return open_level(json, false);
}

static int on_member(void *context, const unsigned char *name, size_t size)
{
    struct json *const json = context;
    json->n_unparsed = 0;
    json->path.size = json->levels[json->depth - 1].path_size;
    buffer_append(&json->path, ".", json->n_objects > 1);
    buffer_append(&json->path, name, size);
    json->has_column |= at_column(json);
    if (json->column == NULL && json->shown.size > MAX_SHOWN)
        return fail_no_column(json);
    return !json->path.failed || succeeded(STATUS_NOMEM, json->parser.error);
}

static int on_object_end(void *context)
{
    struct json *const json = context;
    json->path.size = json->levels[--json->depth].path_size;
    if (--json->n_objects > 0)
        return true;
    json->parser.items->counts.skipped += !json->record_has_value;
    return json->column != NULL || fail_no_column(json);
}

static bool init(struct list_parser *parser)
{
    static const yajl_callbacks callbacks = {.yajl_null = on_null,
                                             .yajl_boolean = on_boolean,
                                             .yajl_number = on_scalar,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_object,
                                             .yajl_map_key = on_member,
                                             .yajl_end_map = on_object_end,
                                             .yajl_start_array = on_array,
                                             .yajl_end_array = on_array_end};
    struct json *const json = CONTAINER_OF(parser, struct json, parser);
    json->column = parser->options->column;
    json->yajl = yajl_alloc(&callbacks, NULL, json);
    return (json->yajl != NULL && yajl_config(json->yajl, yajl_allow_multiple_values, 1)) ||
           succeeded(STATUS_NOMEM, parser->error);
}

static bool check(struct json *json, yajl_status status)
{
    if (status != yajl_status_error)
        return status == yajl_status_ok;
    unsigned char *const error = yajl_get_error(json->yajl, 0, NULL, 0);
    const char *const cause = error != NULL ? (const char *)error : "";
    error_set(json->parser.error, STATUS_CORRUPT,
              "line %" PRIu64 " is not valid JSON, or the file is cut off (%.*s); for plain text "
              "give --format lines",
              json->line, (int)strcspn(cause, "\n"), cause);
    yajl_free_error(json->yajl, error);
    return false;
}

static bool parse(struct json *json, struct bytes text)
{
    return check(json, yajl_parse(json->yajl, (const unsigned char *)text.data, text.size));
}

static bool feed(struct list_parser *parser, const struct list_line *line)
{
    struct json *const json = CONTAINER_OF(parser, struct json, parser);
    json->line = line->number;
    if (json->n_unparsed > LIST_MAX_LINE + 4 * (size_t)LIST_CHUNK)
        return fail_at(json, "has a value longer than the limit of 1 MiB");
    json->n_unparsed += line->text.size;
    return parse(json, (struct bytes){line->text.data, line->text.size + line->ending_size});
}

static bool end(struct list_parser *parser)
{
    struct json *const json = CONTAINER_OF(parser, struct json, parser);
    /* Without a line end, yajl would drop an unfinished string that follows a whole value. */
    if (!parse(json, bytes_of("\n")) ||
        (json->n_documents > 0 && !check(json, yajl_complete_parse(json->yajl))))
        return false;
    return json->has_column || json->shown.size == 0 || fail_no_column(json);
}

static void fini(struct list_parser *parser)
{
    struct json *const json = CONTAINER_OF(parser, struct json, parser);
    if (json->yajl != NULL)
        yajl_free(json->yajl);
    buffer_fini(&json->path);
    buffer_fini(&json->shown);
}

const struct list_parser_ops list_json_ops = {sizeof(struct json), init, feed, end, fini};

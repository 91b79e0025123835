/* The stages: input.c unpacks the bytes, lines.c decodes them and finds the lines, the format's
 * parser picks out the values, and items.c queues each in its spellings. */
#include "server/lists/list.h"

#include <stdlib.h>

#include "server/lists/parser.h"
#include "server/lists/sniffer.h"

struct list_reader {
    struct list_options options;
    struct error error;
    /* NULL until the first read, which may find a name in an archive. */
    struct list_parser *parser;
    struct list_items items;
    bool has_good_options;
    bool has_text;
    bool has_ended;
    struct list_lines lines;
};

struct list_reader *list_create(int fd, const struct list_options *options)
{
    struct list_reader *const reader = calloc(1, sizeof *reader);
    if (reader == NULL)
        return NULL;
    reader->options = *options;
    reader->items.options = &reader->options;
    /* An error in the options is not about this list, so it does not name it. */
    reader->has_good_options = list_options_check(options, &reader->error);
    if (reader->has_good_options)
        list_lines_init(&reader->lines, fd, &reader->options, &reader->error);
    return reader;
}

void list_destroy(struct list_reader *reader)
{
    if (reader == NULL)
        return;
    if (reader->parser != NULL && reader->parser->ops->fini != NULL)
        reader->parser->ops->fini(reader->parser);
    free(reader->parser);
    list_lines_fini(&reader->lines);
    buffer_fini(&reader->items.queue);
    free(reader);
}

static const struct list_parser_ops *ops_of(enum list_format format,
                                            const struct list_options *options)
{
    if (format == FORMAT_HOSTS || format == FORMAT_JSON)
        return format == FORMAT_HOSTS ? &list_hosts_ops : &list_json_ops;
    const bool is_table = format == FORMAT_CSV || format == FORMAT_TSV || format == FORMAT_COPY ||
                          options->column != NULL || options->delimiter != NULL;
    return is_table ? &list_table_ops : &list_plain_ops;
}

static bool create_parser(struct list_reader *reader)
{
    const enum list_format format = list_format_of(&reader->options, reader->lines.input.file_name);
    if (!list_format_check(format, &reader->options, &reader->error))
        return FAIL_AS(&reader->error, STATUS_RANGE, "the extension chose a format, but %s",
                       reader->error.text);
    reader->lines.splits_long_lines = format == FORMAT_JSON;
    reader->items.keeps_blanks =
        reader->options.keeps_blanks || format == FORMAT_JSON || format == FORMAT_COPY;

    const struct list_parser_ops *const ops = ops_of(format, &reader->options);
    reader->parser = calloc(1, ops->size);
    if (reader->parser == NULL)
        return succeeded(STATUS_NOMEM, &reader->error);
    *reader->parser =
        (struct list_parser){ops, &reader->error, &reader->options, &reader->items, format};
    return ops->init == NULL || ops->init(reader->parser);
}

static bool is_comment(const struct list_reader *reader, const struct list_line *line)
{
    const char *const comment = reader->options.comment;
    return comment != NULL && !reader->parser->in_quotes && !line->continues &&
           list_starts_with(reader->options.raw ? line->text : list_trim(line->text),
                            bytes_of(comment));
}

static bool take_line(struct list_reader *reader, const struct list_line *line)
{
    if (is_comment(reader, line)) {
        reader->items.counts.skipped++;
        return true;
    }
    if (!reader->has_text && reader->parser->format != FORMAT_LINES) {
        const struct bytes text = list_trim(line->text);
        reader->has_text = text.size > 0;
        if (!list_check_not_web_page(&reader->error, text))
            return false;
    }
    return reader->parser->ops->feed(reader->parser, line);
}

/* Waits for input, and queues the items in it. False on a failure. */
static bool read_more(struct list_reader *reader)
{
    reader->has_ended = !list_lines_fill(&reader->lines);
    if (reader->error.status != STATUS_OK || (reader->parser == NULL && !create_parser(reader)))
        return false;
    const struct list_parser_ops *const ops = reader->parser->ops;
    if (reader->has_ended && ops->end != NULL && !ops->end(reader->parser))
        return false;
    struct list_line line;
    while (list_lines_take(&reader->lines, &line)) {
        if (!take_line(reader, &line))
            return false;
    }
    return reader->items.queue.failed ? succeeded(STATUS_NOMEM, &reader->error)
                                      : reader->error.status == STATUS_OK;
}

/* Items that may yet be refused are held back, so that `tamis check` answers for none of them. But
 * not while the input pauses: its writer may be waiting for those answers. */
static bool needs_more(const struct list_reader *reader)
{
    const struct list_items *const items = &reader->items;
    if (reader->has_ended || reader->error.status != STATUS_OK)
        return false;
    return items->queue.size == 0 ||
           (reader->parser->is_undecided && items->start == 0 &&
            items->queue.size < LIST_MAX_LINE && list_input_is_ready(&reader->lines.input));
}

bool list_next(struct list_reader *reader, struct bytes items[FILTER_BATCH], size_t *n_items,
               struct error *error)
{
    while (needs_more(reader) && read_more(reader))
        continue;
    *n_items = reader->error.status == STATUS_OK ? list_items_take(&reader->items, items) : 0;
    if (reader->error.status == STATUS_OK)
        return true;
    *error = reader->error;
    if (!reader->has_good_options)
        return false;
    list_options_respell(&reader->options, error);
    if (reader->options.name != NULL)
        error_prefix(error, "%.200s", reader->options.name);
    error_make_one_line(error);
    return false;
}

struct list_counts list_counts(const struct list_reader *reader)
{
    struct list_counts counts = reader->items.counts;
    counts.bytes = reader->lines.input.n_read;
    counts.lines = reader->lines.n_lines;
    return counts;
}

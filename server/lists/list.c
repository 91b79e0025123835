#include "server/lists/list.h"

#include <stdlib.h>

#include "server/lists/columns.h"
#include "server/lists/lines.h"

struct list_reader {
    struct list_options options;
    struct list_problem problem;
    bool header_pending; /* In a list without columns. */
    uint64_t n_items;
    uint64_t n_skipped;
    struct list_columns *columns; /* NULL if each line is an item. */
    struct buffer cells;          /* With columns: the items of the batch, end to end. */
    struct list_lines lines;
};

struct list_reader *list_create(int fd, const struct list_options *options)
{
    struct list_reader *const reader = calloc(1, sizeof *reader);
    if (reader == NULL)
        return NULL;
    reader->options = *options;
    reader->problem.options = &reader->options;
    reader->header_pending = options->header;

    if (!list_options_check(options, &reader->problem.message)) {
        reader->problem.status = STATUS_RANGE;
    } else if (list_lines_init(&reader->lines, fd, &reader->problem) && list_has_columns(options)) {
        reader->columns = list_columns_create(&reader->problem);
        if (reader->columns == NULL)
            list_fail_nomem(&reader->problem);
    }
    return reader;
}

void list_destroy(struct list_reader *reader)
{
    if (reader == NULL)
        return;
    list_lines_fini(&reader->lines);
    list_columns_destroy(reader->columns);
    buffer_fini(&reader->cells);
    free(reader);
}

static bool is_comment(const struct list_reader *reader, struct bytes line)
{
    const char *const comment = reader->options.comment;
    return comment != NULL &&
           list_starts_with(reader->options.raw ? line : list_trim(line), bytes_of(comment));
}

static size_t take_lines(struct list_reader *reader, struct bytes items[FILTER_BATCH])
{
    const bool raw = reader->options.raw;
    size_t n_items = 0;
    struct list_line line;
    while (n_items < FILTER_BATCH && list_lines_take(&reader->lines, &line)) {
        const struct bytes item = raw ? line.text : list_trim(line.text);
        if ((item.size == 0 && !raw) || is_comment(reader, item)) {
            reader->n_skipped++;
        } else if (reader->header_pending) {
            reader->header_pending = false;
            reader->n_skipped++;
        } else {
            items[n_items++] = item;
        }
    }
    return n_items;
}

static size_t take_cells(struct list_reader *reader, struct bytes items[FILTER_BATCH])
{
    struct buffer *const cells = &reader->cells;
    cells->size = 0;
    size_t n_items = 0;
    struct list_line line;
    while (n_items < FILTER_BATCH && list_lines_take(&reader->lines, &line)) {
        const size_t start = cells->size;
        const enum list_row row =
            !list_columns_in_quotes(reader->columns) && is_comment(reader, line.text)
                ? ROW_SKIPPED
                : list_columns_feed(reader->columns, &line, cells);
        if (row == ROW_FAILED)
            return 0;
        if (row == ROW_ITEM)
            items[n_items++].size = cells->size - start;
        reader->n_skipped += row == ROW_SKIPPED;
    }
    if (cells->failed) {
        list_fail_nomem(&reader->problem);
        return 0;
    }

    for (size_t i = 0, offset = 0; i < n_items; offset += items[i++].size)
        items[i].data = cells->data + offset;
    return n_items;
}

enum status list_next(struct list_reader *reader, struct bytes items[FILTER_BATCH], size_t *n_items)
{
    const struct list_problem *const problem = &reader->problem;
    *n_items = 0;
    while (problem->status == STATUS_OK) {
        const size_t n =
            reader->columns != NULL ? take_cells(reader, items) : take_lines(reader, items);
        if (problem->status != STATUS_OK)
            break;
        if (n > 0) {
            reader->n_items += *n_items = n;
            break;
        }
        if (!list_lines_fill(&reader->lines)) {
            if (problem->status == STATUS_OK && reader->columns != NULL)
                list_columns_end(reader->columns);
            break;
        }
    }
    return problem->status;
}

const char *list_error(const struct list_reader *reader)
{
    return reader->problem.message.text;
}

struct list_counts list_counts(const struct list_reader *reader)
{
    return (struct list_counts){.bytes = reader->lines.input.n_read,
                                .lines = reader->lines.n_lines,
                                .items = reader->n_items,
                                .skipped = reader->n_skipped};
}

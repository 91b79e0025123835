/* Picks one column out of the rows of a CSV or TSV export, which libcsv parses. */
#ifndef SERVER_LISTS_COLUMNS_H
#define SERVER_LISTS_COLUMNS_H

#include "server/lists/lines.h"

struct list_columns;

/* Whether the options or the file's name say that the list has columns. */
bool list_has_columns(const struct list_options *options);

/* As list_options_problem, for the column and the delimiter. */
const char *list_columns_problem(const struct list_options *options);

MUST_CHECK struct list_columns *list_columns_create(struct list_problem *problem);
void list_columns_destroy(struct list_columns *columns); /* Accepts NULL. */

enum list_row {
    ROW_ITEM,
    ROW_SKIPPED,
    ROW_UNFINISHED, /* The line ended inside quotes. */
    ROW_FAILED,
};

/* With ROW_ITEM, the item has been appended to `items`. */
MUST_CHECK enum list_row list_columns_feed(struct list_columns *columns,
                                           const struct list_line *line, struct buffer *items);
bool list_columns_in_quotes(const struct list_columns *columns);

/* Fails a list that ends inside quotes, or without the column having been found. */
void list_columns_end(struct list_columns *columns);

#endif

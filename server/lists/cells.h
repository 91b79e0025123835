/* Splits the lines of a table into cells, by the rules of CSV, of TSV or of PostgreSQL's COPY. */
#ifndef SERVER_LISTS_CELLS_H
#define SERVER_LISTS_CELLS_H

#include <csv.h>

#include "server/lists/lines.h"

/* It lasts for one call. */
struct list_cell {
    struct bytes text;    /* Without quotes and escapes, but not trimmed. */
    struct bytes literal; /* TSV: the cell with its quotes, if they may be part of it. */
    bool is_quoted;
    bool is_null;
};

/* A quote that began a TSV cell, and that a spreadsheet would close only in a later one. */
struct open_quote {
    uint64_t line; /* 0 if there is none. */
    size_t size;
    size_t width; /* How many cells the table's lines have. */
    bool holds_tab;
    bool is_ragged; /* A line since then has had another number. */
};

/* Zero it, set the first four, and call list_csv_init. */
struct list_cells {
    const struct list_options *options;
    struct error *error;
    void (*take)(struct list_cells *cells, const struct list_cell *cell);
    char delimiter;

    struct csv_parser csv;
    bool may_change_delimiter; /* To a usual one that follows a closing quote. */
    uint64_t row_line;
    size_t row_size;

    size_t last_width;
    struct open_quote open_quote;
    struct buffer decoded;
};

void list_csv_init(struct list_cells *cells);
MUST_CHECK bool list_csv_split(struct list_cells *cells, const struct list_line *line);
MUST_CHECK bool list_csv_end(struct list_cells *cells);

/* Whether the row goes on in the next line. In the other formats a row is one line. */
static inline bool list_csv_in_quotes(const struct list_cells *cells)
{
    return cells->csv.quoted;
}

MUST_CHECK bool list_tsv_split(struct list_cells *cells, const struct list_line *line);

/* Refuses the list for its open quote, which could be read in two ways. Returns false. */
bool list_tsv_fail_ambiguous(struct list_cells *cells);

MUST_CHECK bool list_copy_split(struct list_cells *cells, const struct list_line *line);

#endif

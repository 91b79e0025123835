/* Refuses a list that was given no format and is plainly not one item a line.
 *
 * It never chooses a format. Its signs are meant to be ones that no ordinary list shows: URLs with
 * commas, "Doe, Jane", user:42 and auth0|7 all pass. */
#ifndef SERVER_LISTS_SNIFFER_H
#define SERVER_LISTS_SNIFFER_H

#include "server/lists/lines.h"

enum { SNIFFER_SEPARATORS = 4, SNIFFER_WIDTHS = 64 };

struct sniffer_separator {
    size_t n_in_row;
    bool is_tight;                        /* In this row, no space follows one of them. */
    bool has_header;                      /* The first row was split by it. */
    unsigned n_rows_with[SNIFFER_WIDTHS]; /* By how many of it a row has. */
};

/* Zero it, then set `error`. */
struct list_sniffer {
    struct error *error;
    bool is_over; /* Enough rows have been seen, and they passed. */

    unsigned n_lines; /* Neither this nor the next counts blank lines and comments. */
    unsigned n_rows;
    unsigned n_hosts;
    unsigned n_quoted;
    bool first_is_indented;
    uint64_t footer_line; /* The last line's number, if it reads like "(3 rows)". */

    bool in_quotes; /* The row goes on in the next line. */
    bool row_is_compound, row_is_numbered, row_is_indented;
    struct sniffer_separator separators[SNIFFER_SEPARATORS];
};

MUST_CHECK bool list_sniffer_line(struct list_sniffer *sniffer, const struct list_line *line);
MUST_CHECK bool list_sniffer_end(struct list_sniffer *sniffer);

/* Fails if a list's first line of text begins a web page, which is no list in any format. */
MUST_CHECK bool list_check_not_web_page(struct error *error, struct bytes first_line);

#endif

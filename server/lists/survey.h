/* Refuses a list that was given no format and is plainly not one item a line.
 *
 * It never chooses a format. Its signs are meant to be ones that no ordinary list shows: URLs with
 * commas, "Doe, Jane", user:42 and auth0|7 all pass. */
#ifndef SERVER_LISTS_SURVEY_H
#define SERVER_LISTS_SURVEY_H

#include "server/lists/lines.h"

enum { SURVEY_SEPARATORS = 4, SURVEY_WIDTHS = 64 };

struct survey_separator {
    size_t n_in_row;
    bool is_tight;                       /* In this row, no space follows one of them. */
    bool has_header;                     /* The first row was split by it. */
    unsigned n_rows_with[SURVEY_WIDTHS]; /* By how many of it a row has. */
};

/* Zero it, then set `problem`. */
struct list_survey {
    struct list_problem *problem;
    bool is_over; /* Enough rows have been seen, and they passed. */

    unsigned n_lines; /* Neither this nor the next counts blank lines and comments. */
    unsigned n_rows;
    unsigned n_hosts;
    unsigned n_quoted;
    bool first_is_indented;
    uint64_t footer_line; /* The last line's number, if it reads like "(3 rows)". */

    bool in_quotes; /* The row goes on in the next line. */
    bool row_is_compound, row_is_numbered, row_is_indented;
    struct survey_separator separators[SURVEY_SEPARATORS];
};

MUST_CHECK bool list_survey_line(struct list_survey *survey, const struct list_line *line);
MUST_CHECK bool list_survey_end(struct list_survey *survey);

/* Fails if a list's first line of text begins a web page, which is no list in any format. */
MUST_CHECK bool list_check_not_web_page(struct list_problem *problem, struct bytes first_line);

#endif

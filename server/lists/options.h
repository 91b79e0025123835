/* How the user asked for a list to be read. The format is chosen by the options or by a file's
 * name, never by the contents. */
#ifndef SERVER_LISTS_OPTIONS_H
#define SERVER_LISTS_OPTIONS_H

#include "lib/bytes.h"
#include "server/util/error.h"

#define LIST_MAX_LINE MIB /* Bytes in a line, or in a row that quotes carry over several. */

/* How the user gives options, and so how messages spell them. */
enum list_syntax {
    LIST_SYNTAX_FLAGS,   /* --column id --header */
    LIST_SYNTAX_COMMAND, /* COLUMN id HEADER */
    LIST_SYNTAX_SETTING, /* column id header yes */
};

/* Zeroed, it reads a UTF-8 item from each line. */
struct list_options {
    const char *name; /* Begins messages. Its extension chooses the format, unless one is given. */

    /* As the user typed them. */
    const char *format;    /* lines, csv, tsv, copy, hosts or json. */
    const char *column;    /* A number from 1, a name in the header, or a JSON member's path. */
    const char *delimiter; /* One character, "\t" or "tab". */
    const char *comment;   /* Lines that begin with this are skipped. */
    const char *encoding;  /* As iconv names it. */
    bool header;           /* The first row holds names. A column given by name implies it. */
    bool raw;              /* No decoding or trimming. Only LF ends a line; an empty one counts. */

    enum list_syntax syntax;
    bool keeps_blanks; /* A program wrote the list, so an empty line or cell is the empty key. */
    bool are_queries;  /* The items are to be looked up, so each comes in one spelling only. */
};

/* Whether the options make sense. */
MUST_CHECK bool list_options_check(const struct list_options *options, struct error *error);

/* Whether the user gave any option. */
bool list_options_given(const struct list_options *options);

/* Differs between options that the user gave differently. */
uint64_t list_options_hash(const struct list_options *options, uint64_t seed);

/* A copy with its strings, in one block for the caller to free. NULL when out of memory. */
MUST_CHECK struct list_options *list_options_copy(const struct list_options *options);

/* Messages are written with the command line's flags. This spells those in the user's syntax. */
void list_options_respell(const struct list_options *options, struct error *error);

enum list_format {
    FORMAT_LINES,
    FORMAT_CSV,
    FORMAT_TSV,
    FORMAT_COPY,
    FORMAT_HOSTS,
    FORMAT_JSON,
    FORMAT_UNKNOWN,
};

extern const char *const list_format_names[]; /* Ends with NULL. */

/* What the user gave as the format, or else what a name's extension says: that of the file in an
 * archive, which may be NULL, before the list's own. */
enum list_format list_format_of(const struct list_options *options, const char *inner_name);

/* Whether the options suit the format. */
MUST_CHECK bool list_format_check(enum list_format format, const struct list_options *options,
                                  struct error *error);

/* The delimiter that the user gave, or 0 if that is none or not a valid one. */
char list_delimiter_given(const struct list_options *options);

/* The column's number if it was given so, otherwise 0. */
size_t list_column_number(const struct list_options *options);

#endif

/* The formats of a list, and how one is chosen: by the options or a name, never by the contents. */
#ifndef SERVER_LISTS_FORMAT_H
#define SERVER_LISTS_FORMAT_H

#include "server/lists/list.h"

enum list_format {
    FORMAT_LINES,
    FORMAT_CSV,
    FORMAT_TSV,
    FORMAT_COPY,
    FORMAT_HOSTS,
    FORMAT_JSON,
    FORMAT_UNKNOWN,
};

/* What the user gave as the format, or else what a name's extension says: that of the file in an
 * archive, which may be NULL, before the list's own. */
enum list_format list_format_of(const struct list_options *options, const char *inner_name);

/* NULL if the options suit the format, otherwise a static phrase that says what does not. */
const char *list_format_fault(enum list_format format, const struct list_options *options);

/* The delimiter that the user gave, or 0 if that is none or not a valid one. */
char list_delimiter_given(const struct list_options *options);

/* The column's number if it was given so, otherwise 0. */
size_t list_column_number(const struct list_options *options);

#endif

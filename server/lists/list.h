/* Reads a list of items as people and programs publish one: lines, a table, a hosts file or JSON;
 * plain, compressed or in an archive; with any line ends, in any encoding. What is ambiguous is an
 * error, never a guess, because an item that is misread is one that the filter will deny. */
#ifndef SERVER_LISTS_LIST_H
#define SERVER_LISTS_LIST_H

#include <stdbool.h>
#include <stdint.h>

#include "lib/bytes.h"
#include "lib/filter.h"
#include "lib/status.h"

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

/* What list_next gives is the items, the spellings and the blanks. */
struct list_counts {
    uint64_t bytes; /* Read from the descriptor, before any unpacking. */
    uint64_t lines;
    uint64_t items;
    uint64_t spellings; /* Of those items, with the blanks or quotes that were around them. */
    uint64_t blanks;    /* The empty key, once, and keys made of nothing but blanks. */
    uint64_t skipped;   /* Blank lines, comments, titles, the header, and rows without a value. */
};

struct list_reader;

struct list_message {
    char text[1024];
};

/* Whether the options make sense. If not, `wrong` says why. */
MUST_CHECK bool list_options_check(const struct list_options *options, struct list_message *wrong);

/* Whether the user gave any option. */
bool list_options_given(const struct list_options *options);

/* Differs between options that the user gave differently. */
uint64_t list_options_hash(const struct list_options *options, uint64_t seed);

/* A copy with its strings, in one block for the caller to free. NULL when out of memory. */
MUST_CHECK struct list_options *list_options_copy(const struct list_options *options);

/* Reads nothing yet. The blocking descriptor and the options' strings stay the caller's, and must
 * outlast the reader. Returns NULL only when out of memory; bad options fail list_next. */
MUST_CHECK struct list_reader *list_create(int fd, const struct list_options *options);
void list_destroy(struct list_reader *reader); /* Accepts NULL. */

/* Gives the next items, which last until the next call, and none at the end of the list. It waits
 * for input only when it has nothing to give. A failure is final, and may come after any number of
 * good batches: publish nothing before the end. */
MUST_CHECK enum status list_next(struct list_reader *reader, struct bytes items[FILTER_BATCH],
                                 size_t *n_items);

/* After a failure: one printable line with the name, the place, the cause and the remedy. */
const char *list_error(const struct list_reader *reader);

struct list_counts list_counts(const struct list_reader *reader);

#endif

/* What a table's text tells of its delimiter, when the user named none. */
#ifndef SERVER_LISTS_DELIMITERS_H
#define SERVER_LISTS_DELIMITERS_H

#include <locale.h>

#include "lib/bytes.h"

/* The delimiters that a header may turn out to have. */
#define LIST_USUAL_DELIMITERS ",;\t|"

/* Whether a header's cell is the name, in any letter case. `utf8` may be NULL. */
bool list_is_name(locale_t utf8, const char *name, struct bytes cell);

struct list_trial {
    char delimiter;
    bool has_name;
    size_t n_cells;
};

/* How the line would split at one delimiter. */
struct list_trial list_try_delimiter(locale_t utf8, const char *name, struct bytes line,
                                     char delimiter);

/* The usual delimiter under which the line has the name, or failing that the most cells. */
struct list_trial list_best_delimiter(locale_t utf8, const char *name, struct bytes line,
                                      char preferred);

/* These two give the flag for a delimiter that a cell holds, or NULL. The first looks for those
 * that items seldom hold. The second looks for those that mean something only in every row. */
const char *list_likely_delimiter(struct bytes cell);
const char *list_possible_delimiter(struct bytes cell);

#endif

/* Reads a list of items as people and programs publish one: lines, a table, a hosts file or JSON;
 * plain, compressed or in an archive; with any line ends, in any encoding. What is ambiguous is an
 * error, never a guess, because an item that is misread is one that the filter will deny. */
#ifndef SERVER_LISTS_LIST_H
#define SERVER_LISTS_LIST_H

#include "server/lists/items.h"

struct list_reader;

/* Reads nothing yet. The blocking descriptor and the options' strings stay the caller's, and must
 * outlast the reader. Returns NULL only when out of memory; bad options fail list_next. */
MUST_CHECK struct list_reader *list_create(int fd, const struct list_options *options);
void list_destroy(struct list_reader *reader); /* Accepts NULL. */

/* Gives the next items, which last until the next call, and none at the end of the list. It waits
 * for input only when it has nothing to give. A failure is final, and may come after any number of
 * good batches: publish nothing before the end. The error gives the name, the place, the cause and
 * the remedy. */
MUST_CHECK bool list_next(struct list_reader *reader, struct bytes items[FILTER_BATCH],
                          size_t *n_items, struct error *error);

struct list_counts list_counts(const struct list_reader *reader);

#endif

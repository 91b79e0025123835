/* Checking, adding and deleting items: the path that nearly every request takes.
 *
 * It is given a run of pipelined requests for one command, and treats their items as one batch:
 * hash them all, start fetching every cache line, and only then probe. */
#ifndef SERVER_COMMANDS_ITEMS_H
#define SERVER_COMMANDS_ITEMS_H

#include "proto/request.h"
#include "server/commands/creation.h"
#include "server/commands/item_replies.h"

enum { MAX_RUN = KEYSPACE_MAX_PREFETCH };

#define ITEM_COMMAND(...) (&(const struct item_command){__VA_ARGS__})

/* Runs and answers up to MAX_RUN requests of the form "COMMAND key item...". Returns how many,
 * which is all of them unless the next must wait for the fence of the session's `awaited`. */
size_t items_run(const struct call *call, const struct item_command *command,
                 const struct request *requests, size_t n_requests);

/* Runs an INSERT that takes these options before its items. `command` is static. */
void items_insert(const struct call *call, const struct item_command *command,
                  const struct option options[static N_CREATION_OPTIONS]);

/* As call_find, for a check. This is the one place that decides whether a filter can be trusted to
 * say "no", and it fails with STATUS_STALE if not. */
MUST_CHECK enum status items_find(const struct call *call, struct bytes key,
                                  enum filter_family family, const struct entry **entry);

/* Whether a check that found no filter it can trust, with `status`, is answered all the same. If
 * so, *answer is what it says of every item. */
bool items_answer_anyway(const struct call *call, struct bytes key, enum filter_family family,
                         enum status status, bool *answer);

#endif

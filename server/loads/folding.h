/* A fold is a rebuild that the server starts by itself, to move a filter's overlay into its table.
 */
#ifndef SERVER_LOADS_FOLDING_H
#define SERVER_LOADS_FOLDING_H

#include "server/loads/registry.h"

/* Looks at the next filters in turn, and folds those that need it. One thread at a time calls it,
 * outside the gate. Returns false if it saw every filter, and none had an overlay. */
bool folding_visit(struct loads *loads);

#endif

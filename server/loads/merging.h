/* Merges the overlay epochs that abandoned loads leave in a filter, in the background. A merge
 * changes no answer, so it is no `struct change`: each server does its own. */
#ifndef SERVER_LOADS_MERGING_H
#define SERVER_LOADS_MERGING_H

#include "server/loads/registry.h"

/* Starts merging if the entry's filter has too many epochs. Without the memory or a thread for it,
 * the epochs stay until the next call. */
void merging_request(struct loads *loads, const struct entry *entry);

#endif

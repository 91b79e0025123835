/* The two things that the server does by itself to keep overlays from slowing checks.
 *
 * A *fold* is a rebuild, which moves a filter's overlay into its table. A *merge* joins the epochs
 * that abandoned loads leave in an overlay, or that folds leave in one that is remembered. It
 * changes no answer, so it is no `struct change`, and each server does its own. */
#ifndef SERVER_LOADS_MAINTENANCE_H
#define SERVER_LOADS_MAINTENANCE_H

#include "server/loads/registry.h"

/* Looks at the next filters in turn, and folds those that need it. One thread at a time calls it,
 * outside the gate. Returns false if it saw every filter, and none had an overlay. */
bool maintenance_fold(struct loads *loads);

/* Starts merging in the background if the entry's filter has too many epochs. Without the memory or
 * a thread for it, the epochs stay until the next call. */
void maintenance_merge(struct loads *loads, const struct entry *entry);

#endif

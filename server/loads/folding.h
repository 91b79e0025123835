/* Rebuilds that nobody asks for: they fold a filter's overlay into its table. */
#ifndef SERVER_LOADS_FOLDING_H
#define SERVER_LOADS_FOLDING_H

#include <stdbool.h>

struct builds;

/* Looks at the next filters in turn, and rebuilds those that need it. Only one thread calls it.
 * Returns false if it saw every filter, and none had an overlay. */
bool folding_tick(struct builds *builds);

#endif

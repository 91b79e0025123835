/* Rebuilds that nobody asks for: they fold a filter's overlay into its table. */
#ifndef SERVER_BUILDS_FOLDING_H
#define SERVER_BUILDS_FOLDING_H

struct builds;

/* Looks at the next filters in turn, and rebuilds those that need it. Only one thread calls it. */
void folding_tick(struct builds *builds);

#endif

/* The rule by which `tamis load` and preloads tell a source that was cut short. */
#ifndef SERVER_LOADS_SHRINK_H
#define SERVER_LOADS_SHRINK_H

#include <stdbool.h>
#include <stdint.h>

/* A smaller set may well halve from one load to the next. */
enum { SHRINK_MIN_GUARDED = 1000 };

/* Whether replacing a set of `n_old` distinct items with one of `n_new` needs the user's consent.
 */
static inline bool shrink_is_suspect(uint64_t n_old, uint64_t n_new)
{
    return n_old >= SHRINK_MIN_GUARDED && n_new < n_old - n_old / 2;
}

#endif

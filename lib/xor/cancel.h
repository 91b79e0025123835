/* The flag by which another thread stops a build. */
#ifndef LIB_XOR_CANCEL_H
#define LIB_XOR_CANCEL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* A NULL flag is never set. */
static inline bool is_cancelled(const _Atomic bool *cancel)
{
    return cancel != NULL && *cancel;
}

#endif

/* A sequence lock's counter: lets a reader that takes no lock learn whether a write overlapped its
 * read. Writers exclude each other by other means.
 *
 * There is no fence. The guarded data must be atomic, stored with release and loaded with acquire
 * or stronger: a reader that saw one of a change's stores then also sees the version it opened. */
#ifndef LIB_VERSION_H
#define LIB_VERSION_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct version {
    _Atomic uint64_t number; /* Odd during a change. */
};

/* Opens a change, or closes the open one. Release: pairs with version_read. */
static inline void version_step(struct version *version)
{
    atomic_store_explicit(&version->number, version->number + 1, memory_order_release);
}

static inline uint64_t version_read(const struct version *version)
{
    return version->number;
}

/* Whether no change overlapped the time since version_read gave `before`. */
static inline bool version_held(const struct version *version, uint64_t before)
{
    return version->number == (before & ~(uint64_t)1);
}

#endif

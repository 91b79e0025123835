/* Whether a keyspace can be trusted to say "no". */
#ifndef SERVER_KEYSPACE_READINESS_H
#define SERVER_KEYSPACE_READINESS_H

#include <stdatomic.h>

#include "lib/base.h"
#include "server/util/clock.h"

enum readiness {
    READINESS_LOADING, /* The filters have not been recovered yet. */
    READINESS_READY,
    READINESS_STALE, /* They may lack writes that were acknowledged elsewhere. */
};

/* Where a fleet has lost acknowledged writes for good, a filter that may have had some is suspect.
 * Stored in images. */
enum suspicion {
    SUSPICION_NONE = 0,
    SUSPICION_SOME = 1, /* Filters have been marked one by one. */
    SUSPICION_ALL = 2,  /* All were, and missing keys and newly created filters are suspect too. */
};

/* It is a deadline and not a flag, so that a process which was frozen is stale before it finds out.
 * The deadline is kept on both clocks, since the steady one stops during a suspend and the wall
 * clock can be set back. Zeroed, it is loading. */
struct trust {
    _Atomic uint64_t until_steady_ms;
    _Atomic uint64_t until_wall_ms;
};

/* As keyspace_trust_until. The wall clock is read first, so a delay only shortens the trust. The
 * same deadline is not converted again, which after a suspend would move it on the wall clock. */
static inline void trust_until(struct trust *trust, uint64_t steady_ms)
{
    if (steady_ms != 0 && steady_ms == trust->until_steady_ms)
        return;
    const uint64_t wall_ms = clock_wall_ms();
    const uint64_t left_ms = steady_ms - min_u64(steady_ms, clock_steady_ms());
    trust->until_wall_ms = wall_ms + min_u64(left_ms, UINT64_MAX - wall_ms);
    trust->until_steady_ms = max_u64(steady_ms, 1);
}

static inline enum readiness trust_readiness(const struct trust *trust, uint64_t wall_ms)
{
    const uint64_t until_ms = trust->until_steady_ms;
    if (until_ms == 0)
        return READINESS_LOADING;
    return until_ms == UINT64_MAX ||
                   (clock_steady_ms() < until_ms && wall_ms < trust->until_wall_ms)
               ? READINESS_READY
               : READINESS_STALE;
}

#endif

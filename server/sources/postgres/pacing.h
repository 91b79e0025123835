/* Limits what fences cost a database. All the followers of a server share one of these, so the
 * limits hold however many filters it follows. Times are on the steady clock. */
#ifndef SERVER_SOURCES_POSTGRES_PACING_H
#define SERVER_SOURCES_POSTGRES_PACING_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Two leaky buckets, each kept as the time at which it will be empty. Start with zeroes. */
struct pacing {
    _Atomic uint64_t work_ns;
    _Atomic uint64_t writes_ns;
};

/* When the next query may be sent, if fences are to take at most a tenth of a core. */
uint64_t pacing_next_query_ns(const struct pacing *pacing);
void pacing_charge_query(struct pacing *pacing, uint64_t now_ns, uint64_t cost_ns);

/* When the next write may be sent, if they are to spend 20 transaction ids a second. */
uint64_t pacing_next_write_ns(const struct pacing *pacing);
void pacing_charge_write(struct pacing *pacing, uint64_t now_ns);

#endif

#include "server/sources/postgres/pacing.h"

#include "server/sources/postgres/halt.h"

/* Queries get a twelfth of a core, which leaves the rest of the tenth for the writes. */
enum { WORK_SHARE = 12, WRITES_PER_S = 20 };

/* How far ahead of its rate each may run, so that a few checks in a row are not slowed. */
#define WORK_BURST_NS (20 * NS_PER_MS)
#define WRITE_BURST_NS (3 * NS_PER_S / WRITES_PER_S)

static void fill(_Atomic uint64_t *empty_ns, uint64_t now_ns, uint64_t amount_ns)
{
    uint64_t old_ns = *empty_ns;
    while (!atomic_compare_exchange_weak(empty_ns, &old_ns, max_u64(old_ns, now_ns) + amount_ns))
        continue;
}

uint64_t pacing_next_query_ns(const struct pacing *pacing)
{
    return max_u64(pacing->work_ns, WORK_BURST_NS) - WORK_BURST_NS;
}

void pacing_charge_query(struct pacing *pacing, uint64_t now_ns, uint64_t cost_ns)
{
    fill(&pacing->work_ns, now_ns, cost_ns * WORK_SHARE);
}

uint64_t pacing_next_write_ns(const struct pacing *pacing)
{
    return max_u64(pacing->writes_ns, WRITE_BURST_NS) - WRITE_BURST_NS;
}

void pacing_charge_write(struct pacing *pacing, uint64_t now_ns)
{
    fill(&pacing->writes_ns, now_ns, NS_PER_S / WRITES_PER_S);
}

/* The long part of a build: from a load's source to a table and its kept hashes. It deals with no
 * keyspace and takes none of the server's locks, so it may run at a low priority. */
#ifndef SERVER_LOADS_WORK_H
#define SERVER_LOADS_WORK_H

#include "server/loads/load.h"

struct build_work {
    struct load *load;

    /* A rebuild's source: the filter, its kept hashes, and the epoch that the rebuild began.
     * A load that keeps the recent adds reads those of the epochs from `recent_from` to its own. */
    struct filter *old;
    struct spool *old_kept;
    uint64_t recent_from, since;

    /* The results. */
    bool has_succeeded;
    struct error *error;
    struct filter *built;
    struct spool *kept;      /* NULL under NOKEEP. */
    uint64_t n_source_items; /* Distinct. If the load refuses to shrink, no kept add counts. */
    uint32_t attempts;
    uint64_t cpu_ms;
};

/* Uses up the load's hashes and file, and lets go of the rebuild's source. */
void build_work_run(struct build_work *work);
void build_work_fini(struct build_work *work);

/* Whether it is over within milliseconds. */
bool build_work_is_small(const struct build_work *work);

#endif

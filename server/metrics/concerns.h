/* Scans every filter, and tells which of them an operator should know about. */
#ifndef SERVER_METRICS_CONCERNS_H
#define SERVER_METRICS_CONCERNS_H

#include "server/keyspace/keyspace.h"

enum concern {
    CONCERN_OUTGROWN = 1 << 0,    /* It has had to add a layer. */
    CONCERN_NEARLY_FULL = 1 << 1, /* It cannot grow, and holds 90% of its capacity. */
    CONCERN_ERROR_RATE = 1 << 2,  /* Its error rate is too high, as after an import. */
};

unsigned concerns_of(const struct filter_info *about);

typedef void filter_visitor(void *context, struct entry *entry, const struct filter_info *about);

/* Visits each filter inside the gate, which is held for a few at a time. The caller is outside it,
 * and may block. Nothing is visited while the server is loading. */
void concerns_scan(struct keyspace *keyspace, filter_visitor *visit, void *context);

#endif

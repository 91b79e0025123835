/* Looking over every filter, and telling which of them an operator should know about. */
#ifndef SERVER_METRICS_SURVEY_H
#define SERVER_METRICS_SURVEY_H

#include "server/keyspace/keyspace.h"

enum concern {
    CONCERN_OUTGROWN = 1 << 0,    /* It has had to add a layer. */
    CONCERN_NEARLY_FULL = 1 << 1, /* It cannot grow, and holds 90% of its capacity. */
    CONCERN_ERROR_RATE = 1 << 2,  /* It errs more than it should, as an imported one can. */
};

unsigned survey_concerns(const struct filter_info *about);

typedef void survey_visitor(void *context, struct entry *entry, const struct filter_info *about);

/* Visits each filter inside the gate, which is held for a few at a time. The caller is outside it,
 * and may block. Nothing is visited while the server is loading. */
void survey_filters(struct keyspace *keyspace, survey_visitor *visit, void *context);

#endif

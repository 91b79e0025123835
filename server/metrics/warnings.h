/* Warns in the log, once for each, of filters that outgrow their reservation or are nearly full. A
 * thread looks for them some time after writes, so that writes themselves pay nothing. */
#ifndef SERVER_METRICS_WARNINGS_H
#define SERVER_METRICS_WARNINGS_H

#include "server/commands/services.h"
#include "server/util/scheduler.h"

struct warnings {
    struct task task; /* Stop it to end the warnings. */
    const struct services *services;
    uint64_t n_writes_seen;
};

void warnings_start(struct warnings *warnings, const struct services *services);

#endif

/* The /metrics page, in Prometheus's text format. */
#ifndef SERVER_METRICS_EXPOSITION_H
#define SERVER_METRICS_EXPOSITION_H

#include "lib/buffer.h"
#include "server/commands/services.h"

/* Only the largest filters get series of their own. */
enum { EXPOSITION_MAX_FILTERS = 100 };

/* The caller is outside the gate, and may block. */
void exposition_write(const struct services *services, struct buffer *page);

#endif

/* The metrics port: /healthz, /startupz, /readyz and /metrics. The probes take no lock, and the
 * page is made on another thread, so they answer at once whatever the server is doing. */
#ifndef SERVER_METRICS_ENDPOINT_H
#define SERVER_METRICS_ENDPOINT_H

#include "server/commands/services.h"
#include "server/util/error.h"

struct endpoint;

/* Without a metrics-port, *out is NULL. Even if it fails, *out may need to be stopped. */
MUST_CHECK bool endpoint_start(const struct services *services, struct endpoint **out,
                               struct error *error);

/* Before anything that server_report reads is destroyed. Accepts NULL. */
void endpoint_stop(struct endpoint *endpoint);

#endif

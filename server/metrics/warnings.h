/* Warns in the log, once for each, of filters that outgrow their reservation or are nearly full. A
 * thread looks for them some time after writes, so that writes themselves pay nothing. */
#ifndef SERVER_METRICS_WARNINGS_H
#define SERVER_METRICS_WARNINGS_H

#include "server/commands/services.h"

struct warnings;

struct warnings *warnings_start(const struct services *services); /* NULL on failure. */
void warnings_stop(struct warnings *warnings);                    /* Accepts NULL. */

#endif

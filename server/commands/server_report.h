/* The state of the whole server, as INFO and /metrics both show it. */
#ifndef SERVER_COMMANDS_SERVER_REPORT_H
#define SERVER_COMMANDS_SERVER_REPORT_H

#include "server/commands/services.h"
#include "server/util/report.h"

/* The caller is inside the gate. */
void server_report(const struct services *services, struct report *report);

#endif

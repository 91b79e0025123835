#include "server/commands/probes.h"

#include "server/config/settings.h"

bool probe_answers_checks(const struct services *services, enum readiness readiness)
{
    return readiness == READINESS_READY ||
           (readiness == READINESS_STALE && services->settings->missing_filter == MISSING_PRESENT);
}

#include "server/commands/probes.h"

#include "server/config/settings.h"
#include "server/fleet/fleet.h"

bool probe_answers_checks(const struct services *services, enum readiness readiness)
{
    return readiness == READINESS_READY ||
           (readiness == READINESS_STALE && services->settings->missing_filter == MISSING_PRESENT);
}

bool probe_has_started(const struct services *services)
{
    return services->has_filters || fleet_has_had_a_problem(services->fleet);
}

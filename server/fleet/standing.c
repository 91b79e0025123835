#include "server/fleet/standing.h"

#include "server/fleet/timing.h"
#include "server/util/clock.h"
#include "server/util/log.h"

static const char *const activity_names[N_ACTIVITIES] = {"follow", "write to"};

void standing_init(struct standing *standing, const struct settings *settings,
                   struct keyspace *keyspace)
{
    *standing = (struct standing){.settings = settings,
                                  .keyspace = keyspace,
                                  .node_id = ledger_new_id(),
                                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .confirmed_ms = clock_steady_ms()};
    progress_init(&standing->joined);
}

static void note_if_joined(struct standing *standing)
{
    if (standing->joined.position == 0 && standing_takes_writes(standing))
        progress_advance(&standing->joined, 1);
}

void standing_attach(struct standing *standing)
{
    pthread_mutex_lock(&standing->mutex);
    standing->is_attached = true;
    pthread_mutex_unlock(&standing->mutex);
}

void standing_detach(struct standing *standing)
{
    pthread_mutex_lock(&standing->mutex);
    standing->is_attached = false;
    standing->keyspace->readiness = READINESS_STALE;
    pthread_mutex_unlock(&standing->mutex);
}

/* A stale node must do better than a ready one, or one that hovers at the limit would flap. */
void standing_confirm(struct standing *standing, uint64_t moment_ms)
{
    struct keyspace *const keyspace = standing->keyspace;
    const uint64_t max_lag_ms = fleet_max_lag_ms(standing->settings);
    pthread_mutex_lock(&standing->mutex);
    standing->confirmed_ms = max_u64(standing->confirmed_ms, moment_ms);
    const uint64_t lag_ms = clock_steady_ms() - standing->confirmed_ms;
    keyspace->stale_at_ms = clock_wall_ms() - lag_ms + max_lag_ms;
    const bool recovers = keyspace->readiness != READINESS_READY && lag_ms < max_lag_ms / 2;
    if (recovers)
        keyspace->readiness = READINESS_READY;
    pthread_mutex_unlock(&standing->mutex);
    if (recovers)
        log_message(LOG_NOTICE, "in step with the fleet %s", standing->settings->fleet_name);
    note_if_joined(standing);
}

void standing_review(struct standing *standing)
{
    pthread_mutex_lock(&standing->mutex);
    const bool lapses =
        standing->keyspace->readiness == READINESS_READY &&
        clock_steady_ms() - standing->confirmed_ms >= fleet_max_lag_ms(standing->settings);
    if (lapses)
        standing->keyspace->readiness = READINESS_STALE;
    pthread_mutex_unlock(&standing->mutex);
    if (lapses)
        log_message(LOG_WARNING, "stale: out of touch with the fleet for fleet-max-lag");
}

void standing_set_problem(struct standing *standing, enum activity activity,
                          const struct error *error)
{
    if ((error == NULL && !standing->is_failing[activity]) || standing->keyspace->stopping)
        return;
    struct error *const known = &standing->problems[activity];
    pthread_mutex_lock(&standing->mutex);
    const bool is_news = error == NULL || strcmp(known->text, error->text) != 0;
    *known = error != NULL ? *error : (struct error){""};
    standing->is_failing[activity] = error != NULL;
    pthread_mutex_unlock(&standing->mutex);
    if (error == NULL)
        log_message(LOG_NOTICE, "can %s the fleet again", activity_names[activity]);
    else if (is_news)
        log_message(LOG_ERROR, "cannot %s the fleet: %s", activity_names[activity], error->text);
    note_if_joined(standing);
}

void standing_report(struct standing *standing, struct report *report)
{
    pthread_mutex_lock(&standing->mutex);
    const uint64_t lag_ms = clock_steady_ms() - standing->confirmed_ms;
    const struct error error =
        standing->problems[standing->is_failing[ACTIVITY_READING] ? ACTIVITY_READING
                                                                  : ACTIVITY_WRITING];
    pthread_mutex_unlock(&standing->mutex);
    report->text(report, "fleet_state",
                 standing->keyspace->readiness == READINESS_READY ? "ready"
                 : standing->is_attached                          ? "behind"
                                                                  : "detached");
    report->text(report, "fleet_problem", error.text);
    report_gauge(report, "fleet_writable", "1 if writes are being taken.",
                 standing_takes_writes(standing));
    report->figure(report, FIGURE_GAUGE, "fleet_lag_seconds",
                   "Time since this node last knew that it had applied the whole log.",
                   (double)lag_ms / 1000);
}

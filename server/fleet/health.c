#include "server/fleet/health.h"

#include "server/fleet/lease.h"
#include "server/fleet/timing.h"
#include "server/util/clock.h"
#include "server/util/log.h"

static const char *const activity_names[N_ACTIVITIES] = {"follow", "write to"};

void health_init(struct health *health, const struct settings *settings, struct keyspace *keyspace)
{
    *health = (struct health){.settings = settings,
                              .keyspace = keyspace,
                              .node_id = random_id(),
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .confirmed_ms = clock_steady_ms()};
    marker_init(&health->marker, settings);
    progress_init(&health->joining);
}

void health_fini(struct health *health)
{
    marker_fini(&health->marker);
}

void health_recall(struct health *health)
{
    pthread_mutex_lock(&health->mutex);
    health->fleet_id = marker_read(&health->marker, &health->acknowledged);
    pthread_mutex_unlock(&health->mutex);
}

void health_set_fleet(struct health *health, uint64_t fleet_id)
{
    if (health->fleet_id == fleet_id)
        return;
    pthread_mutex_lock(&health->mutex);
    health->fleet_id = fleet_id;
    health->acknowledged = (struct term_position){0};
    marker_write_acknowledged(&health->marker, health->acknowledged);
    pthread_mutex_unlock(&health->mutex);
    marker_write_fleet(&health->marker, fleet_id);
}

struct term_position health_acknowledged(struct health *health)
{
    pthread_mutex_lock(&health->mutex);
    const struct term_position entry = health->acknowledged;
    pthread_mutex_unlock(&health->mutex);
    return entry;
}

void health_note_acknowledged(struct health *health, struct term_position entry)
{
    pthread_mutex_lock(&health->mutex);
    if (entry.term != health->acknowledged.term || entry.position > health->acknowledged.position) {
        health->acknowledged = entry;
        marker_write_acknowledged(&health->marker, entry);
    }
    pthread_mutex_unlock(&health->mutex);
}

static void note_if_joined(struct health *health)
{
    if (health->joining.position < JOINING_DONE && health_takes_writes(health))
        progress_advance(&health->joining, JOINING_DONE);
}

void health_attach(struct health *health)
{
    pthread_mutex_lock(&health->mutex);
    health->is_attached = true;
    pthread_mutex_unlock(&health->mutex);
}

/* Tells the keyspace how long checks may be answered. The caller holds the mutex. */
static void publish(const struct health *health)
{
    const uint64_t lag_end_ms = health->confirmed_ms + fleet_max_lag_ms(health->settings);
    const uint64_t lease_end_ms =
        fleet_uses_leases(health->settings) ? health->lease_end_ms : UINT64_MAX;
    keyspace_trust_until(health->keyspace,
                         health->is_ready ? min_u64(lag_end_ms, lease_end_ms) : 0);
}

void health_detach(struct health *health)
{
    pthread_mutex_lock(&health->mutex);
    health->is_attached = health->is_ready = false;
    health->lease_end_ms = 0;
    publish(health);
    pthread_mutex_unlock(&health->mutex);
}

/* A stale node must be within half the limit to become ready, or one near the limit would flap. */
void health_confirm(struct health *health, uint64_t moment_ms, bool renewed)
{
    pthread_mutex_lock(&health->mutex);
    health->confirmed_ms = max_u64(health->confirmed_ms, moment_ms);
    if (renewed && health->is_reader)
        health->lease_end_ms = max_u64(health->lease_end_ms, moment_ms + LEASE_MS);
    const uint64_t now_ms = clock_steady_ms();
    const bool recovers = !health->is_ready &&
                          now_ms < health->confirmed_ms + fleet_max_lag_ms(health->settings) / 2 &&
                          (now_ms < health->lease_end_ms || !fleet_uses_leases(health->settings));
    if (recovers)
        health->is_ready = true;
    publish(health);
    pthread_mutex_unlock(&health->mutex);
    if (recovers)
        log_message(LOG_NOTICE, "in step with the fleet %s", health->settings->fleet_name);
    note_if_joined(health);
}

bool health_give_up_lease(struct health *health, struct engine_connection *connection,
                          struct error *error)
{
    pthread_mutex_lock(&health->mutex);
    const bool was_reader = atomic_exchange(&health->is_reader, false);
    health->lease_end_ms = 0;
    publish(health);
    pthread_mutex_unlock(&health->mutex);
    const struct renewal last = {health->node_id, health->n_renewals};
    return !was_reader || lease_release(connection, last, error);
}

void health_review(struct health *health)
{
    pthread_mutex_lock(&health->mutex);
    const bool lapses = health->is_ready && clock_steady_ms() - health->confirmed_ms >=
                                                fleet_max_lag_ms(health->settings);
    if (lapses)
        health->is_ready = false;
    publish(health);
    pthread_mutex_unlock(&health->mutex);
    if (lapses)
        log_message(LOG_WARNING, "stale: out of touch with the fleet for fleet-max-lag");
}

void health_set_problem(struct health *health, enum activity activity, const struct error *error)
{
    if ((error == NULL && !health->is_failing[activity]) || keyspace_is_stopping(health->keyspace))
        return;
    struct error *const known = &health->problems[activity];
    pthread_mutex_lock(&health->mutex);
    const bool is_news = error == NULL || strcmp(known->text, error->text) != 0;
    *known = error != NULL ? *error : (struct error){""};
    health->is_failing[activity] = error != NULL;
    pthread_mutex_unlock(&health->mutex);
    progress_advance(&health->joining, JOINING_TRIED);
    if (error == NULL)
        log_message(LOG_NOTICE, "can %s the fleet again", activity_names[activity]);
    else if (is_news)
        log_message(LOG_ERROR, "cannot %s the fleet: %s", activity_names[activity], error->text);
    note_if_joined(health);
}

void health_report(struct health *health, struct report *report)
{
    pthread_mutex_lock(&health->mutex);
    const uint64_t lag_ms = clock_steady_ms() - health->confirmed_ms;
    const struct error error =
        health
            ->problems[health->is_failing[ACTIVITY_READING] ? ACTIVITY_READING : ACTIVITY_WRITING];
    pthread_mutex_unlock(&health->mutex);
    report->text(report, "fleet_state",
                 keyspace_readiness(health->keyspace) == READINESS_READY ? "ready"
                 : health->is_attached                                   ? "behind"
                                                                         : "detached");
    report->text(report, "fleet_problem", error.text);
    report_gauge(report, "fleet_writable", "1 if writes are being taken.",
                 health_takes_writes(health));
    report->figure(report, FIGURE_GAUGE, "fleet_lag_seconds",
                   "Time since this node last knew that it had applied the whole log.",
                   (double)lag_ms / 1000);
}

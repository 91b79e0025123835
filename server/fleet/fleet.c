#include "server/fleet/fleet.h"

#include <stdlib.h>

#include "server/fleet/state.h"
#include "server/fleet/timing.h"
#include "server/util/thread.h"

static bool create_parts(struct fleet *fleet, struct loads *loads)
{
    health_init(&fleet->health, fleet->settings, fleet->keyspace);
    proposals_init(&fleet->proposals, &fleet->health, fleet->keyspace);
    applier_init(&fleet->applier, &fleet->proposals, &fleet->health);
    struct engine_connection *const reading = engine_connection_create(&fleet->engine);
    fleet->follower = (struct follower){reading,
                                        &fleet->applier,
                                        &fleet->health,
                                        {reading, &fleet->applier, &fleet->health},
                                        PTHREAD_MUTEX_INITIALIZER};
    fleet->appender = (struct appender){engine_connection_create(&fleet->engine), &fleet->proposals,
                                        &fleet->health, &fleet->visibility.task, loads};
    fleet->visibility = (struct visibility){engine_connection_create(&fleet->engine),
                                            &fleet->proposals, &fleet->appender.is_leader};
    fleet->leader.connection = engine_connection_create(&fleet->engine);
    return reading != NULL && fleet->appender.connection != NULL &&
           fleet->visibility.connection != NULL && fleet->leader.connection != NULL;
}

bool fleet_create(const struct settings *settings, struct keyspace *keyspace, struct loads *loads,
                  struct fleet **out, struct error *error)
{
    *out = NULL;
    if (settings->fleet_url[0] == '\0')
        return true;
    struct fleet *const fleet = malloc(sizeof *fleet);
    if (fleet == NULL)
        return FAIL(error, "not enough memory");
    *fleet = (struct fleet){
        {fleet_commit}, settings, keyspace, .checkpoint_mutex = PTHREAD_MUTEX_INITIALIZER};
    if (!engine_init(&fleet->engine, settings, error)) {
        free(fleet);
        return false;
    }
    if (!create_parts(fleet, loads)) {
        fleet_destroy(fleet);
        return FAIL(error, "not enough memory or file descriptors");
    }
    keyspace_set_sequencer(keyspace, &fleet->sequencer);
    *out = fleet;
    return true;
}

static uint64_t review_health(void *argument)
{
    struct fleet *const fleet = argument;
    health_review(&fleet->health);
    proposals_expire(&fleet->proposals);
    return FLEET_TICK_MS;
}

static bool start_thread(struct fleet *fleet, const char *name, void *(*run)(void *), void *part)
{
    const bool started = thread_start(&fleet->threads[fleet->n_threads], name, run, part);
    fleet->n_threads += started;
    return started;
}

static bool start_threads(struct fleet *fleet)
{
    task_start(&fleet->review_task, review_health, fleet, FLEET_TICK_MS);
    task_start(&fleet->leader_task, leader_tick, fleet, FLEET_TICK_MS);
    visibility_start(&fleet->visibility);
    return start_thread(fleet, "tamis-follower", follower_run, &fleet->follower) &&
           start_thread(fleet, "tamis-appender", appender_run, &fleet->appender);
}

bool fleet_start(struct fleet *fleet, struct error *error)
{
    struct keyspace *const keyspace = fleet->keyspace;
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    health_recall(&fleet->health);
    keyspace_pause(&actor);
    fleet->follower.holds_own_data = keyspace_n_keys(&actor) > 0;
    keyspace_trust_until(keyspace, 0);
    keyspace_resume(&actor);
    if (!start_threads(fleet))
        return FAIL(error, "cannot start a thread");
    progress_await(&fleet->health.joining, JOINING_TRIED);
    return true;
}

bool fleet_join(struct fleet *fleet, struct error *error)
{
    progress_await(&fleet->health.joining, JOINING_DONE);
    return !fleet->engine.is_interrupted || FAIL(error, "the server is stopping");
}

bool fleet_has_joined(const struct fleet *fleet)
{
    return fleet->health.joining.position == JOINING_DONE;
}

bool fleet_is_upgraded(const struct fleet *fleet)
{
    const uint64_t fleet_id = fleet->health.fleet_id;
    return fleet_id != 0 && fleet->health.upgraded_fleet_id == fleet_id;
}

bool fleet_upgrade(struct fleet *fleet, struct error *error)
{
    if (!fleet->health.is_ready)
        return FAIL(error, "this node is out of touch with its fleet");
    struct engine_connection *const connection = engine_connection_create(&fleet->engine);
    if (connection == NULL)
        return FAIL(error, "not enough memory");
    const uint64_t fleet_id = fleet->health.fleet_id;
    bool is_upgraded = false;
    const bool ok = engine_connect_to_write(connection, error) &&
                    engine_log_upgrade(connection, fleet_id, &is_upgraded, error) &&
                    (is_upgraded || FAIL(error, "the engine is full, or has lost this fleet"));
    engine_connection_destroy(connection);
    if (ok)
        fleet->health.upgraded_fleet_id = fleet_id;
    return ok;
}

uint64_t fleet_log_time_ms(const struct fleet *fleet)
{
    return fleet->applier.time_ms;
}

void fleet_interrupt(struct fleet *fleet)
{
    if (fleet != NULL) {
        engine_interrupt(&fleet->engine);
        proposals_close(&fleet->proposals);
        progress_advance(&fleet->health.joining, JOINING_DONE);
    }
}

void fleet_stop(struct fleet *fleet)
{
    if (fleet == NULL)
        return;
    task_stop(&fleet->review_task);
    task_stop(&fleet->leader_task);
    for (size_t i = 0; i < fleet->n_threads; i++)
        pthread_join(fleet->threads[i], NULL);
    visibility_stop(&fleet->visibility);
}

void fleet_destroy(struct fleet *fleet)
{
    if (fleet == NULL)
        return;
    engine_connection_destroy(fleet->follower.connection);
    engine_connection_destroy(fleet->appender.connection);
    engine_connection_destroy(fleet->leader.connection);
    engine_connection_destroy(fleet->visibility.connection);
    buffer_fini(&fleet->leader.suspects);
    applier_fini(&fleet->applier);
    health_fini(&fleet->health);
    engine_fini(&fleet->engine);
    free(fleet);
}

void fleet_report(struct fleet *fleet, struct report *report)
{
    if (fleet == NULL)
        return;
    const struct follower *const follower = &fleet->follower;
    const uint64_t position = follower->position;
    report->section(report, "Fleet");
    report->text(report, "fleet_name", fleet->settings->fleet_name);
    report->text(report, "fleet_engine", engine_master(&fleet->engine).text);
    health_report(&fleet->health, report);
    report_gauge(report, "fleet_position", "The last entry of the log applied here.", position);
    report_gauge(report, "fleet_lag_entries", "Entries known to be in the log and not yet applied.",
                 max_u64(follower->head, position) - position);
    report_gauge(report, "fleet_holds_lease", "1 on the node that writes the checkpoints.",
                 fleet->appender.is_leader);
    report_gauge(report, "fleet_upgraded", "0 if release 1.0 began the fleet, until FLEET.UPGRADE.",
                 fleet_is_upgraded(fleet));
    report_counter(report, "fleet_loads", "Times this node has started over from the checkpoint.",
                   follower->n_restores);
    report_counter(report, "fleet_divergences", "Times the engine had lost acknowledged writes.",
                   follower->repair.n_divergences);
    report_counter(report, "fleet_repairs", "Times this node brought lost entries back.",
                   follower->repair.n_repairs);
    report_gauge(report, "fleet_data_lost",
                 "1 from a loss that no node could repair until it is accepted.",
                 keyspace_suspicion(fleet->keyspace) != SUSPICION_NONE);
    report_counter(report, "fleet_uncertain_writes", "Writes answered UNCERTAIN.",
                   fleet->proposals.n_uncertain_writes);
    report_counter(report, "fleet_checkpoints", "Checkpoints written by this node.",
                   fleet->n_checkpoints);
    report_counter(report, "fleet_failed_checkpoints", "Checkpoints that it had to give up.",
                   fleet->n_failed_checkpoints);
}

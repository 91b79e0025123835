/* XREAD skips trimmed entries silently, and after a failover gives out entries of a
 * history that is not the one this node applied. Two checks catch both: each entry must name the
 * token of the one before it, and at every heartbeat the entry last applied must still be in the
 * log. */
#include "server/fleet/follower.h"

#include <inttypes.h>

#include "server/fleet/checkpoint.h"
#include "server/fleet/lease.h"
#include "server/fleet/script_call.h"
#include "server/fleet/timing.h"
#include "server/util/clock.h"
#include "server/util/log.h"
#include "server/util/numbers.h"

#define SEED_ADVICE "send FLEET.SEED to a node that has the filters, or FLEET.SEED EMPTY to any"

/* How often the engine is asked while the node waits for it to be opened, repaired or seeded. */
enum { WAITING_INTERVAL_MS = 100 };

/* Joining */

static void detach(struct follower *follower)
{
    health_detach(follower->health);
    proposals_abandon(follower->applier->proposals);
    follower->goal = (struct goal){0};
    follower->keeps_up = false;
}

/* Fails if this node must not join what the engine holds, or found a fleet in an empty one. */
static bool may_join(const struct follower *follower, const struct log_state *state,
                     struct error *error)
{
    const uint64_t known_id = follower->health->fleet_id;
    if (follower->holds_own_data && state->condition == LOG_INTACT)
        return FAIL(error,
                    "dir holds filters of its own, and the fleet exists already; empty dir to "
                    "join it, or send FLEET.SEED REPLACE to put these in its place");
    if (follower->holds_own_data)
        return FAIL(error,
                    "dir holds filters of its own; send FLEET.SEED to start the fleet from them");
    if (state->condition == LOG_INTACT)
        return known_id == 0 || known_id == state->fleet_id || state->was_seeded ||
               FAIL(error,
                    "the engine has lost the fleet's log, and a newcomer has begun an empty one; "
                    "send FLEET.SEED REPLACE to a node that has the filters");
    if (known_id != 0 || state->condition == LOG_DAMAGED)
        return FAIL(error, "the engine has lost the fleet's log; " SEED_ADVICE);
    return state->condition != LOG_RESERVED ||
           FAIL(error, "the fleet is waiting to be seeded; " SEED_ADVICE);
}

/* An empty engine is marked, so that a node which knows nothing does not take it for a new one. */
static bool stay_out(struct follower *follower, const struct log_state *state, struct error *error)
{
    detach(follower);
    if (state->condition != LOG_ABSENT || engine_log_reserve(follower->connection, error))
        follower->connection->is_open = false;
    return false;
}

/* The engine may have lost a fleet a moment ago. Its nodes are given the time to claim the repair,
 * and their leases the time to lapse. */
static bool may_create_fleet(struct follower *follower, const struct log_state *state)
{
    if (follower->absent_ms == 0)
        follower->absent_ms = clock_steady_ms();
    return state->repairer == 0 && clock_steady_ms() - follower->absent_ms > LEASE_LAPSE_MS;
}

static bool create_fleet(struct follower *follower, struct error *error)
{
    uint64_t default_seed = 0;
    if (!parse_u64(bytes_of(follower->health->settings->hash_seed), &default_seed))
        default_seed = random_u64();
    log_message(LOG_NOTICE, "the engine holds no fleet named %s; founding it",
                follower->health->settings->fleet_name);
    return engine_log_create(follower->connection, default_seed, error);
}

static void log_why_restoring(const struct follower *follower, const struct log_state *state,
                              uint64_t position)
{
    if (state->fleet_id != follower->health->fleet_id)
        log_message(LOG_WARNING, "the fleet has been seeded anew; reloading");
    else if (position < state->first)
        log_message(LOG_WARNING, "the log was trimmed past entry %" PRIu64 "; reloading", position);
    else
        log_message(LOG_WARNING, "entry %" PRIu64 " is no longer in the log; reloading", position);
}

/* Restores are spaced out until one has led to a ready node, or a log that cannot be applied would
 * have every node fetch the checkpoint without end. */
static bool restore(struct follower *follower, const struct log_state *state, struct error *error)
{
    struct engine_connection *const connection = follower->connection;
    struct health *const health = follower->health;
    if (clock_steady_ms() < follower->next_restore_ms)
        return true; /* A later inspection will come back to it. */
    if (!health_give_up_lease(health, connection, error))
        return false;
    if (state->base.position < state->first)
        return ENGINE_FAIL(
            connection, error, STATUS_DECLINED,
            "the log has been trimmed past the checkpoint; send SAVE to a node that is ready");

    const bool restored = checkpoint_restore(follower->applier, connection, state, error);
    if (restored || !status_is_io(error->status))
        follower->next_restore_ms = clock_steady_ms() + fleet_timeout_ms(health->settings);
    if (!restored)
        return FAIL_WHILE(error, "loading its checkpoint");
    health_set_fleet(health, state->fleet_id);
    follower->n_restores++;
    log_message(LOG_NOTICE, "loaded the fleet as of entry %" PRIu64 " of %" PRIu64,
                state->base.position, state->head.position);
    return true;
}

/* Confirming */

/* A node renews its lease only if it reached its last goal soon, and has not failed since. One that
 * has fallen behind gives the lease up, so that writers need not wait for it. */
static bool set_goal(struct follower *follower, struct goal goal, struct error *error)
{
    struct health *const health = follower->health;
    struct engine_connection *const connection = follower->connection;
    const bool is_pending =
        follower->goal.position != 0 && follower->goal.position <= goal.position;
    const bool is_late = is_pending && goal.moment_ms - follower->goal.moment_ms > LEASE_MS / 2;
    if (!fleet_uses_leases(health->settings) || is_late) {
        if (!health_give_up_lease(health, connection, error))
            return false;
    } else if (!is_pending && follower->keeps_up) {
        health->is_reader = true;
        follower->reported = applier_last(follower->applier).position;
        goal = (struct goal){.moment_ms = clock_steady_ms(), .is_renewal = true};
        const struct term_position applied = {timeline_last_term(&follower->engine_timeline),
                                              follower->reported};
        if (!lease_renew(connection, (struct renewal){health->node_id, ++health->n_renewals},
                         applied, &goal.position, error))
            return false;
    }
    if (!is_pending)
        follower->goal = goal;
    return true;
}

/* A node is never surer of its position than the Sentinels are of its master. */
static void confirm(const struct follower *follower, uint64_t moment_ms, bool renewed)
{
    health_confirm(follower->health, min_u64(moment_ms, engine_agreed_ms(follower->connection)),
                   renewed);
}

static void note_progress(struct follower *follower, uint64_t position)
{
    follower->position = position;
    follower->head = max_u64(follower->head, position);
    const struct goal goal = follower->goal;
    if (goal.position == 0 || position < goal.position)
        return;
    follower->goal.position = 0;
    follower->keeps_up = clock_steady_ms() - goal.moment_ms <= LEASE_MS / 2;
    follower->next_restore_ms = 0;
    health_set_problem(follower->health, ACTIVITY_READING, NULL);
    confirm(follower, goal.moment_ms, goal.is_renewal);
}

/* Whether the node has caught up without renewing a lease, and so should ask without delay. */
static bool lacks_lease(const struct follower *follower)
{
    return fleet_uses_leases(follower->health->settings) && follower->goal.position == 0 &&
           !(follower->health->is_reader && follower->goal.is_renewal);
}

/* An engine that has lost the fleet's upgrade is told of it again. */
static bool share_upgrade(struct follower *follower, const struct log_state *state,
                          struct error *error)
{
    struct health *const health = follower->health;
    if (state->is_upgraded)
        health->upgraded_fleet_id = state->fleet_id;
    return state->is_upgraded || health->upgraded_fleet_id != state->fleet_id ||
           engine_log_upgrade(follower->connection, state->fleet_id, &(bool){false}, error);
}

/* Compares the engine's log with what this node has applied, and repairs, joins or restores as need
 * be. Sets next_inspection_ms if the node may read on, and *must_wait if it is to rest first. */
static bool inspect(struct follower *follower, bool *must_wait, struct error *error)
{
    struct health *const health = follower->health;
    const struct entry_id last = applier_last(follower->applier);
    const uint64_t asked_ms = clock_steady_ms();
    struct log_state state;
    follower->next_inspection_ms = 0;
    if (!repair_inspect(&follower->repair, &state, error))
        return false;
    const enum remedy remedy =
        follower->holds_own_data ? REMEDY_NONE : repair_choose(&follower->repair, &state);
    *must_wait = remedy != REMEDY_NONE || !state.is_open;
    if (*must_wait) {
        follower->goal = (struct goal){0};
        follower->keeps_up = follower->keeps_up && remedy == REMEDY_NONE;
    }
    if (remedy != REMEDY_NONE)
        return repair_step(&follower->repair, remedy, &state, error);
    if (!may_join(follower, &state, error))
        return stay_out(follower, &state, error);
    if (state.condition == LOG_ABSENT) {
        *must_wait = !may_create_fleet(follower, &state);
        return *must_wait || create_fleet(follower, error);
    }
    follower->absent_ms = 0;
    if (!repair_finish(&follower->repair, &state, error))
        return false;
    if (!state.is_open) {
        health_set_problem(health, ACTIVITY_READING, NULL); /* Writes wait for it to open. */
        return true;
    }

    follower->head = state.head.position;
    if (last.position == 0 || state.token_found != last.token) {
        detach(follower);
        if (last.position != 0)
            log_why_restoring(follower, &state, last.position);
        applier_set_last(follower->applier, (struct entry_id){0});
        *must_wait = clock_steady_ms() < follower->next_restore_ms;
        return restore(follower, &state, error);
    }
    if (!share_upgrade(follower, &state, error))
        return false;
    follower->engine_timeline = state.timeline;
    const struct term_position acknowledged = {timeline_last_term(&state.timeline),
                                               state.acknowledged};
    if (acknowledged.position != 0)
        health_note_acknowledged(health, acknowledged);
    proposals_set_term(follower->applier->proposals, acknowledged.term);
    health_attach(health);
    follower->next_inspection_ms =
        asked_ms + min_u64(fleet_heartbeat_ms(health->settings),
                           fleet_uses_leases(health->settings) ? LEASE_RENEWAL_MS : UINT64_MAX);
    return set_goal(follower, (struct goal){state.head.position, asked_ms}, error);
}

/* Reading */

/* The first entry of a term that is new to this node, or of a repair, is not applied. The node
 * clears next_inspection_ms instead, so that it inspects the log first. */
static bool apply_entry(struct follower *follower, const struct log_entry *entry,
                        struct error *error)
{
    struct engine_connection *const connection = follower->connection;
    const struct entry_id last = applier_last(follower->applier);
    if (entry->previous_token != last.token) {
        detach(follower);
        return ENGINE_FAIL(connection, error, STATUS_CORRUPT,
                           "entry %" PRIu64 " of the log does not follow entry %" PRIu64,
                           entry->id.position, last.position);
    }
    const struct timeline *const timeline = &follower->engine_timeline;
    const enum batch_role role = batch_role(entry->batch);
    if (role == BATCH_REPAIR) {
        log_message(LOG_NOTICE, "another node has repaired the fleet; reloading");
        detach(follower);
        applier_set_last(follower->applier, (struct entry_id){0});
    }
    if (role == BATCH_REPAIR || (role == BATCH_NEW_TERM &&
                                 entry->id.position > timeline->terms[timeline->n_terms - 1].end)) {
        follower->next_inspection_ms = 0;
        return true;
    }
    if (applier_apply(follower->applier, entry, timeline_locate(timeline, entry->id.position).term,
                      connection, error)) {
        note_progress(follower, entry->id.position);
        return true;
    }
    if (connection->is_open || error->status == STATUS_MISSING)
        detach(follower);
    return connection->is_open && FAIL_WHILE(error, "applying entry %" PRIu64, entry->id.position);
}

/* The report of what the last page brought goes out with the request for the next. */
static bool read_page(struct follower *follower, uint64_t position, struct log_page *page,
                      struct error *error)
{
    struct engine_connection *const connection = follower->connection;
    const bool reports = follower->health->is_reader && follower->reported != position;
    if (reports)
        lease_begin_report(connection, follower->health->node_id, position);
    follower->reported = position;
    const uint64_t wait_ms =
        follower->next_inspection_ms - min_u64(clock_steady_ms(), follower->next_inspection_ms);
    engine_log_begin_read(connection, position, (unsigned)wait_ms);
    return (!reports || script_finish(connection, NULL, 0, error)) &&
           engine_log_finish_read(connection, page, error);
}

static bool read_entries(struct follower *follower, struct error *error)
{
    const uint64_t asked_ms = clock_steady_ms();
    struct log_page page = {0};
    bool ok = read_page(follower, follower->position, &page, error);
    for (size_t i = 0; ok && i < page.n_entries && follower->next_inspection_ms != 0; i++)
        ok = apply_entry(follower, &page.entries[i], error);
    freeReplyObject(page.reply);
    if (ok && follower->next_inspection_ms != 0 && page.n_entries > 0 &&
        page.n_entries < LOG_PAGE_SIZE)
        confirm(follower, asked_ms, false);
    return ok;
}

/* A node that is in the fleet goes on following an engine that could evict, and only stops writing
 * to it: its filters are good for as long as the log is. */
static bool step(struct follower *follower, bool *must_wait, struct error *error)
{
    struct engine_connection *const connection = follower->connection;
    const uint64_t server_id = connection->server_id;
    if (!(follower->health->is_attached ? engine_connect(connection, error)
                                        : engine_connect_to_write(connection, error)))
        return false;
    const bool is_due = clock_steady_ms() >= follower->next_inspection_ms ||
                        connection->server_id != server_id || lacks_lease(follower);
    if (is_due && !inspect(follower, must_wait, error))
        return false;
    if (follower->next_inspection_ms == 0)
        return true;
    note_progress(follower, applier_last(follower->applier).position);
    return lacks_lease(follower) || read_entries(follower, error);
}

/* A node that stops tells the engine, so that no write waits for its lease to lapse. */
static void leave(struct follower *follower)
{
    struct error error;
    pthread_mutex_lock(&follower->mutex);
    health_detach(follower->health);
    if (follower->health->is_reader &&
        !(engine_connect_last(follower->connection, &error) &&
          health_give_up_lease(follower->health, follower->connection, &error)))
        log_message(LOG_VERBOSE, "cannot give up the lease: %s", error.text);
    pthread_mutex_unlock(&follower->mutex);
}

void *follower_run(void *argument)
{
    struct follower *const follower = argument;
    struct engine *const engine = follower->connection->engine;
    budget_exempt(true);
    unsigned n_failures = 0;
    while (!engine->is_interrupted) {
        pthread_mutex_lock(&follower->mutex);
        struct error error;
        bool must_wait = false;
        n_failures = step(follower, &must_wait, &error) ? 0 : n_failures + 1;
        if (n_failures > 0) {
            follower->absent_ms = 0;
            follower->next_inspection_ms = 0;
            follower->goal = (struct goal){0};
            follower->keeps_up = false;
        }
        /* A connection that is cut once is simply made again. */
        if (n_failures > 1 || (n_failures == 1 && !status_is_io(error.status)))
            health_set_problem(follower->health, ACTIVITY_READING, &error);
        pthread_mutex_unlock(&follower->mutex);
        if (n_failures > 1 || must_wait)
            engine_rest(engine, n_failures > 1 ? fleet_heartbeat_ms(engine->settings) / 2
                                               : WAITING_INTERVAL_MS);
    }
    leave(follower);
    return NULL;
}

/* XREAD skips trimmed entries silently, and after a failover gives out entries of a
 * history that is not the one this node applied. Two checks catch both: each entry must name the
 * token of the one before it, and at every heartbeat the entry last applied must still be in the
 * log. */
#include "server/fleet/follower.h"

#include <inttypes.h>

#include "server/fleet/checkpoint.h"
#include "server/fleet/marker.h"
#include "server/fleet/timing.h"
#include "server/util/clock.h"
#include "server/util/log.h"
#include "server/util/numbers.h"

#define SEED_ADVICE "send FLEET.SEED to a node that has the filters, or FLEET.SEED EMPTY to any"

static void detach(struct follower *follower)
{
    health_detach(follower->health);
    proposals_abandon(follower->applier->proposals);
    follower->goal = 0;
}

/* Fails if this node must not join what the engine holds, or found a fleet in an empty one. */
static bool may_join(const struct follower *follower, const struct log_state *state,
                     struct error *error)
{
    const uint64_t known_id = follower->health->fleet_id;
    if (follower->holds_own_data && state->condition == LOG_INTACT)
        return FAIL(error,
                    "dir holds filters of its own, and the fleet exists already; empty dir to "
                    "join it, or send FLEET.SEED REPLACE to put these in its last");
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

static bool create_fleet(struct follower *follower, struct error *error)
{
    uint64_t default_seed = 0;
    if (!parse_u64(bytes_of(follower->health->settings->hash_seed), &default_seed))
        default_seed = random_u64();
    log_message(LOG_NOTICE, "the engine holds no fleet named %s; founding it",
                follower->health->settings->fleet_name);
    return engine_log_create(follower->connection, default_seed, error);
}

static void log_why_restoring(struct follower *follower, const struct log_state *state,
                              struct entry_id last)
{
    if (state->fleet_id != follower->health->fleet_id) {
        log_message(LOG_WARNING, "the fleet has been seeded anew; reloading");
    } else if (state->token_found == 0 && last.position <= state->head) {
        log_message(LOG_WARNING, "the log was trimmed past entry %" PRIu64 "; reloading",
                    last.position);
    } else {
        follower->n_divergences++;
        log_message(LOG_ERROR,
                    "the engine has lost entry %" PRIu64 ", which this node had applied, and "
                    "perhaps some before it; reloading",
                    last.position);
    }
}

/* Restores are spaced out, or a log that cannot be applied would have every node fetch the
 * checkpoint without end. */
static bool restore(struct follower *follower, const struct log_state *state, struct error *error)
{
    struct engine_connection *const connection = follower->connection;
    struct health *const health = follower->health;
    if (clock_steady_ms() < follower->next_restore_ms)
        return true; /* A later inspection will come back to it. */
    struct log_state at_base;
    if (!engine_log_inspect(connection, state->base.position, &at_base, error))
        return false;
    if (at_base.token_found != state->base.token)
        return ENGINE_FAIL(
            connection, error, STATUS_DECLINED,
            "the log has been trimmed past the checkpoint; send SAVE to a node that is ready");

    const bool loaded =
        checkpoint_restore(follower->applier, connection, state, &follower->is_whole, error);
    if (loaded || !status_is_io(error->status))
        follower->next_restore_ms = clock_steady_ms() + fleet_timeout_ms(health->settings);
    if (!loaded)
        return FAIL_WHILE(error, "loading its checkpoint");
    if (health->fleet_id != state->fleet_id)
        marker_write(health->settings, state->fleet_id);
    health->fleet_id = state->fleet_id;
    follower->n_restores++;
    log_message(LOG_NOTICE, "loaded the fleet as of entry %" PRIu64 " of %" PRIu64,
                state->base.position, state->head);
    return true;
}

/* Sets next_inspection_ms if it finds the node's last entry in the log. */
static bool inspect(struct follower *follower, struct error *error)
{
    struct health *const health = follower->health;
    const struct entry_id last = applier_last(follower->applier);
    const uint64_t asked_ms = clock_steady_ms();
    struct log_state state;
    follower->next_inspection_ms = 0;
    if (!engine_log_inspect(follower->connection, last.position, &state, error))
        return false;
    if (!may_join(follower, &state, error))
        return stay_out(follower, &state, error);
    if (state.condition == LOG_ABSENT)
        return create_fleet(follower, error);

    follower->head = state.head;
    if (last.position == 0 || state.token_found != last.token) {
        detach(follower);
        if (last.position != 0)
            log_why_restoring(follower, &state, last);
        applier_set_last(follower->applier, (struct entry_id){0});
        return restore(follower, &state, error);
    }
    health_attach(health);
    follower->next_inspection_ms = asked_ms + fleet_heartbeat_ms(health->settings);
    if (follower->goal == 0 || state.head < follower->goal) {
        follower->goal = state.head;
        follower->goal_ms = asked_ms;
    }
    return true;
}

static void note_progress(struct follower *follower, uint64_t position)
{
    follower->position = position;
    follower->head = max_u64(follower->head, position);
    if (follower->goal != 0 && position >= follower->goal) {
        follower->goal = 0;
        health_set_problem(follower->health, ACTIVITY_READING, NULL);
        health_confirm(follower->health, follower->goal_ms);
    }
}

static bool apply_entry(struct follower *follower, const struct log_entry *entry,
                        struct error *error)
{
    struct engine_connection *const connection = follower->connection;
    if (applier_apply(follower->applier, entry, connection, error)) {
        note_progress(follower, entry->id.position);
        return true;
    }
    if (connection->is_open || error->status == STATUS_MISSING)
        detach(follower);
    return connection->is_open && FAIL_WHILE(error, "applying entry %" PRIu64, entry->id.position);
}

static bool read_entries(struct follower *follower, struct error *error)
{
    struct entry_id last = applier_last(follower->applier);
    note_progress(follower, last.position);
    const uint64_t asked_ms = clock_steady_ms();
    struct log_page page;
    bool ok = engine_log_read(follower->connection, last.position,
                              fleet_heartbeat_ms(follower->health->settings), &page, error);
    for (size_t i = 0; ok && i < page.n_entries; i++) {
        const struct log_entry *const entry = &page.entries[i];
        if (entry->previous_token == last.token) {
            ok = apply_entry(follower, entry, error);
        } else {
            detach(follower);
            ok = ENGINE_FAIL(follower->connection, error, STATUS_CORRUPT,
                             "entry %" PRIu64 " of the log does not follow entry %" PRIu64,
                             entry->id.position, last.position);
        }
        last = entry->id;
    }
    freeReplyObject(page.reply);
    if (ok && page.n_entries > 0 && page.n_entries < LOG_PAGE_SIZE)
        health_confirm(follower->health, asked_ms);
    return ok;
}

/* A node that is in the fleet goes on following an engine that could evict, and only stops writing
 * to it: its filters are good for as long as the log is. */
static bool step(struct follower *follower, struct error *error)
{
    bool ok = follower->health->is_attached ? engine_connect(follower->connection, error)
                                            : engine_connect_to_write(follower->connection, error);
    if (ok && clock_steady_ms() >= follower->next_inspection_ms)
        ok = inspect(follower, error);
    if (ok && follower->next_inspection_ms != 0)
        ok = read_entries(follower, error);
    if (!ok)
        follower->next_inspection_ms = 0;
    return ok;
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
        const bool ok = step(follower, &error);
        /* A connection that is cut once is simply made again. */
        n_failures = ok ? 0 : n_failures + 1;
        if (n_failures > 1 || (n_failures == 1 && !status_is_io(error.status)))
            health_set_problem(follower->health, ACTIVITY_READING, &error);
        const bool awaits_restore = applier_last(follower->applier).position == 0 &&
                                    clock_steady_ms() < follower->next_restore_ms;
        pthread_mutex_unlock(&follower->mutex);
        if (n_failures > 1 || awaits_restore)
            engine_rest(engine, fleet_heartbeat_ms(engine->settings) / 2);
    }
    return NULL;
}

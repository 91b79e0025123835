/* XREAD passes over trimmed entries without a word, and after a failover gives out entries of a
 * history that is not the one this node applied. Two checks catch both: each entry must name the
 * token of the one before it, and at every beat the entry last applied must still be in the log. */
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
    standing_detach(follower->standing);
    proposals_abandon(follower->mirror->proposals);
    follower->goal = 0;
}

/* Fails if this node must not join what the engine holds, or found a fleet in an empty one. */
static bool may_join(const struct follower *follower, const struct survey *survey,
                     struct error *error)
{
    const uint64_t known_id = follower->standing->fleet_id;
    if (follower->holds_own_data && survey->condition == LEDGER_SOUND)
        return FAIL(error,
                    "dir holds filters of its own, and the fleet exists already; empty dir to "
                    "join it, or send FLEET.SEED REPLACE to put these in its place");
    if (follower->holds_own_data)
        return FAIL(error,
                    "dir holds filters of its own; send FLEET.SEED to start the fleet from them");
    if (survey->condition == LEDGER_SOUND)
        return known_id == 0 || known_id == survey->fleet_id || survey->was_seeded ||
               FAIL(error,
                    "the engine has lost the fleet's log, and a newcomer has begun an empty one; "
                    "send FLEET.SEED REPLACE to a node that has the filters");
    if (known_id != 0 || survey->condition == LEDGER_BROKEN)
        return FAIL(error, "the engine has lost the fleet's log; " SEED_ADVICE);
    return survey->condition != LEDGER_RESERVED ||
           FAIL(error, "the fleet is waiting to be seeded; " SEED_ADVICE);
}

/* An empty engine is marked, so that a node which knows nothing does not take it for a new one. */
static bool stand_aside(struct follower *follower, const struct survey *survey, struct error *error)
{
    detach(follower);
    if (survey->condition != LEDGER_EMPTY || ledger_reserve(follower->connection, error))
        follower->connection->is_open = false;
    return false;
}

static bool found_fleet(struct follower *follower, struct error *error)
{
    uint64_t default_seed = 0;
    if (!parse_u64(bytes_of(follower->standing->settings->hash_seed), &default_seed))
        default_seed = random_u64();
    log_message(LOG_NOTICE, "the engine holds no fleet named %s; founding it",
                follower->standing->settings->fleet_name);
    return ledger_found(follower->connection, default_seed, error);
}

static void tell_why_displaced(struct follower *follower, const struct survey *survey,
                               struct place place)
{
    if (survey->fleet_id != follower->standing->fleet_id) {
        log_message(LOG_WARNING, "the fleet has been seeded anew; reloading");
    } else if (survey->token_found == 0 && place.position <= survey->head) {
        log_message(LOG_WARNING, "the log was trimmed past entry %" PRIu64 "; reloading",
                    place.position);
    } else {
        follower->n_divergences++;
        log_message(LOG_ERROR,
                    "the engine has lost entry %" PRIu64 ", which this node had applied, and "
                    "perhaps some before it; reloading",
                    place.position);
    }
}

/* Loads are spaced out, or a log that cannot be applied would have every node fetch the checkpoint
 * without end. */
static bool reload(struct follower *follower, const struct survey *survey, struct error *error)
{
    struct engine_connection *const connection = follower->connection;
    struct standing *const standing = follower->standing;
    if (clock_steady_ms() < follower->next_load_ms)
        return true; /* A later survey will come back to it. */
    struct survey at_base;
    if (!ledger_survey(connection, survey->base.position, &at_base, error))
        return false;
    if (at_base.token_found != survey->base.token)
        return ENGINE_FAIL(
            connection, error, STATUS_DECLINED,
            "the log has been trimmed past the checkpoint; send SAVE to a node that is ready");

    const bool loaded =
        checkpoint_load(follower->mirror, connection, survey, &follower->is_whole, error);
    if (loaded || !status_is_io(error->status))
        follower->next_load_ms = clock_steady_ms() + fleet_patience_ms(standing->settings);
    if (!loaded)
        return FAIL_WHILE(error, "loading its checkpoint");
    if (standing->fleet_id != survey->fleet_id)
        marker_write(standing->settings, survey->fleet_id);
    standing->fleet_id = survey->fleet_id;
    follower->n_loads++;
    log_message(LOG_NOTICE, "loaded the fleet as of entry %" PRIu64 " of %" PRIu64,
                survey->base.position, survey->head);
    return true;
}

/* Sets next_survey_ms if it finds the node's place in the log. */
static bool take_survey(struct follower *follower, struct error *error)
{
    struct standing *const standing = follower->standing;
    const struct place place = mirror_place(follower->mirror);
    const uint64_t asked_ms = clock_steady_ms();
    struct survey survey;
    follower->next_survey_ms = 0;
    if (!ledger_survey(follower->connection, place.position, &survey, error))
        return false;
    if (!may_join(follower, &survey, error))
        return stand_aside(follower, &survey, error);
    if (survey.condition == LEDGER_EMPTY)
        return found_fleet(follower, error);

    follower->head = survey.head;
    if (place.position == 0 || survey.token_found != place.token) {
        detach(follower);
        if (place.position != 0)
            tell_why_displaced(follower, &survey, place);
        mirror_set_place(follower->mirror, (struct place){0});
        return reload(follower, &survey, error);
    }
    standing_attach(standing);
    follower->next_survey_ms = asked_ms + fleet_beat_ms(standing->settings);
    if (follower->goal == 0 || survey.head < follower->goal) {
        follower->goal = survey.head;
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
        standing_set_problem(follower->standing, ACTIVITY_READING, NULL);
        standing_confirm(follower->standing, follower->goal_ms);
    }
}

static bool apply_entry(struct follower *follower, const struct log_entry *entry,
                        struct error *error)
{
    struct engine_connection *const connection = follower->connection;
    if (mirror_apply(follower->mirror, entry, connection, error)) {
        note_progress(follower, entry->place.position);
        return true;
    }
    if (connection->is_open || error->status == STATUS_MISSING)
        detach(follower);
    return connection->is_open &&
           FAIL_WHILE(error, "applying entry %" PRIu64, entry->place.position);
}

static bool read_on(struct follower *follower, struct error *error)
{
    struct place place = mirror_place(follower->mirror);
    note_progress(follower, place.position);
    const uint64_t asked_ms = clock_steady_ms();
    struct log_page page;
    bool ok = ledger_read(follower->connection, place.position,
                          fleet_beat_ms(follower->standing->settings), &page, error);
    for (size_t i = 0; ok && i < page.n_entries; i++) {
        const struct log_entry *const entry = &page.entries[i];
        if (entry->previous_token == place.token) {
            ok = apply_entry(follower, entry, error);
        } else {
            detach(follower);
            ok = ENGINE_FAIL(follower->connection, error, STATUS_CORRUPT,
                             "entry %" PRIu64 " of the log does not follow entry %" PRIu64,
                             entry->place.position, place.position);
        }
        place = entry->place;
    }
    freeReplyObject(page.reply);
    if (ok && page.n_entries > 0 && page.n_entries < LEDGER_MAX_READ)
        standing_confirm(follower->standing, asked_ms);
    return ok;
}

/* A node that is in the fleet goes on following an engine that could evict, and only stops writing
 * to it: its filters are good for as long as the log is. */
static bool step(struct follower *follower, struct error *error)
{
    bool ok = follower->standing->is_attached
                  ? engine_connect(follower->connection, error)
                  : engine_connect_to_write(follower->connection, error);
    if (ok && clock_steady_ms() >= follower->next_survey_ms)
        ok = take_survey(follower, error);
    if (ok && follower->next_survey_ms != 0)
        ok = read_on(follower, error);
    if (!ok)
        follower->next_survey_ms = 0;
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
            standing_set_problem(follower->standing, ACTIVITY_READING, &error);
        const bool awaits_load = mirror_place(follower->mirror).position == 0 &&
                                 clock_steady_ms() < follower->next_load_ms;
        pthread_mutex_unlock(&follower->mutex);
        if (n_failures > 1 || awaits_load)
            engine_rest(engine, fleet_beat_ms(engine->settings) / 2);
    }
    return NULL;
}

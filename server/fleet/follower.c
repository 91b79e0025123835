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

/* Why this node must not join what the engine holds; NULL if it may, or if that is nothing. */
static const char *objection(const struct follower *follower, const struct survey *survey)
{
    const uint64_t known_id = follower->standing->fleet_id;
    if (follower->holds_own_data)
        return survey->condition == LEDGER_SOUND
                   ? "dir holds filters of its own, and the fleet exists already; empty dir to "
                     "join it, or send FLEET.SEED REPLACE to put these in its place"
                   : "dir holds filters of its own; send FLEET.SEED to start the fleet from them";
    if (survey->condition == LEDGER_SOUND)
        return known_id == 0 || known_id == survey->fleet_id || survey->was_seeded
                   ? NULL
                   : "the engine has lost the fleet's log, and a newcomer has begun an empty one; "
                     "send FLEET.SEED REPLACE to a node that has the filters";
    if (known_id != 0 || survey->condition == LEDGER_BROKEN)
        return "the engine has lost the fleet's log; " SEED_ADVICE;
    return survey->condition == LEDGER_RESERVED ? "the fleet is waiting to be seeded; " SEED_ADVICE
                                                : NULL;
}

/* An empty engine is marked, so that a node which knows nothing does not take it for a new one. */
static enum status stand_aside(struct follower *follower, const struct survey *survey,
                               const char *reason)
{
    detach(follower);
    const enum status status =
        survey->condition == LEDGER_EMPTY ? ledger_reserve(follower->connection) : STATUS_OK;
    return status != STATUS_OK ? status
                               : engine_fail(follower->connection, STATUS_DECLINED, "%s", reason);
}

static enum status found_fleet(struct follower *follower)
{
    uint64_t default_seed = 0;
    if (!parse_u64(bytes_of(follower->standing->settings->hash_seed), &default_seed))
        default_seed = random_u64();
    log_message(LOG_NOTICE, "the engine holds no fleet named %s; founding it",
                follower->standing->settings->fleet_name);
    return ledger_found(follower->connection, default_seed);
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
static enum status reload(struct follower *follower, const struct survey *survey)
{
    struct engine_connection *const connection = follower->connection;
    struct standing *const standing = follower->standing;
    if (clock_steady_ms() < follower->next_load_ms)
        return STATUS_OK; /* A later survey will come back to it. */
    struct survey at_base;
    enum status status = ledger_survey(connection, survey->base.position, &at_base);
    if (status == STATUS_OK && at_base.token_found != survey->base.token)
        status = engine_fail(connection, STATUS_DECLINED,
                             "the log has been trimmed past the checkpoint; send SAVE to a node "
                             "that is ready");
    if (status != STATUS_OK)
        return status;

    status = checkpoint_load(follower->mirror, connection, survey, &follower->is_whole);
    if (status != STATUS_IO)
        follower->next_load_ms = clock_steady_ms() + fleet_patience_ms(standing->settings);
    if (status != STATUS_OK) {
        problem_set(&connection->problem, "loading its checkpoint: %s", connection->problem.text);
        return status;
    }
    if (standing->fleet_id != survey->fleet_id)
        marker_write(standing->settings, survey->fleet_id);
    standing->fleet_id = survey->fleet_id;
    follower->n_loads++;
    log_message(LOG_NOTICE, "loaded the fleet as of entry %" PRIu64 " of %" PRIu64,
                survey->base.position, survey->head);
    return STATUS_OK;
}

/* Sets next_survey_ms if it finds the node's place in the log. */
static enum status take_survey(struct follower *follower)
{
    struct standing *const standing = follower->standing;
    const struct place place = mirror_place(follower->mirror);
    const uint64_t asked_ms = clock_steady_ms();
    struct survey survey;
    follower->next_survey_ms = 0;
    const enum status status = ledger_survey(follower->connection, place.position, &survey);
    if (status != STATUS_OK)
        return status;
    const char *const reason = objection(follower, &survey);
    if (reason != NULL)
        return stand_aside(follower, &survey, reason);
    if (survey.condition == LEDGER_EMPTY)
        return found_fleet(follower);

    follower->head = survey.head;
    if (place.position == 0 || survey.token_found != place.token) {
        detach(follower);
        if (place.position != 0)
            tell_why_displaced(follower, &survey, place);
        mirror_set_place(follower->mirror, (struct place){0});
        return reload(follower, &survey);
    }
    standing_attach(standing);
    follower->next_survey_ms = asked_ms + fleet_beat_ms(standing->settings);
    if (follower->goal == 0 || survey.head < follower->goal) {
        follower->goal = survey.head;
        follower->goal_ms = asked_ms;
    }
    return STATUS_OK;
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

static enum status apply_entry(struct follower *follower, const struct log_entry *entry)
{
    struct engine_connection *const connection = follower->connection;
    const enum status status = mirror_apply(follower->mirror, entry, connection);
    if (status == STATUS_OK) {
        note_progress(follower, entry->place.position);
        return STATUS_OK;
    }
    if (connection->is_open || status == STATUS_MISSING)
        detach(follower);
    if (connection->is_open)
        engine_fail(connection, status, "applying entry %" PRIu64 ": %s", entry->place.position,
                    status_text(status));
    return status;
}

static enum status read_on(struct follower *follower)
{
    struct place place = mirror_place(follower->mirror);
    note_progress(follower, place.position);
    const uint64_t asked_ms = clock_steady_ms();
    struct log_page page;
    enum status status = ledger_read(follower->connection, place.position,
                                     fleet_beat_ms(follower->standing->settings), &page);
    for (size_t i = 0; status == STATUS_OK && i < page.n_entries; i++) {
        const struct log_entry *const entry = &page.entries[i];
        if (entry->previous_token == place.token) {
            status = apply_entry(follower, entry);
        } else {
            detach(follower);
            status = engine_fail(follower->connection, STATUS_CORRUPT,
                                 "entry %" PRIu64 " of the log does not follow entry %" PRIu64,
                                 entry->place.position, place.position);
        }
        place = entry->place;
    }
    freeReplyObject(page.reply);
    if (status == STATUS_OK && page.n_entries > 0 && page.n_entries < LEDGER_MAX_READ)
        standing_confirm(follower->standing, asked_ms);
    return status;
}

/* A node that is in the fleet goes on following an engine that could evict, and only stops writing
 * to it: its filters are good for as long as the log is. */
static enum status step(struct follower *follower)
{
    enum status status = follower->standing->is_attached
                             ? engine_connect(follower->connection)
                             : engine_connect_to_write(follower->connection);
    if (status == STATUS_OK && clock_steady_ms() >= follower->next_survey_ms)
        status = take_survey(follower);
    if (status == STATUS_OK && follower->next_survey_ms != 0)
        status = read_on(follower);
    if (status != STATUS_OK)
        follower->next_survey_ms = 0;
    return status;
}

void *follower_run(void *argument)
{
    struct follower *const follower = argument;
    struct engine *const engine = follower->connection->engine;
    budget_exempt(true);
    unsigned n_failures = 0;
    while (!engine->is_interrupted) {
        pthread_mutex_lock(&follower->mutex);
        const enum status status = step(follower);
        /* A connection that is cut once is simply made again. */
        n_failures = status == STATUS_OK ? 0 : n_failures + 1;
        if (n_failures > 1 || (n_failures == 1 && status != STATUS_IO))
            standing_set_problem(follower->standing, ACTIVITY_READING,
                                 &follower->connection->problem);
        const bool awaits_load = mirror_place(follower->mirror).position == 0 &&
                                 clock_steady_ms() < follower->next_load_ms;
        pthread_mutex_unlock(&follower->mutex);
        if (n_failures > 1 || awaits_load)
            engine_rest(engine, fleet_beat_ms(engine->settings) / 2);
    }
    return NULL;
}

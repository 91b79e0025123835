/* Starting a fleet from one node's filters. The follower is held between two steps meanwhile, and
 * since the node takes no writes, nothing changes them. */
#include <inttypes.h>

#include "server/fleet/checkpoint.h"
#include "server/fleet/fleet.h"
#include "server/fleet/state.h"
#include "server/util/log.h"

static bool require_detached(const struct fleet *fleet, struct error *error)
{
    return !fleet->health.is_attached ||
           FAIL(error, "this node is in its fleet, which needs no seeding");
}

/* The new timeline holds the old fleet's terms as superseded, so that no node brings them back. */
static bool make_timeline(struct engine_connection *connection, uint64_t fleet_id,
                          struct timeline *timeline, struct error *error)
{
    struct log_state state;
    if (!engine_log_inspect(connection, (struct entry_id){0}, (struct term_position){0}, &state,
                            error))
        return false;
    *timeline = state.timeline;
    timeline_supersede(timeline);
    timeline_begin_term(timeline, fleet_id, 0);
    timeline_add(timeline, (struct term_position){fleet_id, 1});
    return true;
}

static void adopt(struct fleet *fleet, struct seeding seeding, const struct timeline *timeline)
{
    const uint64_t fleet_id = timeline_last_term(timeline);
    health_set_fleet(&fleet->health, fleet_id);
    if (fleet->follower.holds_own_data)
        seeding.retire_files(fleet->settings->dir, fleet_id);
    fleet->follower.holds_own_data = false;
    applier_restart(&fleet->applier, (struct entry_id){1, fleet_id}, timeline);
}

static bool seed(struct fleet *fleet, struct seeding seeding, struct error *error)
{
    struct actor actor = {.keyspace = fleet->keyspace, .may_block = true};
    keyspace_enter(&actor);
    const uint64_t n_keys = keyspace_n_keys(&actor);
    keyspace_leave(&actor);
    if (n_keys > 0 && !fleet->applier.is_whole)
        return FAIL(error, "this node has only part of a checkpoint");
    if (seeding.empty && n_keys > 0)
        return FAIL(error, "this node has filters; leave out EMPTY to seed the fleet with them");
    if (!seeding.empty && n_keys == 0)
        return FAIL(error, "this node has no filters; say EMPTY to start an empty fleet");

    struct engine_connection *const connection = fleet->follower.connection;
    const uint64_t fleet_id = random_id();
    struct blob checkpoint = {0};
    uint64_t default_seed = 0;
    struct timeline timeline;
    if (!engine_connect_to_write(connection, error) ||
        !checkpoint_write_first(fleet->keyspace, connection, &checkpoint, &default_seed, error) ||
        !make_timeline(connection, fleet_id, &timeline, error) ||
        !engine_log_seed(connection, fleet_id, default_seed, checkpoint, seeding.replace, &timeline,
                         error))
        return false;
    adopt(fleet, seeding, &timeline);
    log_message(LOG_NOTICE, "seeded the fleet with %" PRIu64 " filters", n_keys);
    return true;
}

/* The first check spares a wait for the mutex, which an attached follower all but never lets go. */
bool fleet_seed(struct fleet *fleet, struct seeding seeding, struct error *error)
{
    if (!require_detached(fleet, error))
        return false;
    pthread_mutex_lock(&fleet->follower.mutex);
    const bool seeded = require_detached(fleet, error) && seed(fleet, seeding, error);
    pthread_mutex_unlock(&fleet->follower.mutex);
    return seeded;
}

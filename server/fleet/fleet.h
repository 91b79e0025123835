/* A node of a fleet: servers that hold the same filters by applying one log, which a Redis or
 * Valkey keeps for them. See docs/fleet.md.
 *
 *     fleet_propose -> proposals -> appender -> engine -> follower -> applier -> change_apply
 */
#ifndef SERVER_FLEET_FLEET_H
#define SERVER_FLEET_FLEET_H

#include "server/config/settings.h"
#include "server/keyspace/keyspace.h"
#include "server/util/report.h"

struct fleet;
struct loads;
struct proposal;

/* Makes the keyspace a fleet's, before any other thread uses it. The arguments must last until
 * fleet_stop. *out is NULL if there is no fleet-url. */
MUST_CHECK bool fleet_create(const struct settings *settings, struct keyspace *keyspace,
                             struct loads *loads, struct fleet **out, struct error *error);

/* Starts to follow the log, and waits until the node has joined or has failed to. Filters already
 * in the keyspace keep it out of the fleet until fleet_seed. */
MUST_CHECK bool fleet_start(struct fleet *fleet, struct error *error);

/* Then waits until the node is ready or interrupted, however long that is. */
MUST_CHECK bool fleet_join(struct fleet *fleet, struct error *error);

bool fleet_has_joined(const struct fleet *fleet);

/* The three steps of stopping. Each accepts NULL. */
void fleet_interrupt(struct fleet *fleet); /* Once the keyspace is stopping: ends every wait. */
void fleet_stop(struct fleet *fleet);      /* Once fleet_join has returned. */
void fleet_destroy(struct fleet *fleet);   /* Once no one commits. */

/* Starts a proposal on its way, and does not block. It is settled within about fleet-max-lag for
 * each round, or at once if the node takes no writes. */
void fleet_propose(struct fleet *fleet, struct proposal *proposal);

/* Waits until this node has applied every write that any node has acknowledged, for a command that
 * stores what it reads. As keyspace_commit, but it changes nothing. Accepts NULL. */
MUST_CHECK enum status fleet_catch_up(struct fleet *fleet, struct actor *actor);

/* The time of the last entry that this node has applied. */
uint64_t fleet_log_time_ms(const struct fleet *fleet);

/* Whether the fleet is known to have no node of release 1.0, so that an ordinary write may need
 * version 2 of the log. Such nodes leave no trace in the engine, so this holds only for a fleet
 * that a later release began, or after fleet_upgrade. */
bool fleet_is_upgraded(const struct fleet *fleet);

/* The next three block, so call them outside the gate. */

MUST_CHECK bool fleet_upgrade(struct fleet *fleet, struct error *error);

/* Makes this node the leader, and writes a checkpoint. */
MUST_CHECK bool fleet_checkpoint(struct fleet *fleet, struct error *error);

struct seeding {
    bool replace; /* A fleet that the engine holds. */
    bool empty;   /* The node has no filters, and that is meant. */
    /* Sets aside a lone server's files in `dir`, once their filters have become the fleet's. */
    void (*retire_files)(const char *dir, uint64_t fleet_id);
};

/* Starts the fleet anew from the filters of this node, which is out of it. */
MUST_CHECK bool fleet_seed(struct fleet *fleet, struct seeding seeding, struct error *error);

void fleet_report(struct fleet *fleet, struct report *report); /* Accepts NULL. */

#endif

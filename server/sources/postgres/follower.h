/* Keeps one filter in step with a column of a PostgreSQL table. See docs/postgres.md.
 *
 * Each attempt checks that the table is fit, creates a slot, and loads the column from the slot's
 * snapshot. Three threads then share the work: one applies the stream, one runs fences, and the
 * first reloads the filter when that is due. Any failure ends all three, leaves the filter
 * answering "maybe", and is followed by a new attempt from the start. Nothing is ever resumed. */
#ifndef SERVER_SOURCES_POSTGRES_FOLLOWER_H
#define SERVER_SOURCES_POSTGRES_FOLLOWER_H

#include "server/sources/postgres/pacing.h"
#include "server/sources/source.h"

struct follower;

/* The follower becomes the only writer of `freshness`. NULL if it cannot be started. */
struct follower *follower_start(struct filter_source *source, struct freshness *freshness,
                                struct pacing *pacing);

/* Waits for a build in progress, unless the keyspace is stopping. Accepts NULL. */
void follower_stop(struct follower *follower);

/* How many attempts in a row have failed. Any thread may ask. */
unsigned follower_n_failures(const struct follower *follower);

/* Whether the table could be followed. It changes nothing in the database. */
MUST_CHECK bool follower_check(const struct follow_options *options, struct error *error);

#endif

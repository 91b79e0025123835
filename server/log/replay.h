/* The one loop that turns runs of records back into changes and applies them: for the journal, for
 * a checkpoint's tail and for the fleet's log. Nothing else changes the keyspace meanwhile. */
#ifndef SERVER_LOG_REPLAY_H
#define SERVER_LOG_REPLAY_H

#include "server/keyspace/keyspace.h"
#include "server/log/record.h"

/* A carrier embeds one, sets the first two members, and ends with replay_finish. */
struct replayer {
    struct actor actor; /* It may block. The carrier enters the gate for each run. */
    /* Sets change->filter, and change->kept if there are kept hashes, from change->attachment. It
     * is called outside the gate, and the replayer releases both even if it fails. */
    enum status (*fetch)(struct replayer *replayer, struct change *change);

    uint64_t n_records;
    struct record_reader reader;
    size_t work; /* Done in the present pause, counted in items. */
    struct effect_batch batch;
};

/* What is done with each change of a run. A failure ends the run. */
typedef enum status replay_step(struct replayer *replayer, const struct change *change);

/* The step for changes that a subscriber recorded, each of which must succeed again. It pauses the
 * keyspace in short slices, and fails with STATUS_CANCELLED once the keyspace is stopping. Effects
 * may be applied as late as replay_finish. */
replay_step replay_recorded;

/* Decodes each record, fetches its attachment if it has one, and gives the change to `step`. Fails
 * as they do. The actor is inside the gate, and may yield. */
MUST_CHECK enum status replay_run(struct replayer *replayer, struct bytes run, replay_step *step);

/* Applies the waiting effects unless `status` is a failure, and frees the replayer's
 * memory. Returns the first failure. */
MUST_CHECK enum status replay_finish(struct replayer *replayer, enum status status);

#endif

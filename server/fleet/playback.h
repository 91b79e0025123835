/* Applying a run of changes from the log, at the log's time, as every other node does. */
#ifndef SERVER_FLEET_PLAYBACK_H
#define SERVER_FLEET_PLAYBACK_H

#include "server/keyspace/keyspace.h"
#include "server/log/record.h"

/* Zero it, start it on any number of runs in turn, and end with playback_fini. */
struct playback {
    struct record_reader reader;
    uint64_t time_ms;
    struct buffer outcomes; /* Of the last change. */
    /* Set once this node has fared otherwise than the rest will: its filters are then no longer the
     * fleet's. A change that fails everywhere, as on a key of the wrong type, is no such failure.
     */
    enum status failure;
};

void playback_start(struct playback *playback, struct bytes records, uint64_t time_ms);
void playback_fini(struct playback *playback);

/* False at the end, or after a failure. The change lasts until the next call. */
bool playback_next(struct playback *playback, struct change *change);

/* As change_apply, but it finds room for result->outcomes, which last until the next call. */
enum status playback_apply(struct playback *playback, struct actor *actor,
                           const struct change *change, struct change_result *result);

static inline bool change_brings_filter(const struct change *change)
{
    return change->type == CHANGE_PUT || change->type == CHANGE_PUBLISH;
}

#endif

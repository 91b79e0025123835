/* Adds the values that a slot streams to the filter, and says how far it has got. It never deletes:
 * another row may have the same value, and so may an add that a client has just made. */
#ifndef SERVER_SOURCES_POSTGRES_STREAM_H
#define SERVER_SOURCES_POSTGRES_STREAM_H

#include "server/sources/postgres/snapshot.h"

struct change_stream {
    struct filter_source *source;
    struct database *database;
    const struct table *table;
    const struct slot *slot;

    /* Any thread may read these. */
    struct progress applied;    /* The filter has the values of every commit up to this position. */
    _Atomic uint64_t n_added;   /* Values, with repeats. */
    _Atomic uint64_t n_removed; /* Deletes, and updates that may have replaced a value. */
};

/* Runs on the slot's connection until it fails or is halted, and says why it ended. */
void change_stream_run(struct change_stream *stream, struct error *error);

#endif

/* Where the latest loads of an Xor filter began. A filter that has marks remembers the overlay's
 * epochs from its first mark on, even after rebuilds, so that a load can keep the recent adds:
 * those since the previous load began, or those of the last RECENT_ADDS_MS if that is longer. */
#ifndef SERVER_KEYSPACE_LOAD_MARKS_H
#define SERVER_KEYSPACE_LOAD_MARKS_H

#include <stddef.h>
#include <stdint.h>

enum { RECENT_ADDS_MS = 10 * 60 * 1000, MAX_LOAD_MARKS = 8 };

struct load_mark {
    uint64_t epoch;
    uint64_t began_ms; /* On the wall clock. Both are 0 in the mark that starts the remembering. */
};

struct load_marks {
    struct load_mark list[MAX_LOAD_MARKS]; /* Oldest first. */
    size_t count;
};

/* Starts remembering all that the overlay holds, unless there are marks already. */
void load_marks_start(struct load_marks *marks);

/* The epoch from which a load that began at `began_ms` keeps the adds. */
uint64_t load_marks_recent_epoch(const struct load_marks *marks, uint64_t began_ms);

/* Drops the marks that no load needs if it begins at `began_ms` or later. */
void load_marks_prune(struct load_marks *marks, uint64_t began_ms);

/* If there is no room it replaces the newest, which only makes later loads keep more adds. */
void load_marks_append(struct load_marks *marks, struct load_mark mark);

#endif

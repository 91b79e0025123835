/* What this server remembers of the builds of each filter. None of it is logged or shared with a
 * fleet. A history hangs from the filter's entry, so that it follows a rename and goes with the
 * key. Call these inside the gate. */
#ifndef SERVER_LOADS_HISTORY_H
#define SERVER_LOADS_HISTORY_H

#include <pthread.h>

#include "server/keyspace/entry.h"
#include "server/util/error.h"

/* What decides when a table is next folded. The times are on the steady clock. */
struct fold_history {
    uint64_t generation; /* Of the table that the other fields describe. */
    uint64_t n_pending;
    uint64_t changed_ms; /* When the overlay was first seen to have that many entries. */
    uint64_t ended_ms;   /* When the last fold ended. */
    uint64_t cost_ms;    /* What the last fold cost. */
    uint64_t backoff_ms; /* 0 unless the last fold failed. */
};

struct history {
    struct fold_history folds;
    uint64_t last_build_ms;
    uint64_t last_build_attempts;
    char last_error[256];
    bool last_error_is_rebuilds;
};

/* Start with `mutex` and `budget` set, and the rest zero. */
struct histories {
    pthread_mutex_t mutex; /* Guards the rest and every history. No lock is taken under it. */
    struct budget *budget;
    struct history discarded; /* Takes the writes to a history that could not be allocated. */

    /* A key whose first load fails is left with no entry to hold the cause. */
    struct first_failure {
        uint64_t key_hash;
        struct error error; /* Its text is empty in a free slot. */
    } first_failures[64];
    size_t n_first_failures; /* Counts all there have been: the oldest is overwritten. */
};

/* A copy of the entry's history, which is all zero if nothing has been recorded. */
struct history history_read(struct histories *histories, const struct entry *entry);

/* Gives the history of an entry that has a load state, to be changed until history_unlock. */
struct history *history_lock(struct histories *histories, const struct entry *entry);
void history_unlock(struct histories *histories);

void history_note_open(struct histories *histories, struct bytes key);
void history_note_publish(struct histories *histories, const struct entry *entry, bool is_rebuild);
void history_note_failure(struct histories *histories, const struct entry *entry, bool is_rebuild,
                          const struct error *error);

/* Whether the last load of a key that has no filter failed lately, and if so why. */
bool history_first_failure(struct histories *histories, struct bytes key, struct error *cause);

#endif

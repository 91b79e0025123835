/* A writer and a checker on each of three nodes, which go on through any fault, and the record of
 * when each add was acknowledged and each check began. */
#ifndef TESTS_SERVER_FLEET_RECORDING_H
#define TESTS_SERVER_FLEET_RECORDING_H

#include "tests/server/fleet_sites.h"

struct recording;

struct recording_summary {
    uint64_t n_acknowledged;  /* Adds. */
    uint64_t n_answers;       /* To checks of items that a writer had begun to add. */
    uint64_t n_absent_denied; /* Times that an item which nobody adds was answered "no". */

    /* A check said "no", although it began after the item's add was acknowledged. */
    uint64_t n_false_denials;
    const char *first_false_denial; /* A description, or NULL. */
};

struct recording *recording_start(struct test_server nodes[N_SITES]);

/* Waits until each node in this set of sites has acknowledged some more adds, and denied some more
 * absent items, so that a fleet cannot pass by refusing everything. Returns false after 30 seconds.
 */
MUST_CHECK bool recording_await(struct recording *recording, unsigned sites);

struct recording_summary recording_summarize(struct recording *recording);

void recording_stop(struct recording *recording);

/* Once it has stopped: requires that the nodes are identical and hold every acknowledged add, that
 * each acknowledged delete was applied exactly once, and that no refused write was applied. */
void recording_expect_final_state(struct recording *recording);

void recording_destroy(struct recording *recording);

#endif

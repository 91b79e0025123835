/* The measured run: connections on one libuv loop, each with one pipeline in flight. */
#ifndef LOADTEST_LOAD_H
#define LOADTEST_LOAD_H

#include "loadtest/histogram.h"
#include "loadtest/workload.h"

enum { CONNECT_TIMEOUT_MS = 10000 };

struct results {
    struct tally tally;
    struct histogram latencies_ns; /* Of pipelines. */
    uint64_t n_unsent;             /* At a fixed rate: commands that were due, and still queued. */
    double seconds;
    double tester_cpu_seconds;
};

struct load;

/* Connects. On failure it returns NULL. It borrows both arguments until it is destroyed. */
MUST_CHECK struct load *load_create(struct workload *workload, struct error *error);
void load_destroy(struct load *load); /* Accepts NULL. */

/* Runs once, into zeroed results. */
MUST_CHECK bool load_run(struct load *load, struct results *results);

#endif

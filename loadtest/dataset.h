/* All that is asked of the server outside the measured run, through the blocking client. */
#ifndef LOADTEST_DATASET_H
#define LOADTEST_DATASET_H

#include "loadtest/workload.h"
#include "server/client/client.h"

/* Replaces the keys with new ones, filled unless the run is to do that. */
MUST_CHECK bool dataset_create(struct client *client, const struct workload *workload,
                               struct error *error);
MUST_CHECK bool dataset_delete(struct client *client, const struct options *options,
                               struct error *error);

/* Loads the workload's script, if it has one. */
MUST_CHECK bool dataset_load_script(struct client *client, const struct workload *workload,
                                    struct error *error);

/* Checks the items that the run added, or about a million spread over them, and tallies them. */
MUST_CHECK bool dataset_verify(struct client *client, const struct workload *workload,
                               struct tally *tally, struct error *error);

/* The CPU time that the server has used, from INFO; NAN if it does not say. */
MUST_CHECK bool server_cpu_seconds(struct client *client, double *seconds, struct error *error);

#endif

/* The thread that runs a loop, and drives its connections at the end of each turn. */
#ifndef SERVER_NET_LOOP_THREAD_H
#define SERVER_NET_LOOP_THREAD_H

#include "server/net/loop.h"

/* NULL if the thread could not be started. */
struct loop *loop_start(const struct services *services, struct stats_shard *stats,
                        struct stats_shard *worker_stats);
void loop_join(struct loop *loop);
void loop_destroy(struct loop *loop); /* Once joined. */

#endif

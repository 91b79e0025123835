/* Takes log lines to stderr without ever waiting for its reader. Any thread may call. */
#ifndef SERVER_UTIL_LOG_QUEUE_H
#define SERVER_UTIL_LOG_QUEUE_H

#include <stdint.h>

#include "lib/base.h"
#include "lib/bytes.h"

/* Until this is called, and if stderr is a regular file, each line is written by its caller.
 * Otherwise a thread writes the lines from a bounded queue, and the process gives it two seconds to
 * finish when it exits or crashes. Once the queue has been full and is empty again, that thread
 * calls `report_dropped`. Fails if the thread cannot be started. */
MUST_CHECK bool log_queue_start(void (*report_dropped)(uint64_t n_lines));

/* `line` ends with its only line feed. It is dropped if the queue is full. */
void log_queue_write(struct bytes line);

/* All the lines that did not fit in the queue, or that stderr refused. */
uint64_t log_queue_dropped_lines(void);

#endif

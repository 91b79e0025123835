/* The process's log: one line per message on stderr, as text or JSON. Any thread may call. */
#ifndef SERVER_UTIL_LOG_H
#define SERVER_UTIL_LOG_H

#include "lib/base.h"
#include "lib/bytes.h"

enum log_level { LOG_DEBUG, LOG_VERBOSE, LOG_NOTICE, LOG_WARNING, LOG_ERROR };
enum log_format { LOG_TEXT, LOG_JSON };

/* Both end with NULL. */
extern const char *const log_level_names[];
extern const char *const log_format_names[];

void log_configure(enum log_level level, enum log_format format);

/* From this call on, logging never waits for the reader of stderr: see log_queue.h. Call it once.
 * It fails if a thread cannot be started. */
MUST_CHECK bool log_start(void);

/* Whatever the message holds, it stays one line of valid text. */
PRINTF_LIKE(2) void log_message(enum log_level level, const char *format, ...);

/* A client's bytes in double quotes, escaped as redis-cli would show them, and cut if long. */
struct printable {
    char text[200];
};

struct printable printable(struct bytes bytes);

#endif

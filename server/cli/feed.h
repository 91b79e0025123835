/* The items that a subcommand reads: from a file, standard input, a command's output or the key
 * names of a Redis. Every failure but an interrupt has been complained of. */
#ifndef SERVER_CLI_FEED_H
#define SERVER_CLI_FEED_H

#include <sys/types.h>

#include "server/cli/redis_source.h"
#include "server/lists/list.h"

/* As the flags gave it. Exactly one of the first three is set. */
struct feed_options {
    const char *path; /* "-" is standard input. */
    const char *command;
    const char *from;
    const char *match, *strip; /* With `from`. */
    struct list_options list;  /* Without it. */
    bool allow_empty;
};

/* Set `options`, and zero the rest. */
struct feed {
    struct feed_options options;
    const char *label; /* Of its progress bar; NULL for none. */
    uint64_t n_items;  /* Given so far. */
    bool has_ended;

    struct url source;
    struct redis_source scan;
    redisReply *keys; /* The scan's latest page; NULL at its end. */
    size_t n_taken;   /* Of that page. */

    struct list_reader *reader;
    int fd;         /* The reader's. */
    uint64_t size;  /* Of a regular file, otherwise 0. */
    pid_t exporter; /* 0 unless the command is yet to be waited for. */
};

/* Checks the options, and touches nothing. After a failure the exit status is EXIT_USAGE. */
MUST_CHECK bool feed_check(struct feed *feed);

MUST_CHECK bool feed_open(struct feed *feed);
void feed_close(struct feed *feed); /* Whatever happened. Stops a command that still runs. */

/* Gives the next items, which last until the next call. It gives none only at the end of a source
 * that is known to be whole: well formed, not empty, and from a command that succeeded. */
MUST_CHECK bool feed_next(struct feed *feed, struct bytes items[FILTER_BATCH], size_t *n_items);

/* "Read 9 lines, skipped 2", to begin a closing line. */
struct feed_summary {
    char text[224];
};

struct feed_summary feed_summary(const struct feed *feed);

#endif

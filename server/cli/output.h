/* A file that appears whole or not at all: written under a temporary name beside its own, synced,
 * and renamed. SIGINT, SIGTERM and SIGHUP remove the temporary file. One may be open at a time.
 *
 * "-" is standard output. That, a device or a pipe is simply written to. */
#ifndef SERVER_CLI_OUTPUT_H
#define SERVER_CLI_OUTPUT_H

#include <stdio.h>

#include "lib/codec.h"

struct output {
    struct sink sink; /* Buffered. Complains when it fails, with STATUS_IO. */
    uint64_t size;    /* Written so far. */
    const char *name;
    FILE *file;
    char *target;    /* Where `name` leads, through symbolic links. */
    char *temporary; /* NULL when there is nothing to rename or remove. */
};

/* These complain when they fail. Call output_close whatever happened: without a commit, it leaves
 * any earlier file of that name as it was. */
MUST_CHECK bool output_open(struct output *output, const char *name);
MUST_CHECK bool output_commit(struct output *output);
void output_close(struct output *output);

#endif

/* The files that filters are loaded from. Opening one never waits, whatever the path names. */
#ifndef SERVER_LOADS_INPUT_FILE_H
#define SERVER_LOADS_INPUT_FILE_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/bytes.h"
#include "server/lists/list.h"
#include "server/util/error.h"

/* A regular file. A zeroed one is closed. */
struct input_file {
    FILE *stream;
    char *name; /* As the user gave it. */
    struct stat as_opened;
    struct list_options *list; /* How to read it if it is a list. The file owns this copy. */
};

MUST_CHECK bool input_file_open(const char *path, const struct list_options *list,
                                struct input_file *file, struct error *error);

/* Opens a client's path, which is absolute or relative to `dir`. Every link in it is followed, and
 * the file must then lie inside `dir`. A failure tells nothing of what lies outside. */
MUST_CHECK bool input_file_open_inside(const char *dir, struct bytes path,
                                       const struct list_options *list, struct input_file *file,
                                       struct error *error);

void input_file_close(struct input_file *file); /* Accepts a closed file. */

/* Fails if the file has been written to since it was opened, so that what was read may be a part of
 * it, or of two versions. */
MUST_CHECK bool input_file_check_unchanged(const struct input_file *file, struct error *error);

/* Whether both describe the same file, with no write between them. */
bool input_file_same_version(const struct stat *a, const struct stat *b);

#endif

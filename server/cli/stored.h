/* A filter file, read into memory. */
#ifndef SERVER_CLI_STORED_H
#define SERVER_CLI_STORED_H

#include "lib/filter.h"

/* Verifies all of it. Returns NULL after complaining; otherwise the caller releases the filter. */
struct filter *stored_filter_read(const char *path);

#endif

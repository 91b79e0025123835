/* Temporary files for Criterion tests. Each call fails the test if it cannot do its job. */
#ifndef TESTS_SUPPORT_SCRATCH_H
#define TESTS_SUPPORT_SCRATCH_H

#include "lib/base.h"
#include "lib/buffer.h"
#include "lib/bytes.h"

/* A directory of this test's own, removed with its contents when the test ends. */
const char *scratch_dir(void);

/* The strings that these three return last until the test ends. */
PRINTF_LIKE(1) const char *scratch_text(const char *format, ...);
const char *scratch_path(const char *name);
const char *scratch_write(const char *name, struct bytes contents); /* Returns the file's path. */

/* The data is followed by a NUL that `size` does not count. The caller calls buffer_fini. */
struct buffer file_contents(const char *path);

#endif

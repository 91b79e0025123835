/* The items of one command, copied out of a feed; and a temporary file of such batches. Every
 * failure but an interrupt has been complained of. */
#ifndef SERVER_CLI_BATCH_H
#define SERVER_CLI_BATCH_H

#include <stdio.h>

#include "lib/buffer.h"
#include "server/cli/feed.h"

enum { BATCH_MAX_ITEMS = 4096 };

/* A zeroed one is empty. Its owner calls buffer_fini on `text`. */
struct batch {
    size_t n_items;
    struct bytes items[BATCH_MAX_ITEMS];
    struct buffer text; /* The items, end to end. */
};

/* Replaces the items by the feed's next ones. It is left empty only when the feed has ended. */
MUST_CHECK bool batch_fill(struct batch *batch, struct feed *feed);

/* A file in TMPDIR that has no name, and so cannot be left behind; or NULL. The caller closes it.
 */
FILE *spill_create(void);
MUST_CHECK bool spill_write(FILE *spill, const struct batch *batch);
MUST_CHECK bool spill_rewind(FILE *spill);
MUST_CHECK bool spill_read(FILE *spill, struct batch *batch); /* One that was written. */

#endif

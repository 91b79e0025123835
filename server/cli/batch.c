#include "server/cli/batch.h"

#include <errno.h>

#include "server/cli/messages.h"
#include "server/util/files.h"

#define FULL_TEXT_SIZE MIB

/* Once the sizes are known and the text has stopped moving. */
static void point_at_text(struct batch *batch)
{
    const char *next = batch->text.size > 0 ? batch->text.data : "";
    for (size_t i = 0; i < batch->n_items; next += batch->items[i++].size)
        batch->items[i].data = next;
}

bool batch_fill(struct batch *batch, struct feed *feed)
{
    batch->n_items = batch->text.size = 0;
    while (!feed->has_ended && batch->n_items + FILTER_BATCH <= BATCH_MAX_ITEMS &&
           batch->text.size < FULL_TEXT_SIZE) {
        struct bytes *const items = batch->items + batch->n_items;
        size_t n_items;
        if (!feed_next(feed, items, &n_items))
            return false;
        for (size_t i = 0; i < n_items; i++)
            buffer_append(&batch->text, items[i].data, items[i].size);
        batch->n_items += n_items;
    }
    if (batch->text.failed)
        return COMPLAIN("%s", status_text(STATUS_NOMEM));
    point_at_text(batch);
    return true;
}

static bool fail_spill(enum status status)
{
    return COMPLAIN("cannot keep the items in %s (TMPDIR) until all are read: %s",
                    file_temporary_directory(), status_text(status));
}

FILE *spill_create(void)
{
    FILE *spill = NULL;
    const enum status status = file_open_temporary(&spill);
    if (status != STATUS_OK)
        fail_spill(status);
    return spill;
}

/* What precedes a batch's text in the file. No item is as long as 4 GB. */
struct sizes {
    uint32_t n_items;
    uint32_t of_item[BATCH_MAX_ITEMS];
};

bool spill_write(FILE *spill, const struct batch *batch)
{
    struct sizes sizes = {.n_items = (uint32_t)batch->n_items};
    for (size_t i = 0; i < batch->n_items; i++)
        sizes.of_item[i] = (uint32_t)batch->items[i].size;
    const size_t size = batch->text.size;
    return (fwrite(&sizes, sizeof sizes, 1, spill) == 1 &&
            (size == 0 || fwrite(batch->text.data, size, 1, spill) == 1)) ||
           fail_spill(status_of_errno(errno));
}

bool spill_rewind(FILE *spill)
{
    return (fflush(spill) == 0 && fseek(spill, 0, SEEK_SET) == 0) ||
           fail_spill(status_of_errno(errno));
}

bool spill_read(FILE *spill, struct batch *batch)
{
    struct sizes sizes;
    if (fread(&sizes, sizeof sizes, 1, spill) != 1)
        return fail_spill(status_of_errno(errno));
    size_t size = 0;
    batch->n_items = sizes.n_items;
    for (size_t i = 0; i < batch->n_items; i++)
        size += batch->items[i].size = sizes.of_item[i];
    batch->text.size = 0;
    if (!buffer_reserve(&batch->text, size))
        return COMPLAIN("%s", status_text(STATUS_NOMEM));
    if (size > 0 && fread(batch->text.data, size, 1, spill) != 1)
        return fail_spill(status_of_errno(errno));
    batch->text.size = size;
    point_at_text(batch);
    return true;
}

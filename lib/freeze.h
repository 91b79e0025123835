/* Encodes tables as they were at one moment, while they go on changing.
 *
 * The tables may be far too large to copy under their lock, or to hold twice. So the encoder copies
 * a few pages at a time, and a writer that is about to change a word ahead of it first puts the old
 * value aside. That costs memory in proportion to the words written meanwhile, and at worst, if the
 * sink never resumes, little more than the part not yet encoded. It is outside the budget: a full
 * server must still be able to save. Without memory the encoding fails, not the write. */
#ifndef LIB_FREEZE_H
#define LIB_FREEZE_H

#include <stdbool.h>
#include <stddef.h>

#include "lib/codec.h"
#include "lib/lock.h"

/* One encoding in progress. The tables' owner has a list of them, which is usually NULL. */
struct freeze {
    struct freeze *next;
    struct freeze **list;
    struct lock *lock; /* The owner's: guards the tables, the list and everything in it. */
    struct frozen_table *tables;
    size_t n_tables;
    bool failed;
};

/* With the lock held: joins the list, and then names each table. */
void freeze_begin(struct freeze *freeze, struct freeze **list, struct lock *lock, size_t n_tables);
void freeze_table(struct freeze *freeze, size_t index, const void *data, size_t size);

/* Without the lock: encodes each table, at most once, and then leaves the list. */
void freeze_encode(struct freeze *freeze, size_t index, struct encoder *encoder);
void freeze_end(struct freeze *freeze);

/* For writers, with the lock held. A freeze ignores tables that were added after it began. */

/* Call it before changing the aligned eight bytes that include `offset`. */
void freezes_save(struct freeze *list, size_t index, size_t offset);

/* Call it before freeing a table, which must be all zeros by then. */
void freezes_forget(struct freeze *list, size_t index);

#endif

/* The functions that carry out each type of change. Their caller has the keyspace to itself. */
#ifndef SERVER_KEYSPACE_APPLY_H
#define SERVER_KEYSPACE_APPLY_H

#include "server/keyspace/state.h"

struct change;
struct change_result;

/* As change_apply, for a caller that has the keyspace to itself. */
MUST_CHECK enum status apply_change(struct keyspace *keyspace, const struct change *change,
                                    struct change_result *result);

/* Looks up a key that is about to be created, changed or written to. See listing.h. */
struct entry *apply_find(const struct keyspace *keyspace, struct bytes key);

/* `entry` is what the change's key holds now, a placeholder included, or NULL. */
typedef enum status applier(struct keyspace *keyspace, const struct change *change,
                            struct entry *entry);

applier apply_create, apply_put, apply_delete, apply_rename, apply_expire, apply_clear, apply_flush,
    apply_tick;
applier apply_open, apply_close, apply_publish;
applier apply_suspect, apply_suspect_all, apply_accept_loss;

/* Swaps in a filter, taking over the caller's reference. If it turns and the old one did not, the
 * caller has called catalog_reserve. */
void apply_swap_filter(struct keyspace *keyspace, struct entry *entry, struct filter *filter);

/* Removes an entry and frees it. Accepts NULL. */
void apply_remove(struct keyspace *keyspace, struct entry *entry);

/* Swaps in a new generation of the entry's filter, with its kept hashes or NULL, and takes over the
 * caller's reference to the filter. Of the entry's open loads, only `survivors` go on. */
void apply_new_table(struct keyspace *keyspace, struct entry *entry, struct filter *filter,
                     struct spool *kept, const struct open_load *survivors, size_t n_survivors);

#endif

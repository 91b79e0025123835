/* What the files that apply changes share. Everything here runs in a pause. */
#ifndef SERVER_KEYSPACE_APPLY_H
#define SERVER_KEYSPACE_APPLY_H

#include "server/keyspace/keyspace.h"

/* As change_apply, for a caller that has the keyspace to itself. */
MUST_CHECK enum status apply_change(struct keyspace *keyspace, const struct change *change,
                                    struct change_result *result);

/* `entry` is what the change's key holds now, a placeholder included, or NULL. */
typedef enum status applier(struct keyspace *keyspace, const struct change *change,
                            struct entry *entry, struct change_result *result);

applier apply_create, apply_put, apply_delete, apply_rename, apply_expire, apply_clear, apply_flush,
    apply_tick;
applier apply_open, apply_close, apply_publish, apply_clear_xor;

/* Swaps in a filter, taking over the caller's reference. If it turns and the old one did not, the
 * caller has called catalog_reserve. */
void apply_swap_filter(struct keyspace *keyspace, struct entry *entry, struct filter *filter);

/* Removes an entry and disposes of it. Accepts NULL. */
void apply_remove(struct keyspace *keyspace, struct entry *entry);

/* The epoch that the oldest open load began with, or UINT64_MAX. */
uint64_t apply_oldest_epoch(const struct loads *loads);

#endif

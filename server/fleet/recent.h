/* Copies of the entries that this node applied last, to put back if the engine loses them. They
 * follow one another without a gap. Only the follower uses them. */
#ifndef SERVER_FLEET_RECENT_H
#define SERVER_FLEET_RECENT_H

#include "server/fleet/engine_log.h"
#include "server/util/list.h"

struct recent_entries {
    struct link entries; /* The oldest first. */
    size_t size;
};

void recent_init(struct recent_entries *recent);
void recent_clear(struct recent_entries *recent);

/* Adds the entry that follows the newest. Without the memory for it, it clears them all. */
void recent_add(struct recent_entries *recent, const struct log_entry *entry);

/* The entry that follows this one, or NULL. It lasts until the next add or clear. */
const struct log_entry *recent_after(const struct recent_entries *recent, struct entry_id id);
const struct log_entry *recent_next(const struct recent_entries *recent,
                                    const struct log_entry *entry);

#endif

/* Entries in order of due_ms: a binary heap in which each entry knows its place. */
#ifndef SERVER_KEYSPACE_DEADLINES_H
#define SERVER_KEYSPACE_DEADLINES_H

#include "lib/buffer.h"
#include "server/keyspace/entry.h"

struct deadlines {
    struct buffer heap; /* Of entry pointers. */
};

/* Makes room for one deadlines_add. */
MUST_CHECK bool deadlines_reserve(struct deadlines *deadlines);
void deadlines_add(struct deadlines *deadlines, struct entry *entry);
void deadlines_remove(struct deadlines *deadlines, const struct entry *entry);
struct entry *deadlines_first(const struct deadlines *deadlines); /* NULL if there is none. */

#endif

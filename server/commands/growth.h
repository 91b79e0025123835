/* Telling the operator of filters that were refused room to grow. A layer is allocated whole, so
 * that can happen while much of maxmemory is still free. */
#ifndef SERVER_COMMANDS_GROWTH_H
#define SERVER_COMMANDS_GROWTH_H

#include "server/commands/call.h"

/* Follows each write of items to `key`. It counts those that were refused because the filter could
 * not grow, and logs the refusal unless it has just logged another. The actor is inside. */
void growth_note_write(const struct call *call, struct bytes key, enum status status,
                       const uint8_t *outcomes, size_t n_items);

#endif

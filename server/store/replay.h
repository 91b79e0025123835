/* Applies the journal's runs to a keyspace that takes no other changes meanwhile. */
#ifndef SERVER_STORE_REPLAY_H
#define SERVER_STORE_REPLAY_H

#include <stdint.h>

#include "server/keyspace/keyspace.h"
#include "server/store/attachments.h"
#include "server/store/frames.h"

/* As frames_read with a visitor, and cancelled by the keyspace's `stopping`. It pauses the keyspace
 * for short slices only. A record that cannot follow from those before it is STATUS_CORRUPT. */
MUST_CHECK enum status replay_file(struct source *source, uint64_t number,
                                   struct keyspace *keyspace, struct attachment_codec *codec,
                                   uint64_t *n_records);

/* Commits a CHANGE_CLOSE for each open load, whose owners did not survive the restart. */
MUST_CHECK enum status replay_close_loads(struct keyspace *keyspace);

#endif

/* Loads that have a name, so that any connection can send them items over many commands.
 * Unless a call says otherwise, its actor is inside the gate before and after. */
#ifndef SERVER_LOADS_UPLOADS_H
#define SERVER_LOADS_UPLOADS_H

#include "server/loads/load.h"

enum { MAX_UPLOADS = 1024, MAX_UPLOAD_NAME_SIZE = 128 };

struct upload_id {
    struct bytes key;
    struct bytes name;
};

MUST_CHECK enum status uploads_begin(struct builds *builds, struct actor *actor,
                                     struct upload_id id, struct problem *problem);

/* Gives the number of items received so far. A failure adds nothing, or else ends the upload. It
 * does not block, and leaves the gate while it hashes. */
MUST_CHECK enum status uploads_append(struct builds *builds, struct actor *actor,
                                      struct upload_id id, const struct bytes *items,
                                      size_t n_items, uint64_t *n_received,
                                      struct problem *problem);

/* Ends the upload and gives its load, still open, to the caller: if it has received exactly
 * `n_items`. Otherwise it stays as it is. */
MUST_CHECK enum status uploads_take(struct builds *builds, const struct actor *actor,
                                    struct upload_id id, uint64_t n_items, struct load **out,
                                    struct problem *problem);

/* Returns whether it was open. The actor may block. */
bool uploads_abort(struct builds *builds, struct actor *actor, struct upload_id id);

/* Ends those that are cancelled or idle, and all once stopped. The actor is outside. */
void uploads_sweep(struct builds *builds, struct actor *actor);

#endif

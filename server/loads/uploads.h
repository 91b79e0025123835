/* Xor loads that have a name, so that any connection can send them items over many commands.
 * Each call's actor is inside the gate before and after. */
#ifndef SERVER_LOADS_UPLOADS_H
#define SERVER_LOADS_UPLOADS_H

#include "server/loads/load.h"

struct upload_id {
    struct bytes key;
    struct bytes name;
};

MUST_CHECK bool uploads_begin(struct loads *loads, struct actor *actor, struct upload_id id,
                              bool keeps_adds, struct error *error);

/* Gives the number of items received so far. A failure adds nothing, or else ends the upload. It
 * does not block, and leaves the gate while it hashes. */
MUST_CHECK bool uploads_append(struct loads *loads, struct actor *actor, struct upload_id id,
                               const struct bytes *items, size_t n_items, uint64_t *n_received,
                               struct error *error);

/* Hands the upload, still open, to the caller if it has received exactly `n_items`. Otherwise it
 * returns NULL, and the upload stays as it is. */
struct load *uploads_take(struct loads *loads, const struct actor *actor, struct upload_id id,
                          uint64_t n_items, struct error *error);

/* Returns whether it was open. With a `failure`, which may be NULL, the load counts as failed and
 * not as cancelled. The actor may block. */
bool uploads_abort(struct loads *loads, struct actor *actor, struct upload_id id,
                   const struct bytes *failure);

#endif

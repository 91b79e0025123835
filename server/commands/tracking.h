/* CLIENT TRACKING, for clients that cache replies.
 *
 * A cached "no" must never outlive an add, and the add may come through any connection or any node
 * of a fleet. So the server keeps no table of who has read what: it invalidates the keys of each
 * tracked read straight after the reply, and the client drops the reply as soon as it reads on. */
#ifndef SERVER_COMMANDS_TRACKING_H
#define SERVER_COMMANDS_TRACKING_H

#include "server/commands/call.h"

void tracking_command(const struct call *call);
void tracking_caching_command(const struct call *call);

/* These are only for a session whose tracking.is_active is set. */

/* Whether the next command is tracked, or the one after it may be. Neither may share a batch. */
bool tracking_concerns_next(const struct session *session);

/* Notes the keys of a command that has run, if it is a tracked read. The actor is inside the gate.
 */
void tracking_note(const struct call *call);

/* Follows each request that the client sent. Unless a block is open, it appends the invalidation of
 * the noted keys, which thus never falls inside the reply of EXEC or of a script. */
void tracking_conclude(struct session *session);

#endif

/* A blocking RESP2 client of Tamis, Redis or Valkey, for one thread at a time.
 *
 * An error reads "redis://host:port: cause", on one line, and has one of these statuses:
 *   STATUS_DECLINED   the server gave an error or an unexpected reply; the connection is still good
 *   STATUS_CANCELLED  client_interrupt; nothing is lost, and flushing or reading can be resumed
 *   anything else     the connection is closed, and calls fail alike until client_connect */
#ifndef SERVER_CLIENT_CLIENT_H
#define SERVER_CLIENT_CLIENT_H

#include <hiredis/hiredis.h>

#include "lib/bytes.h"
#include "server/client/url.h"

struct client;

MUST_CHECK struct client *client_create(void); /* NULL when out of memory or descriptors. */
void client_destroy(struct client *client);    /* Accepts NULL. */

/* Drops any earlier connection with all that was queued on it, connects, logs in and selects the
 * database. Any failure leaves it closed. Also sets the timeout. Looking up a host's name takes as
 * long as the resolver does, and cannot be interrupted. */
MUST_CHECK bool client_connect(struct client *client, const struct url *url, unsigned timeout_ms,
                               struct error *error);

/* How long a call may wait without a byte moving; 0 is for ever. */
void client_set_timeout(struct client *client, unsigned timeout_ms);

/* These queue a command, and copy it. Running out of memory fails the next flush. */
void client_append(struct client *client, const struct bytes *argv, size_t argc);
/* hiredis's format: words split at its spaces, with %s, %b (pointer, size_t) and printf's numbers.
 */
void client_appendf(struct client *client, const char *format, ...);
/* One command in pieces: exactly `argc` arguments must follow, in any number of calls. */
void client_begin(struct client *client, size_t argc);
void client_arguments(struct client *client, const struct bytes *arguments, size_t n_arguments);

/* Sends all that is queued. Replies that come meanwhile are kept, so no pipeline is too long. */
MUST_CHECK bool client_flush(struct client *client, struct error *error);

/* Flushes, and gives the next reply, which the caller passes to freeReplyObject. It declines an
 * error reply, and one that is not of this REDIS_REPLY_ type; *reply is then NULL. `reply` may be
 * NULL, to discard it. */
enum { CLIENT_ANY_REPLY = 0 };
MUST_CHECK bool client_expect(struct client *client, int type, redisReply **reply,
                              struct error *error);

/* client_expect of an integer. A failure leaves *value alone. */
MUST_CHECK bool client_expect_integer(struct client *client, long long *value, struct error *error);

/* client_appendf, then client_expect. */
MUST_CHECK bool client_call(struct client *client, int type, redisReply **reply,
                            struct error *error, const char *format, ...);

/* From any thread or signal handler: cancels the present wait, or else the next one. */
void client_interrupt(struct client *client);

/* The text of the latest reply, which begins with its code, if that was an error reply; else "". */
const char *client_refusal(const struct client *client);

/* Hands over the non-blocking socket of an idle connection without TLS, and leaves the client
 * closed. The caller closes it. */
int client_detach(struct client *client);

#endif

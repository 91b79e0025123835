/* The server's listeners and loops. One acceptor deals connections to the loops in turn, which
 * spreads them evenly; letting the kernel or the loops share them out does not. */
#ifndef SERVER_NET_NETWORK_H
#define SERVER_NET_NETWORK_H

#include <uv.h>

#include "server/commands/services.h"
#include "server/util/error.h"

struct network;

/* Binds the listeners, starts the loops, and accepts on `acceptor`, whose thread alone may call
 * network_stop. Sets services->needs_password. Even if it fails, *out may need to be stopped. */
MUST_CHECK bool network_start(uv_loop_t *acceptor, struct services *services, struct network **out,
                              struct error *error);

/* Reads the TLS certificates again, if there are any. */
void network_reload(struct network *network);

/* Closes the listeners, and waits until the loops have finished their replies. Accepts NULL. */
void network_stop(struct network *network);

/* After the acceptor's loop has run once more, and the recorder has stopped. Accepts NULL. */
void network_destroy(struct network *network);

#endif

/* A thread for short exchanges with unauthenticated peers: TLS handshakes and HTTP probes. However
 * many come and whatever they do, they cost one core and a bounded number of sockets, and never a
 * turn of the loops that serve clients. */
#ifndef SERVER_NET_HANDSHAKE_LOOP_H
#define SERVER_NET_HANDSHAKE_LOOP_H

#include "server/config/settings.h"
#include "server/net/sockets.h"

/* What a peer waits for next. */
enum peer_wait { PEER_READ, PEER_WRITE, PEER_WAKE, PEER_DONE };

/* A peer is kept for ten seconds at most, or client-stall-timeout if that is less. The functions
 * are called one at a time. */
struct handshake_protocol {
    const char *thread_name;
    size_t max_peers;  /* One more closes the oldest, so stalled peers cannot block others. */
    size_t state_size; /* Each peer has this much, zeroed on arrival. */

    /* Does what it can without blocking: first when the socket is readable, then as it asks. */
    enum peer_wait (*serve)(void *context, void *state, int fd);
    /* Is called for every peer, done or cut short, and takes over the socket. */
    void (*close_peer)(void *context, void *state, int fd);
};

struct handshake_loop;

/* Takes over the sockets. *out is set before the protocol is first called, and needs
 * handshake_loop_destroy even after a failure. */
MUST_CHECK bool handshake_loop_start(const struct handshake_protocol *protocol, void *context,
                                     const struct settings *settings, struct sockets sockets,
                                     struct handshake_loop **out, struct error *error);

/* Serves the peers that asked for PEER_WAKE. Any thread may call, until handshake_loop_destroy. */
void handshake_loop_wake(struct handshake_loop *loop);

/* Both accept NULL. No peer is served once either returns, and the second closes those left. */
void handshake_loop_stop(struct handshake_loop *loop);
void handshake_loop_destroy(struct handshake_loop *loop);

#endif

/* A thread for short dealings with peers that have proved nothing yet: TLS handshakes and HTTP
 * probes. However many come and whatever they do, they cost one core and a bounded number of
 * sockets, and never a turn of the loops that serve clients. */
#ifndef SERVER_NET_LOBBY_H
#define SERVER_NET_LOBBY_H

#include "server/config/settings.h"
#include "server/net/sockets.h"

/* What a visit needs next. */
enum visit { VISIT_READ, VISIT_WRITE, VISIT_WAKE, VISIT_OVER };

/* A visit lasts ten seconds at most, or client-stall-timeout if that is less. The functions are
 * called one at a time. */
struct lobby_host {
    const char *thread_name;
    size_t max_visitors; /* One more puts the oldest out, so that stalling locks no one out. */
    size_t state_size;   /* Each visitor has this much, zeroed on arrival. */

    /* Does what it can without blocking: first when the socket is readable, then as it asks. */
    enum visit (*serve)(void *context, void *state, int fd);
    /* Ends every visit, over or cut short, and takes over the socket. */
    void (*see_off)(void *context, void *state, int fd);
};

struct lobby;

/* Takes over the sockets. *out is set before the host is first called, and needs lobby_destroy
 * even after a failure. */
MUST_CHECK bool lobby_start(const struct lobby_host *host, void *context,
                            const struct settings *settings, struct sockets sockets,
                            struct lobby **out, struct problem *problem);

/* Serves those that asked for VISIT_WAKE. Any thread may call, until lobby_destroy. */
void lobby_wake(struct lobby *lobby);

/* Both accept NULL. */
void lobby_stop(struct lobby *lobby);    /* Nobody is served once it returns. */
void lobby_destroy(struct lobby *lobby); /* Stops it, and sees off whoever is left. */

#endif

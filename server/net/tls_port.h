/* The TLS port: its certificates, and the handshakes that turn its sockets into clients. Nothing
 * touches OpenSSL unless tls-port is set. */
#ifndef SERVER_NET_TLS_PORT_H
#define SERVER_NET_TLS_PORT_H

#include "server/commands/services.h"
#include "server/net/sockets.h"
#include "server/net/tls.h"

enum { TLS_MAX_HANDSHAKES = 1024 };

struct tls_port;

/* Whether the files that the settings name would do. True without a tls-port. */
MUST_CHECK bool tls_port_check(const struct settings *settings, struct error *error);

/* Is given a client's socket and session to own, on the port's own thread. */
typedef void tls_admitter(void *context, int fd, struct tls *tls);

/* Takes over the sockets. Even if it fails, *out may need to be stopped and destroyed. */
MUST_CHECK bool tls_port_start(const struct services *services, struct sockets sockets,
                               tls_admitter *admit, void *context, struct tls_port **out,
                               struct error *error);

/* Reads the files again, for handshakes to come, and logs how that went. */
void tls_port_reload(struct tls_port *port);

/* Both accept NULL. */
void tls_port_stop(struct tls_port *port);    /* No client is admitted once it returns. */
void tls_port_destroy(struct tls_port *port); /* After the last of its sessions. */

#endif

/* Where a server is, and how to be let in:
 *
 *   redis://[[user:]password@]host[:port][/db]
 *   rediss://[[user:]password@]host[:port][/db][?cacert=FILE&cert=FILE&key=FILE]
 *   unix://[[user:]password@]path[?db=N]
 *
 * An IPv6 address goes in brackets, and any part may hold percent-escapes. */
#ifndef SERVER_CLIENT_URL_H
#define SERVER_CLIENT_URL_H

#include <stdbool.h>
#include <stdint.h>

#include "server/util/error.h"

enum url_scheme { URL_TCP, URL_TLS, URL_UNIX };

enum { URL_REDIS_PORT = 6379, URL_TAMIS_PORT = 6390 };

/* A plain value, to copy and alter at will. A string that was not given is empty. */
struct url {
    enum url_scheme scheme;
    char host[256];
    uint16_t port;
    char path[108]; /* Of a Unix socket, which allows no more. */
    uint32_t db;
    bool names_db; /* It was given, even if as 0. */
    char user[256];
    char password[1024];
    char cacert[1024]; /* Without it, the system's authorities are trusted. */
    char cert[1024];
    char key[1024]; /* Without it, the key is in the certificate's file. */
    bool is_pinned; /* Trusts only the first certificate in `cacert`, whatever names it bears. */
};

/* The error never quotes the text, which may hold a password. */
MUST_CHECK bool url_parse(const char *text, uint16_t default_port, struct url *url,
                          struct error *error);

/* The URL without its password and files, for messages. */
struct url_label {
    char text[320];
};

struct url_label url_label(const struct url *url);

#endif

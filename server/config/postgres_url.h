/* Keeping the password of a PostgreSQL URL out of sight. libpq interprets the URL. */
#ifndef SERVER_CONFIG_POSTGRES_URL_H
#define SERVER_CONFIG_POSTGRES_URL_H

#include "server/util/error.h"

/* Refuses what is not a postgres:// URL, and one in which libpq would take part of the password
 * for a host, port or database and name it in a message. The error does not quote the URL. */
MUST_CHECK bool postgres_url_check(const char *url, struct error *error);

struct redacted_url {
    char text[256];
};

/* The user, hosts and database of a URL that has passed the check. Its parameters are left out,
 * since they too can hold passwords. */
struct redacted_url postgres_url_redact(const char *url);

#endif

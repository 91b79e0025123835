/* One connection to PostgreSQL. Every wait on it has a limit, and ends when its halt is raised.
 * One thread at a time uses it. After a failure it is good only for closing. */
#ifndef SERVER_SOURCES_POSTGRES_DATABASE_H
#define SERVER_SOURCES_POSTGRES_DATABASE_H

#include "lib/buffer.h"
#include "server/sources/postgres/halt.h"
#include "server/sources/postgres/libpq.h"

/* Start with {.url = ..., .halt = ...}. */
struct database {
    const char *url;
    const struct halt *halt;
    PGconn *connection;
    uint64_t patience_ns; /* How long the server may stay silent. */
    uint64_t heard_ns;    /* When the server last sent something, or was sent a query. */
    PGresult *result;     /* Of the last query. */
};

enum connection_kind { CONNECTION_ORDINARY, CONNECTION_REPLICATION };

/* It may block for a few seconds whatever the halt says. Close the database even if this fails. */
MUST_CHECK bool database_connect(struct database *database, enum connection_kind kind,
                                 struct error *error);
void database_close(struct database *database);

/* Runs statements to their end, or to the start of a COPY. A lock timeout is STATUS_EXPIRED. */
MUST_CHECK PRINTF_LIKE(3) bool database_run(struct database *database, struct error *error,
                                            const char *format, ...);

/* The same for one statement with parameters, which a replication connection does not take. */
MUST_CHECK bool database_run_with(struct database *database, const char *sql,
                                  const char *const *parameters, int n_parameters,
                                  struct error *error);

/* The last result. Its values last until the next query. A NULL or a missing row gives "". */
size_t database_n_rows(const struct database *database);
const char *database_value(const struct database *database, size_t row, int column);

/* For a caller that calls libpq itself. Give database_sent what a pq.send function returned. */
MUST_CHECK bool database_sent(struct database *database, int outcome, struct error *error);
MUST_CHECK bool database_finish(struct database *database, struct error *error);

/* Reads what the server has sent, after waiting for some until `until_ns` at most. */
MUST_CHECK bool database_read(struct database *database, uint64_t until_ns, struct error *error);

/* Sets the error to libpq's last one, and returns false. */
bool database_fail(const struct database *database, struct error *error);

/* These append text that libpq has quoted, and leave the buffer failed if it cannot. */
void database_quote_name(const struct database *database, const char *name, struct buffer *sql);
void database_quote_text(const struct database *database, const char *text, struct buffer *sql);

/* A position in the write-ahead log, from its text. It is UINT64_MAX, which no stream reaches, if
 * the text is not one. */
uint64_t parse_lsn(const char *text);

#endif

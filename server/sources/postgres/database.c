#include "server/sources/postgres/database.h"

#include <stdlib.h>

#include "server/util/clock.h"
#include "server/util/log.h"

enum { MIN_SERVER_VERSION = 150000, PATIENCE_S = 60 };

#define LOCK_NOT_AVAILABLE "55P03"

/* Whatever the role's own defaults are, these make values and names mean one thing, and make a
 * policy that would hide rows an error. */
static const char common_settings[] =
    "SET search_path = ''; SET row_security = off; SET bytea_output = hex; SET jit = off;"
    "SET standard_conforming_strings = on; SET default_transaction_isolation = 'read committed';"
    "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = '20s';";

/* A fence that writes must reach the disk, but need not wait for a standby. */
static const char ordinary_settings[] =
    "SET synchronous_commit = local; SET default_transaction_read_only = off;"
    "SET idle_session_timeout = 0";

/* A slot holds back the log, and a COPY holds a lock. So the server ends the session of a follower
 * that stalls: between commands, with a COPY unread, or in the stream. */
static const char replication_settings[] =
    "SET idle_session_timeout = '20s'; SET tcp_user_timeout = '20s';"
    "SET wal_sender_timeout = '20s'";

/* libpq's messages run over several indented lines. */
static bool fail_in_one_line(const char *message, enum status status, struct error *error)
{
    error_set(error, status, "%s", message);
    char *end = error->text;
    for (const char *at = error->text; *at != '\0'; at++) {
        if (*at != '\n' && *at != '\t')
            *end++ = *at;
        else if (*at == '\n' && at[1] != '\0')
            *end++ = ' ';
    }
    *end = '\0';
    return false;
}

bool database_fail(const struct database *database, struct error *error)
{
    return fail_in_one_line(pq.errorMessage(database->connection), STATUS_DECLINED, error);
}

static void log_notice(void *context, const char *message)
{
    (void)context;
    log_message(LOG_VERBOSE, "PostgreSQL says: %.*s", (int)strcspn(message, "\n"), message);
}

/* libpq's own complaint would quote the URL, password and all. */
static bool check_url(const char *url, struct error *error)
{
    PQconninfoOption *const options = pq.conninfoParse(url, NULL);
    if (options == NULL)
        return FAIL(error, "libpq cannot read the URL: check the names of its parameters, and "
                           "percent-encode any %%, & or = in a password");
    pq.conninfoFree(options);
    return true;
}

bool database_connect(struct database *database, enum connection_kind kind, struct error *error)
{
    if (!libpq_load(error) || !check_url(database->url, error))
        return false;
    /* The URL overrides what comes before it, and what follows overrides the URL. */
    const bool replicates = kind == CONNECTION_REPLICATION;
    const char *const options[][2] = {{"fallback_application_name", "tamis"},
                                      {"target_session_attrs", "primary"},
                                      {"connect_timeout", "4"},
                                      {"keepalives_idle", "10"},
                                      {"keepalives_interval", "5"},
                                      {"tcp_user_timeout", "20000"},
                                      {"dbname", database->url},
                                      {"client_encoding", "UTF8"},
                                      {"replication", replicates ? "database" : "false"}};
    const char *keywords[COUNT_OF(options) + 1] = {0};
    const char *values[COUNT_OF(options) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        keywords[i] = options[i][0];
        values[i] = options[i][1];
    }
    database->patience_ns = PATIENCE_S * NS_PER_S;
    database->connection = pq.connectdbParams(keywords, values, true);
    if (pq.status(database->connection) != CONNECTION_OK)
        return database_fail(database, error);
    pq.setNoticeProcessor(database->connection, log_notice, NULL);
    const int version = pq.serverVersion(database->connection);
    if (version < MIN_SERVER_VERSION)
        return FAIL(error, "following needs PostgreSQL %d or later, and this is %d",
                    MIN_SERVER_VERSION / 10000, version / 10000);
    return database_run(database, error, "%s%s", common_settings,
                        replicates ? replication_settings : ordinary_settings);
}

void database_close(struct database *database)
{
    if (database->connection != NULL) {
        pq.clear(database->result);
        pq.finish(database->connection);
    }
    database->result = NULL;
    database->connection = NULL;
}

bool database_read(struct database *database, uint64_t until_ns, struct error *error)
{
    const uint64_t limit_ns = database->heard_ns + database->patience_ns;
    const uint64_t end_ns = min_u64(until_ns, limit_ns);
    if (!halt_wait(database->halt, pq.socket(database->connection), end_ns, error))
        return false;
    const uint64_t now_ns = clock_steady_ns();
    if (now_ns >= limit_ns)
        return FAIL(error, "the database has been silent for %u seconds",
                    (unsigned)(database->patience_ns / NS_PER_S));
    if (now_ns < end_ns)
        database->heard_ns = now_ns;
    return pq.consumeInput(database->connection) || database_fail(database, error);
}

bool database_sent(struct database *database, int outcome, struct error *error)
{
    database->heard_ns = clock_steady_ns();
    return outcome == 1 || database_fail(database, error);
}

static bool fail_as_result(const struct database *database, struct error *error)
{
    const char *const state = pq.resultErrorField(database->result, PG_DIAG_SQLSTATE);
    const bool is_timeout = state != NULL && strcmp(state, LOCK_NOT_AVAILABLE) == 0;
    return fail_in_one_line(pq.errorMessage(database->connection),
                            is_timeout ? STATUS_EXPIRED : STATUS_DECLINED, error);
}

bool database_finish(struct database *database, struct error *error)
{
    for (;;) {
        while (pq.isBusy(database->connection)) {
            if (!database_read(database, UINT64_MAX, error))
                return false;
        }
        PGresult *const result = pq.getResult(database->connection);
        if (result == NULL)
            return true;
        pq.clear(database->result);
        database->result = result;
        const ExecStatusType status = pq.resultStatus(result);
        if (status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH)
            return true;
        if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
            return fail_as_result(database, error);
    }
}

bool database_run(struct database *database, struct error *error, const char *format, ...)
{
    struct buffer sql = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&sql, format, arguments);
    va_end(arguments);
    const bool ok = succeeded(sql.failed ? STATUS_NOMEM : STATUS_OK, error) &&
                    database_sent(database, pq.sendQuery(database->connection, sql.data), error) &&
                    database_finish(database, error);
    buffer_fini(&sql);
    return ok;
}

bool database_run_with(struct database *database, const char *sql, const char *const *parameters,
                       int n_parameters, struct error *error)
{
    const int outcome = pq.sendQueryParams(database->connection, sql, n_parameters, NULL,
                                           parameters, NULL, NULL, 0);
    return database_sent(database, outcome, error) && database_finish(database, error);
}

size_t database_n_rows(const struct database *database)
{
    return (size_t)pq.ntuples(database->result);
}

const char *database_value(const struct database *database, size_t row, int column)
{
    return row < database_n_rows(database) ? pq.getvalue(database->result, (int)row, column) : "";
}

static void append_quoted(char *quoted, struct buffer *sql)
{
    if (quoted != NULL)
        buffer_printf(sql, "%s", quoted);
    sql->failed |= quoted == NULL;
    pq.freemem(quoted);
}

void database_quote_name(const struct database *database, const char *name, struct buffer *sql)
{
    append_quoted(pq.escapeIdentifier(database->connection, name, strlen(name)), sql);
}

void database_quote_text(const struct database *database, const char *text, struct buffer *sql)
{
    append_quoted(pq.escapeLiteral(database->connection, text, strlen(text)), sql);
}

uint64_t parse_lsn(const char *text)
{
    char *slash = NULL;
    const uint64_t high = strtoull(text, &slash, 16);
    return *slash == '/' ? high << 32 | strtoull(slash + 1, NULL, 16) : UINT64_MAX;
}

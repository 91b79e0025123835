#include "server/sources/postgres/snapshot.h"

#include <inttypes.h>
#include <stdio.h>

#include "server/loads/load.h"
#include "server/sources/postgres/values.h"
#include "server/util/numbers.h"

/* The server says nothing while it waits for transactions, or scans rows that are dead or NULL. */
enum { PATIENCE_S = 3600 };

bool snapshot_begin(struct database *database, unsigned wait_s, struct slot *slot,
                    struct error *error)
{
    snprintf(slot->name, sizeof slot->name, "tamis_%016" PRIx64, random_u64());
    database->patience_ns = PATIENCE_S * NS_PER_S;
    if (!database_run(database, error, "SET lock_timeout = '%us'", wait_s) ||
        !database_run(database, error, "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ"))
        return false;
    if (database_run(database, error,
                     "CREATE_REPLICATION_SLOT %s TEMPORARY LOGICAL pgoutput (SNAPSHOT 'use')",
                     slot->name)) {
        slot->start_lsn = parse_lsn(database_value(database, 0, 1));
        return slot->start_lsn != UINT64_MAX || FAIL(error, "the new slot has no position");
    }
    if (error->status == STATUS_EXPIRED)
        error_set(error, STATUS_EXPIRED,
                  "a transaction that has written stays open, and a load must wait for it: find it "
                  "with `SELECT * FROM pg_stat_activity WHERE backend_xid IS NOT NULL; TABLE "
                  "pg_prepared_xacts;`");
    return false;
}

/* Undoes, in place, the backslashes that COPY TO writes. It writes none with digits. */
static size_t unescape(char *text, size_t size)
{
    static const char letters[] = "bfnrtv";
    static const char controls[] = "\b\f\n\r\t\v";
    char *end = memchr(text, '\\', size);
    if (end == NULL)
        return size;
    for (const char *at = end; at < text + size; at++) {
        const char *const letter = *at == '\\' ? strchr(letters, *++at) : NULL;
        *end++ = *(letter != NULL ? &controls[letter - letters] : at);
    }
    return (size_t)(end - text);
}

static bool flush(struct values *values, struct load *load, uint64_t *n_values, struct error *error)
{
    size_t n_items = 0;
    const bool ok = values_take(values, &n_items, error) &&
                    succeeded(load_add(load, values->items, n_items), error);
    *n_values += n_items;
    return ok;
}

static bool read_rows(struct database *database, struct values *values, struct load *load,
                      uint64_t *n_values, struct error *error)
{
    for (;;) {
        char *row = NULL;
        const int size = pq.getCopyData(database->connection, &row, true);
        if (size == -1)
            return database_finish(database, error) && flush(values, load, n_values, error);
        if (size < 0)
            return database_fail(database, error);
        if (size == 0) {
            if (!database_read(database, UINT64_MAX, error))
                return false;
            continue;
        }
        const size_t line_size = (size_t)size - 1;
        if (!bytes_equal((struct bytes){row, line_size}, bytes_of("\\N")))
            values_add(values, (struct bytes){row, unescape(row, line_size)});
        pq.freemem(row);
        if (values_is_full(values) && !flush(values, load, n_values, error))
            return false;
    }
}

/* COPY finds its table by today's catalog, and not by the snapshot's. After a rewrite it succeeds
 * with no rows, and after a swap it reads another table. So its result counts only if the name,
 * which is still locked, means the same table, and a fresh look at the catalog finds no change. */
static bool commit_if_unaltered(struct database *database, const struct table *table,
                                struct error *error)
{
    struct buffer name = {0};
    database_quote_text(database, table->name.data, &name);
    const bool ok =
        succeeded(name.failed ? STATUS_NOMEM : STATUS_OK, error) &&
        database_run(database, error, "SELECT %s::regclass::oid", name.data) &&
        (strcmp(database_value(database, 0, 0), table->oid.data) == 0 ||
         FAIL_AS(error, STATUS_STALE, "%s was replaced", table->name.data)) &&
        database_run(database, error, "COMMIT; SELECT %s", table->fingerprint_sql.data) &&
        table_expect_fingerprint(table, database_value(database, 0, 0), error);
    buffer_fini(&name);
    return ok;
}

bool snapshot_copy(struct database *database, const struct table *table, struct load *load,
                   uint64_t *n_values, struct error *error)
{
    struct values values = {.form = table->form};
    *n_values = 0;
    const bool ok = database_run(database, error, "COPY (SELECT %s FROM %s) TO STDOUT",
                                 table->column.data, table->name.data) &&
                    read_rows(database, &values, load, n_values, error) &&
                    commit_if_unaltered(database, table, error);
    values_fini(&values);
    return ok;
}

bool slot_expect_at(const struct slot *slot, struct database *database, struct error *error)
{
    return database_run(database, error, "SELECT FROM pg_replication_slots WHERE slot_name = '%s'",
                        slot->name) &&
           (database_n_rows(database) == 1 ||
            FAIL_AS(error, STATUS_MISSING, "two connections to the URL reached different servers"));
}

#include "server/sources/postgres/fence.h"

#include <stdlib.h>
#include <sys/eventfd.h>

#include "server/util/clock.h"

/* After this long, the checks that wait for a fence answer "maybe". */
#define OVERDUE_NS (50 * NS_PER_MS)

/* Without checks, fences only notice changes to the catalog and keep the lag known. */
#define IDLE_INTERVAL_NS (5 * NS_PER_S)

/* On a busy database, another's commit soon flushes the log and saves the fence its write. */
#define FLUSH_GRACE_NS (NS_PER_MS / 4)

/* The clients of a flood come straight back. After a fence that served many, the next waits for
 * them, so that it serves many too and the database's cost for each check stays low. */
#define GATHER_NS_PER_REQUEST (NS_PER_MS / 10)
#define MAX_GATHER_NS (3 * NS_PER_MS / 2)

/* What a query costs the server outside the time that it can measure itself. */
#define QUERY_OVERHEAD_NS UINT64_C(60000)

/* A "glance" gives only the first and the last. */
enum column {
    COLUMN_SNAPSHOT,
    COLUMN_FINGERPRINT,
    COLUMN_INSERTED,
    COLUMN_FLUSHED,
    COLUMN_SECONDS
};

#define ELAPSED "date_part('epoch', clock_timestamp() - now())"

struct fencer {
    struct fences setting;
    struct buffer snapshot; /* That of the last fence, which passed. */
    bool expects_change;    /* The last fence found that the snapshot had changed. */
    uint64_t inspected_ns;  /* When the fingerprint was last read. */
    uint64_t overdue_ns;    /* For the fence in flight, or UINT64_MAX once checks have been told. */
    uint64_t gathered_ns;   /* The next fence begins no sooner. */
    struct waiter waiter;
};

static bool prepare(const struct fences *fences, struct error *error)
{
    return database_run(fences->database, error,
                        "PREPARE glance AS SELECT pg_current_snapshot(), 0, 0, 0, " ELAPSED ";"
                        "PREPARE inspect AS SELECT pg_current_snapshot(), %s,"
                        " pg_current_wal_insert_lsn(), pg_current_wal_flush_lsn(), " ELAPSED ";"
                        "PREPARE flush AS SELECT pg_logical_emit_message(true, 'tamis', '')",
                        fences->table->fingerprint_sql.data);
}

/* Every wait of a fence ends by overdue_ns, and then calls this. */
static void release_checks_if_overdue(struct fencer *fencer)
{
    if (clock_steady_ns() >= fencer->overdue_ns) {
        freshness_stop_waits(fencer->setting.freshness);
        fencer->overdue_ns = UINT64_MAX;
    }
}

/* Waits for a check to ask, or for the stream to wake the fence's waiter. */
static bool await_wake(struct fencer *fencer, uint64_t until_ns, struct error *error)
{
    const int fd = fencer->setting.freshness->wake_fd;
    const bool ok =
        halt_wait(fencer->setting.database->halt, fd, min_u64(until_ns, fencer->overdue_ns), error);
    eventfd_read(fd, &(eventfd_t){0});
    release_checks_if_overdue(fencer);
    return ok;
}

static bool execute(struct fencer *fencer, const char *name, struct error *error)
{
    struct database *const database = fencer->setting.database;
    const int outcome = pq.sendQueryPrepared(database->connection, name, 0, NULL, NULL, NULL, 0);
    bool ok = database_sent(database, outcome, error);
    while (ok && pq.isBusy(database->connection)) {
        ok = database_read(database, fencer->overdue_ns, error);
        release_checks_if_overdue(fencer);
    }
    return ok && database_finish(database, error);
}

/* The round trip bounds a query's cost, but over a network it is mostly travel. */
static bool query(struct fencer *fencer, const char *name, struct error *error)
{
    const uint64_t sent_ns = clock_steady_ns();
    if (!execute(fencer, name, error))
        return false;
    const double seconds =
        strtod(database_value(fencer->setting.database, 0, COLUMN_SECONDS), NULL);
    const uint64_t measured_ns = seconds > 0 && seconds < 1 ? (uint64_t)(seconds * 1e9) : 0;
    const uint64_t cost_ns =
        min_u64(clock_steady_ns() - sent_ns, measured_ns + measured_ns / 2 + QUERY_OVERHEAD_NS);
    pacing_charge_query(fencer->setting.pacing, sent_ns, cost_ns);
    return true;
}

static void on_applied(struct waiter *waiter)
{
    eventfd_write(CONTAINER_OF(waiter, struct fencer, waiter)->setting.freshness->wake_fd, 1);
}

static bool await_stream(struct fencer *fencer, uint64_t lsn, bool is_flushed, struct error *error)
{
    const struct fences *const fences = &fencer->setting;
    if (!waiter_start(&fencer->waiter, fences->applied, lsn))
        return true;
    const uint64_t grace_end_ns = clock_steady_ns() + FLUSH_GRACE_NS;
    bool ok = true;
    while (ok && fences->applied->position < lsn) {
        const uint64_t now_ns = clock_steady_ns();
        const uint64_t write_ns =
            is_flushed ? UINT64_MAX : max_u64(grace_end_ns, pacing_next_write_ns(fences->pacing));
        if (now_ns < write_ns) {
            ok = await_wake(fencer, write_ns, error);
        } else {
            pacing_charge_write(fences->pacing, now_ns);
            ok = is_flushed = execute(fencer, "flush", error);
        }
    }
    const bool was_waiting = waiter_cancel(&fencer->waiter);
    (void)was_waiting;
    return ok;
}

static bool has_snapshot_changed(const struct fencer *fencer)
{
    const char *const snapshot = database_value(fencer->setting.database, 0, COLUMN_SNAPSHOT);
    return fencer->snapshot.size == 0 || strcmp(snapshot, fencer->snapshot.data) != 0;
}

static bool pass(struct fencer *fencer, uint64_t began_ns, struct error *error)
{
    const struct database *const database = fencer->setting.database;
    if (!fencer->expects_change && began_ns < fencer->inspected_ns + IDLE_INTERVAL_NS) {
        if (!query(fencer, "glance", error))
            return false;
        if (!has_snapshot_changed(fencer))
            return true;
    }
    if (!query(fencer, "inspect", error) ||
        !table_expect_fingerprint(fencer->setting.table,
                                  database_value(database, 0, COLUMN_FINGERPRINT), error))
        return false;
    fencer->inspected_ns = began_ns;
    fencer->expects_change = has_snapshot_changed(fencer);
    if (!fencer->expects_change)
        return true;
    fencer->snapshot.size = 0;
    buffer_printf(&fencer->snapshot, "%s", database_value(database, 0, COLUMN_SNAPSHOT));
    const uint64_t inserted = parse_lsn(database_value(database, 0, COLUMN_INSERTED));
    const uint64_t flushed = parse_lsn(database_value(database, 0, COLUMN_FLUSHED));
    return await_stream(fencer, inserted, flushed >= inserted, error);
}

/* Returns once the next fence is due and the pacing allows it. */
static bool await_turn(struct fencer *fencer, uint64_t due_ns, struct error *error)
{
    const struct fences *const fences = &fencer->setting;
    bool ok = true;
    fencer->overdue_ns = UINT64_MAX;
    while (ok && fences->freshness->n_asked == 0 && clock_steady_ns() < due_ns)
        ok = await_wake(fencer, due_ns, error);
    fencer->overdue_ns = clock_steady_ns() + OVERDUE_NS;
    const uint64_t allowed_ns = max_u64(pacing_next_query_ns(fences->pacing), fencer->gathered_ns);
    while (ok && clock_steady_ns() < allowed_ns)
        ok = await_wake(fencer, allowed_ns, error);
    return ok;
}

void fences_run(const struct fences *fences, struct error *error)
{
    struct freshness *const freshness = fences->freshness;
    struct fencer fencer = {.setting = *fences, .waiter.wake = on_applied};
    /* Under max-lag, a fence may take three quarters of it before checks notice. */
    const uint64_t interval_ns = freshness->max_lag_ns > 0
                                     ? min_u64(freshness->max_lag_ns / 4, IDLE_INTERVAL_NS)
                                     : IDLE_INTERVAL_NS;
    freshness->form = fences->table->form;
    bool ok = prepare(fences, error);
    for (uint64_t due_ns = 0; ok && await_turn(&fencer, due_ns, error);) {
        uint64_t n_served = 0;
        const uint64_t began_ns = freshness_begin_fence(freshness, &n_served);
        fencer.gathered_ns = began_ns + min_u64(n_served * GATHER_NS_PER_REQUEST, MAX_GATHER_NS);
        ok = pass(&fencer, began_ns, error);
        if (ok)
            freshness_confirm(freshness, began_ns);
        due_ns = began_ns + interval_ns;
    }
    buffer_fini(&fencer.snapshot);
}

#include "server/sources/postgres/follower.h"

#include <stdlib.h>

#include "server/sources/postgres/fence.h"
#include "server/sources/postgres/fitness.h"
#include "server/sources/postgres/stream.h"
#include "server/util/clock.h"
#include "server/util/log.h"
#include "server/util/thread.h"

#define FIRST_RETRY_NS (50 * NS_PER_MS)
#define LAST_RETRY_NS (3 * NS_PER_S)
#define RELOAD_POLL_NS (250 * NS_PER_MS)
#define RELOAD_INTERVAL_NS (24 * NS_PER_S * 3600)
#define SECOND_RELOAD_NS (11 * NS_PER_S * 60)
#define RELOAD_RETRY_NS (10 * NS_PER_S)
#define PROBE_INTERVAL_NS (5 * NS_PER_S)

/* A slot that waits for a transaction outlives a follower that is killed, so the wait is short at
 * first. It doubles each time it runs out, since some databases always have a long transaction. */
enum { FIRST_SLOT_WAIT_S = 5, LAST_SLOT_WAIT_S = 1280 };

/* After a reload, the next waits this many times as long as it took to copy the column. So does a
 * new attempt after a failed one, by the smaller factor. */
enum { RELOAD_REST = 50, RETRY_REST = 4 };

enum { MIN_ADDS_TO_RELOAD = 100000 };

struct follower {
    struct filter_source *source;
    const struct follow_options *options;
    struct freshness *freshness;
    struct pacing *pacing;
    struct halt halt;
    _Atomic bool is_stopping;
    pthread_t thread;
    unsigned slot_wait_s;
    _Atomic unsigned n_failures;
};

/* What the filter was last loaded with. */
struct last_load {
    uint64_t began_ns, copy_ns;
    uint64_t n_values;
    uint64_t n_added, n_removed; /* The stream's counts when it began. */
    bool is_provisional;         /* It kept many recent adds, which a second load would drop. */
};

struct attempt {
    struct follower *follower;
    struct database ordinary, replication;
    struct table table;
    struct slot slot;
    struct change_stream stream;
    struct last_load last;
    bool has_followed; /* A fence has passed. */
};

static struct database database_of(const struct follower *follower)
{
    return (struct database){.url = follower->options->url, .halt = &follower->halt};
}

/* Loading */

/* Removed values answer "maybe" for nothing, and added ones take more memory than loaded ones. */
static bool has_drifted(const struct attempt *attempt)
{
    const struct last_load *const last = &attempt->last;
    const uint64_t n_removed = attempt->stream.n_removed - last->n_removed;
    const uint64_t n_added = attempt->stream.n_added - last->n_added;
    return n_removed > last->n_values / 10 ||
           n_added > max_u64(last->n_values / 4, MIN_ADDS_TO_RELOAD);
}

/* Opens a load and fills it from a new slot's snapshot. The load is open before the slot exists, so
 * it keeps every value that a stream delivers and the snapshot lacks.
 *
 * A reload needs a slot too, though it never streams from it. A commit can be streamed before it is
 * visible, and an ordinary snapshot would then lack a row that was added before the load began. */
static bool copy_column(struct attempt *attempt, struct database *database, struct slot *slot,
                        struct load **load, struct last_load *last, struct error *error)
{
    struct follower *const follower = attempt->follower;
    *last =
        (struct last_load){.began_ns = clock_steady_ns(),
                           .n_added = attempt->stream.n_added,
                           .n_removed = attempt->stream.n_removed,
                           .is_provisional = has_drifted(attempt) && attempt->stream.n_added > 0};
    if (!source_begin_load(follower->source, load, error))
        return false;
    bool ok = snapshot_begin(database, follower->slot_wait_s, slot, error);
    if (ok) {
        const uint64_t start_ns = clock_steady_ns();
        follower->slot_wait_s = FIRST_SLOT_WAIT_S;
        ok = snapshot_copy(database, &attempt->table, *load, &last->n_values, error);
        last->copy_ns = clock_steady_ns() - start_ns;
    } else if (error->status == STATUS_EXPIRED && follower->slot_wait_s < LAST_SLOT_WAIT_S) {
        follower->slot_wait_s *= 2;
    }
    if (!ok)
        source_abandon_load(follower->source, *load);
    return ok;
}

/* The stream and the fences go on meanwhile, so the old filter answers until the new one does. */
static bool reload(struct attempt *attempt, struct last_load *last, struct error *error)
{
    struct database database = database_of(attempt->follower);
    struct slot slot;
    struct load *load = NULL;
    const bool is_copied = database_connect(&database, CONNECTION_REPLICATION, error) &&
                           slot_expect_at(&attempt->slot, &database, error) &&
                           copy_column(attempt, &database, &slot, &load, last, error);
    database_close(&database);
    return is_copied && source_finish_load(attempt->follower->source, load, error);
}

/* A load keeps the adds made since the one before, and those of the last ten minutes. */
static bool is_reload_due(const struct attempt *attempt)
{
    const struct last_load *const last = &attempt->last;
    const uint64_t rest_ns = max_u64(last->copy_ns * RELOAD_REST, NS_PER_S);
    const uint64_t interval_ns = has_drifted(attempt)   ? rest_ns
                                 : last->is_provisional ? max_u64(rest_ns, SECOND_RELOAD_NS)
                                                        : RELOAD_INTERVAL_NS;
    return clock_steady_ns() - last->began_ns >= min_u64(interval_ns, RELOAD_INTERVAL_NS) ||
           !source_is_loaded(attempt->follower->source);
}

/* A reload that fails leaves the filter as true as it was, and so does not end the attempt. Returns
 * the time before which no other may begin. */
static uint64_t try_reload(struct attempt *attempt)
{
    struct follower *const follower = attempt->follower;
    struct last_load last = {0};
    struct error error;
    if (reload(attempt, &last, &error)) {
        attempt->last = last;
    } else if (error.status == STATUS_STALE) {
        halt_raise(&follower->halt, &error);
    } else if (error.status != STATUS_CANCELLED) {
        error_prefix(&error, "cannot reload");
        source_report_failure(follower->source, &error);
        return clock_steady_ns() + max_u64(RELOAD_RETRY_NS, last.copy_ns * RETRY_REST);
    }
    return 0;
}

/* A primary that was replaced but still runs passes every fence. Only a new connection shows where
 * the URL leads now; one that fails shows nothing. */
static bool has_url_moved(const struct attempt *attempt)
{
    struct database database = database_of(attempt->follower);
    struct error error;
    const bool has_moved = database_connect(&database, CONNECTION_ORDINARY, &error) &&
                           !slot_expect_at(&attempt->slot, &database, &error) &&
                           error.status == STATUS_MISSING;
    database_close(&database);
    return has_moved;
}

static void watch_until_halted(struct attempt *attempt)
{
    struct halt *const halt = &attempt->follower->halt;
    struct error error;
    uint64_t next_probe_ns = clock_steady_ns() + PROBE_INTERVAL_NS;
    uint64_t next_reload_ns = 0;
    while (halt_wait(halt, -1, clock_steady_ns() + RELOAD_POLL_NS, &error)) {
        if (clock_steady_ns() >= next_probe_ns) {
            if (has_url_moved(attempt))
                halt_raise(halt,
                           &(struct error){"the URL now leads to another server", STATUS_STALE});
            next_probe_ns = clock_steady_ns() + PROBE_INTERVAL_NS;
        } else if (clock_steady_ns() >= next_reload_ns && is_reload_due(attempt)) {
            next_reload_ns = try_reload(attempt);
        }
    }
}

/* One attempt */

static void *run_stream(void *argument)
{
    struct attempt *const attempt = argument;
    struct error error;
    change_stream_run(&attempt->stream, &error);
    halt_raise(&attempt->follower->halt, &error);
    database_close(&attempt->replication); /* At once, since the server may be waiting to stop. */
    return NULL;
}

static void *run_fences(void *argument)
{
    struct attempt *const attempt = argument;
    struct follower *const follower = attempt->follower;
    struct error error;
    fences_run(&(struct fences){&attempt->ordinary, &attempt->table, &attempt->stream.applied,
                                follower->freshness, follower->pacing},
               &error);
    attempt->has_followed = freshness_is_following(follower->freshness);
    freshness_revoke(follower->freshness);
    halt_raise(&follower->halt, &error);
    return NULL;
}

static bool start_thread(pthread_t *thread, const char *name, void *(*run)(void *),
                         struct attempt *attempt, struct error *error)
{
    return thread_start(thread, name, run, attempt) || FAIL(error, "cannot start a thread");
}

/* The stream starts before the table is built, so that the slot is never left idle. */
static void follow(struct attempt *attempt, struct load *load)
{
    struct halt *const halt = &attempt->follower->halt;
    struct error error;
    pthread_t stream_thread;
    pthread_t fence_thread;
    if (!slot_expect_at(&attempt->slot, &attempt->ordinary, &error) ||
        !start_thread(&stream_thread, "tamis-pg-stream", run_stream, attempt, &error)) {
        source_abandon_load(attempt->follower->source, load);
        halt_raise(halt, &error);
        return;
    }
    if (source_finish_load(attempt->follower->source, load, &error) &&
        start_thread(&fence_thread, "tamis-pg-fence", run_fences, attempt, &error)) {
        attempt->follower->n_failures = 0;
        watch_until_halted(attempt);
        pthread_join(fence_thread, NULL);
    } else {
        halt_raise(halt, &error);
    }
    pthread_join(stream_thread, NULL);
}

/* Returns with the halt raised. */
static void run_attempt(struct attempt *attempt)
{
    struct follower *const follower = attempt->follower;
    attempt->ordinary = attempt->replication = database_of(follower);
    attempt->stream = (struct change_stream){follower->source, &attempt->replication,
                                             &attempt->table, &attempt->slot};
    progress_init(&attempt->stream.applied);
    struct load *load = NULL;
    struct error error;
    if (fitness_connect(follower->options, &attempt->ordinary, &attempt->replication,
                        &attempt->table, &error) &&
        copy_column(attempt, &attempt->replication, &attempt->slot, &load, &attempt->last, &error))
        follow(attempt, load);
    else
        halt_raise(&follower->halt, &error);
    database_close(&attempt->ordinary);
    database_close(&attempt->replication);
    progress_fini(&attempt->stream.applied);
    table_fini(&attempt->table);
}

static void *run(void *argument)
{
    struct follower *const follower = argument;
    for (uint64_t retry_ns = FIRST_RETRY_NS;; retry_ns = min_u64(retry_ns * 2, LAST_RETRY_NS)) {
        struct attempt attempt = {follower};
        run_attempt(&attempt);
        struct error cause = halt_reset(&follower->halt);
        if (follower->is_stopping)
            return NULL;
        const bool is_failure = cause.status != STATUS_STALE && cause.status != STATUS_CANCELLED;
        follower->n_failures += is_failure && cause.status != STATUS_EXPIRED;
        if (is_failure)
            source_report_failure(follower->source, &cause);
        else
            log_message(LOG_NOTICE, "loading %s again: %s",
                        printable(source_key(follower->source)).text, cause.text);
        if (attempt.has_followed)
            retry_ns = FIRST_RETRY_NS;
        const uint64_t rest_ns =
            is_failure && !attempt.has_followed ? attempt.last.copy_ns * RETRY_REST : 0;
        if (!halt_wait(&follower->halt, -1, clock_steady_ns() + max_u64(retry_ns, rest_ns), &cause))
            return NULL;
    }
}

struct follower *follower_start(struct filter_source *source, struct freshness *freshness,
                                struct pacing *pacing)
{
    struct follower *const follower = malloc(sizeof *follower);
    if (follower == NULL)
        return NULL;
    *follower = (struct follower){source, source_follow_options(source), freshness, pacing,
                                  .slot_wait_s = FIRST_SLOT_WAIT_S};
    if (halt_init(&follower->halt) && thread_start(&follower->thread, "tamis-pg", run, follower))
        return follower;
    halt_fini(&follower->halt);
    free(follower);
    return NULL;
}

void follower_stop(struct follower *follower)
{
    if (follower == NULL)
        return;
    follower->is_stopping = true;
    halt_raise(&follower->halt, &(struct error){.status = STATUS_CANCELLED});
    pthread_join(follower->thread, NULL);
    halt_fini(&follower->halt);
    free(follower);
}

unsigned follower_n_failures(const struct follower *follower)
{
    return follower->n_failures;
}

bool follower_check(const struct follow_options *options, struct error *error)
{
    struct halt halt;
    struct database ordinary = {.url = options->url, .halt = &halt};
    struct database replication = ordinary;
    struct table table = {0};
    const bool ok = (halt_init(&halt) || FAIL(error, "too many open files")) &&
                    fitness_connect(options, &ordinary, &replication, &table, error);
    database_close(&ordinary);
    database_close(&replication);
    table_fini(&table);
    halt_fini(&halt);
    return ok;
}

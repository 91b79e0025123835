/* A filter that the configuration declares, as the code that fills it sees it.
 *
 * Every call is made outside the gate, on a thread that may block. One thread may add while another
 * loads. */
#ifndef SERVER_SOURCES_SOURCE_H
#define SERVER_SOURCES_SOURCE_H

#include "lib/bytes.h"
#include "server/loads/freshness.h"
#include "server/util/error.h"

/* filter KEY follow URL table T column C [publication P] [max-lag SECONDS] */
struct follow_options {
    const char *url; /* It may hold a password, so show only postgres_url_redact of it. */
    const char *table, *column, *publication;
    uint64_t max_lag_ms;
};

struct load;
struct source;

struct bytes source_key(const struct source *source);

/* Both are NULL unless the filter is followed, and last as long as the source. */
const struct follow_options *source_follow_options(const struct source *source);
struct freshness *source_freshness(struct source *source);

/* Opens a load, to be filled by load_add and ended by one of the next two calls. Every add that
 * begins after this returns survives the load. */
MUST_CHECK bool source_begin_load(struct source *source, struct load **out, struct error *error);

/* Builds the table and publishes it, however few items it has. It takes the load over, and fails if
 * the key has been deleted since the load began. */
MUST_CHECK bool source_finish_load(struct source *source, struct load *load, struct error *error);
void source_abandon_load(struct source *source, struct load *load);

/* On success every later check finds all the items, including those that were false positives. */
MUST_CHECK bool source_add(struct source *source, const struct bytes *items, size_t n_items,
                           struct error *error);

/* Whether the key holds what a load published. It is false after DEL or FLUSHALL. */
bool source_is_loaded(struct source *source);

/* Logs and counts a failure, and keeps it for FILTER.INFO. A repeat is not logged again. */
void source_report_failure(struct source *source, const struct error *error);

#endif

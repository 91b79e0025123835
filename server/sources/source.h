/* A filter that the configuration declares, as the code that fills it sees it. They are listed in
 * server/loads/declared.h.
 *
 * Every call is made outside the gate, on a thread that may block. One thread may add while another
 * loads. */
#ifndef SERVER_SOURCES_SOURCE_H
#define SERVER_SOURCES_SOURCE_H

#include "server/loads/declared.h"

struct load;

static inline struct bytes source_key(const struct filter_source *source)
{
    return source->declaration->key;
}

/* Both are NULL unless the filter is followed, and last as long as the source. */
const struct follow_options *source_follow_options(const struct filter_source *source);
struct freshness *source_freshness(struct filter_source *source);

/* Opens a load, to be filled by load_add and ended by one of the next two calls. Every add that
 * begins after this returns survives the load, as do the recent adds that keyspace/load_marks.h
 * describes. It first deletes a filter of another type. */
MUST_CHECK bool source_begin_load(struct filter_source *source, struct load **out,
                                  struct error *error);

/* Builds the table and publishes it, however few items it has. It takes the load over, and fails if
 * the key has been deleted since the load began. */
MUST_CHECK bool source_finish_load(struct filter_source *source, struct load *load,
                                   struct error *error);
void source_abandon_load(struct filter_source *source, struct load *load);

/* On success every later check finds all the items, including those that were false positives. */
MUST_CHECK bool source_add(struct filter_source *source, const struct bytes *items, size_t n_items,
                           struct error *error);

/* Whether the key holds what a load published. It is false after DEL or FLUSHALL. */
bool source_is_loaded(struct filter_source *source);

/* Logs and counts a failure, and keeps it for FILTER.INFO. A repeat is not logged again. */
void source_report_failure(struct filter_source *source, const struct error *error);

#endif

/* Reads the messages of PostgreSQL's logical replication protocol, version 1, for the values that
 * they give the followed column. It does no input or output. */
#ifndef SERVER_SOURCES_POSTGRES_PGOUTPUT_H
#define SERVER_SOURCES_POSTGRES_PGOUTPUT_H

#include "server/sources/postgres/table.h"

struct pgoutput {
    const struct table *table;
    struct layout *layouts; /* One for each of the table's relations. */
};

/* What one message of the stream means. Most mean nothing, and leave it zeroed. */
struct stream_event {
    bool has_value;
    struct bytes value;     /* It points into the message. */
    bool may_remove_value;  /* The table may have lost a value, which the filter still holds. */
    uint64_t delivered_lsn; /* Every commit up to here has been sent. */
    bool wants_reply;
};

MUST_CHECK bool pgoutput_init(struct pgoutput *pgoutput, const struct table *table);
void pgoutput_fini(struct pgoutput *pgoutput);

/* Takes the contents of one CopyData message. Whatever it cannot understand is a failure, since
 * that might have held a row. */
MUST_CHECK bool pgoutput_read(struct pgoutput *pgoutput, struct bytes message,
                              struct stream_event *event, struct error *error);

#endif

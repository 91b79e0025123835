/* The followed table as the catalog described it at one moment, and the query that tells whether
 * that description still holds.
 *
 * Some statements add values without a word in the stream: ATTACH PARTITION, INHERIT, ALTER COLUMN
 * TYPE, a swap of tables or columns, SET UNLOGGED, and edits of the publication. Each of them
 * changes a catalog row that the fingerprint covers. A row's xmin is covered too, so a change that
 * was undone, with rows written in between, still shows. */
#ifndef SERVER_SOURCES_POSTGRES_TABLE_H
#define SERVER_SOURCES_POSTGRES_TABLE_H

#include "server/sources/postgres/database.h"
#include "server/sources/source.h"

/* The buffers hold terminated text, apart from `relations`. A zeroed table may be freed. */
struct table {
    const struct follow_options *options;
    struct buffer oid;
    struct buffer name, column; /* Quoted for SQL, and the name with its schema. */
    struct buffer members;      /* An SQL array of the oids of the table and its descendants. */
    struct buffer relations;    /* The same as uint32_t, in ascending order. */
    enum value_form form;
    struct buffer base_type; /* The oid of the column's type, under any domains. */

    struct buffer fingerprint_sql; /* An expression. */
    struct buffer fingerprint;
};

/* Begins a transaction on an ordinary connection and describes the table from its snapshot. The
 * caller may look at more in that snapshot, and then commits. */
MUST_CHECK bool table_describe(struct table *table, const struct follow_options *options,
                               struct database *database, struct error *error);
void table_fini(struct table *table);

/* The index of a relation among the table and its descendants, or -1. */
ptrdiff_t table_find_relation(const struct table *table, uint32_t oid);
size_t table_n_relations(const struct table *table);

/* Fails with STATUS_STALE unless `fingerprint` is the one that the table was described with. */
MUST_CHECK bool table_expect_fingerprint(const struct table *table, const char *fingerprint,
                                         struct error *error);

#endif

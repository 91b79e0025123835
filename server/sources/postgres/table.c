#include "server/sources/postgres/table.h"

#include <stdlib.h>

/* Everything here reads the catalog's tables rather than call functions such as to_regclass. Those
 * use a cache, which may lag behind the statement's snapshot. */

/* $1 is the schemas to search, in order, and $2 the table's name. */
static const char find_sql[] =
    "SELECT c.oid, n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " WHERE n.nspname = ANY ($1::text[]) AND c.relname = $2::text"
    " ORDER BY array_position($1::text[], n.nspname::text) LIMIT 1";

static const char descendants_sql[] =
    "WITH RECURSIVE tree(oid) AS (SELECT $1::oid UNION"
    "  SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid)"
    " SELECT oid FROM tree ORDER BY oid";

/* A partition is also published if one of its ancestors is. */
static const char with_ancestors_sql[] =
    "WITH RECURSIVE tree(oid) AS (SELECT unnest($1::oid[]) UNION"
    "  SELECT inhparent FROM pg_inherits JOIN tree ON inhrelid = tree.oid)"
    " SELECT array_agg(oid) FROM tree";

static const char base_type_sql[] =
    "WITH RECURSIVE types(oid, depth) AS ("
    "  SELECT atttypid, 0 FROM pg_attribute"
    "  WHERE attrelid = $1::oid AND attname = $2::text AND attnum > 0 AND NOT attisdropped UNION"
    "  SELECT typbasetype, depth + 1 FROM pg_type JOIN types USING (oid) WHERE typtype = 'd')"
    " SELECT oid, CASE WHEN oid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype) THEN 'i'"
    "  WHEN oid = 'uuid'::regtype THEN 'u' WHEN oid = 'bytea'::regtype THEN 'b' END"
    " FROM types ORDER BY depth DESC LIMIT 1";

static const char has_schemas_sql[] =
    "SELECT FROM pg_publication_namespace JOIN pg_publication p ON p.oid = pnpubid"
    " WHERE pubname = $1::text LIMIT 1";

/* What the fingerprint's query is made from. */
struct lookup {
    const char *relname;
    struct buffer schemas;  /* An SQL array of those in which the name is looked for. */
    struct buffer lineage;  /* An SQL array of the members and all their ancestors. */
    bool publishes_schemas; /* The publication has FOR TABLES IN SCHEMA. */
};

static bool keep(struct buffer *buffer, const struct database *database, struct error *error)
{
    buffer_printf(buffer, "%s", database_value(database, 0, 0));
    return !buffer->failed || succeeded(STATUS_NOMEM, error);
}

/* The name is SCHEMA.TABLE, or else it is looked for along the role's search path. */
static bool list_schemas(const char *name, struct database *database, struct lookup *lookup,
                         struct error *error)
{
    const char *const dot = strchr(name, '.');
    lookup->relname = dot != NULL ? dot + 1 : name;
    const bool ok =
        dot != NULL
            ? database_run_with(database, "SELECT ARRAY[split_part($1, '.', 1)]", &name, 1, error)
            : database_run(database, error,
                           "SET search_path TO DEFAULT; SELECT pg_catalog.current_schemas(false)");
    return ok && keep(&lookup->schemas, database, error) &&
           database_run(database, error, "SET search_path = ''");
}

static bool find(struct table *table, struct database *database, const struct lookup *lookup,
                 struct error *error)
{
    const char *const parameters[] = {lookup->schemas.data, lookup->relname};
    if (!database_run_with(database, find_sql, parameters, 2, error))
        return false;
    if (database_n_rows(database) == 0)
        return FAIL(error, "there is no table \"%s\" in the schemas %s; letter case counts",
                    lookup->relname, lookup->schemas.data);
    database_quote_name(database, database_value(database, 0, 1), &table->name);
    buffer_printf(&table->name, ".");
    database_quote_name(database, lookup->relname, &table->name);
    database_quote_name(database, table->options->column, &table->column);
    table->oid.failed = table->name.failed || table->column.failed;
    return keep(&table->oid, database, error);
}

static bool find_column(struct table *table, struct database *database, struct error *error)
{
    const char *const parameters[] = {table->oid.data, table->options->column};
    if (!database_run_with(database, base_type_sql, parameters, 2, error))
        return false;
    if (database_n_rows(database) == 0)
        return FAIL(error, "%s has no column %s; letter case counts", table->name.data,
                    table->column.data);
    const char form = database_value(database, 0, 1)[0];
    table->form = form == 'i'   ? FORM_INTEGER
                  : form == 'u' ? FORM_UUID
                  : form == 'b' ? FORM_BYTES
                                : FORM_TEXT;
    return keep(&table->base_type, database, error);
}

static bool find_relatives(struct table *table, struct database *database, struct lookup *lookup,
                           struct error *error)
{
    if (!database_run_with(database, descendants_sql, &(const char *){table->oid.data}, 1, error))
        return false;
    for (size_t i = 0; i < database_n_rows(database); i++) {
        const uint32_t oid = (uint32_t)strtoul(database_value(database, i, 0), NULL, 10);
        buffer_append(&table->relations, &oid, sizeof oid);
        buffer_printf(&table->members, "%c%u", i == 0 ? '{' : ',', oid);
    }
    buffer_printf(&table->members, "}");
    if (table->relations.failed || table->members.failed)
        return succeeded(STATUS_NOMEM, error);
    return database_run_with(database, with_ancestors_sql, &(const char *){table->members.data}, 1,
                             error) &&
           keep(&lookup->lineage, database, error);
}

/* A fence may run this thousands of times a second, so the oids are written out and nothing is
 * recursive: a new descendant at any depth needs a row of pg_inherits that names a known parent.
 *
 * pg_class's xmin also changes with a GRANT or a new column, which need no reload. It is covered
 * only where a move to another schema and back could have kept rows out of the stream. The last
 * fact has the table's fitness checked again if the follower may have become a synchronous standby.
 */
static void write_fingerprint_sql(struct table *table, const struct database *database,
                                  const struct lookup *lookup)
{
    struct buffer *const sql = &table->fingerprint_sql;
    const char *const members = table->members.data;
    const char *const lineage = lookup->lineage.data;
    buffer_printf(sql,
                  "(SELECT sum(hashtextextended(fact, 0)) FROM ("
                  " SELECT concat_ws(' ', 'c', oid, relfilenode, relkind, relpersistence%s)"
                  " FROM pg_class WHERE oid = ANY ('%s')"
                  " UNION ALL SELECT concat_ws(' ', 'i', inhrelid, inhparent, xmin)"
                  " FROM pg_inherits WHERE inhparent = ANY ('%s') OR inhrelid = ANY ('%s')"
                  " UNION ALL SELECT concat_ws(' ', 'a', attrelid, attnum, xmin)"
                  " FROM pg_attribute WHERE attrelid = ANY ('%s') AND attname = ",
                  lookup->publishes_schemas ? ", xmin" : "", lineage, members, lineage, members);
    database_quote_text(database, table->options->column, sql);
    buffer_printf(sql, " UNION ALL SELECT concat_ws(' ', 'n', c.oid, nspname) FROM pg_class c"
                       " JOIN pg_namespace n ON n.oid = relnamespace WHERE relname = ");
    database_quote_text(database, lookup->relname, sql);
    buffer_printf(sql, " AND nspname = ANY (");
    database_quote_text(database, lookup->schemas.data, sql);
    buffer_printf(sql,
                  ") UNION ALL SELECT concat_ws(' ', 'p', p.oid, p.xmin, r.oid, r.xmin, s.oid)"
                  " FROM pg_publication p"
                  " LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = ANY ('%s')"
                  " LEFT JOIN pg_publication_namespace s ON pnpubid = p.oid WHERE pubname = ",
                  lineage);
    database_quote_text(database, table->options->publication, sql);
    buffer_printf(sql, " UNION ALL SELECT concat(strpos(names, '*') > 0,"
                       "  strpos(names, lower(current_setting('application_name'))) > 0)"
                       " FROM lower(current_setting('synchronous_standby_names')) names"
                       ") facts(fact))");
}

static bool take_fingerprint(struct table *table, struct database *database, struct lookup *lookup,
                             struct error *error)
{
    if (!database_run_with(database, has_schemas_sql, &table->options->publication, 1, error))
        return false;
    lookup->publishes_schemas = database_n_rows(database) > 0;
    write_fingerprint_sql(table, database, lookup);
    if (table->fingerprint_sql.failed)
        return succeeded(STATUS_NOMEM, error);
    return database_run(database, error, "SELECT %s", table->fingerprint_sql.data) &&
           keep(&table->fingerprint, database, error);
}

bool table_describe(struct table *table, const struct follow_options *options,
                    struct database *database, struct error *error)
{
    *table = (struct table){.options = options};
    struct lookup lookup = {0};
    const bool ok =
        list_schemas(options->table, database, &lookup, error) &&
        database_run(database, error, "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ") &&
        find(table, database, &lookup, error) && find_column(table, database, error) &&
        find_relatives(table, database, &lookup, error) &&
        take_fingerprint(table, database, &lookup, error);
    buffer_fini(&lookup.schemas);
    buffer_fini(&lookup.lineage);
    return ok;
}

void table_fini(struct table *table)
{
    struct buffer *const buffers[] = {
        &table->oid,       &table->name,      &table->column,      &table->members,
        &table->relations, &table->base_type, &table->fingerprint, &table->fingerprint_sql};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_fini(buffers[i]);
}

size_t table_n_relations(const struct table *table)
{
    return table->relations.size / sizeof(uint32_t);
}

static int compare_oids(const void *a, const void *b)
{
    const uint32_t left = *(const uint32_t *)a;
    const uint32_t right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

ptrdiff_t table_find_relation(const struct table *table, uint32_t oid)
{
    const uint32_t *const oids = (const void *)table->relations.data;
    const uint32_t *const found =
        bsearch(&oid, oids, table_n_relations(table), sizeof oid, compare_oids);
    return found != NULL ? found - oids : -1;
}

bool table_expect_fingerprint(const struct table *table, const char *fingerprint,
                              struct error *error)
{
    return strcmp(fingerprint, table->fingerprint.data) == 0 ||
           FAIL_AS(error, STATUS_STALE, "%s or its publication was altered", table->name.data);
}

#include "server/sources/postgres/fitness.h"

#include <stdio.h>

/* What the checks are written in terms of:
 *
 *   given    the parameters
 *   root     the table, with its column
 *   member   the table and its descendants, each with that column
 *   lineage  each member, paired with itself and with each table of which it is a partition
 *   pub      the publication, if there is one
 *   entry    the publication's rows for tables in the lineage
 *   keyless  the SQL to run before updates are published: without a replica identity, PostgreSQL
 *            would refuse the application's own UPDATE and DELETE */
static const char definitions[] =
    "WITH RECURSIVE given AS (SELECT $1::oid AS root, $2::oid[] AS members, $3::text AS col,"
    "  $4::oid AS base_type, $5::text AS pub, $6::bool AS replicates),"
    " member AS (SELECT c.*, c.oid::regclass AS name, attname, atttypid, atttypmod, attcollation,"
    "  attgenerated FROM given, pg_class c JOIN pg_attribute ON attrelid = c.oid"
    "  WHERE c.oid = ANY (members) AND attname = col),"
    " root AS (SELECT member.* FROM member, given WHERE oid = root),"
    " lineage(member, oid) AS (SELECT oid, oid FROM member UNION"
    "  SELECT member, inhparent FROM lineage JOIN pg_class USING (oid)"
    "  JOIN pg_inherits ON inhrelid = oid WHERE relispartition),"
    " pub AS (SELECT p.* FROM pg_publication p, given WHERE pubname = given.pub),"
    " entry AS (SELECT r.*, pubname FROM pg_publication_rel r JOIN pub ON prpubid = pub.oid"
    "  WHERE prrelid IN (SELECT oid FROM lineage)),"
    " keyless(sql) AS (SELECT coalesce(string_agg("
    "   format('ALTER TABLE %s REPLICA IDENTITY FULL; ', c.oid::regclass), ''), '')"
    "  FROM pg_class c WHERE relkind = 'r' AND relreplident <> 'f'"
    "  AND (c.oid IN (SELECT oid FROM member) OR c.oid IN ("
    "   SELECT format('%I.%I', schemaname, tablename)::regclass"
    "   FROM pg_publication_tables JOIN pub USING (pubname) WHERE NOT pubupdate))"
    "  AND pg_get_replica_identity_index(c.oid) IS NULL) ";

/* Each gives a row that says what is wrong and what to run, or no row. */
static const char *const checks[] = {
    "SELECT format('%s is not a table but a %s: follow the table that holds its rows', name,"
    " CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view'"
    " WHEN 'f' THEN 'foreign table' ELSE 'relation of another kind' END)"
    " FROM member WHERE relkind NOT IN ('r', 'p')",

    "SELECT format('wal_level is %s: run `ALTER SYSTEM SET wal_level = logical;` and restart"
    " PostgreSQL', level) FROM current_setting('wal_level') level WHERE level <> 'logical'",

    "SELECT format('the role may not replicate: run `ALTER ROLE %I REPLICATION;`', rolname)"
    " FROM pg_roles, given"
    " WHERE rolname = session_user AND NOT (replicates OR rolreplication OR rolsuper)",

    "SELECT format('the role may not use the schema: run `GRANT USAGE ON SCHEMA %s TO %I;`',"
    " relnamespace::regnamespace, current_user)"
    " FROM root WHERE NOT has_schema_privilege(relnamespace, 'USAGE')",

    "SELECT format('the role may not read the column: run `GRANT SELECT (%I) ON %s TO %I;`',"
    " attname, name, current_user) FROM root WHERE NOT has_column_privilege(oid, attname, "
    "'SELECT')",

    "SELECT format('row-level security would hide rows: run `ALTER ROLE %I BYPASSRLS;`',"
    " current_user) FROM root WHERE row_security_active(oid)",

    "SELECT format('the role may not write fences: run `GRANT EXECUTE ON FUNCTION %s TO %I;`',"
    " oid::regprocedure, current_user) FROM pg_proc WHERE proname = 'pg_logical_emit_message'"
    " AND proargtypes[2] = 'text'::regtype AND NOT has_function_privilege(oid, 'EXECUTE')",

    "SELECT format('%s is not logged: run `ALTER TABLE %1$s SET LOGGED;`', name)"
    " FROM member WHERE relkind = 'r' AND relpersistence <> 'p'",

    "SELECT format('equal values of type %s can be written in different ways: follow a column of"
    " text, varchar, integers, uuid or bytea, or run `ALTER TABLE %s ALTER %I TYPE text;`',"
    " format_type(atttypid, atttypmod), name, attname) FROM root, given"
    " WHERE base_type <> ALL ('{text,varchar,int2,int4,int8,uuid,bytea}'::regtype[]::oid[])",

    "SELECT format('values that differ can be equal under the collation %I: follow another column,"
    " or run `ALTER TABLE %s ALTER %I TYPE text COLLATE \"default\";`', collname, name, attname)"
    " FROM root JOIN pg_collation c ON c.oid = attcollation WHERE NOT collisdeterministic",

    "SELECT format('PostgreSQL does not publish the generated column %I: follow another, or run"
    " `ALTER TABLE %s ALTER %1$I DROP EXPRESSION;` and fill it by a trigger', attname, name)"
    " FROM member WHERE attgenerated <> ''",

    "SELECT format('there is no publication %I: run `%sCREATE PUBLICATION %1$I FOR TABLE %3$s;`',"
    " given.pub, sql, name) FROM given, root, keyless WHERE NOT EXISTS (SELECT FROM pub)",

    "SELECT format('%s is not published: run `%sALTER PUBLICATION %I ADD TABLE %1$s;`',"
    " name, sql, pubname) FROM member m, pub, keyless, given"
    " WHERE NOT puballtables AND (relkind = 'r' OR m.oid = root) AND NOT EXISTS ("
    "  SELECT FROM lineage JOIN pg_class c USING (oid) WHERE lineage.member = m.oid"
    "  AND (c.oid IN (SELECT prrelid FROM entry) OR c.relnamespace IN ("
    "   SELECT pnnspid FROM pg_publication_namespace WHERE pnpubid = pub.oid)))"
    " ORDER BY m.oid <> root",

    "SELECT format('the publication leaves out inserts or updates: run `%sALTER PUBLICATION %I"
    " SET (publish = ''insert, update, delete, truncate'');`', sql, pubname)"
    " FROM pub, keyless WHERE NOT (pubinsert AND pubupdate)",

    "SELECT format('the publication leaves out rows or the column: run `ALTER PUBLICATION %I DROP"
    " TABLE ONLY %s; ALTER PUBLICATION %1$I ADD TABLE ONLY %2$s;`', pubname, prrelid::regclass)"
    " FROM given, entry JOIN pg_attribute ON attrelid = prrelid"
    " WHERE attname = col AND (prqual IS NOT NULL OR attnum <> ALL (prattrs::int2[]))",

    "SELECT format('the rows of %s are published as its parent''s: follow the parent, or run"
    " `ALTER PUBLICATION %I SET (publish_via_partition_root = false);`', name, pubname)"
    " FROM root, pub WHERE relispartition AND pubviaroot",

    /* A follower that counted as a synchronous standby would confirm commits in place of the real
     * one, and block them when it stalled. */
    "SELECT format('synchronous_standby_names would make Tamis a synchronous standby: name only"
    " the real ones, as in `ALTER SYSTEM SET synchronous_standby_names = ''standby1''; SELECT"
    " pg_reload_conf();`') FROM regexp_split_to_table("
    "  lower(current_setting('synchronous_standby_names')), '[\\s,()\"]+') standby"
    " WHERE standby <> '' AND standby IN ('*', lower(current_setting('application_name')))",

    "SELECT format('no replication slot is free: run `ALTER SYSTEM SET max_replication_slots ="
    " %s;` and restart PostgreSQL', most::int + 10)"
    " FROM current_setting('max_replication_slots') most"
    " WHERE most::int <= (SELECT count(*) FROM pg_replication_slots)",
};

/* Half a statement is worse than none, so a later fault that does not fit waits for its turn. */
static void add_fault(struct error *faults, const char *fault)
{
    const size_t used = strlen(faults->text);
    const char *const separator = used > 0 ? "; " : "";
    if (used == 0 || used + strlen(separator) + strlen(fault) < sizeof faults->text)
        snprintf(faults->text + used, sizeof faults->text - used, "%s%s", separator, fault);
}

static bool run_checks(const struct table *table, struct database *database, bool replicates,
                       struct error *error)
{
    const char *const parameters[] = {
        table->oid.data,       table->members.data,         table->options->column,
        table->base_type.data, table->options->publication, replicates ? "true" : "false"};
    struct error faults = {.status = STATUS_DECLINED};
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        char sql[sizeof definitions + 1024];
        snprintf(sql, sizeof sql, "%s%s LIMIT 1", definitions, checks[i]);
        if (!database_run_with(database, sql, parameters, COUNT_OF(parameters), error))
            return false;
        if (database_n_rows(database) == 0)
            continue;
        add_fault(&faults, database_value(database, 0, 0));
        if (i == 0)
            break; /* No other advice holds for what is not a table. */
    }
    *error = faults;
    return faults.text[0] == '\0';
}

/* Hosted databases grant replication in ways of their own, so the test of it is to connect. */
bool fitness_connect(const struct follow_options *options, struct database *ordinary,
                     struct database *replication, struct table *table, struct error *error)
{
    if (!database_connect(ordinary, CONNECTION_ORDINARY, error))
        return false;
    struct error refusal;
    const bool replicates = database_connect(replication, CONNECTION_REPLICATION, &refusal);
    if (!table_describe(table, options, ordinary, error) ||
        !run_checks(table, ordinary, replicates, error))
        return false;
    if (!replicates) {
        *error = refusal;
        return false;
    }
    return database_run(ordinary, error, "COMMIT");
}

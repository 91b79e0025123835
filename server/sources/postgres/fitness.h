/* Whether a table can be followed truly and harmlessly, and if not, the SQL that mends it. */
#ifndef SERVER_SOURCES_POSTGRES_FITNESS_H
#define SERVER_SOURCES_POSTGRES_FITNESS_H

#include "server/sources/postgres/table.h"

/* Opens both connections and describes the table. It changes nothing in the database. The error
 * lists as many of the faults as it has room for. The caller frees all three in any case. */
MUST_CHECK bool fitness_connect(const struct follow_options *options, struct database *ordinary,
                                struct database *replication, struct table *table,
                                struct error *error);

#endif

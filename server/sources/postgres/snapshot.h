/* A temporary replication slot, and the column's values as of the slot's start. Every transaction
 * is either in that snapshot or in the stream after `start_lsn`. The server drops the slot when the
 * connection ends, however it ends. */
#ifndef SERVER_SOURCES_POSTGRES_SNAPSHOT_H
#define SERVER_SOURCES_POSTGRES_SNAPSHOT_H

#include "server/sources/postgres/table.h"

struct slot {
    char name[32];
    uint64_t start_lsn;
};

/* Creates a slot on a replication connection, and begins a transaction with its snapshot. That has
 * to wait for every transaction that has written. After `wait_s` it fails with STATUS_EXPIRED. */
MUST_CHECK bool snapshot_begin(struct database *database, unsigned wait_s, struct slot *slot,
                               struct error *error);

/* Adds the column's values to the load, counts them, and ends the transaction. It fails with
 * STATUS_STALE if the table is no longer as described. */
MUST_CHECK bool snapshot_copy(struct database *database, const struct table *table,
                              struct load *load, uint64_t *n_values, struct error *error);

/* Fails with STATUS_MISSING unless the connection leads to the server that has the slot. One URL
 * can lead to several, through its list of hosts, DNS or a proxy. */
MUST_CHECK bool slot_expect_at(const struct slot *slot, struct database *database,
                               struct error *error);

#endif

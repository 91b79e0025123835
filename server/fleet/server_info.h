/* Reading the text of a Redis or Valkey server's INFO. */
#ifndef SERVER_FLEET_SERVER_INFO_H
#define SERVER_FLEET_SERVER_INFO_H

#include <stdbool.h>
#include <stdint.h>

#include "lib/bytes.h"

/* The value is empty if there is no such field. */
struct bytes server_info_field(const char *info, const char *name);

/* These two read the section `server`. Valkey gives the version of Redis that it matches. */
bool server_info_is_older(const char *info, unsigned major, unsigned minor);
bool server_info_is_cluster(const char *info);

struct replication {
    bool is_master;
    uint64_t offset;       /* Of the end of the master's replication stream. */
    uint64_t n_online;     /* Replicas that have been sent the data, and may still be loading it. */
    uint64_t n_counted;    /* Those of them that have acknowledged an offset. */
    uint64_t least_offset; /* The least that a counted one has; UINT64_MAX if there is none. */
    /* Replicas that ever connected, less those that still are. It changes whenever one leaves, even
     * one that came and went between two readings. */
    uint64_t n_departures;
};

/* Reads those two sections. Only n_departures depends on `stats`. */
struct replication server_info_replication(const char *replication, const char *stats);

#endif

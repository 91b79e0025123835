/* All that a fleet keeps in its engine, and every operation on it. Each is atomic there.
 * docs/formats/fleet.md describes the keys.
 *
 * Calls take an open connection. STATUS_DECLINED means that the engine did nothing; after any other
 * failure it may have done everything. */
#ifndef SERVER_FLEET_ENGINE_LOG_H
#define SERVER_FLEET_ENGINE_LOG_H

#include "lib/buffer.h"
#include "server/fleet/engine.h"
#include "server/fleet/timeline.h"

/* An entry of the log. A failover can give a position to a second entry, but never a token. */
struct entry_id {
    uint64_t position; /* From 1, without gaps. */
    uint64_t token;
};

/* Bytes stored beside the log, in chunks: a checkpoint, or the filter that a change brings. */
struct blob {
    uint64_t id; /* 0 for none. */
    uint64_t size;
};

#define BLOB_CHUNK_SIZE (512 * KIB)

static inline uint64_t blob_n_chunks(struct blob blob)
{
    return divide_up(blob.size, BLOB_CHUNK_SIZE);
}

enum { CLAIM_TTL_MS = 5000 }; /* See terms_claim. */

/* The node that makes a call, and its fleet. A fleet gets a new id when it is seeded, and a node
 * whenever it starts. */
struct membership {
    uint64_t fleet_id;
    uint64_t node_id;
};

/* For ids and tokens: random, and never 0. */
uint64_t random_id(void);

enum log_condition {
    LOG_ABSENT = 0,   /* No trace of a fleet. */
    LOG_RESERVED = 1, /* No fleet, but a node has said that an empty one would be wrong. */
    LOG_DAMAGED = 2,  /* The log or the state is gone, and the other is left. */
    LOG_INTACT = 3,
};

/* Only the first two are set unless the log is intact. */
struct log_state {
    enum log_condition condition;
    uint64_t repairer; /* The node that has the claim to repair the log, or 0. */
    uint64_t fleet_id;
    uint64_t default_seed;
    bool was_seeded;  /* On purpose, rather than founded empty by the first node to come. */
    bool is_upgraded; /* It has no node of release 1.0: see fleet_upgrade. */
    /* False from when another server takes the log over, or a repair is claimed, until a term
     * begins. Meanwhile no entry is appended and no lease is granted. */
    bool is_open;
    struct entry_id head;
    uint64_t token_found; /* At the position asked about; 0 if the log has no such entry. */
    uint64_t first;       /* The oldest entry's position, unless the entry asked about is there. */
    struct entry_id base; /* Where a node starts: at the checkpoint, or empty at the beginning. */
    struct blob checkpoint;
    uint64_t acknowledged; /* The latest entry of the present term that a node has said is. */
    struct timeline timeline;
};

/* Looks for an entry, and tells the other nodes of one that is known to be acknowledged. */
MUST_CHECK bool engine_log_inspect(struct engine_connection *connection, struct entry_id wanted,
                                   struct term_position acknowledged, struct log_state *state,
                                   struct error *error);

/* These two do nothing unless the log is empty. */
MUST_CHECK bool engine_log_create(struct engine_connection *connection, uint64_t default_seed,
                                  struct error *error);
MUST_CHECK bool engine_log_reserve(struct engine_connection *connection, struct error *error);

/* Marks the fleet as upgraded, unless the engine has lost it or is full. */
MUST_CHECK bool engine_log_upgrade(struct engine_connection *connection, uint64_t fleet_id,
                                   bool *is_upgraded, struct error *error);

/* Starts a fleet from a checkpoint, at {1, fleet_id}, and deletes what was there. Unless it is to
 * `replace` one, a sound log declines it. */
MUST_CHECK bool engine_log_seed(struct engine_connection *connection, uint64_t fleet_id,
                                uint64_t default_seed, struct blob checkpoint, bool replace,
                                const struct timeline *timeline, struct error *error);

struct outgoing_batch {
    uint64_t ticket; /* Above those of the node's earlier batches, and no higher than its own. */
    struct buffer bytes;
    struct blob attachment; /* Once appended, it is kept as long as the entry. */
};

enum append_outcome { APPEND_CLOSED = 0, APPEND_DONE = 1, APPEND_ABSENT = 2 };

struct append_result {
    enum append_outcome outcome; /* The rest are set if it is APPEND_DONE. */
    uint64_t token;
    struct term_position at;
};

/* Finds the batch's entry if it is there already, and otherwise appends one if it `may_append`. */
MUST_CHECK bool engine_log_append(struct engine_connection *connection, struct membership who,
                                  const struct outgoing_batch *batch, bool may_append,
                                  struct append_result *result, struct error *error);

struct log_entry {
    struct entry_id id;
    uint64_t previous_token;
    uint64_t time_ms; /* The engine's, and never before that of the previous entry. */
    struct bytes batch;
};

enum { LOG_PAGE_SIZE = 64 };

/* Zero it before each read. */
struct log_page {
    struct log_entry entries[LOG_PAGE_SIZE];
    size_t n_entries;
    redisReply *reply; /* Holds the batches. The caller frees it, whatever happened. */
};

/* Reads the entries after `position`, waiting for the first if need be. They may not be the very
 * next ones: the caller checks that they chain. Other calls may be queued before the first of
 * these, and their replies are then read before the second. */
void engine_log_begin_read(struct engine_connection *connection, uint64_t position,
                           unsigned wait_ms);
MUST_CHECK bool engine_log_finish_read(struct engine_connection *connection, struct log_page *page,
                                       struct error *error);

struct leadership {
    bool is_leader;
    bool checkpoint_is_due;
};

/* Makes or keeps the node the leader if it `may_lead` and there is no other, and renews the loads
 * that it has open. */
MUST_CHECK bool engine_log_heartbeat(struct engine_connection *connection, struct membership who,
                                     bool may_lead, const uint64_t *loads, size_t n_loads,
                                     struct leadership *leadership, struct error *error);

MUST_CHECK bool engine_log_is_load_renewed(struct engine_connection *connection, uint64_t load,
                                           bool *is_renewed, struct error *error);

/* Names the blob that is to be the next checkpoint, and deletes any unfinished one. It is declined
 * unless the node is the leader, or is to `take_over` as that. */
MUST_CHECK bool engine_log_begin_checkpoint(struct engine_connection *connection,
                                            struct membership who, uint64_t blob_id, bool take_over,
                                            struct error *error);

/* Makes it the fleet's checkpoint, and trims the log behind the one before. It was captured at
 * position `from`, and is exact at `to`. */
MUST_CHECK bool engine_log_commit_checkpoint(struct engine_connection *connection,
                                             struct membership who, struct blob checkpoint,
                                             uint64_t from, struct entry_id to,
                                             struct error *error);

/* A blob that no entry or checkpoint comes to own is deleted some minutes after its last chunk. */
MUST_CHECK bool engine_log_put_chunk(struct engine_connection *connection, uint64_t blob_id,
                                     uint64_t index, struct bytes chunk, struct error *error);

/* Fails with STATUS_MISSING if it is gone. The caller frees *chunk, which is a string. */
MUST_CHECK bool engine_log_get_chunk(struct engine_connection *connection, uint64_t blob_id,
                                     uint64_t index, redisReply **chunk, struct error *error);

#endif

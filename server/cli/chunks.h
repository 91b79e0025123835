/* The client's side of SCANDUMP, LOADCHUNK and BACKUP. Calls fail as the client's do. */
#ifndef SERVER_CLI_CHUNKS_H
#define SERVER_CLI_CHUNKS_H

#include "lib/filter.h"
#include "server/client/client.h"
#include "server/loads/chunk.h"

#define STAGING_PREFIX "tamis-staging:"

/* A key on a server, and the commands that move it. */
struct remote_key {
    struct client *client;
    struct bytes key;
    enum filter_family family; /* BF or CF commands; 0 for FILTER, which only Tamis has. */
};

/* Start with {.from = ...}, and end with chunks_end. */
struct chunk_reader {
    struct remote_key from;
    bool is_backup;    /* Of every filter, so `from` needs only its client. */
    uint64_t iterator; /* Of `data`; 0 after the last chunk. */
    struct bytes data; /* Good until the next call. */
    uint64_t n_chunks; /* So far. The first is the header. */
    uint64_t size;     /* What the header announced; 0 if it cannot be read. */
    uint64_t received; /* Of that. */
    redisReply *reply;
};

MUST_CHECK bool chunks_next(struct chunk_reader *reader, struct error *error);
void chunks_end(struct chunk_reader *reader);

/* Cuts part of a file into the chunks of a dump. Set the first four, and zero the rest. */
struct chunk_cutter {
    struct chunk_header header;
    int fd;
    uint64_t offset;
    char *room; /* CHUNK_SIZE bytes. */

    uint64_t iterator; /* Of `data`. */
    struct bytes data; /* Good until the next call. */
    uint64_t n_cut;    /* Bytes of the file so far. */
    bool is_done;      /* `data` is the last chunk. */
};

/* Gives the header, and then each chunk until all are cut. Fails as file_read_at does. */
MUST_CHECK enum status chunks_cut(struct chunk_cutter *cutter);

MUST_CHECK bool chunks_send(struct remote_key to, uint64_t iterator, struct bytes data,
                            struct error *error);

/* Where a filter is loaded before it is renamed to `key`. The name follows from the key alone, so
 * that a second run finds what a killed one left. */
struct staging_key {
    char text[48];
};

struct staging_key staging_key_for(struct bytes key);
bool is_staging_key(struct bytes key);

/* Removes the staged filter, or cancels its load. */
MUST_CHECK bool staging_discard(struct client *client, const struct staging_key *staging,
                                struct error *error);

#endif

/* What stands for a whole filter, or for kept hashes, in a record or a snapshot: the bytes
 * themselves if they are few, and otherwise the number of a side file. Any thread may call.
 *
 * A side file stays while a change that names it is being tried, and until there is a snapshot
 * later than every journal file and snapshot that names it. */
#ifndef SERVER_STORE_PARCELS_H
#define SERVER_STORE_PARCELS_H

#include <stdatomic.h>
#include <stdint.h>

#include "lib/buffer.h"
#include "server/keyspace/change.h"
#include "server/store/directory.h"
#include "server/store/image.h"

#define PARCEL_MAX_SIZE (160 * KIB)

struct parcels;

/* Takes stock of the side files that are there. `dir` must outlive it. */
MUST_CHECK enum status parcels_create(const char *dir, struct parcels **out);
void parcels_destroy(struct parcels *parcels); /* Accepts NULL. */

/* Makes change->filter and change->kept durable. If it succeeds, parcels_settle must follow, with
 * the number of a journal file no older than the one that has the record, or 0 if none has. */
MUST_CHECK enum status parcels_pack(struct parcels *parcels, const struct change *change,
                                    struct buffer *parcel);
void parcels_settle(struct parcels *parcels, struct bytes parcel, uint64_t journal_number);

/* Removes the side files that nothing of this number or later names. */
void parcels_sweep(struct parcels *parcels, uint64_t number);

/* The size of the side files that the journal names from this number on, and no snapshot does. */
uint64_t parcels_bytes_since(struct parcels *parcels, uint64_t number);

enum parcel_handling {
    PARCELS_SERVE,   /* Large kept hashes are left to be verified when they are used. */
    PARCELS_INSPECT, /* Everything is verified, nothing written, and kept hashes are dropped. */
    PARCELS_SALVAGE, /* Everything is verified, and damaged kept hashes are dropped. */
};

/* Writes or reads on behalf of one snapshot or journal file at a time. */
struct parcel_codec {
    struct kept_codec kept;
    struct parcels *parcels;
    struct budget *budget;
    enum parcel_handling handling;
    uint64_t number; /* Of the snapshot or journal file. */

    uint64_t verified_bytes;
    uint64_t n_dropped;
    struct file_name culprit; /* After a failed read, the side file at fault; else number 0. */
};

struct parcel_codec parcel_codec_of(struct parcels *parcels, struct budget *budget,
                                    enum parcel_handling handling);

/* Gives the change the filter and kept hashes that its parcel stands for. The caller releases
 * them, even after a failure. */
MUST_CHECK enum status parcel_codec_open(struct parcel_codec *codec, struct change *change);

#endif

/* How the store attaches a whole filter, or kept hashes, to a record or a snapshot: inline if they
 * are small, and otherwise as the number of a side file. Any thread may call these functions.
 *
 * A side file stays while a change that names it is being tried, and until there is a snapshot
 * later than every journal file and snapshot that names it. */
#ifndef SERVER_STORE_ATTACHMENTS_H
#define SERVER_STORE_ATTACHMENTS_H

#include <stdatomic.h>
#include <stdint.h>

#include "lib/buffer.h"
#include "server/keyspace/change.h"
#include "server/log/image.h"
#include "server/store/directory.h"

#define ATTACHMENT_MAX_SIZE (160 * KIB)

struct attachments;

/* Lists the side files that are in the directory. `dir` must outlive it. */
MUST_CHECK enum status attachments_create(const char *dir, struct attachments **out);
void attachments_destroy(struct attachments *attachments); /* Accepts NULL. */

/* Makes change->filter and change->kept durable. If it succeeds, attachments_settle must follow,
 * with the number of a journal file no older than the one that has the record, or 0 if none has. */
MUST_CHECK enum status attachments_pack(struct attachments *attachments,
                                        const struct change *change, struct buffer *attachment);
void attachments_settle(struct attachments *attachments, struct bytes attachment,
                        uint64_t journal_number);

/* Removes the side files that no snapshot or journal file of this number or later names. */
void attachments_sweep(struct attachments *attachments, uint64_t number);

/* The size of the side files that the journal names from this number on, and no snapshot does. */
uint64_t attachments_bytes_since(struct attachments *attachments, uint64_t number);

enum attachment_handling {
    ATTACHMENTS_SERVE,   /* Large kept hashes are left to be verified when they are used. */
    ATTACHMENTS_INSPECT, /* Everything is verified, nothing written, and kept hashes are dropped. */
    ATTACHMENTS_SALVAGE, /* Everything is verified, and damaged kept hashes are dropped. */
};

/* Writes or reads the attachments of one snapshot or journal file at a time. */
struct attachment_codec {
    struct kept_codec kept;
    struct attachments *attachments;
    struct budget *budget;
    enum attachment_handling handling;
    uint64_t number; /* The number of that file. */

    uint64_t verified_bytes;
    uint64_t n_dropped;
    struct file_name failed_file; /* After a failed read, the side file at fault; else number 0. */
};

struct attachment_codec attachment_codec_of(struct attachments *attachments, struct budget *budget,
                                            enum attachment_handling handling);

/* Gives the change the filter and kept hashes of its attachment. The caller releases
 * them, even after a failure. */
MUST_CHECK enum status attachment_codec_open(struct attachment_codec *codec, struct change *change);

#endif

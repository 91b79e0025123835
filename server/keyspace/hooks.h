/* The ways in which other parts of the server take part in the changes to a keyspace. */
#ifndef SERVER_KEYSPACE_HOOKS_H
#define SERVER_KEYSPACE_HOOKS_H

#include "lib/buffer.h"
#include "server/util/progress.h"

struct actor;
struct change;
struct change_result;

/* Is told of every change that is applied, in order: the journal, and a checkpoint's tail. */
struct subscriber {
    /* Called after the change, under the pause or the shard lock that orders it, and cannot fail.
     * Only a CHANGE_TICK has a time, so applying the same changes again repeats the history. */
    void (*record)(struct subscriber *subscriber, const struct change *change);
    struct subscriber *next;
};

/* The one subscriber that makes changes durable, and that may refuse them: the journal. */
struct recorder {
    struct subscriber subscriber;
    /* Before a change: fails if its records could not be kept. */
    enum status (*admit)(struct recorder *recorder, const struct change *change);
    /* Around the records of one MULTI block, within a pause. */
    void (*bracket)(struct recorder *recorder, bool opening);

    /* Makes change->filter and change->kept recoverable, and writes what will stand for them in
     * the record. It may block, so the gate is not held unless a MULTI block holds it. `unpack`
     * follows once the change has been tried. */
    enum status (*pack)(struct recorder *recorder, const struct change *change,
                        struct buffer *attachment);
    void (*unpack)(struct recorder *recorder, struct bytes attachment, bool applied);

    /* Starts to make every record so far safe, and returns the position after them. A reply to a
     * write may be sent once `safe` has reached that. */
    uint64_t (*flush)(struct recorder *recorder);
    struct progress safe;
};

/* Orders changes among those of other servers, instead of applying them at once: the fleet. */
struct sequencer {
    /* As keyspace_commit. Only an actor that may block calls it. */
    enum status (*commit)(struct sequencer *sequencer, struct actor *actor,
                          const struct change *change, struct change_result *result);
};

/* Is told whenever a load is opened or ends, for whatever cause: server/loads/. */
struct load_observer {
    /* Called in the change's pause. `change` is NULL if it failed, though it may have expired its
     * key. */
    void (*observe)(struct load_observer *observer, const struct actor *actor,
                    const struct change *change, const struct change_result *result);
};

#endif

/* A client that makes random changes of every kind, and knows exactly what the server must hold.
 *
 * Its filters' error rates are so low that each answer tells whether the item is there. The one
 * change that was under way at a crash, or that the disk refused, may or may not have been made. */
#ifndef TESTS_SERVER_CRASH_MODEL_H
#define TESTS_SERVER_CRASH_MODEL_H

#include <hiredis/hiredis.h>
#include <stdbool.h>
#include <stdint.h>

enum { MODEL_ITEMS = 512 };

enum slot_name {
    SHARED_BLOOM, /* These two keys are written by every model at once, each with its own items. */
    SHARED_CUCKOO,
    OWN_BLOOM,
    OWN_CUCKOO,
    SLOPPY, /* Many of its adds answer 0, and all of them count. */
    WINDOW,
    COUNTING,
    COPIED, /* From COUNTING. */
    FIXED,
    MERGED, /* From FIXED. */
    XOR,
    N_SLOTS
};

/* What one key holds. */
struct slot {
    bool exists;
    bool is_renamed;
    uint64_t expire_at_s;
    uint64_t n_fillers; /* Items that only make a load large. */
    uint8_t counts[MODEL_ITEMS];
};

struct model {
    unsigned id;
    uint64_t random;
    redisContext *client;
    struct slot acknowledged[N_SLOTS];
    struct slot attempted[N_SLOTS];
    bool is_atomic; /* The attempt is made whole or not at all. */
    bool was_refused;
    char unexpected[300]; /* An error reply other than IOERR. */
};

/* Makes one change. False if it was not acknowledged, and model_verify must then come next. It
 * asserts nothing, so any thread may call it. */
bool model_step(struct model *model);

/* Each takes the steps that model_step takes only now and then. */
bool model_load_large_set(struct model *model);
bool model_save(struct model *model);

/* Fails the test unless the server holds what all the models together expect, and settles what
 * was in doubt. */
void model_verify(struct model *models, size_t n_models, redisContext *client);

#endif

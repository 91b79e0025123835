/* The commands that are sent, and what their replies must be.
 *
 * Items are numbered, and item n belongs to key n % n_keys, where its rank is n / n_keys. Each key
 * is filled with the lowest ranks, and adds go on from there.
 *
 * The tester has to be cheaper than a server that spends 25 ns on an item. So a command is
 * formatted once and only its digits are filled in, and replies are matched against the one shape
 * they may have: hiredis's reader spends longer than that on each element. */
#ifndef LOADTEST_WORKLOAD_H
#define LOADTEST_WORKLOAD_H

#include "lib/buffer.h"
#include "loadtest/options.h"

#define MAX_MEMBERS ((uint64_t)1 << 40)
enum { MAX_KEYS = 100000000, MAX_KEY_PREFIX = 200, ITEM_SIZE = 17 };

/* The commands of one kind of key. Each pair is for one item, then for many. */
struct target_commands {
    const char *name;
    const char *check[2];
    const char *add[2];
    const char *before_added; /* A word that precedes the many items of an add, or NULL. */
};

extern const struct target_commands TARGETS[];

struct key_name {
    char text[MAX_KEY_PREFIX + sizeof ":01234567"];
};

struct key_name key_name(const struct options *options, uint64_t key);
void item_write(char item[ITEM_SIZE], uint64_t number);

struct form {
    struct buffer text;
    size_t key_end;
    size_t first_item;
};

struct workload {
    const struct options *options;
    struct form check, add;
    char script[64];   /* That makes a check, if the options ask for one. */
    uint64_t n_filled; /* Of each key. */
    uint64_t random;
    uint64_t n_checks, n_adds; /* Commands made so far. */
    uint64_t max_adds;
};

struct command_note {
    bool adds;
    uint64_t coins; /* Tells which of a check's items are members. */
};

/* The commands that a connection sends together. */
struct pipeline {
    struct buffer request;
    size_t n_commands;
    struct command_note *notes; /* Room for options->pipeline of them. */
};

struct tally {
    uint64_t n_items;
    uint64_t n_members;
    uint64_t n_denied;
    uint64_t n_strangers;
    uint64_t n_false_positives;
};

/* False when out of memory. It needs workload_fini either way. */
MUST_CHECK bool workload_init(struct workload *workload, const struct options *options);
void workload_fini(struct workload *workload);

static inline bool workload_is_done(const struct workload *workload)
{
    return workload->n_adds == workload->max_adds;
}

/* Makes the next pipeline of a workload that is not done. False when out of memory. */
MUST_CHECK bool workload_next(struct workload *workload, struct pipeline *pipeline);

/* The item with this index among those added so far, of which there are n_adds * batch. */
uint64_t workload_added_item(const struct workload *workload, uint64_t index);

enum verdict { REPLIES_GOOD, REPLIES_UNFINISHED, REPLIES_UNEXPECTED };

/* Given all the replies so far. Good ones are added to the tally; unexpected ones set the problem.
 */
enum verdict workload_judge(const struct workload *workload, const struct pipeline *pipeline,
                            struct bytes replies, struct tally *tally, struct error *error);

#endif

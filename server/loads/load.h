/* This server's side of a load or rebuild that is open on a key, from CHANGE_OPEN to its end.
 *
 * Nobody tells a load that it is cancelled: that is so once its token is no longer open on the key.
 * One thread at a time uses a load. Unless a call says otherwise, its actor is inside the gate
 * before and after, but not all the while. */
#ifndef SERVER_LOADS_LOAD_H
#define SERVER_LOADS_LOAD_H

#include "lib/xor/hash_list.h"
#include "server/loads/builds.h"
#include "server/loads/input_file.h"
#include "server/util/list.h"

struct load {
    struct link link;
    struct builds *builds;
    uint64_t token;
    bool is_rebuild;
    bool is_automatic;
    bool refuses_shrink;     /* NOSHRINK, or a preload without allow-shrink. */
    bool has_empty_item;     /* A blank line can give it, so it does not count against a shrink. */
    struct filter_spec spec; /* What to build. It starts as the filter's own. */
    struct hash_list *hash_list; /* Hashes under spec.seed. */
    struct input_file file;      /* If open, a list that the build reads into the hash list. */
    struct bytes key;
    char key_data[];
};

/* Changes to a filter's parameters. A field that is 0 or not given changes nothing. */
struct load_options {
    double error_rate;
    bool has_layout, has_keep_hashes;
    enum xor_layout layout;
    bool keep_hashes;
};

/* Opens a load, or a rebuild, for the caller to end by load_abandon or through build.h. */
MUST_CHECK enum status load_open(struct builds *builds, struct actor *actor, struct bytes key,
                                 bool is_rebuild, struct load **out, struct problem *problem);

/* Takes the options over the filter's present parameters. The actor stays inside. */
void load_configure(struct load *load, const struct actor *actor,
                    const struct load_options *options);

/* The key's entry, or NULL if the load is cancelled. The actor stays inside. */
struct entry *load_entry(const struct load *load, const struct actor *actor);

/* Needs no actor. After STATUS_NOMEM the hash list may hold some of the items. */
MUST_CHECK enum status load_add(struct load *load, const struct bytes *items, size_t n_items);
/* The same, for a caller that has hashed the items under spec.seed. */
MUST_CHECK enum status load_add_hashed(struct load *load, const struct bytes *items,
                                       const uint64_t *hashes, size_t n_items);

/* Fails with STATUS_RANGE if `n_new` distinct items are so much fewer than `old` has that their
 * source was probably cut short. Needs no actor. */
MUST_CHECK enum status load_check_shrink(const struct filter *old, uint64_t n_new,
                                         struct problem *problem);

/* Sets the problem to the usual words for a failure of a load, and returns `status`. */
enum status load_explain(enum status status, struct problem *problem);

/* Logs and counts the failure, leaves it for XF.INFO unless it is STATUS_CANCELLED, closes the load
 * and destroys it. */
void load_abandon(struct load *load, struct actor *actor, enum status status,
                  const struct problem *problem);

/* Frees a load that is no longer open, which may take long. Needs no actor. Accepts NULL. */
void load_destroy(struct load *load);

/* Closes what could not be closed before, on a full disk for example. The actor is outside. */
void load_retry_closes(struct builds *builds, struct actor *actor);

/* Whether the last load of a key that has no filter failed lately, and if so why. */
bool load_first_failure(struct builds *builds, struct bytes key, struct problem *problem);

/* For a thread that sends no reply: hands what it has committed to the journal's file. */
void load_flush(const struct keyspace *keyspace);

#endif

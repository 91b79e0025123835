/* An Xor load or rebuild, from when it is opened until its build takes it over.
 *
 * Unless a call says otherwise, its actor is inside the gate before and after. */
#ifndef SERVER_LOADS_LOAD_H
#define SERVER_LOADS_LOAD_H

#include "lib/xor/hash_list.h"
#include "lib/xor/spec.h"
#include "server/loads/registry.h"

/* Changes to a filter's parameters. A field that is 0 or not given changes nothing. */
struct load_options {
    double error_rate;
    bool has_layout, has_keep_hashes;
    enum xor_layout layout;
    bool keep_hashes;
    bool refuses_shrink;
};

/* The parameters of a key that has not been loaded yet. */
struct filter_spec load_placeholder_spec(const struct actor *actor);

/* Opens a load, or a rebuild, for the caller to end by load_abandon or through build.h. Returns
 * NULL on failure. */
struct load *load_begin(struct loads *loads, struct actor *actor, struct bytes key, bool is_rebuild,
                        struct error *error);

/* The same for a load that the caller has added to the registry. A failure ends the load. */
MUST_CHECK bool load_open(struct load *load, struct actor *actor, struct error *error);

/* Takes the options over those of the key's declaration, and those over the filter's own. */
void load_configure(struct load *load, const struct actor *actor,
                    const struct load_options *options);

/* Needs no gate. After STATUS_NOMEM the load may hold some of the items. */
MUST_CHECK enum status load_add(struct load *load, const struct bytes *items, size_t n_items);
/* The same, for a caller that has hashed the items under spec.seed. */
MUST_CHECK enum status load_add_hashed(struct load *load, const struct bytes *items,
                                       const uint64_t *hashes, size_t n_items);

/* Fails with STATUS_RANGE if `n_new` distinct items are so much fewer than `old` has that their
 * source was probably cut short. */
MUST_CHECK bool load_check_shrink(const struct filter *old, uint64_t n_new, struct error *error);

/* As `succeeded`, in the usual words for the failure of a load. */
bool load_succeeded(enum status status, struct error *error);

/* Logs and counts the failure, leaves it for XF.INFO unless it is a cancellation, and ends the
 * load. */
void load_abandon(struct load *load, struct actor *actor, const struct error *error);

#endif

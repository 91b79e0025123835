/* Bits are ORed into an existing destination in place, a few kilobytes to a change, so that
 * adds to it go on meanwhile and none is lost. A new destination is built outside the gate, and
 * appears whole.
 */
#include "server/commands/groups.h"

#include "lib/bloom/bloom.h"
#include "server/commands/call.h"
#include "server/commands/items.h"
#include "server/fleet/fleet.h"
#include "server/keyspace/lazy_free.h"

/* Retains the filter under each source key. Replies if it fails. */
static bool retain_sources(const struct call *call, struct filter **sources, size_t n_sources)
{
    const struct entry *destination = NULL;
    enum status status = fleet_catch_up(call->services->fleet, call->actor);
    if (status == STATUS_OK)
        status = call_find(call, call->args[1], FAMILY_BLOOM, &destination);
    if (status != STATUS_OK && status != STATUS_MISSING) {
        call_fail(call, status);
        return false;
    }
    for (size_t i = 0; i < n_sources; i++) {
        const struct bytes key = call->args[2 + i];
        const struct entry *entry = NULL;
        status = items_find(call, key, FAMILY_BLOOM, &entry);
        if (status != STATUS_OK) {
            call_fail(call, status);
            return false;
        }
        sources[i] = filter_retain(entry->filter);
        const char *const problem =
            bloom_merge_problem(destination != NULL ? destination->filter : sources[0], sources[i]);
        if (problem != NULL) {
            reply_error(call->reply, "ERR cannot merge '%.*s': %s", QUOTED(key), problem);
            return false;
        }
    }
    return true;
}

struct merge {
    const struct call *call;
    struct filter *const *sources;
    size_t n_sources;
    struct filter *destination;
    bool is_live; /* The destination is under its key, and the actor is inside the gate. */
};

static enum status step(const struct merge *merge, struct effect effect)
{
    const struct call *const call = merge->call;
    if (keyspace_is_stopping(call->actor->keyspace))
        return STATUS_CANCELLED;
    if (!merge->is_live)
        return filter_maintain(merge->destination, effect.op, effect.words, effect.n_words,
                               &(uint64_t){0}, NULL);
    const struct entry *const entry = keyspace_find(call->actor, call->args[1]);
    if (entry == NULL || entry->filter != merge->destination)
        return STATUS_REHASH;
    return call_maintain(call, call->args[1], merge->destination, effect, &(uint64_t){0});
}

static enum status take_steps(const struct merge *merge)
{
    enum status status = STATUS_OK;
    uint64_t operands[FILTER_MAX_OPERANDS];
    for (size_t i = 0; i < merge->n_sources; i++) {
        uint64_t cursor = 0;
        size_t n = 0;
        while (status == STATUS_OK &&
               (n = bloom_merge_operands(merge->sources[i], &cursor, operands)) > 0)
            status = step(merge, (struct effect){OP_MERGE, 0, operands, n});
    }
    if (status != STATUS_OK)
        return status;

    struct actor *const actor = merge->call->actor;
    struct bloom_recount recount = {0};
    if (merge->is_live)
        keyspace_leave(actor);
    while (bloom_recount_step(merge->destination, &recount) &&
           !keyspace_is_stopping(actor->keyspace))
        continue;
    if (merge->is_live)
        keyspace_enter(actor);
    return step(merge, (struct effect){OP_RECOUNT, 0, &recount.items, 1});
}

/* Fails with STATUS_EXISTS if the key was taken meanwhile. */
static enum status merge_into_new(struct merge merge)
{
    struct actor *const actor = merge.call->actor;
    const struct filter_spec spec = filter_describe(merge.sources[0]).spec;
    keyspace_leave(actor);
    enum status status = filter_create(&spec, keyspace_budget(actor->keyspace), &merge.destination);
    if (status == STATUS_OK)
        status = take_steps(&merge);
    if (status == STATUS_OK) {
        const struct change put = {
            .type = CHANGE_PUT, .key = merge.call->args[1], .filter = merge.destination};
        status = keyspace_commit(actor, &put, NULL);
    }
    filter_release(merge.destination);
    keyspace_enter(actor);
    return status;
}

static enum status merge_in_place(struct merge merge)
{
    const struct entry *entry = NULL;
    enum status status = call_find(merge.call, merge.call->args[1], FAMILY_BLOOM, &entry);
    if (status != STATUS_OK)
        return status;
    if (bloom_merge_problem(entry->filter, merge.sources[0]) != NULL)
        return STATUS_REHASH;
    merge.destination = filter_retain(entry->filter);
    merge.is_live = true;
    status = take_steps(&merge);
    lazy_free_filter(merge.call->actor->keyspace, merge.destination);
    return status;
}

void merge_filters(const struct call *call)
{
    enum { MAX_SOURCES = 1024 };
    struct filter *sources[MAX_SOURCES] = {0};
    const size_t n_sources = call->n_args - 2;
    if (n_sources > MAX_SOURCES) {
        reply_error(call->reply, "ERR at most %d filters can be merged at once", MAX_SOURCES);
        return;
    }
    if (retain_sources(call, sources, n_sources)) {
        const struct merge merge = {.call = call, .sources = sources, .n_sources = n_sources};
        const enum status status = keyspace_find(call->actor, call->args[1]) == NULL
                                       ? merge_into_new(merge)
                                       : STATUS_EXISTS;
        call_conclude(call, status == STATUS_EXISTS ? merge_in_place(merge) : status);
    }
    for (size_t i = 0; i < n_sources; i++)
        lazy_free_filter(call->actor->keyspace, sources[i]);
}

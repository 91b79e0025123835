/* Bits are ORed into the destination where it stands, a few kilobytes to a change, so that adds to
 * it go on meanwhile and none is lost. */
#include "server/commands/merge.h"

#include "lib/bloom/bloom.h"

/* Retains the filter under each source key. Replies if it fails. */
static bool gather(const struct call *call, struct filter **sources, size_t n_sources)
{
    struct entry *destination = NULL;
    enum status status = call_find(call, call->args[1], FAMILY_BLOOM, &destination);
    if (status != STATUS_OK && status != STATUS_MISSING) {
        call_fail(call, status);
        return false;
    }
    for (size_t i = 0; i < n_sources; i++) {
        const struct bytes key = call->args[2 + i];
        struct entry *entry = NULL;
        status = call_find(call, key, FAMILY_BLOOM, &entry);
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

/* Retains the destination, creating it if it is missing. */
static enum status open_destination(const struct call *call, const struct filter *model,
                                    struct filter **destination)
{
    const struct filter_spec spec = filter_describe(model).spec;
    const struct change create = {.type = CHANGE_CREATE, .key = call->args[1], .spec = &spec};
    enum status status = keyspace_commit(call->actor, &create, NULL);
    struct entry *entry = NULL;
    if (status == STATUS_OK || status == STATUS_EXISTS)
        status = call_find(call, call->args[1], FAMILY_BLOOM, &entry);
    if (status != STATUS_OK)
        return status;
    if (bloom_merge_problem(entry->filter, model) != NULL)
        return STATUS_REHASH;
    *destination = filter_retain(entry->filter);
    return STATUS_OK;
}

static enum status step(const struct call *call, const struct filter *destination,
                        struct effect effect)
{
    const struct entry *const entry = keyspace_find(call->actor, call->args[1]);
    if (entry == NULL || entry->filter != destination)
        return STATUS_REHASH;
    return call_maintain(call, call->args[1], destination, effect, &(uint64_t){0});
}

static enum status merge(const struct call *call, struct filter *const *sources, size_t n_sources)
{
    struct filter *destination = NULL;
    enum status status = open_destination(call, sources[0], &destination);
    uint64_t operands[FILTER_MAX_OPERANDS];
    for (size_t i = 0; i < n_sources; i++) {
        uint64_t cursor = 0;
        size_t n = 0;
        while (status == STATUS_OK && (n = bloom_merge_operands(sources[i], &cursor, operands)) > 0)
            status = step(call, destination, (struct effect){OP_MERGE, 0, operands, n});
    }

    if (status == STATUS_OK) {
        struct bloom_census census = {0};
        while (bloom_census_step(destination, &census))
            actor_yield(call->actor);
        status = step(call, destination, (struct effect){OP_RECOUNT, 0, &census.items, 1});
    }
    actor_leave(call->actor);
    filter_release(destination);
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
    if (gather(call, sources, n_sources))
        call_conclude(call, merge(call, sources, n_sources));
    for (size_t i = 0; i < n_sources; i++)
        filter_release(sources[i]);
}

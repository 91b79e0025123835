#include "server/commands/creation.h"

#include "lib/bloom/bloom.h"
#include "lib/cuckoo/spec.h"
#include "server/commands/key_writes.h"
#include "server/fleet/fleet.h"
#include "server/loads/registry.h"

/* In a fleet, every add carries the spec of the filter that it may have to create. A lean one would
 * stop the nodes of release 1.0 at the first add of a rolling upgrade. */
static void choose_sizing(const struct call *call, struct filter_spec *spec)
{
    const struct fleet *const fleet = call->services->fleet;
    const bool is_free = fleet == NULL || fleet_is_upgraded(fleet);
    spec->sizing = is_free ? filter_best_sizing(spec) : SIZING_ORIGINAL;
}

struct creation creation_defaults(const struct call *call, enum filter_family family)
{
    const struct settings *const settings = call->services->settings;
    const uint64_t seed = keyspace_default_seed(call->actor);
    if (family == FAMILY_BLOOM) {
        struct creation creation = {.spec = {.kind = KIND_BLOOM,
                                             .seed = seed,
                                             .error_rate = settings->bf_error_rate,
                                             .capacity = settings->bf_initial_size,
                                             .expansion = (uint32_t)settings->bf_expansion_factor}};
        choose_sizing(call, &creation.spec);
        return creation;
    }
    return (struct creation){
        .spec = {.kind = KIND_CUCKOO,
                 .seed = seed,
                 .error_rate = settings->cf_error_rate,
                 .capacity = settings->cf_initial_size,
                 .expansion = (uint32_t)settings->cf_expansion_factor,
                 .parameters = {settings->cf_bucket_size, settings->cf_max_iterations}}};
}

/* An option that a family's table lacks is never given, and so changes nothing. */
static void apply_options(const struct call *call, const struct option_value *values,
                          struct creation *creation)
{
    struct filter_spec *const spec = &creation->spec;
    if (values[OPT_EX].given)
        creation->expire_at_ms = call->actor->now_ms + values[OPT_EX].number * 1000;
    if (values[OPT_ERROR].given)
        spec->error_rate = values[OPT_ERROR].rate;
    spec->capacity = number_or(values[OPT_CAPACITY], spec->capacity);
    spec->expansion = (uint32_t)number_or(values[OPT_EXPANSION], spec->expansion);
    spec->seed = number_or(values[OPT_SEED], spec->seed);
    if (values[OPT_BUCKETSIZE].given)
        spec->parameters[CUCKOO_BUCKET_SIZE] = values[OPT_BUCKETSIZE].number;
    if (values[OPT_MAXITERATIONS].given)
        spec->parameters[CUCKOO_MAX_ITERATIONS] = values[OPT_MAXITERATIONS].number;
    if (values[OPT_NONSCALING].given || values[OPT_COUNTING].given)
        spec->expansion = 0;
    if (values[OPT_COUNTING].given)
        spec->kind = KIND_COUNTING;
    if (values[OPT_WINDOW].given) {
        spec->kind = KIND_WINDOW;
        spec->parameters[WINDOW_LENGTH_MS] = values[OPT_WINDOW].number * 1000;
        spec->parameters[WINDOW_START_MS] = call->actor->now_ms;
    }
    choose_sizing(call, spec);
}

struct creation creation_of_pattern(const struct call *call, const struct key_pattern *pattern,
                                    const struct option_value *values)
{
    const struct option_value declared[N_CREATION_OPTIONS] = {
        [OPT_ERROR] = {pattern->error_rate > 0, .rate = pattern->error_rate},
        [OPT_CAPACITY] = {pattern->capacity > 0, .number = pattern->capacity},
        [OPT_WINDOW] = {pattern->window_s > 0, .number = pattern->window_s},
        [OPT_EX] = {pattern->expire_s > 0, .number = pattern->expire_s}};
    struct creation creation = creation_defaults(call, pattern->family);
    apply_options(call, declared, &creation);
    if (values != NULL)
        apply_options(call, values, &creation);
    creation.flags = pattern->window_s > 0 ? CHANGE_DECLARED : 0;
    return creation;
}

bool creation_plan(const struct call *call, enum filter_family family,
                   const struct option_value values[static N_CREATION_OPTIONS],
                   struct creation *creation)
{
    *creation = creation_defaults(call, family);
    apply_options(call, values, creation);

    const char *const problem = filter_spec_problem(&creation->spec);
    if (family == FAMILY_CUCKOO &&
        creation->spec.capacity < 2 * number_or(values[OPT_BUCKETSIZE], 2))
        reply_error(call->reply, CUCKOO_CAPACITY_RANGE);
    else if (problem != NULL)
        reply_error(call->reply, "ERR %s", problem);
    else
        return true;
    return false;
}

void creation_reserve(const struct call *call, enum filter_family family,
                      const struct option_value values[static N_CREATION_OPTIONS])
{
    struct creation creation;
    if (!creation_plan(call, family, values, &creation))
        return;
    if (declared_find(&call->services->loads->declared, call->args[1]) != NULL) {
        call_fail(call, STATUS_EXISTS); /* An empty filter would deny all that its source holds. */
        return;
    }
    const struct change create = {.type = CHANGE_CREATE,
                                  .key = call->args[1],
                                  .spec = &creation.spec,
                                  .expire_at_ms = creation.expire_at_ms};
    write_key(call, &create, NULL);
}

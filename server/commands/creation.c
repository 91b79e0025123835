#include "server/commands/creation.h"

#include "lib/cuckoo/spec.h"
#include "server/commands/key_writes.h"
#include "server/config/settings.h"

struct creation creation_defaults(const struct call *call, enum filter_family family)
{
    const struct settings *const settings = call->services->settings;
    const uint64_t seed = keyspace_default_seed(call->actor);
    if (family == FAMILY_BLOOM)
        return (struct creation){.spec = {.kind = KIND_BLOOM,
                                          .seed = seed,
                                          .error_rate = settings->bf_error_rate,
                                          .capacity = settings->bf_initial_size,
                                          .expansion = (uint32_t)settings->bf_expansion_factor}};
    return (struct creation){
        .spec = {.kind = KIND_CUCKOO,
                 .seed = seed,
                 .error_rate = settings->cf_error_rate,
                 .capacity = settings->cf_initial_size,
                 .expansion = (uint32_t)settings->cf_expansion_factor,
                 .parameters = {settings->cf_bucket_size, settings->cf_max_iterations}}};
}

bool creation_finish(const struct call *call, struct creation *creation, struct option_value ex)
{
    if (ex.given)
        creation->expire_at_ms = call->actor->now_ms + ex.number * 1000;
    const char *const problem = filter_spec_problem(&creation->spec);
    if (problem != NULL)
        reply_error(call->reply, "ERR %s", problem);
    return problem == NULL;
}

void creation_reserve(const struct call *call, const struct creation *creation)
{
    const struct change create = {.type = CHANGE_CREATE,
                                  .key = call->args[1],
                                  .spec = &creation->spec,
                                  .expire_at_ms = creation->expire_at_ms};
    write_key(call, &create, NULL);
}

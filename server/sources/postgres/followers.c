#include "server/sources/postgres/followers.h"

#include <stdlib.h>

#include "server/sources/postgres/relay.h"

struct followers {
    struct pacing pacing;
    size_t n_filters;
    struct followed {
        struct follower *follower; /* On a lone server. */
        struct relay *relay;       /* In a fleet. */
    } filters[];
};

bool followers_start(struct declared *declared, struct fleet *fleet, struct followers **out,
                     struct error *error)
{
    struct followers *const followers =
        calloc(1, sizeof *followers + declared->n_sources * sizeof(struct followed));
    *out = followers;
    if (followers == NULL)
        return succeeded(STATUS_NOMEM, error);
    for (size_t i = 0; i < declared->n_sources; i++) {
        struct filter_source *const source = &declared->sources[i];
        if (source->freshness == NULL)
            continue;
        struct followed *const filter = &followers->filters[followers->n_filters++];
        if (fleet != NULL)
            filter->relay = relay_start(source, fleet, &followers->pacing);
        else
            filter->follower = follower_start(source, source->freshness, &followers->pacing);
        if (filter->relay == NULL && filter->follower == NULL)
            return FAIL(error, "not enough memory, threads or file descriptors to follow a table");
    }
    return true;
}

void followers_stop(struct followers *followers)
{
    for (size_t i = 0; followers != NULL && i < followers->n_filters; i++) {
        relay_stop(followers->filters[i].relay);
        follower_stop(followers->filters[i].follower);
    }
    free(followers);
}

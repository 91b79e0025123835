#include "server/fleet/majority.h"

static bool names(const struct opinion *opinion, const struct endpoint *master)
{
    return opinion->asked_ms != 0 && endpoint_equal(&opinion->master, master);
}

/* The opinion that was asked for latest, of those whose master a majority has named since. */
static const struct opinion *find_agreed(const struct opinion *opinions, size_t n_opinions)
{
    const struct opinion *agreed = NULL;
    for (const struct opinion *one = opinions; one < opinions + n_opinions; one++) {
        size_t n_since = 0;
        for (size_t i = 0; i < n_opinions; i++)
            n_since += names(&opinions[i], &one->master) && opinions[i].asked_ms >= one->asked_ms;
        if (n_since > n_opinions / 2 && (agreed == NULL || one->asked_ms > agreed->asked_ms))
            agreed = one;
    }
    return agreed;
}

static bool is_current(const struct opinion *opinion, uint64_t now_ms)
{
    return opinion->asked_ms != 0 && now_ms < opinion->answered_ms + SENTINEL_TIMEOUT_MS;
}

struct majority majority_of(const struct opinion *opinions, size_t n_opinions, uint64_t now_ms)
{
    const struct opinion *const agreed = find_agreed(opinions, n_opinions);
    if (agreed == NULL)
        return (struct majority){0};
    struct majority majority = {agreed->master, agreed->asked_ms, .unanimous_ms = UINT64_MAX};
    uint64_t epoch = 0;
    size_t n_current = 0;
    for (const struct opinion *one = opinions; one < opinions + n_opinions; one++) {
        const bool agrees = names(one, &majority.master);
        const bool vouches = agrees && !one->is_failing_over && one->n_sentinels <= n_opinions;
        majority.unanimous_ms = min_u64(majority.unanimous_ms, vouches ? one->asked_ms : 0);
        majority.n_replicas = max_u64(majority.n_replicas, one->n_replicas);
        n_current += agrees && is_current(one, now_ms);
        epoch = max_u64(epoch, agrees ? one->epoch : 0);
    }
    majority.is_recent = n_current > n_opinions / 2;
    for (const struct opinion *one = opinions; one < opinions + n_opinions; one++)
        majority.is_contested |=
            is_current(one, now_ms) && (one->is_failing_over || one->epoch > epoch);
    return majority;
}

/* A Sentinel marks its failover before it promotes a replica. So either the one that did would have
 * said so when asked, or the others would have heard of it by now. */
bool majority_rules_out_promotion(const struct majority *majority, uint64_t left_ms)
{
    return majority->unanimous_ms >= left_ms || majority->agreed_ms >= left_ms + SENTINEL_NEWS_MS;
}

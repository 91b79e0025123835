#include "server/sources/postgres/relay.h"

#include <stdlib.h>

#include "lib/hash.h"
#include "server/fleet/duty.h"
#include "server/sources/postgres/halt.h"
#include "server/util/clock.h"
#include "server/util/scheduler.h"

/* A node that cannot follow stands aside, since another may reach the database. */
enum { MAX_FAILURES = 6, STAND_ASIDE_MS = 2 * DUTY_MAX_POLL_MS };

struct relay {
    struct task task;
    struct filter_source *source;
    struct pacing *pacing;
    struct duty *duty;
    uint64_t tenure;
    uint64_t aside_until_ms;
    struct follower *follower; /* NULL unless this node holds the duty. */
    struct freshness own;      /* The follower's. */
};

static void show(struct freshness *freshness, struct duty_news news)
{
    const uint64_t as_of_ns = news.as_of_ms * NS_PER_MS;
    if (as_of_ns != 0 && as_of_ns + freshness->max_lag_ns > clock_steady_ns()) {
        freshness->form = (enum value_form)news.detail;
        freshness_confirm(freshness, as_of_ns);
    } else {
        freshness_revoke(freshness);
    }
}

/* News can be a fence's interval and three polls old, which is well within max-lag. */
static uint64_t poll_duty(void *argument)
{
    struct relay *const relay = argument;
    if (relay->follower != NULL && follower_n_failures(relay->follower) >= MAX_FAILURES)
        relay->aside_until_ms = clock_steady_ms() + STAND_ASIDE_MS;
    struct duty_news own = {relay->own.as_of_ns / NS_PER_MS};
    own.detail = relay->own.form;
    const struct duty_state state =
        duty_poll(relay->duty, clock_steady_ms() >= relay->aside_until_ms, own);
    show(source_freshness(relay->source), state.news);

    if (state.tenure != relay->tenure) {
        follower_stop(relay->follower);
        relay->follower = NULL;
        relay->tenure = state.tenure;
    }
    if (relay->tenure != 0 && relay->follower == NULL)
        relay->follower = follower_start(relay->source, &relay->own, relay->pacing);
    return max_u64(min_u64(relay->own.max_lag_ns / NS_PER_MS / 10, DUTY_MAX_POLL_MS), 1);
}

/* The URL is left out, since nodes may reach one database by different addresses. */
static uint64_t definition_of(const struct follow_options *options)
{
    const uint64_t table = hash_bytes(0, options->table, strlen(options->table));
    return hash_bytes(table, options->column, strlen(options->column));
}

struct relay *relay_start(struct filter_source *source, struct fleet *fleet, struct pacing *pacing)
{
    const struct follow_options *const options = source_follow_options(source);
    struct relay *const relay = malloc(sizeof *relay);
    if (relay == NULL)
        return NULL;
    *relay = (struct relay){.source = source,
                            .pacing = pacing,
                            .duty = duty_create(fleet, source_key(source), definition_of(options))};
    if (!freshness_init(&relay->own, options->max_lag_ms) || relay->duty == NULL) {
        relay_stop(relay);
        return NULL;
    }
    task_start(&relay->task, poll_duty, relay, 0);
    return relay;
}

void relay_stop(struct relay *relay)
{
    if (relay == NULL)
        return;
    task_stop(&relay->task);
    follower_stop(relay->follower);
    duty_destroy(relay->duty);
    freshness_fini(&relay->own);
    free(relay);
}

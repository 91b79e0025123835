#include "server/fleet/duty.h"

#include <stdlib.h>

#include "server/fleet/script_call.h"
#include "server/fleet/state.h"
#include "server/util/clock.h"

enum { HOLD_MS = 6 * DUTY_MAX_POLL_MS };

/* The time that a post spends on its way is added to its age. `sent` is no later than the engine's
 * time when the post was sent. */
/* clang-format off */
static const char script_poll[] =
    "local server, node, position, token, wants, ttl, tenure, definition, id, age, sent, detail,\n"
    "  name = unpack(ARGV)\n"
    LUA_KEYS LUA_TOKEN_AT
    "local duty, now = prefix .. 'duty:' .. name, redis.call('TIME')\n"
    "now = now[1] * 1000 + math.floor(now[2] / 1000)\n"
    "if not " LUA_IS_OPEN " then return {0} end\n"
    "local term, head, last = unpack(redis.call('HMGET', state, 'term', 'position', 'token'))\n"
    "if (position == head and last or token_at(position)) ~= token then return {0} end\n"
    "local holder = redis.call('HGET', duty, 'node')\n"
    "local holds = wants == '1' and (not holder or holder == node)\n"
    "if holds then\n"
    "  age = holder and tenure == term and age ~= '0' and age + math.max(0, now - sent) or 0\n"
    "  redis.call('HSET', duty, 'node', node, 'term', term, 'definition', definition, 'id', id,\n"
    "    'position', head, 'age', string.format('%d', age), 'detail', detail)\n"
    "  redis.call('PEXPIRE', duty, ttl)\n"
    "elseif holder == node then\n"
    "  redis.call('DEL', duty)\n"
    "end\n"
    "local post = redis.call('HMGET', duty, 'term', 'definition', 'id', 'position', 'age', 'detail')\n"
    "if post[1] ~= term or post[2] ~= definition then post = {} end\n"
    "return {term, now, holds and 1 or 0, unpack(post, 3)}\n";
/* clang-format on */

struct post {
    uint64_t position; /* The log's head when it was made. */
    struct duty_news news;
};

struct duty {
    struct fleet *fleet;
    struct engine_connection *connection;
    struct bytes name;
    uint64_t definition;
    struct duty_state state;

    /* Of the last poll that was answered. */
    uint64_t term, post_id;
    uint64_t sent_ms, answered_ms, engine_ms;

    struct post pending; /* One whose changes this node had not yet applied; or zeroes. */
};

struct duty *duty_create(struct fleet *fleet, struct bytes name, uint64_t definition)
{
    struct duty *const duty = malloc(sizeof *duty);
    if (duty == NULL)
        return NULL;
    *duty = (struct duty){fleet, engine_connection_create(&fleet->engine), name, definition};
    if (duty->connection != NULL)
        return duty;
    free(duty);
    return NULL;
}

void duty_destroy(struct duty *duty)
{
    if (duty != NULL)
        engine_connection_destroy(duty->connection);
    free(duty);
}

enum result { TERM, ENGINE_MS, HOLDS, POST_ID, POSITION, AGE_MS, DETAIL, N_RESULTS };

static void take_pending(struct duty *duty, uint64_t applied)
{
    if (duty->pending.position != 0 && duty->pending.position <= applied) {
        duty->state.news = duty->pending.news;
        duty->pending = (struct post){0};
    }
}

static void read_post(struct duty *duty, const uint64_t *results, uint64_t applied)
{
    if (results[TERM] != duty->term || results[AGE_MS] == 0) {
        duty->state.news = (struct duty_news){0};
        duty->pending = (struct post){0};
        return;
    }
    take_pending(duty, applied);
    if (results[POST_ID] != duty->post_id && duty->pending.position == 0) {
        const uint64_t as_of_ms = duty->sent_ms - min_u64(results[AGE_MS], duty->sent_ms);
        duty->pending = (struct post){results[POSITION], {as_of_ms, results[DETAIL]}};
        take_pending(duty, applied);
    }
}

struct duty_state duty_poll(struct duty *duty, bool wants_it, struct duty_news own)
{
    struct engine_connection *const connection = duty->connection;
    struct error error;
    uint64_t results[N_RESULTS] = {0};
    if (engine_connect(connection, &error)) {
        const struct entry_id applied = applier_last(&duty->fleet->applier);
        const uint64_t now_ms = clock_steady_ms();
        /* Both are rounded towards a greater age. */
        const uint64_t age_ms = own.as_of_ms != 0 ? now_ms - own.as_of_ms + 2 : 0;
        const uint64_t engine_ms = duty->engine_ms + (now_ms - duty->answered_ms) - 1;
        script_begin(connection, script_poll, 1,
                     NUMBERS(connection->server_id, duty->fleet->health.node_id, applied.position,
                             applied.token, wants_it && health_takes_writes(&duty->fleet->health),
                             HOLD_MS, duty->state.tenure, duty->definition, random_id(), age_ms,
                             engine_ms, own.detail));
        script_send_bytes(connection, duty->name);
        if (script_finish(connection, results, N_RESULTS, &error) && results[TERM] != 0) {
            read_post(duty, results, applied.position);
            duty->state.tenure = results[HOLDS] ? results[TERM] : 0;
            duty->term = results[TERM];
            duty->post_id = results[POST_ID];
            duty->sent_ms = now_ms;
            duty->answered_ms = clock_steady_ms();
            duty->engine_ms = results[ENGINE_MS];
        }
    }
    if (clock_steady_ms() >= duty->sent_ms + HOLD_MS)
        duty->state.tenure = 0;
    return duty->state;
}

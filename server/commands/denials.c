#include "server/commands/denials.h"

#include "server/commands/clients.h"

enum verdict denials_judge(const struct call *call, const struct freshness *freshness)
{
    const enum verdict verdict = freshness_judge(freshness, call->session->arrived_ns);
    const bool may_wait = call->may_wait && !actor_is_pausing(call->actor);
    return verdict == VERDICT_WAIT && !may_wait ? VERDICT_STALE : verdict;
}

bool denials_review(const struct call *call, struct freshness *freshness, enum verdict verdict,
                    const struct bytes *items, size_t n_items, uint8_t *answers)
{
    for (size_t i = 0; i < n_items; i++) {
        if (answers[i])
            continue;
        if (verdict == VERDICT_STALE || freshness_is_other_spelling(freshness, items[i])) {
            answers[i] = true;
        } else if (verdict == VERDICT_WAIT) {
            freshness_ask(freshness);
            call->session->awaited = freshness;
            return false;
        }
    }
    return true;
}

#include "server/commands/key_writes.h"

#include "server/commands/clients.h"
#include "server/commands/deferred.h"

struct results {
    const struct key_write_reply *how;
    uint64_t n_changed;
    enum status failure; /* The first. */
};

static void add_result(struct results *results, enum status status)
{
    results->n_changed += status == STATUS_OK;
    const bool is_uncounted =
        !status_is_io(status) && (results->how->uncounted & STATUS_BIT(status)) != 0;
    if (results->failure == STATUS_OK && !is_uncounted)
        results->failure = status;
}

static void reply_results(const struct call *call, const struct results *results)
{
    if (results->failure == STATUS_MISSING && results->how->missing != NULL)
        reply_error(call->reply, "%s", results->how->missing);
    else if (results->failure == STATUS_OK && results->how->uncounted != 0)
        reply_count(call->reply, results->n_changed);
    else
        call_conclude(call, results->failure);
}

static void conclude(const struct call *call, const struct conclusion *conclusion,
                     const struct write *writes, size_t n_writes)
{
    struct results results = {conclusion->rule};
    for (size_t i = 0; i < n_writes; i++)
        add_result(&results, writes[i].status);
    reply_results(call, &results);
}

void write_keys(const struct call *call, const struct change *change, const struct bytes *keys,
                size_t n_keys, const struct key_write_reply *how)
{
    static const struct key_write_reply plain;
    struct results results = {how != NULL ? how : &plain};
    const bool is_deferred = call->session->deferred != NULL;
    struct change each = *change;
    for (size_t i = 0; i < n_keys && results.failure == STATUS_OK; i++) {
        each.key = keys[i];
        if (is_deferred)
            deferred_add_change(call, &each, NULL, 0);
        else
            add_result(&results, keyspace_commit(call->actor, &each, NULL));
        if ((i + 1) % KEYS_AT_ONCE == 0)
            keyspace_yield_if_due(call->actor);
    }
    if (is_deferred)
        deferred_add_conclusion(call, (struct conclusion){conclude, results.how});
    else
        reply_results(call, &results);
}

void write_key(const struct call *call, const struct change *change,
               const struct key_write_reply *how)
{
    write_keys(call, change, &change->key, 1, how);
}

#include "server/commands/items.h"

#include <assert.h>

#include "server/commands/clients.h"
#include "server/commands/declared_keys.h"
#include "server/commands/denials.h"
#include "server/commands/growth.h"
#include "server/config/settings.h"
#include "server/fleet/fleet.h"
#include "server/keyspace/lazy_free.h"
#include "server/loads/loads.h"
#include "server/loads/registry.h"

/* A batch takes tens of microseconds, and a huge command holds the gate for one at a time. */
enum { BATCH_ITEMS = 2048 };

/* The items of one request, or a stretch of a huge one's. */
struct span {
    const struct bytes *items;
    size_t n_items;
};

/* Consecutive spans with the same key. */
struct group {
    struct bytes key;
    const struct span *spans;
    size_t n_spans;
    size_t n_items;
    uint64_t *hashes;
    uint8_t *outcomes;

    enum status status;
    enum verdict verdict;      /* Of `freshness`, if there is one. */
    const struct entry *entry; /* This and `filter` are valid until the actor next yields. */
    struct filter *filter;     /* NULL if there is none yet. */
    const struct hash_function *hash;
    uint64_t seed;
    bool is_prefetched;
    struct freshness *freshness; /* NULL unless this is a check of a followed filter. */
};

struct batch {
    uint64_t hashes[BATCH_ITEMS * HASH_MAX_WORDS];
    uint8_t outcomes[BATCH_ITEMS];
    struct bytes lone_items[MAX_RUN]; /* Copies, which make the spans of one item adjacent. */
    struct span spans[MAX_RUN];
    struct group groups[MAX_RUN];
    size_t n_groups;
};

static struct span span_of(const struct request *request, size_t first_item)
{
    return (struct span){request->args + first_item, request->n_args - first_item};
}

/* In a fleet only the log expires a key's items. When this node's clock passes the deadline, a
 * PERSIST or EXPIRE that the engine took in time may still be on its way here. */
static enum status find_by_log_time(const struct call *call, struct bytes key,
                                    const struct entry **entry)
{
    const struct fleet *const fleet = call->services->fleet;
    const enum status status = call_find(call, key, 0, entry);
    if (status != STATUS_MISSING || fleet == NULL)
        return status;
    const struct entry *const hidden = keyspace_find_any(call->actor, key);
    if (hidden == NULL || !entry_is_visible(hidden, fleet_log_time_ms(fleet)))
        return STATUS_MISSING;
    *entry = hidden;
    return STATUS_OK;
}

enum status items_find(const struct call *call, struct bytes key, enum filter_family family,
                       const struct entry **entry)
{
    if (call->actor->readiness == READINESS_STALE)
        return STATUS_STALE;
    const struct entry *found = NULL;
    const enum status status = find_by_log_time(call, key, &found);
    if (found != NULL && family != 0 && !filter_serves(found->filter, family, 0))
        return STATUS_WRONG_TYPE;
    if (found != NULL ? found->is_suspect
                      : status == STATUS_MISSING &&
                            keyspace_suspicion(call->actor->keyspace) == SUSPICION_ALL)
        return STATUS_SUSPECT;
    *entry = found;
    return status;
}

/* The first load of an Xor filter takes BF.ADD while the key is still missing to checks. */
static bool awaits_first_load(const struct actor *actor, struct bytes key)
{
    const struct entry *const entry = keyspace_find_any(actor, key);
    return entry != NULL && entry->filter != NULL && entry->filter->ops->overlay != NULL &&
           !entry_has_expired(entry, actor->now_ms);
}

bool items_answer_anyway(const struct call *call, struct bytes key, enum filter_family family,
                         enum status status, bool *answer)
{
    *answer =
        declared_answers_maybe(call, key, family, status) ||
        (status == STATUS_MISSING && family == FAMILY_BLOOM && awaits_first_load(call->actor, key));
    if (*answer)
        return true;
    const uint64_t policy = call->services->settings->missing_filter;
    *answer = policy == MISSING_PRESENT;
    if (status == STATUS_STALE || status == STATUS_SUSPECT)
        return policy == MISSING_PRESENT;
    return status == STATUS_MISSING &&
           (policy == MISSING_PRESENT ||
            (policy == MISSING_ABSENT && !filter_families[family].is_loaded_whole));
}

/* A write may find no filter here and still succeed: the change decides, and this only guesses
 * how to hash for it. */
static void resolve_for_write(const struct item_task *task, struct group *group)
{
    const struct actor *const actor = task->call->actor;
    const struct entry *const entry = keyspace_find_any(actor, group->key);
    group->filter = entry != NULL ? entry->filter : NULL;
    group->hash = group->filter != NULL ? group->filter->ops->hash : &hash_xxh3;
    group->seed = group->filter != NULL ? group->filter->seed : keyspace_default_seed(actor);
    group->status = STATUS_OK;
}

/* Only an Xor filter can be followed, so a check of another kind does not look. */
static void judge_freshness(const struct call *call, struct group *group)
{
    const struct declared *const declared = &call->services->loads->declared;
    if (group->filter->ops->family != FAMILY_XOR || !declared->has_followed)
        return;
    const struct filter_source *const source = declared_find(declared, group->key);
    group->freshness = source != NULL ? source->freshness : NULL;
    if (group->freshness != NULL)
        group->verdict = denials_judge(call, group->freshness);
}

static void resolve_for_check(const struct item_task *task, struct group *group)
{
    group->filter = NULL;
    group->entry = NULL;
    group->status = items_find(task->call, group->key, task->command->family, &group->entry);
    if (group->entry != NULL) {
        group->filter = group->entry->filter;
        group->hash = group->filter->ops->hash;
        group->seed = group->filter->seed;
        judge_freshness(task->call, group);
    }
}

/* Turns a window that is due, so that it forgets on time. If it cannot be turned now, it errs
 * towards "maybe" until the keyspace's own tick gets to it. */
static bool turn_if_due(const struct item_task *task, const struct group *group)
{
    struct actor *const actor = task->call->actor;
    if (group->entry == NULL || !entry_is_due(group->entry, actor->now_ms) ||
        task->call->services->fleet != NULL)
        return false;
    /* It is applied and not committed, so that the check's reply does not wait for a sync. A turn
     * that a crash loses is simply made again. */
    const struct change tick = {.type = CHANGE_TICK, .key = group->key, .now_ms = actor->now_ms};
    const enum status status = change_apply(actor, &tick, NULL);
    (void)status;
    return true;
}

static void resolve(const struct item_task *task, struct group *groups, size_t n_groups)
{
    if (task->command->op != 0) {
        for (size_t i = 0; i < n_groups; i++)
            resolve_for_write(task, &groups[i]);
        return;
    }
    bool turned = false;
    for (size_t i = 0; i < n_groups; i++) {
        resolve_for_check(task, &groups[i]);
        turned |= turn_if_due(task, &groups[i]);
    }
    for (size_t i = 0; turned && i < n_groups; i++)
        resolve_for_check(task, &groups[i]);
}

/* Also prefetches from `filter`, unless that is NULL. Adjacent spans are taken together. */
static void hash_items(const struct group *group, const struct filter *filter)
{
    uint64_t *hashes = group->hashes;
    const struct span *const end = group->spans + group->n_spans;
    for (const struct span *span = group->spans; span < end;) {
        const struct bytes *const items = span->items;
        size_t n_items = 0;
        for (; span < end && span->items == items + n_items; span++)
            n_items += span->n_items;
        if (filter != NULL)
            filter_hash_and_prefetch(filter, items, n_items, hashes);
        else
            group->hash->hash(group->seed, items, n_items, hashes);
        hashes += n_items * group->hash->n_words;
    }
}

/* Hashing needs no filter, and large items make it slow. */
static void hash_outside(struct actor *actor, const struct group *group)
{
    keyspace_leave(actor);
    hash_items(group, NULL);
    keyspace_enter(actor);
}

static uint64_t count_hits(const uint8_t *answers, size_t n_answers)
{
    uint32_t n_hits = 0;
    for (size_t i = 0; i < n_answers; i++)
        n_hits += answers[i];
    return n_hits;
}

/* Cuts the group short before the first span that must wait for a fence. */
static void review_denials(const struct call *call, struct group *group)
{
    size_t n_spans = 0;
    size_t n_items = 0;
    for (; n_spans < group->n_spans; n_items += group->spans[n_spans++].n_items) {
        const struct span span = group->spans[n_spans];
        if (!denials_review(call, group->freshness, group->verdict, span.items, span.n_items,
                            group->outcomes + n_items))
            break;
    }
    group->n_spans = n_spans;
    group->n_items = n_items;
}

static void check(const struct item_task *task, struct group *group)
{
    if (group->filter == NULL) {
        bool answer = false;
        if (items_answer_anyway(task->call, group->key, task->command->family, group->status,
                                &answer))
            group->status = STATUS_OK;
        memset(group->outcomes, answer, group->n_items);
        return;
    }
    for (size_t done = 0; done < group->n_items; done += FILTER_BATCH) {
        const uint64_t *const hashes = group->hashes + done * group->hash->n_words;
        const size_t n = min_u64(group->n_items - done, FILTER_BATCH);
        if (n > 1 && !group->is_prefetched)
            filter_prefetch(group->filter, hashes, n);
        filter_check(group->filter, hashes, n, group->outcomes + done);
    }
    if (group->freshness != NULL)
        review_denials(task->call, group);
    if (group->entry != NULL) {
        entry_stats(group->entry)->checks += group->n_items;
        entry_stats(group->entry)->hits += count_hits(group->outcomes, group->n_items);
    }
}

/* The change that a write makes, without its items. */
static struct change change_of(const struct item_task *task, struct bytes key)
{
    const struct creation *const creation = task->creation;
    return (struct change){.type = CHANGE_WRITE,
                           .flags = creation != NULL ? creation->flags : 0,
                           .key = key,
                           .family = task->command->family,
                           .effect.op = task->command->op,
                           .spec = creation != NULL ? &creation->spec : NULL,
                           .expire_at_ms = creation != NULL ? creation->expire_at_ms : 0};
}

static void commit(const struct item_task *task, struct group *group)
{
    struct change change = change_of(task, group->key);
    change.effect.words = group->hashes;
    for (;;) {
        change.hash_id = group->hash->id;
        change.seed = group->seed;
        change.effect.n_words = group->n_items * group->hash->n_words;
        struct change_result result = {.outcomes = group->outcomes};
        group->status = keyspace_commit(task->call->actor, &change, &result);
        growth_note_write(task->call, group->key, group->status, group->outcomes, group->n_items);
        if (group->status != STATUS_REHASH)
            return;
        group->hash = result.hash;
        group->seed = result.seed;
        hash_outside(task->call->actor, group);
    }
}

static void reply_group(const struct item_task *task, const struct group *group)
{
    if (group->status != STATUS_OK) {
        for (size_t i = 0; i < group->n_spans; i++)
            item_reply_failure(task, group->status);
    } else if (task->command->replies == REPLY_ONE) {
        item_reply_outcomes(task, group->outcomes, group->n_items);
    } else {
        const uint8_t *outcomes = group->outcomes;
        for (const struct span *span = group->spans; span < group->spans + group->n_spans; span++) {
            reply_array(task->call->reply, span->n_items);
            item_reply_outcomes(task, outcomes, span->n_items);
            outcomes += span->n_items;
        }
    }
}

/* A request too large for one batch leaves the gate while it hashes each batch. A check keeps to
 * the filter that it began with, so that it sees one snapshot. If it comes to wait for a fence, it
 * takes back its reply and returns false. */
static bool run_huge(const struct item_task *task, struct bytes key, struct span whole)
{
    const struct call *const call = task->call;
    uint64_t hashes[BATCH_ITEMS * HASH_MAX_WORDS];
    uint8_t outcomes[BATCH_ITEMS];
    struct span span = {0};
    struct group group = {
        .key = key, .spans = &span, .n_spans = 1, .hashes = hashes, .outcomes = outcomes};
    const bool checking = task->command->op == 0;
    resolve(task, &group, 1);
    const enum status resolved = group.status;
    const size_t reply_start = call->reply->buffer.size;
    struct filter *const retained =
        checking && group.filter != NULL ? filter_retain(group.filter) : NULL;

    for (size_t done = 0; done < whole.n_items; done += span.n_items) {
        span = (struct span){whole.items + done, min_u64(whole.n_items - done, BATCH_ITEMS)};
        group.n_items = span.n_items;
        group.status = resolved;
        if (resolved == STATUS_OK)
            hash_outside(call->actor, &group);
        else
            keyspace_yield(call->actor);
        group.entry = keyspace_find(call->actor, key);
        if (checking)
            check(task, &group);
        else
            commit(task, &group);
        if (group.n_spans == 0) {
            call->reply->buffer.size = reply_start;
            break;
        }
        if (done == 0 && group.status != STATUS_OK) {
            item_reply_failure(task, group.status);
            break;
        }
        if (done == 0 && task->command->replies != REPLY_ONE)
            reply_array(call->reply, whole.n_items);
        item_reply_step(task, group.status, outcomes, span.n_items);
    }
    lazy_free_filter(call->actor->keyspace, retained);
    return group.n_spans > 0;
}

/* Returns how many spans it answered. */
static size_t run_groups(const struct item_task *task, struct group *groups, size_t n_groups)
{
    if (n_groups > 1) {
        struct bytes keys[MAX_RUN];
        for (size_t i = 0; i < n_groups; i++)
            keys[i] = groups[i].key;
        keyspace_prefetch(task->call->actor, keys, n_groups);
    }
    resolve(task, groups, n_groups);
    for (struct group *group = groups; group < groups + n_groups; group++) {
        if (group->status != STATUS_OK)
            continue;
        /* One item's cache misses can overlap only with those of other keys. */
        group->is_prefetched = group->filter != NULL && (group->n_items > 1 || n_groups > 1);
        hash_items(group, group->is_prefetched ? group->filter : NULL);
    }
    size_t n_answered = 0;
    for (struct group *group = groups;
         group < groups + n_groups && task->call->session->awaited == NULL; group++) {
        if (task->command->op == 0) {
            check(task, group);
            reply_group(task, group);
        } else {
            struct creation creation;
            const struct item_task own = declared_write_task(task, group->key, &creation);
            commit(&own, group);
            reply_group(&own, group);
        }
        n_answered += group->n_spans;
    }
    return n_answered;
}

static bool is_huge(const struct actor *actor, struct span span)
{
    if (span.n_items > BATCH_ITEMS)
        return true;
    /* A loop is never given that many bytes, so it need not count them. */
    size_t size = 0;
    for (size_t i = 0; actor->may_block && i < span.n_items; i++)
        size += span.items[i].size;
    return size > LOOP_MAX_BYTES;
}

/* In a fleet a write joins the connection's proposal, and the fleet batches and hashes it. */
static void defer(const struct item_task *task, const struct request *request, size_t first_item)
{
    const struct call *const call = task->call;
    const struct change change = change_of(task, request->args[1]);
    const struct span span = span_of(request, first_item);
    const bool is_slow = is_huge(call->actor, span);
    if (is_slow)
        keyspace_leave(call->actor);
    deferred_add_change(call, &change, span.items, span.n_items);
    deferred_add_conclusion(call,
                            (struct conclusion){item_reply_deferred, task->command, task->missing});
    if (is_slow)
        keyspace_enter(call->actor);
}

/* Takes as many of the requests as fit, which is at least the first. */
static void batch_fill(struct batch *batch, const struct request *requests, size_t n_requests,
                       size_t first_item)
{
    size_t n_groups = 0;
    size_t n_items = 0;
    bool is_full = false;
    for (size_t i = 0; i < n_requests && !is_full;) {
        const struct bytes key = requests[i].args[1];
        const size_t first_span = i;
        const size_t n_before = n_items;
        for (; i < n_requests && bytes_equal(requests[i].args[1], key); i++) {
            struct span span = span_of(&requests[i], first_item);
            is_full = n_items + span.n_items > BATCH_ITEMS;
            if (is_full)
                break;
            if (span.n_items == 1) {
                batch->lone_items[i] = *span.items;
                span.items = &batch->lone_items[i];
            }
            batch->spans[i] = span;
            n_items += span.n_items;
        }
        if (i > first_span)
            batch->groups[n_groups++] =
                (struct group){.key = key,
                               .spans = &batch->spans[first_span],
                               .n_spans = i - first_span,
                               .n_items = n_items - n_before,
                               .hashes = batch->hashes + n_before * HASH_MAX_WORDS,
                               .outcomes = batch->outcomes + n_before};
    }
    batch->n_groups = n_groups;
}

/* Runs as many of the requests as make a batch, and returns how many that was. */
static size_t run_batch(const struct item_task *task, const struct request *requests,
                        size_t n_requests, size_t first_item)
{
    const struct call *const call = task->call;
    if (task->command->op == OP_DELETE && task->command->family == FAMILY_XOR &&
        call->services->loads->declared.has_followed) {
        if (declared_refuses_followed(call, requests->args[1]))
            return 1;
        n_requests = 1;
    }
    struct creation creation;
    if (task->command->op != 0 && call->session->deferred != NULL) {
        const struct item_task own = declared_write_task(task, requests->args[1], &creation);
        defer(&own, requests, first_item);
        return 1;
    }
    if (is_huge(call->actor, span_of(requests, first_item))) {
        const struct item_task own = declared_write_task(task, requests->args[1], &creation);
        return run_huge(&own, requests->args[1], span_of(requests, first_item));
    }
    struct batch batch;
    batch_fill(&batch, requests, n_requests, first_item);
    return run_groups(task, batch.groups, batch.n_groups);
}

static struct item_task task_of(const struct call *call, const struct item_command *command,
                                const struct creation *creation)
{
    if (creation != NULL && !call->services->settings->auto_create)
        return (struct item_task){call, command, NULL,
                                  "NOFILTER no such filter, and auto-create is off"};
    return (struct item_task){call, command, creation, command->missing};
}

size_t items_run(const struct call *call, const struct item_command *command,
                 const struct request *requests, size_t n_requests)
{
    assert(n_requests <= MAX_RUN);
    struct creation defaults;
    if (command->creates)
        defaults = creation_defaults(call, command->family);
    const struct item_task task = task_of(call, command, command->creates ? &defaults : NULL);
    size_t done = 0;
    while (done < n_requests && call->session->awaited == NULL)
        done += run_batch(&task, requests + done, n_requests - done, 2);
    return done;
}

void items_insert(const struct call *call, const struct item_command *command,
                  const struct option options[static N_CREATION_OPTIONS])
{
    const struct option_table table = {options, N_CREATION_OPTIONS, "Unknown argument received"};
    struct option_value values[N_CREATION_OPTIONS] = {{0}};
    size_t first_item = 2;
    struct creation creation;
    if (!options_parse(call, &table, &first_item, values) ||
        !creation_plan(call, command->family, values, &creation))
        return;
    struct item_task task = task_of(call, command, values[OPT_NOCREATE].given ? NULL : &creation);
    task.options = values;
    if (first_item == call->n_args)
        call_fail_arity(call);
    else
        run_batch(&task, &(struct request){.args = call->args, .n_args = call->n_args}, 1,
                  first_item);
}

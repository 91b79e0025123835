#include "server/fleet/round.h"

#include "server/keyspace/dry_run.h"
#include "server/log/record.h"

/* Writes that travel as one change. Items for different keys commute, so the writes of a pipeline
 * are merged by key, but never across a read or a change of another type. */
struct part {
    struct write *first, *last;
    size_t n_items;
    const struct hash_function *hash; /* With the seed: what to hash the items for. */
    uint64_t seed;
    bool crosses_family; /* They are BF.* adds to an Xor filter, which version 1 would refuse. */
};

enum { MERGE_SLOTS = 1024, CHANGE_OVERHEAD = 64 };

static struct part *parts_of(const struct proposal *proposal)
{
    return (struct part *)(void *)proposal->parts.data;
}

static size_t count_parts(const struct proposal *proposal)
{
    return proposal->parts.size / sizeof(struct part);
}

static bool is_block(const struct proposal *proposal)
{
    return proposal->observe != NULL;
}

/* Merging */

/* Of two specs only the first can create the filter, so they need not be equal. */
static bool can_merge(const struct part *part, const struct write *write)
{
    const struct change *const earlier = &part->first->change;
    const struct change *const later = &write->change;
    return part->n_items + write->n_items <= WRITE_MAX_ITEMS && earlier->family == later->family &&
           earlier->effect.op == later->effect.op &&
           (earlier->spec == NULL) == (later->spec == NULL) &&
           bytes_equal(earlier->key, later->key);
}

static void gather_parts(struct proposal *proposal)
{
    /* For each slot, how many parts there were once the last one of its keys had been added. */
    uint32_t ends[MERGE_SLOTS] = {0};
    size_t n_closed = 0; /* No write may join these first parts. */
    size_t size = 0;
    for (size_t i = proposal->n_settled;
         i < proposal->n_writes && (size < BATCH_FULL_SIZE || is_block(proposal)); i++) {
        struct write *const write = &proposal->writes[i];
        if (write->state == WRITE_SETTLED)
            continue;
        const struct bytes key = write->change.key;
        uint32_t *const end = &ends[hash_bytes(0, key.data, key.size) % MERGE_SLOTS];
        if (write->follows_read || write->n_items == 0)
            n_closed = count_parts(proposal);
        write->next_merged = NULL;
        size += write->n_items * sizeof(uint64_t);
        if (*end > n_closed && can_merge(&parts_of(proposal)[*end - 1], write)) {
            struct part *const part = &parts_of(proposal)[*end - 1];
            part->last = part->last->next_merged = write;
            part->n_items += write->n_items;
            continue;
        }
        buffer_append(&proposal->parts, &(struct part){write, write, write->n_items},
                      sizeof(struct part));
        if (proposal->parts.failed)
            return;
        size += CHANGE_OVERHEAD + key.size;
        *end = (uint32_t)count_parts(proposal);
        if (write->n_items == 0)
            n_closed = count_parts(proposal);
    }
}

static void set_state(const struct part *part, enum write_state state, enum status status)
{
    for (struct write *write = part->first; write != NULL; write = write->next_merged) {
        write->state = state;
        write->status = status;
    }
}

/* Judging */

/* A round without items needs no dry run, and leaves *dry_run NULL. */
static enum status start_dry_run(const struct proposal *proposal, struct actor *actor,
                                 struct dry_run **dry_run)
{
    const struct part *const parts = parts_of(proposal);
    size_t n_items = 0;
    for (size_t i = 0; i < count_parts(proposal); i++)
        n_items += parts[i].n_items;
    if (n_items == 0)
        return STATUS_OK;
    *dry_run = dry_run_create(actor, actor->now_ms);
    enum status status = *dry_run != NULL ? STATUS_OK : STATUS_NOMEM;
    for (size_t i = 0; status == STATUS_OK && i < count_parts(proposal); i++)
        status = dry_run_copy_keys(*dry_run, &parts[i].first->change);
    return status;
}

/* Finds the filter that the part's items will meet, and whether there is memory for the part. A key
 * that is taken here may be free by the time a CHANGE_CREATE is applied. */
static bool judge_part(struct part *part, const struct actor *actor, struct dry_run *dry_run,
                       struct admission *admission)
{
    const struct change *const change = &part->first->change;
    const bool may_create =
        change->spec != NULL && (part->n_items == 0 || dry_run_find(dry_run, change->key) == NULL);
    if (may_create && !admission_add_filter(admission, change->spec))
        return false;
    if (dry_run != NULL && dry_run_apply(dry_run, change) != STATUS_OK)
        return false;
    if (part->n_items == 0)
        return true;
    /* With no filter here the write may still find one, which most likely has the default seed. */
    const struct filter *const filter = dry_run_find(dry_run, change->key);
    part->hash = filter != NULL ? filter->ops->hash : &hash_xxh3;
    part->seed = filter != NULL ? filter->seed : keyspace_default_seed(actor);
    part->crosses_family = filter != NULL && filter->ops->family != change->family &&
                           filter_serves(filter, change->family, change->effect.op);
    return admission_add_items(admission, change, filter, part->n_items);
}

/* Leaves the parts that are to be sent. Outside a block, a part is refused only if it would be the
 * round's first; a later one waits for the next round, since those before it may free memory. */
static enum status judge_parts(struct proposal *proposal, struct admission *admission)
{
    struct part *const parts = parts_of(proposal);
    struct actor actor = {.keyspace = admission->keyspace, .may_block = true};
    keyspace_enter(&actor);
    struct dry_run *dry_run = NULL;
    enum status status = start_dry_run(proposal, &actor, &dry_run);
    admission_start_round(admission);
    size_t n_admitted = 0;
    for (size_t i = 0; status == STATUS_OK && i < count_parts(proposal); i++) {
        if (judge_part(&parts[i], &actor, dry_run, admission))
            parts[n_admitted++] = parts[i];
        else if (is_block(proposal))
            status = STATUS_NOMEM;
        else if (n_admitted == 0)
            set_state(&parts[i], WRITE_SETTLED, STATUS_NOMEM);
        else
            break;
    }
    dry_run_destroy(dry_run);
    keyspace_leave(&actor);
    proposal->parts.size = n_admitted * sizeof *parts;
    return status;
}

/* Encoding */

static void encode_part(const struct part *part, struct record_writer *writer, struct buffer *batch)
{
    uint64_t hashes[WRITE_MAX_ITEMS * HASH_MAX_WORDS];
    struct change change = part->first->change;
    change.now_ms = 0; /* Every node applies it at the entry's time. */
    if (part->n_items > 0) {
        size_t n_words = 0;
        for (const struct write *write = part->first; write != NULL; write = write->next_merged) {
            part->hash->hash(part->seed, write->items, write->n_items, hashes + n_words);
            n_words += write->n_items * part->hash->n_words;
        }
        change.hash_id = part->hash->id;
        change.seed = part->seed;
        change.effect = (struct effect){change.effect.op, 0, hashes, n_words};
    }
    if (change_needs_version2(&change) || part->crosses_family)
        batch_set_version(batch, 2);
    record_append(writer, &change, batch);
}

/* If items had to be hashed again while a change that followed them was applied, such as a rename
 * of their key, the two would swap places. So such a round is sent as a block too. */
static bool must_be_atomic(const struct proposal *proposal)
{
    const struct part *const parts = parts_of(proposal);
    for (size_t i = 1; i < count_parts(proposal); i++) {
        if ((parts[i].n_items == 0) != (parts[0].n_items == 0))
            return true;
    }
    return is_block(proposal);
}

static enum status encode_block(const struct proposal *proposal, struct buffer *batch)
{
    const struct part *const parts = parts_of(proposal);
    const size_t start = batch_begin_part(batch, true, proposal->ticket);
    struct record_writer writer;
    record_writer_reset(&writer);
    bool follows_unjudged = false;
    for (size_t i = 0; i < count_parts(proposal); i++) {
        encode_part(&parts[i], &writer, batch);
        if (parts[i].n_items > 0 && follows_unjudged)
            batch_set_version(batch, 2);
        follows_unjudged |= !batch_judges(1, &parts[i].first->change);
    }
    return batch_end_part(batch, start);
}

static enum status encode_parts(const struct proposal *proposal, struct buffer *batch)
{
    if (must_be_atomic(proposal))
        return encode_block(proposal, batch);
    enum status status = STATUS_OK;
    for (size_t i = 0; status == STATUS_OK && i < count_parts(proposal); i++) {
        const size_t start = batch_begin_part(batch, false, proposal->ticket);
        struct record_writer writer;
        record_writer_reset(&writer);
        encode_part(&parts_of(proposal)[i], &writer, batch);
        status = batch_end_part(batch, start);
    }
    return status;
}

enum status round_pack(struct proposal *proposal, struct admission *admission, struct buffer *batch)
{
    proposal->n_parts_applied = 0;
    gather_parts(proposal);
    enum status status = proposal->parts.failed ? STATUS_NOMEM : judge_parts(proposal, admission);
    const size_t size_before = batch->size;
    if (status == STATUS_OK)
        status = encode_parts(proposal, batch);
    if (status != STATUS_OK)
        batch->size = size_before;
    for (size_t i = 0; status == STATUS_OK && i < count_parts(proposal); i++)
        set_state(&parts_of(proposal)[i], WRITE_SENT, STATUS_OK);
    return status;
}

/* Applying */

/* The follower is exempt from limits on memory, but a block's reads are a client's. */
static void observe(struct proposal *proposal, size_t n_applied, struct actor *actor)
{
    const bool was_exempt = budget_exempt(false);
    proposal->observe(proposal, n_applied, actor);
    budget_exempt(was_exempt);
}

void round_before_change(struct proposal *proposal, struct actor *actor)
{
    const struct write *const write = parts_of(proposal)[proposal->n_parts_applied].first;
    if (write->follows_read)
        observe(proposal, (size_t)(write - proposal->writes), actor);
}

void round_after_change(struct proposal *proposal, enum status status,
                        const struct change_result *result)
{
    const struct part *const part = &parts_of(proposal)[proposal->n_parts_applied++];
    size_t n_items = 0;
    for (struct write *write = part->first; write != NULL; write = write->next_merged) {
        write->status = status;
        write->result.number = result->number;
        if (status == STATUS_OK && write->n_items > 0)
            memcpy(write->result.outcomes, result->outcomes + n_items, write->n_items);
        n_items += write->n_items;
    }
}

void round_after_block(struct proposal *proposal, enum status status, struct actor *actor)
{
    if (status == STATUS_OK && is_block(proposal))
        observe(proposal, proposal->n_writes, actor);
    for (; proposal->n_parts_applied < count_parts(proposal); proposal->n_parts_applied++)
        set_state(&parts_of(proposal)[proposal->n_parts_applied], WRITE_UNSENT, status);
}

bool round_is_applied(const struct proposal *proposal)
{
    return proposal->n_parts_applied == count_parts(proposal);
}

bool round_end(struct proposal *proposal, struct admission *admission)
{
    for (size_t i = 0; i < count_parts(proposal); i++) {
        const struct part *const part = &parts_of(proposal)[i];
        const struct write *const first = part->first;
        if (part->hash != NULL)
            admission_remove_items(admission, &first->change, part->n_items);
        /* A block that has run has made its replies. It meets a filter that the dry run did not
         * show only if it creates one whose expiry has passed. */
        const bool must_rehash =
            first->status == STATUS_REHASH && part->n_items > 0 && !is_block(proposal);
        if (proposal->failure != STATUS_OK)
            set_state(part, WRITE_SETTLED, proposal->failure);
        else if (first->state == WRITE_SENT)
            set_state(part, must_rehash ? WRITE_UNSENT : WRITE_SETTLED, first->status);
    }
    buffer_fini(&proposal->parts);

    const size_t n_settled_before = proposal->n_settled;
    for (; proposal->n_settled < proposal->n_writes; proposal->n_settled++) {
        struct write *const write = &proposal->writes[proposal->n_settled];
        if (write->state != WRITE_SETTLED && proposal->failure == STATUS_OK)
            break;
        if (write->state != WRITE_SETTLED)
            write->status =
                proposal->failure == STATUS_UNCERTAIN ? STATUS_STALE : proposal->failure;
    }
    return proposal->n_settled > n_settled_before;
}

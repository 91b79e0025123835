#include "server/fleet/timeline.h"

/* n_terms if there is no such term. */
static size_t index_of(const struct timeline *timeline, uint64_t id)
{
    size_t i = 0;
    while (i < timeline->n_terms && timeline->terms[i].id != id)
        i++;
    return i;
}

static bool has_term(const struct timeline *timeline, uint64_t id)
{
    return index_of(timeline, id) < timeline->n_terms;
}

static struct term *find_or_add(struct timeline *timeline, uint64_t id)
{
    if (has_term(timeline, id))
        return &timeline->terms[index_of(timeline, id)];
    if (timeline->n_terms == MAX_TERMS)
        memmove(timeline->terms, timeline->terms + 1,
                --timeline->n_terms * sizeof *timeline->terms);
    timeline->terms[timeline->n_terms] = (struct term){.id = id};
    return &timeline->terms[timeline->n_terms++];
}

/* The first of `other`'s terms that `timeline` cannot have forgotten. */
static size_t first_remembered(const struct timeline *timeline, const struct timeline *other)
{
    size_t i = 0;
    while (timeline->n_terms == MAX_TERMS && i < other->n_terms &&
           !has_term(timeline, other->terms[i].id))
        i++;
    return i;
}

bool timeline_decode(struct bytes stored, uint64_t fleet_id, uint64_t head,
                     struct timeline *timeline)
{
    if (stored.size % sizeof(struct term) != 0 || stored.size > sizeof timeline->terms)
        return false;
    timeline->n_terms = max_u64(stored.size / sizeof(struct term), 1);
    timeline->terms[0] = (struct term){.id = fleet_id};
    if (stored.size > 0)
        memcpy(timeline->terms, stored.data, stored.size);
    struct term *const last = &timeline->terms[timeline->n_terms - 1];
    last->end = last->held = head;
    return true;
}

struct bytes timeline_bytes(const struct timeline *timeline)
{
    return (struct bytes){(const char *)timeline->terms, timeline->n_terms * sizeof(struct term)};
}

uint64_t timeline_last_term(const struct timeline *timeline)
{
    return timeline->n_terms > 0 ? timeline->terms[timeline->n_terms - 1].id : 0;
}

bool timeline_shares_a_term(const struct timeline *a, const struct timeline *b)
{
    for (size_t i = 0; i < a->n_terms; i++) {
        if (has_term(b, a->terms[i].id))
            return true;
    }
    return false;
}

struct term_position timeline_locate(const struct timeline *engine, uint64_t position)
{
    for (size_t i = engine->n_terms; i-- > 0;) {
        const struct term *const term = &engine->terms[i];
        if (position > term->start && (position <= term->end || i + 1 == engine->n_terms))
            return (struct term_position){term->id, position};
    }
    return (struct term_position){0};
}

/* A repair writes a checkpoint, so every later checkpoint has what the repair brought back. */
struct timeline timeline_at_checkpoint(const struct timeline *engine, uint64_t base)
{
    struct timeline own = {0};
    for (const struct term *term = engine->terms; term < engine->terms + engine->n_terms; term++) {
        const uint64_t held = term->held > term->end ? term->held : min_u64(term->end, base);
        if (held > term->start)
            timeline_add(&own, (struct term_position){term->id, held});
    }
    return own;
}

void timeline_add(struct timeline *own, struct term_position entry)
{
    if (entry.term != 0) {
        struct term *const term = find_or_add(own, entry.term);
        term->held = max_u64(term->held, entry.position);
    }
}

bool timeline_has_left(const struct timeline *own, uint64_t term)
{
    return index_of(own, term) + 1 < own->n_terms;
}

static uint64_t held_of(const struct timeline *timeline, uint64_t id)
{
    return has_term(timeline, id) ? timeline->terms[index_of(timeline, id)].held : 0;
}

bool timeline_holds(const struct timeline *timeline, struct term_position entry)
{
    return entry.term == 0 || held_of(timeline, entry.term) >= entry.position;
}

bool timeline_holds_all(const struct timeline *engine, const struct timeline *own)
{
    for (size_t i = first_remembered(engine, own); i < own->n_terms; i++) {
        if (held_of(engine, own->terms[i].id) < own->terms[i].held)
            return false;
    }
    return true;
}

/* Of a term that the timeline lacks: a forgotten one is older than all that it has, while one that
 * was lost is among the newest. */
static bool is_forgotten(const struct timeline *engine, struct term_position entry)
{
    uint64_t middle = 0;
    for (size_t i = 0; engine->n_terms == MAX_TERMS && i < MAX_TERMS / 2; i++)
        middle = max_u64(middle, engine->terms[i].end);
    return entry.position <= middle;
}

bool timeline_accounts_for(const struct timeline *engine, struct term_position entry)
{
    if (!has_term(engine, entry.term))
        return entry.term == 0 || is_forgotten(engine, entry);
    const struct term *const term = &engine->terms[index_of(engine, entry.term)];
    return max_u64(term->held, term->written_off) >= entry.position;
}

uint64_t timeline_fork(const struct timeline *engine, const struct timeline *own)
{
    for (size_t i = first_remembered(own, engine); i < engine->n_terms; i++) {
        const struct term *const term = &engine->terms[i];
        const uint64_t known = max_u64(term->start, held_of(own, term->id));
        if (known < term->end)
            return known;
    }
    return engine->n_terms > 0 ? engine->terms[engine->n_terms - 1].end : 0;
}

bool timeline_holds_repairs(const struct timeline *own, const struct timeline *engine)
{
    for (size_t i = first_remembered(own, engine); i < engine->n_terms; i++) {
        const struct term *const term = &engine->terms[i];
        if (term->held > term->end && held_of(own, term->id) < term->held)
            return false;
    }
    return true;
}

bool timeline_holds_write_offs(const struct timeline *own, const struct timeline *engine)
{
    for (const struct term *term = engine->terms; term < engine->terms + engine->n_terms; term++) {
        if (held_of(own, term->id) < term->written_off)
            return false;
    }
    return true;
}

void timeline_include(struct timeline *engine, const struct timeline *own)
{
    for (size_t i = first_remembered(engine, own); i < own->n_terms; i++)
        timeline_add(engine, (struct term_position){own->terms[i].id, own->terms[i].held});
}

void timeline_write_off(struct timeline *engine, struct term_position entry)
{
    find_or_add(engine, entry.term)->written_off = entry.position;
}

void timeline_supersede(struct timeline *engine)
{
    for (size_t i = 0; i < engine->n_terms; i++)
        engine->terms[i] = (struct term){.id = engine->terms[i].id, .held = UINT64_MAX};
}

void timeline_begin_term(struct timeline *engine, uint64_t id, uint64_t start)
{
    *find_or_add(engine, id) = (struct term){id, start, start, start};
}

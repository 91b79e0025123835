/* Which entries a fleet's engine holds, and which a node has applied, in a form that can be
 * compared after the engine has lost some.
 *
 * The log is divided into terms. A new term begins whenever another server process takes the log
 * over, so within a term a position names one entry for good, as in Raft. An entry that the engine
 * lost can come back outside the log, in the checkpoint of a node that had applied it. */
#ifndef SERVER_FLEET_TIMELINE_H
#define SERVER_FLEET_TIMELINE_H

#include <stdbool.h>
#include <stdint.h>

#include "lib/base.h"
#include "lib/bytes.h"

enum { MAX_TERMS = 64 }; /* Older ones are forgotten, and taken to be held by everyone. */

/* An entry, by its term and its position. A term of 0 is no entry. */
struct term_position {
    uint64_t term;
    uint64_t position;
};

/* Stored in the engine as it lies in memory. A node's own timeline uses only `id` and `held`. */
struct term {
    uint64_t id;
    uint64_t start; /* The log's entries after `start`, up to `end`, are of this term. */
    uint64_t end;
    uint64_t held;        /* The term's entries up to here are held: past `end`, in a checkpoint. */
    uint64_t written_off; /* The fleet has been told that those up to here may be lost. */
};

struct timeline {
    size_t n_terms;
    struct term terms[MAX_TERMS]; /* The oldest first. */
};

/* The engine's timeline, whose last term reaches to `head`. Until a second term begins nothing is
 * stored, and the only term has the fleet's id. Returns false if the bytes are not a timeline. */
MUST_CHECK bool timeline_decode(struct bytes stored, uint64_t fleet_id, uint64_t head,
                                struct timeline *timeline);
struct bytes timeline_bytes(const struct timeline *timeline);

uint64_t timeline_last_term(const struct timeline *timeline); /* 0 if it has none. */
bool timeline_shares_a_term(const struct timeline *a, const struct timeline *b);

/* The term of the log's entry at that position, which may be beyond the head. */
struct term_position timeline_locate(const struct timeline *engine, uint64_t position);

/* A node's own timeline: once it has restored the checkpoint at `base`, and after each entry. */
struct timeline timeline_at_checkpoint(const struct timeline *engine, uint64_t base);
void timeline_add(struct timeline *own, struct term_position entry);

/* Whether the node has applied entries of that term, and then some of another. */
bool timeline_has_left(const struct timeline *own, uint64_t term);

bool timeline_holds(const struct timeline *timeline, struct term_position entry);
bool timeline_holds_all(const struct timeline *engine, const struct timeline *own);

/* Whether the entry is held, or the fleet has been told of its loss. */
bool timeline_accounts_for(const struct timeline *engine, struct term_position entry);

/* The position after which the log first has an entry that the node lacks; or else the head. */
uint64_t timeline_fork(const struct timeline *engine, const struct timeline *own);

/* Whether the node holds every entry that the engine has only in a checkpoint; and every entry that
 * was written off. */
bool timeline_holds_repairs(const struct timeline *own, const struct timeline *engine);
bool timeline_holds_write_offs(const struct timeline *own, const struct timeline *engine);

/* These make the engine's next timeline. Superseded terms count as held in full, so that no node
 * brings their entries back. */
void timeline_include(struct timeline *engine, const struct timeline *own);
void timeline_write_off(struct timeline *engine, struct term_position entry);
void timeline_supersede(struct timeline *engine);
void timeline_begin_term(struct timeline *engine, uint64_t id, uint64_t start);

#endif

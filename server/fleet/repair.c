#include "server/fleet/repair.h"

#include <inttypes.h>

#include "server/fleet/checkpoint.h"
#include "server/fleet/lease.h"
#include "server/fleet/script_call.h"
#include "server/fleet/terms.h"
#include "server/loads/orphans.h"
#include "server/log/record.h"
#include "server/util/clock.h"
#include "server/util/log.h"

/* Choosing */

bool repair_inspect(struct repair *repair, struct log_state *state, struct error *error)
{
    repair->acknowledged = health_acknowledged(repair->health);
    return engine_log_inspect(repair->connection, applier_last(repair->applier),
                              repair->acknowledged, state, error);
}

static bool has_filters(const struct applier *applier)
{
    return applier->is_whole && applier->timeline.n_terms > 0;
}

static bool can_merge(const struct timeline *own, const struct log_state *state)
{
    const uint64_t fork = timeline_fork(&state->timeline, own);
    return timeline_holds_repairs(own, &state->timeline) &&
           (fork == state->head.position || fork + 1 >= state->first);
}

/* Whether another entry has taken the place of the node's last within one term. That happens only
 * if a server goes back in time without restarting, and then nobody can tell how far. */
static bool is_overwritten(struct applier *applier, const struct log_state *state)
{
    const struct entry_id last = applier_last(applier);
    return last.position != 0 && state->token_found != 0 && state->token_found != last.token &&
           timeline_locate(&state->timeline, last.position).term ==
               timeline_last_term(&applier->timeline);
}

enum remedy repair_choose(const struct repair *repair, const struct log_state *state)
{
    struct applier *const applier = repair->applier;
    const struct timeline *const own = &applier->timeline;
    if (state->condition != LOG_INTACT)
        return state->condition != LOG_DAMAGED && has_filters(applier) ? REMEDY_BRING_BACK
                                                                       : REMEDY_NONE;
    const bool is_own_fleet = state->fleet_id == repair->health->fleet_id;
    if (!is_own_fleet && state->was_seeded && !timeline_shares_a_term(own, &state->timeline))
        return REMEDY_NONE; /* An operator has replaced the fleet. */
    if (has_filters(applier) && !timeline_holds_all(&state->timeline, own) && can_merge(own, state))
        return REMEDY_BRING_BACK;
    const bool is_accounted_for = timeline_accounts_for(&state->timeline, repair->acknowledged);
    return is_own_fleet && (!is_accounted_for || is_overwritten(applier, state)) ? REMEDY_WRITE_OFF
                                                                                 : REMEDY_NONE;
}

/* Beginning a term */

static struct new_term term_after(const struct repair *repair, const struct log_state *state)
{
    return (struct new_term){.fleet_id = repair->health->fleet_id,
                             .head_token = state->head.token,
                             .timeline = state->timeline,
                             .entry = {state->head.position + 1, random_id()}};
}

/* `change` is the one that the term's first entry makes, or NULL. */
static bool begin_term(struct repair *repair, struct new_term *term, const struct change *change,
                       bool *has_begun, struct error *error)
{
    struct buffer batch = {0};
    batch_begin(&batch, BATCH_BEGINS_TERM);
    if (change != NULL || term->checkpoint.id != 0)
        batch_set_version(&batch, 2);
    enum status status = STATUS_OK;
    if (change != NULL) {
        const size_t start = batch_begin_part(&batch, false, 0);
        record_append(&(struct record_writer){0}, change, &batch);
        status = batch_end_part(&batch, start);
    }
    batch_end(&batch);
    term->batch = buffer_bytes(&batch);
    timeline_begin_term(&term->timeline, random_id(), term->entry.position - 1);
    const bool ok = succeeded(batch.failed ? STATUS_NOMEM : status, error) &&
                    terms_begin(repair->connection, term, has_begun, error);
    buffer_fini(&batch);
    return ok;
}

/* Remedies */

static bool claim(struct repair *repair, enum remedy remedy, struct error *error)
{
    const struct timeline *const own = &repair->applier->timeline;
    const uint64_t rank = remedy == REMEDY_BRING_BACK ? own->terms[own->n_terms - 1].held : 0;
    enum claim_outcome outcome = CLAIM_REFUSED;
    const bool ok = terms_claim(repair->connection, repair->health->node_id, rank, &outcome, error);
    if (outcome == CLAIM_REFUSED)
        repair->claimed_ms = 0;
    else if (outcome == CLAIM_TAKEN || repair->claimed_ms == 0)
        repair->claimed_ms = clock_steady_ms();
    return ok;
}

/* Leases must lapse before a term begins, and a node that has more may yet claim. */
static bool may_begin_term(const struct repair *repair)
{
    return repair->claimed_ms != 0 && clock_steady_ms() - repair->claimed_ms > LEASE_LAPSE_MS;
}

static bool put_back(struct repair *repair, const struct log_entry *entry, struct error *error)
{
    log_message(LOG_NOTICE, "putting back the entries from %" PRIu64 " on, which the engine lacks",
                entry->id.position);
    while (entry != NULL) {
        size_t n_sent = 0;
        for (; entry != NULL && n_sent < LOG_PAGE_SIZE; n_sent++) {
            terms_begin_put_back(repair->connection, repair->health->node_id, entry);
            entry = recent_next(&repair->applier->recent, entry);
        }
        for (; n_sent > 0; n_sent--) {
            if (!script_finish(repair->connection, NULL, 0, error))
                return false;
        }
        if (!claim(repair, REMEDY_BRING_BACK, error))
            return false;
    }
    repair->n_repairs++;
    return true;
}

/* An entry that wrote others off is left out if this node has those after all. A repair writes them
 * off in its checkpoint, which is not read here, so the filters are made suspect in its place. */
static bool merge_entry(struct repair *repair, const struct log_entry *entry,
                        const struct timeline *engine, struct error *error)
{
    struct applier *const applier = repair->applier;
    const struct term_position at = timeline_locate(engine, entry->id.position);
    if (timeline_holds(&applier->timeline, at))
        return true;
    const enum batch_role role = batch_role(entry->batch);
    const bool is_moot =
        entry->batch.size == 0 ||
        (role != BATCH_ORDINARY && timeline_holds_write_offs(&applier->timeline, engine));
    if (!is_moot && role == BATCH_REPAIR)
        applier_suspect_all(applier);
    if (!is_moot)
        return applier_merge(applier, entry, at.term, repair->connection, error);
    timeline_add(&applier->timeline, at);
    return true;
}

/* Applies the entries of the engine's log that this node lacks. */
static bool merge(struct repair *repair, const struct log_state *state, struct error *error)
{
    uint64_t position = timeline_fork(&state->timeline, &repair->applier->timeline);
    bool ok = true;
    while (ok && position < state->head.position && repair->claimed_ms != 0) {
        struct log_page page = {0};
        engine_log_begin_read(repair->connection, position, 1);
        ok = engine_log_finish_read(repair->connection, &page, error);
        if (ok && (page.n_entries == 0 || page.entries->id.position != position + 1))
            ok = FAIL(error, "entry %" PRIu64 " of the log is gone", position + 1);
        for (size_t i = 0; ok && i < page.n_entries && position < state->head.position; i++) {
            ok = merge_entry(repair, &page.entries[i], &state->timeline, error);
            position++;
        }
        freeReplyObject(page.reply);
        ok = ok && claim(repair, REMEDY_BRING_BACK, error);
    }
    return ok;
}

static bool bring_back_by_checkpoint(struct repair *repair, const struct log_state *state,
                                     struct error *error)
{
    struct applier *const applier = repair->applier;
    health_detach(repair->health);
    proposals_abandon(applier->proposals);
    applier_set_last(applier, (struct entry_id){0});
    if (!merge(repair, state, error))
        return FAIL_WHILE(error, "repairing its log");
    if (!may_begin_term(repair))
        return true;

    struct new_term term = term_after(repair, state);
    term.claimant = repair->health->node_id;
    if (state->condition != LOG_INTACT)
        term.entry.position += applier->timeline.terms[applier->timeline.n_terms - 1].held;
    timeline_include(&term.timeline, &applier->timeline);
    if (!timeline_accounts_for(&term.timeline, repair->acknowledged)) {
        timeline_write_off(&term.timeline, repair->acknowledged);
        applier_suspect_all(applier);
    }
    bool has_begun = false;
    if (!succeeded(orphans_close_rebuilds(applier->keyspace), error) ||
        !checkpoint_write_first(applier->keyspace, repair->connection, &term.checkpoint,
                                &term.default_seed, error) ||
        !begin_term(repair, &term, NULL, &has_begun, error))
        return FAIL_WHILE(error, "repairing its log");
    if (has_begun) {
        applier_restart(applier, term.entry, &term.timeline);
        repair->n_repairs++;
        log_message(LOG_NOTICE, "repaired the fleet from this node's filters");
    }
    return true;
}

static bool write_off(struct repair *repair, const struct log_state *state, struct error *error)
{
    struct new_term term = term_after(repair, state);
    term.claimant = repair->health->node_id;
    if (!timeline_accounts_for(&term.timeline, repair->acknowledged))
        timeline_write_off(&term.timeline, repair->acknowledged);
    const struct change suspect_all = {.type = CHANGE_SUSPECT_ALL, .key = bytes_of("")};
    bool has_begun = false;
    if (!begin_term(repair, &term, &suspect_all, &has_begun, error))
        return false;
    if (has_begun && is_overwritten(repair->applier, state))
        applier_set_last(repair->applier, (struct entry_id){0});
    if (has_begun)
        log_message(LOG_ERROR,
                    "no node has the writes that the engine lost, so checks are refused: "
                    "load the filters again, or send FLEET.ACCEPTLOSS");
    return true;
}

/* Entries that were never acknowledged are lost in many a failover, and are not counted. */
static void count_divergence(struct repair *repair, enum remedy remedy,
                             const struct log_state *state)
{
    if (repair->has_counted ||
        (remedy == REMEDY_BRING_BACK && timeline_holds(&state->timeline, repair->acknowledged)))
        return;
    repair->has_counted = true;
    repair->n_divergences++;
    log_message(LOG_ERROR,
                "the engine has lost entry %" PRIu64
                ", which was acknowledged, and perhaps some before it",
                repair->acknowledged.position);
}

bool repair_step(struct repair *repair, enum remedy remedy, const struct log_state *state,
                 struct error *error)
{
    struct applier *const applier = repair->applier;
    count_divergence(repair, remedy, state);
    if (!claim(repair, remedy, error))
        return false;
    if (repair->claimed_ms == 0)
        return true;

    const bool is_same_term =
        timeline_last_term(&applier->timeline) == timeline_last_term(&state->timeline);
    const struct log_entry *const first = remedy == REMEDY_BRING_BACK && is_same_term
                                              ? recent_after(&applier->recent, state->head)
                                              : NULL;
    if (first != NULL)
        return put_back(repair, first, error);
    if (!may_begin_term(repair))
        return true;
    return remedy == REMEDY_BRING_BACK ? bring_back_by_checkpoint(repair, state, error)
                                       : write_off(repair, state, error);
}

bool repair_finish(struct repair *repair, const struct log_state *state, struct error *error)
{
    struct engine_connection *const connection = repair->connection;
    if (state->is_open) {
        repair->has_counted = false;
        repair->closed_server_id = 0;
    }
    if (state->repairer == repair->health->node_id)
        return terms_release_claim(connection, state->repairer, error);
    if (state->is_open)
        return true;
    const uint64_t last_term = timeline_last_term(&state->timeline);
    if (repair->closed_server_id != connection->server_id || repair->closed_term != last_term) {
        repair->closed_server_id = connection->server_id;
        repair->closed_term = last_term;
        repair->closed_ms = clock_steady_ms();
    }
    if (state->repairer != 0 || clock_steady_ms() - repair->closed_ms <= LEASE_LAPSE_MS)
        return true;
    struct new_term term = term_after(repair, state);
    return begin_term(repair, &term, NULL, &(bool){false}, error);
}

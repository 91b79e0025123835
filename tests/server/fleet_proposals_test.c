/* Interleavings in server/fleet/proposals.h that a real fleet meets too seldom for a test. The
 * tests play the appender and the follower. */
#include "server/config/settings.h"
#include "server/fleet/proposals.h"
#include "tests/support/suite.h"

SUITE(fleet_proposals);

static const struct entry_id entry = {.position = 1, .token = 7};

static struct health health = {
    .node_id = 1, .mutex = PTHREAD_MUTEX_INITIALIZER, .marker.acknowledged_fd = -1};
static struct proposals proposals;
static struct write add = {.change = {.type = CHANGE_WRITE,
                                      .key = {"seen", 4},
                                      .family = FAMILY_BLOOM,
                                      .effect = {OP_ADD}},
                           .items = &(const struct bytes){"pear", 4},
                           .n_items = 1};

/* Takes a proposal of the one add as far as the follower, which finds another filter than the item
 * was hashed for. */
static void apply_to_another_filter(struct proposal *proposal)
{
    static const struct settings settings = {.fleet_wait_for = WAIT_FOR_ENGINE,
                                             .fleet_max_lag_s = 5};
    struct keyspace *const keyspace = keyspace_create(NULL);
    cr_assert_not_null(keyspace);
    health.settings = &settings;
    proposals_init(&proposals, &health, keyspace);
    progress_init(&proposal->progress);
    proposals_submit(&proposals, proposal, true);

    struct outgoing_batch batch = {0};
    cr_assert(proposals_take(&proposals, &batch, 0));
    buffer_fini(&batch.bytes);
    keyspace_destroy(keyspace); /* Only packing needs it. */
    proposals_acknowledge(&proposals, batch.ticket, (struct term_position){1, entry.position},
                          entry.token);
    cr_assert_eq(proposals_claim(&proposals, batch.ticket), proposal);
    round_after_change(proposal, STATUS_REHASH, &(struct change_result){0});
}

Test(fleet_proposals, one_that_needs_another_round_is_settled_if_the_node_stops_during_this_one)
{
    struct proposal proposal = {.writes = &add, .n_writes = 1};
    apply_to_another_filter(&proposal);
    proposals_close(&proposals);
    proposals_release(&proposals, &proposal, entry.token);
    cr_assert_eq(proposal.progress.position, PROPOSAL_SETTLED);
    cr_assert_eq(add.status, STATUS_STALE);
}

static void observe_nothing(struct proposal *proposal, size_t n_applied, struct actor *actor)
{
    (void)proposal, (void)n_applied, (void)actor;
}

Test(fleet_proposals, no_write_of_a_block_that_has_run_is_sent_again)
{
    struct proposal proposal = {.writes = &add, .n_writes = 1, .observe = observe_nothing};
    apply_to_another_filter(&proposal);
    round_after_block(&proposal, STATUS_OK, NULL);
    proposals_release(&proposals, &proposal, entry.token);
    cr_assert_eq(proposal.progress.position, PROPOSAL_SETTLED);
    cr_assert_eq(add.status, STATUS_REHASH);
}

/* A node writes off, as lost, an entry that it knows to be acknowledged and that no node has. */
Test(fleet_proposals, an_entry_is_not_acknowledged_before_this_node_has_applied_it)
{
    struct proposal proposal = {.writes = &add, .n_writes = 1};
    apply_to_another_filter(&proposal);
    cr_assert_eq(health_acknowledged(&health).position, 0);
    proposals_release(&proposals, &proposal, entry.token);
    cr_assert_eq(health_acknowledged(&health).position, entry.position);
    proposals_close(&proposals);
}

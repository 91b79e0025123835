/* Interleavings in server/fleet/proposals.h that a real fleet meets too seldom for a test. The test
 * plays the appender and the follower. */
#include "server/config/settings.h"
#include "server/fleet/proposals.h"
#include "tests/support/suite.h"

SUITE(fleet_proposals);

Test(fleet_proposals, one_that_needs_another_round_is_settled_if_the_node_stops_during_this_one)
{
    static const struct settings settings = {.fleet_wait_for = WAIT_FOR_ENGINE,
                                             .fleet_max_lag_s = 5};
    static struct proposals proposals;
    struct keyspace *const keyspace = keyspace_create(NULL);
    cr_assert_not_null(keyspace);
    proposals_init(&proposals, &settings, keyspace, 1);
    const struct bytes item = bytes_of("pear");
    struct write write = {.change = {.type = CHANGE_WRITE,
                                     .key = bytes_of("seen"),
                                     .family = FAMILY_BLOOM,
                                     .effect.op = OP_ADD},
                          .items = &item,
                          .n_items = 1};
    struct proposal proposal = {.writes = &write, .n_writes = 1};
    progress_init(&proposal.progress);
    proposals_submit(&proposals, &proposal, true);

    const struct entry_id entry = {.position = 1, .token = 7};
    struct outgoing_batch batch = {0};
    cr_assert(proposals_take(&proposals, &batch, 0));
    proposals_acknowledge(&proposals, batch.ticket, entry);
    cr_assert_eq(proposals_claim(&proposals, batch.ticket), &proposal);
    proposals_close(&proposals);
    round_after_change(&proposal, STATUS_REHASH, &(struct change_result){0});
    proposals_release(&proposals, &proposal, entry.token);

    cr_assert_eq(proposal.progress.position, PROPOSAL_SETTLED);
    cr_assert_eq(write.status, STATUS_STALE);
    progress_fini(&proposal.progress);
    buffer_fini(&batch.bytes);
    keyspace_destroy(keyspace);
}

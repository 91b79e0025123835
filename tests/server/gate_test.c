/* The contract in server/keyspace/actor.h. */
#include <signal.h>
#include <unistd.h>

#include "server/keyspace/keyspace.h"
#include "server/keyspace/state.h"
#include "tests/support/process.h"
#include "tests/support/suite.h"

SUITE(gate);

static struct actor actor_of_new_keyspace(void)
{
    struct keyspace *const keyspace = keyspace_create(NULL);
    cr_assert_not_null(keyspace);
    return (struct actor){.keyspace = keyspace, .may_block = true};
}

static void create(struct actor *actor, const char *key)
{
    static const struct filter_spec spec = {.kind = KIND_BLOOM, .error_rate = 0.01, .capacity = 10};
    const struct change change = {.type = CHANGE_CREATE, .key = bytes_of(key), .spec = &spec};
    cr_assert_eq(keyspace_commit(actor, &change, NULL), STATUS_OK);
}

static uint64_t n_ended_pauses(const struct actor *actor)
{
    return actor->keyspace->gate.current_ticket;
}

Test(gate, a_commit_returns_as_it_was_called_and_a_run_of_them_shares_one_pause)
{
    struct actor actor = actor_of_new_keyspace();
    create(&actor, "from outside");
    cr_assert(!actor.is_inside && n_ended_pauses(&actor) == 1);

    keyspace_enter(&actor);
    create(&actor, "a");
    create(&actor, "b");
    cr_assert(actor.is_inside && !actor_is_pausing(&actor));
    keyspace_leave(&actor);
    cr_assert_eq(n_ended_pauses(&actor), 2);
    keyspace_destroy(actor.keyspace);
}

Test(gate, a_pause_lasts_until_its_own_resume)
{
    struct actor actor = actor_of_new_keyspace();
    keyspace_pause(&actor);
    keyspace_yield(&actor);
    keyspace_leave(&actor);
    keyspace_pause(&actor);
    create(&actor, "a");
    keyspace_resume(&actor);
    cr_assert(!actor.is_inside && actor_is_pausing(&actor));
    keyspace_enter(&actor);
    cr_assert_eq(n_ended_pauses(&actor), 0);

    keyspace_resume(&actor);
    cr_assert(!actor.is_inside && n_ended_pauses(&actor) == 1);
    keyspace_destroy(actor.keyspace);
}

Test(gate, a_key_that_expired_while_a_change_waited_for_its_pause_is_not_brought_back)
{
    struct actor actor = actor_of_new_keyspace();
    create(&actor, "a");
    keyspace_pause(&actor);
    const uint64_t expire_at_ms = actor.now_ms + 1;
    struct change change = {
        .type = CHANGE_EXPIRE, .key = bytes_of("a"), .expire_at_ms = expire_at_ms};
    cr_assert_eq(keyspace_commit(&actor, &change, NULL), STATUS_OK);
    keyspace_resume(&actor);
    EVENTUALLY(clock_wall_ms() >= expire_at_ms);

    keyspace_enter(&actor);
    cr_assert_null(keyspace_find(&actor, change.key));
    actor.now_ms = expire_at_ms - 1; /* As in another thread, whose slice began earlier. */
    change.expire_at_ms = 0;
    cr_assert_eq(keyspace_commit(&actor, &change, NULL), STATUS_MISSING);
    keyspace_leave(&actor);
    keyspace_destroy(actor.keyspace);
}

Test(gate, entering_twice_fails_an_assertion, .signal = SIGABRT)
{
    struct actor actor = actor_of_new_keyspace();
    keyspace_enter(&actor);
    close(STDERR_FILENO); /* The assertion's message is expected. */
    keyspace_enter(&actor);
}

Test(gate, a_look_up_outside_the_gate_fails_an_assertion, .signal = SIGABRT)
{
    const struct actor actor = actor_of_new_keyspace();
    close(STDERR_FILENO);
    keyspace_find(&actor, bytes_of("a"));
}

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>

Test(gate, an_entry_is_poisoned_by_any_call_that_may_let_others_run)
{
    struct actor actor = actor_of_new_keyspace();
    create(&actor, "a");
    keyspace_enter(&actor);
    const struct entry *entry = keyspace_find(&actor, bytes_of("a"));
    cr_assert_null(keyspace_find(&actor, bytes_of("b")));
    entry_stats(entry)->checks++;
    keyspace_yield_if_due(&actor);
    cr_assert(__asan_address_is_poisoned(entry));

    entry = keyspace_find(&actor, bytes_of("a"));
    cr_assert_eq(entry_stats(entry)->checks, 1);
    create(&actor, "b");
    cr_assert(__asan_address_is_poisoned(entry));
    keyspace_leave(&actor);
    keyspace_destroy(actor.keyspace);
}
#endif

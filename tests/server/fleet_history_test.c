/* No check that begins after an add's acknowledgement says "no", on any node, whatever fails.
 * $TEST_SEED chooses the sites, the delays and the moments, and the faults of the long run. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/util/clock.h"
#include "tests/server/fleet_recording.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(fleet_history);

#define FAULTS(X)                                                                                  \
    X(NO_FAULT)                                                                                    \
    X(NODE_FROZEN)                                                                                 \
    X(NODE_KILLED)                                                                                 \
    X(NODE_STOPPED)                                                                                \
    X(NODE_CUT_OFF)                                                                                \
    X(NODE_DELAYED)                                                                                \
    X(PLANNED_FAILOVER)                                                                            \
    X(MASTER_KILLED)                                                                               \
    X(MASTER_FROZEN)                                                                               \
    X(MASTER_CUT_OFF) /* From the other sites' servers and Sentinels, but not from the nodes. */   \
    X(SITE_CUT_OFF)   /* The master's, with its node and its Sentinel. */                          \
    X(RESTART_FROM_AOF)                                                                            \
    X(RESTART_FROM_RDB)

#define AS_CONSTANT(name) name,
#define AS_TEXT(name) #name,
enum fault { FAULTS(AS_CONSTANT) N_FAULTS };
static const char *const fault_names[] = {FAULTS(AS_TEXT)};

struct run {
    struct sites *sites;
    struct recording *recording;
    uint64_t seed, random;
    struct buffer timeline;
    unsigned n_failovers, n_restarts, n_node_faults;
};

/* A fault of a node and a fault of the engine, which overlap. Either may be NO_FAULT. */
struct episode {
    enum fault of_node, of_engine;
    size_t node, master; /* Sites. */
    unsigned working_nodes;
};

static uint64_t number_from_environment(const char *name, uint64_t otherwise)
{
    const char *const text = getenv(name);
    return text != NULL ? strtoull(text, NULL, 10) : otherwise;
}

static unsigned choose(struct run *run, unsigned n_choices)
{
    return (unsigned)random_below(&run->random, n_choices);
}

static enum link_state choose_breakage(struct run *run)
{
    return choose(run, 2) == 0 ? LINK_CUT : LINK_SILENT;
}

/* The time is in the form that the logs have. */
static void note(struct run *run, const char *event)
{
    const uint64_t now_ms = clock_wall_ms();
    buffer_printf(&run->timeline, "%02" PRIu64 ":%02" PRIu64 ":%06.3f %s\n", now_ms / 3600000 % 24,
                  now_ms / 60000 % 60, (double)(now_ms % 60000) / 1000, event);
}

static void require(struct run *run, bool holds, const char *complaint)
{
    if (holds)
        return;
    note(run, complaint);
    sites_show_logs(run->sites);
    fprintf(stderr, "---- timeline\n%s", run->timeline.data);
    cr_assert_fail("with TEST_SEED=%" PRIu64 ", %s", run->seed, complaint);
}

static void await_progress(struct run *run, unsigned nodes)
{
    const bool progressed = recording_await(run->recording, nodes);
    const struct recording_summary summary = recording_summarize(run->recording);
    require(run, summary.n_false_denials == 0, summary.first_false_denial);
    require(run, progressed, "a node has stopped taking writes or answering checks");
}

static void begin_node_fault(struct run *run, struct episode *episode)
{
    struct test_server *const node = &run->sites->nodes[episode->node];
    const struct link_selection links = {SITE(episode->node), 0, ALL_SITES, ALL_SITES};
    if (episode->of_node == NO_FAULT)
        return;
    if (episode->of_node == NODE_FROZEN)
        kill(node->pid, SIGSTOP);
    else if (episode->of_node == NODE_KILLED)
        server_kill(node);
    else if (episode->of_node == NODE_STOPPED)
        server_stop(node);
    else if (episode->of_node == NODE_CUT_OFF)
        sites_set_links(run->sites, links, choose_breakage(run));
    else
        sites_delay_links(run->sites, links, 10 + choose(run, 40));
    episode->working_nodes &= ~SITE(episode->node);
    run->n_node_faults++;
    usleep(1000 * choose(run, 300));
}

/* Returns the site of a Sentinel that the nodes now reach late. */
static size_t slow_down_a_sentinel(struct run *run)
{
    const size_t site = choose(run, N_SITES);
    const unsigned delay_ms = choose(run, 2) == 0 ? 300 : 1200;
    sites_delay_links(run->sites, (struct link_selection){ALL_SITES, .to_sentinels = SITE(site)},
                      delay_ms);
    note(run, scratch_text("Sentinel %zu is %u ms late", site, delay_ms));
    return site;
}

/* A Sentinel can refuse a failover, or give one up, so this asks until it names another master. */
static bool has_failed_over_on_request(const struct sites *sites, size_t sentinel, size_t master)
{
    if (sites_master_named_by(sites, sentinel) != master)
        return true;
    ask_engine(&sites->sentinels[sentinel], "SENTINEL FAILOVER main");
    return false;
}

static void cut_off_master(struct run *run, struct episode *episode)
{
    const unsigned inside = SITE(episode->master);
    const unsigned outside = ALL_SITES & ~inside;
    const unsigned nodes = episode->of_engine == SITE_CUT_OFF ? ALL_SITES : 0;
    const enum link_state state = choose_breakage(run);
    note(run, state == LINK_CUT ? "connections are cut" : "connections are silent");
    sites_set_links(run->sites, (struct link_selection){nodes & inside, inside, outside, outside},
                    state);
    sites_set_links(run->sites, (struct link_selection){nodes & outside, outside, inside, inside},
                    state);
    episode->working_nodes &= ~(nodes & inside);
}

static void fail_over(struct run *run, struct episode *episode)
{
    struct sites *const sites = run->sites;
    const size_t master = episode->master;
    if (episode->of_engine == PLANNED_FAILOVER) {
        const size_t sentinel = slow_down_a_sentinel(run);
        EVENTUALLY(has_failed_over_on_request(sites, sentinel, master));
    } else if (episode->of_engine == MASTER_KILLED) {
        slow_down_a_sentinel(run);
        redis_kill(&sites->servers[master]);
    } else if (episode->of_engine == MASTER_FROZEN) {
        slow_down_a_sentinel(run);
        kill(sites->servers[master].pid, SIGSTOP);
    } else {
        cut_off_master(run, episode);
    }
    struct patience patience = {0};
    while (sites_master_named_by(sites, (master + 1) % N_SITES) == master)
        require(run, patience_wait(&patience), "no Sentinel has named a new master");
    note(run, "a Sentinel names a new master");
    const char *const old_master = scratch_text("fleet_engine:%s\r", sites->servers[master].url);
    for (size_t i = 0; i < N_SITES; i++)
        EVENTUALLY((episode->working_nodes & SITE(i)) == 0 ||
                   strstr(ask(sites->nodes[i].client, "INFO fleet"), old_master) == NULL);
    run->n_failovers++;
}

/* The replicas restart too, or one of them could take over with nothing lost. */
static void restart_engine(struct run *run, const struct episode *episode)
{
    struct sites *const sites = run->sites;
    const bool from_aof = episode->of_engine == RESTART_FROM_AOF;
    for (size_t i = 0; !from_aof && i < N_SITES; i++)
        EVENTUALLY(strcmp(ask_engine(&sites->servers[i], "SAVE"), "+OK") == 0);
    await_progress(run, episode->working_nodes);
    for (unsigned i = choose(run, 3); i > 0; i--) /* Two checkpoints trim the log. */
        ask(sites->nodes[(episode->node + 1) % N_SITES].client, "SAVE");
    note(run, "the servers are killed");
    for (size_t i = 0; i < N_SITES; i++)
        redis_kill(&sites->servers[(episode->master + i) % N_SITES]);
    for (size_t i = 0; i < N_SITES; i++)
        sites_restart_server(sites, (episode->master + i) % N_SITES, from_aof);
    run->n_restarts++;
}

static void end_faults(struct run *run, const struct episode *episode)
{
    struct sites *const sites = run->sites;
    sites_restore_links(sites);
    if (episode->of_engine == MASTER_KILLED)
        sites_restart_server(sites, episode->master, true);
    if (episode->of_engine == MASTER_FROZEN)
        kill(sites->servers[episode->master].pid, SIGCONT);
    if (episode->of_node == NODE_FROZEN)
        kill(sites->nodes[episode->node].pid, SIGCONT);
    if (episode->of_node == NODE_KILLED || episode->of_node == NODE_STOPPED)
        sites_restart_node(sites, episode->node);
}

static double sum_over_nodes(const struct run *run, unsigned nodes, const char *name)
{
    double sum = 0;
    for (size_t i = 0; i < N_SITES; i++)
        sum += nodes & SITE(i) ? info_number(run->sites->nodes[i].client, name) : 0;
    return sum;
}

/* The nodes that work must make progress while the faults last, and all of them afterwards. */
static void play(struct run *run, enum fault of_node, enum fault of_engine)
{
    struct episode episode = {of_node, of_engine, choose(run, N_SITES),
                              sites_await_master(run->sites), ALL_SITES};
    const unsigned other_nodes = ALL_SITES & ~SITE(episode.node);
    const double n_divergences = sum_over_nodes(run, other_nodes, "fleet_divergences");
    note(run,
         scratch_text("%s on site %zu, and %s with the master on site %zu", fault_names[of_node],
                      episode.node, fault_names[of_engine], episode.master));
    begin_node_fault(run, &episode);
    if (of_engine >= RESTART_FROM_AOF)
        restart_engine(run, &episode);
    else if (of_engine != NO_FAULT)
        fail_over(run, &episode);
    note(run, "the faults have taken effect");
    await_progress(run, episode.working_nodes);
    note(run, "the faults end");
    end_faults(run, &episode);
    await_progress(run, ALL_SITES);

    const bool engine_may_lose_writes =
        of_engine == MASTER_CUT_OFF || of_engine == SITE_CUT_OFF || of_engine == RESTART_FROM_RDB;
    require(run,
            engine_may_lose_writes ||
                sum_over_nodes(run, other_nodes, "fleet_divergences") == n_divergences,
            "fleet_divergences rose, although the engine should have lost no acknowledged write");
}

static struct run begin_run(void)
{
    struct run run = {sites_start(NULL), .seed = number_from_environment("TEST_SEED", 1)};
    run.random = run.seed;
    run.recording = recording_start(run.sites->nodes);
    await_progress(&run, ALL_SITES);
    return run;
}

static struct recording_summary end_run(struct run *run)
{
    sites_await_master(run->sites);
    await_progress(run, ALL_SITES);
    recording_stop(run->recording);
    const struct recording_summary summary = recording_summarize(run->recording);
    require(run, summary.n_false_denials == 0, summary.first_false_denial);
    require(run, sum_over_nodes(run, ALL_SITES, "fleet_data_lost") == 0, "fleet_data_lost is set");
    recording_expect_final_state(run->recording);
    recording_destroy(run->recording);
    sites_stop(run->sites);
    cr_log_info("%s", run->timeline.data);
    buffer_fini(&run->timeline);
    return summary;
}

Test(fleet_history, through_faults_of_nodes)
{
    struct run run = begin_run();
    for (enum fault fault = NODE_FROZEN; fault <= NODE_DELAYED; fault++)
        play(&run, fault, NO_FAULT);
    end_run(&run);
}

Test(fleet_history, through_failovers_with_slow_sentinels)
{
    struct run run = begin_run();
    play(&run, NO_FAULT, PLANNED_FAILOVER);
    play(&run, NODE_DELAYED, MASTER_KILLED);
    play(&run, NODE_KILLED, MASTER_FROZEN);
    end_run(&run);
}

Test(fleet_history, through_partitions)
{
    struct run run = begin_run();
    play(&run, NO_FAULT, SITE_CUT_OFF);
    play(&run, NO_FAULT, MASTER_CUT_OFF);
    end_run(&run);
}

Test(fleet_history, through_restarts_of_the_engine)
{
    struct run run = begin_run();
    play(&run, NO_FAULT, RESTART_FROM_AOF);
    play(&run, NODE_FROZEN, RESTART_FROM_RDB);
    end_run(&run);
}

Test(fleet_history, without_leases_a_delayed_node_is_caught_denying_adds)
{
    struct sites *const sites = sites_start("engine");
    struct recording *const recording = recording_start(sites->nodes);
    sites_delay_links(sites, (struct link_selection){SITE(0), .to_servers = ALL_SITES}, 40);
    EVENTUALLY(recording_summarize(recording).n_false_denials > 0);
    recording_stop(recording);
    recording_expect_final_state(recording);
    recording_destroy(recording);
    sites_stop(sites);
}

Test(fleet_history, through_many_random_faults)
{
    const uint64_t n_failovers = number_from_environment("TEST_FAILOVERS", 0);
    if (n_failovers == 0)
        cr_skip_test("make test-failovers runs this");
    struct run run = begin_run();
    while (run.n_failovers < n_failovers) {
        const unsigned of_node = choose(&run, 2) * (NODE_FROZEN + choose(&run, NODE_DELAYED));
        const unsigned of_engine =
            choose(&run, 8) == 0
                ? RESTART_FROM_AOF + choose(&run, 2)
                : PLANNED_FAILOVER + choose(&run, RESTART_FROM_AOF - PLANNED_FAILOVER);
        play(&run, (enum fault)of_node, (enum fault)of_engine);
    }
    const double n_repairs = sum_over_nodes(&run, ALL_SITES, "fleet_repairs");
    const struct recording_summary summary = end_run(&run);
    fprintf(stderr,
            "%u failovers, %u restarts of the engine, %u faults of nodes, at least %.0f repairs: "
            "%" PRIu64 " adds acknowledged and none lost, %" PRIu64 " answers and no false denial, "
            "%" PRIu64 " absent items denied\n",
            run.n_failovers, run.n_restarts, run.n_node_faults, n_repairs, summary.n_acknowledged,
            summary.n_answers, summary.n_absent_denied);
}

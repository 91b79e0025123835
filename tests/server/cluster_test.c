/* The transcript redis-cluster.txt has the replies that Redis gives too. */
#include "tests/support/both.h"
#include "tests/support/certificates.h"

SUITE(cluster);

TEST_ON_BOTH(cluster, a_client_is_told_the_address_that_it_reached,
             STRINGS("--cluster-compat", "yes"))
{
    const char *const id = scratch_text("%s", ask(server->client, "CLUSTER MYID"));
    cr_assert_eq(strspn(id + 1, "0123456789abcdef"), 40, "%s", id);
    EXPECT(server->client, "CLUSTER SLOTS",
           scratch_text("[[0, 16383, [\"127.0.0.1\", %u, %s, []]]]", server->port, id));
    EXPECT(server->client, "CLUSTER NODES",
           scratch_text("%.41s 127.0.0.1:%u@0 myself,master ...", id, server->port));
    EXPECT(server->client, "CLUSTER INFO", "\"cluster_state:ok...");
    EXPECT(server->client, "BF.ADD a x", "1");
    EXPECT(server->client, "RENAME a of-another-slot", "+OK");
}

Test(cluster, the_id_outlasts_a_restart_and_tls_has_its_own_port)
{
    const struct certificate authority = certificate_authority("authority");
    const struct certificate identity = certificate_issue(authority, "server", LOOPBACK_NAMES);
    const char *const tls_port = scratch_text("%u", free_port());
    const char *const *const flags =
        STRINGS("--cluster-compat", "yes", "--cluster-announce-ip", "tamis.example",
                "--cluster-announce-tls-port", "7001", "--tls-port", tls_port, "--tls-cert-file",
                identity.cert, "--tls-key-file", identity.key);
    struct test_server server = server_start(flags);
    const char *const id = scratch_text("%s", ask(server.client, "CLUSTER MYID"));
    server_stop(&server);
    server_restart(&server, flags);
    EXPECT(server.client, "CLUSTER SLOTS",
           scratch_text("[[0, 16383, [\"tamis.example\", %u, %s, []]]]", server.port, id));

    struct process_result result =
        process_run(STRINGS("redis-cli", "--tls", "--cacert", authority.cert, "-p", tls_port,
                            "CLUSTER", "SHARDS"),
                    NULL, NO_INPUT);
    cr_expect(text_matches(result.out.data, "...\ntls-port\n7001\n..."), "%s", result.out.data);
    process_result_fini(&result);
    server_stop(&server);
}

Test(cluster, an_announced_address_with_a_port_in_it_is_refused)
{
    struct test_server server = server_prepare();
    server_launch(&server, STRINGS("--cluster-announce-ip", "tamis.example:7000"), NULL);
    cr_assert_eq(process_wait(server.pid), 2);
    cr_assert(server_logged(&server, "without a port"));
}

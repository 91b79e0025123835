"""A "no" is as true as its mode promises, and costs the database little."""

import socket
import time

from cluster import running_cluster
from proxy import Proxy
from rig import encode
from support import USERS, PostgresTest, cluster, eventually, slots


class Fences(PostgresTest):
    def setUp(self):
        super().setUp()
        self.sql(*USERS, "CREATE TABLE other (n int)")
        self.writer = self.session()

    def insert(self, email):
        self.writer.execute("INSERT INTO users (email) VALUES (%s)", [email])

    def follow_through_proxy(self, options=""):
        proxy = Proxy(cluster.port)
        self.addCleanup(proxy.close)
        line = self.declaration(f"table users column email {options}")
        server = self.serve("--filter", line.replace(f":{cluster.port}/", f":{proxy.port}/"))
        server.await_denial()
        return server, proxy

    def test_a_check_right_after_a_commit_finds_the_row(self):
        server = self.follow()
        for synchronous_commit, n_rows in ("on", 300), ("off", 30):
            self.writer.execute(f"SET synchronous_commit = {synchronous_commit}")
            n_denials = 0
            for n in range(n_rows):
                self.insert(email := f"{synchronous_commit}{n}")
                found, absent = server.call("BF.MEXISTS", "users", email, "absent")
                self.assertEqual(found, 1, email)
                n_denials += absent == 0
            self.assertGreater(n_denials, 0)

    def test_every_way_of_checking_waits_for_the_fence(self):
        server = self.follow()
        self.writer.execute("SET synchronous_commit = off")  # So the row is not streamed unasked.

        def piped(email, in_block):
            pipeline = server.client.pipeline(transaction=in_block)
            for command in ("ECHO", "a"), ("BF.EXISTS", "users", "first"), ("ECHO", "b"):
                pipeline.execute_command(*command)
            pipeline.execute_command("XF.EXISTS", "users", email)
            replies = pipeline.execute_command("BF.EXISTS", "users", "absent").execute()
            self.assertEqual(replies[:3], [b"a", 1, b"b"])
            return replies[3:]

        def huge(email, n_items):
            replies = server.call("BF.MEXISTS", "users", *["first"] * n_items, email, "absent")
            self.assertEqual(replies[:-2], [1] * n_items)
            return replies[-2:]

        def scripted(email, command):
            script = "return redis.call('BF.MEXISTS', KEYS[1], unpack(ARGV))"
            return server.call(command, script, 1, "users", email, "absent")

        def denies_only_the_absent(check, argument):
            self.insert(email := str(time.monotonic_ns()))
            found, absent = check(email, argument)
            self.assertEqual(found, 1)
            return absent == 0

        for way in ((piped, False), (piped, True), (huge, 3000), (huge, 20000),
                    (scripted, "EVAL"), (scripted, "EVAL_RO")):
            eventually(lambda way=way: denies_only_the_absent(*way))

    def test_a_block_or_script_that_writes_answers_maybe_and_runs_once(self):
        server = self.follow()
        block = server.client.pipeline()
        block.execute_command("CF.ADD", "seen", "x").execute_command("BF.EXISTS", "users", "absent")
        self.assertEqual(block.execute(), [1, 1])
        self.assertEqual(server.call("CF.COUNT", "seen", "x"), 1)
        script = "redis.call('CF.ADD', KEYS[1], 'x') return redis.call('BF.EXISTS', KEYS[2], 'absent')"
        self.assertEqual(server.call("EVAL", script, 2, "seen", "users"), 1)
        self.assertEqual(server.call("CF.COUNT", "seen", "x"), 2)

    def test_a_check_that_waits_is_counted_once(self):
        server = self.follow()
        before = server.info()["checks"]
        for _ in range(20):
            server.has("absent")
        self.assertEqual(server.info()["checks"] - before, 20)

    def test_a_transaction_that_stays_open_does_not_stall_fences(self):
        server = self.follow()
        self.session().execute("BEGIN; INSERT INTO users (email) VALUES ('uncommitted')")
        self.writer.execute("INSERT INTO other VALUES (1); SELECT pg_current_xact_id()")
        server.await_denial("uncommitted")
        self.writer.execute("BEGIN; INSERT INTO users (email) VALUES ('prepared');"
                            "PREPARE TRANSACTION 'p'")
        server.await_denial("prepared")
        self.writer.execute("COMMIT PREPARED 'p'")
        self.assertTrue(server.has("prepared"))

    def test_the_answer_is_maybe_while_the_stream_or_the_fence_is_held_up(self):
        for options in "max-lag 0", "max-lag 0.3":
            server, proxy = self.follow_through_proxy(options)
            for n, trigger in enumerate([b"late", b"inspect"]):
                proxy.hold(trigger)
                self.insert(email := f"late {options} {n}")
                if options != "max-lag 0":
                    time.sleep(0.3)
                self.assertEqual(server.call("BF.MEXISTS", "users", email, "absent"), [1, 1])
                proxy.release()
                server.await_denial()
                self.assertTrue(server.has(email))

    def test_a_primary_that_still_runs_is_left_once_the_url_leads_to_another(self):
        successor = self.enterContext(running_cluster(fsync="off"))
        successor.sql(f"CREATE DATABASE {self.database}")
        successor.sql(*USERS, "GRANT SELECT ON users TO tamis",
                      "INSERT INTO users (email) VALUES ('later')", database=self.database)
        server, proxy = self.follow_through_proxy()
        self.assertFalse(server.has("later"))
        proxy.target = successor.port
        eventually(lambda: "the URL now leads to another server" in server.log())
        eventually(lambda: server.call("BF.MEXISTS", "users", "later", "absent") == [1, 0])
        eventually(lambda: not slots())

    def test_under_max_lag_a_check_does_not_ask_the_database(self):
        server, proxy = self.follow_through_proxy("max-lag 1000")
        proxy.hold(b"\0")
        self.assertFalse(server.has("absent"))

    def test_under_max_lag_an_add_outlasts_a_reload_before_its_commit(self):
        server = self.follow("table users column email max-lag 1000")
        server.call("BF.ADD", "users", "promised")
        self.insert("promised")
        self.writer.execute("DELETE FROM users")
        server.await_denial("first")
        self.assertTrue(server.has("promised"))

    def test_a_copy_that_a_rewrite_or_a_swap_overtook_is_not_published(self):
        self.sql("CREATE TABLE empty (email text)")
        swap = "ALTER TABLE users RENAME TO t; ALTER TABLE empty RENAME TO users;" \
               "ALTER TABLE t RENAME TO empty"
        for overtaker, undo in ("ALTER TABLE users ALTER email TYPE text USING email || ''",
                                "SELECT"), (swap, swap):
            self.insert("gone")
            server, proxy = self.follow_through_proxy("max-lag 1000")
            proxy.hold(b"COPY (")
            self.writer.execute("DELETE FROM users WHERE email = 'gone'")
            eventually(proxy.is_holding.is_set)
            self.writer.execute(overtaker)
            proxy.release()
            eventually(lambda: "again" in server.log() or server.log().count("notice: loaded") > 1)
            self.assertTrue(server.has("first"))
            self.writer.execute(undo)
            server.await_denial("gone")
            self.assertTrue(server.has("first"))

    def test_fences_spend_few_transaction_ids_and_none_on_a_quiet_database(self):
        server = self.follow()

        def next_id():
            return int(self.sql("SELECT pg_snapshot_xmax(pg_current_snapshot())")[0][0])

        self.writer.execute("SET synchronous_commit = off")
        first, start = next_id(), time.monotonic()
        for n_rows in range(1, 31):
            self.insert("row")
            server.has("absent")
        self.assertLessEqual(next_id() - first - n_rows, 20 * (time.monotonic() - start) + 5)

        server.await_denial()
        first = next_id()
        for _ in range(500):
            server.has("absent")
        self.assertLessEqual(next_id() - first, 1)

    def test_clients_may_leave_and_the_server_may_stop_while_checks_wait(self):
        server, proxy = self.follow_through_proxy()
        proxy.hold(b"\0")
        clients = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(20)]
        for n, client in enumerate(clients):
            self.addCleanup(client.close)
            client.sendall(encode("BF.EXISTS", "users", "absent"))
            if n % 2:
                client.close()
        server.stop()
        proxy.release()
        eventually(lambda: not slots())

    def test_the_slot_lets_the_log_go_while_only_other_tables_change(self):
        self.follow()
        self.writer.execute("INSERT INTO other VALUES (1)")
        (position,), = self.sql("SELECT pg_current_wal_lsn()")
        eventually(lambda: self.sql("SELECT 1 FROM pg_replication_slots"
                                    f" WHERE temporary AND confirmed_flush_lsn >= '{position}'"))

"""In a fleet one node follows for all, and every node's "no" keeps within max-lag."""

import signal
import subprocess
import time

import redis

from rig import free_port, running, scratch
from support import USERS, PostgresTest, eventually, slots

MAX_LAG = 1


class Fleet(PostgresTest):
    def setUp(self):
        super().setUp()
        self.sql(*USERS)
        port, home = self.enterContext(free_port()), self.enterContext(scratch())
        self.enterContext(running(["redis-server", "--bind", "127.0.0.1", "--port", str(port),
                                   "--save", "", "--dir", home], stdout=subprocess.DEVNULL))
        self.fleet_url = f"redis://127.0.0.1:{port}"

    def node(self, what="table users column email", url=None, flags=()):
        line = self.declaration(f"{what} max-lag {MAX_LAG}").split()
        line[2] = url or line[2]
        return self.serve("--fleet-url", self.fleet_url, "--filter", " ".join(line), *flags)

    def expect_true_answers(self, nodes, email):
        """From max-lag after its commit, no node denies the row; and all come to deny others."""
        self.sql(f"INSERT INTO users (email) VALUES ('{email}')")
        time.sleep(MAX_LAG)

        def denies_only_the_absent(node):
            try:
                *found, absent = node.call("BF.MEXISTS", "users", "first", email, "absent")
            except redis.ResponseError as error:
                self.assertRegex(str(error), "STALE")
                return False
            self.assertEqual(found, [1, 1])
            return not absent

        eventually(lambda: all([denies_only_the_absent(node) for node in nodes]))

    def test_another_node_takes_over_from_one_that_is_frozen_or_dead(self):
        first = self.node()
        first.await_denial()
        second, third = self.node(), self.node()
        self.expect_true_answers([first, second, third], "by the first")
        self.assertEqual(len(slots()), 1)

        first.process.send_signal(signal.SIGSTOP)
        self.expect_true_answers([second, third], "while frozen")
        first.process.send_signal(signal.SIGCONT)
        self.expect_true_answers([first, second, third], "once thawed")
        eventually(lambda: len(slots()) == 1)

        if "notice: loaded" in third.log():
            second, third = third, second
        second.kill()
        self.expect_true_answers([first, third], "after a death")
        third.call("FLUSHALL")
        self.expect_true_answers([first, third], "after a flush")

    def test_a_node_that_cannot_reach_the_database_stands_aside(self):
        cut_off = self.node(url=f"postgres://127.0.0.1:{self.enterContext(free_port())}/shop")
        eventually(lambda: "Connection refused" in cut_off.log())
        self.expect_true_answers([cut_off, self.node()], "new")

    def test_the_stream_stops_at_maxmemory_and_no_row_is_denied(self):
        node = self.node(flags=["--maxmemory", "1mb"])
        node.await_denial()
        self.sql("INSERT INTO users (email) SELECT n FROM generate_series(1, 90000) n")
        eventually(lambda: "cannot add the table's new values" in node.log())
        time.sleep(MAX_LAG)
        self.assertTrue(node.has("90000"))

    def test_a_node_does_not_believe_one_that_follows_another_column(self):
        self.node("table users column id").await_denial()
        node = self.node()
        deadline = time.monotonic() + MAX_LAG
        while time.monotonic() < deadline:
            self.assertTrue(node.has("first"))

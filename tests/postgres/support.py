"""One cluster for all the tests, and for each a database and servers of its own."""

import atexit
import contextlib
import itertools
import os
import signal
import subprocess
import time
import unittest
from pathlib import Path

import redis

from cluster import PASSWORD, running_cluster
from rig import free_port, scratch

TAMIS = os.environ["TAMIS"]
ENV = {name: value for name, value in os.environ.items() if not name.startswith(("TAMIS_", "PG"))}
USERS = ("CREATE TABLE users (id serial PRIMARY KEY, email text)",
         "INSERT INTO users (email) VALUES ('first')",
         "CREATE PUBLICATION tamis FOR TABLE users")

_at_exit = contextlib.ExitStack()
atexit.register(_at_exit.close)
cluster = _at_exit.enter_context(running_cluster(fsync="off", autovacuum="off",
                                                 max_prepared_transactions=2))


def eventually(condition):
    deadline = time.monotonic() + 45
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError("still not true after 45 seconds")
        time.sleep(0.01)
    return result


def slots():
    return [name for (name,) in cluster.sql("SELECT slot_name FROM pg_replication_slots")]


class Server:
    def __init__(self, test, flags, env):
        self.port = test.enterContext(free_port())
        self.home = Path(test.enterContext(scratch()))
        self.command = [TAMIS, "serve", "--port", str(self.port), "--dir", f"{self.home}/data",
                        "--threads", "2", "--hash-seed", "1", *flags]
        self.env = {**ENV, **env}
        self.client = self.connect()
        self.call = self.client.execute_command
        test.addCleanup(self.stop)
        self.start()

    def start(self):
        with open(self.home / "log", "w") as log:
            self.process = subprocess.Popen(self.command, stderr=log, env=self.env)
        eventually(lambda: "notice: ready" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()

    def connect(self):
        client = redis.Redis(port=self.port, socket_timeout=45)
        client.response_callbacks.clear()
        return client

    def log(self):
        return (self.home / "log").read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.connection_pool.disconnect()

    def stop(self):
        """A sanitizer's findings show in the exit status."""
        self.client.connection_pool.disconnect()
        if self.process.returncode is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
            assert self.process.wait(45) == 0, self.log()
        assert PASSWORD not in self.log()

    def has(self, item, key="users"):
        return self.call("BF.EXISTS", key, item) == 1

    def await_denial(self, item="0", key="users"):
        try:
            eventually(lambda: not self.has(item, key))
        except AssertionError as error:
            raise AssertionError(f"{item!r} is never denied:\n{self.log()}") from error

    def info(self, key="users"):
        pairs = [part.decode() if isinstance(part, bytes) else part
                 for part in self.call("FILTER.INFO", key)]
        return dict(zip(pairs[::2], pairs[1::2]))


class PostgresTest(unittest.TestCase):
    _numbers = itertools.count()
    database_options = ""

    def setUp(self):
        self.database = f"test{next(self._numbers)}"
        cluster.sql(f"CREATE DATABASE {self.database} {self.database_options}")
        self.addCleanup(eventually, lambda: not slots())
        self.sql("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO tamis")

    def sql(self, *statements):
        return cluster.sql(*statements, database=self.database)

    def session(self):
        """A cursor on a connection that lasts as long as the test."""
        return self.enterContext(contextlib.closing(cluster.connect(self.database))).cursor()

    def declaration(self, what="table users column email", key="users"):
        """The error rate is so low that a "maybe" in these tests is never a false positive."""
        return f"{key} follow {cluster.url(self.database)} {what} error 0.000000001"

    def serve(self, *flags, **env):
        return Server(self, flags, env)

    def follow(self, what="table users column email"):
        server = self.serve("--filter", self.declaration(what))
        server.await_denial()
        return server

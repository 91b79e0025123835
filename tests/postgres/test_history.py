"""Writers, checkers and a seeded run of mishaps at once: no committed row is ever denied."""

import contextlib
import io
import itertools
import os
import random
import signal
import threading
import time

import psycopg2
import redis

from support import PostgresTest, cluster, eventually, slots

SEED = int(os.environ.get("SEED", "1"))
ROUNDS = int(os.environ.get("ROUNDS", "2"))


class History(PostgresTest):
    """A value joins `committed` once its COMMIT has returned, and its row is never removed."""

    def setUp(self):
        super().setUp()
        self.sql("CREATE TABLE users (part int, email text, UNIQUE (part, email))"
                 " PARTITION BY LIST (part)", "CREATE TABLE part0 PARTITION OF users DEFAULT",
                 "ALTER TABLE part0 REPLICA IDENTITY FULL", "CREATE PUBLICATION tamis FOR TABLE users")
        self.committed, self.wrong, self.n_denials = [], [], 0
        self.numbers = itertools.count(1)
        self.is_over = threading.Event()
        self.may_lose_commits = threading.Lock()
        self.server = self.follow()

    def new_value(self):
        return f"user{next(self.numbers)}"

    def check(self, client, values):
        with contextlib.suppress(redis.ConnectionError, redis.BusyLoadingError):
            *answers, absent = client.execute_command("BF.MEXISTS", "users", *values, "absent")
            self.wrong += [value for value, answer in zip(values, answers) if not answer]
            self.n_denials += not absent

    def commit(self, client, values):
        self.committed += values
        self.check(client, values)

    # Writes

    def insert(self, cursor):
        cursor.execute("INSERT INTO users VALUES (0, %s)", [value := self.new_value()])
        return [value]

    def update(self, cursor):
        old, new = self.new_value(), self.new_value()
        cursor.execute("INSERT INTO users VALUES (0, %s)", [old])
        cursor.execute("UPDATE users SET email = %s WHERE part = 0 AND email = %s", [new, old])
        return [new]

    def copy(self, cursor):
        values = [self.new_value() for _ in range(100)]
        cursor.copy_from(io.StringIO("".join(f"0\t{value}\n" for value in values)), "users")
        return values

    def delete_and_insert_again(self, cursor):
        (value,) = self.insert(cursor)
        cursor.execute("DELETE FROM users WHERE part = 0 AND email = %s", [value])
        cursor.execute("INSERT INTO users VALUES (0, %s)", [value])
        return [value]

    def insert_unflushed(self, cursor):
        """A crash may take such a row back, so it is checked only until the next crash."""
        with self.may_lose_commits:
            cursor.execute("SET LOCAL synchronous_commit = off; INSERT INTO users VALUES (0, %s)",
                           [value := self.new_value()])
            self.check(self.server.client, [value])
        return []

    def write(self, seed):
        chance, client = random.Random(seed), self.server.connect()
        writes = [self.insert] * 8 + [self.update] * 4 + [self.copy, self.insert_unflushed,
                                                          self.delete_and_insert_again]
        while not self.is_over.wait(0.02):
            with contextlib.suppress(psycopg2.OperationalError, psycopg2.InterfaceError), \
                    contextlib.closing(cluster.connect(self.database)) as connection:
                while not self.is_over.wait(0.005):
                    self.commit(client, chance.choice(writes)(connection.cursor()))

    def read(self, seed):
        chance, client = random.Random(seed), self.server.connect()
        while not self.is_over.wait(0.002):
            if self.committed:
                self.check(client, self.committed[-5:] + chance.choices(self.committed, k=20))

    # Mishaps

    def restart_the_database(self):
        cluster.restart()

    def crash_the_database(self):
        with self.may_lose_commits:
            cluster.restart(cleanly=False)

    def kill_tamis(self):
        self.server.kill()
        eventually(lambda: not slots())
        self.server.start()

    def freeze_tamis(self):
        self.server.process.send_signal(signal.SIGSTOP)
        self.sql(f"INSERT INTO users VALUES (0, '{(value := self.new_value())}')")
        self.committed.append(value)
        self.server.process.send_signal(signal.SIGCONT)

    def cut_the_stream(self):
        self.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_replication")

    def cut_the_fences(self):
        self.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                 " WHERE usename = 'tamis' AND backend_type = 'client backend'")

    def flush_tamis(self):
        self.server.call("FLUSHALL")

    def attach_a_partition(self):
        part, value = next(self.numbers), self.new_value()
        self.sql(f"CREATE TABLE part{part} AS SELECT {part} AS part, '{value}' AS email",
                 f"LOCK users; ALTER TABLE users ATTACH PARTITION part{part} FOR VALUES IN ({part})")
        self.commit(self.server.client, [value])

    def rewrite_the_column(self):
        value = self.new_value()
        self.sql(f"INSERT INTO users VALUES (0, 'old{value}')",
                 f"ALTER TABLE users ALTER email TYPE text USING replace(email, 'old{value}', '{value}')")
        self.commit(self.server.client, [value])

    def unpublish_for_a_while(self):
        value = self.new_value()
        self.sql("ALTER PUBLICATION tamis DROP TABLE users", f"INSERT INTO users VALUES (0, '{value}')",
                 "ALTER PUBLICATION tamis ADD TABLE users")
        self.commit(self.server.client, [value])

    def delete_enough_for_a_reload(self):
        n_loads = self.server.log().count("notice: loaded")
        self.sql(f"INSERT INTO users SELECT -1, generate_series(1, {len(self.committed) + 1000})",
                 "DELETE FROM users WHERE part = -1")
        eventually(lambda: self.server.log().count("notice: loaded") > n_loads)

    def record_failure(self, work, seed):
        try:
            work(seed)
        except Exception as error:  # In a thread, it would not fail the test by itself.
            self.wrong.append(repr(error))

    def test_no_committed_row_is_denied(self):
        mishaps = [self.restart_the_database, self.crash_the_database, self.kill_tamis,
                   self.freeze_tamis, self.cut_the_stream, self.cut_the_fences, self.flush_tamis,
                   self.attach_a_partition, self.rewrite_the_column, self.unpublish_for_a_while,
                   self.delete_enough_for_a_reload] * ROUNDS
        chance = random.Random(SEED)
        chance.shuffle(mishaps)
        threads = [threading.Thread(target=self.record_failure, args=[work, chance.random()])
                   for work in (self.write, self.write, self.read)]
        for thread in threads:
            thread.start()
        try:
            for mishap in mishaps:
                mishap()
                if chance.random() < 0.3:  # The next one strikes while it recovers from this.
                    time.sleep(chance.random() / 10)
                    continue
                goal = self.n_denials + 20
                self.server.await_denial()
                eventually(lambda goal=goal: self.n_denials > goal or self.wrong)
                self.assertEqual(self.wrong, [], f"after {mishap.__name__}, with SEED={SEED}")
        finally:
            self.is_over.set()
            for thread in threads:
                thread.join()

        self.server.await_denial()
        self.check(self.server.client, [email for (email,) in self.sql("SELECT email FROM users")])
        self.assertEqual(self.wrong, [])
        eventually(lambda: len(slots()) == 1)

"""A database that is not fit is reported, with SQL that really mends it."""

import re
import subprocess
from pathlib import Path

from cluster import BIN, PASSWORD
from support import ENV, TAMIS, USERS, PostgresTest, cluster, eventually

TABLE = "CREATE TABLE users (id int PRIMARY KEY, email text)"
PUBLICATION = "CREATE PUBLICATION tamis FOR TABLE users"
CONF = Path(__file__).resolve().parents[2] / "conf"


def typed(column):
    return f"CREATE TABLE users (id int PRIMARY KEY, email {column})", PUBLICATION


# What the complaint must say, and the statements that make a database deserve it.
FAULTS = [
    ("no publication", [TABLE]),
    ("REPLICA IDENTITY FULL", ["CREATE TABLE users (id int, email text)"]),
    ("is not published", [TABLE, "CREATE PUBLICATION tamis"]),
    ("child is not published", [TABLE, PUBLICATION, "CREATE TABLE child () INHERITS (users)"]),
    ("inserts or updates", [TABLE, "CREATE TABLE other (n int)",
                            f"{PUBLICATION}, other WITH (publish = 'insert')"]),
    ("leaves out rows", [TABLE, f"{PUBLICATION} WHERE (id > 5)"]),
    ("or the column", [TABLE, f"{PUBLICATION} (id)"]),
    ("may not read", [TABLE, PUBLICATION, "REVOKE ALL ON users FROM tamis"]),
    ("may not write fences", [TABLE, PUBLICATION, """DO $$ BEGIN EXECUTE (
        SELECT string_agg(format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', oid::regprocedure), ';')
        FROM pg_proc WHERE proname = 'pg_logical_emit_message'); END $$"""]),
    ("row-level security", [TABLE, PUBLICATION, "ALTER TABLE users ENABLE ROW LEVEL SECURITY"]),
    ("may not replicate", [TABLE, PUBLICATION, "ALTER ROLE tamis NOREPLICATION"]),
    ("not logged", [TABLE.replace("TABLE", "UNLOGGED TABLE"),
                    "CREATE PUBLICATION tamis FOR ALL TABLES"]),
    ("type numeric", typed("numeric")),
    ("type character(8)", typed("char(8)")),
    ("type public.citext", ["CREATE EXTENSION citext", *typed("citext")]),
    ("type public.mood", ["CREATE TYPE mood AS ENUM ('calm')", *typed("mood")]),
    ("collation", ["CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2',"
                   " deterministic = false)", *typed("text COLLATE loose")]),
    ("generated", typed("text GENERATED ALWAYS AS (id::text) STORED")),
    ("its parent's", ["CREATE TABLE everyone (id int PRIMARY KEY, email text) PARTITION BY LIST (id)",
                      "CREATE TABLE users PARTITION OF everyone DEFAULT",
                      "CREATE PUBLICATION tamis FOR TABLE everyone"
                      " WITH (publish_via_partition_root)"]),
]


class Fitness(PostgresTest):
    def check(self, declaration=None):
        done = subprocess.run([TAMIS, "serve", "--check", "--filter",
                               declaration or self.declaration()],
                              capture_output=True, text=True, env=ENV, timeout=45, check=False)
        self.assertNotIn(PASSWORD, done.stdout + done.stderr)
        self.assertEqual(done.returncode != 0, done.stderr != "")
        return done.stderr

    def mend(self, complaint):
        self.sql(*(statement for sql in re.findall("`(.*?)`", complaint)
                   for statement in sql.split(";")[:-1]))

    def test_the_sql_in_each_complaint_mends_the_fault_and_breaks_no_update(self):
        for words, statements in FAULTS:
            with self.subTest(words):
                self.setUp()
                self.sql(*statements)
                complaint = self.check()
                self.mend(complaint)
                self.assertIn(words, complaint)
                self.assertEqual(self.check(), "")
                for (table,) in self.sql("SELECT tablename FROM pg_publication_tables"):
                    self.sql(f"DELETE FROM {table}")
                cluster.sql("ALTER ROLE tamis NOBYPASSRLS")

    def test_what_no_sql_can_mend_is_named(self):
        self.sql(*USERS, "CREATE VIEW seen AS TABLE users")
        for what, words in (("table seen column email", "is not a table but a view"),
                            ("table Users column email", 'no table "Users"'),
                            ("table users column ctid", 'no column "ctid"')):
            self.assertIn(words, self.check(self.declaration(what)))

    def test_a_server_answers_maybe_and_says_why_until_wal_level_is_mended(self):
        self.sql(*USERS, "ALTER SYSTEM SET wal_level = replica")
        cluster.restart()
        server = self.serve("--filter", self.declaration())
        complaint = eventually(lambda: server.info()["last_error"])
        self.mend(complaint)
        self.assertIn("wal_level is replica", complaint)
        self.assertIn(complaint, server.log())
        self.assertTrue(server.has("absent"))
        cluster.restart()
        server.await_denial()

    def test_tamis_never_stays_a_synchronous_standby(self):
        self.sql(*USERS)
        server = self.follow()
        self.addCleanup(cluster.sql, "ALTER SYSTEM RESET synchronous_standby_names",
                        "SELECT pg_reload_conf()")
        cluster.sql("ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
        eventually(lambda: "would make Tamis a synchronous standby" in server.log())
        eventually(lambda: not cluster.sql("TABLE pg_stat_replication"))

    def test_the_password_is_never_shown(self):
        place = f"127.0.0.1:{cluster.port}/{self.database}"
        for url in (f"tamis:{PASSWORD}x@{place}", f"tamis:{PASSWORD}%zz@{place}",
                    f"tamis:x@{PASSWORD}@{place}", f"tamis:{PASSWORD}/x@{place}",
                    f"tamis@{place}?password=x&{PASSWORD}", f"tamis:{PASSWORD}@[{place}",
                    f"tamis:{PASSWORD}@{place} tabel users"):
            self.assertNotEqual(self.check(f"k follow postgres://{url} table t column c"), "")

        server = self.serve("--filter", self.declaration(), "--filter",
                            f"k follow postgres://tamis@{place}?password={PASSWORD} table t column c")
        eventually(lambda: server.info()["last_error"] and server.info("k")["last_error"])
        shown = str([server.info(), server.info("k"), server.call("CONFIG", "GET", "*"),
                     server.call("INFO", "everything")])
        self.assertIn(f"tamis@{place}", shown)
        self.assertNotIn(PASSWORD, shown)

    def test_only_a_server_that_follows_loads_libpq(self):
        self.sql(*USERS)
        for server, expected in (self.serve("--filter", "k loaded"), False), (self.follow(), True):
            maps = Path(f"/proc/{server.process.pid}/maps").read_text()
            self.assertEqual("libpq" in maps, expected)

    def test_the_compose_files_database_and_declaration_work_together(self):
        script = (CONF / "compose-postgres.sql").read_text().replace("CREATE ROLE", "ALTER ROLE")
        self.sql("ALTER DEFAULT PRIVILEGES REVOKE SELECT ON TABLES FROM tamis")
        subprocess.run([f"{BIN}/psql", *cluster.client_flags(), "-qv", "ON_ERROR_STOP=1",
                        self.database], input=script, text=True, check=True,
                       env={**ENV, "FOLLOWER_PASSWORD": PASSWORD})
        line = re.search("TAMIS_FILTER: (.*)", (CONF / "compose-postgres.yml").read_text())[1]
        line = line.replace("db/shop", f"127.0.0.1:{cluster.port}/{self.database}")
        server = self.serve(TAMIS_FILTER=line, PGPASSWORD=PASSWORD)
        server.await_denial("ada@example.com")
        self.sql("INSERT INTO users VALUES ('ada@example.com')")
        self.assertTrue(server.has("ada@example.com") and server.has("user100000@example.com"))

"""Statements that give the table a row without a word in the stream."""

from support import USERS, PostgresTest

NEW = "INSERT INTO users (id, email) VALUES (50, 'new')"
OTHER = ("CREATE TABLE other (id int PRIMARY KEY, email text)",
         "INSERT INTO other VALUES (50, 'new')")
PARTITIONED = ("CREATE TABLE users (id int PRIMARY KEY, email text) PARTITION BY RANGE (id)",
               "CREATE TABLE low PARTITION OF users FOR VALUES FROM (0) TO (100)"
               " PARTITION BY RANGE (id)",
               "CREATE TABLE lowest (email text, id int PRIMARY KEY)",
               "ALTER TABLE low ATTACH PARTITION lowest FOR VALUES FROM (0) TO (10)",
               "CREATE PUBLICATION tamis FOR TABLE users")
EVERYTHING = (USERS[0], "CREATE PUBLICATION tamis FOR ALL TABLES")

# The set-up, and then statements after which the table has the value "new".
CHANGES = {
    "a partition is attached": (PARTITIONED + OTHER, [
        "ALTER TABLE low ATTACH PARTITION other FOR VALUES FROM (10) TO (100)"]),
    "a partition is filled while detached": (PARTITIONED, [
        "ALTER TABLE low DETACH PARTITION lowest", "INSERT INTO lowest VALUES ('new', 5)",
        "ALTER TABLE low ATTACH PARTITION lowest FOR VALUES FROM (0) TO (10)"]),
    "a partition is filled while unlogged": (PARTITIONED, [
        "ALTER TABLE lowest SET UNLOGGED", "INSERT INTO lowest VALUES ('new', 5)",
        "ALTER TABLE lowest SET LOGGED"]),
    "a child is adopted": (EVERYTHING + OTHER, ["ALTER TABLE other INHERIT users"]),
    "the column is rewritten": (USERS, ["ALTER TABLE users ALTER email TYPE text USING 'new'"]),
    "the column is swapped": (USERS + ("ALTER TABLE users ADD next text DEFAULT 'new'",), [
        "ALTER TABLE users RENAME email TO old; ALTER TABLE users RENAME next TO email"]),
    "the column is made anew": (USERS, ["ALTER TABLE users DROP email, ADD email text DEFAULT 'new'"]),
    "the table is swapped": (EVERYTHING + OTHER, [
        "ALTER TABLE users RENAME TO old; ALTER TABLE other RENAME TO users"]),
    "the schema is swapped": (EVERYTHING + ("CREATE SCHEMA next", "GRANT USAGE ON SCHEMA next TO tamis",
                                            "CREATE TABLE next.users AS SELECT 'new' AS email"), [
        "ALTER SCHEMA public RENAME TO old; ALTER SCHEMA next RENAME TO public"]),
    "the table leaves the publication for a while": (USERS, [
        "ALTER PUBLICATION tamis DROP TABLE users", NEW, "ALTER PUBLICATION tamis ADD TABLE users"]),
    "inserts are not published for a while": (USERS, [
        "ALTER PUBLICATION tamis SET (publish = 'update')", NEW,
        "ALTER PUBLICATION tamis SET (publish = 'insert, update')"]),
    "the table leaves a published schema for a while": (
        (USERS[0], "CREATE SCHEMA away", "CREATE PUBLICATION tamis FOR TABLES IN SCHEMA public"),
        ["ALTER TABLE users SET SCHEMA away", NEW.replace("users", "away.users"),
         "ALTER TABLE away.users SET SCHEMA public"]),
}


class Catalog(PostgresTest):
    def test_no_silent_change_gets_a_row_denied(self):
        for name, (set_up, statements) in CHANGES.items():
            with self.subTest(name):
                self.setUp()
                self.sql(*set_up)
                server = self.follow()
                self.sql(*statements)
                self.assertTrue(server.has("new"))
                server.await_denial()
                self.assertTrue(server.has("new"))
                server.stop()

    def test_rows_of_partitions_stream_however_they_are_published(self):
        for via_root in "false", "true":
            self.setUp()
            self.sql(*PARTITIONED, f"ALTER PUBLICATION tamis SET (publish_via_partition_root = {via_root})")
            server = self.follow()
            self.sql("INSERT INTO users VALUES (5, 'new')")
            server.await_denial()
            self.assertTrue(server.has("new"))
            self.assertEqual(server.log().count("notice: loaded"), 1)
            server.stop()

    def test_harmless_changes_cause_no_reload(self):
        self.sql(*USERS)
        server = self.follow()
        self.sql("ALTER TABLE users ADD name text DEFAULT 'x'", "GRANT INSERT ON users TO tamis",
                 "CREATE INDEX ON users (email)", "VACUUM FREEZE ANALYZE", *OTHER,
                 "ALTER PUBLICATION tamis ADD TABLE other")
        server.await_denial("new")
        self.assertEqual(server.log().count("notice: loaded"), 1)

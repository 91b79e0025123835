"""Each value that a row is given becomes the item that a client would check."""

import uuid

import redis

from support import USERS, PostgresTest, eventually, slots

TEXTS = ["", " ", "\\N", "\\", "a\\nb", "tab\tline\nreturn\r\b\f\v\x01", "\\.", "zażółć 篩", "x" * 9000]


class Values(PostgresTest):
    def expect_loaded_and_streamed(self, column, values, items):
        """Returns a server that has the values from the stream."""
        self.sql(f"CREATE TABLE users (email {column})", "CREATE PUBLICATION tamis FOR TABLE users")
        streamed = self.follow()
        self.session().executemany("INSERT INTO users VALUES (%s)", [[v] for v in [*values, None]])
        for server in streamed, self.follow():
            server.await_denial()
            self.assertEqual(server.call("BF.MEXISTS", "users", *items, "0"), [1] * len(items) + [0])
        return streamed

    def expect_spellings(self, server, possible, impossible):
        for item in impossible:
            server.await_denial(item)
        self.assertEqual([item for item in possible if not server.has(item)], [])

    def test_text(self):
        self.expect_loaded_and_streamed("text", TEXTS, TEXTS)

    def test_text_in_another_encoding_is_checked_as_utf8(self):
        self.database_options = "ENCODING LATIN2 TEMPLATE template0"
        self.setUp()
        self.expect_loaded_and_streamed("varchar(9)", ["zażółć"], ["zażółć"])

    def test_integers_under_a_domain_are_not_denied_in_any_spelling(self):
        self.sql("CREATE DOMAIN number AS bigint", "CREATE DOMAIN id AS number")
        server = self.expect_loaded_and_streamed("id", [7, -2**63], [7, -2**63])
        self.expect_spellings(server, ["007", "+7", " 7", "7.0"], ["8", "-7", "seven", ""])

    def test_uuids_are_not_denied_in_any_spelling(self):
        value = uuid.UUID(int=0xABCDEF << 80)
        server = self.expect_loaded_and_streamed("uuid", [str(value).upper()], [str(value)])
        self.expect_spellings(server, [str(value).upper(), value.hex, f"{{{value}}}"],
                              [str(uuid.UUID(int=0xABC)), "abc"])

    def test_bytea_is_checked_as_its_bytes(self):
        values = [bytes(range(256)), b"", b"ab"]
        server = self.expect_loaded_and_streamed("bytea", values, values)
        self.expect_spellings(server, ["\\x6162"], ["6162", "\\N"])

    def test_names_are_taken_as_they_are(self):
        self.sql('CREATE SCHEMA "A;b"', 'GRANT USAGE ON SCHEMA "A;b" TO tamis',
                 '''CREATE TABLE "A;b"."T.%s'--" ("C'); --" text)''',
                 '''CREATE PUBLICATION "P',""\\q" FOR ALL TABLES''')
        server = self.follow(r'''table "A;b.T.%s'--" column "C'); --" publication "P',\"\\q"''')
        self.sql('''INSERT INTO "A;b"."T.%s'--" VALUES ('new')''')
        server.await_denial()
        self.assertTrue(server.has("new"))
        self.assertEqual(server.log().count("notice: loaded"), 1)

    def test_updates_arrive_under_every_replica_identity(self):
        self.sql(*USERS, "ALTER TABLE users ALTER email SET NOT NULL, ALTER email SET STORAGE EXTERNAL",
                 "CREATE UNIQUE INDEX by_email ON users (email)",
                 "INSERT INTO users (email) SELECT generate_series(1, 1000)")
        server = self.follow("table users column email max-lag 0")
        for identity in "DEFAULT", "FULL", "USING INDEX by_email":
            for value in identity, identity.ljust(2500, "x"):
                self.sql(f"ALTER TABLE users REPLICA IDENTITY {identity}",
                         f"UPDATE users SET email = '{value}' WHERE abs(id) = 1",
                         "UPDATE users SET id = -id WHERE abs(id) = 1")
                server.await_denial()
                self.assertTrue(server.has(value))
        self.assertEqual(server.log().count("notice: loaded"), 1)

    def test_deleted_values_are_forgotten_by_a_reload_that_keeps_the_stream(self):
        self.sql(*USERS, "INSERT INTO users (email) SELECT 'u' || generate_series(1, 100)")
        server = self.follow()
        before = slots()
        self.sql("DELETE FROM users WHERE id > 50", "INSERT INTO users (email) VALUES ('u99')")
        server.await_denial("u100")
        self.assertEqual(server.call("BF.MEXISTS", "users", "u1", "u99"), [1, 1])
        eventually(lambda: slots() == before)

    def test_clients_cannot_take_rows_out_of_the_filter(self):
        self.sql(*USERS)
        server = self.follow()
        for command in "XF.DEL users first", "XF.LOAD users ITEMS other", "XF.BEGIN users upload":
            self.assertRaisesRegex(redis.ResponseError, "follow", server.call, *command.split())
        for command in "DEL users", "FLUSHALL":
            server.call(*command.split())
            self.assertTrue(server.has("first"))
            server.await_denial()
            self.assertTrue(server.has("first"))

"""The README's and the manual's examples of following a table, run as they are written."""

import re
import types
from pathlib import Path

import redis

from support import PASSWORD, PostgresTest, cluster

ROOT = Path(__file__).resolve().parents[2]
GUIDE = (ROOT / "docs" / "precheck.md").read_text()


def block(text, language):
    return re.search(f"```{language}\n(.*?)```", text, re.S)[1]


class Manual(PostgresTest):
    def test_the_example_denies_no_row_that_another_program_wrote(self):
        line = block(GUIDE, "conf")
        self.assertEqual(block((ROOT / "README.md").read_text(), "conf"), line)
        # The cluster has a role named tamis already, and wants a password.
        self.sql("CREATE TABLE users (email text PRIMARY KEY)",
                 re.sub(r"(ROLE|TO) tamis", r"\1 reader", block(GUIDE, "sql")),
                 f"ALTER ROLE reader PASSWORD '{PASSWORD}'")
        url = cluster.url(self.database).replace("//tamis", "//reader")
        words = line.replace("postgres://tamis@db/shop", url).split()
        server = self.serve(f"--{words[0]}", *words[1:])
        server.await_denial("nobody")

        looked_up = []
        program = {"redis": redis, "tamis": self.enterContext(redis.Redis(port=server.port)),
                   "database": types.SimpleNamespace(find_user=looked_up.append)}
        exec(block(GUIDE, "python"), program)
        self.sql("INSERT INTO users VALUES ('ada')")
        program["find_user"]("ada")
        self.assertEqual(looked_up, ["ada"])
        server.kill()
        program["find_user"]("nobody")
        self.assertEqual(looked_up, ["ada", "nobody"])

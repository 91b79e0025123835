"""A PostgreSQL cluster of its own on loopback, for `make test-postgres` and `make measure`."""

import contextlib
import glob
import os
import shutil
import signal
import subprocess
import time

import psycopg2

from rig import free_port, scratch

# Debian keeps the server's programs off the PATH. POSTGRES_BIN names those of another version.
BIN = os.environ.get("POSTGRES_BIN") or max(glob.glob("/usr/lib/postgresql/*/bin"))
PASSWORD = "s3cr3t-w0rd"

# PostgreSQL refuses to run as root. It is also told to stop at once if this program dies.
IS_ROOT = os.geteuid() == 0
AS_OWNER = ["setpriv", *(["--reuid=postgres", "--regid=postgres", "--clear-groups"] * IS_ROOT),
            "--pdeathsig=QUIT"]


class Cluster:
    """The role postgres is trusted. The role tamis has to give its password."""

    def __init__(self, home, port, settings):
        self.data, self.log, self.port, self.process = f"{home}/data", f"{home}/log", port, None
        if IS_ROOT:
            shutil.chown(home, "postgres")
        subprocess.run([*AS_OWNER, f"{BIN}/initdb", "--no-sync", "--auth=trust", "--locale=C",
                        "--encoding=UTF8", "--username=postgres", self.data],
                       check=True, capture_output=True, cwd="/")
        with open(f"{self.data}/pg_hba.conf", "w") as rules:
            rules.write("host all postgres 127.0.0.1/32 trust\n"
                        "host all all 127.0.0.1/32 scram-sha-256\n")
        settings = {"port": port, "listen_addresses": "127.0.0.1", "unix_socket_directories": "",
                    "wal_level": "logical", **settings}
        with open(f"{self.data}/postgresql.conf", "a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def start(self):
        with open(self.log, "a") as log:
            self.process = subprocess.Popen([*AS_OWNER, f"{BIN}/postgres", "-D", self.data],
                                            stdout=log, stderr=log, cwd="/")
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(psycopg2.OperationalError):
                return self.connect().close()
            time.sleep(0.02)
        with open(self.log) as log:
            raise RuntimeError(f"PostgreSQL did not start:\n{log.read()}")

    def stop(self, cleanly=True):
        self.process.send_signal(signal.SIGINT if cleanly else signal.SIGQUIT)
        self.process.wait(60)

    def restart(self, cleanly=True):
        self.stop(cleanly)
        self.start()

    def connect(self, database="postgres"):
        connection = psycopg2.connect(host="127.0.0.1", port=self.port, user="postgres",
                                      dbname=database, client_encoding="UTF8")
        connection.autocommit = True
        return connection

    def sql(self, *statements, database="postgres"):
        """Commits each on one new connection, and returns the rows of the last."""
        with contextlib.closing(self.connect(database)) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def url(self, database="postgres"):
        return f"postgres://tamis:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def client_flags(self):
        return ["-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]


@contextlib.contextmanager
def running_cluster(**settings):
    with free_port() as port, scratch() as home:
        cluster = Cluster(home, port, settings)
        cluster.start()
        try:
            cluster.sql(f"CREATE ROLE tamis LOGIN REPLICATION PASSWORD '{PASSWORD}'")
            yield cluster
        finally:
            cluster.stop(cleanly=False)

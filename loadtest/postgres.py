"""postgres.py BUILD [ROWS]: following a PostgreSQL table. It needs 2 GB of disk."""

import contextlib
import os
import statistics
import subprocess
import sys
import time

from cluster import BIN, running_cluster
from rig import print_table, scratch, served

N_ROWS = int(sys.argv[2]) if len(sys.argv) > 2 else 10_000_000
ROUNDS, FLOOD_SECONDS = 3, 5
ABSENT = "user__rand_int__@example.org"


def fill(cluster):
    cluster.sql("CREATE TABLE users AS SELECT 'user' || n || '@example.com' AS email"
                f" FROM generate_series(1, {N_ROWS}) n",
                "ALTER TABLE users ADD PRIMARY KEY (email)", "CREATE TABLE orders (n int)",
                "VACUUM FREEZE ANALYZE users", "GRANT SELECT ON users TO tamis",
                "CREATE PUBLICATION tamis FOR TABLE users", "CHECKPOINT")


@contextlib.contextmanager
def following(build, cluster, options=""):
    """Gives the server once it denies an absent id, and the seconds that that took."""
    start = time.monotonic()
    line = f"users follow {cluster.url()} table users column email {options}"
    with served(build, "--filter", line) as server:
        while all(server.call("BF.MEXISTS", "users", *"abcd")):
            time.sleep(0.005)
        yield server, time.monotonic() - start


def cpu_seconds(cluster):
    """Of all the database's processes, those that have ended included."""
    postmaster = cluster.process.pid
    with open(f"/proc/{postmaster}/stat") as stat:
        ended = sum(map(int, stat.read().split()[15:17])) / os.sysconf("SC_CLK_TCK")
    living = 0
    children = subprocess.check_output(["ps", "-o", "pid=", "--ppid", str(postmaster)], text=True)
    for pid in children.split():
        with contextlib.suppress(FileNotFoundError), open(f"/proc/{pid}/schedstat") as stat:
            living += int(stat.read().split()[0]) / 1e9
    return ended + living


def first_load(build, cluster):
    copy = [f"{BIN}/psql", *cluster.client_flags(), "-c", "COPY (SELECT email FROM users) TO STDOUT"]
    copies, loads = [], []
    for _ in range(ROUNDS):
        start = time.monotonic()
        subprocess.run(copy, stdout=subprocess.DEVNULL, check=True)
        copies.append(time.monotonic() - start)
        with following(build, cluster) as (_, seconds):
            loads.append(seconds)
    copied, loaded = statistics.median(copies), statistics.median(loads)
    yield (f"From start to complete, {N_ROWS:,} rows",
           f"{loaded:.2f} s, {loaded / copied:.2f} times a bare `COPY` ({copied:.2f} s)")


def lone_denials(server, cluster):
    def median_ms(before):
        times = []
        for n in range(500):
            before()
            time.sleep(0.004)
            start = time.perf_counter()
            if server.call("BF.EXISTS", "users", f"user{n}@example.org") == 0:
                times.append(time.perf_counter() - start)
        return f"{1000 * statistics.median(times):.2f} ms"

    with contextlib.closing(cluster.connect()) as connection:
        cursor = connection.cursor()
        yield 'A lone "no", median', median_ms(lambda: None)
        yield ("The same, each after a commit",
               median_ms(lambda: cursor.execute("INSERT INTO orders VALUES (1)")))


def flood(cluster, send):
    """`send` returns how many ids it sent. Gives the database's CPU for each, and the figures."""
    cpu, start = cpu_seconds(cluster), time.monotonic()
    n_ids = send()
    seconds = time.monotonic() - start
    time.sleep(0.2)  # The database counts a session's time once it has reaped the process.
    cpu = cpu_seconds(cluster) - cpu
    return cpu / n_ids, (f"{n_ids / seconds:,.0f} ids/s; {100 * cpu / seconds:.1f}% of a database"
                         f" core, {1e6 * cpu / n_ids:.2f} µs an id")


def pgbench(cluster, script):
    with scratch() as home:
        with open(f"{home}/script", "w") as file:
            file.write(script)
        said = subprocess.check_output(
            [f"{BIN}/pgbench", *cluster.client_flags(), "-n", "-M", "prepared", "-f",
             f"{home}/script", "-T", str(FLOOD_SECONDS), "-c", "50", "postgres"], text=True)
    return int(said.partition("actually processed: ")[2].split()[0])


def check_absent(server, n_ids):
    subprocess.run(["redis-benchmark", "-p", str(server.port), "-c", "50", "-n", str(n_ids), "-r",
                    str(N_ROWS), "BF.EXISTS", "users", ABSENT], capture_output=True, check=True)
    return n_ids


def checks(build, cluster):
    look_up = (f"\\set n random(1, {N_ROWS})\n"
               "SELECT 1 FROM users WHERE email = 'user' || :n || '@example.org'")
    direct, figure = flood(cluster, lambda: pgbench(cluster, look_up))
    yield "Absent ids from 50 connections, to PostgreSQL's index", figure
    for max_lag in 0, 1:
        with following(build, cluster, f"max-lag {max_lag}") as (server, _):
            each, figure = flood(cluster, lambda: check_absent(server, 200_000))
            yield f"The same to Tamis, `max-lag {max_lag}`", f"{figure}, {direct / each:,.0f} times less"
            if max_lag == 0:
                yield from lone_denials(server, cluster)


def measure(build):
    with running_cluster(shared_buffers="1GB", max_wal_size="4GB", autovacuum="off",
                         maintenance_work_mem="512MB") as cluster:
        fill(cluster)
        yield from first_load(build, cluster)
        yield from checks(build, cluster)


if __name__ == "__main__":
    print_table(sys.argv[1], measure)

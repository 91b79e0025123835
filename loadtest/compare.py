"""Runs tamis-bench against Tamis, a peer and an ideal server in turn, and prints medians and ratios.

The peer is a server with RedisBloom's commands. Without one, the baseline is a set in
redis-server, asked with SISMEMBER, SMISMEMBER and SADD. The ideal only hashes each item and tests
one cache line. A server that is started here runs on one core, with its log synced every second or,
in the rows named so, always. The load runs on another. A peer that is given by address is left as
it is: pin it and set up its log yourself.
"""

import argparse
import contextlib
import json
import os
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field, replace

TAMIS = "tamis serve --port {port} --dir {dir} --threads 1"
IDEAL = "ideal {port}"
BASELINE = "redis-server --bind 127.0.0.1 --port {port} --dir {dir} --save ''"
START_SECONDS = 30
COLUMNS = "{:<21}{:<9}{:<17}{:>12}{:>13}{:>6}{:>9}{:>9}{:>8}{:>8}{:>8}"
MEDIANS = ("items_per_second", "server_ns_per_item", "server_cores", "p50_us", "p99_us")


@dataclass(frozen=True)
class Data:
    type: str = "bloom"
    scale: float = 1  # Of --items.
    items_per_key: int = 0  # With 0, there is one key.
    grow: bool = False
    overlay: int = 0  # In percent.

    def flags(self, base_items):
        items = int(base_items * self.scale)
        keys = max(items // self.items_per_key, 1) if self.items_per_key else 1
        key = f"tamis-bench:{self.type}:{items}:{keys}"
        flags = f"--type {self.type} --items {items} --keys {keys} --key {key}"
        return flags + " --grow" * self.grow + f" --overlay {self.overlay}"


@dataclass(frozen=True)
class Workload:
    shape: tuple  # Connections, pipeline, items in a command.
    data: Data = Data()
    adds: bool = False
    to_full: bool = False
    multi: bool = False
    script: bool = False
    appendfsync: str = "everysec"


SINGLE, PIPELINED, BATCHED = (50, 1, 1), (8, 64, 1), (8, 4, 100)
ROWS = {
    "bf-exists": Workload(SINGLE),
    "bf-exists-pipelined": Workload(PIPELINED),
    "bf-exists-multi": Workload(PIPELINED, multi=True),
    "bf-exists-script": Workload(PIPELINED, script=True),
    "bf-mexists": Workload(BATCHED),
    "xf-mexists": Workload(BATCHED, Data("xor")),
    "xf-mexists-overlay": Workload(BATCHED, Data("xor", overlay=1)),
    "cf-mexists": Workload(BATCHED, Data("cuckoo")),
    "bf-mexists-grown": Workload(BATCHED, Data(scale=0.1, grow=True)),
    "bf-exists-many-keys": Workload(PIPELINED, Data(items_per_key=100)),
    "bf-add-pipelined": Workload(PIPELINED, adds=True),
    "bf-madd": Workload(BATCHED, adds=True, to_full=True),
    "cf-insert": Workload(BATCHED, Data("cuckoo"), adds=True, to_full=True),
    "bf-add-always": Workload(PIPELINED, adds=True, appendfsync="always"),
    "bf-madd-always": Workload(BATCHED, adds=True, to_full=True, appendfsync="always"),
    "bf-mexists-large": Workload(BATCHED, Data(scale=10)),
}


@dataclass
class Server:
    name: str
    url: str
    owns_log: bool = False  # Whether its log's settings may be changed.
    rounds: dict = field(default_factory=dict)  # Results by workload.
    kept: Data = None  # What the server holds from an earlier run.

    def call(self, *words):
        command = ["redis-cli", "--no-auth-warning", "-u", self.url, *words]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    def setting(self, name):
        return self.call("CONFIG", "GET", name).partition("\n")[2] or "unknown"

    def configure(self, name, value):
        reply = self.call("CONFIG", "SET", name, value)
        if self.setting(name) != value:
            sys.exit(f"{self.name} refused {name} {value}: {reply}")

    def bench(self, options, flags):
        command = [f"{options.build}/tamis-bench", "--json", "--url", self.url, *flags.split()]
        done = subprocess.run(command, stdout=subprocess.PIPE)
        if done.returncode != 0:
            sys.exit(f"tamis-bench failed against {self.name}: {flags}")
        return json.loads(done.stdout)

    def drop_kept(self, options):
        if self.kept:  # A run that does not keep its keys deletes them.
            self.bench(options, f"{self.kept.flags(options.items)} --reuse --seconds 0.001")
        self.kept = None

    def run_round(self, options, workload):
        results = self.rounds.setdefault(workload, [])
        if len(results) == options.rounds:  # Another row came to the same thing on this server.
            return
        if workload.adds or self.kept != workload.data:
            self.drop_kept(options)
        if self.owns_log:
            self.configure("appendfsync", workload.appendfsync)
        flags = "--connections {} --pipeline {} --batch {} ".format(*workload.shape)
        flags += f"{workload.data.flags(options.items)} --seed {len(results)}"
        flags += " --writes 100" if workload.adds else " --keep" + " --reuse" * bool(self.kept)
        flags += " --multi" * workload.multi + " --script" * workload.script
        flags += f" --seconds {options.seconds}" * (not workload.to_full)
        results.append(self.bench(options, flags))
        self.kept = None if workload.adds else workload.data

    def medians(self, workload):
        def median(name):
            values = [result[name] for result in self.rounds[workload]]
            return None if None in values else statistics.median(values)

        return {"server": self.name, **{name: median(name) for name in MEDIANS}}


@contextlib.contextmanager
def started(name, template, core, owns_log=True):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = Server(name, f"redis://127.0.0.1:{port}", owns_log)
    with tempfile.TemporaryDirectory(prefix="tamis-") as home, tempfile.TemporaryFile() as log:
        command = [
            word.replace("{port}", str(port)).replace("{dir}", home)
            for word in shlex.split(template)
        ]
        process = subprocess.Popen(
            command,
            env={k: v for k, v in os.environ.items() if not k.startswith("TAMIS_")},
            stdout=log,
            stderr=log,
            preexec_fn=lambda: os.sched_setaffinity(0, {core}),
        )
        try:
            deadline = time.monotonic() + START_SECONDS
            while server.call("EXISTS", "tamis-bench") != "0":
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"{name} did not start:\n{log.read().decode(errors='replace')}")
                time.sleep(0.05)
            yield server
        finally:
            process.terminate()
            process.wait()


def start_log(peer):
    # A rewrite would fork onto the core that the servers share, and slow whichever ran next.
    peer.call("CONFIG", "SET", "auto-aof-rewrite-percentage", "0")
    peer.configure("appendonly", "yes")


def rival_of(workload, tamis, peer):
    """The server and the workload that a row is measured against."""
    if workload.data.scale > 1:
        return tamis, replace(workload, data=Data())
    if peer.name == "redis set":
        data = replace(workload.data, type="set", grow=False, overlay=0)
        return peer, replace(workload, data=data)
    if workload.data.type == "xor":
        return peer, replace(workload, data=Data())
    return peer, workload


def ratio(above, below):
    return above / below if above and below else None


def measure(options, name, tamis, peer, ideal):
    workload = ROWS[name]
    rival, rival_workload = rival_of(workload, tamis, peer)
    turns = [(tamis, workload), (rival, rival_workload)]
    ideal_workload = Workload(workload.shape)  # It does the same for every command.
    has_ideal = not (workload.multi or workload.script or workload.appendfsync == "always")
    if has_ideal:
        ideal.rounds.pop(ideal_workload, None)  # Its rounds must alternate with this row's.
        turns.append((ideal, ideal_workload))
    turns *= options.rounds
    if rival is tamis:  # Taking turns would mean filling the filters again for each.
        turns.sort(key=lambda turn: turn[1].data.scale)
    for server, its_workload in turns:
        server.run_round(options, its_workload)

    ours, theirs = tamis.medians(workload), rival.medians(rival_workload)
    if rival is tamis:
        theirs["server"] = "tamis, 1/10 size"
    least_ns = ideal.medians(ideal_workload)["server_ns_per_item"] if has_ideal else None
    return {
        "row": name,
        "shape": "x".join(map(str, workload.shape)),
        "tamis": ours,
        "rival": theirs,
        "speed_ratio": ratio(ours["items_per_second"], theirs["items_per_second"]),
        "cpu_ratio": ratio(theirs["server_ns_per_item"], ours["server_ns_per_item"]),
        "ideal_ns_per_item": least_ns,
        "share_of_ideal": ratio(least_ns, ours["server_ns_per_item"]),
    }


def print_line(*cells):
    print(COLUMNS.format(*cells).rstrip(), flush=True)


def print_row(row):
    def shown(value, spec):
        return "-" if value is None else format(value, spec)

    def figures(side):
        specs = (",.0f", ",.1f", ".2f", ",.0f", ",.0f")
        return side["server"], *(shown(side[name], spec) for name, spec in zip(MEDIANS, specs))

    ratios = (shown(row[name], ".2f") for name in ("speed_ratio", "cpu_ratio", "share_of_ideal"))
    print_line(row["row"], row["shape"], *figures(row["tamis"]), *ratios)
    print_line("", "", *figures(row["rival"]), "", "", "")


def print_heading(options, cores, peer):
    print(f"{options.items:,} items at 1%, medians of {options.rounds} rounds.", end=" ")
    print(f"Servers on core {cores[0]}, load on core {cores[-1]}.")
    if not peer.owns_log:
        log = ", ".join(f"{name} {peer.setting(name)}" for name in ("appendonly", "appendfsync"))
        print(f"The peer has {log}, in every row.")
    print("Shape is connections x pipeline x items, and busy is the server's share of its core.")
    print("Speed and CPU are ratios, above 1 where Tamis is ahead.")
    print("Ideal is Tamis's share of the ideal server's items per CPU second.\n")
    print_line(*"row,shape,server,items/s,CPU ns/item,busy,p50 us,p99 us,speed,CPU,ideal".split(","))


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="rows:\n  " + "\n  ".join(ROWS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--peer-url", default=os.getenv("PEER_URL"), help="a running peer (or PEER_URL)")
    add(
        "--peer-command",
        default=os.getenv("PEER_COMMAND"),
        help="starts one; {port} and {dir} are filled in (or PEER_COMMAND)",
    )
    add("--rows", default=",".join(ROWS), help="with commas between (all)")
    add("--rounds", type=int, default=3, help="(3)")
    add("--seconds", type=float, default=1, help="of a round, unless it fills a filter (1)")
    add("--items", type=int, default=10_000_000, help="other sizes follow from it (10000000)")
    add("--json", action="store_true", help="print one JSON object for each row")
    add("--build", default="build", help="where tamis, tamis-bench and ideal are (build)")
    options = parser.parse_args()

    options.rows = options.rows.split(",")
    for name in options.rows:
        if name not in ROWS:
            parser.error(f"there is no row {name!r}; --help lists them")
    if options.rounds < 1 or options.items < 1000:
        parser.error("it takes at least 1 round and 1000 items")
    if options.peer_url and options.peer_command:
        parser.error("give the peer's address or its command, not both")
    if options.peer_command and "{port}" not in options.peer_command:
        parser.error("the peer's command must hold {port}")
    return options


def main():
    options = parse_options()
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[-1]})
    with contextlib.ExitStack() as stack:
        build = shlex.quote(options.build)
        tamis = stack.enter_context(started("tamis", f"{build}/{TAMIS}", cores[0]))
        ideal = stack.enter_context(started("ideal", f"{build}/{IDEAL}", cores[0], owns_log=False))
        if options.peer_url:
            peer = Server("peer", options.peer_url)
            stack.callback(peer.drop_kept, options)
        else:
            name = "peer" if options.peer_command else "redis set"
            peer = stack.enter_context(started(name, options.peer_command or BASELINE, cores[0]))
            start_log(peer)

        if not options.json:
            print_heading(options, cores, peer)
        for name in options.rows:
            row = measure(options, name, tamis, peer, ideal)
            if options.json:
                print(json.dumps(row), flush=True)
            else:
                print_row(row)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"compare.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)

"""fleet.py BUILD: fleets of 3 and 30 nodes and their redis-server (appendonly), all on loopback."""

import contextlib
import statistics
import subprocess
import sys
import time

from rig import Client, encode, free_port, print_table, running, scratch, served

N_RUNS = 3


@contextlib.contextmanager
def fleet(build, n_nodes, *flags):
    with contextlib.ExitStack() as stack:
        port, home = stack.enter_context(free_port()), stack.enter_context(scratch())
        engine = f"redis-server --bind 127.0.0.1 --port {port} --dir {home} --appendonly yes --save"
        stack.enter_context(running([*engine.split(), ""], stdout=subprocess.DEVNULL))
        joined = ("--fleet-url", f"redis://127.0.0.1:{port}", *flags)
        yield [stack.enter_context(served(build, *joined)) for _ in range(n_nodes)]


def median_figures(node, flags, *names):
    """Adds through that node, for a second or so in each run."""
    runs = [node.bench(f"--writes 100 --seconds 1 {flags}") for _ in range(N_RUNS)]
    return [statistics.median(run[name] for run in runs) for name in names]


def write_figures(build, n_nodes, wait_for):
    with fleet(build, n_nodes, "--fleet-wait-for", wait_for) as (node, *_):
        return (
            *median_figures(node, "--connections 1 --pipeline 1 --items 100000", "p50_us", "p99_us"),
            *median_figures(node, "--connections 50 --pipeline 1 --items 1000000", "items_per_second"),
            *median_figures(node, "--pipeline 4 --batch 1000", "items_per_second"),
        )


def writes(build):
    rows = (
        ("one add at a time, p50", 1e3, "ms"),
        ("one add at a time, p99", 1e3, "ms"),
        ("adds, 50 × 1 × 1", 1e3, "thousand a second"),
        ("adds, 8 × 4 × 1,000", 1e6, "million a second"),
    )
    for n_nodes in (3, 30):
        both = (write_figures(build, n_nodes, wait_for) for wait_for in ("nodes", "engine"))
        for (what, scale, unit), nodes, engine in zip(rows, *both):
            yield (
                f"{n_nodes} nodes, {what}: waiting for `nodes`, `engine`",
                f"{nodes / scale:.2f}, {engine / scale:.2f} {unit} (ratio {nodes / engine:.2f})",
            )


def engine_cost(build):
    """docs/fleet.md calculates large fleets from this."""
    with fleet(build, 30) as nodes:
        port = nodes[0].call("INFO", "fleet").partition("fleet_engine:")[2].split()[0].split(":")[-1]
        engine = Client(int(port))

        def cpu_seconds():
            fields = dict(line.split(":") for line in engine("INFO", "cpu").split()[2:])
            return float(fields["used_cpu_sys"]) + float(fields["used_cpu_user"])

        start = cpu_seconds()
        time.sleep(3)
        idle = cpu_seconds()
        for number in range(1000):
            nodes[0].call("BF.ADD", "seen", number)
        busy = cpu_seconds()
    yield "The engine's CPU for an idle node", f"{1e6 * (idle - start) / 3 / 30:.0f} µs a second"
    yield "The engine's CPU for an entry, for each node", f"{1e6 * (busy - idle) / 1000 / 30:.0f} µs"


def pipeline_seconds(client, n_keys):
    requests = b"".join(encode("BF.ADD", f"piped:{n_keys}:{i % n_keys}", i) for i in range(10_000))
    start = time.perf_counter()
    client.socket.sendall(requests)
    if len(client.replies.read(4 * 10_000).split(b":")) != 10_001:
        sys.exit("a pipelined add failed")
    return time.perf_counter() - start


def pipelines(client):
    one, fifty = (statistics.median(pipeline_seconds(client, n) for _ in range(21)) for n in (1, 50))
    return f"{1000 * one:.1f} ms to one key, {1000 * fifty:.1f} ms over 50"


def three_nodes(build):
    with fleet(build, 3) as (node, *_), served(build) as lone:
        yield "10,000 pipelined adds", pipelines(node.call)
        node_ns, lone_ns = (
            server.bench("--pipeline 4 --batch 100 --seconds 3")["server_ns_per_item"]
            for server in (node, lone)
        )
        yield "CPU for a check, 8 × 4 × 100", f"{node_ns:.0f} ns ({lone_ns:.0f} on a lone server)"


if __name__ == "__main__":
    print_table(sys.argv[1], writes, engine_cost, three_nodes)

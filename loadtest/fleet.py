"""fleet.py BUILD: three nodes and their redis-server (appendonly), all on loopback."""

import contextlib
import statistics
import subprocess
import sys
import time

from rig import encode, free_port, print_table, running, scratch, served


def visibility(writer, reader):
    writer("BF.RESERVE", "seen", 1e-9, 10_000)
    delays = []
    for number in range(5000):
        start = time.perf_counter()
        writer.socket.sendall(encode("BF.ADD", "seen", number))
        while not reader("BF.EXISTS", "seen", number):
            if time.perf_counter() > start + 10:
                sys.exit("an add never reached the other node")
        delays.append(1000 * (time.perf_counter() - start))
        writer.read()
    percentiles = statistics.quantiles(delays, n=100)
    return f"p50 {percentiles[49]:.2f} ms, p99 {percentiles[98]:.2f} ms"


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
    with contextlib.ExitStack() as stack:
        port, home = stack.enter_context(free_port()), stack.enter_context(scratch())
        engine = f"redis-server --bind 127.0.0.1 --port {port} --dir {home} --appendonly yes --save"
        stack.enter_context(running([*engine.split(), ""], stdout=subprocess.DEVNULL))
        joined = ("--fleet-url", f"redis://127.0.0.1:{port}")
        nodes = [stack.enter_context(served(build, *joined)) for _ in range(3)]
        lone = stack.enter_context(served(build))

        yield "An add is visible on another node", visibility(nodes[0].call, nodes[1].call)
        yield "10,000 pipelined adds", pipelines(nodes[0].call)
        adds = nodes[0].bench("--writes 100 --pipeline 4 --batch 1000")["items_per_second"]
        yield "Adds through one node, 8 × 4 × 1,000", f"{adds / 1e6:.1f} million a second"
        node_ns, lone_ns = (
            server.bench("--pipeline 4 --batch 100 --seconds 3")["server_ns_per_item"]
            for server in (nodes[0], lone)
        )
        yield "CPU for a check, 8 × 4 × 100", f"{node_ns:.0f} ns ({lone_ns:.0f} on a lone server)"


if __name__ == "__main__":
    print_table(sys.argv[1], three_nodes)

"""footprint.py BUILD: what a server costs at rest, and what one client can cost another."""

import contextlib
import resource
import socket
import statistics
import sys
import time

from rig import encode, longest_wait_ms, print_table, served

MB = 1 << 20
ROUNDS = 5


def at_rest(build):
    with served(build) as server:
        yield "Idle server, resident", f"{server.status_bytes() / MB:.1f} MB"

        before, descriptors = server.status_bytes(), server.n_descriptors()
        for first in range(0, 100_000, 1000):
            keys = (f"filter:{number}" for number in range(first, first + 1000))
            server.call.socket.sendall(b"".join(encode("BF.ADD", key, "x") for key in keys))
            server.call.replies.read(4 * 1000)
        time.sleep(1)
        each = (server.status_bytes() - before) / 100_000
        time.sleep(15)  # For the snapshot that they set off.
        descriptors = server.n_descriptors() - descriptors
        yield "Each of 100,000 default Bloom filters", f"{each:.0f} bytes, {descriptors} descriptors"

        def cpu_seconds():
            return server.info("used_cpu_sys") + server.info("used_cpu_user")

        before = cpu_seconds()
        time.sleep(10)
        yield "Idle server with those, CPU", f"{(cpu_seconds() - before) / 10:.2%} of a core"


def idle_connections(build):
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    with served(build) as server, contextlib.ExitStack() as stack:
        before = server.status_bytes()
        for _ in range(10_000):
            idle = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            idle.sendall(b"PING\r\n")
            idle.recv(16)
        each = (server.status_bytes() - before) / 10_000
        yield "Each of 10,000 idle connections", f"{each:.0f} bytes"


def client_that_never_reads(build):
    with served(build) as server:
        before = server.status_bytes()
        flood = encode("BF.MEXISTS", "b", *range(100)) * 1000
        deadline = time.monotonic() + 10
        server.call.socket.settimeout(3)
        with contextlib.suppress(TimeoutError):
            while time.monotonic() < deadline:
                server.call.socket.sendall(flood)
        added = server.status_bytes("VmHWM") - before
        yield "A client that pipelines and never reads", f"{added / MB:.0f} MB"


def beside_long_commands(build):
    items = [b"item:%012d" % number for number in range(1_000_000)]
    requests = {
        name: encode(*name.split()[:1], "f", *name.split()[1:], *items)
        for name in ("BF.MADD", "CF.INSERT ITEMS", "CF.MDEL")
    }
    waits = {name: [] for name in ("BF.MADD", "CF.MDEL")}
    with served(build, "--threads", "1") as server:
        for _ in range(ROUNDS):
            for name, request in requests.items():
                if name != "CF.MDEL":
                    server.call("DEL", "f")
                wait = longest_wait_ms(server, lambda: server.call.count_yes(request, len(items)))
                waits.get(name, []).append(wait)
    for name, rounds in waits.items():
        spread = f"{statistics.median(rounds):.1f} ms (worst of {ROUNDS} rounds {max(rounds):.1f})"
        yield f"Longest PING during a million-item {name}, one thread", spread


if __name__ == "__main__":
    print_table(sys.argv[1], at_rest, idle_connections, client_that_never_reads, beside_long_commands)

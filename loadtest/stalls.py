"""stalls.py BUILD: the longest that a check waits while the server does a big job for another client."""

import contextlib
import sys
import time

from rig import encode, longest_wait_ms, print_table, served

CHECK = ("BF.EXISTS", "neighbour", "item")
RECREATE = ("EVAL", "redis.call('DEL', KEYS[1]) return redis.call('BF.ADD', KEYS[1], 1)", 1, "new")
BATCH = 1000


@contextlib.contextmanager
def one_loop(build):
    """With one event loop, the neighbour shares it with the client that causes the work."""
    with served(build, "--threads", "1") as server:
        server.call("BF.ADD", *CHECK[1:])
        yield server


def worst_wait(server, action):
    return f"{longest_wait_ms(server, action, CHECK):.1f} ms"


def add_range(server, words, first, end):
    for start in range(first, end, BATCH):
        server.call.count_yes(encode(*words, *range(start, start + BATCH)), BATCH)


def for_each_key(server, n_keys, command, *arguments):
    for start in range(0, n_keys, BATCH):
        requests = (encode(command, f"key:{i}", *arguments) for i in range(start, start + BATCH))
        server.call.socket.sendall(b"".join(requests))
        for _ in range(BATCH):
            server.call.read()


def idle(build):
    with one_loop(build) as server:
        yield "A check on an idle server, at worst", worst_wait(server, lambda: time.sleep(3))


def xor_overlay(build):
    def abandon_uploads():
        for upload in range(12):
            add_range(server, ("XF.MADD", "set"), upload * 300_000, (upload + 1) * 300_000)
            server.call("XF.BEGIN", "set", "upload")
            server.call("XF.ABORT", "set", "upload")

    with one_loop(build) as server:
        server.call("XF.LOAD", "set", "NOKEEP", "EMPTY")
        wait = worst_wait(server, lambda: add_range(server, ("XF.MADD", "set"), 0, 6_000_000))
        yield "During 6 million adds to an Xor overlay", wait
    with one_loop(build) as server:
        server.call("XF.LOAD", "set", "NOKEEP", "EMPTY")
        wait = worst_wait(server, abandon_uploads)
        yield "During 12 aborted uploads, 300,000 adds apart", wait


def cuckoo_overflow(build):
    def add_repeats():
        for _ in range(4):
            add_range(server, ("CF.INSERT", "counts", "ITEMS"), 0, 1_000_000)

    with one_loop(build) as server:
        server.call("CF.RESERVE", "counts", 1000)
        yield "During a million Cuckoo adds that overflow", worst_wait(server, add_repeats)


def keys(build):
    def await_expiry():
        while server.call("DBSIZE") > 1:
            time.sleep(0.1)

    with one_loop(build) as server:
        start = time.time()
        wait = worst_wait(server, lambda: for_each_key(server, 500_000, "BF.ADD", "item"))
        yield "While 500,000 keys are created", wait
        deadline = time.time() + 2 * (time.time() - start)
        for_each_key(server, 500_000, "PEXPIREAT", int(1000 * deadline))
        time.sleep(max(0, deadline - time.time() - 0.1))
        yield "While they expire at once", worst_wait(server, await_expiry)


def million_keys(build):
    """A neighbour that creates keys needs a pause and the allocator, which a check does not."""

    def both_waits(action):
        creations = []
        check = longest_wait_ms(
            server, lambda: creations.append(longest_wait_ms(server, action, RECREATE)), CHECK
        )
        return f"{check:.1f} ms; {creations[0]:.1f} ms"

    def flush():
        server.call("FLUSHALL")
        while server.info("used_memory_rss") > 50e6:
            time.sleep(0.05)

    with served(build, "--threads", "1", "--appendfsync", "everysec") as server:
        server.bench("--keep --items 1000000 --keys 1000000 --seconds 0.01")
        server.call("BF.ADD", *CHECK[1:])
        server.call("SAVE")
        what = "a million keys: a check; a write that makes a filter"
        yield f"During a snapshot of {what}", both_waits(lambda: server.call("SAVE"))
        yield f"During `FLUSHALL` of {what}", both_waits(flush)


def full_log_pipe(build):
    def log_lines():
        for _ in range(20_000):
            server.call("XF.LOAD", "k" * 200, "EMPTY")

    with served(build, "--threads", "1", "--dir", "", read_log=False) as server:
        server.call("BF.ADD", *CHECK[1:])
        yield "While 20,000 lines are logged to a full pipe", worst_wait(server, log_lines)


if __name__ == "__main__":
    print_table(sys.argv[1], idle, xor_overlay, cuckoo_overflow, keys, million_keys, full_log_pipe)

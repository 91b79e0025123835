"""durability.py BUILD: what the journal and snapshots cost, and how fast they come back."""

import subprocess
import sys
import time

from rig import longest_wait_ms, print_table, running, scratch, served

FILL = "--keep --writes 100 --pipeline 4 --batch 100 --seconds 60"
PROBE = ("BF.INSERT", "probe", "ITEMS", "x")


def filling(server, flags):
    return running(server.bench_command(f"{FILL} {flags}"), stdout=subprocess.DEVNULL)


def wait_until(condition):
    while not condition():
        time.sleep(0.02)


def replay(build):
    for kind in "bloom", "cuckoo":
        with scratch() as data:
            # The filter is larger than the journal gets, so that no snapshot is taken.
            with served(build, "--dir", data) as server:
                with filling(server, f"--type {kind} --items 200000000"):
                    wait_until(lambda: server.info("journal_bytes") > 200e6)
                time.sleep(0.2)
                n_items = server.call.describe("tamis-bench")["items"]
                each = server.info("journal_bytes") / n_items
                server.process.kill()
            with served(build, "--dir", data) as server:
                rate = n_items / server.ready_seconds / 1e6
        yield f"Journal of {kind} adds", f"{each:.1f} bytes an item; {rate:.1f} million a second back"


def snapshot(build):
    def save():
        server.call("SAVE")

    for kind, n_items in ("bloom", 380_000_000), ("cuckoo", 340_000_000):
        with scratch() as data:
            with served(build, "--dir", data) as server:
                with filling(server, f"--type {kind} --items {n_items} --connections 1"):
                    time.sleep(3)
                    usual = longest_wait_ms(server, lambda: time.sleep(1), PROBE)
                    server.reset_peak()
                    before = server.status_bytes()
                    longest = longest_wait_ms(server, save, PROBE)
                    added = server.status_bytes("VmHWM") / before - 1
                time.sleep(0.2)
                save()
                size = server.info("snapshot_bytes")
            with served(build, "--dir", data) as server:
                rate = size / server.ready_seconds / 1e9
        yield (
            f"Snapshot of a {size / 1e6:.0f} MB {kind} filter under writes",
            f"{added:.1%} more memory; longest request {longest:.1f} ms ({usual:.1f} without); "
            f"loads at {rate:.1f} GB/s",
        )


if __name__ == "__main__":
    print_table(sys.argv[1], replay, snapshot)

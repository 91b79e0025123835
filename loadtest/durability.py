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


def sync_cost(build):
    shapes = (
        ("Adds, one at a time", "--connections 1 --pipeline 1 --batch 1"),
        ("Adds, 8 × 4 × 100", "--connections 8 --pipeline 4 --batch 100"),
    )
    for what, shape in shapes:
        rates = []
        for policy in "always", "everysec":
            # The filter is too large to fill, so that nearly every add changes it and is logged.
            with served(build, "--appendfsync", policy) as server:
                result = server.bench(f"--writes 100 --items 100000000 --seconds 3 {shape}")
            rates.append(f"{result['items_per_second']:,.0f}")
        yield f"{what}: `appendfsync always`, `everysec`", f"{'; '.join(rates)} items/s"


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
            # The probe is a write, and what is measured is the snapshot's pause and not a sync.
            with served(build, "--dir", data, "--appendfsync", "everysec") as server:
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
    print_table(sys.argv[1], sync_cost, replay, snapshot)

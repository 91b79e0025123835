"""loads.py BUILD: loading, preloading and rebuilding Xor filters. It needs 3 GB of disk."""

import subprocess
import sys
import time

from rig import encode, print_table, scratch, served

WORDS = "/usr/share/dict/polish"
CHECKS = "--type xor --keep --connections 4 --pipeline 1 --rate 10000 --seconds 3"


def write_ids(path, n_items):
    with open(path, "wb") as out:
        subprocess.run(["seq", str(n_items)], stdout=out, check=True)


def real_words(build):
    with open(WORDS, "rb") as file:
        words = file.read().split()
    with served(build) as server:
        for kind, prefix in ("xor", "XF"), ("bloom", "BF"), ("cuckoo", "CF"):
            seconds = server.tamis("load", kind, WORDS, "--type", kind)
            n_found = server.call.count_yes(encode(f"{prefix}.MEXISTS", kind, *words), len(words))
            rate = len(words) / seconds / 1e6
            figure = f"{rate:.1f} million lines a second; {len(words) - n_found} denied"
            yield f"`tamis load` of {len(words):,} Polish words, {kind}", figure


def large_sets(build):
    with scratch() as home:
        for n_items in 10_000_000, 100_000_000:
            write_ids(f"{home}/ids", n_items)
            with served(build, "--import-dir", home) as server:
                seconds = server.tamis("load", "big", f"{home}/ids", "--drop-adds")
                peak = server.status_bytes("VmHWM") / n_items
                figure = f"{n_items / seconds / 1e6:.1f} million lines a second; "
                yield f"`tamis load` of {n_items:,} ids", f"{figure}peak {peak:.1f} bytes an item"
                if n_items == 10_000_000:
                    yield from folding(server)
                else:
                    yield from beside_a_build(server)
                    server.tamis("export", "big", "-o", f"{home}/big.tamis")
        with served(build, "--preload", f"big={home}/big.tamis") as server:
            yield "Ready with that filter preloaded", f"{1000 * server.ready_seconds:.0f} ms"


def layouts(build):
    with scratch() as home:
        for n_items in 1_000_000, 10_000_000:
            write_ids(f"{home}/ids", n_items)
            for layout in "FUSE", "RIBBON":
                with served(build, "--import-dir", home) as server:
                    idle = server.status_bytes()
                    server.call("XF.LOAD", "big", "ERROR", 0.01, "LAYOUT", layout, "FILE", "ids")
                    peak = (server.status_bytes("VmHWM") - idle) / n_items
                    yield f"Building {n_items:,} ids as `{layout}`", f"peak {peak:.1f} bytes an item"


def folding(server):
    def bits_per_item():
        return float(server.call.describe("big")["bits_per_item"])

    added = (b"added:%d" % number for number in range(1_000_000))
    server.call.count_yes(encode("XF.MADD", "big", *added), 1_000_000)
    most, start = bits_per_item(), time.monotonic()
    while bits_per_item() >= 10 and time.monotonic() < start + 120:
        time.sleep(0.1)
    figure = f"{most:.0f} bits an item, and {bits_per_item():.1f} after {time.monotonic() - start:.0f} s"
    yield "A million `XF.ADD`s on top", figure


def beside_a_build(server):
    server.bench(CHECKS)
    server.call("SAVE")  # Or the one that the load set off would spoil the idle figure.
    idle = server.bench(f"{CHECKS} --reuse")["p99_us"]
    server.call("XF.LOAD", "big", "ASYNC", "FILE", "ids")
    building = server.bench(f"{CHECKS} --reuse")["p99_us"]
    if server.call.describe("big")["state"] != "building":
        sys.exit("the build ended before the checks did")
    while server.call.describe("big")["state"] == "building":
        time.sleep(0.1)
    yield "p99 of checks during that build", f"{building:.0f} µs ({idle:.0f} idle)"


if __name__ == "__main__":
    print_table(sys.argv[1], real_words, large_sets, layouts)

"""sizes.py BUILD CHART.svg: bits per item and measured error of a million items, by the server."""

import math
import sys
import time

from chart import size_chart
from rig import encode, served

N_ITEMS = 1_000_000
N_STRANGERS = 20 * N_ITEMS
RATES = (0.1, 0.01, 3e-3, 1e-3, 1e-4, 1e-6)

# How each is made for a rate (None: by its first add), filled, and checked.
KINDS = {
    "Bloom": ("BF.RESERVE f {} 1000000", "BF.MADD f", "BF.MEXISTS f"),
    "Bloom, fixed": ("BF.RESERVE f {} 1000000 NONSCALING", "BF.MADD f", "BF.MEXISTS f"),
    "Cuckoo": ("CF.RESERVE f 1000000 ERROR {}", "CF.INSERT f ITEMS", "CF.MEXISTS f"),
    "Xor, fuse": (None, "XF.LOAD f ERROR {} LAYOUT FUSE ITEMS", "XF.MEXISTS f"),
    "Xor, ribbon": (None, "XF.LOAD f ERROR {} LAYOUT RIBBON ITEMS", "XF.MEXISTS f"),
}
DEFAULTS = {
    "Bloom grown from a bare add": (None, "BF.MADD f", "BF.MEXISTS f"),
    "Cuckoo grown from a bare add": (None, "CF.INSERT f ITEMS", "CF.MEXISTS f"),
    "Xor at its default of 8 bits": (None, "XF.LOAD f ITEMS", "XF.MEXISTS f"),
}


def million_items(first):
    return b"".join(b"$17\r\nitem:%012d\r\n" % number for number in range(first, first + N_ITEMS))


def request(head, items):
    words = head.split()
    return b"*%d\r\n" % (len(words) + N_ITEMS) + encode(*words).partition(b"\n")[2] + items


def measure(client, kind, rate, members, strangers):
    reserve, fill, check = kind
    client("DEL", "f")
    if reserve:
        client(*reserve.format(rate).split())
    client.socket.sendall(request(fill.format(rate), members))
    client.read()
    if client.count_yes(request(check, members), N_ITEMS) != N_ITEMS:
        sys.exit(f"a member was denied after {fill}")
    n_wrong = sum(client.count_yes(request(check, items), N_ITEMS) for items in strangers)
    return 8 * client.describe("f")["bytes"] / N_ITEMS, n_wrong / N_STRANGERS


def measure_window(client, strangers):
    """Steady traffic brings a million items a window. All three generations are in use after the
    first, so the second is measured: its largest size, and its errors throughout."""
    seconds = 10
    n_steps = 5 * len(strangers)
    step_items = N_ITEMS // n_steps
    client("DEL", "f")
    client("BF.RESERVE", "f", 1e-3, N_ITEMS, "WINDOW", seconds)
    start, most_bytes, n_wrong = time.monotonic(), 0, 0
    for step in range(2 * n_steps):
        time.sleep(max(0, start + seconds * step / n_steps - time.monotonic()))
        items = range(step * step_items, (step + 1) * step_items)
        client.count_yes(encode("BF.MADD", "f", *items), step_items)
        most_bytes = max(most_bytes, client.describe("f")["bytes"])
        if step >= n_steps and step % 5 == 0:
            check = request("BF.MEXISTS f", strangers[step % n_steps // 5])
            n_wrong += client.count_yes(check, N_ITEMS)
    if time.monotonic() > start + 2.1 * seconds:
        sys.exit("this machine is too busy to keep up steady traffic")
    return 8 * most_bytes / N_ITEMS, n_wrong / N_STRANGERS


def measure_overlay(client):
    """The least and the most bits an entry, at every ten thousand entries up to a million."""
    step_items = 10_000
    client("DEL", "f")
    client("XF.LOAD", "f", "NOKEEP", "EMPTY")
    empty_bytes, bits = client.describe("f")["bytes"], []
    for end in range(step_items, N_ITEMS + 1, step_items):
        client.count_yes(encode("XF.MADD", "f", *range(end - step_items, end)), step_items)
        bits.append(8 * (client.describe("f")["bytes"] - empty_bytes) / end)
    return min(bits), max(bits)


def main(build, chart_path):
    members, *strangers = map(million_items, range(0, N_ITEMS + N_STRANGERS, N_ITEMS))
    print("| Asked for |", " | ".join(KINDS), "| log2(1/p) |\n" + "|---" * (len(KINDS) + 2) + "|")
    curves = {name: [] for name in KINDS}
    with served(build, "--hash-seed", "1") as server:
        for rate in RATES:
            cells = []
            for name, kind in KINDS.items():
                bits, error = measure(server.call, kind, rate, members, strangers)
                curves[name].append(bits)
                cells.append(f"{bits:.2f} ({error / rate:.2f})")
            print(f"| {rate:g} |", " | ".join(cells), f"| {-math.log2(rate):.2f} |", flush=True)
        for name, kind in DEFAULTS.items():
            bits, error = measure(server.call, kind, None, members, strangers)
            print(f"{name}: {bits:.2f} bits an item, erring at {error:.2%}")
        bits, error = measure_window(server.call, strangers)
        print(f"Window at 0.1%, under steady traffic: {bits:.2f} bits an item, erring at {error:.3%}")
        print("Xor overlay: {:.0f} to {:.0f} bits an entry".format(*measure_overlay(server.call)))
    with open(chart_path, "w", encoding="utf-8") as chart:
        print(size_chart(RATES, curves), file=chart)


if __name__ == "__main__":
    main(*sys.argv[1:])

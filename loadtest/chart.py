"""Draws the manual's charts. chart.py < `make bench ARGS=--json` > speed.svg"""

import json
import math
import sys
from xml.sax.saxutils import escape

WIDTH = 760
INK, GRID = "#24292f", "#d8dee4"
COLOURS = ("#0969da", "#bc4c00", "#1a7f37", "#8250df", "#bf3989")


def text(x, y, words, anchor="start", fill=INK):
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{fill}">{escape(words)}</text>'


def line(points, stroke, width=1, dash="none"):
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    style = f'fill="none" stroke="{stroke}" stroke-width="{width}" stroke-dasharray="{dash}"'
    return f'<polyline points="{points}" {style}/>'


def picture(height, title, parts):
    size = f'width="{WIDTH}" height="{height}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    frame = [head, f"<title>{escape(title)}</title>", f'<rect {size} fill="white"/>']
    return "\n".join([*frame, text(16, 24, title), *parts, "</svg>"])


def speed_chart(rows):
    """Bars of each row's CPU ratio, for the rows that are measured against a peer."""
    rows = [row for row in rows if not row["rival"]["server"].startswith("tamis")]
    left, top, pitch = 230, 48, 26
    most = math.ceil(max(row["cpu_ratio"] for row in rows))
    scale = (WIDTH - left - 190) / most
    bottom = top + pitch * len(rows)
    parts = []
    for index, row in enumerate(rows):
        y, end = top + pitch * index, left + scale * row["cpu_ratio"]
        ours, theirs = (row[side]["server_ns_per_item"] for side in ("tamis", "rival"))
        parts += [
            text(left - 8, y + 14, f"{row['row']} {row['shape']}", "end"),
            f'<rect x="{left}" y="{y}" width="{end - left:.1f}" height="18" fill="{COLOURS[0]}"/>',
            text(end + 6, y + 14, f"{row['cpu_ratio']:.1f}×: {ours:,.0f} against {theirs:,.0f} ns"),
        ]
    parts += [line([(left + scale, top - 6), (left + scale, bottom)], INK, dash="4 3")]
    parts += [text(left + scale, bottom + 16, "the peer", "middle")]
    return picture(bottom + 30, "Items served for the same server CPU: Tamis over the peer", parts)


def size_chart(rates, curves):
    """`curves` maps a name to its bits per item at each of `rates`, which fall."""
    left, right, top, bottom = 60, WIDTH - 150, 48, 400
    most = 5 * math.ceil(max(max(bits) for bits in curves.values()) / 5)

    def place(rate, bits):
        across = math.log(rate / rates[0]) / math.log(rates[-1] / rates[0])
        return left + (right - left) * across, bottom - (bottom - top) * bits / most

    parts = [text((left + right) / 2, bottom + 40, "error rate asked for", "middle")]
    for bits in range(0, most + 1, 5):
        start, end = place(rates[0], bits), place(rates[-1], bits)
        parts += [line([start, end], GRID), text(left - 8, start[1] + 4, str(bits), "end")]
    parts += [text(place(rate, 0)[0], bottom + 18, f"{rate:g}", "middle") for rate in rates]

    bound = {"log2(1/p) bound": [-math.log2(rate) for rate in rates]}
    label_y = 0
    series = zip([*curves.items(), *bound.items()], [*COLOURS[: len(curves)], INK])
    for (name, bits), colour in sorted(series, key=lambda each: -each[0][1][-1]):
        points = [place(*point) for point in zip(rates, bits)]
        label_y = max(points[-1][1] + 4, label_y + 15)
        parts += [line(points, colour, 2, "5 4" if name in bound else "none")]
        parts += [text(right + 8, label_y, name, fill=colour)]
    return picture(bottom + 56, "Bits per item at a million items", parts)


if __name__ == "__main__":
    print(speed_chart([json.loads(row) for row in sys.stdin if row.startswith("{")]))

"""Writes the rows that `ops.py --save FILE` saved into docs/performance.md, with a chart.

FILE is the only argument. It needs matplotlib.
"""

import json
import math
import re
import statistics
import sys
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
from suite.report import (
    compute_copy_share,
    compute_gap,
    find_fastest,
    format_limits,
    format_size,
    format_time,
    group_by_benchmark,
)

PAGE = Path(__file__).parent.parent / "docs/performance.md"
MODES = ("resident", "host")


def compute_speedup(row, mode):
    """Return the speedup of `row` over its fastest baseline, and that baseline's name.

    If `mode` is "host", only CPU baselines count.
    """
    name, seconds = find_fastest(
        row["cpu_peers"] | (row["gpu_peers"] if mode == "resident" else {})
    )
    return seconds / row[mode], name


def has_baseline(row):
    return set(row["cpu_peers"] | row["gpu_peers"]) != {"oracle"}


def find_break_even_size(rows, mode):
    """Return the size from which `rows` beat the CPU in `mode`, interpolated on log axes."""
    points = [
        (math.log(r["size"]), math.log(find_fastest(r["cpu_peers"])[1] / r[mode])) for r in rows
    ]
    if points[-1][1] < 0:
        return math.inf
    for (size, log_speedup), (next_size, next_log_speedup) in reversed(list(pairwise(points))):
        if log_speedup < 0:
            return math.exp(
                size + (next_size - size) * log_speedup / (log_speedup - next_log_speedup)
            )
    return rows[0]["size"]


def group_by_family(benchmarks):
    families = defaultdict(list)
    for name, rows in benchmarks.items():
        if "resident" in rows[-1]:
            families[name.partition(".")[0]].append(rows)
    return families


def format_break_even_table(benchmarks):
    yield "| Family | Resident | Host to host | Rows that never win from the host |"
    yield "| --- | --- | --- | --- |"
    for family, members in group_by_family(benchmarks).items():
        with_baselines = [rows for rows in members if set(rows[-1]["cpu_peers"]) != {"oracle"}]
        resident, host = (
            [find_break_even_size(x, mode) for x in with_baselines or members] for mode in MODES
        )
        sizes = " | ".join(
            _format_rounded_size(statistics.median_high(sizes)) for sizes in (resident, host)
        )
        never = f"{host.count(math.inf)} of {len(host)}"
        yield f"| `{family}`{'' if with_baselines else ', beside oracles'} | {sizes} | {never} |"


def _format_rounded_size(size):
    return "never" if size == math.inf else format_size(1 << round(math.log2(size)))


def format_row_table(limits, benchmarks):
    names = "Row, First call, 1 KiB from the host, Size, Resident, Copy, Ratio, Host to host, Ratio"
    yield f"| {names.replace(', ', ' | ')} | Memory |"
    yield "| --- " * 10 + "|"
    for name, rows in sorted(
        benchmarks.items(), key=lambda item: -compute_gap(item[1][-1], limits)
    ):
        small = rows[0]
        large = rows[-1]
        resident = ["", "", ""]
        memory = ""
        if "resident" in large:
            share = compute_copy_share(large, limits)
            memory = f"{large['device_peak'] / large['size']:.1f}"
            resident = (
                format_time(large["resident"]),
                f"{share:.2f}",
                _format_ratio(large, "resident"),
            )
        columns = (
            format_time(small["first"]),
            format_time(small["host"]),
            format_size(large["size"]),
        )
        columns += (*resident, format_time(large["host"]), _format_ratio(large, "host"), memory)
        yield f"| {name} | {' | '.join(columns)} |"


def _format_ratio(row, mode):
    ratio, name = compute_speedup(row, mode)
    text = f"{float(f'{ratio:.2g}'):,g} {name}"
    return f"**{text}**" if ratio < 1 else text


def draw_chart(limits, benchmarks):
    families = group_by_family(benchmarks)
    figure, axes = plt.subplots(1, 3, figsize=(11, 6), sharey=True, layout="constrained")
    panels = {
        "Share of a copy's speed, resident": (lambda row: compute_copy_share(row, limits), 0.5),
        "Times the best baseline, resident": (lambda row: compute_speedup(row, "resident")[0], 1),
        "Times the CPU, host to host": (lambda row: compute_speedup(row, "host")[0], 1),
    }
    for panel, (title, (get_value, line)) in zip(axes, panels.items(), strict=True):
        for family_index, members in enumerate(families.values()):
            for k, row in enumerate(rows[-1] for rows in members):
                color = "tab:blue" if get_value(row) >= line else "tab:orange"
                fill = color if has_baseline(row) or line != 1 else "none"
                height = family_index + (k * 0.618 % 1 - 0.5) * 0.6
                panel.plot(get_value(row), height, "o", markersize=4, color=color, mfc=fill)
        panel.axvline(line, color="grey", linewidth=1)
        panel.set(title=title, xscale="log")
        panel.grid(alpha=0.25)
    axes[0].set_yticks(range(len(families)), families)
    axes[0].invert_yaxis()
    figure.supxlabel(
        "Each dot is a row at its largest size. A hollow one has only its oracle as a baseline."
    )
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "vyre"}):
        figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None})


def publish_rows(limits, *rows):
    if failures := [row for row in rows if "failure" in row]:
        raise SystemExit(f"{len(failures)} rows failed; the first is {failures[0]}")
    rows = [row for row in rows if "host" in row]
    benchmarks = group_by_benchmark(rows)
    text = PAGE.read_text("utf-8")
    draw_chart(limits, benchmarks)
    for name, lines in {
        "limits": [format_limits(limits)],
        "break-even": format_break_even_table(benchmarks),
        "rows": format_row_table(limits, benchmarks),
    }.items():
        block = "\n".join([f"<!-- {name} -->", *lines, "<!-- end -->"])
        text = re.sub(rf"(?s)<!-- {name} -->.*?<!-- end -->", block, text)
    PAGE.write_text(text, "utf-8")


if __name__ == "__main__":
    publish_rows(*map(json.loads, Path(sys.argv[1]).read_text("utf-8").splitlines()))

"""Formats the suite's rows as text, largest gap first."""

from collections import defaultdict
from itertools import groupby, pairwise
from operator import itemgetter

_UNITS = {"K": 10, "M": 20, "G": 30}
_MAX_GROWTH_RATIO = 1.5


def parse_size(text):
    return int(text.rstrip("KMG")) << _UNITS.get(text[-1], 0)


def format_size(size):
    unit = max((name for name, bits in _UNITS.items() if size >> bits), key=_UNITS.get, default="")
    return f"{round(size / (1 << _UNITS.get(unit, 0)), 1):g} {unit}{'i' * bool(unit)}B"


def format_time(seconds, digits=2):
    seconds = float(f"{seconds:.{digits}g}")
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:g} {unit}"


def find_fastest(baselines):
    return min(baselines.items(), key=itemgetter(1))


def compute_copy_share(row, limits):
    return row["moved"] / limits["copy_rate"] / row["resident"]


def compute_gap(row, limits):
    """Return the time of `row` divided by its goal.

    The goal is half the fastest baseline's time, or what `limits` allow if that is more. An oracle
    is often plain Python, so if it is the only baseline, `limits` alone set the goal.
    """

    def compute_goal(baselines, floor):
        return floor if set(baselines) == {"oracle"} else max(find_fastest(baselines)[1] / 2, floor)

    if "resident" not in row:
        return 2 * row["host"] / find_fastest(row["cpu_peers"])[1]
    round_trip = limits.get("round_trip", 0)
    transfer_seconds = round_trip + row["moved"] / limits["bus_rate"]
    copy = max(row["moved"] / limits["copy_rate"], round_trip / 4)
    resident = row["resident"] / compute_goal(row["cpu_peers"] | row["gpu_peers"], copy)
    return max(resident, row["host"] / compute_goal(row["cpu_peers"], transfer_seconds))


def group_by_benchmark(rows):
    """Return, by benchmark name, the `rows` of its default distribution in order of size."""
    groups = defaultdict(list)
    for row in sorted(rows, key=itemgetter("size")):
        series_rows = groups[row["name"]]
        if "host" in row and (not series_rows or series_rows[0]["shape"] == row["shape"]):
            series_rows.append(row)
    return {name: series_rows for name, series_rows in sorted(groups.items()) if series_rows}


def find_superlinear_growth(rows):
    """Yield each time or memory in `rows` that grew over 1.5 times as fast as the input.

    Sizes below 1 MiB are ignored, because fixed costs and rounding dominate them.
    """
    for name, series_rows in group_by_benchmark(rows).items():
        for small, large in pairwise(row for row in series_rows if row["size"] >= (1 << 20)):
            growth = large["size"] / small["size"]
            for key in ("resident", "host", "device_peak", "host_peak"):
                noise = (1 << 20) if key.endswith("peak") else 0
                if large.get(key, 0) > _MAX_GROWTH_RATIO * growth * small.get(key, 0) + noise:
                    sizes = " to ".join(format_size(row["size"]) for row in (small, large))
                    yield f"{name}: {key}, from {sizes}"


def format_slow_small_calls(rows):
    """Yield the 1 KiB `rows` that take over twice the round trip that was timed with them."""
    small = [row for row in rows if row["size"] <= 1024 and {"round_trip", "resident"} <= set(row)]
    if not small:
        return
    ratios = sorted(((row["host"] / row["round_trip"], row["name"]) for row in small), reverse=True)
    slow = [f"  {ratio:5.1f} {name}" for ratio, name in ratios if ratio > 2]
    yield f"\n{len(slow)} of {len(small)} calls on 1 KiB take over twice a bare dispatch and read"
    yield from slow


def _format_comparison(vyre_seconds, baselines):
    name, seconds = find_fastest(baselines)
    return f"{format_time(vyre_seconds):>7} {seconds / vyre_seconds:8.2g}x {name:<9}"


def _format_row(row, limits):
    resident = ""
    if "resident" in row:
        resident = _format_comparison(row["resident"], row["cpu_peers"] | row["gpu_peers"])
        resident += f" {compute_copy_share(row, limits):5.2f} {format_size(row['device_peak']):>9}"
    prefix = f"{compute_gap(row, limits):7.1f} {row['name']:<48} {row['shape']:<7}"
    host = f"{_format_comparison(row['host'], row['cpu_peers'])} {format_size(row['host_peak']):>9}"
    from_host = {
        f"{name} from the host": x for name, x in row.get("gpu_peers_from_host", {}).items()
    }
    all_baselines = row["gpu_peers"] | from_host | row["cpu_peers"]
    times = "; ".join(f"{name} {format_time(seconds)}" for name, seconds in all_baselines.items())
    return f"{prefix} {format_time(row['first']):>7} {resident:<43} {host}  {times}"


def _format_scenarios(rows):
    """Yield a line for each scenario row in `rows`, under the name of its scenario.

    A ratio above 1 means that vyre is faster than the baseline.
    """
    for name, group in groupby((row for row in rows if "label" in row), itemgetter("scenario")):
        yield f"\n{name}"
        for row in group:
            comparisons = "; ".join(
                f"{baseline} {format_time(seconds, 3)} ({seconds / row['seconds']:.3g}x)"
                for baseline, seconds in row["baselines"].items()
            )
            yield f"  {row['label']:<56}{format_time(row['seconds'], 3):>10}   {comparisons}"


def format_limits(limits):
    text = (
        f"A copy moves {limits['copy_rate'] / 1e9:,.0f} GB/s, read and written, and a transfer "
        f"{limits['bus_rate'] / 1e9:.0f} GB/s."
    )
    if "round_trip" in limits:
        text += f"\nA bare wgpu-py dispatch and read takes {format_time(limits['round_trip'])}."
    return text


def format_report(limits, rows):
    yield limits["adapter"]
    if "copy_rate" in limits:
        yield format_limits(limits)
    timed = sorted((row for row in rows if "host" in row), key=itemgetter("size"))
    ratio_header = f"{'ratio':>9} {'to':<9}"
    memory_header = f"{'memory':>9}"
    host_header = f"{'host':>7} {ratio_header} {memory_header}"
    columns = f"resident{ratio_header} {'copy':>5} {memory_header} {host_header}  baselines"
    for size, group in groupby(timed, itemgetter("size")):
        yield f"\n{'gap':>7} {format_size(size):<56} {'first':>7} {columns}"
        yield from (
            _format_row(row, limits)
            for row in sorted(group, key=lambda row: -compute_gap(row, limits))
        )
    yield from format_slow_small_calls(timed)
    yield from _format_scenarios(rows)
    yield from (
        f"GREW FASTER THAN ITS INPUT {message}" for message in find_superlinear_growth(timed)
    )
    for name in sorted({name for row in rows for name in row.get("missing", ())}):
        users = {
            row.get("scenario") or row["name"] for row in rows if name in row.get("missing", ())
        }
        yield f"MISSING {name}: not installed, so not timed in {len(users)} benchmarks"
    for row in filter(lambda row: "failure" in row, rows):
        name = row.get("scenario") or f"{row['name']}, {row['shape']}, {format_size(row['size'])}"
        yield f"FAILED {name}: {row['failure']}"

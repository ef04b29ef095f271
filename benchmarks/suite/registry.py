"""Maps each op to the workloads on which it is timed."""

import fnmatch
from collections import defaultdict
from functools import partial

from suite.benchmark import Benchmark, Workload
from vyre_conform.suites.ops import get_oracle
from vyre_spec import VyreError
from vyre_spec.ops import load_installed_ops

_SAMPLE_BYTES = 499_979
"""A prime, so that each period is aligned differently to every tile size."""
_WORKLOADS = defaultdict(list)


def register_workload(patterns, variant="", **options):
    """Return a decorator that registers `make_workload(op, data, size)`.

    `patterns` has space-separated globs of op ids. `variant` and `options` go to `Benchmark`.
    """
    op_ids = [op.id for op in load_installed_ops()]

    def register_for_ops(make_workload):
        for pattern in patterns.split():
            for op_id in fnmatch.filter(op_ids, pattern):
                _WORKLOADS[op_id].append((make_workload, variant, options))
        return make_workload

    return register_for_ops


def split_into_periods(size, max_period=_SAMPLE_BYTES):
    """Return a sample length of at most `max_period`, and the repeat count that gives `size`."""
    return min(size, max_period), max(round(size / max_period), 1)


def create_benchmarks(op):
    """Return the benchmarks of `op`. With no workload registered, its oracle draws the input."""
    default = _draw_workload, "", {"distributions": ("uniform",), "max_size": 16 << 20}
    fields = {"id": op.id, "run": op.run, "oracle": _load_oracle(op.id)}
    return [
        Benchmark(make_workload=partial(make_workload, op), variant=variant, **fields | options)
        for make_workload, variant, options in _WORKLOADS.get(op.id, [default])
    ]


def _load_oracle(op_id):
    """Return the oracle of `op_id`. If it is not installed, only calling it raises."""
    try:
        return get_oracle(op_id).expected
    except VyreError:
        return lambda *arguments: get_oracle(op_id).expected(*arguments)


def _draw_workload(op, data, size):
    return Workload(get_oracle(op.id).arguments(size // 4, seed=data.rng.integers(1 << 31)))

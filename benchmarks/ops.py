"""Runs the benchmark suite: every installed op, every interface, and the scenarios.

Each benchmark gets a new process with no disk cache, so its first call includes all compiling.
Results are checked before they are timed. A baseline that is not installed is reported as missing.
"""

import argparse
import json
import multiprocessing
import os
import re
import sys
from functools import partial
from pathlib import Path

import numpy as np
from suite import internals, report, timing
from suite.limits import measure_limits
from suite.measure import sweep_benchmark
from suite.registry import create_benchmarks
from suite.scenario import SCENARIOS, Scenario, run_scenario
from suite.scenarios import (  # noqa: F401
    arrays,
    atomics,
    compiling,
    cpu_host,
    cpu_kernels,
    cuda_kernels,
    cuda_launch,
    cuda_primitives,
    floats,
    math_functions,
    python_numbers,
    runtime,
    scan,
    simulation,
    startup,
)
from suite.workloads import interfaces, numeric, texts  # noqa: F401

import vyre
from vyre_spec import VyreError
from vyre_spec.ops import load_installed_ops

BENCHMARKS = [
    *interfaces.BENCHMARKS,
    *(benchmark for op in load_installed_ops() for benchmark in create_benchmarks(op)),
]
_ENTRIES = {entry.name: entry for entry in (*BENCHMARKS, *SCENARIOS)}
_DEFAULT_SIZES = [report.parse_size(size) for size in ("1K", "1M", "25M", "256M", "1G")]


def _run_entry(options, name):
    """Return the rows of the benchmark or scenario `name`. This runs in a worker process.

    `options` are the parsed command-line arguments.
    """
    vyre.ops.primitive.bitwise.not_(np.uint64([0]), backend=options.backend)  # opens the device
    entry = _ENTRIES[name]
    if isinstance(entry, Scenario):
        return run_scenario(entry, options)
    return sweep_benchmark(entry, options.sizes, options.varied, options.seed, options.backend)


def run_suite(names, options):
    """Yield the hardware's limits, then the rows of each benchmark and scenario in `names`.

    `options` are the parsed command-line arguments.
    """
    os.environ |= {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}
    os.environ |= {"CUDA_CACHE_DISABLE": "1", "VYRE_NO_CACHE": "1"}
    context = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
    families = [f"vyre.ops.{family}" for family in vyre.ops.__all__]
    preloads = ["torch", "cupy", "scipy.stats", *internals.SLOW_IMPORTS, *families]
    context.set_forkserver_preload(preloads)
    lock_state = context.Lock(), context.Value("d", lock=False)
    scenarios = [name for name in names if isinstance(_ENTRIES[name], Scenario)]
    benchmarks = [name for name in names if name not in scenarios]
    run_entry = partial(_run_entry, options)
    with context.Pool(options.jobs, timing.share_device_lock, lock_state, 1) as pool:
        yield pool.apply(measure_limits, [options])
        for rows in pool.imap_unordered(run_entry, benchmarks):
            yield from rows
        for name in scenarios:  # one at a time, because most of them time the host's CPU
            yield from pool.apply(run_entry, [name])


def build_parser():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    size = report.parse_size
    add("pattern", nargs="?", default="", help="a regex that selects benchmarks by name")
    add("--backend", help="a name, or module:attribute")
    add("--list", action="store_true", help="print the selected names, and run nothing")
    add("--sizes", type=size, nargs="+", default=_DEFAULT_SIZES, help="in bytes, as 1K or 25M")
    add("--varied", type=size, default="25M", help="the size at which every distribution is timed")
    add("--scan-paths", nargs="+", default=[], metavar="PATH", help="the input of scan_files")
    add("--jobs", type=int, default=max(timing.CORE_COUNT // 2, 1), help="1 has the least noise")
    add("--seed", type=int, default=int.from_bytes(os.urandom(4)))
    add("--save", type=Path, default=os.devnull, help="a file for the rows, as JSON lines")
    return parser


def main():
    parser = build_parser()
    options = parser.parse_args()
    try:
        names = list(filter(re.compile(options.pattern).search, _ENTRIES))
        internals.select_default_device(options.backend)
    except (re.error, VyreError) as error:
        parser.error(str(error))
    if not names:
        parser.error(f"pattern {options.pattern!r} matches no benchmark; --list prints the names")
    if options.list:
        print(*names, sep="\n")
        return False
    records = []
    with options.save.open("w", buffering=1) as file:
        for record in run_suite(names, options):
            records.append(record)
            print(json.dumps(record), file=file)
    limits, *rows = records
    print(*report.format_report(limits, rows), f"\nThe seed was {options.seed}.", sep="\n")
    return any("failure" in row for row in rows)


if __name__ == "__main__":
    sys.exit(main())

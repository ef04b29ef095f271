"""Checks every op against its oracle on more sizes and variants than the tests have time for.

Each variant runs on both sides of every tile boundary. With `--large`, one variant runs instead on
arrays above 128 MiB, where an op may also raise a `LimitError` because it cannot be split.
Only wgpu has a binding limit to split at: pass `--backend wgpu` if it is not the default.
"""

import argparse
import multiprocessing
import re
import sys
import time

from vyre_conform.oracles import disagreement
from vyre_conform.suites.ops import get_oracle
from vyre_spec import LimitError, VyreError
from vyre_spec.ops import load_installed_ops

BOUNDARIES = (1, 4, 16, 256, 1024, 2048, 3328, 4096, 8192, 16_384, 26_624, 65_536)
SIZES = sorted({boundary + step for boundary in BOUNDARIES for step in (-1, 0, 1)})
OVERSIZED_BYTES = (128 << 20) + 4099


def get_large_size(oracle):
    """Return a size at which the largest argument that `oracle` draws exceeds 128 MiB."""
    sample = oracle.arguments(1 << 12)
    arrays = [x for value in sample for x in (value if isinstance(value, tuple) else [value])]
    largest = max(getattr(array, "nbytes", 0) for array in arrays)
    return OVERSIZED_BYTES // max(round(largest / (1 << 12)), 1) if largest else 1 << 24


def check_op(task):
    """Check the op of `task`. Return a report line, and the counts of passed and failed calls."""
    op_id, is_large, backend = task
    op = next(op for op in load_installed_ops() if op.id == op_id)
    oracle = get_oracle(op_id)
    all_cases = [(size, variant) for variant in range(oracle.variant_count) for size in SIZES]
    cases = [(get_large_size(oracle), 0)] if is_large else all_cases
    start = time.perf_counter()
    for size, variant in cases:
        arguments = oracle.arguments(size, variant)
        try:
            mismatch = disagreement(
                op.run(*arguments, backend=backend), oracle.expected(*arguments)
            )
        except VyreError as error:
            if is_large and isinstance(error, LimitError) and "cannot be split" in error.cause:
                return f"{op_id}: rejected, because it cannot be split", 0, 0
            mismatch = str(error)
        if mismatch:
            return f"FAILED {op_id}, variant {variant}, size {size:,}: {mismatch}", 0, 1
    return f"{op_id}: {time.perf_counter() - start:.1f} s", len(cases), 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex that selects ops by id")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--backend")
    parser.add_argument("--jobs", type=int, default=multiprocessing.cpu_count())
    options = parser.parse_args()
    op_ids = [op.id for op in load_installed_ops() if re.search(options.pattern, op.id)]
    tasks = [(op_id, options.large, options.backend) for op_id in op_ids]
    passed = 0
    failed = 0
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        for line, passes, failures in pool.imap_unordered(check_op, tasks):
            print(line, flush=True)
            passed = passed + passes
            failed = failed + failures
    print(f"{len(op_ids)} ops: {passed} calls passed, {failed} failed")
    sys.exit(bool(failed))

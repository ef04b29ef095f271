"""Measures the worst error of each math operator on a backend, and fails unless it is below 1 ULP.

A unary f32 operator runs on every `--stride`th bit pattern, and is compared with another library's
f64 function. The others run on `--samples` operands and on every combination of edge values, and
are compared with NumPy's long double. mpmath then measures the worst results. The digests depend on
`--stride` and `--samples` alone, and so must not differ by backend.
"""

import argparse
import heapq
import math
import multiprocessing
import os
import sys
import time
import zlib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache

import numpy as np
from math_oracles import Result, measure_error_with_mpmath, measure_errors
from math_sweep import sweep_f32

import vyre
from vyre_conform.strategies.math_operands import generate_math_operands
from vyre_conform.strategies.values import get_edge_rows
from vyre_spec import F32, F64, OPERATORS, Builder
from vyre_spec.operators import EXACT_MATH_OPERATORS, MATH_OPERATORS

WORKGROUP_SIZE = 256
CHUNK_SIZE = 1 << 17
THREADS_PER_PROCESS = 2
CONFIRMED_COUNT = 64
"""The number of results of each measurement that mpmath measures."""


@cache
def build_elementwise_program(op, type_):
    operand_types = OPERATORS[op].get_operand_types(type_)
    b = Builder(workgroup_size=WORKGROUP_SIZE)
    index = b.invocation_id()
    operands = [b.read_only(name, t)[index] for name, t in zip("ab", operand_types, strict=False)]
    result = b.apply(op, *operands)
    b.read_write("out", result.type)[index] = result
    return b.build()


def apply_operator(op, type_, operands, backend):
    """Return `op` of the columns `operands` of `type_`, computed by `backend`."""
    row_count = len(operands[0])
    return vyre.run(
        build_elementwise_program(op, type_),
        dict(zip("ab", operands, strict=False)),
        sizes={"out": row_count},
        workgroups=math.ceil(row_count / WORKGROUP_SIZE),
        backend=backend,
    )["out"]


def find_worst_result(op, type_, operands, actual):
    """Return the worst of `actual`, the results of `op` on the columns `operands` of `type_`."""
    errors = measure_errors(op, type_, operands, actual)
    row = errors.argmax()
    return Result(errors[row], tuple(column[row].item() for column in operands), actual[row].item())


def measure_samples(op, type_, sample_count, backend, use_oracle):
    """Run `op` on edge values and on `sample_count` generated operands of `type_`.

    Return the worst result of each chunk, if `use_oracle`, and a digest of all results.
    """

    def measure_operands(operands):
        actual = apply_operator(op, type_, operands, backend)
        worst = find_worst_result(op, type_, operands, actual) if use_oracle else None
        return worst, zlib.crc32(actual)

    def measure_chunk(start):
        rng = np.random.default_rng([start, zlib.crc32(f"{op} {type_}".encode())])
        count = min(CHUNK_SIZE, sample_count - start)
        return measure_operands(generate_math_operands(op, type_, count, rng))

    chunks = [measure_operands(get_edge_rows(OPERATORS[op].get_operand_types(type_)))]
    with ThreadPoolExecutor(THREADS_PER_PROCESS) as pool:
        chunks += pool.map(measure_chunk, range(0, sample_count, CHUNK_SIZE))
    worst_results, digests = zip(*chunks, strict=True)
    return worst_results, zlib.crc32(np.uint32(digests))


def run_measurement(options, op, type_, method):
    """Measure `op` on `type_` by `method`. Return a report, and whether it is within bounds."""
    start_time = time.perf_counter()
    candidates, digest = (
        sweep_f32(op, options.stride, options.backend, options.oracle)
        if method == "sweep"
        else measure_samples(op, type_, options.samples, options.backend, options.oracle)
    )
    report = f"{op:14} {type_} {method:7} digest {digest:08x}"
    if not options.oracle:
        return report, True
    candidates = heapq.nlargest(CONFIRMED_COUNT, candidates, key=lambda result: result.error)
    error, operands, actual = max(confirm_error(op, type_, result) for result in candidates)
    report += (
        f"  {error:.4f} ULP  {time.perf_counter() - start_time:4.1f} s"
        f"  at {', '.join(map(repr, operands))}"
    )
    if max(error, candidates[0].error) < 1:
        return report, True
    return f"{report}  FAILED: it gives {actual!r}; the oracle's worst is {candidates[0]}", False


def confirm_error(op, type_, result):
    """Return `result` of `op` on `type_`, with its error from mpmath if that is defined."""
    error, operands, actual = result
    if 0 < error < math.inf and all(map(math.isfinite, (*operands, actual))):
        return result._replace(error=measure_error_with_mpmath(op, type_, operands, actual))
    return result


def list_measurements(options):
    """Yield the operator, the type and the method of each measurement that `options` select."""
    for op in options.ops:
        is_swept = options.stride and OPERATORS[op].arity == 1 and op not in EXACT_MATH_OPERATORS
        if is_swept:
            yield op, F32, "sweep"
        if options.samples:
            yield from ((op, type_, "samples") for type_ in ((F64,) if is_swept else (F32, F64)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=MATH_OPERATORS, help="default: all")
    parser.add_argument("--backend", required=True)
    parser.add_argument("--stride", type=int, default=1, help="0 skips the f32 sweep")
    parser.add_argument("--samples", type=int, default=10_000_000, help="0 skips the samples")
    parser.add_argument(
        "--oracle", action=argparse.BooleanOptionalAction, default=True, help="else only digests"
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="the number of processes")
    options = parser.parse_args()
    if np.finfo(np.longdouble).nmant < 63:
        parser.error("NumPy's long double has no extra precision here; run on x86-64 Linux")
    if unknown := set(options.ops) - set(MATH_OPERATORS):
        parser.error(f"unknown operators {sorted(unknown)}; use {', '.join(MATH_OPERATORS)}")
    results = []
    # Compiling holds the GIL, so processes run the measurements, and threads their chunks.
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        futures = [pool.submit(run_measurement, options, *x) for x in list_measurements(options)]
        for future in futures:
            report, is_in_bounds = future.result()
            print(report, flush=True)
            results.append(is_in_bounds)
    if options.oracle:
        print(f"{sum(results)} of {len(results)} measurements are below 1 ULP")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())

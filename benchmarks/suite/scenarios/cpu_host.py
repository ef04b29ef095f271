"""Host arrays beside NumPy and Numba: ops, a serial program, a launch and a first result."""

import statistics
import tempfile
from functools import partial
from importlib import import_module
from importlib.resources import files

import numpy as np

import vyre
import vyre_spec
from suite.benchmark import check_equal
from suite.common_kernels import compute_triad
from suite.scenario import register_scenario
from suite.scenarios.compiling import load_kernel
from suite.timing import measure_seconds, time_call, warm_up
from vyre import ops

_VYRE_SOURCE = """
import vyre

@vyre.kernel
def kernel(x: vyre.In[vyre.f32], out: vyre.Out[vyre.f32]):
    i = vyre.invocation_id()
    out[i] = x[i] * {factor} + 1
"""
_NUMBA_SOURCE = """
import numba
from numpy import float32

@numba.njit(parallel={is_parallel})
def kernel(x, out):
    for i in numba.prange(len(x)):
        out[i] = x[i] * float32({factor}) + float32(1)
"""


def _measure_best(call):
    warm_up(call, None)
    return min(measure_seconds(call) for _ in range(3))


@register_scenario("host.ops")
def measure_ops(context):
    """Add sums, prefix sums, compaction, a histogram and sorts to `context`, beside NumPy."""
    count = min(context.max_size // 4, 1 << 24)
    words = context.rng.integers(0, 1 << 32, count, np.uint32)
    # Multiples of 1/8 sum exactly in any order, as long as the sums stay small.
    eighths = context.rng.integers(-8, 9, count) / 8
    mask = context.rng.random(count) < 0.5
    arrays = [words >> 28, eighths.astype(np.float32), eighths]
    rows = [(ops.reduce.sum, np.sum, a) for a in arrays]
    rows += [(ops.scan.prefix_sum, partial(np.cumsum, dtype=a.dtype), a) for a in arrays]
    rows += [
        (ops.data_movement.compact, lambda a, keep: np.compress(keep, a), words, mask),
        (ops.stats.byte_histogram, partial(np.bincount, minlength=256), words.view(np.uint8)),
        (ops.sort.sort, np.sort, words),
        (ops.sort.sort, np.sort, context.rng.standard_normal(count, np.float32)),
        (ops.sort.sort, np.sort, context.rng.standard_normal(count)),
    ]
    for op, baseline, *arguments in rows:
        calls = partial(op, *arguments, backend=context.backend), partial(baseline, *arguments)
        np.testing.assert_array_equal(calls[0](), calls[1]())
        seconds, baseline_seconds = map(_measure_best, calls)
        context.add_row(
            f"{op.__name__}, {arguments[0].dtype}", seconds, {"numpy": baseline_seconds}
        )


@register_scenario("host.serial_program")
def measure_serial_program(context):
    """Add the suite's one-invocation `prefix_brace` program to `context`, beside a Numba loop."""
    case_text = (files("vyre_conform") / "cases" / "prefix_brace_serial.json").read_text("utf-8")
    program = vyre_spec.Case.model_validate_json(case_text).program
    source = np.frombuffer((files("vyre") / "cli.py").read_bytes(), np.uint8)
    text = np.resize(source, min(context.max_size, 16 << 20))
    sizes = {"brace_depths": len(text), "nested_depths": len(text), "newline_sums": len(text) + 1}
    options = {"sizes": sizes, "workgroups": 1, "backend": context.backend}
    run_vyre = partial(vyre.run, program, {"text": text}, **options)
    baseline = import_module("suite.baselines.numba_kernels")
    run_numba = partial(baseline.fill_depths, text, *baseline.allocate_depths(len(text)))
    for actual, expected in zip(run_vyre().values(), run_numba(), strict=True):
        check_equal(actual, expected)
    context.add_row("prefix_brace", _measure_best(run_vyre), {"Numba": _measure_best(run_numba)})


@register_scenario("host.launch")
def measure_launch(context):
    """Add the time of a warm launch on 1,024 elements to `context`, beside parallel Numba."""
    x, y, out, expected = context.rng.random((4, 1024), np.float32)

    def launch_vyre():
        for _ in range(100):
            compute_triad[1024](3.0, x, y, out, backend=context.backend)

    def launch_numba():
        for _ in range(100):
            numba_triad(scale, x, y, expected)

    scale = np.float32(3)
    numba_triad = import_module("suite.baselines.numba_loops").compute_triad
    seconds, numba_seconds = (_measure_best(call) / 100 for call in (launch_vyre, launch_numba))
    check_equal(out, expected)
    context.add_row("triad", seconds, {"Numba": numba_seconds})


@register_scenario("host.new_kernel")
def measure_new_kernel(context):
    """Add a row to `context` with the median time from a new kernel's source to its result.

    The baselines are parallel and serial Numba.
    """
    x = context.rng.random(1024, np.float32)
    out = np.empty_like(x)

    def run_vyre(factor):
        kernel = load_kernel(_VYRE_SOURCE.format(factor=factor), directory)
        kernel[len(x)](x, out, backend=context.backend)

    def run_numba(factor, *, is_parallel):
        load_kernel(_NUMBA_SOURCE.format(factor=factor, is_parallel=is_parallel), directory)(x, out)

    def measure_median(run):
        samples = []
        for factor in range(2, 9):
            samples.append(time_call(partial(run, factor))[1])
            check_equal(out, x * np.float32(factor) + 1)
        return statistics.median(samples[1:])  # the first also imports the compiler

    with tempfile.TemporaryDirectory() as directory:
        baselines = {
            "Numba, parallel": measure_median(partial(run_numba, is_parallel=True)),
            "Numba, serial": measure_median(partial(run_numba, is_parallel=False)),
        }
        context.add_row("f32", measure_median(run_vyre), baselines)

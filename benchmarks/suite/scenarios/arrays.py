"""The array API and `vyre.jit` on resident arrays: beside CuPy and PyTorch on cuda, else NumPy."""

import math
import operator
import os
import statistics
import tempfile
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

import vyre
import vyre.array_api as xp
from suite import internals
from suite.array_expressions import define_expressions, draw_arguments
from suite.baselines.libraries import CUPY, NUMPY, TORCH, ArrayLibrary
from suite.benchmark import check_equal
from suite.scenario import register_scenario
from suite.timing import measure_interleaved, time_call

_VYRE = ArrayLibrary("vyre", vyre.to_device, np.asarray, vyre.synchronize)
_SMALL_SIDE = 32
_ROW_LENGTH = 1024
_WARM_UP_SECONDS = 0.02
_CHECK_CHUNK_LENGTH = 1 << 16
_EAGER_CALLS = {
    "add": ("x y", lambda xp, x, y: x + y),
    "scalar multiply": ("x", lambda xp, x: x * 2.5),
    "exp": ("x", lambda xp, x: xp.exp(x)),
    "broadcast row": ("x row", lambda xp, x, row: x + row),
    "transposed operand": ("x y", lambda xp, x, y: x.T + y),
    "in-place add": ("x y", lambda xp, x, y: operator.iadd(x, y)),
    "where": ("mask x y", lambda xp, mask, x, y: xp.where(mask, x, y)),
    "astype f64": ("x", lambda xp, x: xp.astype(x, xp.float64), lambda _, x: x.astype(np.float64)),
    "sum": ("x", lambda xp, x: xp.sum(x), lambda _, x: x.sum()),
    "row sums": ("x", lambda xp, x: xp.sum(x, axis=1), lambda _, x: x.sum(1)),
    "column sums": ("x", lambda xp, x: xp.sum(x, axis=0), lambda _, x: x.sum(0)),
    "row argmax": ("x", lambda xp, x: xp.argmax(x, axis=1), lambda _, x: x.argmax(1)),
    "cumulative sum": ("flat", lambda xp, x: xp.cumulative_sum(x), lambda _, x: x.cumsum()),
    "take": ("flat indices", lambda xp, x, i: xp.take(x, i), lambda _, x, i: x.take(i)),
    "sort": ("keys", lambda xp, x: xp.sort(x)),
}
"""The names of each call's arguments, the call, and the baseline's faster form if it has one."""


class _Call(NamedTuple):
    """A function of no arguments whose result is an array of `library`."""

    library: ArrayLibrary
    run: partial


def _bind_call(library, function, arguments):
    """Return `function`, bound to new copies in `library` of the host arrays `arguments`."""
    upload = np.copy if library is NUMPY else library.upload
    return _Call(library, partial(function, *map(upload, arguments)))


def _is_on_cuda():
    return internals.get_backend_name() == "cuda"


def _get_large_side(context):
    """Return the side of a square f32 array that fits `context` and the time of a run."""
    return max(min(6144 if _is_on_cuda() else 2048, math.isqrt(context.max_size // 4)), 3)


def _run_first_call(call):
    """Return the result of `call` on the host, and its seconds without the download."""
    result, seconds = time_call(call.run, call.library.synchronize)
    return call.library.download(result), seconds


def _check_close(actual, expected):
    """Raise unless `actual` is `expected`, but for float errors of 2e-5 of its largest value."""
    if actual.dtype.kind != "f" or (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        check_equal(actual, expected)
        return
    tolerance = 2e-5 * max(expected.max(), -expected.min())
    chunk_count = expected.size // _CHECK_CHUNK_LENGTH + 1
    chunks = (np.array_split(array.ravel(), chunk_count) for array in (actual, expected))
    error = np.max([abs(a - b).max() for a, b in zip(*chunks, strict=True)])
    if not error <= tolerance < math.inf:
        raise ValueError(f"wrong result: an error of {error} exceeds the tolerance {tolerance}")


def _measure_calls(calls, warm_up_seconds=_WARM_UP_SECONDS):
    """Return the seconds of each of `calls` by name. Those of NumPy are timed in batches too."""
    pairs = [(call.run, call.library.synchronize or (lambda: None)) for call in calls.values()]
    seconds = measure_interleaved(*pairs, warm_up_seconds=warm_up_seconds, round_count=2)
    return dict(zip(calls, seconds, strict=True))


def _add_row(context, label, timings):
    """Add the row `label` to `context`. `timings` has the seconds of vyre and of each baseline."""
    baselines = dict(timings)
    context.add_row(label, baselines.pop("vyre"), baselines)


def _add_rows_with_mean(context, suffix, timings_by_name, case_count):
    """Add to `context` a row for each of `timings_by_name`, and one for their geometric mean.

    Each label ends with `suffix`. `case_count` includes the cases that failed.
    """
    for name, timings in timings_by_name.items():
        _add_row(context, f"{name}, {suffix}", timings)
    if rows := list(timings_by_name.values()):
        names = [name for name in rows[0] if all(name in row for row in rows)]
        means = {name: statistics.geometric_mean(row[name] for row in rows) for name in names}
        _add_row(context, f"geometric mean of {len(rows)} of {case_count}, {suffix}", means)


def _draw_eager_arguments(rng, side):
    """Return the arguments of `_EAGER_CALLS` by name, drawn from `rng`, of `side` squared elements.

    The terms of sums are multiples of 1/256 that are symmetric about zero, so that every order of
    addition is exact.
    """
    x, y = (rng.integers(256, size=(2, side, side), dtype=np.uint8) - np.float32(127.5)) / 128
    return {
        "x": x,
        "y": y,
        "row": y[0],
        "mask": y > 0,
        "flat": x.ravel(),
        "indices": rng.integers(x.size, size=x.size),
        "keys": rng.random(x.size, np.float32),
    }


@register_scenario("arrays.eager")
def measure_eager_calls(context):
    """Add to `context` each of `_EAGER_CALLS` on a small and a large array, and their means."""
    baseline = CUPY if _is_on_cuda() else NUMPY
    module = baseline.import_module()
    for side in (_SMALL_SIDE, _get_large_side(context)):
        arrays = _draw_eager_arguments(context.rng, side)
        suffix = f"{side} x {side}"
        timings = {}
        for name, (argument_names, *forms) in _EAGER_CALLS.items():
            with context.record_failure(f"{name}, {suffix}"):
                arguments = [arrays[key] for key in argument_names.split()]
                calls = {
                    "vyre": _bind_call(_VYRE, partial(forms[0], xp), arguments),
                    baseline.name: _bind_call(baseline, partial(forms[-1], module), arguments),
                }
                _check_close(*(_run_first_call(call)[0] for call in calls.values()))
                timings[name] = _measure_calls(calls)
        _add_rows_with_mean(context, suffix, timings, len(_EAGER_CALLS))


def _define_baselines():
    """Return by name each baseline's library and expressions. The first is the reference."""
    if not _is_on_cuda():
        return {"numpy": (NUMPY, define_expressions(np, np.max))}
    torch = TORCH.import_module()
    expressions = define_expressions(torch, torch.amax)
    compile_function = partial(torch.compile, dynamic=False, fullgraph=True)
    compiled = {name: compile_function(function) for name, function in expressions.items()}
    return {"torch": (TORCH, expressions), "torch.compile": (TORCH, compiled)}


def _start_compilers(context):
    """Compile one function, so that no later first call includes a compiler's initialization.

    Its time is a row of `context`.
    """
    label = "first call of a process"
    host = np.arange(16, dtype=np.float32)
    calls = {"vyre": _bind_call(_VYRE, vyre.jit(lambda x: xp.sum(x * 3 + 1)), [host])}
    with context.record_failure(label):
        if _is_on_cuda():
            # A pool of compiler processes does not speed up one kernel, and its start adds noise.
            import_module("torch._inductor.config").compile_threads = 1
            compiled = TORCH.import_module().compile(lambda x: (x * 3 + 1).sum())
            calls["torch.compile"] = _bind_call(TORCH, compiled, [host])
        timings = {}
        for name, call in calls.items():
            result, timings[name] = _run_first_call(call)
            check_equal(result, np.asarray((host * 3 + 1).sum()))
        _add_row(context, label, timings)


def _compare_expression(context, label, function, baselines, arguments):
    """Check `function` under `vyre.jit` and `baselines`, pairs of a library and a function by name.

    Return the seconds by name of later calls on `arguments`, and of the first calls that compile.
    A baseline that fails is a failure of `label` in `context`, and is left out.
    """
    calls = {"vyre": _bind_call(_VYRE, vyre.jit(function), arguments)}
    actual, first_seconds = _run_first_call(calls["vyre"])
    first_timings = {"vyre": first_seconds}
    for name, (library, baseline_function) in baselines.items():
        with context.record_failure(f"{label}, beside {name}"):
            call = _bind_call(library, baseline_function, arguments)
            expected, first_seconds = _run_first_call(call)
            _check_close(actual, expected)
            calls[name] = call
            if name == "torch.compile":
                first_timings[name] = first_seconds
    if len(calls) == 1:
        raise ValueError("no baseline confirms the result")
    return _measure_calls(calls), first_timings


@register_scenario("arrays.jit")
def measure_fused_expressions(context):
    """Add to `context` five expressions at two sizes, with their first calls timed apart.

    The large size starts with empty caches. The small one may reuse what that has compiled.
    """
    expressions = define_expressions(xp, xp.max)
    large_shape = max(_get_large_side(context) ** 2 // _ROW_LENGTH, 3), _ROW_LENGTH
    with tempfile.TemporaryDirectory() as directory:
        os.environ |= {"TORCHINDUCTOR_CACHE_DIR": directory, "TRITON_CACHE_DIR": directory}
        _start_compilers(context)
        baselines = _define_baselines()
        small_shape = _SMALL_SIDE, 4 * _SMALL_SIDE
        for shape, first_call in ((large_shape, "first call"), (small_shape, "second shape")):
            suffix = "{} x {}".format(*shape)
            timings = {}
            first_timings = {}
            for name, arguments in draw_arguments(context.rng, shape).items():
                label = f"{name}, {suffix}"
                selected = {key: (library, x[name]) for key, (library, x) in baselines.items()}
                with context.record_failure(label):
                    timings[name], first_timings[name] = _compare_expression(
                        context, label, expressions[name], selected, arguments
                    )
            _add_rows_with_mean(context, suffix, timings, len(expressions))
            _add_rows_with_mean(context, f"{suffix}, {first_call}", first_timings, len(expressions))


def _list_products(side):
    """Return the dtype and the operands' shapes of each product. The first has `side` alone."""
    return [
        (np.float32, (side, side), (side, side)),
        (np.float32, (side * 3 // 4 + 1, side // 2 + 3), (side // 2 + 3, side - 7)),
        (np.float32, (side // 4, side // 4), (side // 4, side // 4)),
        (np.float32, (side // 16, 128, 64), (side // 16, 64, 128)),
        (np.float32, (16, side), (side, side)),
        (np.float32, (side, side), (side,)),
        (np.float64, (side // 2, side // 2), (side // 2, side // 2)),
    ]


@register_scenario("arrays.matmul")
def measure_matrix_products(context):
    """Add matrix products to `context`, beside cuBLAS without TF32 or beside NumPy's BLAS."""
    name, library, multiply = "BLAS", NUMPY, np.matmul
    if _is_on_cuda():
        torch = TORCH.import_module()
        torch.set_float32_matmul_precision("highest")
        name, library, multiply = "cuBLAS", TORCH, torch.matmul
    side = max(min(4096 if _is_on_cuda() else 1024, _get_large_side(context)), 16)
    for dtype, *shapes in _list_products(side):
        label = f"{shapes[0]} @ {shapes[1]}, {dtype.__name__}"
        with context.record_failure(label):
            operands = [context.rng.standard_normal(shape, dtype) for shape in shapes]
            calls = {
                "vyre": _bind_call(_VYRE, xp.matmul, operands),
                name: _bind_call(library, multiply, operands),
            }
            _check_close(*(_run_first_call(call)[0] for call in calls.values()))
            # One after the other, since idle BLAS threads spin for about 0.1 s on the same cores.
            timings = {key: _measure_calls({key: call}, 0.15)[key] for key, call in calls.items()}
            _add_row(context, label, timings)

"""Reductions, scans, compaction, a histogram and a sort on resident arrays, beside CUB."""

from functools import partial
from importlib import import_module

import numpy as np

import vyre
from suite.baselines.cuda_library import bind_cub_call, load_cuda_library
from suite.baselines.libraries import CUPY
from suite.benchmark import check_equal
from suite.scenario import register_scenario
from suite.timing import measure_interleaved
from vyre import ops

_ELEMENT_COUNT = 64 << 20


def _add_comparison(context, label, run_vyre, baselines):
    """Time `run_vyre` and `baselines`, which are calls by name, as the row `label` of `context`."""
    seconds, *baseline_seconds = measure_interleaved(
        (run_vyre, vyre.synchronize), *((call, CUPY.synchronize) for call in baselines.values())
    )
    context.add_row(label, seconds, dict(zip(baselines, baseline_seconds, strict=True)))


def _compare_unary_op(context, label, op, cub_function, values, oracle):
    """Check `op` and `cub_function` on `values` against `oracle`. Add row `label` to `context`."""
    expected = oracle(values)
    run_vyre = partial(op, context.make_resident(values), backend=context.backend)
    check_equal(run_vyre(), expected)
    out = CUPY.import_module().zeros(expected.shape, expected.dtype)
    run_cub = bind_cub_call(cub_function, CUPY.upload(values), out, len(values))
    run_cub()
    check_equal(CUPY.download(out), expected)
    _add_comparison(context, label, run_vyre, {"CUB": run_cub})


def _compare_compaction(context, label, library, values, mask):
    """Check compaction of `values` by `mask`, and add the row `label` to `context`.

    vyre reads the length of its result, so CUB, in `library`, is timed with and without that read.
    """
    expected = np.compress(mask, values)
    resident = map(context.make_resident, (values, mask))
    run_vyre = partial(ops.data_movement.compact, *resident, backend=context.backend)
    check_equal(run_vyre(), expected)
    inputs = CUPY.upload(values), CUPY.upload(mask)
    cupy = CUPY.import_module()
    host_kept_count = import_module("cupyx").zeros_pinned((1,), np.int32)
    baselines = {}
    for name, function, host_outputs in (
        ("CUB", library.compact_u32, ()),
        ("CUB with the count read", library.compact_u32_and_read_count, (host_kept_count,)),
    ):
        out = cupy.zeros(len(values), np.uint32)
        kept_count = cupy.zeros(1, np.int32)
        arguments = *inputs, out, kept_count, *host_outputs, len(values)
        baselines[name] = bind_cub_call(function, *arguments)
        baselines[name]()
        check_equal(CUPY.download(out[: CUPY.download(kept_count).item()]), expected)
    check_equal(host_kept_count, np.int32([len(expected)]))
    _add_comparison(context, label, run_vyre, baselines)


def _count_byte_values(data):
    return np.bincount(data, minlength=256).astype(np.uint32)


@register_scenario("cuda.primitives")
def measure_cuda_primitives(context):
    """Add a row for each primitive to `context`, on up to 64 Mi elements.

    The floats are multiples of 1/256 that are symmetric about zero. Their partial sums stay far
    below 2^16 and so are exact, which makes every order of addition give the same bits.
    """
    library = load_cuda_library("cub_primitives")
    count = min(max(context.max_size // 4, 1), _ELEMENT_COUNT)
    words = context.rng.integers(1 << 32, size=count, dtype=np.uint32)
    random_bytes = context.rng.integers(256, size=count, dtype=np.uint8)
    floats = (random_bytes - np.float32(127.5)) / 128
    prefix_sum = ops.scan.prefix_sum
    wrapping_prefix_sum = partial(prefix_sum, dtype=np.uint32)
    cumsum_u32 = partial(np.cumsum, dtype=np.uint32)
    for label, *case in (
        ("sum, f32", ops.reduce.sum, library.sum_f32, floats, np.sum),
        ("sum, u32 to u64", ops.reduce.sum, library.sum_u32, words, np.sum),
        ("prefix sum, u32, wrapping", wrapping_prefix_sum, library.scan_u32, words, cumsum_u32),
        ("prefix sum, u32, overflow-checked", prefix_sum, library.scan_u32, words & 31, cumsum_u32),
        ("prefix sum, f32", prefix_sum, library.scan_f32, floats, np.cumsum),
        (
            "byte histogram",
            ops.stats.byte_histogram,
            library.count_bytes,
            random_bytes,
            _count_byte_values,
        ),
        ("sort, u32", ops.sort.sort, library.sort_u32, words, np.sort),
    ):
        with context.record_failure(label):
            _compare_unary_op(context, label, *case)
    label = "compact, u32, half kept"
    with context.record_failure(label):
        _compare_compaction(context, label, library, words, random_bytes < 128)

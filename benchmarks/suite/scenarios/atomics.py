"""Exact float atomics and `reduce.fsum` on resident arrays, beside PyTorch's inexact ones."""

from functools import partial

import numpy as np

import vyre
from suite.baselines.libraries import TORCH
from suite.scenario import register_scenario
from suite.timing import measure_interleaved
from vyre import In, InOut, i32, ops

_SHAPES = (1 << 20, 1 << 16), (16 << 20, 1 << 10), (16 << 20, 1 << 20), (1 << 20, 1)
"""The number of terms and of cells in each row."""
_SUM_COPY_COUNT = 4


@vyre.kernel
def add_terms(indices: In[i32], terms: In, cells: InOut) -> None:
    i = vyre.invocation_id()
    vyre.atomic_add(cells, indices[i], terms[i])


def _check_close(actual, expected):
    """Raise unless `actual` is near `expected`, which NumPy has added inexactly in f64."""
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-6, atol=1e-6)


def _add_comparison(context, label, run_vyre, create_baselines):
    """Time `run_vyre` and PyTorch's `create_baselines(torch)` as the row `label` of `context`."""
    baselines = {}
    with context.skip_if_missing():
        baselines = create_baselines(TORCH.import_module())
    seconds, *baseline_seconds = measure_interleaved(
        (run_vyre, vyre.synchronize), *((call, TORCH.synchronize) for call in baselines.values())
    )
    context.add_row(label, seconds, dict(zip(baselines, baseline_seconds, strict=True)))


def _create_scatter_baselines(indices, terms, cell_count, torch):
    """Return the calls of `torch` that add `terms` at `indices` of `cell_count` cells, by name."""
    cells, indices, terms = map(TORCH.upload, (np.zeros(cell_count, terms.dtype), indices, terms))
    long_indices = indices.long()

    def add_deterministically():
        torch.use_deterministic_algorithms(True)
        try:
            cells.index_add_(0, long_indices, terms)
        finally:
            torch.use_deterministic_algorithms(False)

    baselines = {
        "torch index_add_": partial(cells.index_add_, 0, indices, terms),
        "torch scatter_add_": partial(cells.scatter_add_, 0, long_indices, terms),
    }
    is_f32 = terms.dtype == torch.float32
    return baselines | ({"torch deterministic": add_deterministically} if is_f32 else {})


def _compare_atomics(context, label, indices, terms, cell_count):
    """Add the row `label` to `context`, for `terms` at `indices` of `cell_count` cells."""
    arrays = list(map(context.make_resident, (indices, terms, np.zeros(cell_count, terms.dtype))))
    run_vyre = partial(add_terms[len(terms)], *arrays, backend=context.backend)
    run_vyre()
    _check_close(arrays[2], np.bincount(indices, terms, cell_count))
    baselines = partial(_create_scatter_baselines, indices, terms, cell_count)
    _add_comparison(context, label, run_vyre, baselines)


def _compare_sums(context, label, terms):
    run_vyre = partial(ops.reduce.fsum, context.make_resident(terms), backend=context.backend)
    _check_close(run_vyre(), terms.sum(dtype=np.float64))
    _add_comparison(context, label, run_vyre, lambda _: {"torch.sum": TORCH.upload(terms).sum})


@register_scenario("atomics.exact")
def measure_exact_atomics(context):
    """Add to `context` a row for each shape and float type, and for sums of up to 64 Mi floats."""
    max_count = min(max(context.max_size // (4 * _SUM_COPY_COUNT), 1), 16 << 20)
    samples = context.rng.standard_normal(max_count)
    samples_by_type = {"f32": samples.astype(np.float32), "f64": samples}
    for term_count, cell_count in _SHAPES:
        term_count = min(term_count, max_count)
        cell_count = min(cell_count, term_count)
        indices = context.rng.integers(cell_count, size=term_count, dtype=np.int32)
        for type_name, terms in samples_by_type.items():
            label = f"{term_count:,} {type_name} into {cell_count:,}"
            with context.record_failure(label):
                _compare_atomics(context, label, indices, terms[:term_count], cell_count)
    for type_name, terms in samples_by_type.items():
        label = f"fsum of {_SUM_COPY_COUNT * max_count:,} {type_name}"
        with context.record_failure(label):
            _compare_sums(context, label, np.tile(terms, _SUM_COPY_COUNT))

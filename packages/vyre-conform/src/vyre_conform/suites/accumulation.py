"""Checks `accumulate`: cancellation, rounding, carries, special values and contention."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import get_args

import numpy as np

from vyre_conform.reference.values import DTYPES, Values
from vyre_conform.strategies.values import generate_random_values, get_edge_values
from vyre_conform.suites.job import Job, Settings
from vyre_conform.trial import Trial, ceil_div
from vyre_spec import U32, Builder, Program, Tensor, Type
from vyre_spec.statements import AccumulateOp
from vyre_spec.types import ACCUMULABLE, FLOATS, FORMATS

type _Rows = Callable[[Type, int, np.random.Generator], Values]
"""Takes a type and a sample count. Each row of the result is an initial value and its terms."""

_WORKGROUP_SIZE = 64
_COLUMN_COUNT = 3
_TERMS_PER_INVOCATION = 2
_CONTENDED_TERM_COUNT = 9000


def _generate_edge_rows(type_: Type, samples: int, rng: np.random.Generator) -> Values:
    """Return pairs of edge values of `type_`: equal ones, and a share of `samples` from `rng`."""
    values = get_edge_values(type_)
    pairs = rng.permutation(np.array(list(product(range(len(values)), repeat=2))))[: samples // 8]
    return np.concatenate([np.stack([values, values], axis=1), values[pairs]])


def _generate_random_rows(type_: Type, samples: int, rng: np.random.Generator) -> Values:
    return generate_random_values(type_, samples // 8 * 8, rng).reshape(-1, 8)


def _generate_close_rows(type_: Type, samples: int, rng: np.random.Generator) -> Values:
    """Return rows of `samples` values of `type_` from `rng`, which differ only in 20 low bits."""
    bits = generate_random_values(type_, samples // 8, rng).view(f"u{type_.stride}")[:, None]
    rows: Values = bits ^ rng.integers(1 << 20, size=(len(bits), 8), dtype=bits.dtype)
    return rows.view(DTYPES[type_])


def _generate_contended_rows(type_: Type, samples: int, rng: np.random.Generator) -> Values:
    """Return a few long rows of `type_` from `rng`: enough of one sign to overflow any limb."""
    shape = 4, _CONTENDED_TERM_COUNT
    if type_ not in FLOATS:
        return generate_random_values(type_, shape[0] * shape[1], rng).reshape(shape)
    scales = np.array([[2.0], [-2.0], [2.0**-20], [-(2.0**-70)]])
    return (rng.uniform(1, 2, shape) * scales).astype(DTYPES[type_])


def _generate_cancelling_rows(type_: Type, samples: int, rng: np.random.Generator) -> Values:
    """Return rows of `samples` floats of `type_` from `rng`. All but two of a row cancel."""
    values = _generate_random_rows(type_, samples, rng)
    values = np.where(np.isfinite(values), values, 1)
    return rng.permuted(np.hstack([values, -values[:, 2:]]), axis=1)


def _generate_tied_rows(type_: Type, samples: int, rng: np.random.Generator) -> Values:
    """Return rows of `type_` from `rng` whose sums are at or next to a rounding midpoint."""
    values = generate_random_values(type_, samples // 4, rng)
    with np.errstate(all="ignore"):
        half_ulps = np.spacing(values) / 2 * rng.choice([-1, 1], len(values))
        exponents = rng.integers(2 * FORMATS[type_].bias, size=len(values))
        offsets = np.ldexp(half_ulps, -exponents) * rng.integers(-1, 2, len(values))
        return rng.permuted(np.stack([values, half_ulps, offsets], 1).astype(values.dtype), axis=1)


_ROWS: dict[str, _Rows] = {
    "pairs of edge values": _generate_edge_rows,
    "random values": _generate_random_rows,
    "values that differ in their low bits": _generate_close_rows,
    "thousands of terms for each element": _generate_contended_rows,
}
_FLOAT_SUM_ROWS: dict[str, _Rows] = {
    "cancellation across the exponent range": _generate_cancelling_rows,
    "ties, and sums next to them": _generate_tied_rows,
}


def generate_jobs(settings: Settings) -> Iterator[Job]:
    if not settings.is_in_backend_version(["accumulate"]):
        return
    for op, type_ in product(get_args(AccumulateOp), ACCUMULABLE):
        if type_ in settings.types:
            yield Job.create(f"accumulate {op} on {type_}", _generate_trials, op, type_, settings)


def _build_program(op: AccumulateOp, type_: Type) -> Program:
    """Return a program that accumulates `terms` of `type_` by `op` at `indices` of a matrix."""
    b = Builder(workgroup_size=_WORKGROUP_SIZE)
    indices = b.read_only("indices", U32)
    terms = b.read_only("terms", type_)
    elements = b.read_write("elements", Tensor(element=type_, rank=2))
    with b.loop(_TERMS_PER_INVOCATION) as iteration:
        position = b.invocation_id() * _TERMS_PER_INVOCATION + iteration
        with b.if_(position < terms.length):
            index = indices[position]
            elements.accumulate(op, (index >> 2, index & 3), terms[position])
    return b.build()


def _generate_trials(
    name: str, op: AccumulateOp, type_: Type, settings: Settings
) -> Iterator[Trial]:
    """Yield the trials `name` of `op` on `type_`, with the seed and the samples of `settings`.

    Some terms are out of bounds on each axis, and the last elements have no terms.
    """
    rng = settings.create_rng(name)
    program = _build_program(op, type_)
    is_float_sum = op == "add" and type_ in FLOATS
    for description, generate_rows in (_ROWS | (_FLOAT_SUM_ROWS if is_float_sum else {})).items():
        rows = generate_rows(type_, max(settings.samples, 8), rng)
        row_count = ceil_div(len(rows), _COLUMN_COUNT) + 1
        elements = generate_random_values(type_, row_count * _COLUMN_COUNT, rng)
        elements[: len(rows)] = rows[:, 0]
        cells = np.repeat(np.arange(len(rows)), rows.shape[1] - 1)
        outside = [_COLUMN_COUNT, 4 * row_count, 0xFFFFFFFC]
        indices = np.concatenate([4 * (cells // _COLUMN_COUNT) + cells % _COLUMN_COUNT, outside])
        terms = np.concatenate([rows[:, 1:].ravel(), np.full(len(outside), 7, rows.dtype)])
        order = rng.permutation(len(terms))
        inputs = {
            "indices": indices[order].astype(np.uint32),
            "terms": terms[order],
            "elements": elements.reshape(row_count, _COLUMN_COUNT),
        }
        workgroups = ceil_div(len(terms), _WORKGROUP_SIZE * _TERMS_PER_INVOCATION)
        yield Trial(f"{name}: {description}.", program, workgroups, inputs)

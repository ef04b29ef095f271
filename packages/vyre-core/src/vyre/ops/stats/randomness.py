"""Uniformity of byte values: chi-square and entropy, of all the data or of a sliding window."""

import math
from typing import Any

import vyre
from vyre import In, Out, f32, f64, u32
from vyre.ops.kit.arguments import Data, Result, Scalar, Where, parse_bytes, parse_int, to_scalar
from vyre.ops.kit.mapping import Function, mapped
from vyre.ops.kit.messages import Message
from vyre.ops.kit.monoids import make_sum_monoid
from vyre.ops.kit.reduction import transform_reduce
from vyre.ops.kit.swar import extract_byte
from vyre.ops.kit.windows import load_across_chunks
from vyre.ops.stats.family import family
from vyre.ops.stats.histograms import BYTE_VALUES, count_byte_values
from vyre.plans import Array, Size, empty, let, pieces, plan
from vyre_spec import F32, F64, U32

_BITS_PER_NAT = 1 / math.log(2)
MAX_WINDOW_SIZE = 1 << 14
_FIXED_POINT_SCALE = 1 << 28
_WORKGROUP_SIZE = 32
_WINDOW_COUNT_MULTIPLE = 256
_WINDOWS_PER_ITERATION = 8


@family.op()
def chi_square(data: Data, *, backend: Where = None) -> Scalar:
    """Return Pearson's chi-square statistic of `data` against uniform bytes as f64; 0 if empty."""
    return to_scalar(
        _sum_histogram_terms(
            parse_bytes("data", data), _compute_chi_square_term, F64, backend=backend
        )
    )


@vyre.function
def _compute_chi_square_term(_: u32, count: u32, total: u32) -> f64:
    expected = f64(total) * (1 / BYTE_VALUES)
    return (f64(count) - expected) ** 2 / max(expected, 1 / BYTE_VALUES)


@family.op()
def entropy(data: Data, *, backend: Where = None) -> Scalar:
    """Return the Shannon entropy of `data`, from 0 to 8 bits per byte, as an f32 within 10^-5."""
    return to_scalar(
        _sum_histogram_terms(parse_bytes("data", data), _compute_entropy_term, F32, backend=backend)
    )


@vyre.function
def _compute_entropy_term(_: u32, count: u32, total: u32) -> f32:
    """Return `-p * log2(p)` for `p = count / total`."""
    probability = f32(count) / f32(total)
    return (
        f32(probability * vyre.log(probability) * -_BITS_PER_NAT) if 0 < count < total else f32(0)
    )


@plan
def _sum_histogram_terms(data: Array, compute_term: Function, result_type: Any) -> Array:
    """Return the sum of `compute_term(byte, count, len(data))` over the 256 byte values.

    `count` is how often `byte` occurs in `data`. The terms and the sum have `result_type`.
    """
    terms = mapped(
        compute_term, result_type, let(BYTE_VALUES), (count_byte_values(data),), (data.length,)
    )
    return transform_reduce(make_sum_monoid(result_type), terms.length, (terms,), [result_type])[0]


@family.op()
def sliding_entropy(data: Data, window: int, *, backend: Where = None) -> Result:
    """Return the `entropy` of every `window` consecutive bytes of `data`.

    `window` is at most 16,384.
    """
    window = parse_int("window", window, 1, MAX_WINDOW_SIZE)
    return _sliding_entropy(parse_bytes("data", data), window, backend=backend)


@plan
def _sliding_entropy(data: Array, window: Size) -> Array:
    term_table = mapped(_compute_fixed_point_term, U32, window + 1, given=(window,))
    out = empty(F32, data.length + 1 - window)
    windows_per_invocation = let(window.div_ceil(_WINDOW_COUNT_MULTIPLE) * _WINDOW_COUNT_MULTIPLE)
    for chunk in pieces(out.length, [out], multiple=MAX_WINDOW_SIZE):
        data_chunks = chunk.of(data), chunk.next.of(data)
        _slide_windows[chunk.count.div_ceil(windows_per_invocation)](
            *data_chunks, term_table, chunk.of(out), window, windows_per_invocation
        )
    return out


@vyre.function
def _compute_fixed_point_term(count: u32, window: u32) -> f32:
    """Return the entropy term of `count` among `window` bytes.

    It is in fixed point, so that updates to a sum are exact.
    """
    return _compute_entropy_term(count, count, window) * _FIXED_POINT_SCALE


@vyre.kernel(workgroup_size=_WORKGROUP_SIZE, bounds="zero")
def _slide_windows(
    data: In[bytes],
    next_chunk: In[bytes],
    term_table: In[u32],
    out: Out[f32],
    window: u32,
    windows_per_invocation: u32,
) -> None:
    """Store in `out` the entropies of `windows_per_invocation` consecutive windows per invocation.

    A window is `window` bytes of `data`, which continues in `next_chunk`. `term_table` has the
    entropy term of each count. Each invocation keeps a histogram of 16-bit counts in its own column
    of shared memory.
    """
    histograms = vyre.shared(u32, BYTE_VALUES // 2 * _WORKGROUP_SIZE)
    first = u32(vyre.invocation_id()) * windows_per_invocation
    if first >= len(out):
        return

    def update_count(byte: u32, delta: u32) -> u32:
        word_index = byte // 2 * _WORKGROUP_SIZE + vyre.local_id()
        shift = byte % 2 * 16
        count = (histograms[word_index] >> shift) & 0xFFFF
        histograms[word_index] += delta << shift
        return term_table[count + delta] - term_table[count]  # type: ignore[no-any-return]

    text = Message(data, next_chunk, u32(0), u32(len(data)) + len(next_chunk))
    total = u32(0)
    for k in range(window - 1):
        total += update_count(load_across_chunks(data, next_chunk, first + k), 1)
    for offset in range(
        first, min(first + windows_per_invocation, len(out)), _WINDOWS_PER_ITERATION
    ):
        entering = text.load_words(offset + window - 1, _WINDOWS_PER_ITERATION // 4)
        leaving = text.load_words(offset, _WINDOWS_PER_ITERATION // 4)
        entropies: tuple[Any, ...] = ()
        for k in vyre.unroll(range(_WINDOWS_PER_ITERATION)):
            total += update_count(extract_byte(entering[k // 4], k % 4), 1)
            entropies = (*entropies, f32(total) * (1 / _FIXED_POINT_SCALE))
            total += update_count(extract_byte(leaving[k // 4], k % 4), ~u32(0))
        vyre.store_run(out, offset // _WINDOWS_PER_ITERATION, entropies)

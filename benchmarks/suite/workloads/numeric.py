"""Workloads for the ops on arrays and graphs."""

from functools import partial
from math import isqrt

import numpy as np

from suite.benchmark import Repeated, Workload
from suite.internals import DTYPES
from suite.registry import register_workload, split_into_periods
from vyre_conform.oracles.graphs import to_csr
from vyre_conform.suites.ops import get_oracle
from vyre_spec import BF16, BYTES, F16, F32, F64, I32, I64, U32, U64

NUMERIC = {"distributions": ("uniform", "skewed")}
TEXTUAL = {"distributions": ("text", "uniform", "skewed")}
_SEGMENT_LENGTH = 1000


def register_typed_workload(patterns, *types, suffix="", **options):
    """Return a decorator that registers `make_workload(type_, op, data, size)` for each of `types`.

    `patterns` selects the ops, and `options` go to `register_workload`. The variant is the type's
    name and `suffix`. Only the first type gets every distribution.
    """

    def register_for_types(make_workload):
        for type_ in types:
            distributions = (TEXTUAL if type_ is BYTES else NUMERIC)["distributions"]
            type_options = {
                "distributions": distributions if type_ is types[0] else distributions[:1]
            } | options
            register_workload(patterns, f"{type_}{suffix}", **type_options)(
                partial(make_workload, type_)
            )
        return make_workload

    return register_for_types


def draw_array(type_, data, size):
    return data.draw_numbers(DTYPES[type_], size // DTYPES[type_].itemsize)


@register_typed_workload(
    "primitive.math.add primitive.math.div primitive.compare.lt", F32, F64, F16, BF16, I64
)
@register_typed_workload("primitive.float.*", F32)
@register_typed_workload("primitive.bitwise.* primitive.math.* primitive.compare.*", I32)
def _make_operands(type_, op, data, size):
    dtypes = [operand.dtype for operand in get_oracle(op.id).arguments(1, types=[type_])]
    length, repeat_count = split_into_periods(size // DTYPES[type_].itemsize, 30_011)
    columns = [data.draw_numbers(dtype, length) for dtype in dtypes]
    if op.id.endswith(("sqrt", "log")):
        columns = map(abs, columns)
    if op.id.endswith("lcm"):  # baselines differ when the result overflows
        columns = [column >> 17 for column in columns]
    return Workload(
        tuple(Repeated(x % 32 if x.dtype == DTYPES[U32] else x) for x in columns), repeat_count
    )


_REDUCTIONS = "reduce.m* reduce.a* reduce.count_nonzero"


@register_typed_workload("reduce.max reduce.argmax", F32)
@register_typed_workload("reduce.sum", I32, F32, F64, F16, BYTES)
@register_typed_workload(_REDUCTIONS, I32)
def _make_reduction_input(type_, _, data, size):
    return Workload((draw_array(type_, data, size), None))


@register_typed_workload("reduce.sum reduce.argmax", I32, suffix=" by segments")
def _make_segments(type_, _, data, size):
    a = draw_array(type_, data, size)
    return Workload((a, data.draw_offsets(len(a), min(_SEGMENT_LENGTH, len(a) // 8 + 1))))


@register_typed_workload("scan.scan reduce.fold", U32, suffix=" pairs")
def _make_affine_pairs(type_, op, data, size):
    _, combine, identity, last = get_oracle(op.id).arguments(1)
    return Workload(
        (
            (draw_array(type_, data, size // 2) | 1, draw_array(type_, data, size // 2)),
            combine,
            identity,
            last,
        )
    )


@register_typed_workload("scan.prefix_sum", I32, F32, I64)
def _make_prefix_sum_input(type_, _, data, size):
    """Return a workload that scans `size` bytes of `type_`, drawn from the generator `data`.

    Integers are -1, 0 or 1, so that their sums do not overflow.
    """
    a = draw_array(type_, data, size)
    return Workload((a if type_ is F32 else a % 3 - 1, False))


@register_typed_workload("scan.prefix_sum", BYTES)
def _make_wrapping_sum_input(type_, _, data, size):
    """Return a workload that scans `size` bytes from the generator `data`, with sums in `type_`.

    The default result type would make the result eight times as large as the input.
    """
    return Workload((draw_array(type_, data, size), False, type_.dtype))


@register_typed_workload("sort.sort", U32, U64)
@register_typed_workload("sort.argsort", U32)
@register_typed_workload("stats.mean stats.variance stats.std_dev", F32)
def _make_single_array(type_, op, data, size):
    return Workload((draw_array(type_, data, size), *[0] * op.id.endswith(("variance", "std_dev"))))


@register_typed_workload("sort.sort", U32, suffix=" below 1,000", distributions=("uniform",))
def _make_small_keys(type_, _, data, size):
    return Workload((draw_array(type_, data, size) % 1000,))


@register_typed_workload("sort.sort_by_key", U32)
def _make_key_value_pairs(type_, _, data, size):
    return Workload((draw_array(type_, data, size // 2), draw_array(I32, data, size // 2)))


@register_typed_workload("stats.histogram", F32)
def _make_histogram_input(type_, _, data, size):
    return Workload((draw_array(type_, data, size), 100, (-10, 10)))


@register_typed_workload("data_movement.broadcast", I32)
def _make_broadcast_input(type_, _, data, size):
    row = draw_array(type_, data, 4 * isqrt(size // 4))
    return Workload((row, (len(row), len(row))))


@register_typed_workload("data_movement.transpose", I32, BYTES)
def _make_matrix(type_, _, data, size):
    a = draw_array(type_, data, size)
    rows = isqrt(len(a)) * 7 // 8
    return Workload((a[: len(a) - len(a) % rows].reshape(rows, -1),))


@register_typed_workload("data_movement.compact data_movement.partition", I32)
def _make_masked_array(type_, _, data, size):
    a = draw_array(type_, data, size)
    return Workload((a, data.draw_numbers(bool, len(a))))


@register_typed_workload(
    "data_movement.compact",
    I32,
    suffix=" by a mask of bytes",
    oracle=lambda a, mask: a[mask != 0],
    distributions=("uniform",),
)
def _make_byte_mask(type_, op, data, size):
    a, mask = _make_masked_array(type_, op, data, size).arguments
    return Workload((a, mask.view(np.uint8)))


@register_typed_workload("data_movement.gather data_movement.scatter", I32)
def _make_indexed_array(type_, op, data, size):
    a = draw_array(type_, data, size)
    return Workload(
        (a, data.draw_indices(len(a), len(a)), *[a[::-1].copy()] * op.id.endswith("scatter"))
    )


@register_workload("buffer.byte_count buffer.memchr", **TEXTUAL)
def _make_byte_search(_, data, size):
    """Return a workload that searches `size` bytes from the generator `data` for a zero byte.

    Only the last byte is zero, so that no baseline can stop early.
    """
    text = np.maximum(data.draw_bytes(size), 1)
    text[-1] = 0
    return Workload((text, 0))


@register_workload("buffer.memcmp", **TEXTUAL)
def _make_compared_buffers(_, data, size):
    a = data.draw_bytes(size)
    return Workload((a, np.append(a[:-1], a[-1:] ^ 1)))


@register_workload("buffer.memcpy buffer.memset", distributions=("uniform",))
def _make_buffer_write(op, data, size):
    a = data.draw_bytes(size)
    count = size // 2
    return Workload(
        (a, a[::-1].copy(), 3, 10, count) if op.id.endswith("cpy") else (a, 7, 3, count)
    )


@register_workload("stats.byte_histogram stats.chi_square stats.entropy", **TEXTUAL)
@register_workload("string.prefix_brace", times_gpu_baselines_from_host=True, **TEXTUAL)
def _make_bytes(_, data, size):
    return Workload((data.draw_bytes(size),))


@register_workload("stats.byte_histogram", "equal bytes", distributions=("uniform",))
def _make_equal_bytes(_, data, size):
    return Workload((np.full(size, 7, np.uint8),))


def _draw_graph(data, size):
    """Return a CSR graph of `size` bytes with eight edges per node, drawn from `data`.

    A skewed graph has hubs.
    """
    edges = size // 4
    nodes = edges // 8 + 1
    return to_csr(nodes, data.draw_indices(nodes, edges), data.rng.integers(nodes, size=edges))


@register_workload("graph.bfs graph.reachability", max_size=32 << 20, **NUMERIC)
def _make_graph_search(op, data, size):
    return Workload(
        (*_draw_graph(data, size), np.uint32([0] if op.id.endswith("bfs") else [0, 1, 2]))
    )


@register_workload("graph.bfs", "star", max_size=4_000_000, distributions=("uniform",))
def _make_star_graph(_, data, size):
    nodes = np.arange(size // 4)
    return Workload((*to_csr(len(nodes), np.zeros_like(nodes), nodes), np.uint32([0])))


@register_workload("graph.bfs", "chain", max_size=40_000, distributions=("uniform",))
def _make_chain_graph(_, data, size):
    nodes = np.arange(size // 4)
    return Workload((*to_csr(len(nodes), nodes[:-1], nodes[1:]), np.uint32([0])))


@register_workload("graph.connected_components", max_size=32 << 20, **NUMERIC)
def _make_graph(_, data, size):
    return Workload(_draw_graph(data, size))


@register_workload("graph.dfs compiler_primitives.dominator_tree", max_size=1 << 20, **NUMERIC)
def _make_rooted_graph(_, data, size):
    return Workload((*_draw_graph(data, size), 0))


@register_workload("compiler_primitives.visitor_walk", max_size=1 << 20, **NUMERIC)
def _make_tree(_, data, size):
    children = np.arange(1, size // 8 + 2)
    parents = children * data.rng.random(len(children)) ** (
        1 if data.distribution == "uniform" else 0.1
    )
    return Workload((*to_csr(len(children) + 1, parents.astype(np.int64), children), 0))


@register_workload("compiler_primitives.dataflow_fixpoint", max_size=32 << 20, **NUMERIC)
def _make_dataflow_problem(_, data, size):
    offsets, successors = _draw_graph(data, size)
    bits = (data.rng.random((2, len(offsets) - 1)) < 0.1) << data.rng.integers(
        32, size=len(offsets) - 1
    )
    return Workload((*bits.astype(np.uint32), offsets, successors))


@register_workload("compiler_primitives.typed_arena", max_size=32 << 20, **NUMERIC)
def _make_arena_requests(op, data, size):
    _, sizes, alignments = get_oracle(op.id).arguments(1)
    return Workload((data.draw_indices(len(sizes), size // 4), sizes, alignments))


@register_workload(
    "compiler_primitives.recursive_descent workgroup.*",
    max_size=32 << 20,
    distributions=("uniform",),
)
def _make_repeated_oracle_input(op, data, size):
    """Return the arguments that the oracle of `op` draws, with the first one repeated.

    `size` is the workload's size in bytes, and the generator `data` supplies the seed.
    """
    length, repeat_count = split_into_periods(size // 4, 30_011)
    first, *rest = get_oracle(op.id).arguments(length, seed=data.rng.integers(1 << 31))
    return Workload((Repeated(first), *rest), repeat_count)

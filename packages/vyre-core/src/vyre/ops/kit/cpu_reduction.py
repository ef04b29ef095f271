"""The CPU schedule of reductions: each workgroup streams through one contiguous chunk.

It reassociates, so it is only for monoids on which that cannot change a bit.
"""

from collections.abc import Sequence
from typing import Any

import vyre
from vyre import Const, In, Out, u32
from vyre.ops.kit.block import allocate_shared_states, reduce_serially
from vyre.ops.kit.cpu_chunks import LANE_COUNT, get_chunk_bounds
from vyre.ops.kit.custom_monoid import CustomMonoid
from vyre.ops.kit.mapping import Function, Operands
from vyre.ops.kit.states import combine_states, get_identity
from vyre.ops.kit.tiles import load_states
from vyre.plans import Array, Size, empty, get_schedule
from vyre_spec import Monoid
from vyre_spec.types import FLOATS


def uses_cpu_schedule(monoid: Monoid) -> bool:
    """Return whether the plan is for a CPU, and `monoid` is known to be exactly associative."""
    return get_schedule() == "cpu" and is_exactly_associative(monoid)


def is_exactly_associative(monoid: Monoid) -> bool:
    """Return whether every grouping of operands is known to give `monoid` the same bits."""
    has_floats = any(type_ in FLOATS for type_ in monoid.types)
    is_exact = monoid.name in ("min", "max") or not has_floats
    return is_exact and not isinstance(monoid, CustomMonoid)


def reduce_chunks(
    monoid: Monoid,
    count: Size,
    chunk_length: Size | int,
    chunk_count: Size | int,
    inputs: tuple[Array, ...],
    result_types: Sequence[Any],
    lift: tuple[Function, Operands],
    output_op: tuple[Function, Operands],
) -> tuple[Array, ...]:
    """Reduce the first `chunk_count` chunks of `chunk_length` of `count` elements of `inputs`.

    `monoid`, `lift` and `output_op` are as in `transform_reduce`, each function with its extra
    arguments. The result has an array of `chunk_count` elements for each of `result_types`.
    """
    outputs = tuple(empty(element, chunk_count) for element in result_types)
    # Lanes take the elements in turn, which reorders them.
    kernel = _reduce_chunk_in_lanes if monoid.commutes else _reduce_chunk_in_order
    launch = kernel[chunk_count * (LANE_COUNT if monoid.commutes else 1)]
    launch(monoid, *lift, *output_op, inputs, outputs, count, chunk_length)
    return outputs


def _reduce_chunk(
    monoid: Const[Monoid],
    lift: Function,
    lift_args: tuple[In, ...],
    output_op: Function,
    output_args: tuple[In, ...],
    inputs: tuple[In, ...],
    outputs: tuple[Out, ...],
    count: u32,
    chunk_length: u32,
) -> None:
    lane_count = vyre.workgroup_size()
    start, stop = get_chunk_bounds(count, chunk_length)
    length = stop - start
    first = start + vyre.local_id()

    def load_state(index: u32) -> Any:
        return load_states(monoid, lift, inputs, lift_args, u32(0), index, 1)[0][2]

    total = get_identity(monoid)
    for step in range(length // lane_count):
        total = combine_states(monoid, total, load_state(first + u32(step) * lane_count))
    if lane_count > 1:
        if vyre.local_id() < length % lane_count:
            total = combine_states(monoid, total, load_state(first + length - length % lane_count))
        total = reduce_serially(monoid, allocate_shared_states(monoid, lane_count), total)
    if vyre.local_id() == 0:
        for out, value in zip(outputs, output_op(total, *output_args), strict=True):
            out[vyre.workgroup_id()] = out.dtype(value)


_reduce_chunk_in_lanes = vyre.kernel(workgroup_size=LANE_COUNT, bounds="zero")(_reduce_chunk)
_reduce_chunk_in_order = vyre.kernel(workgroup_size=1, bounds="zero")(_reduce_chunk)

"""Stream compaction and stable partition: a scan of the mask gives each element's output index."""

from typing import Any

import numpy as np

import vyre
from vyre import In, u32
from vyre.array import DTYPES, DeviceArray
from vyre.ops.data_movement.family import family
from vyre.ops.kit.arguments import (
    ArrayLike,
    Result,
    Scalar,
    Where,
    check_same_length,
    to_scalar,
    vector,
)
from vyre.ops.kit.mapping import INVALID_INDEX
from vyre.ops.kit.monoids import make_sum_monoid
from vyre.ops.kit.reduction import transform_reduce
from vyre.ops.kit.scanning import scan_and_scatter
from vyre.ops.kit.states import State
from vyre.plans import Array, empty, plan, read, shorten
from vyre_spec import BYTES, U32


@family.op(make_sum_monoid(U32))
def compact(a: ArrayLike, mask: ArrayLike, *, backend: Where = None) -> Result:
    """Return the elements of `a` for which `mask` is nonzero, in order.

    This synchronizes with the device, to read the length of the result.
    """
    a = vector("a", a)
    return _compact(a, _parse_mask(a, mask), backend=backend)


@plan
def _compact(a: Array, mask: Array) -> Array:
    out = empty(a.element, a.length)
    kept_count = scan_and_scatter(
        (out,),
        make_sum_monoid(U32),
        a.length,
        (mask, a),
        lift=_is_kept,
        output_op=_emit_compacted,
        dense=True,
    )
    return shorten(out, read(kept_count))


@vyre.function
def _is_kept(_: u32, keep: Any, *rest: Any) -> State:
    return (bool(keep),)


@vyre.function
def _emit_compacted(_: u32, exclusive: State, inclusive: State, keep: Any, x: Any) -> Any:
    return vyre.select(keep, exclusive[0], INVALID_INDEX), x


@family.op()
def partition(a: ArrayLike, mask: ArrayLike, *, backend: Where = None) -> tuple[Result, Scalar]:
    """Return `a` stably partitioned, with nonzero `mask` first, and the count of those elements."""
    a = vector("a", a)
    out, count = _partition(a, _parse_mask(a, mask), backend=backend)
    return out, to_scalar(count)


@plan
def _partition(a: Array, mask: Array) -> tuple[Array, Array]:
    out = empty(a.element, a.length)
    (count,) = transform_reduce(make_sum_monoid(U32), a.length, (mask,), [U32], lift=_is_kept)
    scan_and_scatter(
        (out,),
        make_sum_monoid(U32),
        a.length,
        (mask, a),
        lift=_is_kept,
        output_op=_emit_partitioned,
        dense=True,
        extra_args=(count,),
    )
    return out, count


@vyre.function
def _emit_partitioned(
    i: u32, exclusive: State, inclusive: State, keep: Any, x: Any, count: In[u32]
) -> Any:
    return vyre.select(keep, exclusive[0], count[0] + i - exclusive[0]), x


def _parse_mask(a: Result, value: Any) -> Result:
    """Return `value` as a mask for `a`. Bools are viewed as bytes, which have vector loads."""
    mask = vector("mask", value)
    check_same_length(a=a, mask=mask)
    if mask.dtype != bool or mask.nbytes != mask.size:
        return mask
    if isinstance(mask, np.ndarray):
        return mask.view(np.uint8)
    return DeviceArray(mask.context, mask.allocation, DTYPES[BYTES], mask.shape, mask.offset)

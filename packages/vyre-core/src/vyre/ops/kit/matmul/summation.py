"""The order in which a matrix product adds the products of each element.

The inner axis is cut into *blocks* of `BLOCK_LENGTH`. The sum of a block is a chain of fused
multiply-adds from +0. Each `GROUP_LENGTH` consecutive sums are then added from left to right,
starting from +0, and so are those results, until one is left. There is always one such level.

No level gives -0, so the sign of a block's zero never shows. Hence a kernel may pad the inner axis
of both operands with +0, and may apply a level to a single sum.
"""

from typing import Any

import numpy as np

import vyre
from vyre import In, Out, u32

BLOCK_LENGTH = 256
GROUP_LENGTH = 64
"""A kernel that sums one group stays within Mesa's cap on loop iterations."""
ACCUMULATOR_TYPES: dict[Any, Any] = {
    **{type_: type_ for type_ in (vyre.f32, vyre.f64)},
    **dict.fromkeys((vyre.f16, vyre.bf16), vyre.f32),
    **dict.fromkeys((vyre.u8, vyre.i8, vyre.u16, vyre.i16, vyre.u32, vyre.i32), vyre.u32),
    **dict.fromkeys((vyre.u64, vyre.i64), vyre.u64),
}
"""The type in which products of each type are added. Integers wrap, so they need no sign."""


@vyre.function
def multiply_add(x: Any, y: Any, total: Any) -> Any:
    """Return `x * y + total`, rounded once."""
    if isinstance(total, np.floating):
        return vyre.fma(x, y, total)
    return x * y + total


@vyre.function
def add_outer_product(sums: Any, column: Any, row: Any) -> Any:
    """Return the tuple of rows `sums` plus the outer product of the tuples `column` and `row`."""
    return [
        [multiply_add(x, y, total) for y, total in zip(row, row_sums, strict=True)]
        for x, row_sums in zip(column, sums, strict=True)
    ]


@vyre.kernel(workgroup_size=(128, 1), bounds="zero")
def add_groups(sums: In, out: Out, sum_count: u32, element_count: u32) -> None:
    """Apply one level to `sums`, of the shape (`sum_count`, `element_count`), into `out`."""
    element = u32(vyre.invocation_id(0))
    group = u32(vyre.invocation_id(1))
    first = group * GROUP_LENGTH
    total = sums.dtype(0)
    for k in range(min(sum_count - first, GROUP_LENGTH)):
        total += sums[(first + u32(k)) * element_count + element]
    out[group * element_count + element] = out.dtype(total)

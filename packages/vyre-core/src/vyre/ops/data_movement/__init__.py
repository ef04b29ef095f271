"""Ops that rearrange elements. An index that is negative or too large is an error."""

from vyre.ops.data_movement.family import family
from vyre.ops.data_movement.indexing import broadcast, gather, scatter, scatter_add
from vyre.ops.data_movement.masks import compact, partition
from vyre.ops.data_movement.tiled_transpose import transpose

__all__ = [
    "broadcast",
    "compact",
    "family",
    "gather",
    "partition",
    "scatter",
    "scatter_add",
    "transpose",
]

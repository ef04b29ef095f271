"""Plans, written as Python functions that launch kernels.

Such a function is traced once for each combination of types and constants, on symbolic arrays.
Its allocations and launches are recorded as a plan, whose sizes are evaluated on every run.
"""

from vyre.plans.function import Result, plan
from vyre.plans.steps import (
    Piece,
    bit_length,
    empty,
    let,
    pieces,
    read,
    repeat,
    shorten,
    unless,
    until,
    when,
    zeros,
)
from vyre.plans.trace import Array, Size, get_schedule, uses_cuda_schedule

__all__ = [
    "Array",
    "Piece",
    "Result",
    "Size",
    "bit_length",
    "empty",
    "get_schedule",
    "let",
    "pieces",
    "plan",
    "read",
    "repeat",
    "shorten",
    "unless",
    "until",
    "uses_cuda_schedule",
    "when",
    "zeros",
]

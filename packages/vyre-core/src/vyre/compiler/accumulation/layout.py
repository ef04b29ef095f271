"""The layout of an accumulator's scratch memory, on which the host and the kernels agree.

Each element of an accumulated buffer has a *cell*: a few integer *limbs* and a *state* word. The
scratch memory is an array of words as wide as the target's atomics, and is zero between launches:

    header | states | limbs[limb][replica][cell] | tile flags | tile list

A launch with many invocations for each cell spreads its workgroups over *replicas* of the limbs.
The tile list names each *tile* of consecutive cells that has a term, so finishing visits no other.
A launch with at least one invocation for each cell leaves it empty, and finishing visits all tiles.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

from vyre.compiler.passes.arithmetic import ceil_div
from vyre_spec import F32, F64, U32, U64, Type
from vyre_spec.statements import AccumulateOp
from vyre_spec.types import FORMATS

TILE_SIZE = 128
HEADER_WORDS = 128
TILE_COUNT_WORD = 0
"""The index of the header word that holds the length of the tile list."""
MISSING_LIMBS_WORD = 1
"""The index of the header word that holds the states of the terms that fell outside the window."""

_LIMB_GROUP_COUNT = 27
LIMB_GROUP_MASK = (1 << _LIMB_GROUP_COUNT) - 1
"""The bits of a state that each say that a group of consecutive limbs may be nonzero."""

_DIGIT_BITS = {(F32, 64): 32, (F64, 64): 48, (F32, 32): 24, (F64, 32): 24}
"""By float type and limb width. The rest of a limb absorbs carries."""
_ORDINARY_EXPONENTS = {F32: (-64, 30), F64: (-112, 45)}
"""The range of exponents that the bits of the terms in most data have."""
_TERM_COUNT_BITS = 64


class StateFlag(IntEnum):
    """The other bits of a state. A NaN counts as both infinities."""

    POSITIVE_ZERO = 1 << _LIMB_GROUP_COUNT
    NEGATIVE_ZERO = POSITIVE_ZERO << 1
    POSITIVE_INFINITY = POSITIVE_ZERO << 2
    NEGATIVE_INFINITY = POSITIVE_ZERO << 3
    OUTSIDE_WINDOW = POSITIVE_ZERO << 4


@dataclass(frozen=True)
class AccumulatorFormat:
    """How limbs of `limb_bits` bits represent the result of `op` over values of `type`."""

    op: AccumulateOp
    type: Type
    limb_bits: int

    @property
    def limb_type(self) -> Type:
        return U64 if self.limb_bits == 64 else U32

    @property
    def is_float_sum(self) -> bool:
        return self.op == "add" and self.type in FORMATS

    @property
    def needs_first_pass(self) -> bool:
        """Whether the high limb of an extremum must be final before the low limb can be found."""
        return self.op != "add" and self.limb_count > 1

    @cached_property
    def limb_count(self) -> int:
        """The number of limbs with which no result overflows."""
        if not self.is_float_sum:
            return ceil_div(self.type.bits, self.limb_bits)
        sum_bits = FORMATS[self.type].bias + 1 - self.min_exponent + _TERM_COUNT_BITS
        return 1 + ceil_div(sum_bits - (self.limb_bits - 1), self.digit_bits)

    @cached_property
    def limbs_per_group(self) -> int:
        return ceil_div(self.limb_count, _LIMB_GROUP_COUNT)

    # A float sum is a fixed-point number: limb k has the weight 2**(min_exponent + k * digit_bits).

    @property
    def min_exponent(self) -> int:
        return 1 - FORMATS[self.type].bias - FORMATS[self.type].fraction_bits

    @property
    def digit_bits(self) -> int:
        return _DIGIT_BITS[self.type, self.limb_bits]

    @cached_property
    def digits_per_term(self) -> int:
        """The number of limbs that a term is added to. Its last digit may be a wider one."""
        term_bits = FORMATS[self.type].fraction_bits + self.digit_bits
        return next(k + 1 for k in count() if term_bits - k * self.digit_bits < self.limb_bits - 1)

    @property
    def ordinary_limbs(self) -> range:
        """The limbs that most data needs."""
        if not self.is_float_sum:
            return range(self.limb_count)
        lowest, highest = (
            (exponent - self.min_exponent) // self.digit_bits
            for exponent in _ORDINARY_EXPONENTS[self.type]
        )
        return range(lowest, highest + 1)

    def widen_window(self, window: range, state: int) -> range:
        """Return the least range of limbs that has `window`, and the limb groups of `state`."""
        groups = state & LIMB_GROUP_MASK
        start = ((groups & -groups).bit_length() - 1) * self.limbs_per_group
        stop = min(groups.bit_length() * self.limbs_per_group, self.limb_count)
        return range(min(window.start, start), max(window.stop, stop))


class ScratchLayout[Count: Any](NamedTuple):
    """The parameters of one launch: Python integers on the host, and u32 values in a kernel.

    Only the *window* of `limb_count` limbs from `first_limb` has memory.
    """

    tile_count: Count
    replica_count: Count
    """A power of two."""
    first_limb: Count
    limb_count: Count
    uses_tile_list: Count
    is_first_pass: Count

    @property
    def cell_count(self) -> Any:
        return self.tile_count * TILE_SIZE

    @property
    def limb_offset(self) -> Any:
        return self.cell_count + HEADER_WORDS

    @property
    def tile_flag_offset(self) -> Any:
        return self.limb_offset + self.limb_count * self.replica_count * self.cell_count

    @property
    def tile_list_offset(self) -> Any:
        return self.tile_flag_offset + self.tile_count

    @property
    def word_count(self) -> Any:
        return self.tile_list_offset + self.tile_count


@dataclass(frozen=True)
class AccumulatedBuffer:
    """The buffer `name`, and the two buffers that the lowered program has in addition for it."""

    name: str
    format: AccumulatorFormat
    workgroup_invocations: int
    scratch_name: str
    layout_name: str
    """An inline uniform, which holds a `ScratchLayout`."""

"""Integer conversions that trap if the value does not fit the target type."""

from typing import Any

import numpy as np

import vyre
from vyre import u32
from vyre_spec import BYTES
from vyre_spec.limits import U32_MAX

_BYTE_MAX = 255


@vyre.function
def narrow_to_u32(value: Any, description: str, trap_value: u32) -> u32:
    """Return the integer `value` as a u32, or trap with `trap_value` if it is out of range.

    `description` names it in the trap's message.
    """
    if not isinstance(value, np.uint32) and not 0 <= value <= U32_MAX:
        vyre.trap(description + " is negative or exceeds 2^32 - 1", trap_value)
    return u32(value)


@vyre.function
def check_result_fits(value: Any, element: Any, index: u32, length: u32) -> None:
    """Trap if `element` is uint8 and the u32 `value`, result `index` of `length`, exceeds 255."""
    if element is BYTES and (value > _BYTE_MAX) & (index < length):
        vyre.trap(
            "the result at this index does not fit uint8; convert the array to uint32, "
            "or make combine wrap with & 255",
            index,
        )

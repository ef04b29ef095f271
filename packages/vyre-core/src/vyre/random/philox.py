"""Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (SC 2011)."""

from typing import Any

import vyre
from vyre import u32


@vyre.function
def philox4x32(counter: tuple[u32, u32, u32, u32], key: tuple[u32, u32]) -> Any:
    """Return the four u32 words for `counter` under `key`."""
    c0, c1, c2, c3 = counter
    k0, k1 = key
    for _ in vyre.unroll(range(10)):
        c0, c1, c2, c3 = (
            vyre.mul_hi(c2, 0xCD9E8D57) ^ c1 ^ k0,
            c2 * 0xCD9E8D57,
            vyre.mul_hi(c0, 0xD2511F53) ^ c3 ^ k1,
            c0 * 0xD2511F53,
        )
        k0 += 0x9E3779B9
        k1 += 0xBB67AE85
    return c0, c1, c2, c3

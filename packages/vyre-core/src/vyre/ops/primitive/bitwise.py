"""Operations on the bits of integers."""

from typing import Any

import vyre
from vyre import u8, u16, u32, u64
from vyre.ops.kit import words
from vyre.ops.kit.family import Family
from vyre.ops.kit.scalars import T
from vyre_spec import laws
from vyre_spec.laws import COUNT, Apply
from vyre_spec.types import INTEGERS

family = Family("primitive.bitwise")

and_ = family.register_operator("and_", "bit_and")
or_ = family.register_operator("or_", "bit_or")
xor = family.register_operator("xor", "bit_xor")
not_ = family.register_operator("not_", "bit_not")
shl = family.register_operator("shl")
shr = family.register_operator("shr")
popcount = family.register_operator("popcount")
clz = family.register_operator("clz")
ctz = family.register_operator("ctz")
reverse_bits = family.register_operator("reverse_bits")

_UNSIGNED_TYPES = {8: u8, 16: u16, 32: u32, 64: u64}


@vyre.function
def _get_bit_width(a: Any) -> u32:
    return a.dtype.type.bits  # type: ignore[no-any-return]


@vyre.function
def _to_unsigned(a: Any) -> Any:
    return _UNSIGNED_TYPES[a.dtype.type.bits](a)


@family.scalar(INTEGERS, modular_count=True)
def rotl(a: T, count: u32) -> T:
    """Rotate `a` left by `count` modulo its bit width."""
    return a.dtype(words.rotl(_to_unsigned(a), count % _get_bit_width(a)))


def _make_inverse_of_rotl_law(op: str, types: Any) -> laws.Law:
    return laws.law(
        op, "inverse of rotl", types, (Apply(op, Apply(rotl.id, "a", COUNT), COUNT), "a")
    )


@family.scalar(INTEGERS, _make_inverse_of_rotl_law, modular_count=True)
def rotr(a: T, count: u32) -> T:
    """Rotate `a` right by `count` modulo its bit width."""
    return rotl(a, -count)


@family.scalar(INTEGERS)
def extract_bits(a: T, offset: u32, count: u32) -> T:
    """Return `count` bits of `a` starting at bit `offset`, sign-extended if `a` is signed.

    The field is clipped at the most significant bit. An empty field gives 0.
    """
    count = min(count, _get_bit_width(a) - min(offset, _get_bit_width(a)))
    field = shr(shl(a, _get_bit_width(a) - offset - count), _get_bit_width(a) - count)
    return vyre.select(count == 0, 0, field)


@family.scalar(INTEGERS)
def insert_bits(a: T, bits: T, offset: u32, count: u32) -> T:
    """Return `a` with `count` bits starting at bit `offset` replaced by the low bits of `bits`."""
    word = _to_unsigned(a)  # an i32 that is shifted by a u32 would become an i64
    mask = (~(~word.dtype(0) << count)) << offset
    return a.dtype((word & ~mask) | ((_to_unsigned(bits) << offset) & mask))


@family.scalar(INTEGERS, laws.involution)
def byte_swap(a: T) -> T:
    """Return `a` with its bytes in reverse order."""
    if a.dtype.type.bits < 32:
        return rotl(a, 8)
    halves = [words.swap_bytes(half) for half in words.narrow_words([_to_unsigned(a)])]
    return a.dtype(words.widen_words(halves[::-1], _to_unsigned(a).dtype)[0])

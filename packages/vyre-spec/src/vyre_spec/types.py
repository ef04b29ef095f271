"""Value types, and the element types that only buffers have."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Annotated, Literal

from pydantic import Field

from vyre_spec.limits import MAX_TENSOR_RANK, U32_MAX
from vyre_spec.node import BY_FORM, COMPOUND, SIMPLE, Node


class Type(StrEnum):
    """A scalar, vector or byte type."""

    size_bytes: int
    dtype: str
    """NumPy's name for one lane on the host."""
    bits: int
    lanes: int
    stride: int
    """The bytes that one element takes in a buffer."""

    BOOL = "bool", 4, "bool"
    U32 = "u32", 4, "uint32"
    I32 = "i32", 4, "int32"
    U64 = "u64", 8, "uint64"
    I64 = "i64", 8, "int64"
    F16 = "f16", 2, "float16"
    BF16 = "bf16", 2, "bfloat16"
    F32 = "f32", 4, "float32"
    F64 = "f64", 8, "float64"
    VEC2U32 = "vec2u32", 8, "uint32"
    VEC4U32 = "vec4u32", 16, "uint32"
    BYTES = "bytes", 0, "uint8"
    U8 = "u8", 1, "uint8"
    I8 = "i8", 1, "int8"
    U16 = "u16", 2, "uint16"
    I16 = "i16", 2, "int16"

    def __new__(cls, name: str, size_bytes: int = 0, dtype: str = "") -> "Type":
        member = str.__new__(cls, name)
        member._value_ = name
        member.size_bytes = size_bytes
        member.dtype = dtype
        member.bits = 8 * size_bytes
        member.lanes = size_bytes // 4 if name.startswith("vec") else 1
        member.stride = size_bytes or 1
        return member

    def __repr__(self) -> str:
        return self.value


BOOL, U32, I32, U64, I64, F16, BF16, F32, F64, VEC2U32, VEC4U32, BYTES, U8, I8, U16, I16 = Type

UNSIGNED = (U32, U64, U8, U16)
SIGNED = (I32, I64, I8, I16)
WORD_INTEGERS = (U32, I32, U64, I64)
"""The integers that fill one or two 32-bit words."""
SMALL_INTEGERS = (U8, I8, U16, I16)
INTEGERS = (*WORD_INTEGERS, *SMALL_INTEGERS)
FLOATS = (F32, F16, BF16, F64)
VECTORS = (VEC2U32, VEC4U32)
NUMBERS = (*INTEGERS, *FLOATS)
SCALARS = (*NUMBERS, BOOL)
ACCUMULABLE = (U64, I64, F32, F64)
"""The types that `accumulate` takes."""
VALUES = (*SCALARS, *VECTORS)
CORE_TYPES = (U32, BOOL)
"""Every backend supports these types, `bytes` buffers, and all that is not a `Feature`."""

UNSIGNED_OF = {U32: U32, I32: U32, U64: U64, I64: U64, U8: U8, I8: U8, U16: U16, I16: U16}
VECTOR_OF = {2: VEC2U32, 4: VEC4U32}


@cache
def get_integer_range(type_: Type) -> range:
    """Return the range of the integer type `type_`, or of one lane if it is a vector."""
    if type_ in SIGNED:
        return range(-(1 << (type_.bits - 1)), 1 << (type_.bits - 1))
    if type_ in UNSIGNED:
        return range(1 << type_.bits)
    return range({BOOL: 2, BYTES: 256}.get(type_, 1 << 32))


def get_promoted_type(type_: Type) -> Type:
    """Return the 32-bit integer with the signedness of a small integer `type_`, or else `type_`."""
    if type_ not in SMALL_INTEGERS:
        return type_
    return I32 if type_ in SIGNED else U32


@dataclass(frozen=True)
class FloatFormat:
    """An IEEE 754 binary format, and its notable bit patterns."""

    exponent_bits: int
    fraction_bits: int

    @property
    def bias(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @property
    def sign(self) -> int:
        return 1 << (self.exponent_bits + self.fraction_bits)

    @property
    def smallest_normal(self) -> int:
        return 1 << self.fraction_bits

    @property
    def one(self) -> int:
        return self.bias << self.fraction_bits

    @property
    def infinity(self) -> int:
        return self.sign - self.smallest_normal

    @property
    def nan(self) -> int:
        """The canonical quiet NaN."""
        return self.infinity | (self.smallest_normal >> 1)


FORMATS = {
    F16: FloatFormat(5, 10),
    BF16: FloatFormat(8, 7),
    F32: FloatFormat(8, 23),
    F64: FloatFormat(11, 52),
}


class _Compound(Node):
    @property
    def size_bytes(self) -> int:
        return 0


class Array(_Compound):
    """Records of `element_size` bytes, indexed by record and then by word."""

    kind: Literal["array"] = "array"
    element_size: Annotated[int, Field(strict=True, gt=0, le=U32_MAX, multiple_of=4)]

    def __str__(self) -> str:
        return f"array<{self.element_size}>"


class Tensor(_Compound):
    """Scalars in row-major order, with `rank` axes whose lengths are set at run time."""

    kind: Literal["tensor"] = "tensor"
    element: Type
    rank: Annotated[int, Field(strict=True, ge=1, le=MAX_TENSOR_RANK)]

    def __str__(self) -> str:
        return f"tensor<{self.element}, {self.rank}>"


Element = Annotated[
    Annotated[Type, SIMPLE] | Annotated[Array | Tensor, Field(discriminator="kind"), COMPOUND],
    BY_FORM,
]


def get_stored_type(element: Element) -> Type:
    """Return the type of the smallest addressable unit in a buffer of `element`."""
    if isinstance(element, Type):
        return element
    return element.element if isinstance(element, Tensor) else U32


def get_value_type(element: Element) -> Type:
    """Return the type that is loaded from and stored to a buffer of `element` without a view."""
    stored = get_stored_type(element)
    return U32 if stored is BYTES else stored


def get_axis_count(element: Element) -> int:
    """Return the number of indices that an access to a buffer of `element` takes."""
    if isinstance(element, Type):
        return 1
    return element.rank if isinstance(element, Tensor) else 2


def get_host_shape(element: Element, length: int) -> tuple[int, ...]:
    """Return the shape of the host array that holds `length` elements of type `element`."""
    if isinstance(element, Array):
        return length, element.element_size // 4
    lanes = get_stored_type(element).lanes
    return (length, lanes) if lanes > 1 else (length,)


def get_view_types(element: Element) -> tuple[Type, ...]:
    """Return the wider types through which a buffer of `element` can be loaded and stored."""
    if not isinstance(element, Type) or element not in (BYTES, *NUMBERS):
        return ()
    return tuple(view for view in (U32, *VECTORS) if view.stride > element.stride)

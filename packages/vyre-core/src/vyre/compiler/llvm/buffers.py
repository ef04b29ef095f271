"""The layout of buffers in memory, and the conversions between their elements and registers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from vyre.compiler.llvm.assembly import I32, FunctionBuilder, LlvmType, Register, make_constant
from vyre.compiler.llvm.gang import Gang, GangValue
from vyre.compiler.llvm.operations import ELEMENT_TYPES
from vyre.compiler.passes.buffer_usage import get_static_dimension
from vyre_spec import BOOL, BYTES, U32, Buffer, Type
from vyre_spec.types import VECTORS, get_axis_count, get_stored_type


def get_storage_bytes(type_: Type) -> int:
    """Return the size of `type_` in memory. A bool has one byte, as in NumPy."""
    return 1 if type_ is BOOL else type_.stride


def get_static_bytes(buffer: Buffer) -> int:
    """Return the size of `buffer`, which has a static count."""
    axes = range(get_axis_count(buffer.element))
    element_count = math.prod(get_static_dimension(buffer, axis) or 0 for axis in axes)
    return element_count * get_storage_bytes(get_stored_type(buffer.element))


@dataclass(frozen=True)
class BufferPointer:
    """`buffer` at `pointer`. Its axes have the u32 `dimensions`."""

    buffer: Buffer
    pointer: Register
    dimensions: Sequence[Register]
    is_streamed: bool = False
    """Whether the program only writes it, so that its stores may bypass the cache."""


def add_dimension_parameters(b: FunctionBuilder, buffer: Buffer) -> list[Register]:
    """Return the length of each axis of `buffer`: a constant, or else a new u32 parameter."""
    lengths = [get_static_dimension(buffer, axis) for axis in range(get_axis_count(buffer.element))]
    return [b.add_parameter(I32) if n is None else make_constant(I32, n) for n in lengths]


def get_storage_type(type_: Type) -> LlvmType:
    """Return the LLVM type with which a value of `type_` is loaded and stored."""
    component_bytes = get_storage_bytes(type_) // type_.lanes
    if component_bytes < 4:
        return LlvmType(f"i{8 * component_bytes}")
    return LlvmType(ELEMENT_TYPES[_get_component_type(type_)], type_.lanes)


def widen_component(gang: Gang, data: Register, type_: Type) -> GangValue:
    """Return the value in `gang` of `data`, one component of a load of `type_`."""
    if type_ is BOOL:
        return gang.from_result(BOOL, gang.builder.compare("icmp ne", data, 0))
    component_type = _get_component_type(type_)
    element = ELEMENT_TYPES[component_type]
    return GangValue(component_type, gang.builder.convert("zext", data, element))


def narrow_component(b: FunctionBuilder, value: Register, type_: Type) -> Register:
    """Return `value`, one component of a store of `type_`, in the form that memory holds."""
    opcode = "zext" if type_ is BOOL else "trunc"
    return b.convert(opcode, value, get_storage_type(type_).element)


def _get_component_type(type_: Type) -> Type:
    return U32 if type_ in (BYTES, *VECTORS) else type_

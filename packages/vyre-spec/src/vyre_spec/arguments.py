"""Validation of the arguments of `run`, which every backend can share.

Only the dtype and shape of an array are read, so this module does not need NumPy.
"""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from vyre_spec.errors import ArgumentError, format_value, suggest_fix
from vyre_spec.limits import U32_MAX
from vyre_spec.literals import decode, encode
from vyre_spec.program import Access, Buffer, Program
from vyre_spec.types import (
    BOOL,
    BYTES,
    FLOATS,
    Element,
    Tensor,
    Type,
    get_host_shape,
    get_stored_type,
)

Shape = tuple[int, ...]
Grid = tuple[int, int, int]
Inputs = Mapping[str, Any]
Sizes = Mapping[str, int | Sequence[int]]
Workgroups = int | Sequence[int]

_MAX_LIST_DEPTH = 16
_get_dtype_name = lru_cache(operator.attrgetter("name"))  # NumPy recomputes it each time
_STRUCT_KINDS = {"?": "bool"} | {
    code: kind
    for codes, kind in (("BHILQ", "uint"), ("bhilq", "int"), ("efd", "float"))
    for code in codes
}


class Argument(NamedTuple):
    """The initial contents of a buffer."""

    element: Element
    shape: Shape
    """The shape on the host, where vectors and records add an axis."""
    data: Any
    """`None` for zeros, `bytes` in the host's layout, or else an array of the right dtype."""


def bind(
    buffers: Iterable[Buffer], inputs: Inputs | None, sizes: Sizes | None
) -> dict[str, Argument]:
    """Return an `Argument` for each host-supplied one of `buffers`, from `inputs` and `sizes`."""
    host_buffers = {buffer.name: buffer for buffer in buffers if buffer.access.from_host}
    inputs = _check_buffer_names(inputs, "inputs", host_buffers)
    sizes = _check_buffer_names(sizes, "sizes", host_buffers)
    arguments = {}
    for name, buffer in host_buffers.items():
        writable = buffer.access is Access.READ_WRITE
        if name in sizes and not writable:
            cause = f"sizes names {buffer.access} buffer {name!r}"
            raise ArgumentError(cause, "pass its contents in inputs instead")
        zeros = _make_zero_argument(buffer, sizes[name]) if name in sizes else None
        argument = parse_argument(name, buffer.element, inputs[name]) if name in inputs else zeros
        if argument is None:
            fix = "pass it in inputs" + (", or its length in sizes" if writable else "")
            raise ArgumentError(f"{buffer.access} buffer {name!r} is missing", fix)
        if zeros and zeros.shape != argument.shape:
            cause = f"{name!r} has shape {argument.shape} in inputs and {zeros.shape} in sizes"
            raise ArgumentError(cause, "pass only one of them")
        if buffer.count not in (None, argument.shape[0]):
            cause = f"uniform buffer {name!r} has count {buffer.count}, not {argument.shape[0]}"
            raise ArgumentError(cause, f"pass exactly {buffer.count} elements")
        arguments[name] = argument
    return arguments


def grid(program: Program, workgroups: Workgroups) -> Grid:
    """Return `workgroups` as three counts, and check that the ids of `program` fit in u32."""
    counts = parse_dimensions(workgroups, "workgroups")
    if not 1 <= len(counts) <= 3:
        raise ArgumentError(f"workgroups has {len(counts)} axes", "pass one, two or three")
    x, y, z = (*counts, 1, 1)[:3]
    for axis, (count, size) in enumerate(zip((x, y, z), program.workgroup_size, strict=True)):
        if count > (max_count := min((U32_MAX + 1) // size, U32_MAX)):
            cause = f"the ids of {count} workgroups of {size} on axis {axis} do not fit in u32"
            raise ArgumentError(cause, f"use at most {max_count} on that axis")
    return x, y, z


def parse_argument(name: str, element: Element, value: Any) -> Argument:
    """Check `value` as the contents of the buffer `name`, whose element type is `element`."""
    stored = get_stored_type(element)
    if hasattr(value, "__array__") and not hasattr(getattr(value, "dtype", None), "kind"):
        value = value.__array__()
    reject_masked(name, value)
    if hasattr(value, "__array__"):
        dtype = _get_dtype_name(value.dtype)
        shape = tuple(value.shape)
    elif isinstance(value, int | float | list | tuple | range):
        dtype = stored.dtype
        (shape, value) = _pack_values(name, stored, value)
        if shape == (0,):
            shape = (
                (0,) * element.rank if isinstance(element, Tensor) else get_host_shape(element, 0)
            )
    else:
        value = _to_memoryview(name, stored, value)
        kind = _STRUCT_KINDS.get(value.format[-1], value.format)
        dtype = kind if kind == "bool" else f"{kind}{8 * value.itemsize}"
        shape = value.shape
    if dtype != stored.dtype:
        cause = f"buffer {name!r} holds {element} ({stored.dtype}), but its input is {dtype}"
        raise ArgumentError(cause, f"convert it first, as with .astype('{stored.dtype}')")
    return Argument(element, _check_shape(name, element, shape or (1,)), value)


def reject_masked(name: str, value: Any) -> None:
    """Raise if `value` is a masked array, or a list or tuple that holds one at any depth.

    `name` identifies `value` in the error message.
    """
    items: Sequence[Any] = (value,)
    for _ in range(_MAX_LIST_DEPTH + 1):
        item_types = set(map(type, items))
        if any(map(_is_masked_type, item_types)):
            cause = f"{name} is or contains a masked array, and its mask would be lost"
            raise ArgumentError(cause, "pass its .filled(value), its .compressed() or its .data")
        if not any(issubclass(item_type, list | tuple) for item_type in item_types):
            return
        # By id, so that a list that contains itself does not multiply at each level.
        lists = {id(item): item for item in items if isinstance(item, list | tuple)}
        items = list(chain.from_iterable(lists.values()))


@lru_cache
def _is_masked_type(value_type: type) -> bool:
    return hasattr(value_type, "mask") and hasattr(value_type, "filled")


def _check_buffer_names(
    value: Any, parameter_name: str, host_buffers: Mapping[str, Buffer]
) -> Mapping[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise ArgumentError(
            f"{parameter_name} is a {type(value).__name__}", "pass a dict by buffer name"
        )
    for name in value:
        if name not in host_buffers:
            fix = suggest_fix(str(name), host_buffers, f"use one of {list(host_buffers)}")
            raise ArgumentError(
                f"{parameter_name} names {name!r}, which is not a host-supplied buffer", fix
            )
    return value


def parse_dimensions(value: Any, parameter_name: str) -> Shape:
    """Return `value`, one or more non-negative integers, as a tuple.

    `parameter_name` identifies it in the error message.
    """
    items = (
        value if isinstance(value, Iterable) and getattr(value, "shape", None) != () else [value]
    )
    try:
        numbers = tuple(-1 if isinstance(item, bool) else operator.index(item) for item in items)
    except TypeError:
        numbers = (-1,)
    if min(numbers, default=0) < 0:
        raise ArgumentError(f"{parameter_name} is {value!r:.60}", "use non-negative integers")
    return numbers


def _make_zero_argument(buffer: Buffer, size: Any) -> Argument:
    shape = parse_dimensions(size, f"the size of {buffer.name!r}")
    if len(shape) == 1:
        shape = get_host_shape(buffer.element, shape[0])
    return Argument(buffer.element, _check_shape(buffer.name, buffer.element, shape), None)


def _check_shape(name: str, element: Element, shape: Shape) -> Shape:
    if type(element) is Type and element.lanes == len(shape) == 1 and shape[0] <= U32_MAX:
        return shape  # fast path
    expected = (None,) * element.rank if isinstance(element, Tensor) else get_host_shape(element, 0)
    if len(shape) != len(expected) or (
        not isinstance(element, Tensor) and shape[1:] != expected[1:]
    ):
        axes = ", ".join(str(length or "n") for length in expected)
        cause = f"buffer {name!r} of {element} cannot have shape {shape}"
        raise ArgumentError(cause, f"give it shape ({axes}{',' * (len(expected) == 1)})")
    if math.prod(filter(None, shape)) // get_stored_type(element).lanes > U32_MAX:
        cause = f"buffer {name!r} of shape {shape} has more elements than a u32 can index"
        raise ArgumentError(cause, "split the input")
    return shape


def _to_memoryview(name: str, stored: Type, value: Any) -> memoryview:
    try:
        memory = memoryview(value)
    except TypeError:
        fix = "encode the text first" if isinstance(value, str) else "pass an array, list or bytes"
        raise ArgumentError(f"the input for {name!r} is a {type(value).__name__}", fix) from None
    if stored is not BYTES:
        return memory
    return memory.cast("B") if memory.c_contiguous and memory.nbytes else memoryview(bytes(memory))


def _pack_values(name: str, stored: Type, value: Any) -> tuple[Shape, bytes]:
    """Return the shape and host bytes of `value`, a number or nested lists of numbers.

    The numbers are encoded as the type `stored`. `name` is the buffer's name, for error messages.
    """
    shape: Shape = ()
    items = [value]
    while items and all(isinstance(item, list | tuple | range) for item in items):
        if any(isinstance(item, range) and item[U32_MAX:] for item in items):
            raise ArgumentError(
                f"the range for {name!r} is too long: over {U32_MAX} elements", "split the input"
            )
        lengths = {len(item) for item in items}
        if len(lengths) > 1 or len(shape) > _MAX_LIST_DEPTH:
            raise ArgumentError(f"the lists for {name!r} are ragged", "make their lengths equal")
        shape = (*shape, lengths.pop())
        items = [inner for item in items for inner in item]
    size = 1 if stored is BOOL else stored.stride // stored.lanes
    try:
        return shape, b"".join(
            _encode_item(stored, item).to_bytes(size, "little") for item in items
        )
    except ValueError as error:
        fix = "change the value, or the buffer's type"
        raise ArgumentError(f"in the input for {name!r}, {error}", fix) from None


def _encode_item(stored: Type, item: Any) -> int:
    number = item.item() if getattr(item, "ndim", None) == 0 else item
    if not isinstance(number, int | float):
        raise ValueError(f"{item!r:.40} is not a number")
    bits = encode(stored, number)
    if stored in FLOATS and math.isinf(rounded := decode(stored, bits)) and rounded != number:
        raise ValueError(f"value {format_value(number)} overflows {stored}")
    return bits

"""Loads and stores of consecutive elements, through the widest views that the IR has.

The number of elements in a vector is a power of two, and together they fill whole u32 words.
"""

from collections.abc import Sequence

from vyre.compiler.passes.arithmetic import ceil_div
from vyre_spec import BOOL, U32, VEC2U32, Memory, Type, Value
from vyre_spec.types import SMALL_INTEGERS, UNSIGNED_OF, VECTOR_OF, get_stored_type


def load_vector(memory: Memory, vector_index: Value, length: int) -> list[Value]:
    """Return the `length` elements of `memory` that start at `vector_index * length`."""
    bits = _get_element_bits(memory)
    loaded = [view[index] for view, index in _get_view_indices(memory, vector_index, length)]
    words = [word for value in loaded for word in ([value] if value.type is U32 else value.lanes)]
    if bits == 64:
        elements = list(map(memory.code.vector, words[::2], words[1::2]))
    elif bits == 32:
        elements = words
    else:
        mask = (1 << bits) - 1
        elements = [(word >> shift) & mask for word in words for shift in range(0, 32, bits)]
    return [_convert_bits(element, memory.type) for element in elements]


def store_vector(memory: Memory, vector_index: Value, elements: Sequence[Value]) -> None:
    """Store `elements` in `memory` from `vector_index * len(elements)`. Bytes must be below 256."""
    bits = _get_element_bits(memory)
    if bits == 64:
        words = [word for element in elements for word in _convert_bits(element, VEC2U32).lanes]
    else:
        words = [memory.code.lit(0)] * (len(elements) * bits // 32)
        for element_index, element in enumerate(elements):
            word_index, shift = divmod(element_index * bits, 32)
            words[word_index] |= _convert_bits(element, U32) << shift
    accesses = _get_view_indices(memory, vector_index, len(elements))
    for access_index, (view, index) in enumerate(accesses):
        lanes = words[4 * access_index : 4 * access_index + 4]
        view[index] = lanes[0] if view.type is U32 else memory.code.vector(*lanes)


def _get_element_bits(memory: Memory) -> int:
    return 8 * get_stored_type(memory.buffer.element).stride


def _get_view_indices(
    memory: Memory, vector_index: Value, length: int
) -> list[tuple[Memory, Value]]:
    """Return the view of `memory` and the index for each access to vector `vector_index`.

    A vector has `length` elements.
    """
    word_count = length * _get_element_bits(memory) // 32
    view = memory.view(VECTOR_OF.get(min(word_count, 4), U32))
    access_count = ceil_div(word_count, 4)
    return [(view, vector_index * access_count + offset) for offset in range(access_count)]


def _convert_bits(value: Value, type_: Type) -> Value:
    """Return `value` bitcast to `type_`, or cast if either type is bool or a small integer.

    Vectors of bools and of 16-bit floats are not valid IR, so only a pass may request them.
    """
    if value.type is type_:
        return value
    if value.type in SMALL_INTEGERS:
        return value.bitcast(UNSIGNED_OF[value.type]).cast(type_)
    if value.type is BOOL or type_ in (BOOL, *SMALL_INTEGERS):
        return value.code.emit_conversion("cast", value, type_)
    return value.code.emit_conversion("bitcast", value, type_)

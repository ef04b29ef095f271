"""Conversion of buffer contents between NumPy arrays and the JSON of cases and replies."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vyre_conform.reference.values import Values, from_bits, to_bits
from vyre_spec import ArgumentError, Program
from vyre_spec.case import encode_contents
from vyre_spec.literals import to_canonical_literal
from vyre_spec.types import BYTES, FLOATS, Element, Tensor, get_host_shape, get_stored_type


def to_json(program: Program, arrays: Mapping[str, Values]) -> dict[str, Any]:
    """Encode `arrays` as JSON values by buffer name, using the element types of `program`."""
    return {
        buffer.name: _encode_array(buffer.element, arrays[buffer.name])
        for buffer in program.buffers
        if buffer.name in arrays
    }


def from_json(
    program: Program, contents: Mapping[str, Any], shapes: Mapping[str, Sequence[int]]
) -> dict[str, Values]:
    """Decode the JSON `contents` of the buffers of `program` into arrays.

    `shapes` gives the shapes of empty tensors, which nested lists cannot express.
    """
    elements = {buffer.name: buffer.element for buffer in program.buffers}
    arrays = {}
    for name, encoded in contents.items():
        if name not in elements:
            raise ArgumentError(f"the program has no buffer {name!r:.60}", "remove that key")
        try:
            arrays[name] = _decode_array(elements[name], encoded, shapes.get(name))
        except ValueError as error:
            cause = f"in the contents of {name!r}, {error}"
            raise ArgumentError(cause, f"write values of {elements[name]}") from None
    return arrays


def _encode_array(element: Element, array: Values) -> Any:
    stored = get_stored_type(element)
    if stored is BYTES:
        return array.tobytes().hex()
    if stored in FLOATS or array.itemsize == 8:
        array = np.frompyfunc(lambda bits: to_canonical_literal(stored, bits), 1, 1)(to_bits(array))
    return array.tolist()


def _decode_array(element: Element, contents: Any, shape: Sequence[int] | None) -> Values:
    patterns = encode_contents(element, contents)
    try:
        array = from_bits(get_stored_type(element), patterns)
    except ValueError:
        raise ValueError("the nested lists are ragged: their lengths or depths differ") from None
    if array.size:
        return array
    if not isinstance(element, Tensor):
        return array.reshape(get_host_shape(element, 0))
    if shape is not None and 0 in shape:
        return array.reshape(shape)
    return array.reshape(array.shape + (0,) * (element.rank - array.ndim))

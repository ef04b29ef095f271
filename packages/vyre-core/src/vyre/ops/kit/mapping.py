"""Elementwise transform and gather, in chunks if an array exceeds the binding limit.

Their callbacks take the index, an element of each array in `inputs`, and then the extra arguments
in `given`: numbers, and arrays that are bound without chunking.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import vyre
from vyre import In, InOut, Out, u32
from vyre.plans import Array, Size, empty, pieces
from vyre_spec import U32
from vyre_spec.limits import U32_MAX

Function = Callable[..., Any]
Operands = tuple[Array | Size | int, ...]

INVALID_INDEX = U32_MAX
"""An index that is out of bounds for every array."""


def mapped(
    function: Function, element: Any, count: Size, inputs: Operands = (), given: Operands = ()
) -> Array:
    """Return `count` values of `function(i, *elements, *given)`, cast to the type `element`.

    `elements` are element i of each array in `inputs`. A number in `inputs` is broadcast.
    """
    out = empty(element, count)
    for chunk in pieces(count, (out, *inputs)):
        launch = _transform_elements[chunk.count]
        launch(function, chunk.start, chunk.slice_arrays(inputs), given, chunk.of(out))
    return out


def picked(
    get_index: Function, source: Array, count: Size, inputs: Operands = (), given: Operands = ()
) -> Array:
    """Gather `count` elements of `source` at computed indices.

    `get_index(i, *elements, *given)` returns an index into `source`, and the default value to use
    if that is `INVALID_INDEX`. `elements` come from `inputs`, as in `mapped`.
    """
    out = empty(source.element, count)
    for chunk in pieces(count, (out, *inputs)):
        for window in pieces(source.length, [source], at_least_one=True):
            arrays = chunk.slice_arrays(inputs), given, chunk.of(out)
            launch = _gather_elements[chunk.count]
            launch(get_index, window.of(source), window.start, chunk.start, *arrays)
    return out


def make_filled_array(element: Any, count: Size, value: int) -> Array:
    """Return an array of type `element` that holds `count` copies of `value`."""
    return mapped(_make_constant_function(value), element, count)


def copy_array(a: Array) -> Array:
    return cast_array(a, a.element)


def cast_array(a: Array, element: Any) -> Array:
    return mapped(_copy_element, element, a.length, (a,))


def to_index_array(a: Array) -> Array:
    """Return the integer array `a` as u32, with each element converted by `to_index`."""
    return a if a.element is U32 else mapped(_element_to_index, U32, a.length, (a,))


@vyre.function
def to_index(x: Any) -> u32:
    """Return the integer `x` as a u32, or `INVALID_INDEX` if it does not fit."""
    return u32(x) if 0 <= x <= INVALID_INDEX else INVALID_INDEX


@vyre.function
def _element_to_index(_: u32, x: Any) -> u32:
    return to_index(x)


@vyre.function
def _copy_element(_: u32, x: Any) -> Any:
    return x


@vyre.function
def set_flag(flag: InOut) -> None:
    """Set `flag[0]` to 1. It is tested first, since contended loads are much faster than stores."""
    if vyre.atomic_load(flag, 0) == 0:
        vyre.atomic_or(flag, 0, 1)


@cache
def _make_constant_function(value: int) -> Function:
    return vyre.function(lambda _: value)


@vyre.function
def load_elements(inputs: tuple[Any, ...], index: u32) -> Any:
    """Return element `index` of each array in `inputs`. Scalars are returned unchanged."""
    return [operand[index] if operand.ndim else operand for operand in inputs]


@vyre.kernel(bounds="zero")
def _transform_elements(
    function: Function,
    chunk_start: u32,
    inputs: tuple[In, ...],
    extra_args: tuple[In, ...],
    out: Out,
) -> None:
    i = u32(vyre.invocation_id())
    out[i] = out.dtype(function(chunk_start + i, *load_elements(inputs, i), *extra_args))


@vyre.kernel(bounds="zero")
def _gather_elements(
    get_index: Function,
    window: In,
    window_start: u32,
    chunk_start: u32,
    inputs: tuple[In, ...],
    extra_args: tuple[In, ...],
    out: Out,
) -> None:
    i = u32(vyre.invocation_id())
    index, default = get_index(chunk_start + i, *load_elements(inputs, i), *extra_args)
    is_in_window = index - window_start < len(window)
    if is_in_window | (window_start == 0):
        out[i] = vyre.select(is_in_window, window[index - window_start], out.dtype(default))

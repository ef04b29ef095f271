"""The steps that a plan's function can record, other than launches.

Python traces the body of each of these loops once, and the plan runs it once for each iteration.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from vyre.annotations import resolve_element_type
from vyre.plans.trace import Array, Block, Size, get_trace
from vyre_spec import ArgumentError, plans
from vyre_spec.plans import CHUNK_ALIGNMENT


def zeros(element: Any, length: Size | int) -> Array:
    """Allocate a zeroed array of `length` elements of type `element`."""
    trace = get_trace()
    type_ = resolve_element_type(element)
    if type_ is None:
        raise ArgumentError(f"{element!r} is not a type of vyre", "use one such as vyre.f32")
    trace.append_step(
        plans.Allocate(name=(name := trace.create_name("array")), element=type_, length=length)
    )
    return Array(name, type_)


def empty(element: Any, length: Size | int) -> Array:
    """Allocate `length` uninitialized `element`s. Write each before it is read or returned."""
    array = zeros(element, length)
    get_trace().overwritten.add(array.name)
    return array


def let(value: Size | int) -> Size:
    """Bind the size expression `value` to a variable, so that the plan evaluates it once."""
    trace = get_trace()
    trace.append_step(plans.Define(name=(name := trace.create_name("size")), value=value))
    return plans.Named(name=name)


def read(words: Array, index: Size | int = 0) -> Size:
    """Return the element at `index` of the u32 array `words`. This waits for the device."""
    trace = get_trace()
    trace.append_step(
        plans.Read(name=(name := trace.create_name("word")), buffer=words.name, index=index)
    )
    return plans.Named(name=name)


def shorten(array: Array, length: Size) -> Array:
    """Truncate `array` to `length` elements, and return it."""
    get_trace().append_step(plans.Shorten(buffer=array.name, length=length))
    return array


def bit_length(size: Size) -> Size:
    """Return the number of bits needed to represent `size`, which must fit a u32."""
    size = let(size)
    return let(sum(((size // (1 << bit)).min(1) for bit in range(1, 32)), start=size.min(1)))


def repeat(times: Size | int) -> Iterator[Size]:
    """Yield the counter of a loop of `times` iterations. Its arrays live for one iteration."""
    trace = get_trace()
    counter = trace.create_name("trip")
    trace.blocks.append(body := Block())
    yield plans.Named(name=counter)
    trace.blocks.pop()
    trace.append_step(
        plans.Repeat(counter=counter, times=times, body=tuple(body.steps), until=body.until)
    )


def until(done: Size) -> None:
    """End the enclosing `repeat` after an iteration with nonzero `done`; raise if there is none."""
    get_trace().blocks[-1].until = done


def when(size: Size) -> Iterator[Size]:
    """Run the body of the `for` once if `size` is nonzero, and otherwise skip it."""
    return repeat(size.min(1))


def unless(size: Size) -> Iterator[Size]:
    """Run the body of the `for` once if `size` is zero, and otherwise skip it."""
    return repeat(1 - size)


@dataclass(frozen=True)
class Piece:
    """A chunk of `count` elements from index `start`, small enough for one binding."""

    start: Size
    count: Size
    descriptor: plans.Piece

    def of(self, array: Array) -> Array:
        """Return this chunk of `array`."""
        return replace(array, piece=self.descriptor)

    def slice_arrays(self, items: Iterable[Any]) -> tuple[Any, ...]:
        """Return this chunk of each array among `items`, and the other items unchanged."""
        return tuple(
            self.of(item) if isinstance(item, Array) and item.ndim else item for item in items
        )

    @property
    def next(self) -> "Piece":
        """The next chunk. Use it only to slice arrays: `start` and `count` are unchanged."""
        return self._with_index(self.descriptor.index + 1)

    @property
    def previous(self) -> "Piece":
        """The previous chunk, as `next`. For the first chunk it is that chunk itself."""
        return self._with_index(self.descriptor.index - 1)

    def rescale(self, numerator: int, denominator: int) -> "Piece":
        """Return the matching chunk of an array with `numerator / denominator` times the length."""
        length = let(self.descriptor.length * numerator // denominator)
        descriptor = plans.Piece(index=self.descriptor.index, length=length)
        return Piece(
            self.start * numerator // denominator,
            (self.count * numerator).div_ceil(denominator),
            descriptor,
        )

    def _with_index(self, index: Size | int) -> "Piece":
        return replace(self, descriptor=plans.Piece(index=index, length=self.descriptor.length))


def pieces(
    count: Size,
    arrays: Iterable[Any],
    *,
    multiple: int = CHUNK_ALIGNMENT,
    at_least_one: bool = False,
    width: Size | int = 1,
) -> Iterator[Piece]:
    """Iterate over `count` elements, in the largest chunks that every one of `arrays` can bind.

    The chunk length is a multiple of `multiple`. With `at_least_one`, a `count` of zero gives one
    empty chunk. One of `arrays` may have `width` elements for each counted element.
    """
    max_stride = max(
        (item.element.stride for item in arrays if isinstance(item, Array) and item.ndim), default=1
    )
    length = let((plans.BindingLimit() // (width * (max_stride * multiple))).max(1) * multiple)
    chunk_count = count.div_ceil(length)
    for index in repeat(chunk_count.max(1) if at_least_one else chunk_count):
        start = let(index * length)
        yield Piece(
            start, let((count - start).min(length)), plans.Piece(index=index, length=length)
        )

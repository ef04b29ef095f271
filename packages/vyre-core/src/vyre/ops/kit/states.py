"""Monoid states in kernels. A state is a tuple of scalars, and can be packed into u32 words."""

from collections.abc import Sequence
from typing import Any

import vyre
from vyre import u32
from vyre.frontend.arithmetic.values import describe_type
from vyre.frontend.translator import builtin, get_translator
from vyre_spec import BF16, BOOL, BYTES, F16, F32, U32, VEC2U32, BuildError, Monoid, Type, Value
from vyre_spec.types import get_promoted_type

State = tuple[Any, ...]


def get_accumulator_type(element: Type) -> Type:
    """Return the type, at least 32 bits wide, in which values of type `element` are summed."""
    return {BYTES: U32, BOOL: U32, F16: F32, BF16: F32}.get(element, get_promoted_type(element))


@vyre.function
def lift_elements(_: u32, *elements: Any) -> State:
    """Return `elements` as a state. This is the default `lift` of scans and reductions."""
    return elements


@builtin
def get_identity(monoid: Monoid) -> State:
    """Return the identity element of `monoid` as a state of typed constants."""
    return tuple(map(get_translator().b.lit, monoid.identity, monoid.types))


@builtin
def cast_state(monoid: Monoid, values: Sequence[Any]) -> State:
    """Return `values` cast to the field types of `monoid`."""
    return tuple(map(get_translator().numbers.cast, values, monoid.types))


@builtin
def combine_states(monoid: Monoid, earlier: State, later: State) -> State:
    """Return `monoid.combine(earlier, later)`, and check that it has the types of `monoid`."""
    translator = get_translator()
    result = translator.call(monoid.combine, [earlier, later], {})
    if not isinstance(result, tuple) or len(result) != len(monoid.types):
        cause = f"combine function {monoid.name} returned {describe_type(result)}"
        raise BuildError(cause, f"return a tuple of {len(monoid.types)} values")
    description = f"the result of {monoid.name}"
    return tuple(
        translator.numbers.coerce(value, type_, description)
        for value, type_ in zip(result, monoid.types, strict=True)
    )


@vyre.function
def select_state(condition: bool, if_true: State, if_false: State) -> Any:
    """Return `if_true` if `condition` holds and else `if_false`, without a branch."""
    return [vyre.select(condition, x, y) for x, y in zip(if_true, if_false, strict=True)]


def count_state_words(monoid: Monoid) -> int:
    """Return the number of u32 words that hold one state of `monoid`."""
    return sum(max(type_.size_bytes // 4, 1) for type_ in monoid.types)


@builtin
def state_to_words(state: State) -> tuple[Any, ...]:
    """Pack `state` into u32 words: two for a 64-bit field, and one for any other."""
    words: list[Value] = []
    for value in state:
        wide_type = get_accumulator_type(value.type)
        wide = value if wide_type is value.type else value.cast(wide_type)
        words += wide.bitcast(VEC2U32).lanes if wide_type.bits == 64 else [wide.bitcast(U32)]
    return tuple(words)


@builtin
def words_to_state(monoid: Monoid, words: Sequence[Any]) -> State:
    """Unpack a state of `monoid` from `words`. This is the inverse of `state_to_words`."""
    remaining = iter(words)
    state = []
    for type_ in monoid.types:
        word = next(remaining)
        wide_type = get_accumulator_type(type_)
        bits = word.code.vector(word, next(remaining)) if wide_type.bits == 64 else word
        wide = bits.bitcast(wide_type)
        state.append(wide if wide_type is type_ else wide.cast(type_))
    return tuple(state)

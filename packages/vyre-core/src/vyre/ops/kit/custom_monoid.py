"""Build a monoid from the `combine` and `identity` arguments of a user's scan or fold."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import vyre
from vyre.array import to_array
from vyre.frontend.device_function import DeviceFunction
from vyre.ops.kit.arguments import Result, check_same_length, get_element_type, vector
from vyre.ops.kit.scalars import ScalarOp
from vyre.ops.kit.states import State
from vyre.plans import Array
from vyre_spec import BYTES, U32, ArgumentError, Monoid
from vyre_spec.arguments import parse_argument


class CustomMonoid(Monoid):
    """A user's monoid. It may not be associative, so every device combines it in one order."""


def parse_monoid_operands(
    a: Any, combine: Any, identity: Any
) -> tuple[tuple[Result, ...], list[Any]]:
    """Check `combine`, and return the arrays of `a` and `identity` converted to their types.

    `a` is one array or a tuple of arrays, and `identity` has a number for each.
    """
    if (
        not isinstance(combine, DeviceFunction | ScalarOp)
        and getattr(combine, "__name__", "") != "<lambda>"
    ):
        cause = f"combine must be a device function, a scalar op or a lambda, not {combine!r:.60}"
        raise ArgumentError(cause, "decorate it with @vyre.function")
    if not isinstance(a, tuple):
        arrays = {"a": vector("a", a)}
        numbers = [identity]
    elif a and isinstance(identity, tuple | list) and len(identity) == len(a):
        arrays = {f"a[{k}]": vector(f"a[{k}]", array) for k, array in enumerate(a)}
        numbers = list(identity)
    else:
        cause = f"identity={identity!r:.60} does not match the tuple a of length {len(a)}"
        raise ArgumentError(cause, "pass a tuple with a number for each array")
    check_same_length(**arrays)
    return tuple(arrays.values()), [
        _parse_identity(number, array)
        for number, array in zip(numbers, arrays.values(), strict=True)
    ]


def _parse_identity(value: Any, array: Result) -> Any:
    """Return `value` as a Python number of the element type of `array`."""
    number = value.item() if getattr(value, "size", None) == 1 else value
    if not isinstance(number, int | float):
        raise ArgumentError(f"identity has the non-numeric value {value!r:.60}", "pass a number")
    return to_array(parse_argument("identity", get_element_type(array), [number])).item()


def make_custom_monoid(
    arrays: Sequence[Array], combine: Callable[..., Any], identity: Sequence[Any], *, is_tuple: bool
) -> Monoid:
    """Return the monoid of `combine` and `identity` whose state has an element of each of `arrays`.

    If `is_tuple`, `combine` takes two tuples, or the fields of both as separate arguments.
    """
    parameters = inspect.signature(combine).parameters.values()
    takes_fields = not is_tuple or sum(p.default is p.empty for p in parameters) > 2

    @vyre.function(bounds="raise")  # `combine` must not inherit the library kernel's option
    def apply_combine(earlier: State, later: State) -> Any:
        result = combine(*earlier, *later) if takes_fields else combine(earlier, later)
        return result if is_tuple else (result,)

    types = tuple(U32 if array.element is BYTES else array.element for array in arrays)
    return CustomMonoid(combine.__name__, types, tuple(identity), apply_combine)

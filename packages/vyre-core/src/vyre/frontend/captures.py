"""Capture tracking: a log of what translation read from Python objects, replayed at each launch.

The translator never inspects a mutable object directly. It calls `Captures.call_and_log(function,
*arguments)` for each name lookup, attribute, item, iteration, operator and pure function. A
translation is current while every logged call still returns an equivalent result.
"""

import operator
import pickle
from collections.abc import Callable, Hashable
from functools import partial
from types import BuiltinMethodType, EllipsisType, MethodType, NoneType
from typing import Any

import numpy as np

from vyre.annotations import KernelType
from vyre_spec import BuildError, Type

type Equivalence = Callable[[Any, Any], bool]

_IMMUTABLE_TYPES = frozenset(
    {NoneType, EllipsisType, bool, int, float, complex, str, bytes, range, KernelType, Type}
)


def is_immutable(value: Any) -> bool:
    """Return whether every operation on `value` is certain to give the same result later."""
    if type(value) in _IMMUTABLE_TYPES:
        return True
    if type(value) in (tuple, frozenset):
        return all(map(is_immutable, value))
    if type(value) is slice:
        return is_immutable((value.start, value.stop, value.step))
    if type(value) is np.ndarray and value.base is not None:
        # The `writeable` flag proves nothing: it can be reset, and another view may lack it.
        return isinstance(value.base, np.ndarray | bytes) and is_immutable(value.base)
    return isinstance(value, np.number | np.bool_)


def snapshot_contents(container: Any) -> Hashable:
    """Return a value that changes whenever an element of the array or list `container` does."""
    if isinstance(container, np.ndarray | np.generic) and not container.dtype.hasobject:
        return container.dtype, container.shape, container.tobytes()
    return pickle.dumps(container)


def _is_same_object(old: Any, new: Any) -> bool:
    """Return whether `old` and `new` are one object, or equal numbers or strings.

    Numbers and strings are compared by type and bit pattern.
    """
    if old is new:
        return True
    if type(old) is not type(new):
        return False
    if isinstance(old, float | complex | np.generic):
        return snapshot_contents(old) == snapshot_contents(new)
    return type(old) in (int, str, bytes) and bool(old == new)


def _has_same_items(old: Any, new: Any) -> bool:
    """Return whether the results `old` and `new` of one read are equivalent.

    Sequences, arrays and bound methods are compared by content, because a read may create them on
    every call.
    """
    if old is new or type(old) is not type(new):
        return old is new
    if isinstance(old, tuple | list):
        return len(old) == len(new) and (
            all(map(operator.is_, old, new)) or all(map(_has_same_items, old, new))
        )
    if isinstance(old, MethodType | BuiltinMethodType):
        return bool(old == new)
    if isinstance(old, np.ndarray):
        return _has_same_state(old, new)
    return _is_same_object(old, new)


def _has_same_state(old: Any, new: Any) -> bool:
    """Return whether `old` and `new` have equal snapshots; False if either cannot be pickled.

    This is for objects that a read creates on every call.
    """
    try:
        return snapshot_contents(old) == snapshot_contents(new)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False


class Captures:
    """The reads of one translation, in the order in which they happened."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self._log: list[tuple[Callable[[], Any], Any, Equivalence]] = []

    def call_and_log(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Return `function(*arguments, **keywords)`, and log the call if its result can change."""
        owner = getattr(function, "__self__", None)
        operands = (*arguments, *keywords.values())
        if is_immutable(operands) and (not isinstance(owner, tuple) or is_immutable(owner)):
            return function(*arguments, **keywords)
        # The log keeps the operands alive, so their ids stay unique.
        key = function, *map(id, operands), *keywords
        return self.read_and_log(key, partial(function, *arguments, **keywords))

    def read_and_log(self, key: Hashable, read: Callable[[], Any]) -> Any:
        """Return the result of `read` and log it, once for each `key`.

        Raises BuildError if two consecutive calls disagree, as no launch could validate it.
        """
        if key not in self._results:
            result = read()
            repeated = read()
            for is_equivalent in (_is_same_object, _has_same_items, _has_same_state):
                if is_equivalent(result, repeated):
                    break
            else:
                cause = (
                    f"this {type(result).__name__} is different each time it is read, "
                    "so a launch cannot check that the compiled kernel is current"
                )
                raise BuildError(cause, "read it outside the kernel, and pass it as an argument")
            self._results[key] = result
            self._log.append((read, result, is_equivalent))
        return self._results[key]

    def are_current(self) -> bool:
        """Return whether every logged read still gives its result."""
        try:
            for read, result, is_equivalent in self._log:
                if (latest := read()) is not result and not is_equivalent(result, latest):
                    return False
        except Exception:
            try:
                is_equivalent(result, read())
            except Exception:  # the next translation repeats the read, and reports its error
                return False
            raise  # the read is not what failed: a signal handler raised this
        return True

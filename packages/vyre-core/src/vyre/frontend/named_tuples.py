"""The methods, operators and properties of a NamedTuple, which are translated like other code."""

import collections
import inspect
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

from vyre.frontend.captures import Captures
from vyre.frontend.wrappers import FunctionWrapper
from vyre_spec import BuildError


@dataclass(frozen=True, eq=False)
class Method:
    """A function of a NamedTuple, and the leading arguments that are bound to it."""

    function: Any
    arguments: tuple[Any, ...] = ()

    description = "a method"


def is_named_tuple_class(candidate: Any) -> bool:
    return (
        isinstance(candidate, type)
        and issubclass(candidate, tuple)
        and hasattr(candidate, "_fields")
    )


def find_method(captures: Captures, cls: type, name: str) -> Any:
    """Return the user's function `name` of the NamedTuple class `cls`; `None` if it has none.

    The lookup is logged in `captures`.
    """
    function = captures.call_and_log(getattr, cls, name, None)
    is_users = (
        isinstance(function, FunctionType) and function.__code__.co_filename != collections.__file__
    )
    return function if is_users or isinstance(function, FunctionWrapper) else None


def bind_attribute(captures: Captures, owner: Any, name: str) -> Method | None:
    """Return the method `name` of `owner`, a NamedTuple or its class; `None` if it is no method.

    The lookup is logged in `captures`.
    """
    cls = owner if isinstance(owner, type) else type(owner)
    attribute = captures.call_and_log(getattr, cls, name, None)
    if isinstance(attribute, MethodType) and name != "_make":  # a classmethod
        return Method(attribute.__func__, (cls,))
    if function := find_method(captures, cls, name):
        is_static = isinstance(inspect.getattr_static(cls, name), staticmethod)
        return Method(function, () if owner is cls or is_static else (owner,))
    return None


def require_generated_constructor(cls: type) -> None:
    """Raise BuildError if `cls` overrides `__new__`, which cannot run on run-time values."""
    owner = next(base for base in cls.__mro__ if "__new__" in vars(base))
    if "_fields" not in vars(owner):
        cause = f"{owner.__name__}.__new__ cannot run on the values of a kernel"
        raise BuildError(cause, "move that code to a classmethod")

"""The base class of the objects that vyre's decorators return."""

import operator
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from typing import Any


class FunctionWrapper:
    """Has the name and docstring of its function, and pickles wherever a function would.

    Subclasses keep their caches out of a pickle with `__getstate__` and `__setstate__`.
    """

    __name__: str
    __qualname__: str
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        # The function's `__dict__` is not copied. `functools.wraps` may have filled it with the
        # attributes of another wrapper.
        update_wrapper(self, function, updated=())  # type: ignore[arg-type]

    @property
    def __defaults__(self) -> tuple[Any, ...] | None:
        return self.__wrapped__.__defaults__

    @__defaults__.setter
    def __defaults__(self, defaults: tuple[Any, ...] | None) -> None:
        self.__wrapped__.__defaults__ = defaults

    def __reduce__(self) -> str | tuple[Any, ...]:
        if self._is_importable():
            if self.__module__ != "__main__":
                return self.__qualname__
            # Leave it to the pickler: `pickle` refers to the function by this name, and cloudpickle
            # sends its code, since the receiver has another `__main__`.
            self.__wrapped__.__qualname__ = f"{self.__qualname__}.__wrapped__"
        return object.__new__, (type(self),), self.__getstate__()

    def _is_importable(self) -> bool:
        with suppress(KeyError, AttributeError):
            return operator.attrgetter(self.__qualname__)(sys.modules[self.__module__]) is self
        return False

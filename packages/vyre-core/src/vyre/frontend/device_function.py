"""The base class of every function that a kernel can inline."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from vyre.frontend.constexpr_limits import call_at_compile_time
from vyre.frontend.options import Bounds
from vyre.frontend.source import Source
from vyre.frontend.wrappers import FunctionWrapper

type CallTranslator = Callable[[Any, Sequence[Any], dict[str, Any]], Any]
"""Translates a call, from its callee, positional arguments and keyword arguments."""


class DeviceFunction(FunctionWrapper):
    """A Python function that the translator inlines where a kernel calls it."""

    description = "a function"

    def __init__(self, function: Callable[..., Any], bounds: Bounds | None = None) -> None:
        self.bounds = bounds
        """The `bounds` option; `None` inherits the caller's."""
        self.source = Source(function)
        super().__init__(function)

    def __getstate__(self) -> dict[str, Any]:
        return {"source": self.source, "bounds": self.bounds}

    def __setstate__(self, state: dict[str, Any]) -> None:
        FunctionWrapper.__init__(self, state["source"].function)
        vars(self).update(state)

    @property
    def signature(self) -> inspect.Signature:
        return self.source.signature

    def bind_inlined_arguments(
        self, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> dict[str, Any]:
        """Return `arguments`, `keywords` and the defaults of a call in a kernel, by parameter."""
        code = self.source.function.__code__
        parameters = self.signature.parameters
        if not keywords and len(arguments) == code.co_argcount == len(parameters):  # fast path
            return dict(zip(parameters, arguments, strict=True))
        bound = call_at_compile_time(self.signature.bind, *arguments, **keywords)
        bound.apply_defaults()
        return dict(bound.arguments)

"""`@vyre.jit`: runs a function of arrays as fused kernels, with the bits that it has without it."""

from collections.abc import Callable, Hashable
from types import MethodType
from typing import Any, NamedTuple, cast

import numpy as np

from vyre.array import DeviceArray, import_array
from vyre.array.dtypes import parse_dtype
from vyre.array.errors import TracingError
from vyre.array.tracing import current_tracer
from vyre.backends.registry import get_context
from vyre.frontend.captures import Captures
from vyre.frontend.wrappers import FunctionWrapper
from vyre.fusion.captures import log_reachable_values
from vyre.fusion.compiled_call import CompiledCall
from vyre.fusion.dispatch import append_signature
from vyre.fusion.trees import list_leaves, map_leaves
from vyre.lru_cache import LRUCache

_MAX_SIGNATURES = 256


class _Entry(NamedTuple):
    call: CompiledCall
    logs: tuple[Captures, ...]
    """What the function can reach, and what its kernels have read."""


class TracedFunction(FunctionWrapper):
    """A function that `@vyre.jit` decorated, with its compiled calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._entries = LRUCache[Hashable, _Entry](_MAX_SIGNATURES)
        super().__init__(function)

    def __getstate__(self) -> Callable[..., Any]:
        return self._function

    def __setstate__(self, function: Callable[..., Any]) -> None:
        TracedFunction.__init__(self, function)

    def __get__(self, instance: object, _: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if current_tracer.get():
            return self._function(*arguments, **keywords)
        values = keywords, *arguments
        is_resident = not keywords and all(type(x) is DeviceArray for x in arguments)
        if not is_resident and any(map(_is_foreign_array, list_leaves(values))):
            return self._call_with_foreign_arrays(values)
        call, bases = self._find_call(values)
        return call.run(values, bases, ())

    def _find_call(self, values: tuple[Any, ...]) -> tuple[CompiledCall, list[DeviceArray]]:
        """Return the current call for `values`, keywords and then arguments, and their arrays."""
        key_parts: list[Any] = [bool(values[0])]
        bases: list[DeviceArray] = []
        append_signature(values if values[0] else values[1:], key_parts, bases, None)
        key = tuple(key_parts)
        entry = self._entries.get(key)
        if entry and all(map(Captures.are_current, entry.logs)):
            return entry.call, bases
        reachable, generators, has_hidden_state = log_reachable_values(
            [self._function, *list_leaves(values)]
        )
        call = CompiledCall(self._function, values)
        # A replay would omit a change that the function makes to Python objects.
        if reachable.are_current() and generators.are_current() and not has_hidden_state:
            self._entries.put(key, _Entry(call, (reachable, *dict.fromkeys(call.captures))))
        return call, bases

    def _call_with_foreign_arrays(self, values: tuple[Any, ...]) -> Any:
        """Call the function on `values`, with device arrays in place of other libraries' arrays.

        If all are on the host, so are the results.
        """
        leaves = list_leaves(values)
        imported = {id(x): import_array(x) for x in leaves if _is_foreign_array(x)}
        resident = [x for x in (*leaves, *imported.values()) if isinstance(x, DeviceArray)]
        context = resident[0].context if resident else get_context()
        uploads = {
            identity: context.upload(np.asarray(array, parse_dtype(array.dtype)), "argument")
            for identity, array in imported.items()
            if not isinstance(array, DeviceArray)
        }
        arrays = imported | uploads
        values = map_leaves(values, lambda leaf: arrays.get(id(leaf), leaf))
        call, bases = self._find_call(values)
        written = [bases[k] for k in call.executable.written_inputs if k < len(bases)]
        copies = [array for array in arrays.values() if not array.allocation.buffer.is_borrowed]
        if any(array is copy for array in written for copy in copies):
            cause = "the function writes a host array or a strided tensor, of which it has a copy"
            raise TracingError(cause, "pass a device array, or return the new values")
        result = call.run(values, bases, ())
        if resident:
            return result
        return map_leaves(result, lambda x: x.numpy() if isinstance(x, DeviceArray) else x)


def _is_foreign_array(value: Any) -> bool:
    if isinstance(value, DeviceArray | type):
        return False
    return hasattr(type(value), "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def jit[F: Callable[..., Any]](function: F, /) -> F:
    """Trace `function` once for each set of shapes and dtypes, and run it as fused kernels.

    It may call `vyre.array_api`, kernels and ops. Arguments and results are arrays and constants,
    nested in tuples, lists, dicts and dataclasses. A function that both reads and changes a
    Python object that it captures, such as a random generator, is traced at every call.
    """
    return cast("F", TracedFunction(function))

"""Logs the Python objects that a traced function can read, so that a call can detect a change.

CPython runs the function, so its reads cannot be logged one by one, as a kernel's are. This logs a
superset: whatever its code can reach. Python and the numerical libraries are taken to be
fixed.
"""

import array
import dis
import io
import operator
import os
import sys
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from inspect import getattr_static
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from vyre.array import DeviceArray, import_array
from vyre.frontend.captures import Captures, is_immutable, snapshot_contents
from vyre.frontend.device_function import DeviceFunction
from vyre.frontend.wrappers import FunctionWrapper
from vyre.fusion.counters import find_unread_names, is_counter
from vyre_spec import ArgumentError

_MISSING = object()
_DLPACK_CPU = 1
_FIXED_PACKAGES = sys.stdlib_module_names | {
    *("vyre", "vyre_spec", "numpy", "ml_dtypes", "scipy", "sklearn", "torch", "cupy", "jax"),
    *("array_api_compat", "dask", "distributed", "pydantic"),
}
_GENERATOR_CLASSES = {"Random", "RandomState", "BitGenerator", "Generator"}
"""Those of `random` and `numpy.random`, by name, because importing the latter is slow."""


class ReachableLogs(NamedTuple):
    values: Captures
    generator_states: Captures
    """The states of random generators. They matter only if the function itself advances one."""
    has_hidden_state: bool
    """Whether the code can reach an object whose state cannot be logged, such as an iterator."""


def log_reachable_values(roots: Iterable[Any]) -> ReachableLogs:
    """Return logs of all that code can read through the functions and other objects `roots`."""
    return _Walker(roots).log_values()


class _Walker:
    def __init__(self, roots: Iterable[Any]) -> None:
        self._captures = Captures()
        self._generator_states = Captures()
        self._has_hidden_state = False
        self._pending = deque(roots)
        self._visited: dict[int, Any] = {}
        self._attribute_names = {"__call__", "__getattr__", "__getitem__", "data"}
        self._namespaces: list[Any] = []
        """Modules, and instances of fixed classes. Only the attributes in use are logged."""

    def log_values(self) -> ReachableLogs:
        while self._pending:
            while self._pending:
                value = self._pending.popleft()
                if id(value) not in self._visited:
                    self._visited[id(value)] = value
                    self._visit_value(value)
            for owner in self._namespaces:
                names = {*_get_dict(owner), *_get_slot_names(type(owner))}
                for name in self._attribute_names & names:
                    self._log_read(getattr, owner, name, _MISSING, key=(id(owner), name))
        if "random" in self._attribute_names and id(np) in self._visited:
            self._log_generator(np.random)
        if self._attribute_names & {"environ", "getenv"}:
            self._log_read(_list_items, os.environ)
        return ReachableLogs(self._captures, self._generator_states, self._has_hidden_state)

    def _log_generator(self, generator: Any) -> None:
        """Log the state of `generator`, which may be the module `random` or `numpy.random`."""
        read_state = getattr(generator, "getstate", None) or getattr(generator, "get_state", None)
        with suppress(NotImplementedError):  # `SystemRandom` has no state
            self._generator_states.read_and_log(
                id(generator), read_state or partial(snapshot_contents, generator)
            )

    def _log_read(self, function: Callable[..., Any], *arguments: Any, key: Any = None) -> None:
        """Log `function(*arguments)` once for `key`, and visit its result."""
        key = key or (function, *map(id, arguments))
        try:
            result = self._captures.read_and_log(key, partial(function, *arguments))
        except Exception:  # the object's own code failed, or gives another result each time
            self._has_hidden_state = True
            return
        if id(result) not in self._visited:
            self._pending.append(result)

    def _visit_value(self, value: Any) -> None:
        if isinstance(value, DeviceArray | DeviceFunction):
            return  # an array is read at each call, and a kernel has a log of its own
        if isinstance(value, tuple | frozenset):
            self._pending.extend(value)
        elif is_immutable(value):
            return
        elif _is_random_generator(value):
            self._log_generator(value)
        elif isinstance(value, np.ndarray | bytearray):
            self._log_read(snapshot_contents, value)
        elif isinstance(value, array.array | memoryview):
            self._log_read(bytes, value)
        elif hasattr(type(value), "__dlpack_device__"):
            self._log_read(_snapshot_host_tensor, value)
        elif isinstance(value, Iterator):
            self._has_hidden_state |= not isinstance(value, io.IOBase)
        elif isinstance(value, ContextVar):
            self._log_read(value.get, _MISSING)
        elif isinstance(value, weakref.ref):
            self._log_read(operator.call, value)
        elif isinstance(value, list | set | deque):
            self._log_read(tuple, value)
        elif isinstance(value, Mapping):
            self._log_read(_list_items, value)
        self._visit_attributes(value)

    def _visit_attributes(self, value: Any) -> None:
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, ModuleType):
            self._namespaces += [] if _is_fixed(value) else [value]
        elif isinstance(value, MethodType):
            self._pending += value.__func__, value.__self__
        elif isinstance(value, BuiltinMethodType):
            self._pending.append(value.__self__)
        elif isinstance(value, partial):
            self._pending += value.func, value.args, value.keywords
        elif isinstance(value, property):
            self._pending.append(value.fget)
        elif isinstance(value, FunctionWrapper | staticmethod | classmethod):
            self._pending.append(value.__wrapped__)
        elif isinstance(value, type):
            if not _is_fixed(value):
                self._log_read(_list_items, vars(value), key=id(value))
                self._pending += value.__bases__
        elif type(value) is SimpleNamespace or not _is_fixed(type(value)):
            self._log_read(_list_fields, value, _get_slot_names(type(value)), key=id(value))
            self._pending.append(type(value))
        elif isinstance(wrapped := getattr_static(value, "__wrapped__", None), FunctionType):
            self._pending.append(wrapped)
        else:
            self._namespaces.append(value)

    def _visit_function(self, function: FunctionType) -> None:
        if _is_fixed(function):  # it may be a decorator's wrapper of the user's function
            cells = function.__closure__ or ()
            self._pending += filter(callable, map(_read_cell, cells))
            return
        self._log_read(getattr, function, "__code__")
        for name in ("__defaults__", "__kwdefaults__", "__dict__"):
            if getattr(function, name):
                self._log_read(getattr, function, name)
        namespace = function.__globals__
        codes = list(_iter_code(function.__code__))
        unread_names = find_unread_names(codes)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            if name not in unread_names or not is_counter(_read_cell(cell)):
                self._log_read(_read_cell, cell)
        for code in codes:
            self._attribute_names.update(code.co_names)
            self._attribute_names.update(x for x in code.co_consts if isinstance(x, str))
            for instruction in dis.get_instructions(code):
                if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    name = instruction.argval
                    if name not in unread_names or not is_counter(namespace.get(name)):
                        self._log_read(namespace.get, name, _MISSING, key=(id(namespace), name))
                elif instruction.opname == "IMPORT_NAME":
                    relative = f"{namespace.get('__package__')}.{instruction.argval}".rstrip(".")
                    for name in (instruction.argval, relative):
                        self._log_read(sys.modules.get, name, key=name)


def _iter_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_code(constant)


def _read_cell(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _snapshot_host_tensor(tensor: Any) -> Hashable:
    """Return the contents of `tensor`, or None if a trace cannot have copied it from the host."""
    with suppress(ArgumentError, ValueError):  # DLPack cannot describe every tensor
        if tensor.__dlpack_device__()[0] == _DLPACK_CPU:
            return snapshot_contents(np.asarray(import_array(tensor)))
    return None


def _list_items(mapping: Mapping[Any, Any]) -> tuple[Any, ...]:
    return *mapping, *mapping.values()


def _get_dict(instance: Any) -> Mapping[str, Any]:
    """Return the `__dict__` of `instance`. A `__getattr__` may make up anything if it has none."""
    fields = getattr(instance, "__dict__", None)
    return fields if isinstance(fields, Mapping) else {}


def _list_fields(instance: Any, slot_names: list[str]) -> tuple[Any, ...]:
    """Return the names and values in the `__dict__` of `instance`, and those of `slot_names`."""
    slots = [getattr(instance, name, _MISSING) for name in slot_names]
    return *_list_items(_get_dict(instance)), *slots


def _get_slot_names(cls: type) -> list[str]:
    members = [item for base in cls.__mro__ for item in vars(base).items()]
    return [name for name, member in members if isinstance(member, MemberDescriptorType)]


def _is_random_generator(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ in ("random", "numpy.random")
    return any(
        cls.__name__ in _GENERATOR_CLASSES and cls.__module__.startswith(("random", "numpy.random"))
        for cls in type(value).__mro__
    )


def _is_fixed(definition: FunctionType | ModuleType | type) -> bool:
    """Return whether `definition` belongs to one of `_FIXED_PACKAGES`."""
    if isinstance(definition, FunctionType):  # `functools.wraps` changes its `__module__`
        name = definition.__globals__.get("__name__")
    else:
        name = definition.__name__ if isinstance(definition, ModuleType) else definition.__module__
    return str(name).partition(".")[0] in _FIXED_PACKAGES

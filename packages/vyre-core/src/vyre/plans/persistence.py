"""Stores the traced plans of the library's ops in the disk cache.

A plan is stored only if text can name everything that it was traced from. The cache's fingerprint
covers the library's source, so text can name the library's objects, but none of a user's.
"""

import marshal
import sys
from collections.abc import Hashable
from functools import cache
from types import FunctionType, NoneType
from typing import Any

import numpy as np

from vyre.disk_cache import is_cache_enabled, load_entry, store_entry
from vyre.frontend.device_function import DeviceFunction
from vyre.frontend.jit_function import JitFunction
from vyre.plans.trace import TracedPlan
from vyre.record_codec import RecordCodec
from vyre.runtime.kernel_cache import get_content_key
from vyre_spec import Access, Type, expressions, program, statements, types
from vyre_spec.arguments import Argument
from vyre_spec.node import Node, set_cached_value
from vyre_spec.plan_models import sizes, steps

_PRIMITIVE_TYPES = (NoneType, bool, int, str, Type)
"""`bytes` is absent, because it is how a key holds the contents of an array."""
_BUILTIN_TYPES = (*_PRIMITIVE_TYPES, tuple, list, type, FunctionType)


class _OpaqueValueError(Exception):
    """No text identifies the value across processes."""


def is_library_module(module_name: str | None) -> bool:
    return str(module_name).startswith("vyre.")


def create_persistent_key(key: Hashable) -> str | None:
    """Return text that identifies `key` in any process, or None if the cache cannot be used."""
    try:
        return _describe_value(key) if is_cache_enabled() else None
    except _OpaqueValueError:
        return None


def load_traced_plan(key: str) -> TracedPlan | None:
    """Return the plan stored under `key`. Its programs need neither validation nor hashing."""
    data = load_entry("plan", key)
    if data is None:
        return None
    entry: tuple[TracedPlan, tuple[tuple[str, ...], ...]] = _create_codec().decode(data)
    traced, content_keys = entry
    for loaded_program, content_key in zip(traced.plan.programs, content_keys, strict=True):
        set_cached_value(get_content_key, loaded_program, content_key)
    return traced


def store_traced_plan(key: str, traced: TracedPlan) -> None:
    """Store `traced` under `key`, without its captures: they are all the library's constants."""
    content_keys = tuple(map(get_content_key, traced.plan.programs))
    store_entry("plan", key, _create_codec().encode((traced._replace(captures=()), content_keys)))


def _describe_value(value: Any) -> str:
    if type(value) is tuple:
        return f"({', '.join(map(_describe_value, value))})"
    is_builtin_type = any(value is cls for cls in _BUILTIN_TYPES)
    if is_builtin_type or type(value) in _PRIMITIVE_TYPES or isinstance(value, np.dtype):
        return repr(value)
    if name := _find_global_name(value):
        return name
    if isinstance(value, DeviceFunction) and not isinstance(value, JitFunction):
        return _describe_value((type(value), value.bounds, value.source.function))
    if isinstance(value, FunctionType):
        return _describe_function(value)
    raise _OpaqueValueError


def _describe_function(function: FunctionType) -> str:
    """Identify an anonymous function of the library by its code, if it has no other state."""
    module_name = function.__globals__.get("__name__")
    has_state = function.__closure__ or function.__defaults__ or function.__kwdefaults__
    if has_state or not is_library_module(module_name):
        raise _OpaqueValueError
    # Later versions of the format depend on reference counts.
    return f"{module_name}:{marshal.dumps(function.__code__, 2).hex()}"


def _find_global_name(value: object) -> str | None:
    """Return a qualified name of `value` in the library, if possible in the module that defines it.

    Which other modules have imported it varies from process to process.
    """
    modules = sys.modules.copy()
    for module_name in (getattr(value, "__module__", ""), *modules):
        if is_library_module(module_name) and (module := modules.get(module_name)):
            for name, candidate in vars(module).copy().items():
                if candidate is value:
                    return f"{module_name}.{name}"
    return None


@cache
def _create_codec() -> RecordCodec:
    node_classes = [
        cls
        for module in (types, expressions, statements, program, sizes, steps)
        for cls in vars(module).values()
        if isinstance(cls, type) and issubclass(cls, Node) and cls.__module__ == module.__name__
    ]
    return RecordCodec(TracedPlan, Argument, Access, Type, *node_classes)

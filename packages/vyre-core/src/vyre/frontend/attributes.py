"""Attribute access on run-time values, arrays, records, named tuples and captured objects."""

from types import ModuleType
from typing import Any

from vyre.annotations import KernelType
from vyre.frontend.arithmetic.conversions import Conversions
from vyre.frontend.arithmetic.values import Dynamic, describe_type, is_dynamic
from vyre.frontend.arrays import Array
from vyre.frontend.calls import MISSING_FUNCTION_FIX
from vyre.frontend.captures import Captures
from vyre.frontend.constexpr_limits import call_at_compile_time
from vyre.frontend.device_function import CallTranslator
from vyre.frontend.named_tuples import Method, bind_attribute, is_named_tuple_class
from vyre.frontend.records import Record
from vyre.vectors.aggregates import COMPONENT_NAMES, Aggregate, is_aggregate_type
from vyre_spec import BuildError, Value, Variable

_ARRAY_ATTRIBUTES = ("shape", "ndim", "size", "dtype")
_CONSTANT_PACKAGES = ("vyre", "math", "numpy")


class AttributeAccess:
    """Translates attribute loads and stores. `call` translates the getter of a property."""

    def __init__(self, numbers: Conversions, captures: Captures, call: CallTranslator) -> None:
        self.numbers = numbers
        self.captures = captures
        self.call = call

    def load_attribute(self, base: Any, name: str) -> Any:
        """Return the attribute `name` of `base`."""
        load_constant = self.numbers.load_constant
        if isinstance(base, Aggregate):
            return _load_aggregate_attribute(base, name)
        if isinstance(base, Value) and name == "dtype":
            return KernelType(base.type)
        if isinstance(base, Dynamic) and name == "ndim":
            return 0
        allowed = _ARRAY_ATTRIBUTES if isinstance(base, Array) else ()
        if isinstance(base, Array | Dynamic) and name not in allowed:
            fix = f"use one of {', '.join(allowed)}" if allowed else "use a function of vyre"
            raise BuildError(f"{describe_type(base)} has no attribute {name!r} in a kernel", fix)
        if isinstance(base, Array) and name == "size":
            return base.get_size(self.numbers)
        if isinstance(base, ModuleType) and base.__name__ == "vyre" and not hasattr(base, name):
            raise BuildError(f"vyre has no function {name!r}", MISSING_FUNCTION_FIX)
        is_instance = is_named_tuple_class(type(base))
        if (is_instance or is_named_tuple_class(base)) and name not in base._fields:
            if method := bind_attribute(self.captures, base, name):
                return method
            if is_instance and is_dynamic(base) and name not in ("_replace", "__class__"):
                attribute = call_at_compile_time(
                    self.captures.call_and_log, getattr, type(base), name
                )
                if isinstance(attribute, property):
                    return self.call(Method(attribute.fget, (base,)), [], {})
                return load_constant(attribute)
        if not _has_constant_attribute(base, name):
            return load_constant(
                call_at_compile_time(self.captures.call_and_log, getattr, base, name)
            )
        attribute = call_at_compile_time(getattr, base, name)
        return attribute.get() if isinstance(attribute, Variable) else load_constant(attribute)

    def store_attribute(self, base: Any, name: str, value: Any) -> None:
        """Assign `value` to the attribute `name` of `base`, which must be a field of a record."""
        field = getattr(base, name, None) if isinstance(base, Record) else None
        if not isinstance(field, Variable):
            cause = f"kernels cannot assign to attribute {name!r} of {describe_type(base)}"
            raise BuildError(cause, "use a name or an array element")
        field.set(self.numbers.coerce(value, field.type, f"field {name}"))


def _load_aggregate_attribute(aggregate: Aggregate, name: str) -> Any:
    names = COMPONENT_NAMES[: len(aggregate)] if aggregate.ndim == 1 else ("T",)
    if name not in (allowed := (*names, "shape", "ndim", "dtype")):
        cause = f"{aggregate.description} has no attribute {name!r} in a kernel"
        raise BuildError(cause, f"use one of {', '.join(allowed)}, or a function such as vyre.dot")
    return getattr(aggregate, name)


def _has_constant_attribute(base: Any, name: str) -> bool:
    """Return whether `base.name` cannot change between launches, and so needs no tracking."""
    if isinstance(base, ModuleType):
        return base.__name__.partition(".")[0] in _CONSTANT_PACKAGES
    if is_aggregate_type(base):
        return True
    is_field = isinstance(base, tuple) and name in getattr(base, "_fields", ())
    return is_field or isinstance(base, Array | Record) or is_dynamic(base)

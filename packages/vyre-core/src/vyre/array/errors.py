"""The errors of array functions. Each is also the builtin exception that the array API names."""

from vyre_spec import ArgumentError


class ArrayIndexError(ArgumentError, IndexError):
    """An index is out of range, or is not a valid kind of index."""


class AxisError(ArgumentError, IndexError, ValueError):
    """An axis is out of range, or is repeated."""


class ArrayValueError(ArgumentError, ValueError):
    """Shapes or devices do not match, or an argument has an invalid value."""


class DTypeError(ArgumentError, TypeError):
    """A function does not support the types of its operands."""


class ScalarOverflowError(ArgumentError, OverflowError):
    """A Python number does not fit the dtype to which it must be converted."""


class ExchangeError(ArgumentError, BufferError, ValueError):
    """An array cannot be exchanged as requested."""


class MissingProtocolError(ArgumentError, AttributeError):
    """An object does not implement DLPack."""


class TracingError(ArgumentError, TypeError, ValueError):
    """A function under `vyre.jit` does something that its trace cannot record."""


def create_read_only_error(name: str, reason: str) -> ArgumentError:
    """Return the error for a write to the array `name`, which `reason` forbids."""
    return ArrayValueError(f"{name} cannot be written: {reason}", "write to a new array instead")

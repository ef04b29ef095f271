"""`default_rng`, and the generator that it gives on the host."""

import operator
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from vyre.array import DTYPES, DeviceArray, import_gpu_array
from vyre.array.tracing import reject_tracing
from vyre.backends.registry import get_context
from vyre.frontend.translator import BUILTIN_LOWERINGS
from vyre.random.arguments import (
    EMPTY_RANGE,
    parse_dtype,
    parse_integer_type,
    select_distribution,
)
from vyre.random.distributions import BITS, NORMAL, UNIFORM, Distribution
from vyre.random.fill import fill_array
from vyre.random.kernel_generator import create_kernel_generator
from vyre_spec import F64, U64, ArgumentError, BuildError, Type
from vyre_spec.arguments import parse_dimensions
from vyre_spec.errors import format_value
from vyre_spec.types import get_integer_range

type Size = int | Sequence[int] | None

_position_lock = threading.Lock()
"""Not a member, so that a generator can be pickled and copied."""


class Generator:
    """Draws from the sequences of one `seed` and `stream`, as `numpy.random.Generator` does.

    With a `size`, a method returns a new array on `device`; with `out`, it fills and returns that
    device array; with neither, it returns a NumPy scalar.
    """

    def __init__(self, seed: int, stream: int = 0) -> None:
        self.seed = _parse_integer("seed", seed, get_integer_range(U64))
        self.stream = _parse_integer("stream", stream, get_integer_range(U64))
        self._positions: dict[int, int] = {}
        """The number of values drawn from each distribution, by its domain."""

    def __repr__(self) -> str:
        return f"vyre.random.Generator({self.seed}, stream={self.stream})"

    def random(
        self, size: Any = None, dtype: Any = None, *, out: Any = None, device: str | None = None
    ) -> Any:
        """Draw f32 or f64 values from [0, 1). `dtype` may also come before `size`."""
        return self._draw_floats(UNIFORM, size, dtype, out, device)

    def standard_normal(
        self, size: Any = None, dtype: Any = None, *, out: Any = None, device: str | None = None
    ) -> Any:
        """Draw f32 or f64 values of mean 0 and variance 1. `dtype` may also come before `size`."""
        return self._draw_floats(NORMAL, size, dtype, out, device)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Size = None,
        dtype: Any = None,
        *,
        out: Any = None,
        device: str | None = None,
    ) -> Any:
        """Draw integers without bias from `range(low, high)`, or from `range(low)`."""
        array = _import_output(out)
        type_ = parse_integer_type(array.dtype if dtype is None and array is not None else dtype)
        limits = get_integer_range(type_)
        start = _parse_integer("low", 0 if high is None else low, limits)
        stop = _parse_integer(
            "high", low if high is None else high, range(limits.start, limits.stop + 1)
        )
        if start >= stop:
            raise ArgumentError(*EMPTY_RANGE)
        result = self._draw_values(BITS, type_, size, array, device, range(start, stop))
        return result if out is None else out

    def _draw_floats(
        self,
        choices: Mapping[Type, Distribution],
        size: Any,
        dtype: Any,
        out: Any,
        device: str | None,
    ) -> Any:
        if size is not None and parse_dtype(size, F64):
            size, dtype = dtype, size
        array = _import_output(out)
        distribution = select_distribution(
            choices, array.dtype if dtype is None and array is not None else dtype
        )
        result = self._draw_values(distribution, distribution.type, size, array, device)
        return result if out is None else out

    def _draw_values(
        self,
        distribution: Distribution,
        type_: Type,
        size: Size,
        out: DeviceArray | None,
        device: str | None,
        integers: range = range(0),
    ) -> Any:
        """Return the next values of `distribution`, of `type_`. BITS are mapped to `integers`."""
        reject_tracing("advance a generator", "draw outside it, or in a kernel")
        shape = () if size is None else parse_dimensions(size, "size")
        if out is None:
            array = get_context(device).create_empty(DTYPES[type_], shape, "the result")
        else:
            array = out
            shape = out.shape if size is None else shape
            is_on_device = device is None or get_context(device) is out.context
            if (out.dtype, out.shape) != (DTYPES[type_], shape) or not is_on_device:
                cause = f"out, a {out.dtype} array of shape {out.shape}, does not match the request"
                raise ArgumentError(cause, "omit size, dtype and device when passing out")
        with _position_lock:
            start = self._positions.get(distribution.domain, 0)
            self._positions = self._positions | {distribution.domain: start + array.size}
        fill_array(array, distribution, self.seed, self.stream, start, integers)
        return array.numpy()[()] if size is None and out is None else array


def default_rng(seed: int, stream: int = 0) -> Generator:
    """Return the generator of `seed` and `stream`, two integers below 2^64.

    Different streams are independent, so a kernel passes its invocation's index as `stream`.
    """
    return Generator(seed, stream)


def _parse_integer(name: str, value: Any, limits: range) -> int:
    fix = f"pass an integer from {limits.start} to {limits.stop - 1}"
    try:
        integer = operator.index(value)
    except TypeError:
        raise ArgumentError(f"{name} is {type(value).__name__}", fix) from None
    if integer not in limits:
        raise ArgumentError(f"{name} is {format_value(integer)}", fix)
    return integer


def _import_output(out: Any) -> DeviceArray | None:
    array = import_gpu_array(out, "out", writable=True)
    if array is not None and not isinstance(array, DeviceArray):
        cause = f"out is {type(out).__name__}, not an array on a device"
        raise ArgumentError(cause, "pass a device array, or pass size and call .numpy()")
    return array


def _reject_host_generator(*_: Any, **_keywords: Any) -> NoReturn:
    cause = "a generator that was created outside a kernel cannot draw in one"
    fix = "pass the seed, and call vyre.random.default_rng(seed, stream=vyre.invocation_id())"
    raise BuildError(cause, fix)


BUILTIN_LOWERINGS[default_rng] = create_kernel_generator
BUILTIN_LOWERINGS.update(
    dict.fromkeys(
        (Generator.random, Generator.standard_normal, Generator.integers), _reject_host_generator
    )
)

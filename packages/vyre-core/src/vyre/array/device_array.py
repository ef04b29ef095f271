"""Arrays in device memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from vyre.array.errors import ArrayValueError, create_read_only_error
from vyre.array.layout import Layout, create_dense_layout
from vyre.array.memory import Allocation
from vyre.array.tracing import reject_tracing
from vyre_spec.arguments import Shape
from vyre_spec.signals import preserve_interrupts

if TYPE_CHECKING:
    from vyre.runtime.context import DeviceContext


@cache
@preserve_interrupts()
def _load_methods() -> ModuleType:
    """Import the array API on first use. It needs the frontend, which imports this module."""
    from vyre.array_api import methods

    return methods


@cache
@preserve_interrupts()
def load_interop() -> ModuleType:
    """Import the exchange with other libraries on first use. It needs every backend."""
    from vyre import array_interop

    return array_interop


def _define_method(name: str) -> Callable[..., Any]:
    """Return a method that calls the function `name` of `array_api.methods`."""

    def call_method(*arguments: Any) -> Any:
        method = _load_methods().METHODS[name]
        if vars(DeviceArray)[name] is call_method:  # later calls skip this function
            setattr(DeviceArray, name, method)
        return method(*arguments)

    call_method.__name__ = name
    return call_method


def _define_operator(name: str) -> tuple[Callable[..., "DeviceArray"], ...]:
    """Return the methods of the binary operator `name`: plain, reflected and in-place."""
    return tuple(_define_method(f"__{prefix}{name}__") for prefix in ("", "r", "i"))


class DeviceArray:
    """An array in device memory. It is accepted wherever a host array is, without a copy."""

    __array_priority__ = 100.0
    """NumPy's operators defer to this class, instead of copying the array to the host."""
    __slots__ = (
        "__weakref__",
        "allocation",
        "binding_key",
        "context",
        "dtype",
        "nbytes",
        "offset",
        "shape",
    )

    def __init__(
        self,
        context: "DeviceContext",
        allocation: Allocation,
        dtype: np.dtype[Any],
        shape: Shape,
        offset: int = 0,
    ) -> None:
        self.context = context
        self.allocation = allocation
        self.dtype = dtype
        self.shape = shape
        self.offset = offset
        self.nbytes = math.prod(shape) * context.get_storage_dtype(dtype).itemsize
        self.binding_key = f"{allocation.buffer.id} {offset} {dtype.num} {shape}"
        """Equal for arrays that bind identically. A string, because it caches its hash."""

    __hash__ = None  # type: ignore[assignment]
    __eq__ = _define_method("__eq__")
    __ne__ = _define_method("__ne__")
    __lt__ = _define_method("__lt__")
    __le__ = _define_method("__le__")
    __gt__ = _define_method("__gt__")
    __ge__ = _define_method("__ge__")
    __abs__ = _define_method("__abs__")
    __neg__: Callable[..., "DeviceArray"] = _define_method("__neg__")
    __pos__ = _define_method("__pos__")
    __invert__ = _define_method("__invert__")
    __divmod__ = _define_method("__divmod__")
    __rdivmod__ = _define_method("__rdivmod__")
    __getitem__: Callable[..., "DeviceArray"] = _define_method("__getitem__")
    __repr__ = _define_method("__repr__")
    __add__, __radd__, __iadd__ = _define_operator("add")
    __sub__, __rsub__, __isub__ = _define_operator("sub")
    __mul__, __rmul__, __imul__ = _define_operator("mul")
    __truediv__, __rtruediv__, __itruediv__ = _define_operator("truediv")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _define_operator("floordiv")
    __mod__, __rmod__, __imod__ = _define_operator("mod")
    __pow__, __rpow__, __ipow__ = _define_operator("pow")
    __matmul__, __rmatmul__, __imatmul__ = _define_operator("matmul")
    __and__, __rand__, __iand__ = _define_operator("and")
    __or__, __ror__, __ior__ = _define_operator("or")
    __xor__, __rxor__, __ixor__ = _define_operator("xor")
    __lshift__, __rlshift__, __ilshift__ = _define_operator("lshift")
    __rshift__, __rrshift__, __irshift__ = _define_operator("rshift")
    T = property(_define_method("T"), doc="The transpose of an array with two axes, as a view.")
    mT = property(_define_method("mT"), doc="The transpose of each matrix, as a view.")  # noqa: N815

    def __setitem__(self, key: Any, value: Any, /) -> None:
        _load_methods().set_item(self, key, value)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        return _load_methods().get_namespace(api_version)

    def to_device(self, device: str, /, *, stream: None = None) -> "DeviceArray":
        """Return the array on `device`: itself if it is there, and else a copy."""
        array: DeviceArray = _load_methods().move_array(self, device, stream)
        return array

    @property
    def base(self) -> "DeviceArray":
        """The contiguous array whose elements `layout` selects."""
        return self

    @property
    def layout(self) -> Layout:
        return create_dense_layout(self.shape)

    @property
    def is_contiguous(self) -> bool:
        """Whether the array is all of its `base`, in row-major order."""
        return self.base is self

    def shares_buffer(self, other: "DeviceArray") -> bool:
        """Return whether this array and `other` are views of one allocation."""
        return (
            type(other) in (DeviceArray, ArrayView)
            and self.base.allocation is other.base.allocation
        )

    def create_view(self, layout: Layout) -> "DeviceArray":
        """Return the elements of `base` that `layout` selects, without a copy."""
        if layout.is_whole(self.size):
            return DeviceArray(self.context, self.allocation, self.dtype, layout.shape, self.offset)
        return ArrayView(self, layout)

    @property
    def summary(self) -> str:
        """The array's type, for error messages. Unlike `repr`, it does not read the array."""
        return f"a device array of {self.dtype} with shape {self.shape}"

    @property
    def device(self) -> str:
        """The name of the device that holds the array, as in `vyre.list_devices()`."""
        return self.context.device.name

    @property
    def address(self) -> int:
        """The address of the first element, on a device whose memory has addresses."""
        return self.context.device.get_address(self.allocation.buffer) + self.offset

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{self.summary} is 0-dimensional, so it has no len()")
        return self.shape[0]

    def __iter__(self) -> Iterator["DeviceArray"]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        matches: object = self == value
        return isinstance(matches, DeviceArray) and bool(self.__array_namespace__().any(matches))

    def __format__(self, format_spec: str) -> str:
        """Format the only element by `format_spec`. An empty one gives the `repr`."""
        return format(self.item(), format_spec) if format_spec else repr(self)

    def __complex__(self) -> complex:
        return complex(self.item())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(
                f"{self.summary} is not a 0-dimensional integer array, so it cannot be an index"
            )
        return int(self)

    def __float__(self) -> float:
        return float(self.item())

    def item(self) -> Any:
        """Read the array's only element, and return it as a Python number."""
        if self.size != 1:
            cause = (
                f"a device array of shape {self.shape} is not one number: its size is {self.size}"
            )
            raise ArrayValueError(
                cause, "use its .numpy(), its .size, or a reduction such as xp.any"
            )
        return self.numpy().item()

    def all(self, *arguments: Any, **options: Any) -> Any:
        """Download the array, and return NumPy's `all(*arguments, **options)` of it."""
        return self.numpy().all(*arguments, **options)

    def any(self, *arguments: Any, **options: Any) -> Any:
        """Download the array, and return NumPy's `any(*arguments, **options)` of it."""
        return self.numpy().any(*arguments, **options)

    def reshape(self, shape: int | Sequence[int]) -> "DeviceArray":
        """Return the elements with `shape`, as a view if their strides allow one."""
        if type(shape) is tuple and shape == self.shape:
            return self
        if type(self) is DeviceArray and (shape == self.size or shape == (self.size,)):
            return DeviceArray(self.context, self.allocation, self.dtype, (self.size,), self.offset)
        array: DeviceArray = _load_methods().reshape(self, shape)
        return array

    def numpy(self) -> NDArray[Any]:
        """Return a host copy. Wait for the launches that write it, and raise if one failed."""
        reject_tracing("read a device array", "compute on the array, or read it outside")
        return self.context.download([self])[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"{self.summary} cannot be converted to a NumPy array with copy=False")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Return a DLPack capsule, as the array API standard defines it.

        The consumer's `stream` waits for the work so far. `max_version` is the newest format that
        it reads, `dl_device` the device that it asks for, and `copy` whether it needs a copy.
        """
        return load_interop().export_dlpack(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        device: tuple[int, int] = load_interop().get_dlpack_device(self)
        return device

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        interface: dict[str, Any] = load_interop().export_cuda_array_interface(self)
        return interface

    def check_writable(self, name: str) -> None:
        """Raise ArgumentError, which calls the array `name`, if it borrows read-only memory."""
        if reason := self.allocation.buffer.read_only_reason:
            raise create_read_only_error(name, reason)

    def check_distinct_elements(self, name: str) -> None:
        """Raise ArgumentError, which calls the array `name`, if it repeats an element."""
        if self.layout.is_broadcast:
            raise create_read_only_error(name, "it is a broadcast view, which repeats elements")

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_methods().restore_array, (self.numpy(),)

    def __copy__(self) -> "DeviceArray":
        array: DeviceArray = _load_methods().copy_array(self)
        return array

    def __deepcopy__(self, memo: dict[int, Any]) -> "DeviceArray":
        return self.__copy__()

    def read_rows(self, start: int, stop: int) -> NDArray[Any]:
        """Return `self.numpy()[start:stop]`, without reading the rest of the array."""
        start, stop, _ = slice(start, stop).indices(len(self))
        row_bytes = self.nbytes // max(len(self), 1)
        alignment = self.context.device.limits.offset_alignment
        skipped_count = start % (alignment // math.gcd(row_bytes, alignment))
        return self.slice_rows(start - skipped_count, max(start, stop)).numpy()[skipped_count:]

    @property
    def version(self) -> object:
        """A value that stays equal only while no command that could write the array is recorded."""
        is_shared = self.allocation.is_exported or self.allocation.buffer.is_borrowed
        return object() if is_shared else self.context.device.queue_position

    def slice_rows(self, start: int, stop: int) -> "DeviceArray":
        """Return a view of rows `start` to `stop`, which must be aligned as a plan's chunks are."""
        offset = self.offset + start * (self.nbytes // len(self)) if start < stop else self.offset
        return DeviceArray(
            self.context, self.allocation, self.dtype, (stop - start, *self.shape[1:]), offset
        )


class ArrayView(DeviceArray):
    """The elements of the contiguous array `base` that `layout` selects.

    It has no `allocation` or `binding_key`, so code that needs contiguous memory cannot misread it.
    """

    __slots__ = ("base", "layout")
    base: DeviceArray
    layout: Layout

    def __init__(self, base: DeviceArray, layout: Layout) -> None:
        self.base = base
        self.layout = layout
        self.context = base.context
        self.dtype = base.dtype
        self.shape = layout.shape
        self.nbytes = math.prod(layout.shape) * base.context.get_storage_dtype(base.dtype).itemsize

    def create_view(self, layout: Layout) -> DeviceArray:
        return self.base.create_view(layout)

    def numpy(self) -> NDArray[Any]:
        return self.__copy__().numpy()

    def check_writable(self, name: str) -> None:
        self.check_distinct_elements(name)
        self.base.check_writable(name)


def check_same_device(expected: "DeviceContext", actual: "DeviceContext") -> None:
    """Raise ArrayValueError unless the contexts `expected` and `actual` of two arrays are one."""
    if actual is not expected:
        name = expected.device.name
        cause = f"the arrays are on two devices, {name} and {actual.device.name}"
        raise ArrayValueError(cause, f"copy them with to_device(array, device={name!r})")

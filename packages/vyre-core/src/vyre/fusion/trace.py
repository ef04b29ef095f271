"""Records array functions as steps of the array IR."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NoReturn

from vyre.array import DeviceArray
from vyre.array.device_array import check_same_device
from vyre.array.errors import TracingError
from vyre.array.layout import Layout, create_dense_layout
from vyre.array.tracing import current_tracer
from vyre.frontend.captures import Captures
from vyre.fusion.graph import (
    INDICES,
    Buffer,
    Check,
    DType,
    Launch,
    Map,
    Operation,
    Reduce,
    Scalar,
    Step,
    View,
)
from vyre.fusion.reductions import DEPTH
from vyre.fusion.scalars import create_scalar
from vyre.runtime.context import DeviceContext
from vyre.runtime.kernel_cache import CompiledKernel
from vyre_spec import LimitError
from vyre_spec.arguments import Grid, Shape
from vyre_spec.limits import U32_MAX

type Operand = DeviceArray | Scalar


class TracedArray(DeviceArray):
    """An array whose shape is known and whose values are not: `layout` of `buffer` in `trace`."""

    __slots__ = ("buffer", "layout", "trace")
    layout: Layout

    def __init__(self, trace: "Trace", buffer: Buffer, layout: Layout) -> None:
        self.trace = trace
        self.buffer = buffer
        self.layout = layout
        self.context = trace.context
        self.dtype = buffer.dtype
        self.shape = layout.shape
        self.nbytes = layout.size * trace.context.get_storage_dtype(buffer.dtype).itemsize

    def create_view(self, layout: Layout) -> "TracedArray":
        return TracedArray(self.trace, self.buffer, layout)

    @property
    def is_contiguous(self) -> bool:
        return self.layout.is_whole(self.buffer.length)

    def shares_buffer(self, other: DeviceArray) -> bool:
        return self.trace.import_array(other).buffer is self.buffer

    def flatten_buffer(self) -> "TracedArray":
        """Return all of the buffer, which `layout` indexes, as an array of one axis."""
        return self.create_view(create_dense_layout((self.buffer.length,)))

    def slice_rows(self, start: int, stop: int) -> "TracedArray":
        return self.create_view(self.layout.slice_axis(0, range(start, stop)))

    def check_writable(self, name: str) -> None:
        self.check_distinct_elements(name)

    def numpy(self) -> NoReturn:
        raise self._create_read_error()

    @property
    def base(self) -> NoReturn:
        raise self._create_read_error()

    def __getattr__(self, name: str) -> NoReturn:
        if name in ("allocation", "offset"):
            raise self._create_read_error()
        raise AttributeError(f"a traced array has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"TracedArray(shape={self.shape}, dtype={self.dtype})"

    def _create_read_error(self) -> TracingError:
        tracer: object = current_tracer.get()
        if tracer is not self.trace:
            cause = (
                f"{self!r} has no values: it was kept from the trace of a function under vyre.jit"
            )
            return TracingError(cause, "return it from that function, and keep the result")
        cause = (
            f"the values of {self!r} are unknown while vyre.jit traces the function, "
            "so Python control flow and conversions cannot depend on them"
        )
        return TracingError(cause, "use xp.where, or return the array and test it outside")


class Trace:
    """The `steps` that compute on the device of `context`.

    Each of `inputs` is bound to an argument of the call, or else to an array in `constants`.
    """

    def __init__(self, context: DeviceContext) -> None:
        self.context = context
        self.steps: list[Step] = []
        self.inputs: list[Buffer] = []
        self.constants: list[DeviceArray] = []
        self.captures: list[Captures] = []
        """What the kernels in the trace have read from Python objects."""
        self._buffers: dict[Hashable, Buffer] = {}

    def declare_argument(self, array: DeviceArray, *, can_alias: bool) -> TracedArray:
        """Return a placeholder for `array`. If `can_alias`, views of one array share a buffer."""
        base = array.base
        buffer = Buffer(base.dtype, base.size, is_input=True)
        if can_alias:
            buffer = self._buffers.setdefault(get_memory_key(base), buffer)
        self.inputs.append(buffer)
        return TracedArray(self, buffer, array.layout)

    def import_array(self, array: DeviceArray) -> TracedArray:
        """Return `array` as an array of this trace. A real one is captured by reference."""
        if isinstance(array, TracedArray) and array.trace is self:
            return array
        base = array.base
        self.check_context(base.context)
        key = get_memory_key(base)
        if key not in self._buffers:
            self.declare_argument(base, can_alias=True)
            self.constants.append(base)
        return TracedArray(self, self._buffers[key], array.layout)

    def check_context(self, context: DeviceContext) -> None:
        """Raise unless `context` is that of this trace."""
        check_same_device(self.context, context)

    def create_empty(self, dtype: DType, shape: Shape) -> TracedArray:
        """Return an uninitialized array of `dtype` and `shape`."""
        return TracedArray(self, Buffer(dtype, _check_size(shape)), create_dense_layout(shape))

    def create_zeros(self, dtype: DType, shape: Shape) -> TracedArray:
        zeros = self.create_empty(dtype, shape)
        self.record_copy(zeros, create_scalar(0, dtype))
        return zeros

    def create_indices(self, layout: Layout) -> TracedArray:
        """Return the u32 array whose elements are the indices that `layout` gives."""
        _check_size(layout.shape)
        return TracedArray(self, INDICES, layout)

    def copy_array(self, source: DeviceArray) -> TracedArray:
        result = self.create_empty(source.dtype, source.shape)
        self.record_copy(result, source)
        return result

    def require_whole(self, array: DeviceArray) -> TracedArray:
        """Return `array` if it is all of a buffer in row-major order, and else a copy of it."""
        traced = self.import_array(array)
        return traced if traced.is_contiguous else self.copy_array(traced)

    def record_copy(self, out: DeviceArray, source: Operand) -> None:
        """Record that `source` is broadcast, cast, and stored in `out`, which it may overlap."""
        if isinstance(source, DeviceArray):
            source_view = self._get_view(source)
            out_view = self._get_view(out)
            if source_view == out_view:
                return
            if source_view.buffer is out_view.buffer:
                source = self.copy_array(source)
        self._append_map(out, Operation("copy", None, (out.dtype,), out.dtype), (source,))

    def record_map(
        self, operation: Operation, operands: Sequence[Operand], shape: Shape
    ) -> TracedArray:
        """Return `operation` of `operands`, which are broadcast to `shape`."""
        result = self.create_empty(operation.dtype, shape)
        self._append_map(result, operation, operands)
        return result

    def record_gather(self, source: DeviceArray, indices: DeviceArray) -> TracedArray:
        """Return the elements of the buffer of `source` at the u32 `indices`, or 0 beyond it."""
        result = self.create_empty(source.dtype, indices.shape)
        operation = Operation("gather", None, (INDICES.dtype,), INDICES.dtype)
        self._append_map(result, operation, (indices,), self._get_view(source).buffer)
        return result

    def record_reduction(self, operator: str, operand: DeviceArray) -> TracedArray:
        """Return each row of `operand`, of two elements or more, reduced by the IR's `operator`."""
        result = self.create_empty(operand.dtype, operand.shape[:-1])
        if result.size:
            _check_size(operand.shape)
            self.steps.append(
                Reduce(self._get_view(result), operator, self._get_view(operand), DEPTH)
            )
        return result

    def record_launch(
        self, kernel: CompiledKernel, arrays: Sequence[DeviceArray], grid: Grid, scalar_bytes: bytes
    ) -> None:
        """Record `grid` workgroups of `kernel`, on contiguous `arrays` and `scalar_bytes`."""
        self.steps.append(Launch(kernel, tuple(map(self._get_view, arrays)), grid, scalar_bytes))

    def record_check(self, function: Callable[..., None], *arrays: DeviceArray) -> None:
        """Record that each call waits for `arrays`, and passes their values to `function`."""
        views = [self._get_view(self.require_whole(array)) for array in arrays]
        self.steps.append(Check(function, tuple(views)))

    def _get_view(self, array: DeviceArray) -> View:
        traced = self.import_array(array)
        return View(traced.buffer, traced.layout)

    def _append_map(
        self,
        out: DeviceArray,
        operation: Operation,
        operands: Sequence[Operand],
        table: Buffer | None = None,
    ) -> None:
        views: list[View | Scalar] = []
        for operand in operands:
            if isinstance(operand, DeviceArray):
                buffer, layout = self._get_view(operand)
                views.append(View(buffer, layout.broadcast(out.shape)))
            else:
                views.append(operand)
        out_view = self._get_view(out)
        if out.size:
            self.steps.append(Map(out_view, operation, tuple(views), table))


def get_trace() -> Trace:
    """Return the trace of the array function that is running."""
    trace = current_tracer.get()
    assert isinstance(trace, Trace)
    return trace


def get_memory_key(base: DeviceArray) -> Hashable:
    """Return a key that is equal for the contiguous arrays that have the elements of `base`."""
    return base.allocation.buffer.id, base.offset, base.nbytes, base.dtype


def _check_size(shape: Shape) -> int:
    size = math.prod(shape)
    if size > U32_MAX:
        cause = f"an array of shape {shape} has {size:,} elements, and the limit is {U32_MAX:,}"
        raise LimitError(cause, "split the work")
    return size

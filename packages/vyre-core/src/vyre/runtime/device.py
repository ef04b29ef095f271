"""The interface that a driver implements. `DeviceContext` builds the rest of the runtime on it."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyre.array.foreign import DEFAULT_STREAM
from vyre.array.memory import DeviceBuffer
from vyre.compiler.lowering.traps import LOOP_CAP_WORD, TrapSite
from vyre.compiler.target import Target
from vyre.runtime.launch_timer import HostTimer, LaunchTimer
from vyre.runtime.workers import Task
from vyre_spec import BackendError, LimitError, Program, TrapError, VyreError
from vyre_spec.arguments import Grid, Shape

SMALL_TRANSFER_BYTES = 1 << 18
"""Up to this size, the cost of a transfer is its latency."""

type Bytes = NDArray[np.uint8]
type BufferRange = tuple[DeviceBuffer, int, int]
"""A buffer, a byte offset and a byte count."""
type KernelHandle = Any
"""What `Device.load_kernel` produces. Only that device interprets it."""
type LaunchHandle = Any
"""What `Device.bind_launch` returns. Only that device interprets it."""
type SequenceHandle = Any
"""What `Device.bind_sequence` returns. Only that device interprets it."""


class BindingError(LimitError):
    """An array is larger than `DeviceLimits.max_binding_bytes`."""


class OutOfMemoryError(LimitError):
    """The driver could not allocate memory."""


class DeviceLostError(BackendError):
    """The device stopped, or dropped work, and the contents of every device array are unknown."""

    def __init__(self, cause: str, fix: str = "") -> None:
        default_fix = "restart the process, and split any launch that runs for seconds"
        super().__init__(cause, fix or default_fix)


class InterruptedLaunchError(BackendError):
    """A signal handler raised during a launch, so the arrays that it writes are invalid."""

    def __init__(
        self,
        cause: str = "the launch that writes this array was interrupted",
        fix: str = "launch it again",
    ) -> None:
        super().__init__(cause, fix)


@dataclass(frozen=True, kw_only=True)
class DeviceLimits:
    """The limits by which the runtime sizes buffers and splits arrays into chunks."""

    max_buffer_bytes: int
    max_binding_bytes: int
    """The size of the largest array that one launch can bind."""
    offset_alignment: int
    """The byte offset of a view must be a multiple of this, which divides 256."""


@dataclass(frozen=True, kw_only=True)
class CompileOptions:
    target: Target
    inline_uniforms: tuple[str, ...] = ()
    """The uniform buffers whose contents are passed in `scalar_bytes` instead of being bound."""
    vectorize: bool = True


@dataclass(frozen=True, kw_only=True)
class KernelBinary:
    """A compiled program, and the facts about it that the runtime uses."""

    code: Any
    """Only the device that compiled it interprets it."""
    traps: tuple[TrapSite, ...] = ()
    status_word_count: int = 0
    """The number of u32 words of the status buffer, initially zero, that a launch may write."""
    always_writes_status: bool = False
    """Whether a status of zeros means that the launch failed."""
    write_only_buffers: tuple[str, ...] = ()
    overwritten_buffers: tuple[tuple[str, int], ...] = ()
    """Write-only buffers, with the number of elements that each workgroup on x always writes."""
    atomic_buffers: tuple[str, ...] = ()
    """The buffers that must be aligned to be borrowed, because atomics access them."""
    can_vectorize: bool = False
    """Whether compiling again with `vectorize=True` would produce different code."""


class BufferView(NamedTuple):
    """An array of `shape` that occupies `byte_count` bytes of `buffer` from byte `offset`."""

    buffer: DeviceBuffer
    offset: int
    byte_count: int
    shape: Shape


class Device(ABC):
    """Memory, a compiler and one in-order command queue.

    Commands may run after the method that enqueues them has returned, and must keep their buffers
    alive until then. A command is enqueued entirely or not at all, even if the caller is
    interrupted. The caller holds `DeviceContext.lock`, so no method needs to be thread-safe.
    """

    name: str
    """The backend's name and, if the backend has several devices, an index, as in `cuda:0`."""
    limits: DeviceLimits
    target: Target
    bool_dtype: np.dtype[Any] = np.dtype(np.uint32)
    """The type in which buffers store a bool."""
    shares_host_memory = False
    """Whether the device is the host itself. It then finishes each command before it returns, works
    in a forked child, and implements `import_buffer` and `get_address`."""
    trap_flag = ctypes.c_uint32()
    """A device that shares memory with other libraries has its own, and sets it when a launch
    fails. The runtime reads it without waiting, and clears it."""

    @abstractmethod
    def allocate_buffer(self, byte_count: int, purpose: str) -> DeviceBuffer:
        """Return a buffer of `byte_count` bytes, or raise an OutOfMemoryError naming `purpose`."""

    @abstractmethod
    def copy_to_device(self, buffer: DeviceBuffer, data: Bytes) -> None:
        """Copy `data` to the start of `buffer`. The caller may modify `data` afterwards."""

    @abstractmethod
    def copy_to_host(self, buffer: DeviceBuffer, offset: int, destination: Bytes) -> None:
        """Wait for earlier commands, and fill `destination` from byte `offset` of `buffer`."""

    @abstractmethod
    def copy_buffer(
        self,
        source: DeviceBuffer,
        source_offset: int,
        destination: DeviceBuffer,
        destination_offset: int,
        byte_count: int,
    ) -> None:
        """Enqueue a copy from `source_offset` in `source` to `destination_offset` in `destination`.

        It copies `byte_count` bytes, which may be rounded up to a multiple of 4.
        """

    @abstractmethod
    def fill_zero(self, buffer: DeviceBuffer, byte_count: int) -> None:
        """Enqueue a command that zeroes the first `byte_count` bytes of `buffer`."""

    @abstractmethod
    def compile_program(self, program: Program, options: CompileOptions) -> KernelBinary:
        """Compile the valid, linked `program` with `options`. It has no side effects.

        Raise LimitError if the program needs more resources than the device has.
        """

    @abstractmethod
    def serialize_code(self, code: Any) -> bytes:
        """Return the `code` of a binary as bytes for the disk cache. They must not be a pickle."""

    @abstractmethod
    def deserialize_code(self, data: bytes) -> Any:
        """Return the code from which `serialize_code` made `data`."""

    @abstractmethod
    def load_kernel(self, binary: KernelBinary) -> Task[KernelHandle]:
        """Return a task that loads `binary` into the driver. It may run in the background."""

    @abstractmethod
    def bind_launch(
        self,
        kernel: KernelHandle,
        views: Mapping[str, BufferView],
        grid: Grid,
        status_buffer: DeviceBuffer,
    ) -> LaunchHandle:
        """Precompute a launch of `grid` workgroups of `kernel`, with `views` by buffer name.

        The launch reports errors in `status_buffer`. The result is cached, and enqueued any number
        of times. Raise BindingError if a view is too large.
        """

    @abstractmethod
    def enqueue_launch(self, launch: LaunchHandle, scalar_bytes: bytes, status_offset: int) -> bool:
        """Enqueue `launch`, whose status starts at word `status_offset` of the status buffer.

        `scalar_bytes` holds the inline uniforms in declaration order, each padded to 16 bytes.
        Return False if `flush_if_needed` would now do nothing, so that the caller can skip it. With
        `shares_host_memory`, return False only if the launch has succeeded.
        """

    @abstractmethod
    def flush_commands(self) -> None:
        """Start the enqueued commands, without waiting for them."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait until all enqueued commands have finished and all dropped buffers are freed."""

    @property
    @abstractmethod
    def queue_position(self) -> object:
        """A value that changes whenever a command is enqueued."""

    @property
    def is_lost(self) -> bool:
        """Whether DeviceLostError has been raised."""
        return False

    def prefers_zero_kernel(self, byte_count: int, buffer_count: int) -> bool:
        """Return whether a launch would now zero `byte_count` bytes faster than `fill_zero`.

        They are one of `buffer_count` buffers that are zeroed together.
        """
        return False

    def bind_sequence(
        self, launches: Sequence[tuple[LaunchHandle, bytes]]
    ) -> SequenceHandle | None:
        """Return `launches`, each with its scalar bytes, as one command if that is faster."""
        return None

    def enqueue_sequence(self, sequence: SequenceHandle, status_offsets: list[int]) -> None:
        """Enqueue `sequence`, the statuses of whose launches start at `status_offsets`."""
        raise NotImplementedError

    def create_timer(self) -> LaunchTimer:
        """Return the timer for `vyre.profile`. Override this if the device has its own clock."""
        return HostTimer(self.synchronize)

    def select_target(self, program: Program) -> Target:
        """Return the target for `program`. Override this to refine `target` with probes."""
        return self.target

    def read_ranges(self, ranges: Sequence[BufferRange]) -> list[Bytes]:
        """Wait for all commands, and return the contents of `ranges`, at most a few MiB in all.

        Override this if one wait for all the ranges is faster than one for each.
        """
        self.synchronize()
        contents = [np.empty(byte_count, np.uint8) for _, _, byte_count in ranges]
        for (buffer, offset, _), destination in zip(ranges, contents, strict=True):
            self.copy_to_host(buffer, offset, destination)
        return contents

    def decode_status(self, binary: KernelBinary, grid: Grid, words: list[int]) -> VyreError | None:
        """Return the error, if any, in the status `words` of a launch of `binary` on `grid`.

        For trap k, word 2k + 1 is 1 if it was reached, and word 2k + 2 is the complement of its
        value. Word 0, and any after those of the traps, are for the device's own use.
        """
        start = LOOP_CAP_WORD + 1
        for site, is_reached, complement in zip(
            binary.traps, words[start::2], words[start + 1 :: 2], strict=False
        ):
            if is_reached:
                return TrapError(site.message, ~complement & 0xFFFFFFFF, str(site.at or ""))
        return None

    def flush_if_needed(self) -> None:  # noqa: B027 - optional
        """Flush if enough work is enqueued. It is called after a user's launch or op."""

    def drop_cached_bindings(self) -> None:  # noqa: B027 - optional
        """Drop any cached object that keeps a buffer alive."""

    # Memory that is shared with other libraries. A stream is numbered as in DLPack.

    def get_address(self, buffer: DeviceBuffer) -> int:
        """Return the address of `buffer` in the device's memory."""
        raise NotImplementedError

    def import_buffer(
        self, address: int, byte_count: int, owner: object, stream: int = DEFAULT_STREAM
    ) -> DeviceBuffer:
        """Return a buffer that borrows `byte_count` bytes at `address`, and keeps `owner` alive.

        Later commands wait for the work that `stream` has now. While the buffer exists,
        `flush_if_needed` makes `stream` wait for them in turn.
        """
        raise NotImplementedError

    def alias_memory(self, address: int, byte_count: int) -> DeviceBuffer:
        """Return a buffer for `byte_count` borrowed bytes at `address`, which keeps no owner."""
        raise NotImplementedError

    def export_buffer(  # noqa: B027 - optional
        self, buffer: DeviceBuffer, user: object, owner: object, stream: int
    ) -> None:
        """Make `stream` wait for the commands so far, so that another library can use `buffer`.

        Keep `owner` alive until `user` is deleted, and the work in `stream` until then has ended.
        """

    def rebind_launch(self, launch: LaunchHandle, addresses: Sequence[int]) -> None:
        """Move the first views of `launch` to `addresses`. Only a device with streams needs it."""
        raise NotImplementedError

    def order_streams(self, earlier: int, later: int) -> None:
        """Make future work in the stream `later` wait for all that the stream `earlier` has now."""
        raise NotImplementedError

    def hold_owners(
        self, addresses: Sequence[int], sizes: Sequence[int], owners: Sequence[object]
    ) -> None:
        """Keep the `owners` of memory of `sizes` at `addresses` alive for the commands so far."""
        raise NotImplementedError

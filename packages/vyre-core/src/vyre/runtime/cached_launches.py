"""Launches of a kernel that are repeated without validation, on device, host or foreign arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from itertools import combinations
from operator import attrgetter, call, mod
from typing import Any

import numpy as np

from vyre.array import DeviceArray
from vyre.array.foreign import DEFAULT_STREAM, find_producer
from vyre.runtime.context import DeviceContext
from vyre.runtime.host_memory import get_binding_key, report_partial_results
from vyre.runtime.launcher import BoundLaunch


class _KeyGetters(dict[type, Callable[[Any], Hashable]]):
    def __missing__(self, type_: type) -> Callable[[Any], Hashable]:
        producer = find_producer(type_)
        if producer is None:
            raise KeyError(type_)
        return self.setdefault(type_, producer.get_signature)


KEY_GETTERS = _KeyGetters({np.ndarray: get_binding_key})
"""For each other library's type of array, what `binding_key` is for a device array."""
KEY_ERRORS = KeyError, TypeError, RuntimeError
"""Those of another type of array, of a key that is a list, and of a sparse or nested tensor."""


class CachedLaunch(ABC):
    """Repeats `launch` in `context`. `counts` are the scalars that follow the caller's."""

    __slots__ = ("_launch", "context", "counts")

    def __init__(
        self, context: DeviceContext, launch: BoundLaunch, counts: tuple[int, ...]
    ) -> None:
        self.context = context
        self.counts = counts
        self._launch = launch

    @abstractmethod
    def try_enqueue(self, arrays: Sequence[Any], scalar_bytes: bytes) -> bool:
        """Launch on `arrays` and the packed `scalar_bytes`, or return False if they need checks.

        `arrays` have the keys of those of the first launch.
        """


class DeviceLaunch(CachedLaunch):
    """A launch on device arrays alone."""

    __slots__ = ()

    def try_enqueue(self, arrays: Sequence[Any], scalar_bytes: bytes) -> bool:
        context = self.context
        launch = self._launch
        if arrays[0].context is not context:  # two devices can borrow one address
            return False
        with context.lock:
            write_only_ids = launch.write_only_buffer_ids
            if write_only_ids and context.errors.find_invalid_buffers(write_only_ids):
                return False
            if context.launcher.enqueue_launch(launch, scalar_bytes):
                context.device.flush_if_needed()
        return True


class HostLaunch(CachedLaunch):
    """A launch on borrowed NumPy arrays, of which it writes the buffers `output_names`."""

    __slots__ = ("_output_names",)

    def __init__(
        self,
        context: DeviceContext,
        launch: BoundLaunch,
        counts: tuple[int, ...],
        output_names: Sequence[str],
    ) -> None:
        super().__init__(context, launch, counts)
        self._output_names = output_names

    def try_enqueue(self, arrays: Sequence[Any], scalar_bytes: bytes) -> bool:
        context = self.context
        with context.lock:
            try:
                if context.launcher.enqueue_launch(self._launch, scalar_bytes):
                    context.errors.raise_errors()
            except BaseException as error:
                report_partial_results(error, self._output_names)
                raise
        return True


class ForeignLaunch(CachedLaunch):
    """A copy of `original` for `arrays`, some of them PyTorch's or CuPy's, at any addresses.

    `views` has what `original` binds: the contiguous `arrays` as device arrays, then any tables.
    """

    def __init__(
        self, original: CachedLaunch, arrays: Sequence[Any], views: Sequence[DeviceArray]
    ) -> None:
        context = original.context
        kernel = original._launch.kernel
        launch = context.launcher.create_bound_launch(kernel, views, original._launch.grid)
        super().__init__(context, launch, original.counts)
        self._ordinal = int(context.device.name.partition(":")[2])
        producers = [find_producer(type(array)) for array in arrays]
        self._address_getters = [
            producer.get_address if producer else attrgetter("address") for producer in producers
        ]
        self._stream_getters = tuple({producer.get_stream for producer in producers if producer})
        own_arrays = [array for array in arrays if type(array) is DeviceArray]
        self._has_borrowed_array = any(x.allocation.buffer.is_borrowed for x in own_arrays)
        self._sizes = [view.nbytes for view in views[: len(arrays)]]
        self._item_sizes = [view.dtype.itemsize for view in views[: len(arrays)]]
        self._exclusive_pairs = [
            (first, second, self._sizes[first], self._sizes[second])
            for first, second in combinations(range(len(arrays)), 2)
            if {first, second}.intersection(kernel.writable_indices)
        ]
        self._bound_addresses: list[int] | None = None

    def try_enqueue(self, arrays: Sequence[Any], scalar_bytes: bytes) -> bool:
        addresses = list(map(call, self._address_getters, arrays))
        context = self.context
        device = context.device
        launch = self._launch
        with context.lock:
            if addresses != self._bound_addresses and not self._try_rebind(addresses):
                return False
            write_only_ids = launch.write_only_buffer_ids
            if write_only_ids and context.errors.find_invalid_buffers(write_only_ids):
                return False
            streams: tuple[int, ...] = ()
            for get_stream in self._stream_getters:
                if stream := get_stream(self._ordinal):
                    device.order_streams(stream, DEFAULT_STREAM)
                    streams += (stream,)
            context.launcher.enqueue_launch(launch, scalar_bytes)
            device.hold_owners(addresses, self._sizes, arrays)
            for stream in streams:
                device.order_streams(DEFAULT_STREAM, stream)
            if self._has_borrowed_array:
                device.flush_if_needed()
        return True

    def _try_rebind(self, addresses: list[int]) -> bool:
        """Move the launch to `addresses`, unless one is null or misaligned, or two overlap."""
        if 0 in addresses or any(map(mod, addresses, self._item_sizes)):
            return False
        for first, second, first_size, second_size in self._exclusive_pairs:
            if -second_size < addresses[second] - addresses[first] < first_size:
                return False
        self._bound_addresses = None  # unknown, if this is interrupted
        if self._launch.accumulation:
            self._launch.accumulation.move_views(addresses)
        else:
            self.context.device.rebind_launch(self._launch.handle, addresses)
        self._bound_addresses = addresses
        return True

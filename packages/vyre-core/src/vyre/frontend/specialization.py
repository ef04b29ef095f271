"""A translated kernel, and the transfer of its arguments to and from a backend."""

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from vyre.array import DeviceArray, to_array
from vyre.array.foreign import find_producer
from vyre.backends.math_fallback import adapt_program
from vyre.backends.registry import find_host_context, is_backend_of, resolve_backend
from vyre.frontend.translation import Translation
from vyre.lru_cache import LRUCache
from vyre.runtime.backend import DeviceBackend
from vyre.runtime.cached_launches import (
    KEY_ERRORS,
    KEY_GETTERS,
    CachedLaunch,
    DeviceLaunch,
    ForeignLaunch,
    HostLaunch,
)
from vyre.runtime.context import DeviceContext
from vyre.runtime.host_memory import borrow_array, report_partial_results
from vyre.runtime.kernel_cache import CompiledKernel
from vyre.runtime.revalidation import launch_in_place
from vyre.runtime.scalars import ScalarPacker
from vyre_spec import Access, ArgumentError, Backend, Buffer, Tensor
from vyre_spec.arguments import Argument, Grid, parse_argument
from vyre_spec.types import Element, get_axis_count, get_stored_type


class KernelSpecialization:
    """A kernel for one choice of types and constants.

    The buffers of its program are `arrays` and `scalars`, each in order, and then its tables.
    """

    def __init__(self, translation: Translation) -> None:
        self.translation = translation
        self.program = translation.program
        host_buffers = [buffer for buffer in self.program.buffers if buffer.access.from_host]
        self.scalars = [buffer for buffer in host_buffers if buffer.access is Access.UNIFORM]
        self.arrays = [
            buffer
            for buffer in host_buffers
            if buffer not in self.scalars and buffer.name not in translation.tables
        ]
        self._scalar_names = tuple(buffer.name for buffer in self.scalars)
        self._scalar_packer = ScalarPacker(self.scalars)
        self._device_tables: dict[DeviceContext, list[DeviceArray]] = {}
        self._launch_caches: tuple[LRUCache[Hashable, Any], ...] = ()
        """The launcher's cache of each device on which this has a `CachedLaunch`."""

    def try_cached_launch(
        self,
        key: Hashable,
        arrays: Sequence[Any],
        scalars: tuple[Any, ...],
        backend: str | Backend | None,
    ) -> bool:
        """Launch from the cache if `key` and the bindings of `arrays` match an earlier launch.

        `scalars` are this launch's scalar arguments. Return False on a cache miss, or if `backend`
        is not the one that holds `arrays`.
        """
        try:
            cache_key = self._create_cache_key(key, arrays)
            for cache in self._launch_caches:
                if launch := cache.get(cache_key):
                    break
            else:
                return False
        except KEY_ERRORS:
            return False
        if type(launch) is HostLaunch:
            if find_host_context(backend) is not launch.context:
                return False
        elif backend is not None and not is_backend_of(backend, launch.context):
            return False
        scalar_bytes = self._scalar_packer.pack_scalars(scalars + launch.counts)
        is_launched: bool = launch.try_enqueue(arrays, scalar_bytes)
        return is_launched

    def cache_foreign_launch(
        self, key: Hashable, arrays: Sequence[Any], views: Sequence[Any]
    ) -> None:
        """Cache the launch under `key` on `views` for `arrays`, if they are PyTorch's or CuPy's."""
        is_shared = all(
            type(view) is DeviceArray and (view is array or view.allocation.buffer.is_borrowed)
            for array, view in zip(arrays, views, strict=True)
        )
        if not is_shared or not any(find_producer(type(array)) for array in arrays):
            return
        context = views[0].context
        with context.lock:
            if original := context.launcher.cache.get(self._create_cache_key(key, views)):
                bound_views = self.get_bound_arrays(context, views)
                self._cache_launch(key, arrays, ForeignLaunch(original, arrays, bound_views))

    def _cache_launch(self, key: Hashable, arrays: Sequence[Any], launch: CachedLaunch) -> None:
        """Cache `launch` for `key` and `arrays`, unless one of those has no key."""
        cache = launch.context.launcher.cache
        with suppress(*KEY_ERRORS):
            cache.put(self._create_cache_key(key, arrays), launch)
        if cache not in self._launch_caches:
            self._launch_caches += (cache,)

    def _create_cache_key(self, key: Hashable, arrays: Sequence[Any]) -> Hashable:
        parts: tuple[Hashable, ...] = self, key
        for array in arrays:
            type_ = type(array)
            parts += (array.binding_key if type_ is DeviceArray else KEY_GETTERS[type_](array),)
        return parts

    def launch(
        self,
        arrays: Sequence[Any],
        scalars: Sequence[Any],
        grid: Grid,
        backend: str | Backend | None,
        check: Sequence[str],
        *,
        key: Hashable,
        counts: tuple[int, ...] = (),
        write_only_indices: Sequence[int] = (),
    ) -> None:
        """Run `grid` workgroups on `backend`, updating `arrays` in place, and cache it under `key`.

        The arrays at `write_only_indices` will be overwritten, so they are not uploaded. `counts`
        follow `scalars`; like `grid`, they must depend on `key` alone. `check` names the dynamic
        checks that the backend must perform.
        """
        arguments = self.parse_arrays(arrays)
        backend = resolve_backend(backend, arrays)
        if check and not getattr(backend, "CHECKS", ()):
            cause = f"backend {backend.name!r} has no checks, but check={check!r} was passed"
            raise ArgumentError(cause, 'use backend="reference"')
        scalar_bytes = self._scalar_packer.pack_scalars([*scalars, *counts])
        if not isinstance(backend, DeviceBackend):
            self._run_on_host(backend, arguments, scalar_bytes, grid, check)
            return
        context = backend.select_context(arrays)
        with context.lock:
            kernel = context.kernels.get_kernel(
                self.program, backend.target, grid, self._scalar_names
            )
            device_arrays = [
                _to_device_array(context, kernel, index, argument, index in write_only_indices)
                for index, argument in enumerate(arguments)
            ]
            borrowed_outputs = [
                buffer.name
                for index, (buffer, array) in enumerate(
                    zip(self.arrays, device_arrays, strict=True)
                )
                if array.allocation.buffer.is_borrowed
                and array is not arrays[index]
                and buffer.access.writable
                and index not in write_only_indices  # those are new arrays
            ]
            if borrowed_outputs:  # an earlier error must come before any write
                context.errors.raise_errors(_get_input_ids(kernel, device_arrays))
            bound_arrays = self.get_bound_arrays(context, device_arrays)
            try:
                launch = launch_in_place(context, kernel, bound_arrays, grid, scalar_bytes)
                self._finish_host_arrays(context, arrays, device_arrays)
            except BaseException as error:
                report_partial_results(error, borrowed_outputs)
                raise
            if backend.target is None and arrays and all(type(x) is DeviceArray for x in arrays):
                self._cache_launch(key, arrays, DeviceLaunch(context, launch, counts))
            elif (
                backend.target is None
                and arrays
                and all(
                    x.allocation.buffer.is_borrowed and x is not array
                    for x, array in zip(device_arrays, arrays, strict=True)
                )
            ):
                host_launch = HostLaunch(context, launch, counts, borrowed_outputs)
                self._cache_launch(key, arrays, host_launch)
            context.device.flush_if_needed()

    def parse_arrays(self, arrays: Sequence[Any]) -> list[Argument]:
        """Check `arrays` against the types of their buffers."""
        return [
            parse_argument(buffer.name, self._get_argument_element(buffer), value)
            for buffer, value in zip(self.arrays, arrays, strict=True)
        ]

    def get_bound_arrays(
        self, context: DeviceContext, arrays: Sequence[DeviceArray]
    ) -> list[DeviceArray]:
        """Return what a launch on `arrays` binds in `context`: those, and then the tables."""
        return self._flatten_components(arrays) + self._get_device_tables(context)

    def _get_argument_element(self, buffer: Buffer) -> Element:
        """Return the element type of the argument for `buffer`, with any component axes."""
        if component_shape := self.translation.component_shapes.get(buffer.name):
            rank = get_axis_count(buffer.element) + len(component_shape)
            return Tensor(element=get_stored_type(buffer.element), rank=rank)
        return buffer.element

    def _flatten_components(self, arrays: Sequence[Any]) -> list[Any]:
        """Return `arrays` with the axes of vectors and matrices merged into the axis before."""
        flattened = list(arrays)
        for index, buffer in enumerate(self.arrays if self.translation.component_shapes else ()):
            if buffer.name in self.translation.component_shapes:
                shape = arrays[index].shape
                axis = get_axis_count(buffer.element) - 1
                flattened[index] = arrays[index].reshape((*shape[:axis], math.prod(shape[axis:])))
        return flattened

    def _finish_host_arrays(
        self, context: DeviceContext, arrays: Sequence[Any], device_arrays: Sequence[DeviceArray]
    ) -> None:
        """Raise the launch's error and update the host `arrays`, unless its results are resident.

        `device_arrays` has what the launch used in `context` for each of `arrays`.
        """
        host_indices = [k for k, array in enumerate(arrays) if type(array) is not DeviceArray]
        output_indices = [k for k in host_indices if self.arrays[k].access.writable]
        if output_indices or len(host_indices) == len(arrays):
            copied = [
                k for k in output_indices if not device_arrays[k].allocation.buffer.is_borrowed
            ]
            context.download([device_arrays[k] for k in copied], [arrays[k] for k in copied])

    def _get_device_tables(self, context: DeviceContext) -> list[DeviceArray]:
        if context not in self._device_tables:
            tables = self.translation.tables
            self._device_tables[context] = [context.upload(tables[name], name) for name in tables]
        return self._device_tables[context]

    def _run_on_host(
        self,
        backend: Backend,
        arguments: list[Argument],
        scalar_bytes: bytes,
        grid: Grid,
        check: Sequence[str],
    ) -> None:
        """Run on a `backend` that takes host arrays, and copy its results into `arguments`.

        `scalar_bytes` holds the packed scalar arguments, `grid` the workgroup counts, and `check`
        the names of the checks to enable.
        """
        inputs = self._scalar_packer.unpack_scalars(scalar_bytes) | self.translation.tables
        host_arrays = self._flatten_components(list(map(to_array, arguments)))
        for buffer, array in zip(self.arrays, host_arrays, strict=True):
            inputs[buffer.name] = array
        options: dict[str, Any] = {"check": check} if check else {}
        program = adapt_program(self.program, backend)
        results = backend.run(program, inputs, sizes={}, workgroups=grid, **options)
        for buffer, argument in zip(self.arrays, arguments, strict=True):
            if not buffer.access.writable:
                continue
            destination = argument.data
            result = np.asarray(results[buffer.name]).reshape(argument.shape)
            if isinstance(destination, DeviceArray):
                context = destination.context
                context.overwrite_array(destination, context.upload(result, buffer.name))
            else:
                destination[...] = result


def _to_device_array(
    context: DeviceContext,
    kernel: CompiledKernel,
    index: int,
    argument: Argument,
    is_write_only: bool,
) -> DeviceArray:
    """Return `argument`, array `index` of `kernel`, on the device of `context`.

    A host array is borrowed if possible, and else uploaded unless `is_write_only`.
    """
    if isinstance(argument.data, DeviceArray):
        return argument.data
    name = kernel.buffer_names[index]
    host_array = to_array(argument)
    is_converted = not isinstance(argument.data, np.ndarray) or not argument.data.dtype.isnative
    is_misaligned = name in kernel.binary.atomic_buffers and not host_array.flags.aligned
    if not (is_converted or is_misaligned):
        borrowed = borrow_array(context, host_array)
        if borrowed is not None:
            return borrowed
    if is_write_only:
        return context.create_empty(host_array.dtype, host_array.shape, name)
    return context.upload(host_array, name)


def _get_input_ids(kernel: CompiledKernel, arrays: Sequence[DeviceArray]) -> list[int]:
    """Return the buffer id of each of `arrays` that `kernel` reads."""
    return [
        array.allocation.buffer.id
        for name, array in zip(kernel.buffer_names, arrays, strict=False)
        if name not in kernel.binary.write_only_buffers
    ]

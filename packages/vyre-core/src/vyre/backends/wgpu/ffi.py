"""The calls of wgpu-native that the backend makes once a device is open.

wgpu-py's wrappers cost more than a launch can afford, and their `__del__` methods would discard an
interrupt. Only this module and `cffi_types` use its private API, so its minor version is pinned.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import wgpu
from cffi import FFI
from numpy.typing import NDArray
from wgpu.backends.wgpu_native import _api
from wgpu.backends.wgpu_native._ffi import ffi, lib

from vyre.backends.wgpu.cffi_types import patch_cffi_type_lookup
from vyre.runtime.device import DeviceLostError, OutOfMemoryError
from vyre.runtime.shutdown import skip_inherited_exit_handlers
from vyre_spec import Access, BackendError

type Handle = Any
"""A pointer to an object of wgpu-native, which is released after the last reference to it."""

set_pipeline = lib.wgpuComputePassEncoderSetPipeline
set_bind_group = lib.wgpuComputePassEncoderSetBindGroup
dispatch_workgroups = lib.wgpuComputePassEncoderDispatchWorkgroups
end_pass = lib.wgpuComputePassEncoderEnd
clear_buffer = lib.wgpuCommandEncoderClearBuffer
copy_buffer = lib.wgpuCommandEncoderCopyBufferToBuffer
write_timestamp = lib.wgpuCommandEncoderWriteTimestamp
resolve_queries = lib.wgpuCommandEncoderResolveQuerySet

_USAGE = wgpu.BufferUsage
GENERAL_USAGE = _USAGE.STORAGE | _USAGE.UNIFORM | _USAGE.COPY_SRC | _USAGE.COPY_DST
_BINDING_TYPES = {
    Access.READ_ONLY: lib.WGPUBufferBindingType_ReadOnlyStorage,
    Access.READ_WRITE: lib.WGPUBufferBindingType_Storage,
    Access.UNIFORM: lib.WGPUBufferBindingType_Uniform,
}
_LOSS_MESSAGE_PREFIX = "The WGPU device was lost"
_log_error = _api.error_handler.log_error
_callback_ffi = FFI()

_unreferenced_handles: deque[Any] = deque()
_loss_messages: list[str] = []
_map_callbacks: list[Any] = []
"""Never freed: wgpu may call one long after its buffer was abandoned."""


@dataclass(slots=True)
class Encoder:
    handle: Handle
    submission_indices: list[int] = field(default_factory=list)
    """Empty until the queue has accepted the commands."""


class MapRequest:
    """The status of the latest `map_buffer` of one buffer."""

    def __init__(self) -> None:
        self.statuses: list[int] = []
        # C lets the callback ignore the arguments after the first, so `append` can be the callback.
        callback = _callback_ffi.callback("void(uint32_t)", self.statuses.append)
        _map_callbacks.append(callback)
        self.callback_info = ffi.new("WGPUBufferMapCallbackInfo *")
        self.callback_info.mode = lib.WGPUCallbackMode_AllowProcessEvents
        self.callback_info.callback = ffi.cast("WGPUBufferMapCallback", callback)

    def is_finished(self) -> bool:
        return bool(self.statuses)

    def has_succeeded(self) -> bool:
        return self.statuses == [lib.WGPUMapAsyncStatus_Success]


def patch_wgpu() -> None:
    """Prepare wgpu-py for the runtime. Call this before its first use."""
    patch_cffi_type_lookup()
    _api.error_handler.log_error = _record_device_loss
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_abandon_driver)


def _record_device_loss(message: str) -> None:
    """Log `message`, and record it if it reports a lost device, for which wgpu-py never raises."""
    if message.startswith(_LOSS_MESSAGE_PREFIX):
        _loss_messages.append(message)
    _log_error(message)


def _abandon_driver() -> None:
    """Disable finalizers in a forked child, which must not release its parent's objects."""
    for wrapper_type in (_api.GPUObjectBase, _api.GPUAdapter):
        wrapper_type.__del__ = lambda _: None
    skip_inherited_exit_handlers()


def _call_checked(function: Callable[..., Any], action: str, *arguments: Any) -> Any:
    """Call `function(*arguments)`, and raise wgpu's errors as vyre's, which name `action`."""
    loss_count = len(_loss_messages)
    error_message = ""
    try:
        result = function(*arguments)
    except wgpu.GPUError as error:
        error_message = f"{type(error).__name__}: {str(error).strip()}"
    # wgpu-native reports most losses and failed allocations as validation errors.
    if len(_loss_messages) > loss_count or "device is lost" in error_message:
        raise DeviceLostError(f"the device was lost before it could {action}")
    if "OutOfMemory" in error_message or "Not enough memory" in error_message:
        cause = f"the device is out of memory, and could not {action}"
        raise OutOfMemoryError(cause, "delete device arrays, or split the data")
    if error_message:
        cause = f"the driver refused to {action}: {error_message:.2000}"
        raise BackendError(cause, "try another adapter, and report this")
    return result


def _release_when_unreferenced(pointer: Any) -> Handle:
    return ffi.gc(pointer, _unreferenced_handles.append)


def release_unreferenced_handles() -> None:
    """Release the objects of collected handles. The caller holds a context's lock.

    A forked child cannot take one, so it releases nothing.
    """
    while _unreferenced_handles:
        try:
            pointer = _unreferenced_handles.popleft()
        except IndexError:  # the thread of another device took the last one
            return
        _get_release_function(ffi.typeof(pointer))(pointer)


@cache
def _get_release_function(pointer_type: Any) -> Any:
    object_name = pointer_type.item.cname.removeprefix("struct WGPU").removesuffix("Impl")
    return getattr(lib, f"wgpu{object_name}Release")


def get_handle(wrapper: Any) -> Any:
    return wrapper._internal


def create_buffer(device: wgpu.GPUDevice, size: int, usage: int, purpose: str) -> Handle:
    descriptor = ffi.new("WGPUBufferDescriptor *", {"size": size, "usage": usage})
    action = f"allocate {size:,} bytes for {purpose}"
    create = _api.libf.wgpuDeviceCreateBuffer
    return _release_when_unreferenced(_call_checked(create, action, get_handle(device), descriptor))


def create_bind_group_layout(
    device: wgpu.GPUDevice, bindings: Sequence[tuple[int, Access, bool]]
) -> Handle:
    """Create a bind group layout of `bindings` on `device`.

    Each is a binding number, an access and whether the offset is dynamic.
    """
    entries = ffi.new(
        "WGPUBindGroupLayoutEntry[]",
        [
            {
                "binding": number,
                "visibility": wgpu.ShaderStage.COMPUTE,
                "buffer": {"type": _BINDING_TYPES[access], "hasDynamicOffset": is_dynamic},
            }
            for number, access, is_dynamic in bindings
        ],
    )
    fields = {"entryCount": len(entries), "entries": entries}
    descriptor = ffi.new("WGPUBindGroupLayoutDescriptor *", fields)
    create = _api.libf.wgpuDeviceCreateBindGroupLayout
    return _release_when_unreferenced(
        _call_checked(create, "lay out a valid program", get_handle(device), descriptor)
    )


def create_bind_group(
    device: wgpu.GPUDevice, layout: Handle, ranges: Sequence[tuple[int, Handle, int, int]]
) -> Handle:
    """Create a bind group of `ranges` with `layout` on `device`.

    Each range is a binding number, a buffer, an offset and a size.
    """
    names = "binding", "buffer", "offset", "size"
    entries = ffi.new("WGPUBindGroupEntry[]", [dict(zip(names, r, strict=True)) for r in ranges])
    fields = {"layout": layout, "entryCount": len(entries), "entries": entries}
    descriptor = ffi.new("WGPUBindGroupDescriptor *", fields)
    create = _api.libf.wgpuDeviceCreateBindGroup
    return _release_when_unreferenced(
        _call_checked(create, "bind buffers", get_handle(device), descriptor)
    )


def create_pipeline(device: wgpu.GPUDevice, bind_group_layout: Handle, wgsl: str) -> Handle:
    """Compile `wgsl` on `device` into a compute pipeline with `bind_group_layout`.

    wgpu's bounds checks and loop bounds are disabled, because legal IR already has them.
    """

    def create_object(function: Callable[..., Any], *arguments: Any) -> Handle:
        action = "compile a valid program"
        return _release_when_unreferenced(
            _call_checked(function, action, get_handle(device), *arguments)
        )

    code = ffi.from_buffer(wgsl.encode())
    source = ffi.new("WGPUShaderSourceWGSL *", {"code": {"data": code, "length": len(code)}})
    source.chain.sType = lib.WGPUSType_ShaderSourceWGSL
    chain = ffi.cast("WGPUChainedStruct *", source)
    descriptor = ffi.new("WGPUShaderModuleDescriptor *", {"nextInChain": chain})
    module = create_object(_api.libf.wgpuDeviceCreateShaderModuleTrusted, descriptor, 0)

    group_layouts = ffi.new("WGPUBindGroupLayout[]", [bind_group_layout])
    fields = {"bindGroupLayoutCount": 1, "bindGroupLayouts": group_layouts}
    descriptor = ffi.new("WGPUPipelineLayoutDescriptor *", fields)
    layout = create_object(_api.libf.wgpuDeviceCreatePipelineLayout, descriptor)

    entry_point = ffi.from_buffer(b"main")
    stage = {"module": module, "entryPoint": {"data": entry_point, "length": len(entry_point)}}
    descriptor = ffi.new("WGPUComputePipelineDescriptor *", {"layout": layout, "compute": stage})
    return create_object(_api.libf.wgpuDeviceCreateComputePipeline, descriptor)


def create_timestamp_queries(device: wgpu.GPUDevice, count: int) -> Handle:
    fields = {"type": lib.WGPUQueryType_Timestamp, "count": count}
    descriptor = ffi.new("WGPUQuerySetDescriptor *", fields)
    create = _api.libf.wgpuDeviceCreateQuerySet
    return _release_when_unreferenced(
        _call_checked(create, "create timestamp queries", get_handle(device), descriptor)
    )


def get_timestamp_period(device: wgpu.GPUDevice) -> float:
    """Return the nanoseconds in one tick of the timestamps of `device`."""
    return float(lib.wgpuQueueGetTimestampPeriod(get_handle(device.queue)))


def create_encoder(device: wgpu.GPUDevice) -> Encoder:
    """Create a command encoder on `device`. `submit_encoder` raises any error in its commands."""
    return Encoder(
        _release_when_unreferenced(lib.wgpuDeviceCreateCommandEncoder(get_handle(device), ffi.NULL))
    )


def begin_pass(encoder: Encoder) -> Handle:
    return _release_when_unreferenced(
        lib.wgpuCommandEncoderBeginComputePass(encoder.handle, ffi.NULL)
    )


def allocate_dynamic_offset() -> Any:
    """Return a pointer to a u32, for the dynamic offset that `set_bind_group` takes."""
    return ffi.new("uint32_t *")


def write_buffer(device: wgpu.GPUDevice, buffer: Handle, data: bytes) -> None:
    """Write `data` to the start of `buffer`, before the next submission to `device`."""
    write = _api.libf.wgpuQueueWriteBuffer
    _call_checked(write, "upload data", get_handle(device.queue), buffer, 0, data, len(data))


def submit_encoder(device: wgpu.GPUDevice, encoder: Encoder) -> int:
    """Submit the commands of `encoder` to `device`, and return the submission's index."""
    finish = _api.libf.wgpuCommandEncoderFinish
    commands = _release_when_unreferenced(
        _call_checked(finish, "encode commands", encoder.handle, ffi.NULL)
    )
    # No bytecode runs between the submission and the record of it, so no interrupt separates them.
    indices = map(lib.wgpuQueueSubmitForIndex, [get_handle(device.queue)], [1], [[commands]])
    encoder.submission_indices.extend(indices)
    return encoder.submission_indices[0]


def poll_device(device: wgpu.GPUDevice, *, wait: bool, submission: int | None = None) -> bool:
    """Retire the finished work of `device`, and return whether its queue is empty.

    With `wait`, first wait for `submission`, or for all submissions if it is None.
    """
    index = ffi.NULL if submission is None else ffi.new("WGPUSubmissionIndex *", submission)
    return bool(lib.wgpuDevicePoll(get_handle(device), wait, index))


def map_buffer(buffer: Handle, mode: int, size: int, request: MapRequest) -> None:
    """Start mapping the first `size` bytes of `buffer` for reading or writing, as `mode` says.

    A later `poll_device` finishes `request`.
    """
    request.statuses.clear()
    start = _api.libf.wgpuBufferMapAsync
    _call_checked(start, "map a staging buffer", buffer, mode, 0, size, request.callback_info[0])


def get_mapped_bytes(buffer: Handle, size: int) -> NDArray[np.uint8]:
    """Return `size` mapped bytes. They keep `buffer` alive, and are valid until `unmap_buffer`."""
    address = lib.wgpuBufferGetMappedRange(buffer, 0, size)
    owner = ffi.gc(address, [buffer].append)
    return np.frombuffer(ffi.buffer(owner, size), np.uint8)


def unmap_buffer(buffer: Handle) -> None:
    _call_checked(_api.libf.wgpuBufferUnmap, "unmap a staging buffer", buffer)

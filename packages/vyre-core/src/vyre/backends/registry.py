"""The built-in backends, and the choice of a backend and a device for a call."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain

from vyre.array import DeviceArray
from vyre.array.tracing import Tracer, current_tracer, reject_tracing
from vyre.backends.cpu.backend import CPU
from vyre.backends.cuda.backend import CUDA as CUDA
from vyre.backends.wgpu.backend import WGPU
from vyre.runtime.backend import (
    DeviceBackend,
    DeviceInfo,
    check_device_name,
    find_context,
    get_requested_device,
    open_contexts,
)
from vyre.runtime.context import DeviceContext
from vyre_spec import Backend, load_backend

DEVICE_BACKENDS: dict[str, DeviceBackend] = {CUDA.name: CUDA, WGPU.name: WGPU, CPU.name: CPU}
"""By name, in order of preference."""


def resolve_backend(backend: str | Backend | None, values: Iterable[object] = ()) -> Backend:
    """Load `backend`. None means that of the device arrays among `values`, or else the default."""
    if backend is None:
        context = find_context(values)
        return DEVICE_BACKENDS[context.backend_name] if context else get_default_backend()
    if isinstance(backend, str) and backend in DEVICE_BACKENDS:  # entry points take 1 ms to scan
        return DEVICE_BACKENDS[backend]
    return backend if isinstance(backend, DeviceBackend) else load_backend(backend)


def is_backend_of(backend: str | Backend, context: DeviceContext) -> bool:
    """Return whether `backend` is the registered backend of `context`, or its name."""
    return backend == context.backend_name or backend is DEVICE_BACKENDS.get(context.backend_name)


def find_tracer(
    values: Iterable[object], backend: str | Backend | None, check: Sequence[str] = ()
) -> Tracer | None:
    """Return the tracer of `vyre.jit` that must record a call on `values`, if there is one.

    A call without device arrays is a constant of the trace. Any other must have no `check`, and no
    `backend` but that of the trace.
    """
    tracer = current_tracer.get()
    if tracer is None or not any(isinstance(value, DeviceArray) for value in values):
        return None
    if check or not (backend is None or is_backend_of(backend, tracer.context)):
        reject_tracing(f"use the backend {backend!r} on arrays of {tracer.context.device.name}")
    return tracer


def get_default_backend() -> DeviceBackend:
    """Return the backend of the device that `VYRE_DEVICE` names, or else the preferred one."""
    if requested_name := get_requested_device():
        return _find_backend("VYRE_DEVICE", requested_name)
    return _find_preferred_backend()


def find_host_context(backend: str | Backend | None) -> DeviceContext | None:
    """Return the open context that borrows host arrays for `backend`, if there is one."""
    backend = get_default_backend() if backend is None else backend
    context = open_contexts.get(
        backend if isinstance(backend, str) else getattr(backend, "name", "")
    )
    if context and context.device.shares_host_memory and is_backend_of(backend, context):
        return context
    return None


def get_context(device_name: str | None = None) -> DeviceContext:
    """Return the context of the device or backend `device_name`, or of the default device."""
    if device_name is None:
        return get_default_backend().get_context()
    return _find_backend("device", device_name).get_context(device_name)


def find_devices() -> list[DeviceInfo]:
    """Return the devices of all backends, with the default first. None is opened."""
    devices = _list_all_devices()
    if not devices:
        return []
    backend = get_default_backend()
    context = open_contexts.get(backend.name)
    default_name = context.device.name if context else backend.get_candidate_names(backend.name)[0]
    return sorted(devices, key=lambda device: device.name != default_name)


@cache
def _find_preferred_backend() -> DeviceBackend:
    backends = DEVICE_BACKENDS.values()
    requested = (backend for backend in backends if backend.is_requested())
    available = (backend for backend in backends if backend.can_be_default())
    return next(chain(requested, available), WGPU)


def _list_all_devices() -> list[DeviceInfo]:
    return [device for backend in DEVICE_BACKENDS.values() for device in backend.list_devices()]


def _find_backend(setting: str, name: str) -> DeviceBackend:
    """Return the backend that is called `name` or has a device `name`, the value of `setting`."""
    if not (isinstance(name, str) and (name in DEVICE_BACKENDS or name in open_contexts)):
        check_device_name(setting, name, _list_all_devices())
    return DEVICE_BACKENDS[name.partition(":")[0]]

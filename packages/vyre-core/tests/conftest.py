from dataclasses import replace
from functools import partial

import pytest

from vyre.backends.cpu.backend import CPU
from vyre.backends.cpu.device import CpuDevice
from vyre.backends.registry import get_context
from vyre.runtime.backend import open_contexts
from vyre.runtime.device import BindingError


def clear_launch_cache(context):
    with context.lock:
        context.launcher.clear_cache()


@pytest.fixture(autouse=True)
def stop_polling_for_traps():
    """Keep a test that shares memory from making later tests raise their errors early."""
    yield
    for context in open_contexts.copy().values():
        context.errors.polls_for_traps = False


@pytest.fixture
def limit_bindings(request, monkeypatch):
    """Return a function that lowers the binding limit, so that small arrays need several chunks.

    It applies to the default device. On the CPU it selects the GPU schedule, which alone splits
    arrays, and enforces the limit as wgpu does.
    """

    def bind_within_limit(device, kernel, views, *arguments):
        for name, view in views.items():
            if view.byte_count > device.limits.max_binding_bytes:
                raise BindingError(f"buffer {name!r} has {view.byte_count:,} bytes", "split it")
        return bind_launch(device, kernel, views, *arguments)

    def set_binding_limit(byte_count):
        context = get_context()
        limits = replace(context.device.limits, max_binding_bytes=byte_count)
        monkeypatch.setattr(context.device, "limits", limits)
        monkeypatch.setattr(CPU, "schedule", "gpu")
        monkeypatch.setattr(CpuDevice, "bind_launch", bind_within_limit)
        clear_launch_cache(context)
        request.addfinalizer(partial(clear_launch_cache, context))

    bind_launch = CpuDevice.bind_launch
    return set_binding_limit


@pytest.fixture(params=["cpu", "wgpu", "reference", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request, set_default_device):
    """The name of each backend that a test must pass on. A device becomes the default too."""
    if request.param != "reference":
        set_default_device(request.param)
    return request.param

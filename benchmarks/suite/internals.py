"""Everything that the suite needs from vyre's runtime and that has no public name."""

import os

from vyre.api import runs_on_device
from vyre.array import DTYPES
from vyre.backends.registry import get_context, resolve_backend
from vyre.ops.detect.spans import REGEXES as DETECTOR_REGEXES

__all__ = ["DETECTOR_REGEXES", "DTYPES", "runs_on_device"]

SLOW_IMPORTS = ["vyre.backends.wgpu.probes", "vyre.compiler.llvm.cpu_kernel", "vyre_conform.suites"]
"""Modules to import once, in the fork server, so that no first call includes them."""


def select_default_device(backend):
    """Make a device of `backend` the default in new processes, if it has devices."""
    selected = resolve_backend(backend)
    if runs_on_device(selected) and selected is not resolve_backend(None):
        os.environ["VYRE_DEVICE"] = selected.name


def describe_default_device():
    return "; ".join(resolve_backend(None).describe().values())


def get_backend_name():
    return get_context().backend_name


def get_storage_dtype(dtype):
    return get_context().get_storage_dtype(dtype)


def has_wgpu_device():
    return bool(resolve_backend("wgpu").list_devices())


def get_wgpu_device():
    return get_context("wgpu").device.gpu


def get_reserved_bytes():
    """Return the bytes of device memory that the allocator holds, in use or cached."""
    return get_context().allocator.reserved_bytes


def release_cached_memory():
    get_context().allocator.trim_idle_buffers()

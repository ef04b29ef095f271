"""Lists, selects and opens adapters, according to `VYRE_ADAPTER` and `VYRE_LIMITS`."""

import os
import sys
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from vyre.runtime.workers import call_uninterrupted
from vyre_spec import BackendError

if TYPE_CHECKING:
    import wgpu

_KINDS_BY_PREFERENCE = ("DiscreteGPU", "IntegratedGPU", "VirtualGPU", "Unknown", "CPU")
_LINUX_GPU_NODES = ("dri", "nv", "dxg", "mali", "kgsl", "galcore", "pvr")
TIMESTAMP_FEATURES = {"timestamp-query", "timestamp-query-inside-encoders"}
_OPTIONAL_FEATURES = {"subgroup", "shader-int64", "shader-f64", *TIMESTAMP_FEATURES}
_MAX_BINDING_BYTES = (1 << 32) - 16
"""Legal IR counts a binding's bytes in u32, and Metal can offer more."""
WEBGPU_LIMITS = {
    "max-bind-groups": 4,
    "max-bindings-per-bind-group": 1000,
    "max-buffer-size": 256 << 20,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-size-x": 256,
    "max-compute-workgroup-size-y": 256,
    "max-compute-workgroup-size-z": 64,
    "max-compute-workgroup-storage-size": 16 << 10,
    "max-compute-workgroups-per-dimension": 65_535,
    "max-dynamic-storage-buffers-per-pipeline-layout": 4,
    "max-dynamic-uniform-buffers-per-pipeline-layout": 8,
    "max-storage-buffer-binding-size": 128 << 20,
    "max-storage-buffers-per-shader-stage": 8,
    "max-uniform-buffer-binding-size": 64 << 10,
    "max-uniform-buffers-per-shader-stage": 12,
    "min-storage-buffer-offset-alignment": 256,
    "min-uniform-buffer-offset-alignment": 256,
}
"""WebGPU's defaults for compute. For an omitted limit, wgpu-py requests the adapter's best."""


@dataclass(frozen=True)
class Adapter:
    """A GPU or a software driver, through one graphics API."""

    index: int
    device: str
    api: str
    kind: str
    driver: str
    handle: "wgpu.GPUAdapter" = field(repr=False, compare=False)

    @property
    def device_name(self) -> str:
        return f"wgpu:{self.index}"

    @property
    def runs_on_metal(self) -> bool:
        return self.api == "Metal" or self.handle.info["vendor"] == "MoltenVK"

    def __str__(self) -> str:
        return ", ".join(filter(None, [f"{self.device} through {self.api}", self.driver]))


@cache
def adapters() -> tuple[Adapter, ...]:
    """Return every adapter, best first."""
    return call_uninterrupted(_enumerate_adapters)


def has_hardware_adapter() -> bool:
    """Return whether there is a GPU. Listing adapters loads every driver, so `/dev` comes first."""
    if sys.platform == "linux" and not any(
        path.name.startswith(_LINUX_GPU_NODES) for path in Path("/dev").iterdir()
    ):
        return False
    return any(adapter.kind != "CPU" for adapter in adapters())


def _enumerate_adapters() -> tuple[Adapter, ...]:
    import wgpu  # slow to import

    from vyre.backends.wgpu import ffi

    ffi.patch_wgpu()
    # Without this variable Mesa complains on stderr, although it does not need it for compute.
    was_unset = "XDG_RUNTIME_DIR" not in os.environ
    os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())
    try:
        handles = wgpu.gpu.enumerate_adapters_sync()
    finally:
        if was_unset:
            del os.environ["XDG_RUNTIME_DIR"]
    keys = ("device", "backend_type", "adapter_type", "description")
    return tuple(
        Adapter(index, *[handle.info[key] for key in keys], handle)  # type: ignore[call-arg]
        for index, handle in enumerate(sorted(handles, key=_get_sort_key))
    )


@cache
def uses_default_webgpu_limits() -> bool:
    """Return whether `VYRE_LIMITS`, which is read once, restricts devices to WebGPU's defaults."""
    selector = os.environ.get("VYRE_LIMITS", "")
    if selector.strip().lower() not in ("", "webgpu"):
        cause = f"VYRE_LIMITS={selector!r} is not a known set of limits"
        raise BackendError(cause, "set it to webgpu, or unset it for the adapter's own")
    return bool(selector.strip())


def open_adapter(adapter: Adapter) -> "wgpu.GPUDevice":
    """Create a wgpu device on `adapter`, with the features and limits that `VYRE_LIMITS` allows."""
    from wgpu import GPUError

    allowed_features = set() if uses_default_webgpu_limits() else _OPTIONAL_FEATURES
    features = sorted(allowed_features & set(adapter.handle.features))
    try:
        return adapter.handle.request_device_sync(
            required_features=features, required_limits=_get_required_limits(adapter)
        )
    except (RuntimeError, GPUError) as error:
        cause = f"no device could be created on {adapter} ({' '.join(str(error).split())})"
        fix = "update the driver, or pick another adapter with VYRE_ADAPTER"
        raise BackendError(cause, fix) from None


def _get_required_limits(adapter: Adapter) -> dict[str, int | None]:
    if not uses_default_webgpu_limits():
        binding = "max-storage-buffer-binding-size"
        return {binding: min(adapter.handle.limits[binding], _MAX_BINDING_BYTES)}
    limits: dict[str, int | None] = {**WEBGPU_LIMITS}
    if "llvmpipe" in adapter.device or adapter.runs_on_metal:
        # The workarounds for their bugs take storage buffers, so `check_limits` enforces this one.
        del limits["max-storage-buffers-per-shader-stage"]
    return limits


def _get_sort_key(handle: "wgpu.GPUAdapter") -> tuple[bool, bool, int, bool]:
    """Rank `handle`. D3D12 follows Vulkan, because its shader compiler, FXC, can take minutes."""
    kind = handle.info["adapter_type"]
    api = handle.info["backend_type"]
    kind_index = _KINDS_BY_PREFERENCE.index(kind if kind in _KINDS_BY_PREFERENCE else "Unknown")
    return kind == "CPU", api.startswith("OpenGL"), kind_index, api == "D3D12"


def find_default_adapters() -> list[Adapter]:
    return find_adapters(os.environ.get("VYRE_ADAPTER", "").strip())


def find_adapters(selector: str) -> list[Adapter]:
    """Return the adapters that match `selector`, an index or a substring. Raise if none does."""
    if not adapters():
        raise BackendError(
            "there is no GPU adapter",
            "install your GPU's Vulkan, Metal or D3D12 driver, or on Debian or Ubuntu the software "
            "one: apt-get install mesa-vulkan-drivers libvulkan1",
        )
    by_index = [adapter for adapter in adapters() if str(adapter.index) == selector]
    if by_index or (selector.isdecimal() and len(selector) < 3):
        matches = by_index
    else:
        matches = [adapter for adapter in adapters() if selector.lower() in str(adapter).lower()]
    if not matches:
        choices = "; ".join(f"{adapter.index}: {adapter}" for adapter in adapters())
        cause = f"VYRE_ADAPTER={selector!r} matches no adapter"
        raise BackendError(cause, f"give an index or part of a name ({choices})")
    return matches

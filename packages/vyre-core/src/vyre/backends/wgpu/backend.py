"""The wgpu backend. It imports wgpu and the compiler, which is slow, only when it needs them."""

import os
from typing import TYPE_CHECKING, cast

from vyre.backends.wgpu.adapters import (
    adapters,
    find_default_adapters,
    has_hardware_adapter,
    uses_default_webgpu_limits,
)
from vyre.runtime.backend import DeviceBackend, DeviceInfo

if TYPE_CHECKING:
    from vyre.backends.wgpu.device import WgpuDevice

_SELECTING_VARIABLES = ("VYRE_ADAPTER", "VYRE_LIMITS")


class WgpuBackend(DeviceBackend):
    """Each adapter is a device, which is named `wgpu:` and the adapter's index."""

    name = "wgpu"

    def list_devices(self) -> list[DeviceInfo]:
        return [DeviceInfo(a.device_name, f"{a} ({a.kind})") for a in adapters()]

    def is_requested(self) -> bool:
        return any(os.environ.get(name, "").strip() for name in _SELECTING_VARIABLES)

    def can_be_default(self) -> bool:
        return has_hardware_adapter()

    def find_default_devices(self) -> list[str]:
        return [adapter.device_name for adapter in find_default_adapters()]

    def open_device(self, device_name: str) -> "WgpuDevice":
        from vyre.backends.wgpu.device import WgpuDevice

        return WgpuDevice(next(a for a in adapters() if a.device_name == device_name))

    def describe(self) -> dict[str, str]:
        """Return the versions, adapter and driver that a certificate records."""
        from importlib.metadata import version  # slow to import, and seldom needed

        adapter = cast("WgpuDevice", self.get_context().device).adapter
        limits = ", held to WebGPU's default limits" if uses_default_webgpu_limits() else ""
        return {
            "version": f"vyre {version('vyre-core')}, wgpu-py {version('wgpu')}",
            "adapter": f"{adapter.device} through {adapter.api}{limits}",
            "driver": adapter.driver,
        }


WGPU = WgpuBackend()

"""The CPU backend. It imports LLVM and the compiler, which is slow, only when it needs them."""

import platform
import sys
from typing import TYPE_CHECKING, cast

from vyre.runtime.backend import DeviceBackend, DeviceInfo

if TYPE_CHECKING:
    from vyre.backends.cpu.device import CpuDevice

_MACHINES = ("x86_64", "amd64", "aarch64", "arm64")


class CpuBackend(DeviceBackend):
    """Its one device, `cpu`, is all the cores that the process may use."""

    name = "cpu"
    schedule = "cpu"

    def list_devices(self) -> list[DeviceInfo]:
        machine = platform.machine()
        is_supported = machine.lower() in _MACHINES and sys.maxsize > 1 << 32
        return [DeviceInfo(self.name, f"the host's {machine} processor")] if is_supported else []

    def open_device(self, device_name: str) -> "CpuDevice":
        from vyre.backends.cpu.device import CpuDevice

        return CpuDevice()

    def describe(self) -> dict[str, str]:
        """Return the versions and the processor that a certificate records."""
        from importlib.metadata import version  # slow to import, and seldom needed

        target = cast("CpuDevice", self.get_context().device).target
        return {
            "version": f"vyre {version('vyre-core')}, llvmlite {target.llvmlite_version}",
            "adapter": f"{target.processor}, {32 * target.register_lane_count}-bit vectors",
            "driver": target.triple,
        }


CPU = CpuBackend()

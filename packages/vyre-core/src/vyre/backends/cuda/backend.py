"""The CUDA backend. It imports LLVM and the compiler, which is slow, only when it needs them."""

from functools import cached_property
from typing import TYPE_CHECKING, cast

from vyre.backends.cuda.driver import MIN_COMPUTE_CAPABILITY, Gpu, format_version, load_driver
from vyre.runtime.backend import DeviceBackend, DeviceInfo
from vyre_spec import BackendError, VyreError

if TYPE_CHECKING:
    from vyre.backends.cuda.device import CudaDevice

_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9


class CudaBackend(DeviceBackend):
    """Each GPU is a device, which is named `cuda:` and its ordinal, as in PyTorch."""

    name = "cuda"
    schedule = "cuda"

    @cached_property
    def _supported_gpus(self) -> dict[str, Gpu]:
        try:
            gpus = load_driver().find_gpus()
        except VyreError:
            return {}
        return {
            f"{self.name}:{gpu.ordinal}": gpu
            for gpu in gpus
            if gpu.compute_capability >= MIN_COMPUTE_CAPABILITY
        }

    def list_devices(self) -> list[DeviceInfo]:
        return [DeviceInfo(name, gpu.name) for name, gpu in self._supported_gpus.items()]

    def get_candidate_names(self, name: str) -> list[str]:
        if not self._supported_gpus:
            gpus = load_driver().find_gpus()  # it raises if the driver is the cause
            cause = f"no GPU has compute capability 7.0 or later: {[gpu.name for gpu in gpus]}"
            raise BackendError(cause, 'use backend="wgpu"')
        return super().get_candidate_names(name)

    def open_device(self, device_name: str) -> "CudaDevice":
        from vyre.backends.cuda.device import CudaDevice

        return CudaDevice(load_driver(), self._supported_gpus[device_name])

    def find_ordinal(self, address: int) -> int:
        """Return the ordinal of the GPU whose memory holds `address`."""
        return load_driver().query(
            "cuPointerGetAttribute", _POINTER_ATTRIBUTE_DEVICE_ORDINAL, address
        )

    def describe(self) -> dict[str, str]:
        """Return the versions and the GPU that a certificate records."""
        from importlib.metadata import version  # slow to import, and seldom needed

        device = cast("CudaDevice", self.get_context().device)
        return {
            "version": f"vyre {version('vyre-core')}, llvmlite {device.target.llvmlite_version}",
            "adapter": f"{device.gpu.name}, {device.target.processor}",
            "driver": f"CUDA {format_version(load_driver().check_version())}",
        }


CUDA = CudaBackend()

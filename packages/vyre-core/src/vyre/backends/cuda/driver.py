"""The CUDA driver API, through ctypes."""

import ctypes
import os
import sys
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from vyre.runtime.device import DeviceLostError, OutOfMemoryError
from vyre_spec import BackendError, LimitError, VyreError

MIN_COMPUTE_CAPABILITY = 70
MIN_DRIVER_VERSION = 11080
NOT_READY = 600

_LIBRARY_NAME = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_UPDATE_DRIVER = "update the NVIDIA driver to release 520 or later"
_OUT_OF_MEMORY = 2
_NOT_INITIALIZED = 3
_OUT_OF_RESOURCES = 701
_OLD_DRIVER_RESULTS = (35, 221, 222)
_STICKY_RESULTS = (214, 220, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 999)
"""After one of these, every call in the context fails."""
_STREAM_CAPTURE_RESULTS = range(900, 909)


class DeviceAttribute(IntEnum):
    COMPUTE_CAPABILITY_MAJOR = 75
    COMPUTE_CAPABILITY_MINOR = 76
    MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97


class Gpu(NamedTuple):
    ordinal: int
    name: str
    compute_capability: int
    """The major version times 10, plus the minor version."""


class Driver:
    """Calls the functions of `library`. Each parameter of each is an integer or a pointer."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self._functions: dict[str, Callable[..., int]] = {}

    def try_call(self, name: str, *arguments: Any) -> int:
        """Call the function `name` with `arguments`, and return its `CUresult`."""
        function = self._functions.get(name)
        if function is None:
            function = self.library[name]
            function.argtypes = [ctypes.c_void_p] * len(arguments)
            self._functions[name] = function
        return function(*arguments)

    def call(self, name: str, *arguments: Any) -> None:
        """Call the function `name` with `arguments`, and raise a VyreError if it fails."""
        if result := self.try_call(name, *arguments):
            raise self.create_error(name, result)

    def query(self, name: str, *arguments: Any) -> int:
        """Return the handle or unsigned integer that `name` writes through its first parameter.

        `arguments` are the other parameters.
        """
        output = ctypes.c_uint64()
        self.call(name, ctypes.byref(output), *arguments)
        return output.value

    def create_error(self, name: str, result: int) -> VyreError:
        """Return the error for a call of the function `name` that gave `result`."""
        text = ctypes.c_char_p()
        self.try_call("cuGetErrorName", result, ctypes.byref(text))
        failure = f"{name} returned {text.value.decode() if text.value else result}"
        if result == _OUT_OF_MEMORY:
            cause = f"the GPU is out of memory: {failure}"
            return OutOfMemoryError(cause, "delete arrays, or split the data")
        if result == _OUT_OF_RESOURCES:
            cause = f"the GPU lacks the resources for one workgroup: {failure}"
            return LimitError(cause, "use a smaller workgroup_size")
        if result == _NOT_INITIALIZED:
            return BackendError(
                f"CUDA cannot be used in a process that was forked after it started: {failure}",
                "start processes with multiprocessing.get_context('spawn')",
            )
        if result in _OLD_DRIVER_RESULTS:
            return BackendError(f"the driver is too old for PTX 7.8: {failure}", _UPDATE_DRIVER)
        if result in _STICKY_RESULTS:
            return DeviceLostError(
                f"the CUDA context is lost: {failure}",
                "restart the process. A fault in any library's kernel ends the context they share",
            )
        if result in _STREAM_CAPTURE_RESULTS:
            cause = f"another library is capturing a CUDA graph: {failure}"
            return BackendError(cause, "call vyre outside the capture")
        return BackendError(failure, "check that `nvidia-smi` lists the GPU")

    def check_version(self) -> int:
        """Return the driver's CUDA version, as in 12040. Raise BackendError if it is too old."""
        version = self.query("cuDriverGetVersion")
        if version < MIN_DRIVER_VERSION:
            cause = f"the driver has CUDA {format_version(version)}, which is too old for PTX 7.8"
            raise BackendError(cause, _UPDATE_DRIVER)
        return version

    def find_gpus(self) -> list[Gpu]:
        """Return every GPU that the process can see, supported or not."""
        gpus = []
        for ordinal in range(self.query("cuDeviceGetCount")):
            name = ctypes.create_string_buffer(256)
            self.call("cuDeviceGetName", name, len(name), self.query("cuDeviceGet", ordinal))
            major = self.get_attribute(ordinal, DeviceAttribute.COMPUTE_CAPABILITY_MAJOR)
            minor = self.get_attribute(ordinal, DeviceAttribute.COMPUTE_CAPABILITY_MINOR)
            gpus.append(Gpu(ordinal, name.value.decode(), 10 * major + minor))
        return gpus

    def get_attribute(self, ordinal: int, attribute: DeviceAttribute) -> int:
        return self.query("cuDeviceGetAttribute", attribute, self.query("cuDeviceGet", ordinal))


class PrimaryContext(Driver):
    """Makes each call in the context that GPU `ordinal` shares with PyTorch, CuPy and JAX.

    A thread's current context is also its current device in those libraries, so it is restored.
    """

    def __init__(self, driver: Driver, ordinal: int) -> None:
        super().__init__(driver.library)
        self.is_lost = False
        self._driver = driver
        self._ordinal = ordinal
        self._get_current_context: Callable[..., int] = driver.library["cuCtxGetCurrent"]
        self._handle = driver.query(
            "cuDevicePrimaryCtxRetain", driver.query("cuDeviceGet", ordinal)
        )

    def try_call(self, name: str, *arguments: Any) -> int:
        driver = self._driver
        output = ctypes.c_uint64()
        if result := self._get_current_context(ctypes.byref(output)):
            return result
        current = output.value
        if current == self._handle:
            return driver.try_call(name, *arguments)
        try:
            return driver.try_call("cuCtxSetCurrent", self._handle) or driver.try_call(
                name, *arguments
            )
        finally:
            if current or self._ordinal:  # to those libraries, no context means GPU 0
                driver.try_call("cuCtxSetCurrent", current)

    def create_error(self, name: str, result: int) -> VyreError:
        self.is_lost |= result in _STICKY_RESULTS
        return self._driver.create_error(name, result)


def format_version(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


@cache
def load_driver() -> Driver:
    """Return the initialized driver, or raise BackendError."""
    if sys.maxsize < 1 << 32:
        raise BackendError("CUDA needs a 64-bit process", "use a 64-bit Python")
    try:
        driver = Driver(load_library())
    except OSError as error:
        raise BackendError(f"there is no NVIDIA driver: {error}", "install one") from None
    driver.check_version()
    driver.call("cuInit", 0)
    return driver


def load_library() -> ctypes.CDLL:
    return ctypes.CDLL(_LIBRARY_NAME)

"""Builds the `.cu` baselines with nvcc, and calls them through ctypes on CuPy's memory."""

import ctypes
import hashlib
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from suite.baselines.libraries import CUPY
from suite.dependencies import find_program

_NVCC_OPTIONS = ("-O3", "-std=c++17", "--shared", "--compiler-options=-fPIC")
_IEEE_OPTIONS = ("--fmad=false", "--prec-div=true", "--prec-sqrt=true", "--ftz=false")


@cache
def load_cuda_library(name):
    """Return `name`.cu as a shared library for the current GPU.

    It is cached in the temporary directory, by a hash of its source, options and nvcc version.
    """
    nvcc = find_program("nvcc")
    architecture = f"sm_{CUPY.import_module().cuda.Device().compute_capability}"
    options = [*_NVCC_OPTIONS, *_IEEE_OPTIONS, f"--gpu-architecture={architecture}"]
    source = Path(__file__).with_name(f"{name}.cu")
    version = subprocess.check_output([nvcc, "--version"])
    digest = hashlib.sha256(source.read_bytes() + repr(options).encode() + version).hexdigest()
    path = _create_cache_directory() / f"{name}-{digest[:16]}.so"
    if not path.exists():
        partial_path = path.with_suffix(f".{os.getpid()}.so")
        subprocess.run([nvcc, *options, source, "-o", partial_path], check=True)
        partial_path.replace(path)
    return ctypes.CDLL(str(path))


def _create_cache_directory():
    """Return a temporary directory that only this user can write, since its files are loaded."""
    directory = Path(tempfile.gettempdir(), f"vyre-benchmarks-{os.getuid()}")
    directory.mkdir(mode=0o700, exist_ok=True)
    if directory.lstat().st_uid != os.getuid():
        raise PermissionError(f"cache directory {directory} belongs to another user")
    return directory


class BoundCudaCall:
    """A C function that returns a `cudaError_t`, with arguments that are converted once."""

    def __init__(self, function, *arguments):
        self.function = function
        self.arguments = arguments  # keeps the arrays alive
        self.c_arguments = tuple(map(_convert_argument, arguments))

    def __call__(self):
        if status := self.function(*self.c_arguments):
            raise RuntimeError(f"{self.function.__name__} returned cudaError_t {status}")


def bind_cub_call(function, *arguments):
    """Return a call of `function` on `arguments`, with its temporary storage already allocated."""
    storage_bytes = np.zeros(1, np.uintp)
    BoundCudaCall(function, None, storage_bytes, *arguments)()
    storage = CUPY.import_module().empty(max(storage_bytes.item(), 1), np.uint8)
    return BoundCudaCall(function, storage, storage_bytes, *arguments)


def _convert_argument(argument):
    """Return `argument` for ctypes, which itself passes None as null and an int as a C int."""
    if argument is None or isinstance(argument, int):
        return argument
    if isinstance(argument, np.generic):
        return np.ctypeslib.as_ctypes_type(argument.dtype)(argument.item())
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    return ctypes.c_void_p(argument.data.ptr)

"""The array libraries that serve as baselines. Each is imported when it is first used."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from suite.benchmark import map_arrays


@dataclass(frozen=True)
class ArrayLibrary:
    name: str
    upload: Callable = np.asarray
    download: Callable = np.asarray
    synchronize: Callable | None = None
    """Waits for the GPU. It is None for a library that runs on the CPU."""
    release_memory: Callable = lambda: None
    """Frees the GPU memory that the library caches."""
    module_name: str = ""
    """The module that its baseline functions receive, if that is not `name`."""

    def import_module(self):
        return import_module(self.module_name or self.name)

    def call_from_host(self, function, arguments):
        """Upload `arguments`, call `function` with the module and them, and download the result."""
        result = function(self.import_module(), *map_arrays(self.upload, arguments))
        return tuple(map(self.download, result)) if type(result) is tuple else self.download(result)


def _to_torch(a):
    """Upload `a`. PyTorch lacks most unsigned operations, so it gets the same bits as signed."""
    torch = import_module("torch")
    if a.dtype.name == "bfloat16":
        return _to_torch(a.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(a.view(f"i{a.itemsize}") if a.dtype in ("u4", "u8") else a).cuda()


def _to_cupy(a):
    """Upload `a` without `asarray`, which first pins as much host memory and is far slower."""
    copy = import_module("cupy").empty(a.shape, a.dtype)
    copy.set(a)
    return copy


NUMPY = ArrayLibrary("numpy")
TORCH = ArrayLibrary(
    "torch",
    _to_torch,
    lambda x: (x.float() if "bfloat" in str(x.dtype) else x).cpu().numpy(),
    lambda: import_module("torch").cuda.synchronize(),
    lambda: import_module("torch").cuda.empty_cache(),
)
CUPY = ArrayLibrary(
    "cupy",
    _to_cupy,
    lambda x: x.get(),
    lambda: import_module("cupy").cuda.runtime.deviceSynchronize(),
    lambda: import_module("cupy").get_default_memory_pool().free_all_blocks(),
)
JAX = ArrayLibrary(
    "jax",
    lambda a: import_module("jax").device_put(a),
    np.asarray,
    lambda: JAX.import_module().synchronize(),
    lambda: JAX.import_module().release_memory(),
    module_name="suite.baselines.jax_kernels",
)
NUMBA = ArrayLibrary("numba", module_name="suite.baselines.numba_kernels")

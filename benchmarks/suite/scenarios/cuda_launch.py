"""The host's time per launch on vyre's, PyTorch's and CuPy's arrays, beside Triton."""

from functools import partial
from importlib import import_module

import numpy as np

import vyre
from suite.baselines.libraries import CUPY, TORCH, ArrayLibrary
from suite.benchmark import check_equal
from suite.common_kernels import compute_triad, saxpy
from suite.report import format_size
from suite.scenario import register_scenario
from suite.timing import measure_interleaved

_ELEMENT_COUNT = 1024
_LAUNCH_COUNT = 1000
_SCALE = 0.5
"""A power of two, so that Triton's fused multiply-add gives the same bits."""
_VYRE = ArrayLibrary("vyre", vyre.to_device)


@vyre.kernel
def double_values(x: vyre.In[vyre.f32], out: vyre.Out[vyre.f32]):
    i = vyre.invocation_id()
    out[i] = 2 * x[i]


def _create_in_place_launches():
    """Return vyre's and Triton's saxpy, as functions of `x` and `y` that update and return `y`."""
    triton_saxpy = import_module("suite.baselines.triton_kernels").saxpy

    def launch_vyre(x, y):
        saxpy[_ELEMENT_COUNT](_SCALE, x, y)
        return y

    def launch_triton(x, y):
        triton_saxpy[(1,)](_SCALE, x, y, _ELEMENT_COUNT, _ELEMENT_COUNT)
        return y

    return launch_vyre, launch_triton


def _create_allocating_launches():
    """Return vyre's and Triton's saxpy, as functions of `x` and `y` that return a new tensor."""
    triton_triad = import_module("suite.baselines.triton_kernels").compute_triad
    empty_like = TORCH.import_module().empty_like

    def launch_vyre(x, y):
        out = empty_like(x)
        compute_triad[_ELEMENT_COUNT](_SCALE, x, y, out)
        return out

    def launch_triton(x, y):
        out = empty_like(x)
        triton_triad[(1,)](_SCALE, x, y, out, _ELEMENT_COUNT, _ELEMENT_COUNT)
        return out

    return launch_vyre, launch_triton


def _compare_launches(context, label, library, create_launches):
    """Add the row `label` to `context`, with the pair of functions from `create_launches`.

    vyre gets arrays of `library`, and Triton gets PyTorch tensors.
    """
    launch_vyre, launch_triton = create_launches()
    x, y = context.rng.standard_normal((2, _ELEMENT_COUNT), np.float32)
    run_vyre = partial(launch_vyre, library.upload(x), library.upload(y))
    run_triton = partial(launch_triton, TORCH.upload(x), TORCH.upload(y))
    check_equal(library.download(run_vyre()), _SCALE * x + y)
    check_equal(TORCH.download(run_triton()), _SCALE * x + y)
    seconds, triton_seconds = measure_interleaved(
        (run_vyre, vyre.synchronize), (run_triton, TORCH.synchronize), batch_size=_LAUNCH_COUNT
    )
    context.add_row(label, seconds, {"triton": triton_seconds})


def _compare_doubling(context, label, byte_count):
    """Add the row `label` to `context`: doubling a tensor of `byte_count`, beside `torch.mul`."""
    host = context.rng.random(max(byte_count // 4, 1), np.float32)
    torch = TORCH.import_module()
    x = TORCH.upload(host)
    out = torch.empty_like(x)
    run_vyre = partial(double_values[len(host)], x, out)
    run_torch = partial(torch.mul, x, 2, out=out)
    expected = 2 * host
    for call in (run_vyre, run_torch):
        out.zero_()
        call()
        check_equal(TORCH.download(out), expected)
    seconds, torch_seconds = measure_interleaved(
        (run_vyre, vyre.synchronize), (run_torch, TORCH.synchronize)
    )
    context.add_row(label, seconds, {"torch.mul": torch_seconds})


@register_scenario("cuda.launch")
def measure_cuda_launches(context):
    """Add the times of saxpy launches, and of doubling a large tensor, to `context`.

    Only a `cuda` device takes PyTorch's and CuPy's arrays, so other devices get one row.
    """
    cases = {"saxpy on vyre's arrays": (_VYRE, _create_in_place_launches)}
    is_cuda = vyre.zeros(1, dtype=np.float32).device.startswith("cuda")
    if is_cuda:
        cases |= {
            "saxpy on PyTorch tensors": (TORCH, _create_in_place_launches),
            "saxpy on PyTorch tensors, with a new output": (TORCH, _create_allocating_launches),
            "saxpy on CuPy arrays": (CUPY, _create_in_place_launches),
        }
    for label, case in cases.items():
        with context.record_failure(label):
            _compare_launches(context, label, *case)
    if is_cuda:
        byte_count = min(context.max_size, 256 << 20)
        label = f"double a PyTorch tensor of {format_size(byte_count)}"
        with context.record_failure(label):
            _compare_doubling(context, label, byte_count)

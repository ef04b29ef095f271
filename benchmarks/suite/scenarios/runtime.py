"""Runtime overheads: a launch, transfers, a host-to-host run, and memory over many launches."""

from functools import partial
from importlib import import_module

import numpy as np
from wgpu.utils.compute import compute_with_buffers

import vyre
from suite import internals
from suite.baselines.libraries import TORCH
from suite.benchmark import check_equal
from suite.common_kernels import saxpy
from suite.report import format_size
from suite.scenario import register_scenario
from suite.timing import measure_seconds, time_call
from suite.workloads.interfaces import run_xor_program

_LAUNCH_COUNT = 1000
_XOR_WGSL = """
@group(0) @binding(0) var<storage, read> a: array<vec4u>;
@group(0) @binding(1) var<storage, read> b: array<vec4u>;
@group(0) @binding(2) var<storage, read_write> out: array<vec4u>;
@compute @workgroup_size(256) fn main(@builtin(global_invocation_id) i: vec3u) {
    out[i.x] = a[i.x] ^ b[i.x];
}"""


@vyre.elementwise
def increment_element(x: vyre.u32) -> vyre.u32:
    return x + 1


@register_scenario("runtime.launch")
def measure_launch(context):
    """Add the time of a saxpy launch to `context`, beside PyTorch and Triton.

    It has only 1,024 elements, so that the launch overhead dominates.
    """
    count = 1024
    x, y = context.rng.standard_normal((2, count), np.float32)
    expected = np.float32(2.7) * x + y
    resident_x = context.make_resident(x)
    resident_y = context.make_resident(y)

    def launch_saxpy():
        saxpy[count](2.7, resident_x, resident_y, backend=context.backend)

    def measure_baseline(call):
        """Check and time `call`. It may fuse the multiply and add, so it gets a tolerance."""
        tensor_y.copy_(TORCH.upload(y))
        call()
        np.testing.assert_allclose(TORCH.download(tensor_y), expected, atol=1e-5)
        return measure_seconds(call, TORCH.synchronize, batch_size=_LAUNCH_COUNT)

    launch_saxpy()
    check_equal(resident_y, expected)
    seconds = context.measure_resident(launch_saxpy, _LAUNCH_COUNT)
    baselines = {}
    with context.skip_if_missing():
        tensor_x = TORCH.upload(x)
        tensor_y = TORCH.upload(y)
        baselines["torch"] = measure_baseline(lambda: tensor_y.add_(tensor_x, alpha=2.7))
    with context.skip_if_missing():
        kernel = import_module("suite.baselines.triton_kernels").saxpy
        TORCH.import_module()  # Triton takes its tensors
        baselines["triton"] = measure_baseline(
            lambda: kernel[(1,)](2.7, tensor_x, tensor_y, count, 1024)
        )
    context.add_row(f"saxpy, mean of {_LAUNCH_COUNT:,} launches", seconds, baselines)


@register_scenario("runtime.transfers")
def measure_transfers(context):
    """Add the times of uploads, and of downloads into a new array, to `context`, beside PyTorch."""
    sizes = 1 << 10, 1 << 20, 16 << 20, 256 << 20
    for size in sorted({min(size, context.max_size) for size in sizes}):
        host = context.rng.integers(1 << 31, size=size // 4, dtype=np.int32)
        resident = vyre.to_device(host)
        check_equal(resident.numpy(), host)
        downloads = {}
        uploads = {}
        with context.skip_if_missing():
            host_tensor = TORCH.import_module().from_numpy(host)
            tensor = host_tensor.cuda()
            check_equal(TORCH.download(tensor), host)
            downloads["torch"] = measure_seconds(tensor.cpu)
            uploads["torch"] = measure_seconds(host_tensor.cuda, TORCH.synchronize, batch_size=1)
        context.add_row(f"download {format_size(size)}", measure_seconds(resident.numpy), downloads)
        seconds = measure_seconds(partial(vyre.to_device, host), vyre.synchronize, batch_size=1)
        context.add_row(f"upload {format_size(size)}", seconds, uploads)


@register_scenario("runtime.wgpu_py")
def compare_with_wgpu_py(context):
    """Add the time of a host-to-host xor to `context`, beside wgpu-py's `compute_with_buffers`.

    The arrays have up to 8 Mi elements.
    """
    workgroup_count = max(min(context.max_size, 32 << 20) // 4096, 1)
    count = 1024 * workgroup_count
    a, b = context.rng.integers(1 << 31, size=(2, count), dtype=np.int32)
    run = partial(run_xor_program, a, b, context.backend)
    run_baseline = partial(
        compute_with_buffers, {0: a, 1: b}, {2: (count, "i")}, _XOR_WGSL, n=workgroup_count
    )
    check_equal(run(), a ^ b)
    check_equal(np.frombuffer(run_baseline()[2], np.int32), a ^ b)
    baselines = {"compute_with_buffers": measure_seconds(run_baseline)}
    context.add_row(f"xor of {count:,}, host to host", measure_seconds(run), baselines)


@register_scenario("runtime.memory")
def measure_memory_growth(context):
    """Add rows to `context` with host and device memory use during up to 100,000 launches.

    The arrays have random lengths.
    """
    process = import_module("psutil").Process()
    source = np.arange(1 << 18, dtype=np.uint32)
    interval = min(max(context.max_size >> 10, 1), 20_000)

    def run_launches():
        for _ in range(interval):
            host = source[: int(2 ** context.rng.uniform(0, 18))]
            result = increment_element(context.make_resident(host), backend=context.backend)
        check_equal(result, host + 1)

    for launch_count in range(interval, 6 * interval, interval):
        seconds = time_call(run_launches)[1] / interval
        label = f"after {launch_count:,} launches: host {format_size(process.memory_info().rss)}"
        if context.on_device:
            label += f", device {format_size(internals.get_reserved_bytes())}"
        context.add_row(label, seconds)

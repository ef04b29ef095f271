"""Measures the hardware's limits, against which the gap of a row is computed."""

from functools import partial

import numpy as np
import wgpu

import vyre
from suite import internals
from suite.benchmark import check_equal
from suite.timing import measure_seconds
from vyre_spec import U32, Builder

_MAX_ARRAY_BYTES = 128 << 20
"""The largest array that every adapter can bind."""
_IOTA_WGSL = """
@group(0) @binding(0) var<storage, read_write> a: array<u32>;
@compute @workgroup_size(256) fn main(@builtin(global_invocation_id) i: vec3u) { a[i.x] = i.x; }"""


def measure_round_trip():
    """Return the seconds to make one dispatch through wgpu-py and read 1 KiB, without setup."""
    gpu = internals.get_wgpu_device()
    usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC
    buffer = gpu.create_buffer(size=1024, usage=usage)
    module = gpu.create_shader_module(code=_IOTA_WGSL)
    pipeline = gpu.create_compute_pipeline(layout="auto", compute={"module": module})
    entries = [{"binding": 0, "resource": {"buffer": buffer}}]
    bind_group = gpu.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)

    def dispatch_and_read():
        encoder = gpu.create_command_encoder()
        compute_pass = encoder.begin_compute_pass()
        compute_pass.set_pipeline(pipeline)
        compute_pass.set_bind_group(0, bind_group)
        compute_pass.dispatch_workgroups(1)
        compute_pass.end()
        gpu.queue.submit([encoder.finish()])
        return gpu.queue.read_buffer(buffer)

    check_equal(np.frombuffer(dispatch_and_read(), np.uint32), np.arange(256, dtype=np.uint32))
    return measure_seconds(dispatch_and_read)


def _measure_copy(words, backend):
    """Return the seconds that a kernel takes to copy the resident array `words`."""
    b = Builder(workgroup_size=256)
    i = b.invocation_id()
    b.read_write("copy", U32)[i] = b.read_only("words", U32)[i]
    inputs = {"words": vyre.to_device(words)}
    launch = {"sizes": {"copy": len(words)}, "workgroups": len(words) // 256, "backend": backend}
    copy = partial(vyre.run, b.build(), inputs, **launch)
    check_equal(copy()["copy"], words)
    batch_size = 200 if measure_seconds(copy, vyre.synchronize) < 1e-3 else 2
    return measure_seconds(copy, vyre.synchronize, batch_size=batch_size)


def measure_limits(options):
    """Return the name, copy and transfer rates, and round-trip time of `options.backend`.

    A backend that has no device arrays has only a name. The round trip needs a wgpu adapter.
    """
    if not internals.runs_on_device(options.backend):
        return {"adapter": f"backend {options.backend}"}
    size = _MAX_ARRAY_BYTES if max(options.sizes) > (1 << 20) else 1 << 20
    words = np.arange(size // 4, dtype=np.uint32)
    limits = {
        "adapter": internals.describe_default_device(),
        "copy_rate": 2 * size / _measure_copy(words, options.backend),
        "bus_rate": 2 * size / measure_seconds(lambda: vyre.to_device(words).numpy()),
    }
    if internals.has_wgpu_device():
        limits["round_trip"] = measure_round_trip()
    return limits

"""The time from source to a first result, which includes all compiling."""

import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import zlib
from functools import partial
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import numpy as np

import vyre
from suite.baselines.libraries import CUPY, TORCH
from suite.benchmark import check_equal
from suite.scenario import register_scenario
from suite.timing import time_call
from vyre_conform.suites.ops import get_oracle

_VYRE_SOURCE = """
import vyre

@vyre.kernel
def kernel(x: vyre.In[vyre.{type}], out: vyre.Out[vyre.{type}]):
    i = vyre.invocation_id()
    out[i] = x[i] * {factor} + 1
"""
_TRITON_SOURCE = """
import triton, triton.language as tl

@triton.jit
def kernel(x, out, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + i, mask=i < n) * {factor} + 1, mask=i < n)
"""
_FIRST_KERNEL_SCRIPT = """
import time
import numpy as np
{source}
host = np.arange(16, dtype=np.float32)
{upload}
{download}
start = time.perf_counter()
{launch}
result = {download}
seconds = time.perf_counter() - start
assert result.tobytes() == (host * 3 + 1).tobytes(), result
print(seconds)
"""
_CHECKSUM_COMPRESSORS = {
    "compression.gzip_decompress": partial(zlib.compress, wbits=31),
    "compression.lz4_decompress": lambda text: import_module("lz4.frame").compress(
        text, content_checksum=True
    ),
    "compression.zstd_decompress": lambda text: (
        import_module("zstandard").ZstdCompressor(write_checksum=True).compress(text)
    ),
}
"""These ops compile the most code for a batch with checksums."""


def load_kernel(source, directory):
    """Write `source` to a new file in `directory`, import it, and return its `kernel`."""
    path = Path(tempfile.mkdtemp(dir=directory), "new.py")
    path.write_text(source, "utf-8")
    spec = importlib.util.spec_from_file_location("new", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.kernel


def _define_vyre_kernel(context, directory, x, factor):
    type_name = f"{x.dtype.kind}32"
    kernel = load_kernel(_VYRE_SOURCE.format(type=type_name, factor=factor), directory)
    resident = context.make_resident(x)
    out = context.make_resident(x)

    def run_kernel():
        kernel[len(x)](resident, out, backend=context.backend)
        return np.asarray(out)

    return run_kernel


def _define_triton_kernel(directory, x, factor):
    kernel = load_kernel(_TRITON_SOURCE.format(factor=factor), directory)
    tensor = TORCH.upload(x)
    out = TORCH.upload(x)

    def run_kernel():
        kernel[(1,)](tensor, out, len(x))
        return TORCH.download(out)

    return run_kernel


def _define_cupy_kernel(x, factor):
    body = f"out = x * {factor} + 1"
    kernel = CUPY.import_module().ElementwiseKernel("T x", "T out", body, "fresh")
    resident = CUPY.upload(x)
    return lambda: kernel(resident).get()


def _measure_new_kernels(define_kernel, dtype):
    """Return the median seconds of the first run of 11 kernels from `define_kernel(x, factor)`.

    `x` is an array of `dtype`. Each kernel has a random constant, so that no disk cache holds it.
    One more kernel warms up.
    """
    x = np.arange(16, dtype=dtype)
    samples = []
    for factor in np.random.default_rng().integers(2, 1 << 20, 12).tolist():
        result, seconds = time_call(define_kernel(x, factor))
        check_equal(result, x * factor + 1)
        samples.append(seconds)
    return statistics.median(samples[1:])


def _measure_first_kernel(**fragments):
    """Return the seconds from source to result of the first kernel of a new process.

    `fragments` fill in `_FIRST_KERNEL_SCRIPT`, which opens the device before it starts the timer.
    """
    with tempfile.TemporaryDirectory() as directory:
        script = Path(directory, "script.py")
        script.write_text(_FIRST_KERNEL_SCRIPT.format(**fragments), "utf-8")
        caches = {"TRITON_CACHE_DIR": str(Path(directory, "cache")), "VYRE_NO_CACHE": "1"}
        return float(subprocess.check_output([sys.executable, script], env=os.environ | caches))


def _compare_first_kernels(context, label):
    """Add the row `label` to `context`, with the first kernel of a process in vyre and Triton."""
    seconds = _measure_first_kernel(
        source=_VYRE_SOURCE.format(type="f32", factor=3),
        upload="x, out = vyre.to_device(host), vyre.to_device(host)",
        launch="kernel[len(host)](x, out)",
        download="out.numpy()",
    )
    baselines = {}
    with context.skip_if_missing():
        import_module("triton")
        TORCH.import_module()  # Triton takes its tensors
        baselines["triton"] = _measure_first_kernel(
            source=f"import torch{_TRITON_SOURCE.format(factor=3)}",
            upload="x, out = torch.from_numpy(host).cuda(), torch.from_numpy(host).cuda()",
            launch="kernel[(1,)](x, out, len(host))",
            download="out.cpu().numpy()",
        )
    context.add_row(label, seconds, baselines)


@register_scenario("compile.new_kernel")
def measure_first_results(context):
    """Add the times from a kernel's source to its result to `context`, with empty caches.

    The rows are for a later kernel of a process, in two types, and for the first one.
    """
    with tempfile.TemporaryDirectory() as directory:
        os.environ["TRITON_CACHE_DIR"] = directory
        definers = {
            "triton": partial(_define_triton_kernel, directory),
            "cupy": _define_cupy_kernel,
        }
        define_vyre_kernel = partial(_define_vyre_kernel, context, directory)
        for dtype in (np.int32, np.float32):
            label = f"source to first result, {dtype.__name__}"
            with context.record_failure(label):
                seconds = _measure_new_kernels(define_vyre_kernel, dtype)
                baselines = {}
                for name, define_kernel in definers.items():
                    with context.skip_if_missing():
                        baselines[name] = _measure_new_kernels(define_kernel, dtype)
                context.add_row(label, seconds, baselines)
    if context.on_device:
        label = "source to first result, first kernel of a process"
        with context.record_failure(label):
            _compare_first_kernels(context, label)


@register_scenario("compile.long_kernel")
def measure_long_kernels(context):
    for statement_count in sorted({min(n, context.max_size // 16) for n in (500, 5000, 50_000)}):
        factors = (
            np.random.default_rng().integers(1 << 31, size=statement_count // 2) | 1
        ).tolist()
        body = "".join(f"    x *= {factor}\n    x ^= y\n" for factor in factors)
        header = "import vyre\ndef kernel(d: vyre.InOut[vyre.u32]):\n    x, y = d[0], d[1]\n"
        expected = 3
        for factor in factors:
            expected = (expected * factor % (1 << 32)) ^ 5
        data = np.uint32([3, 5])
        with tempfile.TemporaryDirectory() as directory:
            function = load_kernel(f"{header}{body}    d[0] = x\n", directory)
            seconds = time_call(partial(_compile_and_launch, function, data, context.backend))[1]
        check_equal(data[0], np.uint32(expected))
        context.add_row(f"per statement of {statement_count:,}", seconds / statement_count)


def _compile_and_launch(function, data, backend):
    vyre.kernel(function)[1](data, backend=backend)


def measure_worst_first_call(op_id, context):
    """Add a row to `context` with the worst-case time of the first call of `op_id`.

    The input makes the op compile as many programs as possible.
    """
    oracle = get_oracle(op_id)
    arguments = oracle.arguments(300)
    if compress := _CHECKSUM_COMPRESSORS.get(op_id):
        arguments = ([compress(b"to be, or not to be" * count) for count in (3, 5)],)
    op = attrgetter(op_id)(vyre.ops)
    result, seconds = time_call(partial(op, *arguments, backend=context.backend))
    check_equal(result, oracle.expected(*arguments))
    context.add_row("first call", seconds)


for _op_id in ("decode.layers", "detect.high_entropy_window", *_CHECKSUM_COMPRESSORS):
    register_scenario(f"compile.worst_case, {_op_id}")(partial(measure_worst_first_call, _op_id))

"""Sharing memory with PyTorch, CuPy and JAX on a GPU."""

import re
import subprocess
import sys
import textwrap
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import vyre
from vyre import In, InOut, Out, f32, ops, u32
from vyre_spec import ArgumentError

pytestmark = pytest.mark.gpu

BUSY_CYCLES = 100_000_000
"""About 50 ms, which is far longer than the host takes to enqueue a test's work."""
LENGTH = 1 << 16
ROOT = Path(__file__).parents[4]


@vyre.kernel
def double(x: In[f32], out: Out[f32]):
    i = vyre.invocation_id()
    out[i] = 2 * x[i]


@vyre.kernel
def copy_array(x: In, out: Out):
    out[vyre.invocation_id()] = x[vyre.invocation_id()]


@pytest.fixture
def torch():
    return import_module("torch")


@pytest.fixture
def cupy():
    return import_module("cupy")


def run_script(tmp_path, source):
    path = tmp_path / "script.py"
    path.write_text(textwrap.dedent(source))
    return subprocess.run([sys.executable, path], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("dtype", ["uint8", "bool", "float16", "bfloat16", "float32", "int64"])
@pytest.mark.parametrize("length", [1, 7, 4099, (1 << 20) + 3])
@pytest.mark.parametrize("offset", [0, 1])
def test_borrowed_tensors_of_odd_length(torch, dtype, length, offset):
    """Each array ends with its allocation, so a memory checker sees any access beyond it."""
    host = (torch.arange(offset + length) % 3).to(getattr(torch, dtype))
    x = host.cuda()[offset:]
    padded = torch.ones_like(host, device="cuda")
    copy_array[length](x, padded[offset:])
    assert torch.equal(padded.cpu(), torch.cat([torch.ones_like(host[:offset]), host[offset:]]))
    assert torch.equal(torch.from_dlpack(vyre.to_device(x)), x)
    assert int(ops.reduce.count_nonzero(x)) == int(torch.count_nonzero(host[offset:]))
    assert torch.equal(
        torch.from_dlpack(ops.data_movement.compact(x, x)).cpu(), host[offset:][host[offset:] != 0]
    )


@pytest.mark.parametrize("length", [1, 13, 70_001])
@pytest.mark.parametrize("offset", [0, 3])
def test_ops_on_borrowed_tensors_of_odd_length(torch, length, offset):
    data = np.random.default_rng(0).integers(0, 256, offset + length, np.uint8)
    for op, host in (
        (ops.stats.byte_histogram, data),
        (ops.hash.crc32, data),
        (ops.hash.sha256, data),
        (ops.encode.base64, data),
        (ops.scan.prefix_sum, data.astype(np.float32)),
        (ops.sort.sort, data.astype(np.int32)),
    ):
        actual = np.asarray(op(torch.from_numpy(host).cuda()[offset:]))
        expected = np.asarray(op(vyre.to_device(host[offset:], device="cpu")))
        assert np.array_equal(actual, expected), op


@pytest.mark.parametrize("repeat_count", [1, 3])
def test_launch_waits_for_a_busy_side_stream(torch, repeat_count):
    double[LENGTH](vyre.zeros(LENGTH, dtype=f32), vyre.zeros(LENGTH, dtype=f32))
    x, out = torch.zeros(2, LENGTH + repeat_count, device="cuda")
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    for value in range(1, repeat_count + 1):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(BUSY_CYCLES)
            x.fill_(value)
            double[len(x)](x, out)
            total = ops.reduce.sum(x)
        assert float(total) == value * len(x)
        assert bool((out == 2 * value).all())


@pytest.mark.parametrize("repeat_count", [1, 3])
def test_side_stream_waits_for_a_busy_launch(torch, repeat_count):
    x, out = torch.zeros(2, 2 * LENGTH + repeat_count, device="cuda")
    stream = torch.cuda.Stream()
    for value in range(1, repeat_count + 1):
        x.fill_(value)
        torch.cuda.synchronize()
        torch.cuda._sleep(BUSY_CYCLES)  # in the default stream, which is vyre's
        with torch.cuda.stream(stream):
            double[len(x)](x, out)
            x.zero_()
            assert bool((out == 2 * value).all())


def test_consumer_stream_waits_for_an_export(torch):
    x = vyre.full(LENGTH, 3, dtype=f32, device="cuda")
    out = vyre.zeros(LENGTH, dtype=f32, device="cuda")
    double[LENGTH](out, vyre.zeros(LENGTH, dtype=f32, device="cuda"))
    stream = torch.cuda.Stream()
    torch.cuda._sleep(BUSY_CYCLES)
    double[LENGTH](x, out)
    with torch.cuda.stream(stream):
        tensor = torch.from_dlpack(out)
        assert bool((tensor == 6).all())
    assert tensor.data_ptr() == out.address


def test_exported_memory_is_not_reused_under_a_busy_consumer(torch):
    length = 3 * LENGTH
    vyre.full(length, 0, dtype=f32, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.from_dlpack(vyre.full(length, 3, dtype=f32, device="cuda"))
        copy = tensor.clone()
        torch.cuda._sleep(BUSY_CYCLES)
        copy.copy_(tensor)
        del tensor
        vyre.full(length, 5, dtype=f32, device="cuda")
        assert bool((copy == 3).all())


def test_deleted_tensor_is_not_reused_under_a_pending_launch(torch):
    out = torch.zeros(LENGTH, device="cuda")
    double[LENGTH](torch.ones_like(out), out)
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        x = torch.full_like(out, 3)
    torch.cuda.synchronize()
    torch.cuda._sleep(BUSY_CYCLES)
    double[LENGTH](x, out)
    del x
    with torch.cuda.stream(stream):
        torch.full_like(out, 5)
    assert bool((out == 6).all())


def test_strided_and_gradient_tensors_are_only_read(torch):
    x = torch.arange(12.0, device="cuda", requires_grad=True)
    matrix = x.reshape(3, 4).T
    assert np.array_equal(vyre.to_device(matrix).numpy(), matrix.detach().cpu().numpy())
    with pytest.raises(ArgumentError, match="requires gradients"):
        double[12](torch.zeros_like(x), x)
    host = torch.ones(3, requires_grad=True)
    assert float(ops.reduce.sum(host)) == 3
    with pytest.raises(ArgumentError, match="requires gradients"):
        double[3](np.zeros(3, np.float32), host)


def test_cupy_shares_memory_in_a_busy_side_stream(cupy, torch):
    x = cupy.zeros(LENGTH, np.float32)
    out = cupy.zeros(LENGTH, np.float32)
    cupy.cuda.Device().synchronize()
    for value in (1, 2, 3):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
                torch.cuda._sleep(BUSY_CYCLES)
            x.fill(value)
            double[LENGTH](x, out)
            assert bool((out == 2 * value).all())
    result = ops.sort.sort(cupy.arange(10, dtype=np.uint32)[::-3])
    for shared in (cupy.from_dlpack(result), cupy.asarray(result)):
        assert (shared.data.ptr, shared.tolist()) == (result.address, [0, 3, 6, 9])


def test_jax_array_is_shared_but_never_written(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = import_module("jax.numpy")
    x = jnp.arange(5, dtype=np.float32)
    out = vyre.zeros(5, dtype=f32, device="cuda")
    double[5](x, out)
    assert vyre.from_dlpack(x).address == x.unsafe_buffer_pointer()
    assert jnp.from_dlpack(out).tolist() == [0, 2, 4, 6, 8]
    with pytest.raises(ArgumentError, match="JAX arrays are immutable"):
        double[5](out, x)


def test_trap_is_raised_by_the_next_call(torch):
    @vyre.kernel
    def gather(x: In[f32], indices: In[u32], out: Out[f32]):
        out[vyre.invocation_id()] = x[indices[vyre.invocation_id()]]

    x, out = torch.zeros(2, 2, device="cuda")
    gather[2](x, vyre.to_device(np.uint32([0, 9]), device="cuda"), out)
    out.cpu()
    with pytest.raises(vyre.TrapError, match="index 9"):
        double[2](x, out)


def test_trap_that_only_torch_read_is_reported_at_exit(tmp_path):
    source = """
        import torch, vyre

        @vyre.kernel
        def gather(indices: vyre.In[vyre.i32], out: vyre.Out[vyre.i32]):
            out[0] = indices[indices[0]]

        indices = torch.full((1,), 9, dtype=torch.int32, device="cuda")
        out = torch.zeros_like(indices)
        gather[1](indices, out)
        print(out.item())
    """
    result = run_script(tmp_path, source)
    assert (result.returncode, result.stdout) == (1, "0\n")
    assert "index 9" in result.stderr


def test_fork_after_listing_devices_is_named(tmp_path):
    source = """
        import os, vyre

        vyre.list_devices()
        if os.fork():
            os.wait()
        else:
            vyre.zeros(4, device="cuda")
    """
    assert "BackendError: CUDA cannot be used in a process that was forked" in (
        run_script(tmp_path, source).stderr
    )


def test_custom_op_example():
    path = ROOT / "examples" / "torch_custom_op.py"
    result = subprocess.run([sys.executable, path], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_manual_example(tmp_path):
    page = (ROOT / "docs" / "cuda.md").read_text("utf-8")
    (source,) = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    result = run_script(tmp_path, source)
    assert result.returncode == 0, result.stderr


def test_float_atomics_follow_torch_tensors_through_the_launch_cache(torch):
    @vyre.kernel
    def add_all(x: In[f32], total: InOut[f32]):
        vyre.atomic_add(total, 0, x[vyre.invocation_id()])

    x = torch.tensor([1e30, 1, -1e30], device="cuda")
    totals = [torch.zeros(1, device="cuda") for _ in range(3)]
    for total in (*totals, totals[2], totals[1]):
        add_all[3](x, total)
    assert [total.item() for total in totals] == [1, 2, 2]

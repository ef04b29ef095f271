import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import wgpu
from wgpu.backends.wgpu_native import _api

import vyre
from vyre.backends.registry import get_context
from vyre.backends.wgpu.backend import WgpuBackend
from vyre.compiler.wgsl.target import WgslTarget
from vyre_spec import U32, ArgumentError, Builder, LimitError, TrapError, dumps, loads
from vyre_spec.statements import Location


def build_increment_program(trap_at=None):
    b = Builder(workgroup_size=64)
    data = b.read_write("data", U32)
    i = b.invocation_id()
    with b.if_(data[i] == 13):
        b.at = trap_at
        b.trap("unlucky", i)
    data[i] += 1
    return b.build()


INCREMENT = build_increment_program()


def run_increment(data, program=INCREMENT):
    return vyre.run(program, {"data": data}, workgroups=-(-len(data) // 64))["data"]


def upload_words(*values):
    return vyre.to_device(list(values), U32)


@pytest.mark.usefixtures("default_device")
def test_run_returns_device_arrays_and_keeps_inputs():
    first = upload_words(1, 2, 3)
    second = run_increment(run_increment(first))
    assert isinstance(second, vyre.DeviceArray)
    assert (second.shape, second.dtype, len(second)) == ((3,), np.uint32, 3)
    assert (first.numpy().tolist(), np.asarray(second).tolist()) == ([1, 2, 3], [3, 4, 5])


@pytest.mark.parametrize("size", [0, 1, 5, (1 << 18) + 1, (70 << 20) + 3])
@pytest.mark.usefixtures("default_device")
def test_round_trip_of_each_transfer_size(size):
    data = np.random.default_rng(size).bytes(size)
    assert vyre.to_device(data).numpy().tobytes() == data


@pytest.mark.parametrize("dtype", ["bool", "int64", "float16", "bfloat16", ">f8"])
@pytest.mark.usefixtures("default_device")
def test_round_trip_of_each_dtype(dtype):
    host = (np.arange(15) % 4).reshape(3, 5).astype(dtype).T
    assert np.array_equal(vyre.to_device(host).numpy(), host)


@pytest.mark.usefixtures("default_device")
def test_large_bool_arrays_transfer_in_chunks_and_strided(limit_bindings):
    original_limit = get_context().device.limits.max_binding_bytes
    limit_bindings(1 << 20)
    host = (np.random.default_rng(0).random((1001, 1103)) < 0.5).T
    assert np.array_equal(vyre.to_device(host).numpy(), host)
    limit_bindings(original_limit)

    @vyre.kernel
    def flip_flags(flags: vyre.InOut[bool]) -> None:
        flags[vyre.invocation_id()] = not flags[vyre.invocation_id()]

    flags = np.zeros(1 << 21, bool)
    flip_flags[1 << 20](flags[::2])
    assert flags[::2].all()
    assert not flags[1::2].any()


@pytest.mark.parametrize("value", [[1, 2], "text", np.zeros(2, np.complex64), object()])
def test_to_device_rejects_unsupported_values(value):
    with pytest.raises(ArgumentError):
        vyre.to_device(value)


@pytest.mark.usefixtures("default_device")
def test_reused_memory_is_zeroed():
    b = Builder(workgroup_size=64)
    b.read_write("out", U32)[b.invocation_id()] = 1
    for workgroups in (0, 1, 15, 16):
        vyre.to_device(np.full(1000, 7, np.uint32))
        out = vyre.run(b.build(), sizes={"out": 1000}, workgroups=workgroups)["out"]
        assert np.array_equal(out, np.arange(1000) < 64 * workgroups)


def test_memory_collected_in_a_reference_cycle_is_reusable():
    cycle = [upload_words(*range(333))]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert upload_words(*range(333)).numpy().sum() == 333 * 166


@pytest.mark.usefixtures("default_device")
def test_kernels_are_cached_by_content():
    run_increment([1])
    kernel_count = len(get_context().kernels)
    assert run_increment([1] * 100, loads(dumps(INCREMENT))).sum() == 200
    assert len(get_context().kernels) == kernel_count


@pytest.mark.usefixtures("default_device")
def test_trap_reports_its_source_location():
    for line in (1, 2):
        with pytest.raises(TrapError, match=rf"at k.py:{line}: unlucky \(value 1\)"):
            run_increment([0, 13, 13], build_increment_program(Location(file="k.py", line=line)))


@pytest.mark.usefixtures("default_device")
def test_deferred_trap_is_raised_at_next_read_or_synchronize():
    valid = upload_words(1)
    for wait in (valid.numpy, vyre.synchronize, lambda: run_increment([1])):
        invalid = run_increment(run_increment(upload_words(13)))
        with pytest.raises(TrapError):
            wait()
        vyre.synchronize()
        assert run_increment(valid).numpy().tolist() == [2]
        with pytest.raises(TrapError):
            invalid.numpy()


@pytest.mark.usefixtures("default_device")
def test_trap_is_raised_in_launching_thread_and_in_readers():
    invalid = run_increment(upload_words(13))
    with ThreadPoolExecutor(1) as other:
        assert other.submit(run_increment, [1]).result().tolist() == [2]
        with pytest.raises(TrapError):
            other.submit(lambda: run_increment(invalid).numpy()).result()
    with pytest.raises(TrapError):
        vyre.synchronize()


@pytest.mark.usefixtures("default_device")
def test_trap_survives_journal_overflow():
    data = upload_words(2**32 - 5000)
    for _ in range(9000):
        data = run_increment(data)
    with pytest.raises(TrapError):
        vyre.synchronize()


@pytest.mark.usefixtures("default_device")
def test_threads_share_the_device():
    def increment_repeatedly(start):
        data = vyre.to_device(np.full(start, start, np.uint32))
        for _ in range(30):
            data = run_increment(data)
        return run_increment(data.numpy())

    with ThreadPoolExecutor(8) as pool:
        for start, result in zip(
            range(100, 900, 50), pool.map(increment_repeatedly, range(100, 900, 50)), strict=True
        ):
            assert result.tolist() == [start + 31] * start


def run_in_subprocess(script, **environment):
    argv = [sys.executable, "-W", "ignore", "-c", f"import os, vyre\n{script}"]
    process = subprocess.run(
        argv, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    return process.stdout + process.stderr


@pytest.mark.parametrize(
    ("device", "expected_ending"), [("cpu", "b'abc'"), ("wgpu", "get_context('spawn').")]
)
def test_forked_child_reads_or_raises_instead_of_hanging(device, expected_ending):
    script = """
data = vyre.to_device(b"abc")
if os.fork() == 0:
    try:
        print(bytes(data.numpy()), flush=True)
    except vyre.VyreError as error:
        print(error, flush=True)
    del data
    os._exit(0)
print(os.wait()[1], bytes(data.numpy()))
"""
    assert run_in_subprocess(script, VYRE_DEVICE=device).endswith(f"{expected_ending}\n0 b'abc'\n")


def test_vyre_adapter_selects_by_index_or_name(monkeypatch):
    monkeypatch.delenv("VYRE_DEVICE", raising=False)
    script = "from vyre.backends.registry import get_context as c; print(c().device.adapter)"
    first = vyre.adapters()[0]
    assert run_in_subprocess(script, VYRE_ADAPTER="0") == f"{first}\n"
    assert run_in_subprocess(script, VYRE_ADAPTER=first.device[:8].upper()) == f"{first}\n"
    for selector in ("99", "abacus"):
        assert f"matches no adapter. Fix: give an index or part of a name (0: {first}" in (
            run_in_subprocess(script, VYRE_ADAPTER=selector)
        )


@pytest.mark.usefixtures("no_graphics_driver")
def test_without_a_driver_ops_run_on_the_cpu_and_wgpu_raises():
    output = run_in_subprocess("""
print(vyre.list_devices(), vyre.ops.reduce.max(vyre.to_device([1, 7], vyre.u32)).item(), flush=True)
vyre.to_device(b"", device="wgpu")
""")
    assert "['cpu'] 7\n" in output
    assert "BackendError: there is no GPU adapter" in output


@pytest.mark.usefixtures("default_device")
def test_trim_frees_idle_buffers():
    allocator = get_context().allocator
    arrays = [vyre.to_device(bytes(20 << 20)) for _ in range(8)]
    initial_bytes = allocator.reserved_bytes
    del arrays
    with get_context().lock:
        allocator.trim_idle_buffers(keep_seconds=0)
    assert allocator.reserved_bytes <= initial_bytes - (160 << 20)


@pytest.mark.usefixtures("default_device")
def test_caches_and_allocator_stay_bounded_as_sizes_change():
    context = get_context()
    double = vyre.elementwise(lambda x: x * 2)
    source = np.arange(3000, dtype=np.uint32)
    double(source)
    initial_bytes = context.allocator.reserved_bytes
    kernel_count = len(context.kernels)
    for size in range(3000):
        result = double(vyre.to_device(source[:size]))
    assert np.array_equal(result, source[:2999] * 2)
    assert context.allocator.reserved_bytes < initial_bytes + (1 << 20)
    assert len(context.launcher.cache) <= 1024
    assert len(context.kernels) == kernel_count


@pytest.mark.usefixtures("on_wgpu")
def test_device_is_usable_after_out_of_memory(monkeypatch):
    def raise_out_of_memory(*_):
        raise wgpu.GPUValidationError("In wgpuDeviceCreateBuffer\nNot enough memory left.")

    with monkeypatch.context() as patch:
        patch.setattr(_api.libf, "wgpuDeviceCreateBuffer", raise_out_of_memory)
        with pytest.raises(LimitError, match="out of memory"):
            vyre.to_device(bytes(99 << 20))
    assert run_increment([1]).tolist() == [2]


@pytest.mark.usefixtures("on_wgpu")
def test_large_launch_vectorizes_kernel_for_later_launches():
    b = Builder(workgroup_size=64)
    b.read_write("out", U32)[b.invocation_id()] = b.invocation_id() * 7
    context = get_context()
    program = b.build()
    widths = []
    target = WgslTarget(
        uniform_buffers=context.device.target.uniform_buffers, vectorize_threshold=1000
    )
    for groups in (1, 2, 100, 3):
        out = WgpuBackend(target).run(program, sizes={"out": 130}, workgroups=groups)["out"]
        assert np.array_equal(out, np.arange(130) * 7 * (np.arange(130) < 64 * groups))
        shader = context.kernels.get_kernel(program, target, (1, 1, 1)).binary.code
        widths.append(shader.layout.coarsening_factor)
    assert widths == [1, 1, 4, 4]


def test_vectorized_kernel_reports_first_trap_with_lowest_value():
    b = Builder(workgroup_size=64)
    data = b.read_write("data", U32)
    i = b.invocation_id()
    for message, threshold in ("first", 90), ("second", 10):
        with b.if_(data[i] > threshold):
            b.trap(message, 200 - data[i])
    data[i] += 1
    program = b.build()
    context = get_context("wgpu")
    backend = WgpuBackend(replace(context.device.target, vectorize_threshold=0))
    with pytest.raises(TrapError, match=r"first \(value 101\)"):
        backend.run(program, {"data": np.arange(100, dtype=np.uint32)}, workgroups=2)
    kernel = context.kernels.get_kernel(program, backend.target, (2, 1, 1))
    assert kernel.binary.code.layout.coarsening_factor == 4


def test_launch_of_two_dispatches_shares_a_submission():
    @vyre.kernel(workgroup_size=1)
    def increment(data: vyre.InOut[vyre.u32]):
        data[vyre.invocation_id()] += 1

    device = get_context("wgpu").device
    count = device.gpu.limits["max-compute-workgroups-per-dimension"] + 1
    data = vyre.zeros(count, dtype=np.uint32, device="wgpu")
    increment[count](data)
    vyre.synchronize()
    serial, _ = device.queue_position
    for _ in range(3):
        increment[count](data)
    assert device.queue_position == (serial, 6)
    assert (data.numpy() == 4).all()

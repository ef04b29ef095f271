"""Deferred traps, invalid arrays, and drivers that drop work."""

import gc
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import vyre
from vyre import ops
from vyre.backends.registry import get_context
from vyre.backends.wgpu import adapters, ffi
from vyre.backends.wgpu.backend import WgpuBackend
from vyre.backends.wgpu.probes import TargetProber
from vyre.compiler.wgsl import templates
from vyre.compiler.wgsl.intrinsics import Intrinsic
from vyre.compiler.wgsl.target import WgslTarget
from vyre_spec import U32, BackendError, Builder, TrapError

PRELUDE = """
import atexit, os, sys, threading
import numpy as np
import vyre
from vyre.backends.wgpu import ffi
from vyre.backends.registry import get_context

def print_error(function):
    try:
        print("returned", function())
    except vyre.VyreError as error:
        print(error.cause)
"""


@vyre.kernel
def copy_positive(source: vyre.In[vyre.i32], out: vyre.Out[vyre.i32]) -> None:
    index = vyre.invocation_id()
    assert source[index] >= 0, "negative"
    if source[index] > 0:
        out[index] = source[index]


def to_device(*values):
    return vyre.to_device(np.int32(values))


def create_invalid_array():
    array = to_device(0, 0)
    copy_positive[2](to_device(1, -1), array)
    with pytest.raises(TrapError):
        vyre.synchronize()
    return array


def assert_invalid(array):
    with pytest.raises(TrapError, match="negative"):
        array.numpy()


def run_script(script):
    argv = [sys.executable, "-W", "ignore", "-c", PRELUDE + script]
    return subprocess.run(argv, capture_output=True, text=True, timeout=120)


@pytest.mark.usefixtures("default_device")
def test_invalid_array_invalidates_derived_arrays():
    invalid = create_invalid_array()
    updated = to_device(1, 2)
    updated += invalid
    out = to_device(0, 0)
    copy_positive[2](invalid, out)
    joined = get_context().concatenate([invalid, to_device(1)])
    for result in (updated, out, joined, ops.reduce.max(invalid), invalid == 1, invalid):
        assert_invalid(result)
    with pytest.raises(TrapError):
        copy_positive[2](invalid, np.zeros(2, np.int32))
    vyre.synchronize()


@pytest.mark.usefixtures("default_device")
def test_invalid_array_is_revalidated_only_by_full_overwrite():
    array = create_invalid_array()
    copy_positive[1](to_device(5, 6), array)
    assert_invalid(array)
    source = to_device(5, 0)
    copy_positive[2](source, array)
    assert_invalid(array)
    source += 1
    copy_positive[2](source, array)
    assert array.numpy().tolist() == [6, 1]
    copy_positive[2](create_invalid_array(), array)
    assert_invalid(array)


@pytest.mark.usefixtures("default_device")
def test_reused_buffer_of_invalid_array_is_valid():
    array = vyre.to_device(np.zeros(7777, np.int32))
    copy_positive[1](to_device(-1), array)
    assert_invalid(array)
    buffer_id = array.allocation.buffer.id
    del array
    gc.collect()
    array = vyre.to_device(np.ones(7777, np.int32))
    assert array.allocation.buffer.id == buffer_id
    assert array.numpy().sum() == 7777


@pytest.mark.parametrize("wait", [vyre.synchronize, lambda: to_device(1).numpy()])
@pytest.mark.usefixtures("default_device")
def test_a_trap_of_a_finished_thread_is_raised_once(wait):
    thread = threading.Thread(target=copy_positive[1], args=(to_device(-1), to_device(0)))
    thread.start()
    thread.join()
    with pytest.raises(TrapError):
        wait()
    vyre.synchronize()


@pytest.mark.usefixtures("default_device")
def test_a_trap_is_raised_by_the_read_of_a_scalar_argument():
    @vyre.kernel
    def store_scalar(value: vyre.i32, out: vyre.Out[vyre.i32]) -> None:
        out[0] = value

    scalar = to_device(7).reshape(())
    out = to_device(0)
    store_scalar[1](scalar, out)
    copy_positive[1](to_device(-1), to_device(0))
    with pytest.raises(TrapError):
        store_scalar[1](scalar, out)


@pytest.mark.usefixtures("default_device")
def test_process_exit(tmp_path):
    """One process has a forked child, a thread that outlives the main one, and an unread trap."""
    log_path = tmp_path / "log"
    finished = run_script(f"""
log = open({str(log_path)!r}, "w")
atexit.register(log.write, "flushed")
vyre.ops.reduce.max(np.uint32([1, 2]))
if os.fork() == 0:
    atexit.unregister(log.write)
    sys.exit(7)
print("child", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)

def continue_after_main():
    threading.main_thread().join()
    array = vyre.to_device(np.ones(2_000_000, np.uint32))
    print("sum", array.numpy().sum())
    vyre.ops.data_movement.gather(array, np.uint32([2_000_000]))

threading.Thread(target=continue_after_main).start()
""")
    assert finished.stdout == "child 7\nsum 2000000\n"
    assert "never read: TrapError" in finished.stderr
    assert (finished.returncode, log_path.read_text()) == (1, "flushed")


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        pytest.param(
            """
submit = ffi.submit_encoder
ffi.submit_encoder = lambda device, _: submit(device, ffi.create_encoder(device))
array = vyre.to_device(np.zeros(1 << 20, np.uint32))
ffi.submit_encoder = submit
""",
            "the device was lost: the driver aborted submission 2 without an error",
            id="aborted upload",
        ),
        pytest.param(
            "ffi.lib.wgpuDeviceDestroy(ffi.get_handle(get_context().device.gpu))",
            "the device was lost before it could",
            id="destroyed",
        ),
    ],
)
@pytest.mark.usefixtures("on_wgpu")
def test_lost_device_raises_on_every_later_read(script, cause):
    finished = run_script(f"""
array = vyre.to_device(b"abc")
array.numpy()
{script}
for function in (array.numpy, vyre.synchronize, lambda: vyre.to_device(bytes(5000)).numpy()):
    print_error(function)
""")
    assert [line.startswith(cause) for line in finished.stdout.splitlines()] == [True] * 3
    assert finished.returncode == 0


@pytest.mark.usefixtures("on_wgpu")
def test_more_submissions_than_receipts_between_reads():
    context = get_context()
    for _ in range(1100):
        array = to_device(1, 2)
        with context.lock:
            context.device.flush_commands()
    assert array.numpy().tolist() == [1, 2]


@pytest.mark.parametrize("workgroups", [(3, 2, 1), (70_000, 1, 1)])
@pytest.mark.usefixtures("on_wgpu")
def test_a_skipped_dispatch_raises_where_workgroups_are_counted(monkeypatch, workgroups):
    builder = Builder(workgroup_size=2)
    with builder.if_(builder.local_id() == 1):
        builder.return_()
    builder.read_write("count", U32).atomic("add", 0, 1)
    program = builder.build()
    uniform_buffers = get_context().device.target.uniform_buffers
    backend = WgpuBackend(WgslTarget(uniform_buffers=uniform_buffers, drops_dispatches=True))

    def count_workgroups():
        return backend.run(program, sizes={"count": 1}, workgroups=workgroups)["count"][0]

    assert count_workgroups() == np.prod(workgroups)
    with monkeypatch.context() as patch:
        patch.setattr(ffi, "dispatch_workgroups", lambda *_: None)
        with pytest.raises(BackendError, match="finished 0 of a launch's"):
            count_workgroups()
    assert count_workgroups() == np.prod(workgroups)


@pytest.mark.parametrize(
    ("intrinsic", "bug", "feature"),
    [
        (Intrinsic.F32_MUL, "select(x, x - 1u, (x << 1u) == 0xff000000u)", "native_floats"),
        (Intrinsic.F32_ADD, "select(x, 0u, (x << 1u) > 0xff000000u)", "native_floats"),
        (Intrinsic.F32_SUB, "select(x, 0u, x == 0x80000000u)", "native_floats"),
        (Intrinsic.F64_MUL, "select(x, vec2u(), x.y == 0x80000000u)", "float64"),
    ],
    ids=["saturates overflow", "loses NaN", "loses signed zero", "loses f64 signed zero"],
)
@pytest.mark.usefixtures("on_wgpu")
def test_float_probes_detect_special_value_bugs(
    monkeypatch, isolated_caches, intrinsic, bug, feature
):
    context = get_context()
    wgsl_type = "vec2u" if feature == "float64" else "u32"
    with context.lock:
        assert TargetProber(context.device).native_floats
        monkeypatch.setitem(
            templates.HELPERS, "bug", f"(x: {wgsl_type}) -> {wgsl_type} {{ return {bug}; }}"
        )
        monkeypatch.setitem(
            templates.INTRINSICS, intrinsic, f"bug({templates.INTRINSICS[intrinsic]})"
        )
        isolated_caches()
        assert not getattr(TargetProber(context.device), feature)


def create_handle(api, vendor="", kind="DiscreteGPU"):
    info = {"backend_type": api, "adapter_type": kind, "vendor": vendor, "vendor_id": 0x10DE}
    return SimpleNamespace(info=info)


@pytest.mark.parametrize(
    ("api", "driver", "expected"),
    [
        ("Vulkan", "NVIDIA", (True, True, 32, False)),
        ("Vulkan", "NVK", (False, False, 0, False)),
        ("Vulkan", "MoltenVK", (True, False, 0, True)),
        ("Metal", "", (True, False, 0, True)),
    ],
)
def test_unprobed_target_options_depend_on_driver(api, driver, expected):
    adapter = adapters.Adapter(0, "GPU", api, "DiscreteGPU", "", create_handle(api, driver))
    gpu = SimpleNamespace(features={"subgroup"})
    target = TargetProber(SimpleNamespace(adapter=adapter, gpu=gpu))
    target._f32_properties = {"fuses": True}
    target._fuses_shared_product = True
    target._run_probe = lambda _, columns, **__: (np.cumsum(columns[0]) - columns[0]).tolist()
    actual = (
        target.fused_fma,
        target.keeps_fma,
        target.subgroup_size,
        target.base_target.drops_dispatches,
    )
    assert actual == expected


def test_vulkan_is_preferred_to_d3d12_on_the_same_kind_of_gpu():
    expected = [
        create_handle("Vulkan"),
        create_handle("D3D12"),
        create_handle("Vulkan", kind="IntegratedGPU"),
        create_handle("OpenGL"),
    ]
    handles = expected[::-1]
    assert sorted(handles, key=adapters._get_sort_key) == expected

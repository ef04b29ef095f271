"""The `cuda` backend's devices, errors, memory and graphs, on an emulated driver."""

import os
import threading
from unittest.mock import Mock

import numpy as np
import pytest

import vyre
from vyre import In, Out, f32, u32
from vyre.backends.cuda import driver as cuda_driver
from vyre.backends.cuda.modules import load_kernel
from vyre.backends.registry import get_context
from vyre.ops.kit.mapping import copy_array
from vyre.ops.scan import _scan_sum_checked
from vyre.plans import plan
from vyre.runtime.device import DeviceLostError, OutOfMemoryError
from vyre_spec import BackendError, LimitError


@vyre.kernel
def scale(factor: f32, x: In[f32], out: Out[f32]):
    i = vyre.invocation_id()
    out[i] = factor * x[i]


def run_scale(device=None):
    out = vyre.zeros(5, dtype=f32, device=device)
    scale[5](2.0, vyre.to_device(np.float32([1, 2, 3, 4, 5]), device=device), out)
    assert out.numpy().tolist() == [2, 4, 6, 8, 10]
    return out.device


def test_each_supported_gpu_is_a_device_and_the_first_is_the_default(driver):
    driver.compute_capabilities = [61, 75, 120]
    assert vyre.list_devices()[:2] == ["cuda:1", "cuda:2"]
    assert (run_scale(), run_scale("cuda:2")) == ("cuda:1", "cuda:2")
    targets = [get_context(name).device.target.processor for name in ("cuda:1", "cuda:2")]
    assert targets == ["sm_75", "sm_90"]


@pytest.mark.parametrize("variable", ["VYRE_ADAPTER", "VYRE_LIMITS"])
def test_variable_of_wgpu_takes_precedence_over_cuda(driver, monkeypatch, variable):
    get_context("wgpu")
    monkeypatch.setenv(variable, "webgpu")
    assert vyre.list_devices()[0].startswith("wgpu:")


def test_cuda_is_absent_without_a_driver(driver, monkeypatch):
    monkeypatch.setattr(cuda_driver, "load_library", lambda: cuda_driver.ctypes.CDLL("absent.so"))
    assert not any(name.startswith("cuda") for name in vyre.list_devices())
    with pytest.raises(BackendError, match="no NVIDIA driver"):
        run_scale("cuda")


def test_old_driver_is_named_as_the_cause(driver):
    driver.version = 11040
    assert "cuda:0" not in vyre.list_devices()
    with pytest.raises(BackendError, match=r"CUDA 11\.4, which is too old"):
        run_scale("cuda")


def test_rejected_ptx_version_is_named_as_the_cause(driver):
    driver.failures["cuModuleLoadData"] = 222
    with pytest.raises(BackendError, match=r"too old for PTX.*UNSUPPORTED_PTX_VERSION"):
        run_scale()


def test_lost_context_is_named_as_the_cause(driver):
    run_scale()
    driver.failures["cuStreamQuery"] = 700
    with pytest.raises(DeviceLostError, match=r"context is lost.*ILLEGAL_ADDRESS"):
        run_scale()
    assert get_context().device.is_lost


def test_driver_that_a_parent_process_started_is_named_as_the_cause(driver):
    driver.failures["cuInit"] = 3
    with pytest.raises(BackendError, match="forked"):
        run_scale("cuda")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_child_raises(driver):
    run_scale()
    if (process_id := os.fork()) == 0:
        try:
            run_scale()
        except BackendError as error:
            os._exit(7 if "forked" in error.cause else 1)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1]) == 7


def test_allocator_frees_idle_memory_before_it_fails(driver):
    driver.total_bytes = 10 << 20
    vyre.zeros(6 << 20, dtype=np.uint8)
    live = vyre.zeros(7 << 20, dtype=np.uint8)
    with pytest.raises(OutOfMemoryError, match=r"cuda:0 is out of memory.*3,145,728 bytes"):
        vyre.zeros(3 << 20, dtype=np.uint8)
    assert not live.numpy().any()


def test_current_context_of_another_library_is_restored(driver):
    driver.compute_capabilities = [90, 90]
    driver.emulate_cuCtxSetCurrent(101)
    run_scale("cuda:0")
    assert driver.current_context == 101


def test_launch_from_a_thread_without_a_context(driver):
    x = vyre.full(3, 1, dtype=f32)
    out = vyre.zeros(3, dtype=f32)
    scale[3](2.0, x, out)
    thread = threading.Thread(target=scale[3], args=(5.0, x, out))
    thread.start()
    thread.join()
    assert out.numpy().tolist() == [5, 5, 5]


def test_grid_beyond_cudas_limit_is_split(driver):
    @vyre.kernel(workgroup_size=(1, 1))
    def store_row(out: Out[u32]):
        if vyre.invocation_id(0) == 1:
            out[vyre.invocation_id(1)] = u32(1)

    store_row[2, 70_000](vyre.zeros(70_000, dtype=u32))
    assert driver.grids == [((0, 0, 0), (2, 65_535, 1)), ((0, 65_535, 0), (2, 4465, 1))]


def test_empty_grid_launches_nothing(driver):
    scale[0](2.0, vyre.zeros(0, dtype=f32), vyre.zeros(0, dtype=f32))
    assert driver.grids == []


def test_shared_memory_beyond_the_limit_is_refused(driver):
    @vyre.kernel(workgroup_size=64)
    def use_shared(out: Out[u32]):
        out[vyre.local_id()] = vyre.shared(u32, 30_000)[vyre.local_id()]

    with pytest.raises(LimitError, match=r"120,000 bytes.*98,304"):
        use_shared[64](vyre.zeros(64, dtype=u32))


def test_repeated_plan_replays_as_a_graph(driver):
    x = vyre.to_device(np.arange(10_000, dtype=np.uint32))
    assert [int(vyre.ops.reduce.sum(x)) for _ in range(10)] == [49_995_000] * 10
    assert driver.count_calls("cuGraphLaunch") >= 4


def test_graph_reports_each_trap_against_its_own_replay(driver):
    @vyre.kernel
    def fill(value: u32, out: Out[u32]):
        out[vyre.invocation_id()] = value

    @plan
    def copy_and_scan(x):
        return _scan_sum_checked.function(copy_array(x), False)

    x = vyre.full(4, 1, dtype=u32)
    for _ in range(8):
        assert copy_and_scan(x).numpy().tolist() == [1, 2, 3, 4]
    graph_launch_count = driver.count_calls("cuGraphLaunch")
    copy_and_scan(x)
    fill[4](1 << 31, x)
    invalid = copy_and_scan(x)
    assert driver.count_calls("cuGraphLaunch") == graph_launch_count + 2
    with pytest.raises(vyre.TrapError, match="overflows"):
        invalid.numpy()
    assert x.numpy().tolist() == [1 << 31] * 4


@pytest.mark.parametrize(
    ("register_count", "spilled_bytes", "expected_module"), [(128, 0, 1), (137, 0, 2), (137, 8, 1)]
)
def test_kernel_is_recompiled_for_two_blocks_unless_it_spills(
    register_count, spilled_bytes, expected_module
):
    texts = []

    def query(name, *arguments):
        if name == "cuModuleLoadData":
            texts.append(arguments[0])
            return len(texts)
        if name == "cuModuleGetFunction":
            return arguments[0]
        return {(4, 1): register_count, (3, 1): 0, (3, 2): spilled_bytes}[arguments]

    layout = Mock(block_size=256, dynamic_shared_bytes=0)
    kernel = load_kernel(Mock(query=query), Mock(), "\n.reqntid 256 { bar.sync 0; }", layout)
    assert kernel.function == expected_module
    assert [b".minnctapersm 2" in text for text in texts] == [False, True][: len(texts)]

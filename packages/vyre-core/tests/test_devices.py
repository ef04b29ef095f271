"""Device selection, and the shared runtime on a minimal `Device` that has no driver."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import vyre
from vyre import ops
from vyre.array import DTYPES
from vyre.array.memory import DeviceBuffer
from vyre.backends import registry
from vyre.backends.cuda.backend import CUDA
from vyre.compiler.lowering.traps import TrapSite
from vyre.compiler.target import Target
from vyre.lru_cache import LRUCache
from vyre.runtime.backend import DeviceBackend, DeviceInfo, open_contexts
from vyre.runtime.device import Device, DeviceLimits, KernelBinary
from vyre.runtime.workers import Task
from vyre_conform import reference
from vyre_spec import U32, ArgumentError, BackendError, Builder, TrapError, dumps, loads
from vyre_spec.types import get_host_shape, get_stored_type
from vyre_spec.walk import iter_statements


class NumpyDevice(Device):
    """Keeps buffers in NumPy arrays, and runs each launch at once on the reference interpreter."""

    name = "numpy"
    limits = DeviceLimits(max_buffer_bytes=1 << 26, max_binding_bytes=1 << 26, offset_alignment=4)
    target = Target()
    queue_position = 0

    def allocate_buffer(self, byte_count, purpose):
        return DeviceBuffer(np.full(byte_count, 0xAB, np.uint8), byte_count)

    def copy_to_device(self, buffer, data):
        self.queue_position += 1
        buffer.handle[: len(data)] = data

    def copy_to_host(self, buffer, offset, destination):
        destination[:] = buffer.handle[offset:][: len(destination)]

    def copy_buffer(self, source, source_offset, destination, destination_offset, byte_count):
        self.queue_position += 1
        self.copy_to_host(
            source, source_offset, destination.handle[destination_offset:][:byte_count]
        )

    def fill_zero(self, buffer, byte_count):
        self.copy_to_device(buffer, np.zeros(byte_count, np.uint8))

    def compile_program(self, program, options):
        statements = iter_statements(vyre.optimize(program).entry)
        traps = tuple(TrapSite(s.message, s.at) for s in statements if s.kind == "trap")
        code = program, options.inline_uniforms
        return KernelBinary(code=code, traps=traps, status_word_count=1 + 2 * len(traps))

    def serialize_code(self, code):
        program, inline_uniforms = code
        return json.dumps([dumps(program), inline_uniforms]).encode()

    def deserialize_code(self, data):
        program, inline_uniforms = json.loads(data)
        return loads(program), tuple(inline_uniforms)

    def load_kernel(self, binary):
        return Task(lambda: binary)

    def bind_launch(self, kernel, views, grid, status_buffer):
        return kernel, views, grid, status_buffer.handle.view(np.uint32)

    def enqueue_launch(self, launch, scalar_bytes, status_offset):
        self.queue_position += 1
        binary, views, grid, status = launch
        program, inline_uniforms = binary.code
        memory = {}
        inputs = {}
        for buffer in program.buffers:
            dtype = DTYPES[get_stored_type(buffer.element)]
            if buffer.name in inline_uniforms:
                shape = get_host_shape(buffer.element, buffer.count)
                array = np.ndarray(
                    shape, self.bool_dtype if dtype.kind == "b" else dtype, scalar_bytes
                )
                scalar_bytes = scalar_bytes[array.nbytes + -array.nbytes % 16 :]
            elif view := views.get(buffer.name):
                shape = view.shape or (1,)
                array = np.ndarray(
                    shape,
                    self.bool_dtype if dtype.kind == "b" else dtype,
                    view.buffer.handle,
                    view.offset,
                )
            else:
                continue
            memory[buffer.name] = array
            inputs[buffer.name] = array.astype(dtype)
        try:
            for name, result in reference.run(program, inputs, workgroups=grid).items():
                memory[name][...] = result
        except TrapError as error:
            site_index = [site.message for site in binary.traps].index(error.message)
            status[status_offset + 1 + 2 * site_index :][:2] = 1, ~error.value & 0xFFFFFFFF
        return False

    def flush_commands(self):
        pass

    def synchronize(self):
        pass


class NumpyBackend(DeviceBackend):
    name = "numpy"

    def list_devices(self):
        return [DeviceInfo("numpy", "the reference interpreter")]

    def open_device(self, device_name):
        return NumpyDevice()


@pytest.fixture
def numpy_device(monkeypatch):
    monkeypatch.setitem(registry.DEVICE_BACKENDS, "numpy", NumpyBackend())
    yield "numpy"
    open_contexts.pop("numpy", None)


@pytest.fixture(params=["cpu", "wgpu", "numpy"])
def device(request, numpy_device):
    return request.param


@vyre.kernel
def scale_add(factor: vyre.u32, x: vyre.In[vyre.u32], y: vyre.InOut[vyre.u32]) -> None:
    index = vyre.invocation_id()
    assert x[index] != 13, "x is 13"
    y[index] += factor * x[index]


def upload_words(device, *values):
    return vyre.to_device(np.uint32(values), device=device)


def run_python(*arguments, **environment):
    argv = [sys.executable, *arguments]
    return subprocess.run(argv, env=os.environ | environment, capture_output=True, text=True)


def test_kernels_and_programs_run_on_the_device_of_their_arrays(device):
    x = upload_words(device, 1, 2, 3)
    y = upload_words(device, 0, 0, 1)
    for factor in (1, 2, 3):
        scale_add[3](factor, x, y)
    y += 1
    doubled = vyre.elementwise(lambda value: value * 2)(y)
    b = Builder(workgroup_size=2)
    b.read_write("out", U32)[b.invocation_id()] = b.read_only("a", U32)[b.invocation_id()]
    copied = vyre.run(b.build(), {"a": doubled}, sizes={"out": 3}, workgroups=1)["out"]
    assert copied.device == x.device
    assert copied.numpy().tolist() == [14, 26, 0]


def test_trap_is_deferred_and_invalidates_outputs(device):
    y = upload_words(device, 0, 0)
    scale_add[2](1, upload_words(device, 1, 13), y)
    is_zero = y == 0
    for read in (vyre.synchronize, y.numpy, is_zero.numpy):
        with pytest.raises(TrapError, match="x is 13"):
            read()
    assert upload_words(device, 4).item() == 4


def test_ops_are_recorded_and_replayed(device):
    for start in range(4):
        values = np.arange(start, start + 100, dtype=np.uint32)
        sums = ops.scan.prefix_sum(vyre.to_device(values, device=device))
        assert sums.device.startswith(device)
        assert np.array_equal(sums.numpy(), values.cumsum())
    assert ops.reduce.max(values, backend=device) == 102


def test_text_op_uploads_its_tables_to_the_device_of_its_input(numpy_device):
    batch = vyre.Ragged(vyre.to_device(b"ab12c3", device=numpy_device), np.uint32([0, 3, 6]))
    matches = ops.match.regex(batch, rb"[0-9]+")
    expected = ops.match.regex([b"ab1", b"2c3"], rb"[0-9]+", backend=numpy_device)
    assert matches.device == batch.data.device
    assert len(expected) == 3
    assert np.array_equal(matches.numpy(), expected)


def test_named_backend_uses_the_launch_cache(device, monkeypatch):
    x = upload_words(device, 1, 2)
    y = upload_words(device, 0, 0)
    for _ in range(3):
        scale_add[2](1, x, y, backend=device)
        ops.reduce.max(y, backend=device)
    monkeypatch.setattr(DeviceBackend, "select_context", lambda *_: pytest.fail("cache miss"))
    scale_add[2](1, x, y, backend=device)
    assert ops.reduce.max(y, backend=device).item() == 8


def test_arrays_on_two_devices_raise(numpy_device):
    x = upload_words(numpy_device, 1)
    y = upload_words("wgpu", 2)
    for call in (
        lambda: scale_add[1](1, x, y),
        lambda: x == y,
        lambda: ops.primitive.math.add(x, y),
    ):
        with pytest.raises(ArgumentError, match="two devices"):
            call()
    moved = vyre.to_device(y, device=numpy_device)
    assert vyre.to_device(moved) is moved
    scale_add[1](1, x, moved)
    assert (moved.item(), y.item()) == (3, 2)
    with pytest.raises(ArgumentError, match="backend 'wgpu' cannot use an array on device numpy"):
        scale_add[1](1, x, moved, backend="wgpu")


def test_shared_runtime_imports_neither_wgpu_nor_wgsl():
    script = f"""
import runpy, sys
sys.modules["wgpu"] = sys.modules["vyre.compiler.wgsl"] = None
tests = runpy.run_path({__file__!r})
tests["registry"].DEVICE_BACKENDS["numpy"] = tests["NumpyBackend"]()
tests["test_kernels_and_programs_run_on_the_device_of_their_arrays"]("numpy")
tests["test_trap_is_deferred_and_invalidates_outputs"]("numpy")
tests["test_ops_are_recorded_and_replayed"]("numpy")
print(tests["vyre"].to_device(b"").device)
"""
    process = run_python("-c", script, VYRE_DEVICE="numpy")
    assert (process.returncode, process.stdout) == (0, "numpy\n"), process.stderr


def test_list_devices_starts_with_the_default(default_device):
    names = vyre.list_devices()
    cuda_names = [device.name for device in CUDA.list_devices()]
    wgpu_names = [f"wgpu:{adapter.index}" for adapter in vyre.adapters()]
    assert sorted(names) == sorted(["cpu", *cuda_names, *wgpu_names])
    assert names[0].startswith(default_device)
    for name in (None, default_device, names[0]):
        assert upload_words(name, 1).context is registry.get_context(names[0])


@pytest.mark.parametrize(
    ("has_gpu", "variable", "expected"),
    [
        (False, "", "cpu"),
        (True, "", "wgpu"),
        (False, "VYRE_ADAPTER", "wgpu"),
        (False, "VYRE_LIMITS", "wgpu"),
    ],
)
def test_default_is_the_cpu_unless_wgpu_has_a_gpu_or_a_setting(
    monkeypatch, has_gpu, variable, expected
):
    monkeypatch.setattr("vyre.backends.wgpu.backend.has_hardware_adapter", lambda: has_gpu)
    for name in ("VYRE_ADAPTER", "VYRE_LIMITS"):
        monkeypatch.setenv(name, "set" if name == variable else "")
    assert registry._find_preferred_backend.__wrapped__().name == expected


@pytest.mark.parametrize("name", ["abacus", "wgpu:99", "", 0])
def test_unknown_device_error_lists_the_choices(name):
    with pytest.raises(BackendError, match=r"matches no device.*wgpu:0"):
        vyre.to_device(b"", device=name)


def test_devices_command_follows_vyre_device():
    last_name = vyre.list_devices()[-1]
    process = run_python("-m", "vyre", "devices", VYRE_DEVICE=last_name)
    names = [line.split()[0] for line in process.stdout.splitlines()]
    assert (names[0], sorted(names)) == (last_name, sorted(vyre.list_devices()))
    process = run_python("-m", "vyre", "devices", VYRE_DEVICE="abacus")
    assert process.returncode == 1
    assert "VYRE_DEVICE='abacus' matches no device" in process.stderr
    assert last_name in process.stderr


def test_lru_cache_evicts_the_least_recently_used_key():
    cache = LRUCache(3)
    for key in "abc":
        cache.put(key, key.upper())
    assert cache.get("a") == "A"
    cache.put("c", "new")
    cache.put("d", "D")
    assert (sorted(cache), cache.get("b"), cache.get("c")) == (["a", "c", "d"], None, "new")

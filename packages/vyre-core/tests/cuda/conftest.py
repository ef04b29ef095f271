"""An emulated CUDA driver, so that the runtime of the `cuda` backend is tested without a GPU.

Its memory is the host's, and it runs each kernel's program on the CPU backend.
"""

import ctypes
import inspect
import struct
import sys
import threading
from collections import defaultdict
from itertools import count, pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from vyre.backends import registry
from vyre.backends.cuda import device as cuda_device
from vyre.backends.cuda import driver as cuda_driver
from vyre.backends.cuda.backend import CUDA
from vyre.backends.cuda.graphs import _KernelNodeParameters
from vyre.runtime import context as runtime_context
from vyre.runtime.backend import get_requested_device, open_contexts
from vyre.runtime.device import BufferView
from vyre_spec import Access
from vyre_spec.types import get_host_shape

ERROR_NAMES = {
    2: b"CUDA_ERROR_OUT_OF_MEMORY",
    3: b"CUDA_ERROR_NOT_INITIALIZED",
    222: b"CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
    700: b"CUDA_ERROR_ILLEGAL_ADDRESS",
}
INVALID_CONTEXT = 201
INVALID_HANDLE = 400
EVENT_DISABLE_TIMING = 2
KERNEL_MILLISECONDS = 250
"""The emulated clock advances by this much for each grid that is launched."""
CONTEXT_FREE_PREFIXES = ("cuInit", "cuDriver", "cuDevice", "cuGetError", "cuCtx", "cuPointer")
VOID_FUNCTIONS = {
    "cuInit": 1,
    "cuCtxSynchronize": 0,
    "cuEventSynchronize": 1,
    "cuFuncSetAttribute": 3,
    "cuGraphDestroy": 1,
    "cuGraphExecDestroy": 1,
    "cuModuleUnload": 1,
    "cuStreamQuery": 1,
    "cuStreamWaitEvent": 3,
    "cuThreadExchangeStreamCaptureMode": 1,
}
"""The number of parameters of each function that is only logged."""


def write_word(address, value, c_type=ctypes.c_uint64):
    c_type.from_address(address).value = value


class EmulatedDriver:
    """`calls` logs each call, and `failures` maps a function's name to the result it must give."""

    def __init__(self):
        self.calls = []
        self.failures = {}
        self.version = 13000
        self.compute_capabilities = [90]
        self.total_bytes = 1 << 30
        self.allocations = {}
        self.programs = {}
        self.grids = []
        self._objects = {}
        self._handles = count(1000)
        self._contexts = defaultdict(int)
        self._cpu = registry.get_context("cpu")

    def __getitem__(self, name):
        method = getattr(self, f"emulate_{name}", None)
        arity = len(inspect.signature(method).parameters) if method else VOID_FUNCTIONS[name]

        def call_function(*arguments):
            arguments = [argument or 0 for argument in arguments]
            if not (name.startswith(CONTEXT_FREE_PREFIXES) or self.current_context):
                return INVALID_CONTEXT
            self.calls.append((name, *arguments))
            return self.failures.get(name) or (method and method(*arguments)) or 0

        return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * arity)(call_function)

    @property
    def current_context(self):
        return self._contexts[threading.get_ident()]

    def count_calls(self, name):
        return sum(call[0] == name for call in self.calls.copy())

    def _create_object(self, output, value):
        handle = next(self._handles)
        self._objects[handle] = value
        write_word(output, handle)

    def _read_parameters(self, function, pointers):
        offsets = self._objects[function][2].parameter_offsets
        sizes = [stop - start for start, stop in pairwise(offsets)]
        addresses = (ctypes.c_uint64 * len(sizes)).from_address(pointers)
        return b"".join(map(ctypes.string_at, addresses, sizes))

    def _run_kernel(self, function, block_counts, parameters):
        program, options, layout = self._objects[function]
        scalars = parameters[: layout.scalar_byte_count]
        length_count = sum(axis_count for _, axis_count in layout.buffers)
        format_ = f"={2 + len(layout.buffers)}Q{6 + length_count}I"
        values = iter(struct.unpack(format_, parameters[len(scalars) :]))
        status, flag, *addresses = [next(values) for _ in range(2 + len(layout.buffers))]
        grid, first_workgroup = (tuple(next(values) for _ in range(3)) for _ in range(2))
        self.grids.append((first_workgroup, tuple(block_counts)))
        if any(first_workgroup):  # the first part of a split launch has done all of it
            return
        device = self._cpu.device
        buffers = {buffer.name: buffer for buffer in program.buffers}
        views = {}
        for (name, axis_count), address in zip(layout.buffers, addresses, strict=True):
            shape = tuple(next(values) for _ in range(axis_count))
            buffer = buffers[name]
            if buffer.access is Access.UNIFORM or axis_count == 1:
                shape = get_host_shape(buffer.element, buffer.count or shape[0])[:2]
            views[name] = BufferView(device.import_buffer(address, 0, None), 0, 0, shape)
        with self._cpu.lock:
            kernel = self._cpu.kernels.get_kernel(program, None, grid, options.inline_uniforms)
            words = np.zeros(kernel.binary.status_word_count, np.uint32)
            status_buffer = device.import_buffer(words.ctypes.data, words.nbytes, words)
            launch = device.bind_launch(kernel.load_task.get_result(), views, grid, status_buffer)
            if device.enqueue_launch(launch, scalars, 0):
                ctypes.memmove(status, words.ctypes.data, words.nbytes)
                write_word(flag, 1, ctypes.c_uint32)

    def emulate_cuGetErrorName(self, result, output):
        write_word(output, ERROR_NAMES.get(result), ctypes.c_char_p)

    def emulate_cuDriverGetVersion(self, output):
        write_word(output, self.version, ctypes.c_int)

    def emulate_cuDeviceGetCount(self, output):
        write_word(output, len(self.compute_capabilities), ctypes.c_int)

    def emulate_cuDeviceGet(self, output, ordinal):
        write_word(output, ordinal, ctypes.c_int)

    def emulate_cuDeviceGetName(self, output, size, ordinal):
        name = f"Emulated GPU {ordinal}\0".encode()
        ctypes.memmove(output, name, len(name))

    def emulate_cuDeviceGetAttribute(self, output, attribute, ordinal):
        major, minor = divmod(self.compute_capabilities[ordinal], 10)
        write_word(output, {75: major, 76: minor, 97: 96 << 10}[attribute], ctypes.c_int)

    def emulate_cuDevicePrimaryCtxRetain(self, output, ordinal):
        write_word(output, 100 + ordinal)

    def emulate_cuCtxGetCurrent(self, output):
        write_word(output, self.current_context)

    def emulate_cuCtxSetCurrent(self, handle):
        self._contexts[threading.get_ident()] = handle

    def emulate_cuPointerGetAttribute(self, output, attribute, address):
        write_word(output, 0, ctypes.c_int)

    def emulate_cuMemGetInfo_v2(self, free_output, total_output):
        write_word(free_output, self.total_bytes - sum(map(len, self.allocations.values())))
        write_word(total_output, self.total_bytes)

    def emulate_cuMemAlloc_v2(self, output, size):
        if size + sum(map(len, self.allocations.values())) > self.total_bytes:
            return 2
        memory = np.full(size, 0xA5, np.uint8)
        self.allocations[memory.ctypes.data] = memory
        return write_word(output, memory.ctypes.data)

    def emulate_cuMemFree_v2(self, address):
        del self.allocations[address]

    def emulate_cuMemHostAlloc(self, output, size, flags):
        memory = np.full(size, 0xA5, np.uint8)
        self._objects[next(self._handles)] = memory
        write_word(output, memory.ctypes.data)

    def emulate_cuMemcpyHtoD_v2(self, destination, source, size):
        ctypes.memmove(destination, source, size)

    def emulate_cuMemcpyHtoDAsync_v2(self, destination, source, size, stream):
        ctypes.memmove(destination, source, size)

    emulate_cuMemcpyDtoH_v2 = emulate_cuMemcpyHtoD_v2
    emulate_cuMemcpyDtoHAsync_v2 = emulate_cuMemcpyDtoDAsync_v2 = emulate_cuMemcpyHtoDAsync_v2

    def emulate_cuMemsetD8Async(self, address, value, size, stream):
        ctypes.memset(address, value, size)

    def emulate_cuEventCreate(self, output, flags):
        self._create_object(output, SimpleNamespace(flags=flags, milliseconds=None))

    def emulate_cuEventRecord(self, event, stream):
        self._objects[event].milliseconds = KERNEL_MILLISECONDS * len(self.grids)

    def emulate_cuEventElapsedTime(self, output, start, stop):
        events = self._objects[start], self._objects[stop]
        if any(
            event.flags & EVENT_DISABLE_TIMING or event.milliseconds is None for event in events
        ):
            return INVALID_HANDLE
        return write_word(output, events[1].milliseconds - events[0].milliseconds, ctypes.c_float)

    def emulate_cuModuleLoadData(self, output, text):
        self._create_object(output, self.programs[ctypes.string_at(text).decode()])

    def emulate_cuModuleGetFunction(self, output, module, name):
        write_word(output, module)

    def emulate_cuFuncGetAttribute(self, output, attribute, function):
        write_word(output, 0, ctypes.c_int)

    def emulate_cuLaunchKernel(
        self, function, x, y, z, block_x, block_y, block_z, shared_bytes, stream, pointers, extra
    ):
        layout = self._objects[function][2]
        unsigned = [n & 0xFFFFFFFF for n in (x, y, z, block_x, block_y, block_z, shared_bytes)]
        assert unsigned[3:] == [layout.block_size, 1, 1, layout.dynamic_shared_bytes]
        assert stream == extra == 0
        self._run_kernel(function, unsigned[:3], self._read_parameters(function, pointers))

    def emulate_cuGraphCreate(self, output, flags):
        self._create_object(output, [])

    def emulate_cuGraphAddKernelNode(self, output, graph, dependencies, count, parameters):
        nodes = self._objects[graph]
        assert list((ctypes.c_uint64 * count).from_address(dependencies)) == nodes[-1:]
        self._create_object(output, None)
        nodes.append(ctypes.c_uint64.from_address(output).value)
        self.emulate_cuGraphExecKernelNodeSetParams(graph, nodes[-1], parameters)

    def emulate_cuGraphInstantiateWithFlags(self, output, graph, flags):
        write_word(output, graph)

    def emulate_cuGraphExecKernelNodeSetParams(self, graph, node, address):
        parameters = _KernelNodeParameters.from_address(address)
        values = self._read_parameters(parameters.function, parameters.parameters)
        self._objects[node] = parameters.function, tuple(parameters.grid), values

    def emulate_cuGraphLaunch(self, graph, stream):
        for node in self._objects[graph]:
            self._run_kernel(*self._objects[node])


def forget_cuda_backend():
    for name in [name for name in open_contexts if name.startswith("cuda")]:
        del open_contexts[name]
    vars(CUDA).pop("_supported_gpus", None)
    cuda_driver.load_driver.cache_clear()
    registry._find_preferred_backend.cache_clear()
    get_requested_device.cache_clear()


@pytest.fixture
def driver(monkeypatch):
    """Yield the emulated driver, which vyre loads on first use. It assembles no PTX."""
    emulated = EmulatedDriver()
    compile_program = cuda_device._compile_program

    def compile_and_record(program, options):
        binary = compile_program(program, options)
        emulated.programs[binary.code.ptx] = program, options, binary.code.layout
        return binary

    names = map(str, count())
    monkeypatch.setattr(cuda_device.ptx, "compile_to_ptx", lambda *_, **__: next(names))
    monkeypatch.setattr(cuda_device, "_compile_program", compile_and_record)
    monkeypatch.setattr(cuda_driver, "load_library", lambda: emulated)
    monkeypatch.setattr(runtime_context, "atexit", SimpleNamespace(register=lambda _: None))
    for name in ("VYRE_DEVICE", "VYRE_ADAPTER", "VYRE_LIMITS"):
        monkeypatch.delenv(name, raising=False)
    forget_cuda_backend()
    yield emulated
    forget_cuda_backend()


class EmulatedTensor:
    """The part of a PyTorch CUDA tensor that vyre reads, over the NumPy `array`."""

    is_cuda = True
    device = None
    __cuda_array_interface__ = None

    def __init__(self, array, requires_grad=False):
        self.array = array
        self.shape = array.shape
        self.dtype = f"torch.{array.dtype.name}"
        self.requires_grad = requires_grad

    def data_ptr(self):
        return self.array.ctypes.data

    def element_size(self):
        return self.array.itemsize

    def get_device(self):
        return 0

    def is_contiguous(self):
        return self.array.flags.c_contiguous

    def is_neg(self):
        return False

    def stride(self):
        return [stride // self.array.itemsize for stride in self.array.strides]


@pytest.fixture
def torch(driver, monkeypatch):
    """Return a stand-in for PyTorch on `driver`. Its `stream.cuda_stream` is the current stream."""
    stream = SimpleNamespace(cuda_stream=0)
    module = SimpleNamespace(
        Tensor=EmulatedTensor,
        stream=stream,
        version=SimpleNamespace(hip=None),
        _C=SimpleNamespace(_cuda_getCurrentRawStream=lambda ordinal: stream.cuda_stream),
    )
    monkeypatch.setattr(EmulatedTensor, "device", driver)  # it equals no earlier test's device
    monkeypatch.setitem(sys.modules, "torch", module)
    return module

"""Other libraries' GPU arrays as arguments, and vyre's as theirs, on an emulated driver."""

import sys
import time
import weakref
from types import SimpleNamespace
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import vyre
from vyre import In, InOut, Out, f32, u32
from vyre.array import dlpack
from vyre.backends.cuda.driver import NOT_READY
from vyre.backends.cuda.keep_alive import KeepAliveList
from vyre.plans import plan
from vyre_conform.oracles import disagreement
from vyre_conform.suites.ops import get_oracle
from vyre_spec import ArgumentError
from vyre_spec.ops import load_installed_ops

SIDE_STREAM = 0x7000
CUDA_DEVICE = 2, 0
HOST_CALLABLE_OPS = [op for op in load_installed_ops() if not op.id.startswith("workgroup.")]


@vyre.kernel
def add_scaled(factor: f32, x: In[f32], y: InOut[f32]):
    i = vyre.invocation_id()
    y[i] += factor * x[i]


@vyre.kernel
def gather(x: In[f32], indices: In[u32], out: Out[f32]):
    i = vyre.invocation_id()
    out[i] = x[indices[i]]


class DlpackArray:
    """A GPU array that has only DLPack, over the NumPy `array`."""

    def __init__(self, array):
        self.array = array
        self.streams = []

    def __dlpack_device__(self):
        return CUDA_DEVICE

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams.append(stream)
        return dlpack.create_capsule(self.array, CUDA_DEVICE, max_version, is_copy=False)


class UnversionedArray(DlpackArray):
    def __dlpack__(self, *, stream=None):
        return super().__dlpack__(stream=stream)


class InterfaceArray:
    """A GPU array that has only `__cuda_array_interface__`, over the NumPy `array`."""

    def __init__(self, array, stream=None):
        self.array = array
        self.__cuda_array_interface__ = array.__array_interface__ | {"stream": stream}


@pytest.fixture(params=["torch", "dlpack", "interface"])
def wrap(request, torch):
    """Return a function that presents a NumPy array as a GPU array of one kind."""
    return {"torch": torch.Tensor, "dlpack": DlpackArray, "interface": InterfaceArray}[
        request.param
    ]


def get_stream_calls(driver):
    """Return the launches and the stream of each ordering call that `driver` has logged."""
    positions = {"cuEventRecord": 2, "cuStreamWaitEvent": 1}
    return [
        (name, call[positions[name]]) if name in positions else name
        for call in driver.calls.copy()
        if (name := call[0]) == "cuLaunchKernel" or (name in positions and call[positions[name]])
    ]


def test_kernel_writes_in_place_at_each_new_address(wrap, driver):
    for start in range(4):
        y = np.zeros(12, np.float32)
        add_scaled[5](2.0, wrap(np.arange(5, dtype=np.float32)), wrap(y[start : start + 5]))
        assert y.tolist() == [0] * start + [0, 2, 4, 6, 8] + [0] * (7 - start)
    assert not any(call[0].startswith("cuMemcpy") for call in driver.calls.copy())


def test_repeated_launch_on_tensors_imports_nothing(torch, monkeypatch):
    x = vyre.full(3, 1, dtype=f32)
    add_scaled[3](2.0, x, torch.Tensor(np.zeros(3, np.float32)))
    monkeypatch.setattr(x.context.device, "import_buffer", None)
    y = np.ones(3, np.float32)
    add_scaled[3](4.0, x, torch.Tensor(y))
    assert y.tolist() == [5, 5, 5]


def test_repeated_launch_on_a_named_tuple_of_tensors_imports_nothing(torch, monkeypatch):
    class Bodies(NamedTuple):
        position: InOut[vyre.vec3]
        offset: vyre.vec3

    @vyre.kernel
    def translate(bodies: Bodies):
        bodies.position[vyre.invocation_id()] += bodies.offset

    first, second = np.zeros((2, 2, 3), np.float32)
    translate[2](Bodies(torch.Tensor(first), (1, 2, 3)))
    monkeypatch.setattr(vyre.zeros(1).context.device, "import_buffer", None)
    translate[2](Bodies(torch.Tensor(second), vyre.vec3(4, 5, 6)))
    assert (first.tolist(), second.tolist()) == ([[1, 2, 3]] * 2, [[4, 5, 6]] * 2)


@pytest.mark.parametrize(
    "select",
    [np.transpose, lambda a: a[::-1, 1::2], lambda a: np.broadcast_to(a[1], (2, 3, 5))],
    ids=["transposed", "reversed", "broadcast"],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.int32, np.float64, bool])
def test_strided_input_gives_its_values(wrap, select, dtype):
    view = select((np.arange(20).reshape(4, 5) % 7).astype(dtype))
    assert np.array_equal(vyre.to_device(wrap(view)).numpy(), view)


@pytest.mark.parametrize("array_class", [DlpackArray, InterfaceArray])
def test_traced_function_takes_a_gpu_array_but_cannot_capture_one(driver, array_class):
    array = array_class(np.arange(4, dtype=np.float32))
    assert vyre.jit(lambda x: x[1:])(array).shape == (3,)
    with pytest.raises(ArgumentError, match="pass it as an argument"):
        vyre.jit(lambda x: x + array)(array)


def test_strided_output_is_refused(wrap):
    y = np.zeros(6, np.float32)
    with pytest.raises(ArgumentError, match="y is written, but is not contiguous"):
        add_scaled[3](1.0, wrap(np.ones(3, np.float32)), wrap(y[::2]))


def test_overlapping_arguments_are_refused_even_after_a_valid_launch(wrap):
    data = np.ones(8, np.float32)
    add_scaled[4](1.0, wrap(data[:4]), wrap(data[4:]))
    with pytest.raises(ArgumentError, match="overlap"):
        add_scaled[4](1.0, wrap(data[:4]), wrap(data[3:7]))
    assert data.tolist() == [1] * 4 + [2] * 4


def test_read_only_arrays_are_read_but_not_written(torch, monkeypatch):
    class JaxArray(DlpackArray): ...

    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(Array=JaxArray))
    data = np.ones(3, np.float32)
    frozen = data.view()
    frozen.flags.writeable = False
    add_scaled[3](0.0, torch.Tensor(np.zeros(3, np.float32)), torch.Tensor(data))
    for array, reason in [
        (torch.Tensor(data, requires_grad=True), "requires gradients"),
        (JaxArray(data), "JAX arrays are immutable"),
        (DlpackArray(frozen), "read-only"),
        (UnversionedArray(data), "read-only"),
        (InterfaceArray(frozen), "read-only"),
    ]:
        assert float(vyre.ops.reduce.sum(array)) == 3
        shared = vyre.from_dlpack(array)
        for destination in (array, shared):
            with pytest.raises(ArgumentError, match=f"y cannot be written: .*{reason}"):
                add_scaled[3](1.0, torch.Tensor(np.ones(3, np.float32)), destination)
        with pytest.raises(ArgumentError, match=reason):
            shared += 1
    assert data.tolist() == [1, 1, 1]


def test_unsupported_dtype_is_named(wrap):
    with pytest.raises(ArgumentError, match="complex64"):
        vyre.ops.reduce.sum(wrap(np.zeros(3, np.complex64)))


@pytest.mark.parametrize("is_repeated", [False, True])
def test_launch_is_ordered_after_and_before_a_side_stream(torch, driver, is_repeated):
    x, y = (torch.Tensor(np.ones(3 + is_repeated, np.float32)) for _ in range(2))
    if is_repeated:
        add_scaled[3](1.0, x, y)
        assert get_stream_calls(driver) == ["cuLaunchKernel"]
        driver.calls.clear()
    torch.stream.cuda_stream = SIDE_STREAM
    add_scaled[3](1.0, x, y)
    calls = get_stream_calls(driver)
    assert calls[-5:] == [
        ("cuEventRecord", SIDE_STREAM),
        ("cuStreamWaitEvent", 1),
        "cuLaunchKernel",
        ("cuEventRecord", 1),
        ("cuStreamWaitEvent", SIDE_STREAM),
    ]


def test_op_is_ordered_against_the_stream_of_the_array_interface(driver):
    result = vyre.ops.sort.sort(InterfaceArray(np.uint32([3, 1, 2]), SIDE_STREAM))
    calls = get_stream_calls(driver)
    assert calls[0] == ("cuEventRecord", SIDE_STREAM)
    assert calls[-1] == ("cuStreamWaitEvent", SIDE_STREAM)
    assert result.numpy().tolist() == [1, 2, 3]


def test_dlpack_producer_is_told_the_stream_and_waited_for(driver):
    y = DlpackArray(np.ones(3, np.float32))
    add_scaled[3](1.0, vyre.zeros(3, dtype=f32), y)
    names = [call[0] for call in driver.calls.copy()]
    assert y.streams == [1]
    assert "cuStreamQuery" in names[names.index("cuLaunchKernel") :]


@pytest.mark.parametrize("launch_count", [1, 2])
def test_borrowed_memory_lives_until_its_work_ends(wrap, driver, launch_count):
    y = vyre.zeros(3, dtype=f32)
    driver.failures["cuEventSynchronize"] = 1
    for _ in range(launch_count):
        x = np.ones(3, np.float32)
        add_scaled[3](1.0, wrap(x), y)
    reference = weakref.ref(x)
    del x
    time.sleep(0.05)
    assert reference() is not None
    del driver.failures["cuEventSynchronize"]
    deadline = time.monotonic() + 30
    while reference() is not None:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_trap_is_raised_by_the_next_call_when_only_a_tensor_is_written(torch):
    x, out = (torch.Tensor(np.ones(2, np.float32)) for _ in range(2))
    gather[2](x, torch.Tensor(np.uint32([0, 9])), out)
    with pytest.raises(vyre.TrapError, match="index 9"):
        gather[2](x, torch.Tensor(np.uint32([0, 1])), out)
    gather[2](x, torch.Tensor(np.uint32([0, 1])), out)
    vyre.synchronize()
    assert out.array.tolist() == [1, 1]


def test_invalid_array_reaches_no_other_library(torch):
    invalid = vyre.zeros(2, dtype=f32)
    gather[2](vyre.zeros(2, dtype=f32), vyre.to_device(np.uint32([0, 9])), invalid)
    y = torch.Tensor(np.ones(2, np.float32))
    for export in (
        invalid.__dlpack__,
        lambda: invalid.__cuda_array_interface__,
        lambda: add_scaled[2](1.0, invalid, y),
    ):
        with pytest.raises(vyre.TrapError, match="index 9"):
            export()


@pytest.mark.parametrize("dtype", [np.float32, bool, ml_dtypes.bfloat16])
@pytest.mark.parametrize("max_version", [None, (1, 2)])
def test_export_shares_memory_and_orders_the_consumer(driver, dtype, max_version):
    array = vyre.to_device(np.ones((2, 3), dtype))
    driver.calls.clear()
    capsule = array.__dlpack__(stream=SIDE_STREAM, max_version=max_version)
    contents = dlpack.read_capsule(capsule)
    assert array.__dlpack_device__() == CUDA_DEVICE
    assert contents[:3] == (array.address, np.dtype(dtype).name, (2, 3))
    assert contents.is_read_only is (None if max_version is None else False)
    assert get_stream_calls(driver) == [("cuEventRecord", 1), ("cuStreamWaitEvent", SIDE_STREAM)]
    assert driver.count_calls("cuStreamQuery") == 0
    del array
    assert vyre.to_device(np.ones((2, 3), dtype)).address != contents.address


def test_export_to_the_host_copies(driver):
    array = vyre.to_device(np.uint32([1, 2]))
    assert np.from_dlpack(array, device="cpu").tolist() == [1, 2]
    with pytest.raises(BufferError, match="must be copied"):
        np.from_dlpack(array, device="cpu", copy=False)


def test_only_from_dlpack_borrows(wrap):
    data = np.ones(3, np.float32)
    arrays = [create(wrap(data)) for create in (vyre.from_dlpack, vyre.to_device, vyre.asarray)]
    arrays.append(vyre.from_dlpack(wrap(data), copy=True))
    data[:] = 2
    assert [array.numpy()[0] for array in arrays] == [2, 1, 1, 1]


def test_elementwise_function_plan_and_run_take_tensors(torch):
    x = torch.Tensor(np.float32([1, 2]))
    y = torch.Tensor(np.float32([5, 5]))
    inputs = {"factor": [2.0], "x": x, "y": y, "invocations x": [2]}
    results = [
        vyre.elementwise(lambda a, b: 2 * a + b)(x, y),
        vyre.run(add_scaled.program, inputs, workgroups=1)["y"],
        plan(lambda a: a)(torch.Tensor(np.float32([7, 9]))),
    ]
    assert [(r.device, r.numpy().tolist()) for r in results] == [("cuda:0", [7, 9])] * 3
    assert y.array.tolist() == [5, 5]


@pytest.mark.sample(12)
@pytest.mark.parametrize("op", HOST_CALLABLE_OPS, ids=lambda op: op.id)
def test_op_treats_a_tensor_as_a_device_array(torch, op):
    def convert_arguments(convert):
        return [
            convert(x) if isinstance(x, np.ndarray) and x.ndim and x.dtype.itemsize != 2 else x
            for x in arguments
        ]

    arguments = get_oracle(op.id).arguments(40, 0, 0)
    expected = op.run(*convert_arguments(vyre.to_device))
    actual = op.run(*convert_arguments(torch.Tensor))
    assert type(actual) is type(expected)
    assert disagreement(actual, get_oracle(op.id).expected(*arguments)) is None


def test_cached_accumulation_follows_the_addresses_of_foreign_arrays(driver, torch):
    @vyre.kernel
    def add_all(x: In[f32], total: InOut[f32]):
        vyre.atomic_add(total, 0, x[vyre.invocation_id()])

    x = torch.Tensor(np.ones(4, np.float32))
    totals = [np.zeros(1, np.float32) for _ in range(3)]
    for total in (*totals, totals[2], totals[1]):
        add_all[4](x, torch.Tensor(total))
    assert [total.item() for total in totals] == [4, 8, 8]


@pytest.mark.parametrize("is_idle", [False, True])
def test_new_outputs_are_released_early_only_if_the_gpu_is_idle(
    driver, torch, monkeypatch, is_idle
):
    @vyre.kernel
    def store_one(out: vyre.Out[vyre.f32]):
        out[vyre.invocation_id()] = 1

    monkeypatch.setattr(KeepAliveList, "_start_thread", lambda _: None)
    arrays = np.zeros((80, 4), np.float32)
    store_one[4](torch.Tensor(arrays[0]))
    references = []
    with monkeypatch.context() as patch:
        patch.setitem(driver.failures, "cuStreamQuery", 0 if is_idle else NOT_READY)
        for array in arrays[1:]:
            tensor = torch.Tensor(array)
            store_one[4](tensor)
            references.append(weakref.ref(tensor))
    assert arrays.all()
    assert [reference() is None for reference in references[:60]] == [is_idle] * 60

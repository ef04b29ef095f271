"""The CPU uses host arrays in place, and touches no byte outside them."""

import ctypes
import gc
import mmap
import weakref

import numpy as np
import pytest

import vyre
from vyre import In, InOut, Out, i32, u32
from vyre.runtime.host_memory import get_data_address
from vyre_spec import ArgumentError


def allocate_between_guard_pages(values, *, is_at_end):
    """Return a copy of `values` that begins, or if `is_at_end` ends, at an inaccessible page."""
    memory = mmap.mmap(-1, 3 * mmap.PAGESIZE)
    address = np.frombuffer(memory, np.uint8).ctypes.data
    for page in (0, 2):
        pointer = ctypes.c_void_p(address + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(pointer, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    offset = 2 * mmap.PAGESIZE - values.nbytes if is_at_end else mmap.PAGESIZE
    array = np.frombuffer(memory, values.dtype, len(values), offset)
    array[:] = values
    return array


@vyre.kernel(bounds="zero")
def mix_neighbors(x: In, out: Out):
    i = vyre.invocation_id()
    choice = x[i - 1] if i % 3 else x[i + 1]
    out[i] = choice if x[2 * i] else x[(7 * i) % 101]


@vyre.kernel(bounds="zero")
def reverse_runs(x: In, out: Out):
    i = vyre.invocation_id()
    a, b, c, d = vyre.load_run(x, i, 4)
    vyre.store_run(out, i, [d, c, b, a])


@pytest.mark.parametrize(
    ("kernel", "dtype"),
    [
        *[(mix_neighbors, dtype) for dtype in ("?", "u1", "f2", "u4", "f8")],
        *[(reverse_runs, dtype) for dtype in ("u1", "u4", "f8")],
    ],
)
def test_arrays_next_to_unmapped_pages(kernel, dtype):
    rng = np.random.default_rng(0)
    for length in (0, 1, 3, 15, 16, 17, 63, 100):
        x = rng.integers(0, 3, length).astype(dtype)
        expected = np.zeros_like(x)
        kernel[128](x, expected, backend="reference")
        for is_at_end in (False, True):
            out = allocate_between_guard_pages(np.zeros_like(x), is_at_end=is_at_end)
            kernel[128](allocate_between_guard_pages(x, is_at_end=is_at_end), out, backend="cpu")
            assert out.tobytes() == expected.tobytes()


@vyre.kernel
def increment(x: InOut[i32]):
    x[vyre.invocation_id()] += 1


@vyre.kernel
def count_invocations(counts: InOut[i32]):
    vyre.atomic_add(counts, vyre.invocation_id() % len(counts), 1)


@pytest.mark.parametrize("kernel", [increment, count_invocations])
def test_unaligned_arrays_leave_their_neighbors_alone(kernel):
    memory = np.full(410, 7, np.uint8)
    x = memory[3:403].view(np.int32)
    x[:] = 5
    kernel[100](x, backend="cpu")
    kernel[100](x, backend="cpu")
    assert x.tolist() == [7] * 100
    assert memory[:3].tolist() + memory[403:].tolist() == [7] * 10


def test_a_cached_launch_follows_each_property_of_an_array():
    memory = np.zeros(64, np.int32)
    for _ in range(2):
        increment[32](memory[:32], backend="cpu")
    increment[32](memory[::2], backend="cpu")
    assert memory.tolist() == [3, 2] * 16 + [1, 0] * 16
    swapped = memory[:32].view(">i4")
    swapped[:] = 1
    increment[32](swapped, backend="cpu")
    assert swapped.tolist() == [2] * 32
    read_only = memory[:32]
    read_only.flags.writeable = False
    with pytest.raises(ArgumentError, match="cannot be written"):
        increment[32](read_only, backend="cpu")
    with pytest.raises(vyre.TrapError):
        increment[32](memory[:31], backend="cpu")


@vyre.kernel
def gather(values: In[u32], indices: In[u32], gathered: Out[u32]):
    i = vyre.invocation_id()
    gathered[i] = values[indices[i]]


def test_a_trap_names_the_host_array_that_it_leaves_partly_written():
    values = np.uint32([5, 6])
    indices = np.uint32([1, 0, 9])
    gathered = np.zeros(3, np.uint32)
    for _ in range(2):
        with pytest.raises(vyre.TrapError, match=r"index 9 .*; gathered may hold partial results"):
            gather[3](values, indices, gathered, backend="cpu")
        assert gathered[:2].tolist() == [6, 5]
        indices[2] = 1
        gather[3](values, indices, gathered, backend="cpu")
        assert gathered.tolist() == [6, 5, 6]
        indices[2] = 9


def test_overlapping_written_arguments_are_refused():
    memory = np.zeros(12, np.uint32)
    gather[4](memory[:4], memory[4:8], memory[8:], backend="cpu")
    with pytest.raises(ArgumentError, match="overlap"):
        gather[4](memory[:4], memory[4:8], memory[7:11], backend="cpu")


def test_a_launch_does_not_keep_its_host_arrays_alive():
    x = np.zeros(10, np.int32)
    reference = weakref.ref(x)
    increment[10](x, backend="cpu")
    vyre.ops.reduce.sum(x, backend="cpu")
    del x
    gc.collect()
    assert reference() is None


def test_transfers_and_results_do_not_share_memory():
    x = np.arange(200_000, dtype=np.int32)
    resident = vyre.to_device(x, device="cpu")
    x[0] = 9
    resident.numpy()[1] = 9
    assert resident.numpy()[:2].tolist() == [0, 1]
    results = [vyre.ops.primitive.math.add(x, k, backend="cpu") for k in range(4)]
    for k, result in enumerate(results):
        assert result.flags.writeable
        assert np.array_equal(result, x + k)


def test_the_data_address_is_numpys():
    for array in (np.zeros(5), np.zeros((3, 4), np.uint8)[1:, 2:], np.zeros(0)):
        assert get_data_address(array) == array.ctypes.data


@pytest.mark.parametrize("offset", [0, 1])
def test_a_large_output_that_is_streamed_is_complete(offset):
    x = np.arange((16 << 20) + 5, dtype=np.uint32)
    out = np.zeros(len(x) + offset, np.uint32)[offset:]
    gather[len(x)](x, x, out, backend="cpu")
    assert np.array_equal(out, x)

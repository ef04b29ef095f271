"""What only a GPU can show of the `cuda` backend's code and limits."""

import numpy as np
import pytest

import vyre
from vyre import In, Out, f32, u32
from vyre.backends.cuda.backend import CUDA
from vyre.runtime.device import OutOfMemoryError
from vyre_conform.strategies import seeded_trial

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def on_cuda(set_default_device):
    set_default_device("cuda")


@pytest.mark.parametrize("index", range(40))
def test_generated_program_equals_the_reference(index):
    assert seeded_trial(23, index).fault_on(CUDA) is None


@pytest.mark.parametrize("row_axis", [0, 1])
def test_grid_beyond_cudas_limit_covers_each_invocation_once(row_axis):
    @vyre.kernel
    def number_elements(row_axis: vyre.Const[int], out: Out[u32, 2]):
        row = vyre.invocation_id(row_axis)
        column = vyre.invocation_id(1 - row_axis)
        out[row, column] += u32(row * 3 + column)

    shape = 2_200_000, 3
    out = np.zeros(shape, np.uint32)
    number_elements[shape[::-1] if row_axis else shape](row_axis, out)
    assert np.array_equal(out.ravel(), np.arange(out.size))


def test_dynamic_shared_memory_starts_as_zeros():
    @vyre.kernel(workgroup_size=1024)
    def exchange(out: Out[u32]):
        first = vyre.shared(u32, 8000)
        second = vyre.shared(u32, 8000)
        k = vyre.local_id()
        before = second[k * 7]
        vyre.barrier()
        first[k * 7] = u32(k)
        second[k * 7] = u32(1)
        vyre.barrier()
        out[vyre.invocation_id()] = before + first[(1023 - k) * 7] + second[k * 7]

    out = np.zeros(1024 * 600, np.uint32)
    exchange[len(out)](out)
    assert np.array_equal(out, np.tile(np.arange(1024, 0, -1), 600))


@pytest.mark.parametrize("length", [7, 1 << 21])
def test_negation_keeps_the_bits_of_a_nan(length):
    @vyre.kernel
    def negate(x: In[f32], out: Out[f32]):
        out[vyre.invocation_id()] = -x[vyre.invocation_id()]

    bits = np.arange(length, dtype=np.uint32) | 0x7F800000
    out = np.zeros(length, np.float32)
    negate[length](bits.view(np.float32), out)
    assert np.array_equal(out.view(np.uint32), bits ^ 0x80000000)


def test_graph_replay_follows_its_input():
    x = vyre.to_device(np.arange(100_000, 0, -1, dtype=np.uint32))
    for step in range(10):
        assert int(vyre.ops.scan.prefix_sum(vyre.ops.sort.sort(x), dtype=np.uint64).numpy()[1]) == (
            3 + 2 * step
        )
        x += 1


def test_out_of_memory_leaves_the_device_usable():
    with pytest.raises(OutOfMemoryError, match="cuda:0 is out of memory"):
        vyre.zeros((1 << 20, 1 << 20), dtype=np.uint8)
    assert vyre.zeros(2, dtype=u32).numpy().tolist() == [0, 0]


@vyre.kernel
def sum_rows(points: In[f32, 2], indices: In[u32], out: Out[f32]):
    total = f32(0)
    for k in range(len(indices)):
        for axis in range(4):
            total += points[indices[k], axis]
    out[vyre.invocation_id()] = total


@pytest.mark.parametrize(("row_length", "first_row"), [(4, 0), (5, 0), (4, 1), (5, 1)])
def test_rows_of_any_length_and_alignment(row_length, first_row):
    host = np.arange(first_row + 6 * row_length, dtype=np.float32)
    points = vyre.to_device(host).slice_rows(first_row, len(host)).reshape((6, row_length))
    out = np.zeros(2, np.float32)
    sum_rows[2](points, np.uint32([5, 0]), out)
    assert out.tolist() == [points.numpy()[[5, 0], :4].sum()] * 2
    with pytest.raises(vyre.TrapError, match="index 7 "):
        sum_rows[2](points, np.uint32([9, 7, 8, 0]), out)

"""An index out of range and a certain race raise, on every backend."""

import numpy as np
import pytest

import vyre
from vyre import In, InOut, Out, f32, i32, u32
from vyre_spec import ArgumentError

WEIGHTS = [[0.1, 0.2, 0.3]] * 4


@vyre.kernel
def access_element(kind: vyre.Const[str], index: vyre.In, data: InOut[u32], grid: In[u32, 2]):
    k = index[0]
    if kind == "load":
        data[0] = data[k]
    elif kind == "store":
        data[k] = 1
    elif kind == "atomic":
        vyre.atomic_add(data, k, 1)
    elif kind == "axis":
        data[0] = grid[0][k]
    elif kind == "private":
        data[0] = vyre.private(u32, (2, 3))[0, k]
    elif kind == "table":
        data[0] = u32(WEIGHTS[0][k])
    else:
        data[0] = vyre.load_run(data, k, 2)[0]


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("load", "data"),
        ("store", "data"),
        ("atomic", "data"),
        ("axis", "axis 1 of grid"),
        ("private", "axis 1 of the private array"),
        ("table", "a list"),
        ("run", "the runs of 2 in data"),
    ],
)
def test_bounds_error_reports_line_array_and_index(kind, name, backend):
    data, grid = np.zeros(3, np.uint32), np.zeros((5, 3), np.uint32)
    note = "; data may hold partial results" if backend == "cpu" else ""
    for index, index_text in (3, "3"), (-1, "-1"), (2**32, r"\(beyond i32\)"):
        cause = f"index {index_text} is out of range for {name}{note}"
        message = rf'races.py:\d+:9: {cause}\. .*bounds="zero"'
        with pytest.raises(vyre.TrapError, match=message):
            access_element[1](kind, np.int64([index]), data, grid, backend=backend)
        assert not data.any()


def test_launch_longer_than_array_traps(backend):
    @vyre.kernel
    def fill_array(out: Out[u32]):
        out[vyre.invocation_id()] = 1

    fill_array[4](np.zeros(4, np.uint32), backend=backend)
    with pytest.raises(vyre.TrapError, match="index 4 is out of range for out"):
        fill_array[5](np.zeros(4, np.uint32), backend=backend)
    with pytest.raises(vyre.TrapError, match="index 1 is out of range for out"):
        vyre.run(
            fill_array.program, {"out": [0], "invocations x": 2}, workgroups=1, backend=backend
        )


def test_bounds_zero_pads_and_is_inherited(backend):
    @vyre.function
    def load_element(values, index):
        return values[index]

    checked_load = vyre.function(bounds="raise")(lambda values, index: values[index])

    @vyre.kernel(bounds="zero")
    def shift_elements(read: vyre.Const, x: In[i32], out: Out[i32]):
        i = vyre.invocation_id()
        out[i] = read(x, i - 1) + (10, 20)[i - 1]

    shift_elements[5](load_element, np.int32([1, 2]), out := np.ones(4, np.int32), backend=backend)
    assert out.tolist() == [0, 11, 22, 0]
    with pytest.raises(vyre.TrapError, match="out of range for x"):
        shift_elements[5](checked_load, np.int32([1, 2]), out, backend=backend)
    with pytest.raises(ArgumentError, match="bounds"):
        vyre.kernel(bounds="clamp")


def test_unconditional_store_to_one_element_is_a_race(backend):
    @vyre.kernel
    def accumulate_total(x: In[f32], total: InOut[f32]):
        total[0] += x[vyre.invocation_id()]

    x, total = np.ones(4, np.float32), np.zeros(1, np.float32)
    with pytest.raises(vyre.KernelError, match=r"race(.|\n)*total\[0\] \+= x(.|\n)*atomic_add"):
        accumulate_total[4](x, total, backend=backend)
    accumulate_total[1](x, total, backend=backend)
    assert total.tolist() == [1]


def test_cuda_style_launch_dimensions_are_a_race(backend):
    @vyre.kernel
    def increment_elements(x: InOut[f32]):
        i = vyre.invocation_id()
        if i < len(x):
            x[i] += 1

    with pytest.raises(vyre.KernelError, match=r"race(.|\n)*increment_elements\[1024\]"):
        increment_elements[4, 256](np.zeros(1024, np.float32), backend=backend)


def test_races_within_and_between_workgroups():
    @vyre.kernel(workgroup_size=4)
    def store_to_target(target: vyre.Const[str], out: Out[u32]):
        tile = vyre.shared(u32, 4)
        if target == "shared":
            tile[0] = vyre.local_id()
        for k in range(2):
            out[k + 2 * (vyre.local_id() if target == "local" else vyre.workgroup_id())] = tile[0]

    out = np.zeros(8, np.uint32)
    store_to_target[4]("local", out)
    store_to_target[1]("workgroup", out)
    for count, target in (8, "local"), (2, "workgroup"), (2, "shared"):
        with pytest.raises(vyre.KernelError, match="race"):
            store_to_target[count](target, out)


def test_possible_races_are_not_rejected():
    @vyre.kernel
    def append_elements(x: In[u32], count: InOut[u32], first: Out[u32], out: Out[u32]):
        i = vyre.invocation_id()
        out[vyre.atomic_add(count, 0, 1)] = 7
        if x[i] == 2:
            first[0] = i

    first, out = np.zeros(1, np.uint32), np.zeros(3, np.uint32)
    append_elements[3](np.uint32([1, 2, 3]), np.zeros(1, np.uint32), first, out)
    assert (first.tolist(), out.tolist()) == ([1], [7, 7, 7])


def test_scan_distinguishes_invocations_on_unread_axes(backend):
    @vyre.kernel(workgroup_size=(2, 2))
    def fill_array(out: Out[u32]):
        out[vyre.workgroup_scan("add", u32(1))] = 7

    fill_array[2, 2](out := np.zeros(4, np.uint32), backend=backend)
    assert out.tolist() == [7] * 4
    with pytest.raises(vyre.KernelError, match="race"):
        fill_array[2, 4](out, backend=backend)

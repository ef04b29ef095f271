"""Kernels, device functions and elementwise functions: launches, arguments and errors."""

from __future__ import annotations

import array
import linecache
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pytest

import vyre
import vyre_spec
from vyre import In, InOut, Out, f32, i32, u32
from vyre.backends.registry import get_context
from vyre.frontend import constexpr_limits
from vyre.frontend.records import Record
from vyre.frontend.source import Source
from vyre_conform.reference import BoundsError, OrderError, RaceError
from vyre_spec import I32, U32, ArgumentError, Builder

T = TypeVar("T")


@vyre.kernel
def saxpy(a: f32, x: In[f32], y: InOut[f32]) -> None:
    i = vyre.invocation_id()
    y[i] = a * x[i] + y[i]


def make_floats(*values):
    return np.array(values, np.float32)


def make_zeros(count):
    return np.zeros(count, np.uint32)


@pytest.mark.parametrize("convert", [np.asarray, vyre.to_device])
def test_launch_runs_exact_invocation_count(backend, convert):
    for count in (0, 1, 5, 257, 1027):
        y = convert(np.ones(1030, np.float32))
        saxpy[count](2.0, np.full(1030, 3, np.float32), y, backend=backend)
        assert np.asarray(y).tolist() == [7] * count + [1] * (1030 - count)


def test_three_dimensional_launch(backend):
    @vyre.kernel
    def mark_grid(out: Out[u32, 3]):
        x, y, z = vyre.invocation_id(0), vyre.invocation_id(1), vyre.invocation_id(2)
        out[z][y, x] = out.shape[2] * 100 + out.ndim + len(out)

    out = np.zeros((6, 7, 20), np.uint32)
    mark_grid[18, 5, 2](out, backend=backend)
    assert (out[:2, :5, :18] == 2009).all()
    assert np.count_nonzero(out) == 18 * 5 * 2


def test_new_scalar_values_do_not_recompile():
    x, y = vyre.to_device(make_floats(1, 2)), vyre.to_device(make_floats(0, 0))
    saxpy[2](1, x, y)
    compiled = len(get_context().kernels)
    for a in (10.0, np.float32(100), np.float64(1000), 10_000):
        saxpy[2](a, x, y)
    saxpy[1](y=y, x=x, a=0.5)
    assert y.numpy().tolist() == [11111.5, 22222]
    assert len(get_context().kernels) == compiled
    for invalid in ("2", None, 1e39):
        with pytest.raises(ArgumentError, match=r"\ba\b"):
            saxpy[2](invalid, x, y)


def test_scalar_arguments_of_every_type(backend):
    @vyre.kernel
    def store_scalars(
        a: vyre.i64,
        b: vyre.u64,
        c: vyre.f16,
        d: vyre.bf16,
        e: vyre.f64,
        f: bool,
        g: i32,
        out: Out[vyre.f64],
    ):
        for k, value in enumerate((a, b, c, d, e, f, g)):
            out[k] = vyre.f64(value)

    out, values = np.zeros(7), [-(2**40), 2**63, 0.5, -3.0, 0.1, True, -7]
    store_scalars[1](*values, out, backend=backend)
    assert out.tolist() == values


class ArrayWrapper:
    def __init__(self, data):
        self.data = data

    def __array__(self, dtype=None, copy=None):
        return self.data


class CopyingArrayWrapper(ArrayWrapper):
    def __array__(self, dtype=None, copy=None):
        return self.data.copy()


class DLPackWrapper:
    def __init__(self, data):
        self.__dlpack__, self.__dlpack_device__ = data.__dlpack__, data.__dlpack_device__


@pytest.mark.parametrize("wrap", [ArrayWrapper, DLPackWrapper, memoryview, lambda a: a[::-1][::-1]])
def test_array_protocol_arguments_are_updated_in_place(wrap):
    y = make_floats(1, 1, 1, 1)
    saxpy[2](2, wrap(make_floats(1, 2)), wrap(y[::2]))
    assert y.tolist() == [3, 1, 5, 1]
    assert vyre.to_device(wrap(y)).numpy().tolist() == y.tolist()


def test_buffer_list_and_byte_swapped_arguments():
    y, swapped = array.array("f", [1, 1]), np.array([1, 1], ">f4")
    for output in (y, swapped):
        saxpy[2](2, [1, 2], output)
        assert list(output) == [3, 5]

    @vyre.kernel
    def convert_to_upper(text: In[bytes], out: Out[vyre.bytes], lower: Out[bool]):
        i = vyre.invocation_id()
        lower[i] = ord("a") <= text[i] <= ord("z")
        out[i] = text[i] - 32 * lower[i]

    out, lower = bytearray(5), np.zeros(5, bool)
    convert_to_upper[5](b"a-Zb!", out, lower)
    assert (out, lower.tolist()) == (b"A-ZB!", [True, False, False, True, False])


def test_invalid_launch_raises_argument_error():
    x, resident = make_floats(1, 2, 3), vyre.to_device(make_floats(1))
    for message, launch in {
        "overlap": lambda: saxpy[2](1, x[:2], x[1:]),
        "x and y overlap": lambda: saxpy[1](1, resident, resident),
        "in place": lambda: saxpy[2](1, x, CopyingArrayWrapper(make_floats(1))),
        "cannot be written": lambda: saxpy[2](1, x, np.broadcast_to(x[0], 3)),
        "list, not an array": lambda: saxpy[2](1, x, [1.0]),
        "float64": lambda: saxpy[2](1, x, np.zeros(2)),
        "missing a required argument": lambda: saxpy[2](1, x),
        r"saxpy\[n\]": lambda: saxpy(1, x, x),
        "non-negative integers": lambda: saxpy[-1](1, x, make_floats(1)),
        "u32 counts": lambda: saxpy[1 << 32](1, x, make_floats(1)),
        "has no checks": lambda: saxpy[1](1, x, make_floats(1), check=["bounds"]),
    }.items():
        with pytest.raises(ArgumentError, match=message):
            launch()
    interleaved = make_floats(1, 2, 3, 4)
    saxpy[2](1, interleaved[::2], interleaved[1::2])
    assert interleaved.tolist() == [1, 3, 3, 7]


@vyre.kernel(workgroup_size=(16, 16), bounds="zero")
def transpose(a: In[f32, 2], out: Out[f32, 2]) -> None:
    tile = vyre.shared(f32, (16, 17))
    x, y = vyre.local_id(0), vyre.local_id(1)
    row, col = vyre.workgroup_id(1) * 16, vyre.workgroup_id(0) * 16
    tile[y, x] = a[row + y, col + x]
    vyre.barrier()
    out[col + y, row + x] = tile[x, y]


def test_tiled_transpose_requires_whole_workgroups(backend):
    a, out = np.arange(21 * 40, dtype=np.float32).reshape(21, 40), np.zeros((40, 21), np.float32)
    with pytest.raises(ArgumentError, match=r"transpose\[48, 32\]"):
        transpose[40, 21](a, out, backend=backend)
    transpose[48, 32](a, out, backend=backend)
    assert np.array_equal(out, a.T)


def test_atomics_and_collectives(backend):
    @vyre.kernel(workgroup_size=32)
    def summarize_workgroup(data: In[u32], counts: InOut[u32], out: Out[u32, 2]):
        if vyre.workgroup_id() == 2:
            return
        i, local = vyre.invocation_id(), vyre.shared(u32, 4)
        vyre.atomic_add(local, data[i] % 4, 1)
        vyre.barrier()
        out[0, i], out[1, i] = (
            vyre.workgroup_scan("add", data[i]),
            vyre.workgroup_reduce("max", data[i]),
        )
        out[2, i], out[3, i] = vyre.workgroup_broadcast(data[i], 3), vyre.workgroup_rank(data[i], 2)
        if vyre.local_id() >= 4:
            return
        vyre.atomic_add(counts, vyre.local_id(), local[vyre.local_id()])
        vyre.atomic_compare_exchange(counts, 4, 0, 77)

    data, counts, out = np.arange(96, dtype=np.uint32), make_zeros(5), np.zeros((4, 64), np.uint32)
    summarize_workgroup[96](data, counts, out, backend=backend)
    assert counts.tolist() == [16, 16, 16, 16, 77]
    assert out[:, 37].tolist() == [sum(range(32, 37)), 63, 35, 1]


@vyre.function
def find_minimum(values: In, count: u32) -> tuple[u32, i32]:
    scratch = vyre.private(i32, 4)
    for k in range(count):
        scratch[k] += values[k]
    best = 0
    for k in range(1, 4):
        if scratch[k] < scratch[best]:
            best = k
    return best, scratch[best]


def test_private_array_is_zeroed_on_each_call(backend):
    @vyre.kernel
    def find_prefix_minima(values: In[i32], out: Out[i32]):
        for count in range(len(out)):
            index, value = find_minimum(values, count)
            out[count] = value * 10 - i32(index)

    out = np.zeros(4, np.int32)
    find_prefix_minima[1](np.int32([-1, 5, -3]), out, backend=backend)
    assert out.tolist() == [0, -10, -10, -32]


def test_compile_time_parameters(backend):
    @vyre.function
    def halve_value(x):
        return x / 2

    @vyre.kernel
    def apply_step(
        data: InOut[T], offset: T, via: type, step: Callable, times: vyre.Const[int] = 1
    ):
        i = vyre.invocation_id()
        value = via(data[i] + offset)
        for _ in vyre.unroll(range(times)):
            value = step(value)
        data[i] = data.dtype(value)

    integers, reals = np.int64([10, 21]), make_floats(1.5)
    apply_step[2](integers, 2, vyre.f64, halve_value, times=2, backend=backend)
    apply_step[1](reals, 0.25, i32, lambda x: x * 3, backend=backend)
    assert (integers.tolist(), reals.tolist()) == ([3, 5], [3])
    assert " in range(" not in str(apply_step.program_for(reals, 0, f32, halve_value, 3))
    with pytest.raises(ArgumentError, match="program_for"):
        _ = apply_step.program


def test_rebinding_captured_variable_recompiles():
    scale, table = 2, np.uint32([5, 6])

    @vyre.kernel
    def fill_from_table(out: Out[u32]):
        out[vyre.invocation_id()] = table[vyre.invocation_id()] * scale

    out, results = vyre.to_device(make_zeros(2)), []
    for scale, table in ((2, table), (2, table), (3, table), (3, np.uint16([1, 9]))):  # noqa: B007, B020
        fill_from_table[2](out)
        results.append(out.numpy().tolist())
    assert results == [[10, 12], [10, 12], [15, 18], [3, 27]]


def test_mutating_captured_container_recompiles():
    table, numbers, options = np.uint32([1]), [10], {"k": [100]}

    class Config:
        scale = 1

    @vyre.kernel
    def fill_from_table(out: Out[u32]):
        out[0] = (table[vyre.invocation_id()] + numbers[0] + options["k"][0]) * Config.scale

    def launch_and_read():
        fill_from_table[1](out)
        return out.numpy()[0], fill_from_table.program

    out = vyre.to_device(make_zeros(1))
    assert launch_and_read()[1] is launch_and_read()[1]
    for container, key, value, expected in (
        (table, 0, 2, 112),
        (numbers, 0, 20, 122),
        (options["k"], 0, 0, 22),
    ):
        container[key] = value
        assert launch_and_read()[0] == expected
    Config.scale = 3
    assert launch_and_read()[0] == 66


def test_vectors_and_library_ops(backend):
    rotl = vyre.ops.primitive.bitwise.rotl

    @vyre.kernel
    def shuffle_lanes(data: InOut[vyre.vec4u32]):
        a, b, _, d = data[0]
        data[0] = vyre.vec4u32(d, rotl(b, 33), data[0][2], vyre.bitcast(f32(a), u32) >> 23) + 1

    data = np.uint32([[1, 2, 3, 4]])
    shuffle_lanes[1](data, backend=backend)
    assert data.tolist() == [[5, 5, 4, 128]]


def test_assert_and_iteration_limit_trap_and_keep_or_name_the_array(backend):
    @vyre.kernel(max_trips=100)
    def count_down(data: InOut[u32]):
        i = vyre.invocation_id()
        assert data[i] != 7, "no sevens"
        while data[i] > 0:
            data[i] -= 1

    data = np.uint32([100, 3])
    count_down[2](data, backend=backend)
    assert not data.any()
    for value, message in (
        (101, "while loop exceeded"),
        (7, r"test_kernels.py:\d+:9: no sevens \(value 1"),
    ):
        data = np.uint32([1, value])
        with pytest.raises(vyre.TrapError, match=message) as raised:
            count_down[2](data, backend=backend)
        if backend == "cpu":
            raised.match("data.* may hold partial results")
        else:
            assert data.tolist() == [1, value]


def format_location(kernel, offset):
    return f"test_kernels.py:{kernel.source.tree.lineno + offset}:"


def test_reference_backend_reports_race_bounds_and_order_errors():
    @vyre.kernel(bounds="zero")
    def shift_elements(data: InOut[u32]):
        value = data[vyre.invocation_id() + 1]
        data[vyre.invocation_id()] = value

    read_location = format_location(shift_elements, 1)
    write_location = format_location(shift_elements, 2)
    with pytest.raises(RaceError, match=f"reads it at .*{read_location}.*{write_location}"):
        shift_elements[2](make_zeros(3), backend="reference")
    shift_elements[1](make_zeros(1), backend="reference")
    with pytest.raises(
        BoundsError, match=rf"'data'\[1\] is outside.*{format_location(shift_elements, 1)}"
    ):
        shift_elements[1](make_zeros(1), backend="reference", check=["bounds"])

    @vyre.kernel
    def append_indices(count: InOut[u32], out: Out[u32]):
        i = vyre.invocation_id()
        if i < len(out):
            out[vyre.atomic_add(count, 0, 1)] = i

    append_indices[8](make_zeros(1), make_zeros(3), backend="reference", check=["bounds"])
    with pytest.raises(OrderError, match=format_location(append_indices, 3)):
        append_indices[8](make_zeros(1), make_zeros(3), backend="reference", check=["order"])


def test_short_circuit_skips_loads_and_side_effects():
    @vyre.kernel
    def count_zeros(data: In[u32], calls: InOut[u32]):
        i = vyre.invocation_id()
        if i < len(data) and data[i] == 0 and vyre.atomic_add(calls, 0, 1) > 99:
            calls[1] = 1

    calls = make_zeros(2)
    count_zeros[9](np.uint32([0, 1, 0]), calls, backend="reference", check=["bounds"])
    assert calls.tolist() == [2, 0]


def test_elementwise_broadcasting_scalars_and_device_arrays(backend):
    @vyre.elementwise
    def blend_values(x, y, *, weight=0.25):
        return x + (y - x) * weight

    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.testing.assert_array_equal(
        blend_values(x, make_floats(4, 4, 4), backend=backend), x * 0.75 + 1, strict=True
    )
    resident = blend_values(vyre.to_device(x), 4, weight=0.5, backend=backend)
    np.testing.assert_array_equal(resident.numpy(), x / 2 + 2, strict=True)
    assert blend_values(np.float16(1), np.float16(3), backend=backend) == 1.5
    assert blend_values(make_floats(), 1.0, backend=backend).shape == (0,)
    with pytest.raises(ArgumentError, match="shapes"):
        blend_values(x, make_floats(1, 2), backend=backend)


def test_elementwise_padding_invocations_do_not_trap():
    @vyre.elementwise
    def compute_reciprocal(x: f32) -> f32:
        assert x != 0
        return 1 / x

    assert compute_reciprocal([2.0, 4.0]).tolist() == [0.5, 0.25]


def compile_notebook_cell(body, **names):
    """Return a kernel with `body` and the globals `names`, whose source is only in `linecache`."""
    header = "@vyre.kernel\ndef cell(data: vyre.InOut[vyre.u32]):\n    x = data[0]\n"
    source = f"{header}{body}    data[0] = x\n"
    name, namespace = f"<cell {hash(source)}>", {"vyre": vyre, **names}
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)
    return namespace["cell"]


@pytest.mark.parametrize(
    ("body", "result"),
    [
        (
            "    if x == 0: x = 1\n"
            + "".join(f"    elif x == {k}: x = {k * k}\n" for k in range(1, 200)),
            151**2,
        ),
        ("    x = " + "".join(f"{k * k} if x == {k} else " for k in range(200)) + "x\n", 151**2),
        (
            "".join(
                f"    if x == {k}:\n        data[0] = {k * k}\n        return\n" for k in range(200)
            ),
            151**2,
        ),
        ("    x = x * x\n" * 100, pow(151, 2**100, 2**32)),
        ("    x = " + " + ".join(["x"] * 900) + "\n", 151 * 900),
    ],
    ids=["elif", "conditional", "returns", "squares", "sum"],
)
def test_long_kernels_stay_within_ir_limits(body, result):
    kernel, data = compile_notebook_cell(body), np.uint32([151])
    assert vyre_spec.loads(vyre_spec.dumps(kernel.program)) == kernel.program
    kernel[1](data)
    assert data[0] == result


@pytest.mark.parametrize(
    ("line", "marked", "message"),
    [
        ("x = x + vyre.bf16(1)", "x + vyre.bf16(1)", "u32 and bf16 do not mix"),
        ("data[0] = x * 0.5", "data[0]", "must be u32, not f64"),
        ("x = x & 0.5", "x & 0.5", "one integer type"),
        ("x = data == 0", "data == 0", "arrays cannot be compared"),
        ("x = x * -1", "x * -1", "-1 does not fit u32"),
        ("x = data[-1]", "data[-1]", r"len\(x\) - 1"),
        ("x = data[::0]", "data[::0]", "step of a slice"),
        ("x = data[0, 1]", "data[0, 1]", "too many"),
        ("größe = 1; x = größe + unknown", "unknown", "not defined"),
        ("input(x)", "input(x)", "input cannot be called"),
        ("x = {1: 2}[x]", "{1: 2}", "dicts"),
        ("x = 1 // 0", "1 // 0", "ZeroDivisionError"),
        ("x = x ** x", "x ** x", "exponent"),
        ("x = vyre.sqrt(x)", "vyre.sqrt(x)", "sqrt does not take"),
        ("x = vyre.local_id()", "vyre.local_id()", "workgroup_size"),
        ("x = vyre.private(vyre.u32, x)", "vyre.private(vyre.u32, x)", "compile time"),
        ("x = vyre.invocation_id(0, 1)", "vyre.invocation_id(0, 1)", "too many"),
        ("a, b = x, x, x", "a, b", "3 values"),
        ("raise ValueError", "raise ValueError", "use assert"),
        ("x = (x if x else 1.5) + 1", "x if x else 1.5", "u32 on one path and float on another"),
        ("f = lambda: f(); x = f()", "f()", "nested"),
        ("x = vyre.unroll(range(10**9))", "vyre.unroll(range(10**9))", "too many"),
        ("x = (10**60000) ** 60000", "(10**60000) ** 60000", "value is too large"),
        ("x = pow(10, 10**10)", "pow(10, 10**10)", "value is too large"),
        ("x = (1,) * 10**9", "(1,) * 10**9", "value is too large"),
        ("x = sum(range(2**40))", "sum(range(2**40))", "value is too large"),
        ("x = 0.5 in range(2**40)", "0.5 in range(2**40)", "value is too large"),
        ("x = range(2**40).count(0.5)", "range(2**40).count(0.5)", "value is too large"),
        ("x = 1 in vyre.In", "1 in vyre.In", "TypeError"),
        ("x = zip((1,), strict=x)", "zip((1,), strict=x)", "constant"),
        ("x = vyre.workgroup_scan(x, x)", "vyre.workgroup_scan(x, x)", "operator's name"),
        ("x = range(2**28)[x]", "range(2**28)[x]", "value is too large"),
        ("x = range(0)[1.5 * vyre.f32(x)]", "range(0)[1.5 * vyre.f32(x)]", "index"),
        ("x = data[-(2**20000)]", "data[-(2**20000)]", "negative"),
        ("x = int(x) + 2**20000", "int(x) + 2**20000", "does not fit 64 bits"),
    ],
)
def test_kernel_error_shows_source_line_caret_and_fix(line, marked, message):
    with pytest.raises(vyre.KernelError, match=message) as caught:
        _ = compile_notebook_cell(f"    {line}\n").program
    *_, location, quoted, carets, fix = str(caught.value).splitlines()
    assert location.endswith("line 4")
    assert quoted.strip() == line
    assert quoted[carets.index("^") : len(carets)] == marked
    assert fix.startswith("Fix: ")


@pytest.mark.parametrize(
    ("first", "step", "message"),
    [
        ("x", "(t, t)", "value is too large"),
        ("x", "[t for _ in (0, 1)]", "value is too large"),
        ("x", "(t,) * 2", "value is too large"),
        ("x", "(lambda a: (a,) + (a,))(t)", "value is too large"),
        ("x", "pack(t, t)", "value is too large"),
        ("x", "Interval(t, t)", "value is too large"),
        ("(x,)", "zip(t, t)", "value is too large"),
        ("x", "(t,)", "nested more than 200 deep"),
        ("'aa'", "t.replace('a', t)", "value is too large"),
        ("'aa'", "t.join(t)", "value is too large"),
        ("'aa'", "t.encode().hex()", "value is too large"),
        ("'aa'", "'%s%s' % (t, t)", "value is too large"),
        ("'aa'", "t.__add__(t)", "cannot be called"),
        ("3", "math.prod((t, t))", "value is too large"),
        ("3", "np.add(((t,),) * 2**15, (t,) * 2**15)", "value is too large"),
        ("3", "pow(t, 2**99999, 2**99999 + 1)", "value is too large"),
        ("(range(2**15),) * 2**15", "t[x, x]", "value is too large"),
        ("(0,) * 200_000", "t[::-1] if x else t", "too many items to vary"),
        ("data", "zip(t, t)", "too long"),
    ],
)
def test_exponential_compile_time_values_are_rejected(first, step, message, monkeypatch):
    monkeypatch.setattr(constexpr_limits, "_MAX_VALUES", 20_000)
    monkeypatch.setattr(constexpr_limits, "_MAX_ITEMS", 1 << 18)
    body = f"    t = {first}\n" + f"    t = {step}\n" * 201 + "    for _ in t: pass\n"
    pack = vyre.function(lambda *items: items)
    kernel = compile_notebook_cell(body, pack=pack, Interval=Interval, math=math, np=np)
    with pytest.raises(vyre.KernelError, match=message):
        _ = kernel.program


def test_nested_tuple_with_shared_items():
    body = "    t = x\n" + "    t = (t, t)\n" * 5 + "    if x: t = (t[1], t[0])\n"
    compile_notebook_cell(body + "    x = t[0][1][0][1][0] + (t == t)\n")[1](data := np.uint32([4]))
    assert data[0] == 5


def test_control_flow_and_signature_errors():
    @vyre.function
    def return_conditionally(x):
        if x > 1:
            return x
        return None

    @vyre.kernel(workgroup_size=4)
    def diverge_at_barrier(out: Out[u32]):
        if vyre.local_id() < 2:
            vyre.barrier()

    @vyre.kernel
    def read_unassigned(out: Out[u32]):
        if out[0]:
            y = 1
        out[0] = y

    @vyre.kernel
    def use_missing_result(out: Out[u32]):
        out[0] = return_conditionally(out[1])

    @vyre.kernel
    def write_input(data: In[u32]):
        data[0] = 1

    @vyre.kernel
    def return_value(data: In[u32]):
        return data[0]

    @vyre.kernel
    def omit_annotation(data):
        pass

    for kernel, message in {
        diverge_at_barrier: r"not in uniform control flow\n.*\n +vyre.barrier\(\)\n +\^",
        read_unassigned: "y may not have been assigned",
        use_missing_result: "the result of return_conditionally is u32 on one path and NoneType",
        write_input: "data is read-only",
        return_value: "cannot return a value",
        omit_annotation: r"parameter data: it has no annotation",
    }.items():
        with pytest.raises(vyre.KernelError, match=message):
            _ = kernel.program
    with pytest.raises(vyre.VyreError, match="outside a kernel"):
        vyre.invocation_id()
    with pytest.raises(vyre.KernelError, match="cannot be found"):
        vyre.elementwise(eval("lambda x: x"))(make_zeros(1))


def test_device_function_inlines_into_builder():
    @vyre.function
    def count_collatz_steps(pair, limit=50):
        n, count = pair[0], vyre.u32(0)
        for _ in range(limit):
            if n <= 1:
                break
            n, count = 3 * n + 1 if n % 2 else n // 2, count + 1
        return count, pair[1] // -2

    b = Builder(workgroup_size=4)
    out, signed = b.read_write("out", U32), b.read_write("signed", I32)
    lane_id = b.local_id()
    out[lane_id], signed[lane_id] = count_collatz_steps((lane_id + 5, lane_id.cast(I32)), limit=9)
    results = vyre.run(b.build(), sizes={"out": 4, "signed": 4}, workgroups=1)
    assert [output.tolist() for output in results.values()] == [[5, 8, 9, 3], [0, -1, -1, -2]]


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.bool_, np.int32, np.float64])
def test_vector_loads_and_stores_stay_in_bounds(backend, dtype):
    @vyre.kernel(bounds="zero")
    def reverse_vectors(a: In, out: Out):
        i = vyre.invocation_id()
        vyre.store_run(out, i, vyre.load_run(a, i, 8)[::-1])
        vyre.store_run(out, (1 << 31) + i, vyre.load_run(a, i, 8))

    a, out = (np.arange(11) % 3).astype(dtype), np.ones(14, dtype)
    reverse_vectors[2](a, out, backend=backend)
    assert np.array_equal(out, np.pad(a, (0, 5)).reshape(2, 8)[:, ::-1].ravel()[:14])


def test_variadic_annotation_converts_every_argument():
    @vyre.function
    def halve_sum(*terms: u32):
        return sum(terms) >> 1

    @vyre.kernel
    def add_extremes(out: Out[u32]):
        out[0] = halve_sum(0xFFFFFFFF, 7)

    out = np.zeros(1, np.uint32)
    add_extremes[1](out)
    assert out[0] == 3


@dataclass
class Cursor(Record):
    words: object
    position: u32 = 0

    @vyre.function
    def take_word(self):
        self.position += 1
        return self.words[self.position - 1]


def test_record_mutation_preserves_earlier_reads(backend):
    @vyre.kernel
    def parse_words(kind: type, words: In[u32], out: Out[u32]):
        cursor = kind(words)
        before, total = cursor.position, u32(0)
        for _ in range(cursor.take_word()):
            total += cursor.take_word() if total < 25 else 0
        out[0], out[1], out[2] = before, total, cursor.position

    out = np.ones(3, np.uint32)
    parse_words[1](Cursor, np.uint32([3, 10, 20, 40]), out, backend=backend)
    assert out.tolist() == [0, 30, 3]


def test_assigning_non_numeric_record_field_raises():
    @vyre.kernel
    def rebind_field(words: In[u32]):
        Cursor(words).words = words

    with pytest.raises(vyre_spec.VyreError, match="cannot assign"):
        rebind_field[1](np.uint32([3]))


class Interval(NamedTuple):
    low: u32
    high: u32

    @vyre.function
    def include_value(self, value):
        return Interval(min(self.low, value), max(self.high, value))


def test_tuples_of_arrays_and_named_tuples_with_methods(backend):
    @vyre.kernel
    def compute_extents(columns: tuple[In, ...], ends: tuple[Out, ...]):
        i, extent = vyre.invocation_id(), Interval(u32(99), u32(0))
        for column in columns:
            extent = extent.include_value(column[i] if column.ndim else column)
        ends[0][i], ends[1][i] = extent

    low, high = np.zeros((2, 2), np.uint32)
    compute_extents[2]((np.uint32([1, 9]), np.uint32([4, 7])), (low, high), backend=backend)
    assert (low.tolist(), high.tolist()) == ([1, 7], [4, 9])
    compute_extents[2]((np.uint32([1, 9]), u32(5)), (low, high), backend=backend)
    assert (low.tolist(), high.tolist()) == ([1, 5], [5, 9])
    with pytest.raises(ArgumentError, match="overlap"):
        compute_extents[2]((low,), (low, high), backend=backend)


def test_barrier_without_storage_orders_only_shared_arrays():
    @vyre.kernel(workgroup_size=2)
    def exchange_lanes(data: InOut[u32], in_shared: vyre.Const[bool]):
        lane_id, memory = (
            vyre.local_id(),
            vyre.shared(u32, vyre.workgroup_size()) if in_shared else data,
        )
        memory[lane_id] = lane_id + 5
        vyre.barrier(storage=False)
        data[lane_id + 2] = memory[1 - lane_id]

    exchange_lanes[2](data := np.zeros(4, np.uint32), True, backend="reference")
    assert data.tolist() == [0, 0, 6, 5]
    with pytest.raises(vyre.VyreError, match="race"):
        exchange_lanes[2](data, False, backend="reference")


IRREGULAR_SOURCE = """\
class Owner:
    @(lambda f: f)
    def method(
        self,
    ):
        return (1 +
0)
# a comment, and then lines that compile to nothing

        '''text
def inside(): pass
'''
        1 + \\
2
    def following(self): pass
"""


def test_source_tree_spans_irregularly_indented_function(tmp_path):
    (path := tmp_path / "ragged.py").write_text(IRREGULAR_SOURCE)
    exec(compile(IRREGULAR_SOURCE, path, "exec"), names := {})
    trees = [Source(getattr(names["Owner"], name)).tree for name in ("method", "following")]
    assert [(tree.lineno, tree.end_lineno) for tree in trees] == [(3, 14), (15, 15)]

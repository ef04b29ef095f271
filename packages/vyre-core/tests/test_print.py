"""`print` in kernels, against the text that CPython prints for the same function."""

import io
import sys
from contextlib import redirect_stdout
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import vyre
import vyre_spec
from vyre import plans
from vyre.frontend import print_log
from vyre.frontend.print_log import NO_CUTOFF, PrintSite, RecordedCalls, create_log
from vyre_spec.errors import ArgumentError

LABEL = "größe */ {} %s \0"


class Particle(NamedTuple):
    identifier: int
    mass: vyre.f32


def capture_text(function, *arguments, **keywords):
    with redirect_stdout(io.StringIO()) as stream:
        function(*arguments, **keywords)
    return stream.getvalue()


def create_samples(dtype):
    if np.dtype(dtype).kind in "iu":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 7, 100], dtype)
    limits = ml_dtypes.finfo(dtype)
    return np.array([0.1, -0.0, np.nan, -np.inf, limits.max, limits.smallest_subnormal], dtype)


@vyre.function
def print_items(i, arrays):
    for array in arrays:
        print(array[i], f"{array[i]!r} {array[i]}", (array[i],), array.dtype)


@vyre.function
def print_formats(i, x, scale):
    print()
    print(i - 2, scale * i, i > 1, None, LABEL, sep=" | ", end=";\n", flush=True)
    print(f"{i=} {x[i] = :+9.3f} {i:#06x} {i << 40:,} {x[i]!s:>12} {x[i]:{i + 8}.{i}e}")
    print(f"{{}} {LABEL!a:^40} {3 * 4:03} {np.float32(0.1)!r} {scale:.1%} {(i, f'<{i}>')}")
    message = f"{Particle(i, x[i])}"
    print(isinstance(message, str))
    for k in range(i):
        if k != 1:
            print(*(k, message), sep=f"-{k}-", end=None)


def test_every_type_prints_as_its_numpy_scalar(backend):
    @vyre.kernel
    def show(arrays: tuple[vyre.In, ...]) -> None:
        print_items(vyre.invocation_id(), arrays)

    integers = [create_samples(f"{kind}{size}") for kind in "ui" for size in (4, 8)]
    floats = [create_samples(dtype) for dtype in ("f2", ml_dtypes.bfloat16, "f4", "f8")]
    arrays = *integers, *floats
    expected = "".join(capture_text(print_items.__wrapped__, i, arrays) for i in range(6))
    assert capture_text(show[6], arrays, backend=backend) == expected


def test_formats_match_cpython(backend):
    @vyre.kernel
    def show(x: vyre.In[vyre.f32], scale: float) -> None:
        print_formats(vyre.invocation_id(), x, scale)

    x = np.float32([0.1, -2.5, 1e10, 3])
    for scale in (0.1, 2.0):
        expected = "".join(capture_text(print_formats.__wrapped__, i, x, scale) for i in range(4))
        assert capture_text(show[4], x, scale, backend=backend) == expected


def test_vectors_matrices_and_constant_shape_arrays(backend):
    @vyre.kernel
    def show(points: vyre.In[vyre.vec3], pairs: vyre.In[vyre.vec2u32]) -> None:
        i = vyre.invocation_id()
        scratch = vyre.private(vyre.i32, (2, 2))
        scratch[1, 0] = -i
        print(points[i], f"{points[i] * 2!r}", vyre.mat22(points[i].x), pairs[i], scratch)

    points = np.float32([[0.1, 2, 3], [4, 5, 6]])
    pairs = np.uint32([[1, 2], [3, 4]])
    expected = "".join(
        f"{vyre.vec3(point)} {vyre.vec3(point * 2)!r} {vyre.mat22(point[0])} {pairs[i]} "
        f"{np.int32([[0, 0], [-i, 0]])}\n"
        for i, point in enumerate(points)
    )
    assert capture_text(show[2], points, pairs, backend=backend) == expected


def test_order_is_by_invocation_with_x_fastest_across_barriers(backend):
    @vyre.kernel(workgroup_size=(2, 2, 1))
    def show() -> None:
        position = vyre.invocation_id(0), vyre.invocation_id(1), vyre.invocation_id(2)
        print(position, "before")
        vyre.barrier()
        print(position, "after")

    assert capture_text(show[4, 4, 2], backend=backend).splitlines() == [
        f"{x, y, z} {word}" for z, y, x in np.ndindex(2, 4, 4) for word in ("before", "after")
    ]


@vyre.kernel(max_prints=5)
def count_up(values: vyre.InOut[vyre.u32], first: int, repeat_count: int) -> None:
    i = vyre.invocation_id()
    for _ in range(repeat_count if i >= first else 0):
        values[i] += 1
        print(i, values[i])


@pytest.mark.parametrize(
    ("length", "first", "repeat_count"),
    [(5, 0, 1), (6, 0, 1), (9, 9, 1), (2000, 700, 2), (2, 1, 90)],
)
@pytest.mark.parametrize("spare_records", [3, 1 << 14])
def test_first_calls_survive_the_bound(
    backend, monkeypatch, spare_records, length, first, repeat_count
):
    monkeypatch.setattr(print_log, "_SPARE_RECORDS", spare_records)
    lines = [f"{i} {k + 1}" for i in range(first, length) for k in range(repeat_count)]
    if len(lines) > 5:
        counts = f"{len(lines) - 5:,} of {len(lines):,}"
        lines[5:] = [f"[count_up: {counts} print calls dropped; max_prints=5]"]
    values = np.zeros(length, np.uint32)
    text = capture_text(count_up[length], values, first, repeat_count, backend=backend)
    assert text.splitlines() == lines
    assert values.tolist() == [0] * first + [repeat_count] * (length - first)


def test_large_launch_on_device_arrays_prints_each_time(default_device):
    values = vyre.zeros(300_000, dtype=np.uint32)
    for launch_index in range(3):
        assert capture_text(count_up[300_000], values, 100_000, 1).splitlines() == [
            *[f"{i} {launch_index + 1}" for i in range(100_000, 100_005)],
            "[count_up: 199,995 of 200,000 print calls dropped; max_prints=5]",
        ]
    assert np.array_equal(values.numpy(), np.repeat([0, 3, 3], 100_000))


def test_total_count_has_64_bits():
    log = create_log([PrintSite(0, print)], 0, NO_CUTOFF)
    log[print_log._TOTAL_LOW], log[print_log._TOTAL_HIGH] = 5, 1
    assert RecordedCalls(log, 0).dropped_count == (1 << 32) + 5


@vyre.kernel
def increment_checked(values: vyre.InOut[vyre.i32]) -> None:
    i = vyre.invocation_id()
    values[i] += 1
    print(f"{values[i]=}")
    assert values[i] < 3, f"reached {1 + 2}"


INCREMENTED_TEXT = "values[i]=np.int32(1)\nvalues[i]=np.int32(3)\n"


def test_output_precedes_a_trap(backend, capsys):
    with pytest.raises(vyre.TrapError, match="reached 3") as raised:
        increment_checked[2](np.int32([0, 2]), backend=backend)
    assert "print log" not in str(raised.value)
    assert capsys.readouterr().out == INCREMENTED_TEXT


def test_trap_invalidates_device_arrays(default_device, capsys):
    values = vyre.to_device(np.int32([0, 2]))
    for expected in (INCREMENTED_TEXT, ""):  # the second launch has no valid input
        with pytest.raises(vyre.TrapError, match="reached 3"):
            increment_checked[2](values)
        assert capsys.readouterr().out == expected
    with pytest.raises(vyre.TrapError, match="reached 3"):
        values.numpy()


def test_replay_needs_no_copy_of_an_output_that_is_never_read(default_device, capsys, monkeypatch):
    @vyre.kernel
    def store_checked(values: vyre.In[vyre.i32], out: vyre.Out[vyre.i32]) -> None:
        i = vyre.invocation_id()
        out[i] = values[i]
        print(values[i])
        assert values[i] < 2

    values, out = (vyre.to_device(np.int32([0, 2])) for _ in range(2))
    monkeypatch.setattr(out.context, "copy_array", None)
    with pytest.raises(vyre.TrapError):
        store_checked[2](values, out)
    assert capsys.readouterr().out == "0\n2\n"


def test_earlier_trap_is_raised_before_the_launch(default_device, capsys):
    @vyre.kernel
    def fail(out: vyre.Out[vyre.u32]) -> None:
        out[5] = 1

    values = np.int32([0])
    fail[1](vyre.zeros(1, dtype=np.uint32))
    with pytest.raises(vyre.TrapError, match="out of range"):
        increment_checked[1](values)
    assert (capsys.readouterr().out, values[0]) == ("", 0)


def test_order_check_ignores_the_log():
    values = np.int32([0, 1])
    text = capture_text(increment_checked[2], values, backend="reference", check=["order"])
    assert text == "values[i]=np.int32(1)\nvalues[i]=np.int32(2)\n"
    assert values.tolist() == [1, 2]


def test_rejected_launch_prints_nothing(capsys):
    with pytest.raises(ArgumentError, match="has no checks"):
        increment_checked[1](np.int32([0]), backend="cpu", check=["order"])
    assert capsys.readouterr().out == ""


def test_elementwise_function(backend, capsys):
    @vyre.elementwise(max_prints=3)
    def halve(x):
        print("x is", x)
        return x / 2, -x

    x = np.float32([[1, 2], [3, 4]])
    halves, negated = halve(x, backend=backend)
    assert np.array_equal(halves, x / 2)
    assert np.array_equal(negated, -x)
    notice = "[halve: 1 of 4 print calls dropped; max_prints=3]"
    assert capsys.readouterr().out == f"x is 1.0\nx is 2.0\nx is 3.0\n{notice}\n"


def test_file_captured_values_and_tables(capsys):
    settings = {"unit": "m"}
    table = [10, 20]

    @vyre.kernel
    def show() -> None:
        print(table[vyre.invocation_id()], f"{settings}", settings["unit"], file=sys.stderr)

    show[2]()
    settings["unit"] = "s"
    show[1]()
    assert capsys.readouterr() == (
        "",
        "10 {'unit': 'm'} m\n20 {'unit': 'm'} m\n10 {'unit': 's'} s\n",
    )


def test_program_omits_the_calls():
    def create_kernel(is_verbose):
        @vyre.kernel
        def double(x: vyre.InOut[vyre.f32]) -> None:
            i = vyre.invocation_id()
            x[i] *= 2
            if is_verbose:
                print(LABEL, i)

        return double

    programs = [create_kernel(is_verbose).program for is_verbose in (False, True)]
    assert vyre_spec.program_hash(programs[0]) == vyre_spec.program_hash(programs[1])


def test_third_party_backend_receives_no_text():
    documents = []

    class RecordingBackend:
        name = "recording"

        def run(self, program, inputs, *, sizes, workgroups):
            documents.append(vyre_spec.dumps(program))
            program = vyre_spec.loads(documents[-1])
            return vyre.run(program, inputs, workgroups=workgroups, backend="reference")

    @vyre.kernel
    def show() -> None:
        print("marker", vyre.invocation_id())

    assert capture_text(show[2], backend=RecordingBackend()) == "marker 0\nmarker 1\n"
    assert ["marker" in document for document in documents] == [False]


def test_plans_and_builders_reject_print():
    @plans.plan
    def run_increment(values):
        increment_checked[values.length](values)
        return values

    @vyre.function
    def show(x):
        print(x)
        return x

    with pytest.raises(vyre.VyreError, match="increment_checked calls print"):
        run_increment(np.int32([0]))
    with pytest.raises(vyre.KernelError, match="called on a builder's values"):
        show(vyre_spec.Builder(workgroup_size=1).invocation_id())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: print(f"{x[0]:d}"), "Unknown format code 'd'"),
        (lambda x: print(x[0], sep=1), "sep must be None or a string"),
        (lambda x: print(x[0], color=1), "color"),
        (lambda x: print(x[0], file="log.txt"), "file must have a write method"),
        (lambda x: print(x), "its shape is not a constant"),
        (lambda x: print(range(len(x))), "a run-time sequence cannot be printed"),
        (lambda _: print(vyre.private(vyre.u32, 2000)), "at most 4,096 bytes"),
        (lambda _: f"{1:4000000000}", "too large"),
        (lambda x: f"{x[0]}" == "0.0", "can only be printed"),
        (lambda x: not f"{x[0]}", "can only be printed"),
        (lambda x: "<{}>".format((f"{x[0]}",)), "can only be printed"),
    ],
)
def test_invalid_call_is_a_compile_error(function, message):
    @vyre.kernel
    def apply(x: vyre.In[vyre.f32]) -> None:
        function(x)

    with pytest.raises(vyre.KernelError, match=message):
        apply[1](np.float32([0]))


@pytest.mark.parametrize("max_prints", [-1, 1.0, (1 << 20) + 1])
def test_max_prints_is_validated(max_prints):
    with pytest.raises(ArgumentError, match="max_prints is"):
        vyre.kernel(max_prints=max_prints)

"""Python's integers and floats in kernels: exact, checked, and no wider than they need to be."""

import math
from typing import NamedTuple

import numpy as np
import pytest

import vyre
from vyre import In, InOut, Out, f32, f64, i32, u32
from vyre_spec import F64, I64, U64
from vyre_spec.program import iter_nodes


def get_variants(kernel):
    return [variant.program for variants in kernel._compiled.values() for variant in variants]


def assert_narrow_and_unchecked(kernel):
    """Assert that the only variant of `kernel` is 32-bit, and traps only on `max_trips`."""
    (program,) = get_variants(kernel)
    optimized = vyre.optimize(program)
    for node in iter_nodes(optimized):
        assert getattr(node, "target", None) not in (I64, U64, F64), optimized
        assert getattr(node, "type", None) not in (I64, U64, F64), optimized
        assert node.kind != "trap" or "max_trips" in node.message, optimized


def test_boundary_idioms_compile_to_unchecked_32_bit_code(backend):
    @vyre.kernel
    def read_neighbors(x: In[f32], out: Out[f32, 2]):
        i = vyre.invocation_id()
        out[i, 0] = x[(i - 1) % len(x)]
        out[i, 1] = x[min(max(i - 1, 0), len(x) - 1)]
        out[i, 2] = sum(x[j] for j in range(max(i - 2, 0), min(i + 3, len(x))))
        out[i, 3] = i - len(x) // 2
        out[i, 4] = x[i + 1] if i + 1 < len(x) else -1

    out = np.zeros((10, 5), np.float32)
    read_neighbors[10](np.arange(10, dtype=np.float32), out, backend=backend)
    assert out[[0, 9]].tolist() == [[9, 0, 3, -5, 1], [8, 8, 24, 4, -1]]
    assert_narrow_and_unchecked(read_neighbors)


def test_stencil_and_counters_need_no_wide_arithmetic():
    @vyre.kernel
    def diffuse_heat(u: In[f32], out: Out[f32], steps: Out[i32], width: int, dt: float):
        column, row = vyre.invocation_id(0), vyre.invocation_id(1)
        if column == 0 or column >= width - 1:
            return
        index = row * width + column
        rate = 0.25 * dt / math.sqrt(width) if row > 0 else 0.1
        out[index] = u[index] + rate * (u[index - 1] + u[index + 1])
        count = 0
        while count < width and out[index] > count:
            count += 1
        steps[index] = count

    u = np.arange(12, dtype=np.float32)
    out, steps = np.zeros(12, np.float32), np.zeros(12, np.int32)
    for dt in 0.3, 0.7:
        diffuse_heat[4, 3](u, out, steps, 4, dt)
        assert out[1] == u[1] + 0.1 * (u[0] + u[2])
        assert out[5] == u[5] + 0.25 * dt / math.sqrt(4) * (u[4] + u[6])
    assert steps.tolist() == [0, 2, 3, 0, 0, 4, 4, 0, 0, 4, 4, 0]
    assert_narrow_and_unchecked(diffuse_heat)


def test_repeated_launch_rechecks_its_scalars():
    @vyre.kernel
    def read_at(x: In[i32], out: Out[vyre.i64], offset: int, divisor: float):
        i = vyre.invocation_id()
        out[i] = int(x[i + offset]) + int(6 / divisor) + offset * 2**30

    x, out = vyre.to_device(np.int32([1, 2, 3, 4])), vyre.to_device(np.zeros(2, np.int64))
    for offset, divisor in (0, 2.0), (0, 2.0), (1, 3), (np.int8(2), np.float32(0.5)), (0, 1.0):
        read_at[2](x, out, offset, divisor)
        expected = [1 + i + int(offset) * (1 + 2**30) + int(6 / divisor) for i in range(2)]
        assert out.numpy().tolist() == expected
    for offset, divisor, message in (
        (3, 1.0, "index 4 "),
        (-1, 1.0, "index -1 "),
        (0, 0.0, "by zero"),
    ):
        out = vyre.to_device(np.zeros(2, np.int64))
        read_at[2](x, out, 0, 1.0)
        read_at[2](x, out, offset, divisor)
        with pytest.raises(vyre.TrapError, match=message):
            out.numpy()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda k: int(k) * 2**62 * 4, "overflows 64 bits"),
        (lambda k: 1 << 70 + int(k), "overflows 64 bits"),
        (lambda k: vyre.u32(1) + int(k), "-1 does not fit u32"),
        (lambda k: np.uint32(int(k)), "-1 does not fit u32"),
        (lambda k: 2**k, "negative power -1"),
        (lambda k: 1 >> int(k), "shift count -1 is negative"),
        (lambda k: 5 // (int(k) + 1), "division by zero"),
        (lambda k: 5 / (float(k) + 1), "division by zero"),
        (lambda k: math.sqrt(k), "domain error"),
        (lambda k: float(k) ** 0.5, "complex"),
        (lambda k: int(vyre.sqrt(f32(k))), "NaN"),
        (lambda k: (10, 20, 30)[k], "index -1 is out of range for a tuple"),
    ],
)
def test_undefined_python_arithmetic_traps(function, message, backend):
    with pytest.raises(vyre.TrapError, match=message):
        vyre.elementwise(function)(np.int32([-1]), backend=backend)


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (lambda x: int(x) / 3, np.uint64([2**64 - 1, 2**53 + 1, 0])),
        (lambda x: -7 / int(x), np.int64([2**63 - 1, -(2**62) - 1])),
        (lambda x: int(x) > 2.0**53, np.int64([2**53, 2**53 + 1])),
        (lambda x: int(x) < 2.0**63, np.int64([2**63 - 1])),
        (lambda x: int(x) // -3, np.uint64([2**64 - 1, 7])),
        (lambda x: int(x) % 2**64, np.int64([-1, 5])),
        (lambda x: f32(0) + int(x), np.int64([2**60 + 2**36 + 1])),
        (lambda x: 2.0 ** int(x), np.int32([-1074, -1, 1023])),
        (lambda x: x * 0.5 + x / 3, np.int32([7])),
        (lambda x: x * np.sqrt(2.0), np.float32([3])),
        (lambda x: x * np.where(x > 0, 0.1, 0.2), np.float32([3])),
        (lambda x: max(x, f32(0)), np.float32([-0.0, 0.0, -1])),
        (lambda x: x**0.5, np.float32([-0.0, -np.inf, 4])),
        (lambda x: 1 << x, np.uint32([3, 40])),
        (lambda x: np.clip(x, -1, 2**40), np.uint32([3])),
    ],
)
def test_same_type_and_bits_as_cpython(function, values, backend):
    expected = [function(value) for value in values]
    actual = vyre.elementwise(function)(values, backend=backend)
    assert repr(actual.tolist()) == repr([np.asarray(item).item() for item in expected])
    assert all(item.dtype == actual.dtype for item in expected if isinstance(item, np.generic))


def test_result_types_of_python_numbers():
    choose = vyre.elementwise(lambda x, y: (0.1 if x > y else 0.2, 1 if x > y else 2))
    for dtypes, expected in [
        ((np.float16, np.float32), np.float32),
        ((np.float64, np.int32), np.float64),
        ((np.int32, np.int32), np.float64),
    ]:
        real, integer = choose(np.ones(1, dtypes[0]), np.zeros(1, dtypes[1]))
        np.testing.assert_array_equal(real, np.array([0.1], expected), strict=True)
        np.testing.assert_array_equal(integer, np.int64([1]), strict=True)


def test_transcendentals_of_scalar_arguments_match_cpython():
    @vyre.kernel
    def scale_by_cosine(x: InOut[f64], angle: float):
        x[0] *= math.cos(angle / 3)

    scale_by_cosine[1](x := np.ones(1), 1.0)
    assert x[0] == math.cos(1 / 3)


def test_python_integer_stored_to_bytes_must_fit():
    @vyre.kernel
    def fill_bytes(out: Out[vyre.bytes]):
        out[vyre.invocation_id()] = vyre.invocation_id()

    fill_bytes[256](out := np.zeros(257, np.uint8))
    assert out[255] == 255
    with pytest.raises(vyre.TrapError, match="256 does not fit uint8"):
        fill_bytes[257](out)


def test_collectives_of_python_numbers(backend):
    @vyre.kernel(workgroup_size=4)
    def summarize_workgroup(x: In[vyre.i64], out: Out[vyre.i64], mean: Out[f64]):
        i = vyre.local_id()
        totals = vyre.workgroup_reduce("add", int(x[i])), vyre.workgroup_scan("add", i - 2)
        out[i] = totals[0] + totals[1] + vyre.workgroup_broadcast(i - 9, 1)
        mean[i] = vyre.workgroup_reduce("add", i * 0.25) / vyre.workgroup_reduce("max", i)

    out, mean = np.zeros(4, np.int64), np.zeros(4)
    summarize_workgroup[4](np.int64([2**62, 2**62, -(2**62), -5]), out, mean, backend=backend)
    assert (out - 2**62).tolist() == [-13, -15, -16, -16]
    assert mean.tolist() == [0.5] * 4
    with pytest.raises(vyre.TrapError, match="overflows"):
        summarize_workgroup[4](np.full(4, 2**62), out, mean, backend=backend)


def test_result_merges_negative_sentinel_with_unsigned_values():
    @vyre.function
    def find_first_above(values, target):
        for k in range(len(values)):
            if values[k] > target:
                return values[k]
        return -1

    @vyre.kernel
    def search_values(values: In[u32], out: Out[vyre.i64]):
        out[vyre.invocation_id()] = find_first_above(values, vyre.invocation_id() * 2**32)

    search_values[2](np.uint32([2**32 - 1]), out := np.zeros(2, np.int64))
    assert out.tolist() == [2**32 - 1, -1]


class Vector(NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __mul__(self, other):
        if isinstance(other, Vector):
            return self.x * other.x + self.y * other.y
        return type(self)(self.x * other, self.y * other)

    __rmul__ = __mul__

    def __mod__(self, box):
        return Vector(self.x % box, self.y % box)

    def __truediv__(self, divisor):
        return Vector(self.x / divisor, self.y / divisor)

    @vyre.function
    def __neg__(self):
        return self._replace(x=-self.x, y=-self.y)

    def __abs__(self):
        return math.sqrt(self * self)

    def __lt__(self, other):
        return self.y < other.y

    def __bool__(self):
        return bool(self.x)

    def swap(self):
        return Vector(self.y, self.x)

    @property
    def total(self):
        return self.x + self.y

    @classmethod
    def fill(cls, value):
        return cls(value, value)

    @staticmethod
    def get_unit():
        return Vector(1.0, 0.0)


def accumulate_vectors(a):
    total = Vector.fill(0.0)
    for k in range(int(abs(a))):
        total += Vector(a, k) * 0.5
    return total.total


@pytest.mark.parametrize(
    "function",
    [
        lambda a: (Vector(a, a) % 10.0).x,
        lambda a: (Vector(int(a), 7) / 2).y,
        lambda a: (2 * Vector(a, 1) * a).swap().y,
        lambda a: abs(Vector(float(a), 4)),
        lambda a: Vector(1, a) < Vector(0, 1),
        lambda a: 1 if Vector(a + 3, 1) else 2,
        lambda a: sum((Vector(a, 1), Vector.get_unit()), Vector.fill(a)).total,
        lambda a: (Vector(a, 2), Vector(3, a))[int(a) % 2].x,
        accumulate_vectors,
    ],
)
def test_named_tuple_methods_match_cpython(function):
    values = np.float64([-3, 2.5])
    actual = vyre.elementwise(function)(values, backend="reference")
    assert actual.tolist() == [function(value) for value in values]


def test_decorated_operator_keeps_field_names():
    negate = vyre.elementwise(lambda a: (-Vector(a, 1)).x)
    assert negate(np.float32([2]), backend="reference").tolist() == [-2]


def test_suggested_fixes_compile():
    values = np.float32([0.5])
    for function, fix, fixed, expected in [
        (lambda x: 3 ** int(4 * x), "vyre.f64(x) ** y", lambda x: f64(3) ** int(4 * x), 9),
        (
            lambda x: math.gamma(x),
            "math functions",
            lambda x: vyre.sqrt(2 * x * math.pi),
            math.gamma(0.5),
        ),
    ]:
        with pytest.raises(vyre.KernelError) as caught:
            vyre.elementwise(function)(values)
        assert fix in caught.value.fix
        assert vyre.elementwise(fixed)(values, backend="reference")[0] == pytest.approx(
            expected, 1e-6
        )

    @vyre.kernel
    def invert_image(image: In[vyre.bytes, 3]):
        pass

    with pytest.raises(vyre.KernelError, match=r"bytes has one axis(.|\n)*vyre.In\[vyre.u8, 3\]"):
        _ = invert_image.program


def test_product_of_magnitudes_keeps_its_checks(backend):
    @vyre.kernel
    def divide_by_square(out: Out[i32], center: int):
        i = vyre.invocation_id()
        distance = abs(i - center)
        out[i] = 100 // (distance * distance)

    out = np.zeros(5, np.int32)
    divide_by_square[5](out, 5, backend=backend)
    assert out.tolist() == [4, 6, 11, 25, 100]
    with pytest.raises(vyre.TrapError, match="division by zero"):
        divide_by_square[5](out, 2, backend=backend)


def test_huge_shift_count_in_a_skipped_branch(backend):
    @vyre.kernel
    def set_bit(out: Out[vyre.u64], count: int):
        if 0 <= count < 64:
            out[0] = 1 << count

    for count, expected in (2**50, 0), (3, 8), (63, 2**63):
        set_bit[1](out := np.zeros(1, np.uint64), count, backend=backend)
        assert out.tolist() == [expected]


@pytest.mark.parametrize("convert", [lambda x: x, lambda x: u32(x)], ids=["int", "u32"])
def test_overflow_in_a_range_traps_without_a_long_loop(convert, backend):
    @vyre.kernel
    def count_items(start: int, counts: InOut[i32]):
        i = vyre.invocation_id()
        for _ in range(start, start + int(convert(i) % 5) - 2):
            counts[i] += 1

    counts = np.zeros(5, np.int32)
    count_items[5](2**62, counts, backend=backend)
    assert counts.tolist() == [0, 0, 0, 1, 2]
    with pytest.raises(vyre.TrapError, match="overflows 64 bits"):
        count_items[5](-(2**63), counts, backend=backend)

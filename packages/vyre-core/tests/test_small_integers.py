"""8- and 16-bit integers compute as NumPy's do, in kernels, device arrays, plans and ops."""

import operator
from itertools import product

import numpy as np
import pytest

import vyre
from vyre import In, InOut, Out, i8, i16, ops, u8, u16, u32
from vyre.plans import Array, empty, plan
from vyre_spec import ArgumentError
from vyre_spec.ops import load_installed_ops

DTYPES = [np.uint8, np.int8, np.uint16, np.int16]


def draw_values(dtype, count=1003, seed=0):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(seed).integers(limits.min, limits.max, count, dtype, True)
    values[:4] = limits.min, limits.max, 0, 1
    return values


def assert_same_array(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


def compute_mixed(x, y):
    return ~x + y * 3, x // y - x % y, (x << 9) ^ (x >> y), x * 0.5, x < y


def compute_functions(x):
    return np.sqrt(x), np.abs(x), np.clip(x, 3, 100), np.rint(x), x + np.int8(3)


@pytest.mark.sample(5)
@pytest.mark.parametrize(("left", "right"), list(product(DTYPES, repeat=2)))
def test_elementwise_function_promotes_and_wraps_as_numpy(left, right):
    x, y = draw_values(left), draw_values(right, seed=1)
    with np.errstate(all="ignore"):
        expected = compute_mixed(x, y)
    for pair in zip(vyre.elementwise(compute_mixed)(x, y), expected, strict=True):
        assert_same_array(*pair)


@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_functions_give_numpy_types(dtype):
    x = draw_values(dtype)
    with np.errstate(all="ignore"):
        expected = compute_functions(x)
    for pair in zip(vyre.elementwise(compute_functions)(x), expected, strict=True):
        assert_same_array(*pair)


def test_uint8_array_is_u8_unless_annotated_as_bytes(backend):
    table = np.uint8([200])

    @vyre.kernel
    def double(typed: In[u8], generic: In, raw: In[vyre.bytes], scalar: u8, out: Out[u32]):
        i = vyre.invocation_id()
        for k, value in enumerate((typed[i], generic[i], table[i], scalar, raw[i])):
            out[k] = value + value

    double[1](table, table, table, 200, out := np.zeros(5, np.uint32), backend=backend)
    assert out.tolist() == [144, 144, 144, 144, 400]


def test_scalars_keep_their_types_and_signs(backend):
    @vyre.kernel
    def store_scalars(a: i8, b: u8, c: i16, d: u16, out: Out[vyre.i32]):
        vyre.store_run(out, 0, (a - 1, b + 1, c - 1, d + 1))

    out = np.zeros(4, np.int32)
    store_scalars[1](-128, 255, np.int16(-5), np.uint16(65535), out, backend=backend)
    assert out.tolist() == [127, 0, -6, 0]
    with pytest.raises(ArgumentError, match="128 does not fit i8"):
        store_scalars[1](128, 0, 0, 0, out, backend=backend)


def test_cast_wraps_integers_and_saturates_floats():
    convert = vyre.elementwise(lambda x: (u8(x), i8(x), u16(x), i16(x)))
    wrapped = convert(np.int32([-1, 65_536 + 200]))
    assert np.array(wrapped).T.tolist() == [[255, -1, 65535, -1], [200, -56, 200, 200]]
    saturated = convert(np.float32([-1e9, 1e9, np.nan]))
    assert np.array(saturated).T.tolist() == [
        [0, -128, 0, -32768],
        [255, 127, 65535, 32767],
        [0] * 4,
    ]


def test_integer_that_does_not_fit_raises():
    @vyre.kernel
    def store_value(value: int, out: Out[i8]):
        out[0] = value

    with pytest.raises(vyre.TrapError, match="integer -129 does not fit i8"):
        store_value[1](-129, np.zeros(1, np.int8))
    for function in (lambda x: x + 256, lambda x: x**256, lambda x: x >> 256):
        with pytest.raises(vyre.KernelError, match="256 does not fit u8"):
            vyre.elementwise(function)(np.uint8([1]))


@pytest.mark.parametrize("length", [1, 2, 4, 32])
@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_vector_accesses_stay_within_a_borrowed_array(dtype, length):
    @vyre.kernel(bounds="zero")
    def halve_runs(length: vyre.Const[int], data: InOut):
        i = vyre.invocation_id()
        vyre.store_run(data, i, [x >> 1 for x in vyre.load_run(data, i, length)])

    memory = draw_values(dtype, 80)
    expected = memory.copy()
    expected[1:70] >>= 1
    halve_runs[80](length, memory[1:70], backend="cpu")
    assert_same_array(memory, expected)


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_device_array_operators_match_numpy(default_device, dtype):
    expected = draw_values(dtype)
    other = draw_values(np.int8, seed=1) if dtype is np.int16 else dtype(7)
    array = vyre.to_device(expected)
    for update in (operator.imul, operator.ifloordiv, operator.ixor):
        with np.errstate(all="ignore"):
            assert_same_array(update(array, other), update(expected, other))
    assert_same_array(array < 70_000, expected < 70_000)
    assert_same_array(vyre.full(3, 100, dtype=dtype), np.full(3, 100, dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_dlpack_shares_memory_in_both_directions(dtype):
    host = draw_values(dtype)
    array = vyre.from_dlpack(host, device="cpu")
    array += 1
    assert_same_array(host, draw_values(dtype) + 1)
    assert_same_array(np.from_dlpack(array), host)


def test_plan_binds_uint8_as_u8_or_as_bytes(backend):
    @vyre.kernel
    def add_doubled(generic: In, raw: In[vyre.bytes], out: Out[u8]):
        i = vyre.invocation_id()
        out[i] = generic[i] * 2 // 16 + raw[i] * 2 // 16

    @plan
    def run_kernel(a: Array) -> Array:
        add_doubled[a.length](a, a, out := empty(vyre.bytes, a.length))
        return out

    assert run_kernel(np.uint8([200]), backend=backend).tolist() == [144 // 16 + 400 // 16]


def test_only_programs_with_small_integers_are_version_2():
    records = {op.id: op for op in load_installed_ops()}
    for op_id, dtype, version in [
        ("sort.sort", np.uint8, 1),
        ("reduce.sum", np.uint8, 1),
        ("reduce.sum", np.int8, 2),
        ("primitive.math.abs", np.uint8, 2),
    ]:
        assert records[op_id].plan(np.ones(3, dtype))[0].vyre == version


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_empty_segment_gives_initial(dtype):
    for reduce, expected in (ops.reduce.min, [5, -3]), (ops.reduce.max, [5, 9]):
        assert_same_array(reduce(dtype([9, -3]), [0, 0, 2], initial=5), dtype(expected))
    assert ops.reduce.max(dtype([-9]), [0, 0, 1], initial=-5).tolist() == [-5, -5]


def test_device_indices_may_be_small_integers():
    values = vyre.to_device(np.arange(40_000, dtype=np.float32))
    indices = np.uint16([[39_999, 0], [7, 32_768]])
    assert_same_array(
        ops.data_movement.gather(values, vyre.to_device(indices)), np.float32(indices)
    )
    with pytest.raises(vyre.TrapError):
        ops.data_movement.gather(values, vyre.to_device(np.int8([-1]))).numpy()


def test_combiner_wraps_in_int16_but_computes_uint8_as_u32():
    values = np.int16([30_000, 30_000])
    assert_same_array(ops.scan.scan(values, lambda x, y: x + y, 0), values.cumsum(dtype=np.int16))
    assert ops.reduce.fold(np.uint8([200, 200]), lambda x, y: min(x + y, 255), 0) == 255

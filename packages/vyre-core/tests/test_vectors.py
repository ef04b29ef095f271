"""Vectors and matrices: a kernel must give the bits that the same function gives on the host."""

import pickle
from fractions import Fraction
from typing import NamedTuple

import cloudpickle
import numpy as np
import pytest

import vyre
from vyre import (
    In,
    InOut,
    Matrix,
    Out,
    Vector,
    f16,
    f32,
    f64,
    i32,
    mat22,
    mat33,
    mat44,
    u32,
    vec2,
    vec3,
    vec4,
)
from vyre.frontend.kernel import Kernel
from vyre_spec import ArgumentError
from vyre_spec.program import iter_nodes

ivec3 = Vector[3, i32]
GRAVITY = vec3(0, 0, -9.81)
CORNERS = (vec2(0, 0), vec2(1, 0), vec2(1, 1))


def assert_same_bits(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes(), (actual, expected)


def generate_operands(type_, count, seed):
    values = np.random.default_rng(seed).uniform(1, 9, (count, *type_.shape))
    values[::2] *= -1
    dtype = np.dtype(type_.dtype.type.dtype)
    return (abs(values) if dtype.kind == "u" else values).astype(dtype)


def compare_with_host(function, left_type, right_type, backend, count=9):
    """Check that the lambda `function` gives the same components in a kernel as on the host."""
    left = generate_operands(left_type, count, 1)
    right = generate_operands(right_type, count, 2)
    results = [function(left_type(a), right_type(b)) for a, b in zip(left, right, strict=True)]
    expected = np.array(results)
    result_type = type(results[0])

    @vyre.kernel
    def apply(a: In[left_type], b: In[right_type], out: Out[result_type]):
        i = vyre.invocation_id()
        result = function(a[i], b[i])
        assert isinstance(result, result_type)
        out[i] = result

    out = np.zeros_like(expected)
    apply[count](left, right, out, backend=backend)
    assert_same_bits(out, expected)


VECTOR_FUNCTIONS = [
    lambda a, b: -a + 2 * b - a * b / 3 + 1 / b,
    lambda a, b: abs(a) // b + a % b + (+a),
    lambda a, b: vyre.cross(a, b) * vyre.dot(a, b) + a @ b,
    lambda a, b: vyre.normalize(a) * vyre.length(b),
    lambda a, b: np.minimum(a, b) + np.floor(a) * a.x,
    lambda a, b: vec4(a[1:], b.z, 0.1) + (1, 2, 3, 4.5),  # noqa: RUF005
    lambda a, b: ivec3(a * 1000) + GRAVITY,
    lambda a, b: sum(a) + max(b) * len(a),
]
MATRIX_FUNCTIONS = [
    lambda a, b: a @ b.T - vyre.transpose(a) * b,
    lambda a, b: vyre.inverse(a) * vyre.determinant(b),
    lambda a, b: a @ b[0] + b[:, 1] @ a * a[1, 0],
]


@pytest.mark.sample(3)
@pytest.mark.parametrize("type_", [f32, f64, f16, i32, vyre.i16])
@pytest.mark.parametrize("function", VECTOR_FUNCTIONS)
def test_vector_function_equals_host(function, type_):
    with np.errstate(all="ignore"):
        compare_with_host(function, Vector[3, type_], Vector[3, type_], "cpu")


@pytest.mark.sample(2)
@pytest.mark.parametrize("type_", [mat22, mat33, mat44, Matrix[3, 3, f64], Matrix[2, 2, i32]])
@pytest.mark.parametrize("function", MATRIX_FUNCTIONS)
def test_matrix_function_equals_host(function, type_):
    with np.errstate(all="ignore"):
        compare_with_host(function, type_, type_, "cpu")


def test_algebra_equals_host_on_every_backend(backend):
    function = lambda m, v: vyre.normalize(vyre.cross(vyre.inverse(m) @ v, v))  # noqa: E731
    compare_with_host(function, mat33, vec3, backend)


def test_rectangular_product_promotes_types():
    compare_with_host(lambda a, b: a @ b, Matrix[2, 3, f32], Matrix[3, 4, f64], "cpu")
    compare_with_host(lambda a, b: (a << 2 | ~b) ^ a >> 1 & b**2, ivec3, ivec3, "cpu")


@pytest.mark.filterwarnings("ignore:overflow encountered")
def test_small_integer_components_wrap(backend):
    pixel = Vector[3, vyre.u8]
    compare_with_host(
        lambda a, b: ~a * b + vyre.cross(a, b) + vyre.dot(a, b), pixel, pixel, backend
    )


def test_operations_round_in_the_documented_order():
    a, b = generate_operands(vec3, 2, 3)
    assert_same_bits(vyre.dot(a, b), a[0] * b[0] + a[1] * b[1] + a[2] * b[2])
    assert vyre.dot(vec3(1e8, 1, -1e8), vec3(1)) == 0
    assert_same_bits(vyre.cross(a, b), np.cross(a, b))
    assert_same_bits(vyre.normalize(a), a / np.sqrt(a[0] * a[0] + a[1] * a[1] + a[2] * a[2]))
    (m,) = generate_operands(mat33, 1, 4)
    (a, b, c), (d, e, f), (g, h, i) = m
    determinant = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)
    assert_same_bits(vyre.determinant(m), determinant)
    assert_same_bits(vyre.inverse(m)[0, 1], -(b * i - c * h) / determinant)


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_determinant_and_inverse_of_integers_are_exact(size):
    m = np.random.default_rng(size).integers(-9, 10, (size, size))
    determinant = round(np.linalg.det(m))
    assert vyre.determinant(m) == determinant != 0
    adjugate = np.rint(np.linalg.inv(m) * determinant).astype(int)
    expected = [float(Fraction(int(item), determinant)) for item in adjugate.flat]
    assert np.ravel(vyre.inverse(m)).tolist() == expected


def test_constructors_on_the_host():
    assert vec3() == (0, 0, 0)
    assert vec3(2) == vec3([2, 2, 2]) == vec3(vec2(2), 2)
    assert mat22(1, 2, 3, 4) == mat22((1, 2), vec2(3, 4)) == mat22(np.arange(1, 5).reshape(2, 2))
    assert mat22.identity() == ((1, 0), (0, 1))
    assert ivec3(2.9, -1e20, np.nan) == (2, -(1 << 31), 0)
    assert Vector[2, u32](-1, 1 << 32) == (0xFFFFFFFF, 0)
    assert Vector[3, float] is vec3
    assert repr(np.float32(2) * vec2(1, 0.25)) == "vec2(2.0, 0.5)"
    assert repr(Matrix[1, 2, i32](7)) == "Matrix[1, 2, i32]((7, 7))"
    rows = np.zeros((2, 3), np.float32)
    rows[1] += GRAVITY
    rows -= vec3(1)
    assert_same_bits(rows, np.float32([[0, 0, 0], [0, 0, -9.81]]) - 1)


@pytest.mark.parametrize("module", [pickle, cloudpickle])
def test_types_and_values_pickle(module):
    for value in (GRAVITY, Matrix[2, 3, i32](1, 2, 3, 4, 5, 6)):
        copy = pickle.loads(module.dumps(value))
        assert (type(copy), copy) == (type(value), value)


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: Vector[0, f32], "cannot have the shape"),
        (lambda: Vector[3], "cannot take the parameters"),
        (lambda: Matrix[3, f32], "cannot take the parameters"),
        (lambda: Vector[3, bool], "a component cannot be bool"),
        (lambda: Vector(1, 2), "no shape and no type"),
        (lambda: vec3(1, 2), "vec3 cannot be made from"),
        (lambda: Matrix[2, 3, f32](np.ones((3, 2))), "cannot be made from"),
        (lambda: vec2("a", "b"), "expected a real number, not str"),
        (lambda: vec3() + vec2(), "do not match componentwise"),
        (lambda: mat33() * vec3(), "use @"),
        (lambda: mat33() @ vec2(), "no matrix product"),
        (lambda: vyre.cross(vec2(), vec2()), "two vectors of 3"),
        (lambda: vyre.inverse(Matrix[5, 5, f32]()), "at most 4 rows"),
        (lambda: type("Point", (vec3,), {}), "cannot be a subclass"),
    ],
)
def test_invalid_operands_raise_on_the_host(create, message):
    with pytest.raises(ArgumentError, match=message):
        create()


@vyre.function
def clamp_length(v: vec3, limit: f32) -> vec3:
    if vyre.length(v) > limit:
        return vyre.normalize(v) * limit
    return v


def test_vectors_are_carried_by_loops_branches_and_helpers(backend):
    def integrate(start, rotation, step_count):
        v = start
        history = mat33()
        for step in range(step_count):
            v = rotation @ v + GRAVITY if step % 3 else -v
            history += mat33(v, v * 2, start)
        return v + history[1]

    integrate_in_kernel = vyre.function(integrate)

    @vyre.kernel
    def run(x: InOut[vec3], rotation: mat33):
        i = vyre.invocation_id()
        x[i] = clamp_length(integrate_in_kernel(x[i], rotation, i), 100)

    x = generate_operands(vec3, 6, 5)
    rotation = mat33(generate_operands(mat33, 1, 6)[0] / 9)
    expected = [
        clamp_length.__wrapped__(integrate(vec3(v), rotation, i), 100) for i, v in enumerate(x)
    ]
    run[len(x)](x, rotation, backend=backend)
    assert_same_bits(x, expected)


def test_python_number_joins_a_vector_variable():
    @vyre.kernel
    def accumulate(x: In[vec3], out: Out[vec3]):
        total = 0.5
        for v in x:
            for k in range(2):
                if v.x > k:
                    total += v
        out[0] = total
        out[1] = sum(x) + sum(v * 2 for v in x[:0])
        out[2] = x[0] if x[0].x > 5 else len(x)

    accumulate[1](np.float32([[1, 2, 3], [4, 5, 6]]), out := np.zeros((3, 3), np.float32))
    assert out.tolist() == [[9.5, 12.5, 15.5], [5, 7, 9], [2, 2, 2]]


@pytest.mark.parametrize("create", [list, np.float32])
def test_captured_rows_are_read_at_each_launch(create):
    row = create([1, 2])

    @vyre.kernel
    def store(out: Out[mat22]):
        m = mat22()
        m[1] = row
        out[0] = m
        out[1] = row, row
        out[2] = mat22(row, vec2(1) * row)

    for row[0] in (1, 7):
        store[1](out := np.zeros((3, 2, 2), np.float32))
        assert out[:, 1].tolist() == [[row[0], 2]] * 3


def test_assigning_a_component_changes_only_its_variable_or_element(backend):
    @vyre.kernel
    def assign(x: InOut[vec3], matrices: Out[mat22]):
        i = vyre.invocation_id()
        v = original = x[i]
        m = mat22.identity()
        for k in range(i + 1):
            v[k] += 10
            m[k % 2][1] += v.x
        v.z, v[-3] = v.x, v.z
        m[0] = m[0] * 2
        m[1, 0] = original[i]
        x[i] = v
        x[i].y *= 2
        x[i][0] += CORNERS[i].x
        matrices[i] = m
        matrices[i][1].y += 0.5

    x = np.float32([[1, 2, 3], [4, 5, 6]])
    matrices = np.zeros((2, 2, 2), np.float32)
    assign[2](x, matrices, backend=backend)
    assert x.tolist() == [[3, 4, 11], [7, 30, 14]]
    assert matrices.tolist() == [[[2, 22], [1, 1.5]], [[2, 28], [5, 15.5]]]


def test_shared_and_private_arrays_hold_vectors(backend):
    @vyre.kernel(workgroup_size=4)
    def reverse(x: InOut[vec2, 2]):
        i = vyre.local_id()
        tile = vyre.shared(vec2, 4)
        stack = vyre.private(vec2, 3)
        stack[i % 3] = x[0, i]
        tile[i] = sum(stack, vec2())
        vyre.barrier()
        x[0, i] = tile[3 - i] + vyre.workgroup_reduce("add", tile[i])

    x = np.arange(8, dtype=np.float32).reshape(1, 4, 2)
    expected = x[:, ::-1] + x.sum(axis=1)
    reverse[4](x, backend=backend)
    assert_same_bits(x, expected)


def test_integer_atomics_apply_to_each_component(backend):
    @vyre.kernel
    def scatter(x: In[ivec3], sums: InOut[ivec3], maxima: InOut[i32, 2]):
        i = vyre.invocation_id()
        vyre.atomic_add(sums, i % 2, x[i])
        vyre.atomic_max(maxima, 0, x[i])

    x = generate_operands(ivec3, 100, 7)
    sums, maxima = np.zeros((2, 3), np.int32), np.zeros((1, 3), np.int32)
    scatter[len(x)](x, sums, maxima, backend=backend)
    assert sums.tolist() == [x[::2].sum(axis=0).tolist(), x[1::2].sum(axis=0).tolist()]
    assert maxima[0].tolist() == x.max(axis=0).tolist()


def test_vector_kernel_has_the_operations_of_the_scalar_kernel():
    @vyre.kernel
    def with_vectors(x: In[vec2], out: Out[f32]):
        i = vyre.invocation_id()
        out[i] = vyre.length(x[i] * 2)

    @vyre.kernel
    def with_scalars(x: In[f32], out: Out[f32]):
        i = vyre.invocation_id()
        a, b = x[2 * i] * 2, x[2 * i + 1] * 2
        out[i] = vyre.sqrt(a * a + b * b)

    def list_operations(kernel, shape):
        kernel[3](np.ones(shape, np.float32), np.ones(3, np.float32))
        program = vyre.optimize(kernel._latest[0].program)
        kinds = [getattr(node, "op", node.kind) for node in iter_nodes(program.entry)]
        return sorted(kind for kind in kinds if kind not in ("let", "var", "lit"))

    assert list_operations(with_vectors, (3, 2)) == list_operations(with_scalars, 6)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, v: v.w, "vec3 has no attribute 'w'"),
        (lambda x, v: v[3], "out of range"),
        (lambda x, v: v[0, 0], "2 indices are too many"),
        (lambda x, v: 1 if v else 0, "neither true nor false"),
        (lambda x, v: v < v, "expected a number, not vec3"),
        (lambda x, v: v if v.x else (1, 2, 3), "vec3 on one path and tuple on another"),
        (lambda x, v: (1, 2, 3) if v.x else v, "tuple on one path and vec3 on another"),
        (lambda x, v: v if v.x else v.x, "vec3 on one path and f32 on another"),
        (lambda x, v: ivec3(v) if v.x else 0.5, "on one path and float on another"),
        (lambda x, v: x * 2, "cannot compute on all of x"),
        (lambda x, v: v + vec2(), "do not match componentwise"),
        (lambda x, v: np.isnan(v), "a component cannot be bool"),
        (lambda x, v: vyre.dot(v), "missing 1 required"),
        (lambda x, v: vyre.length(x), "no small, constant shape"),
        (lambda x, v: clamp_length(v.x, 1), "argument v must be vec3, not f32"),
        (lambda x, v: vyre.atomic_exchange(x, 0, v), "needs one element"),
    ],
)
def test_invalid_operands_raise_in_a_kernel(function, message):
    @vyre.kernel
    def apply(x: InOut[vec3]):
        function(x, x[0])

    with pytest.raises(vyre.KernelError, match=message):
        apply[1](np.ones((1, 3), np.float32))


def test_captured_vector_cannot_be_assigned():
    @vyre.kernel
    def assign(x: Out[vec3]):
        GRAVITY.x = 1

    with pytest.raises(vyre.KernelError, match="not a variable of this function"):
        assign[1](np.ones((1, 3), np.float32))


def test_indices_of_vectors_and_their_arrays_are_checked():
    @vyre.kernel
    def select(x: In[vec3], row: int, component: int, out: Out[f32]):
        out[0] = x[row][component]

    x, out = np.ones((2, 3), np.float32), np.zeros(1, np.float32)
    with pytest.raises(vyre.TrapError, match="index 2 is out of range for axis 0 of x"):
        select[1](x, 2, 0, out)
    with pytest.raises(vyre.TrapError, match="index 3 is out of range for a vector"):
        select[1](x, 1, 3, out)
    for shape in ((2, 4), (6,), (2, 3, 1)):
        with pytest.raises(ArgumentError, match=r"x has the shape .*, not \(n, 3\)"):
            select[1](np.ones(shape, np.float32), 0, 0, out)


def test_zero_bounds_do_not_wrap_into_an_array_of_vectors(backend):
    @vyre.kernel(bounds="zero")
    def gather(x: In[vec3], indices: In[u32, 2], out: Out[f32]):
        i = vyre.invocation_id()
        out[i] = x[indices[i, 0], indices[i, 1]]

    indices = np.uint32([[1, 2], [0, 3], [2, 0], [0x55555556, 0]])
    gather[4](np.ones((2, 3), np.float32), indices, out := np.ones(4, np.float32), backend=backend)
    assert out.tolist() == [1, 0, 0, 0]


def test_strided_and_empty_arrays_of_vectors(backend):
    @vyre.kernel
    def reverse(x: InOut[vec3]):
        x[vyre.invocation_id()] = x[vyre.invocation_id()][::-1] * len(x)

    base = np.arange(12, dtype=np.float32).reshape(2, 6)
    reverse[2](base[:, ::2], backend=backend)
    reverse[0](base[:0, :3], backend=backend)
    assert base.tolist() == [[8, 1, 4, 3, 0, 5], [20, 7, 16, 9, 12, 11]]


class Medium(NamedTuple):
    drag: float
    wind: vec3


class Particles(NamedTuple):
    velocity: InOut[vec3]
    mass: In[f32]
    medium: Medium
    count: int

    def get_force(self, i):
        return (self.medium.wind - self.velocity[i]) * self.medium.drag


@vyre.kernel
def accelerate(particles: Particles, rotation: mat33):
    i = vyre.invocation_id()
    if i < particles.count:
        particles.velocity[i] += rotation @ particles.get_force(i) / particles.mass[i]


def test_named_tuple_parameter_equals_host(backend):
    velocity = generate_operands(vec3, 5, 8)
    particles = Particles(velocity, np.float32([1, 2, 3, 4, 5]), Medium(0.1, GRAVITY), 4)
    rotation = mat33(generate_operands(mat33, 1, 9)[0])
    expected = velocity.copy()
    for i in range(4):
        expected[i] += rotation @ particles.get_force(i) / particles.mass[i]
    accelerate[5](particles, np.array(rotation), backend=backend)
    assert_same_bits(velocity, expected)
    assert "particles.medium.wind[2]" in [buffer.name for buffer in accelerate.program.buffers]


def test_structured_arguments_use_the_launch_cache(default_device, monkeypatch):
    velocity = vyre.zeros((2, 3), dtype=f32)
    mass = vyre.full(2, 1, dtype=f32)
    accelerate[2](Particles(velocity, mass, Medium(1.0, vec3(1)), 2), mat33.identity())
    monkeypatch.setattr(Kernel, "_launch_checked", None)
    accelerate[2](Particles(velocity, mass, Medium(0.5, (3, 5, 7)), 1), np.eye(3) * 2)
    assert velocity.numpy().tolist() == [[3, 5, 7], [1, 1, 1]]


def test_invalid_structured_arguments_raise_even_after_a_valid_launch():
    velocity = vyre.zeros((2, 3), dtype=f32)
    valid = Particles(velocity, vyre.full(2, 1, dtype=f32), Medium(1.0, vec3(1)), 2)
    accelerate[2](valid, mat33())
    for particles, rotation, message in [
        (tuple(valid), mat33(), "particles is tuple, not Particles"),
        (valid, mat22(), r"rotation is of shape \(2, 2\)"),
        (valid, 1.0, "rotation is float"),
        (valid._replace(medium=Medium(1.0, (1, 2))), mat33(), "particles.medium.wind is of shape"),
        (valid._replace(medium=Medium(1.0, (1, 2, "3"))), mat33(), r"wind\[2\] is str"),
        (valid._replace(velocity=velocity.reshape((3, 2))), mat33(), r"not \(n, 3\)"),
        (valid._replace(mass=velocity.reshape(6)), mat33(), "overlap"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            accelerate[2](particles, rotation)


def test_field_with_invalid_annotation_is_named():
    class Labelled(NamedTuple):
        label: str

    @vyre.kernel
    def ignore(item: Labelled): ...

    with pytest.raises(vyre.KernelError, match=r"parameter item: field label: .* not a scalar"):
        ignore[1](Labelled("a"))

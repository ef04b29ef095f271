"""The math functions in kernels: their names, their types, and when they raise."""

import math
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import vyre
from vyre import In, Out, f32, f64, i32
from vyre.backends.wgpu.backend import WgpuBackend
from vyre.compiler.wgsl.shader import compile_shader
from vyre.compiler.wgsl.target import PORTABLE
from vyre_conform import reference
from vyre_conform.strategies.math_operands import generate_math_operands
from vyre_conform.trial import build_elementwise_trial
from vyre_spec import F32, F64, OPERATORS
from vyre_spec.operators import MATH_OPERATORS

FUNCTIONS = [op for op in MATH_OPERATORS if hasattr(math, op) and op != "ldexp"]


def evaluate(function, *arrays):
    return vyre.elementwise(function)(*arrays, backend="reference")


def build_trial(op, type_, row_count=64):
    operands = generate_math_operands(op, type_, row_count, np.random.default_rng(0))
    return build_elementwise_trial(op, operands, lambda b, *x: {"out": b.apply(op, *x)})


@pytest.mark.parametrize("op", FUNCTIONS)
def test_vyre_math_and_numpy_names_apply_the_operator(op):
    x = np.float32([1.5, 1.25] if op == "acosh" else [0.5, 0.25])
    functions = [getattr(module, op) for module in (vyre, math, np) if hasattr(module, op)]
    is_unary = OPERATORS[op].arity == 1

    def apply_all(a):
        return tuple([f(a) if is_unary else f(a, a + 2) for f in functions])

    expected = [getattr(math, op)(*(a, a + 2)[: 2 - is_unary]) for a in x.tolist()]
    first, *others = evaluate(apply_all, x)
    assert first.dtype == np.float32
    np.testing.assert_allclose(first, expected, rtol=1.2e-7)
    for other in others:
        np.testing.assert_array_equal(other, first, strict=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x**2.2,
        lambda x, n: x**x,
        lambda x, n: 2**x,
        lambda x, n: x**n,
        lambda x, n: n**0.3,
        lambda x, n: 1.5 ** int(n),
        lambda x, n: float(x) ** 100_000.0 + pow(float(x), 0.1),
        lambda x, n: np.power(x, 3) + np.power(2.5, x),
        lambda x, n: np.power(n, 3),
        lambda x, n: np.arctan2(x, n),
        lambda x, n: np.hypot(int(n), 4),
        lambda x, n: np.exp(n),
        lambda x, n: np.hypot(np.uint8(n), 4),
        lambda x, n: np.arctan2(np.uint8(n), np.int8(n)),
        lambda x, n: np.log2(np.int16(n)),
        lambda x, n: np.ldexp(x, np.int8(n)),
        lambda x, n: math.ldexp(np.uint8(n), 40),
        lambda x, n: np.log(float(x) - 1),
        lambda x, n: np.ldexp(x, n),
        lambda x, n: np.frexp(x)[0],
        lambda x, n: np.frexp(x)[1],
        lambda x, n: math.log(int(n), 3),
        lambda x, n: math.erfc(float(x)),
        lambda x, n: math.ldexp(float(x), -(int(n) << 40)),
        lambda x, n: math.frexp(float(x))[0] + math.frexp(int(n))[1],
    ],
)
def test_types_and_values_match_cpython(function):
    x = np.float32([0.75, 0.3])
    n = np.int32([3, 7])
    with np.errstate(all="ignore"):
        results = list(map(function, x, n))
    # A Python float takes the type of the float array.
    expected = np.array(results, x.dtype if type(results[0]) is float else None)
    actual = evaluate(function, x, n)
    assert actual.dtype == expected.dtype
    tolerance = 4 * np.finfo(expected.dtype).eps if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(actual, expected, rtol=tolerance)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: math.log(x),
        lambda x: math.exp(x),
        lambda x: math.sin(x),
        lambda x: math.atanh(x),
        lambda x: math.acos(x),
        lambda x: math.pow(x, -1.5),
        lambda x: math.ldexp(x, 1020),
        lambda x: math.hypot(x, 1.7e308),
        lambda x: math.tanh(x),
    ],
)
def test_python_floats_raise_where_cpython_raises(function):
    @vyre.kernel
    def apply_to_element(values: In[f64], out: Out[f64]):
        out[0] = function(float(values[0]))

    @vyre.kernel
    def apply_to_argument(value: float, out: Out[f64]):
        out[0] = function(value)

    out = np.zeros(1)
    for x in (-2.0, 0.0, 0.5, 1.0, 1000.0, 1.7e308, math.inf, -math.inf, math.nan):
        for kernel, argument in (apply_to_element, np.array([x])), (apply_to_argument, x):
            try:
                expected = function(x)
            except (ValueError, OverflowError):
                with pytest.raises(vyre.TrapError, match="math domain or range error"):
                    kernel[1](argument, out, backend="reference")
            else:
                kernel[1](argument, out, backend="reference")
                np.testing.assert_allclose(out[0], expected, rtol=5e-16)


def test_vyre_frexp_and_ldexp_round_trip():
    @vyre.kernel
    def split_and_join(values: In[f32], exponents: Out[i32], out: Out[f32]):
        i = vyre.invocation_id()
        mantissa, exponents[i] = vyre.frexp(values[i])
        out[i] = vyre.ldexp(mantissa, exponents[i])

    values = np.float32([0, 1e-45, -3, 3e38, np.inf])
    exponents, out = np.zeros(5, np.int32), np.zeros(5, np.float32)
    split_and_join[5](values, exponents, out, backend="cpu")
    assert (exponents.tolist(), out.tolist()) == ([0, -148, 2, 128, 0], values.tolist())


def test_ldexp_rejects_float_exponent():
    with pytest.raises(vyre.KernelError, match="exponent of ldexp must be an integer"):
        evaluate(lambda x: math.ldexp(x, x), np.float32([1]))


@pytest.mark.sample(7)
@pytest.mark.parametrize("type_", [F32, F64])
@pytest.mark.parametrize("op", MATH_OPERATORS)
def test_emulated_function_fits_software_drivers(op, type_):
    target = replace(PORTABLE, max_operations=20_000)
    layout = compile_shader(build_trial(op, type_).program, target).layout
    assert layout.operation_count <= 20_000
    assert layout.dependency_depth <= 8_000


@pytest.mark.sample(30)
@pytest.mark.parametrize("type_", [F32, F64])
@pytest.mark.parametrize("op", MATH_OPERATORS)
def test_shared_fma_gives_the_same_bits(op, type_):
    backend = WgpuBackend(replace(PORTABLE, loop_cap=True, shares_fma=True))
    assert build_trial(op, type_, 1000).fault_on(backend) is None


def test_backend_without_math_receives_version_1_with_the_same_bits():
    versions = []

    def run_on_reference(program, inputs, **options):
        versions.append(program.vyre)
        return reference.run(program, inputs, **options)

    backend = SimpleNamespace(name="version 1", run=run_on_reference)
    function = vyre.elementwise(lambda x: vyre.pow(vyre.sin(x), x))
    x = np.float16([0.5, 1.5, 2.5])
    np.testing.assert_array_equal(function(x, backend=backend), function(x, backend="reference"))
    assert (
        build_trial("tan", F64).fault_on(SimpleNamespace(run=partial(vyre.run, backend=backend)))
        is None
    )
    assert versions == [1, 1]

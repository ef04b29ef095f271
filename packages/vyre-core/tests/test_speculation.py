"""Speculation on a target that fuses `fma` and flushes subnormals, as NVIDIA's driver does."""

import math
from fractions import Fraction

import numpy as np
import pytest

import vyre
from vyre.backends.wgpu.backend import WgpuBackend
from vyre.compiler.wgsl import templates
from vyre.compiler.wgsl.exponent_bounds import (
    ExponentBounds,
    compute_result_bounds,
    get_constant_bounds,
)
from vyre.compiler.wgsl.intrinsics import Intrinsic
from vyre.compiler.wgsl.shader import compile_shader
from vyre.compiler.wgsl.speculative_region import SpeculativeRegion
from vyre.compiler.wgsl.target import WgslTarget
from vyre_conform.strategies.math_operands import generate_math_operands
from vyre_conform.trial import build_elementwise_trial
from vyre_spec import F32
from vyre_spec.operators import MATH_OPERATORS

TARGET = WgslTarget(loop_cap=True, speculate=True, fused_fma=True, keeps_fma=True)
FLUSH = """(bits: u32) -> u32 {
    let magnitude = bits & 0x7fffffffu;
    let kept = select(bits, 0xffc12345u, magnitude > 0x7f800000u);
    return select(kept, bits & 0x80000000u, magnitude < 0x800000u);
}"""


@pytest.fixture
def backend(monkeypatch, isolated_caches):
    """Return a backend for `TARGET` whose `fma` also alters NaN payloads."""
    # f64 holds the product, and the sums of these tests do not round twice.
    operand = "f64(as_f32(flush({})))"
    fused = f"flush(bitcast<u32>(f32({operand} * {operand} + {operand})))"
    monkeypatch.setitem(templates.HELPERS, "flush", FLUSH)
    monkeypatch.setitem(templates.INTRINSICS, Intrinsic.F32_FMA, fused)
    return WgpuBackend(TARGET)


def evaluate_wave_packet(x):
    return math.exp(-x * x) * math.sin(3 * x) + math.log(1 + x * x) * math.cos(x)


@pytest.mark.sample(15)
@pytest.mark.parametrize("op", MATH_OPERATORS)
def test_inlined_definition_gives_the_same_bits(backend, op):
    operands = generate_math_operands(op, F32, 4000, np.random.default_rng(0))
    trial = build_elementwise_trial(op, operands, lambda b, *x: {"out": b.apply(op, *x)})
    assert trial.fault_on(backend) is None


def test_signs_selects_and_casts_give_the_same_bits_at_every_magnitude(backend):
    def compute(b, x, y, z):
        product = x * y
        selected = (x < z).select(-product, abs(z * 0.5)).cast(F32)
        residual = b.apply("fma", selected, y, 2.0**-70) - 2.0**-70
        return {"out": b.apply("fma", -residual, x, product) * selected}

    rng = np.random.default_rng(1)
    shape = 3, 50_000
    columns = np.ldexp(rng.uniform(-1, 1, shape), rng.integers(-80, 10, shape)).astype(np.float32)
    columns[:, ::7] = rng.integers(1 << 32, size=shape, dtype=np.uint32).view(np.float32)[:, ::7]
    assert build_elementwise_trial("", list(columns), compute).fault_on(backend) is None


def test_math_functions_rarely_need_the_slow_path(backend, monkeypatch):
    x = np.random.default_rng(0).standard_normal(100_000).astype(np.float32)
    function = vyre.elementwise(evaluate_wave_packet)
    expected = function(x, backend="reference")
    # The result becomes zero where a check fails, and the slow path never runs.
    has_failed = SpeculativeRegion.has_failed
    monkeypatch.setattr(
        SpeculativeRegion, "expose_bits", lambda region, value: has_failed(region).select(0, value)
    )
    monkeypatch.setattr(SpeculativeRegion, "has_failed", lambda region: region._builder.lit(False))
    actual = function(x, backend=backend)
    np.testing.assert_array_equal(actual[actual != 0], expected[actual != 0])
    assert 0 < np.count_nonzero(actual == 0) < 50


def test_horner_steps_need_no_checks():
    def count_checks(degree):
        def evaluate_polynomial(b, x):
            total = x
            for index in range(degree):
                total = b.apply("fma", total, x, 1 / (index + 3))
            return {"out": total}

        program = build_elementwise_trial("", [np.float32([1])], evaluate_polynomial).program
        return compile_shader(program, TARGET, vectorize=False).wgsl.count(" = min(")

    assert count_checks(20) == count_checks(3)


def round_to_f32(number):
    """Return the Fraction `number`, which is zero or normal, rounded to 24 bits."""
    ulp = Fraction(2) ** (math.frexp(number)[1] - 24)
    return round(number / ulp) * ulp


@pytest.mark.parametrize("op", ["add", "mul", "fma"])
def test_result_bounds_hold_under_cancellation(op):
    rng = np.random.default_rng(2)

    def get_loose_bounds(number):
        bounds = get_constant_bounds(int(np.float32(number).view(np.uint32)))
        if rng.random() < 0.5:
            return bounds
        exponent = bounds.min_exponent - int(rng.choice([0, 1, 30]))
        return ExponentBounds(exponent, exponent - 23)

    proven_count = 0
    for _ in range(3000):
        significands = rng.choice([0, 2**23, 2**23 + 1, 2**24 - 1, rng.integers(2**23, 2**24)], 2)
        x, y = (int(m) * Fraction(2) ** int(rng.integers(-75, -15)) for m in significands)
        term = x if op == "add" else x * y
        addend = -round_to_f32(term * (1 + Fraction(int(rng.integers(-2, 3)), 2**23)))
        addend *= int(rng.choice([0, 1, 1, 1, 2, 2**30]))
        operands = {"add": [x, addend], "mul": [x, y], "fma": [x, y, addend]}[op]
        if bounds := compute_result_bounds(op, list(map(get_loose_bounds, operands))):
            exact = term if op == "mul" else term + addend
            assert exact == 0 or abs(exact) >= Fraction(2) ** bounds.min_exponent
            assert round_to_f32(exact) % Fraction(2) ** bounds.ulp_exponent == 0
            proven_count += 1
    assert proven_count > 1000

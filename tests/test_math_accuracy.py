"""The math operators are within 1 ULP, have C99's special cases, and keep their bits."""

import hashlib
import json
import math
import sys
from pathlib import Path

import numpy as np
import pytest

from vyre_conform.reference.values import DTYPES, from_bits
from vyre_conform.strategies.math_operands import generate_math_operands
from vyre_conform.strategies.values import get_edge_rows
from vyre_spec import BF16, F16, F32, F64, I32, OPERATORS
from vyre_spec.operators import EXACT_MATH_OPERATORS, MATH_OPERATORS
from vyre_spec.types import FLOATS

sys.path.append(str(Path(__file__).parents[1] / "ci"))
import fit_coefficients
from math_accuracy import apply_operator, find_worst_result
from math_oracles import measure_error_with_mpmath, measure_errors
from math_sweep import sweep_f32

HASHES = json.loads((Path(__file__).parent / "math_hashes.json").read_text())
MAX_ULPS = {F16: 0.501, BF16: 0.501, F32: 0.95, F64: 0.95}
ROUNDED_OPS = [op for op in MATH_OPERATORS if op not in EXACT_MATH_OPERATORS]
INSTANCES = [
    pytest.param(
        op,
        type_,
        marks=[pytest.mark.long]
        * (type_.bits == 16 and op not in EXACT_MATH_OPERATORS and op != "atan2"),
    )
    for op in MATH_OPERATORS
    for type_ in FLOATS
]
NEAREST_TO_RIGHT_ANGLES = {
    F32: [16367173 * 2.0**72, 10741887 * 2.0**11, 16573937 * 2.0**-16, math.pi, math.pi / 2],
    F64: [6381956970095103 * 2.0**797, 6411027962775774 * 2.0**-47, 1e22, math.pi, math.pi / 2],
}
"""Argument reduction cancels the most bits of these."""


def create_pinned_operands(op, type_):
    """Return operands from integer arithmetic alone, which are the same on every platform."""
    columns = []
    for position, operand_type in enumerate(OPERATORS[op].get_operand_types(type_)):
        stream = hashlib.shake_128(bytes([position])).digest(8 << 13)
        words = np.frombuffer(stream, "<i8")
        if operand_type is I32:
            columns.append(np.tile(words % 601 - 300, 2).astype(np.int32))
            continue
        patterns = from_bits(type_, words.view(np.uint64) >> (64 - type_.bits))
        moderate = np.ldexp((words >> 11).astype(np.float64), words % 12 - 57)
        columns.append(np.concatenate([patterns, moderate.astype(DTYPES[type_])]))
    return columns


def compute_result_hash(op, type_):
    results = apply_operator(op, type_, create_pinned_operands(op, type_), "cpu")
    return hashlib.sha256(results.tobytes()).hexdigest()[:16]


@pytest.mark.parametrize(("op", "type_"), INSTANCES)
def test_results_match_pinned_hash(op, type_):
    assert compute_result_hash(op, type_) == HASHES[f"{op}({type_})"]


@pytest.mark.parametrize(("op", "type_"), INSTANCES)
def test_edge_values_and_samples_are_within_bounds(op, type_):
    edge_rows = get_edge_rows(OPERATORS[op].get_operand_types(type_))
    samples = generate_math_operands(op, type_, 10_000, np.random.default_rng(1))
    operands = list(map(np.concatenate, zip(edge_rows, samples, strict=True)))
    if op == "copysign" and type_.bits == 16:  # the cast to f32 makes a NaN positive
        operands[1] = np.where(operands[1] != operands[1], abs(operands[1]), operands[1])
    worst = find_worst_result(op, type_, operands, apply_operator(op, type_, operands, "cpu"))
    assert worst.error <= MAX_ULPS[type_], worst


@pytest.mark.parametrize("type_", [F32, F64])
@pytest.mark.parametrize("op", ROUNDED_OPS)
def test_hard_cases_and_long_double_oracle_agree_with_mpmath(op, type_):
    operands = generate_math_operands(op, type_, 100, np.random.default_rng(2))
    if op in ("sin", "cos", "tan"):
        operands[0][:5] = NEAREST_TO_RIGHT_ANGLES[type_]
    actual = apply_operator(op, type_, operands, "cpu")
    errors = measure_errors(op, type_, operands, actual)
    rows = np.flatnonzero(np.isfinite([*operands, actual]).all(axis=0) & (actual != 0))
    assert len(rows) > 50
    for row in rows:
        arguments = [column[row] for column in operands]
        error = measure_error_with_mpmath(op, type_, arguments, actual[row])
        assert error <= MAX_ULPS[type_], arguments
        assert error == pytest.approx(errors[row], abs=0.01), arguments


@pytest.mark.parametrize("type_", [F32, F64])
def test_representable_results_are_exact(type_):
    integers = np.arange(1, 11)
    for op, operands, expected in [
        ("exp2", [-integers], 0.5**integers),
        ("log2", [2**integers], integers),
        ("log10", [10**integers], integers),
        ("cbrt", [-(integers**3)], -integers),
        ("pow", [0 * integers - 3, integers], (-3) ** integers),
        ("pow", [integers**2, 0 * integers + 1.5], integers**3),
        ("hypot", [3 * integers, 4 * integers], 5 * integers),
    ]:
        columns = [column.astype(DTYPES[type_]) for column in operands]
        np.testing.assert_array_equal(apply_operator(op, type_, columns, "cpu"), expected, op)


@pytest.mark.sample(12)
@pytest.mark.parametrize("op", [op for op in ROUNDED_OPS if OPERATORS[op].arity == 1])
def test_sweep_on_device_agrees_with_mpmath(op):
    error, operands, actual = max(sweep_f32(op, 4099, "cpu")[0])
    assert 0.49 < error <= MAX_ULPS[F32]
    assert error == pytest.approx(measure_error_with_mpmath(op, F32, operands, actual), abs=1e-4)


@pytest.mark.long
def test_script_reproduces_coefficients():
    assert fit_coefficients.generate_module() == fit_coefficients.OUTPUT_PATH.read_text()

"""Compares the reference with an independent implementation in exact arithmetic."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from vyre_conform import reference
from vyre_conform.reference import floats, integers
from vyre_conform.reference.values import from_bits, to_bits
from vyre_conform.strategies.values import generate_random_values, get_edge_values
from vyre_conform.suites.operators import generate_operand_columns
from vyre_conform.trial import build_elementwise_trial
from vyre_spec import BF16, F16, F32, OPERATORS
from vyre_spec.operators import APPROXIMATED_OPERATORS, MATH_OPERATORS
from vyre_spec.types import FLOATS, FORMATS, INTEGERS, get_integer_range


def run_on_reference(compute, columns):
    return build_elementwise_trial("", columns, lambda *a: {"out": compute(*a)}).get_outcome(
        reference
    )["out"]


def sample_operands(types, count=3000):
    rng = np.random.default_rng(1)
    columns = generate_operand_columns(types, count, rng)
    rows = rng.permutation(len(columns[0]))[: 3 * count]
    return [column[rows] for column in columns]


def to_python_numbers(column):
    with np.errstate(invalid="ignore"):
        return column.tolist() if column.dtype.kind in "iu" else column.astype(np.float64).tolist()


def round_to_nearest_bits(exact, type_):
    """Return the bits of the `type_` value nearest to `abs(exact)`, found by binary search."""
    float_format = FORMATS[type_]

    def decode_bits(bits):
        exponent, fraction = divmod(bits, float_format.smallest_normal)
        scale = Fraction(2) ** (max(exponent, 1) - float_format.bias - float_format.fraction_bits)
        return (fraction + float_format.smallest_normal * (exponent > 0)) * scale

    low = 0
    high = float_format.infinity
    magnitude = abs(exact)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if decode_bits(middle) <= magnitude else (low, middle)
    excess = 2 * magnitude - decode_bits(low) - decode_bits(high)
    return high if excess > 0 or (excess == 0 and low % 2) else low


def assert_correctly_rounded(actual, exact_values, type_):
    sign = FORMATS[type_].sign
    checked_count = 0
    for bits, exact in zip(to_bits(actual).tolist(), exact_values, strict=True):
        if exact is not None:
            assert bits % sign == round_to_nearest_bits(exact, type_)
            assert exact == 0 or (bits >= sign) == (exact < 0)
            checked_count += 1
    assert checked_count > len(actual) // 3


def evaluate_exactly(operation, columns):
    for row in zip(*map(to_python_numbers, columns), strict=True):
        try:
            yield operation(*map(Fraction, row))
        except (ValueError, OverflowError, ZeroDivisionError):
            yield None


EXACT_OPERATIONS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "mod": lambda a, b: a - b * math.trunc(a / b),
    "fma": lambda a, b, c: a * b + c,
    # Truncated to 1,200 fraction bits, which cannot change the rounding. Exact roots stay exact.
    "sqrt": lambda a: Fraction(math.isqrt(int(a * 4**1200)), 2**1200),
}


@pytest.mark.parametrize("type_", FLOATS)
@pytest.mark.parametrize("op", EXACT_OPERATIONS)
def test_arithmetic_is_correctly_rounded(op, type_):
    columns = sample_operands([type_] * OPERATORS[op].arity, 250)
    if op == "fma":
        with np.errstate(all="ignore"):
            columns[2][::3] = -(columns[0] * columns[1])[::3]
    actual = run_on_reference(lambda b, *x: b.apply(op, *x), columns)
    assert_correctly_rounded(actual, evaluate_exactly(EXACT_OPERATIONS[op], columns), type_)


@pytest.mark.parametrize("type_", [F32, BF16])
def test_fma_avoids_double_rounding(type_):
    fraction_bits = FORMATS[type_].fraction_bits
    # The product is a tie, and the addend that breaks it is lost in f64.
    a = 1 + 3 * 2.0**-fraction_bits
    b = 1.5
    columns = [np.array(x).astype(type_.dtype) for x in ([a, a], [b, b], [2.0**-90, -(2.0**-90)])]
    actual = run_on_reference(lambda b, *x: b.apply("fma", *x), columns)
    assert actual[0] != actual[1]
    assert_correctly_rounded(actual, evaluate_exactly(EXACT_OPERATIONS["fma"], columns), type_)


@pytest.mark.parametrize("target", FLOATS)
@pytest.mark.parametrize("source", [*INTEGERS, *FLOATS])
def test_casts_to_floats_round_once(source, target):
    column = np.concatenate([get_edge_values(source), sample_operands([source], 100)[0]])
    if source in INTEGERS and source.bits == 64:
        ties = [(1 << 62) + (1 << (61 - FORMATS[target].fraction_bits)) + k for k in (-1, 0, 1)]
        column = np.concatenate([column, from_bits(source, ties)])
    actual = run_on_reference(lambda _, x: x.cast(target), [column])
    assert_correctly_rounded(actual, evaluate_exactly(lambda a: a, [column]), target)


@pytest.mark.parametrize("target", INTEGERS)
@pytest.mark.parametrize("source", FLOATS)
def test_casts_to_integers_truncate_and_saturate(source, target):
    column = np.concatenate([get_edge_values(source), *sample_operands([source])])
    values = get_integer_range(target)
    expected = [
        0 if x != x else int(min(max(x, values[0]), values[-1])) for x in to_python_numbers(column)
    ]
    assert run_on_reference(lambda _, x: x.cast(target), [column]).tolist() == expected


def divide_truncating(a, b):
    return b and math.trunc(Fraction(a, b))


@pytest.mark.parametrize("type_", INTEGERS)
def test_integer_operators_match_python(type_):
    width = type_.bits
    min_value = get_integer_range(type_).start
    operations = {
        "div": divide_truncating,
        "mod": lambda a, b: b and a - b * divide_truncating(a, b),
        "mul_hi": lambda a, b: (a * b) >> width,
        "shr": lambda a, n: a >> (n % width),
        "shl": lambda a, n: a << (n % width),
        "clz": lambda a: f"{a % 2**width:0{width}b}1".index("1"),
        "ctz": lambda a: f"1{a % 2**width:0{width}b}"[::-1].index("1"),
        "reverse_bits": lambda a: int(f"{a % 2**width:0{width}b}"[::-1], 2),
    }
    for op, operation in operations.items():
        columns = sample_operands(next(t for t in OPERATORS[op].signatures if t[0] is type_))
        expected = [
            (n - min_value) % 2**width + min_value
            for n in map(operation, *map(to_python_numbers, columns))
        ]
        assert (
            run_on_reference(lambda b, *x, op=op: b.apply(op, *x), columns).tolist() == expected
        ), op


@pytest.mark.parametrize(
    ("op", "operands", "expected_bits"),
    [
        ("min", (0x00000000, 0x80000000), 0x80000000),
        ("max", (0x80000000, 0x00000000), 0x00000000),
        ("max", (0x3F800000, 0xFF800001), 0x7FC00000),
        ("sub", (0x7F800000, 0x7F800000), 0x7FC00000),
        ("negate", (0x7F800001,), 0xFF800001),
        ("abs", (0xFF800001,), 0x7F800001),
        ("sign", (0x80000000,), 0x00000000),
        ("round", (0x40200000,), 0x40000000),
        ("ceil", (0xBF000000,), 0x80000000),
        ("sqrt", (0x80000000,), 0x80000000),
        ("fma", (0x80000000, 0x3F800000, 0x80000000), 0x80000000),
        ("sin", (0x80000000,), 0x80000000),
        ("cos", (0x7F800000,), 0x7FC00000),
        ("exp", (0xFF800000,), 0x00000000),
        ("exp", (0x00000000,), 0x3F800000),
        ("log", (0x80000000,), 0xFF800000),
        ("log", (0x3F800000,), 0x00000000),
        ("log", (0xBF800000,), 0x7FC00000),
    ],
)
def test_float_operators_on_special_values(op, operands, expected_bits):
    actual = run_on_reference(
        lambda b, *x: b.apply(op, *x), [from_bits(F32, bits) for bits in operands]
    )
    assert to_bits(actual).tolist() == [expected_bits]


@pytest.mark.parametrize("type_", [F32, F16, BF16])
@pytest.mark.parametrize("op", APPROXIMATED_OPERATORS)
def test_transcendentals_are_within_an_ulp_of_mpmath(op, type_):
    float_format = FORMATS[type_]
    # The f32 values nearest to a multiple of pi/2, where range reduction loses most.
    worst_cases = (
        from_bits(F32, [0x6F79BE45, 0x50A3E87F, 0x437CE5F1, 0x40490FDB]) if type_ is F32 else []
    )
    random_values = generate_random_values(type_, 3000, np.random.default_rng(2))
    column = np.concatenate(
        [get_edge_values(type_), random_values, np.array(worst_cases, random_values.dtype)]
    )
    actual = run_on_reference(lambda b, x: b.apply(op, x), [column])
    for x, result in zip(to_python_numbers(column), to_python_numbers(actual), strict=True):
        if not math.isfinite(x) or (op == "log" and x <= 0):
            continue
        with mpmath.workprec(300):
            exact = getattr(mpmath, op)(x)
            power = max(mpmath.frexp(exact)[1] - 1, 1 - float_format.bias)
            if math.isinf(result):
                assert exact >= 2 ** (float_format.bias + 1) * (
                    1 - 2.0 ** -(float_format.fraction_bits + 1)
                )
            else:
                assert abs(result - exact) <= mpmath.ldexp(
                    0.9 if type_ is F32 else 0.6, power - float_format.fraction_bits
                ), x


def test_reference_implements_every_operator():
    for operator in OPERATORS.values():
        for type_ in operator.types:
            operations = floats.OPERATIONS if type_ in FLOATS else integers.OPERATIONS
            assert operator.name in {*operations, *MATH_OPERATORS, "select"}

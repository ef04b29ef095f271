"""Checks rewrites of casts and of float expressions, most of which change the rounding."""

from collections.abc import Iterator
from itertools import batched, product

import numpy as np

from vyre_conform.reference.casts import cast
from vyre_conform.reference.values import from_bits
from vyre_conform.strategies.values import get_edge_patterns
from vyre_conform.suites.directed.family import (
    Family,
    create_expression_family,
    create_jobs,
    split_expressions,
    split_patterns,
)
from vyre_conform.suites.directed.peepholes import COMPARISONS, iter_comparison_patterns
from vyre_conform.suites.job import Job, Settings
from vyre_conform.suites.midpoints import list_midpoint_bits
from vyre_spec.types import (
    BF16,
    F16,
    F32,
    F64,
    FLOATS,
    FORMATS,
    I32,
    I64,
    INTEGERS,
    NUMBERS,
    SCALARS,
    U32,
    U64,
    Type,
)

_FLOAT_IDENTITIES = split_expressions("""
    a + b + c; a + (b + c); a * b * c; a * (b * c); a - b + b; a + a + a; a * 3.0 * 5.0
    a * 2.0 * 0.5; a + 1.0 - 1.0; a * 3.0 + a; (a + 1.0) * 3.0; c - a * b; a * b - c; c + a * b
    -(a * b) + c; -(a - b); -(a + b); -a + b; a - -b; -a * -b; -a * b; -a - b; -(-a); -(a * 2.0)
    a + -a; b - a - b; abs(a) * abs(a); abs(a * b); abs(-a); abs(a * a); -abs(a); abs(a) >= 0.0
    a * a >= 0.0; a + 1.0 > a; a + c < b + c; a * 2.0 < b * 2.0; a - b == 0.0; b if a == b else a
    a < inf; T(0) if a == 0.0 else a; min(a, a); max(a, -a); min(max(a, 0.0), 1.0)
    max(min(a, 1.0), 0.0); -min(-a, -b); min(a, b) <= a; min(a, b) + max(a, b); is_nan(a + b)
    is_nan(a * 0.0); is_inf(-a); is_finite(a - a); abs(a) == inf; not abs(a) < inf; a * T(b < c)
    a + (b if b < c else T(0)); floor(a + 0.5); -floor(-a); trunc(floor(a)); a - floor(a)
    round(a) - a; sign(a) * abs(a); a + 12582912.0 - 12582912.0
""")
_EXPENSIVE_FLOAT_IDENTITIES = split_expressions("""
    a * (1.0 / b); a / 10.0; a / 2.0 ** -128; sqrt(a) * sqrt(a); fma(a, b, 0.0); fma(a, 0.0, b)
    a / b / c; a / c + b / c; 1.0 / (1.0 / a); a / 4.0; a / -1.0; a / 0.0; 0.0 / a; a / 2.0 ** 127
    1.0 / sqrt(a); sqrt(a) >= 0.0; a % 1.0; a % 2.0; fma(a, b, -0.0); fma(a, 1.0, b); -fma(a, b, c)
    fma(a, b, -(a * b)); fma(T(0.1), T(10.0), a)
""")
"""Expressions that are slow to compile where floats are emulated. The quick run has the first 6."""
_FLOAT_BRANCH_PATTERNS = split_patterns("""
    # an equality with zero
    if a == 0.0: a
    if a == -0.0: a
    # the else branch of an inequality
    if a != 0.0: b
    else: a
    # an equality of variables
    if a == b: a; b
    # the else branch of an ordering
    if a < b: a <= b
    else: a >= b; a == a
    # a sign that a comparison implies
    if a >= 0.0: abs(a)
    if a <= 0.0: -abs(a)
    # two orderings that imply an equality
    if a <= b:
        if a >= b: a; b
    # neither of two orderings
    if a < b: c
    elif a > b: b
    else: a == b; a
    # an equality after a conversion
    if i32(a) == 1: a
    if not bool(a): a
""")
"""Facts that a condition implies for integers, but not for NaN, signed zeros or fractions."""
_FLOAT_LITERALS = "0.0", "-0.0", "1.0", "-1.0", "2.0", "inf", "nan"
_COMMON_CAST_CHAINS = {
    U32: """
        u32(bool(a)); u32(f32(a)); i32(f32(a)); f32(i32(a)); u64(i32(a)); i64(i32(a)); u64(f32(a))
        f64(f32(a)); u32(f16(a)); u32(bf16(a))
    """,
    I32: """
        i32(bool(a)); i32(f32(a)); u32(f32(a)); f32(u32(a)); u64(u32(a)); i64(u32(a)); u64(i64(a))
        f32(u64(a)); u32(f64(a)); i32(f16(a)); bf16(f32(a))
    """,
    U64: """
        u64(u32(a)); u64(i32(a)); i64(u32(a)); i64(i32(a)); u64(bool(a)); u64(f32(a)); f32(u32(a))
        f32(i64(a)); u64(f64(a)); f32(f64(a))
    """,
    I64: """
        i64(i32(a)); i64(u32(a)); u64(i32(a)); u64(u32(a)); bool(i32(a)); i64(f32(a)); f32(i32(a))
        i64(f64(a)); f32(f64(a))
    """,
    F32: """
        f32(i32(a)); f32(u32(a)); u32(i32(a)); i32(u32(a)); f32(bool(a)); bool(i32(a)); f32(i64(a))
        i32(i64(a)); u32(u64(a)); i64(i32(a)); f32(f64(a)); f32(f16(a)); f32(bf16(a)); f16(bf16(a))
        bf16(f16(a)); bool(f16(a))
    """,
    F16: "f16(bf16(a)); f16(i32(a))",
    BF16: "bf16(f16(a)); bf16(i32(a))",
    F64: """
        f64(f32(a)); f64(i32(a)); f64(i64(a)); i32(f32(a)); i32(i64(a)); bool(f32(a)); f64(f16(a))
        f64(bf16(a)); f16(f32(a)); bf16(f32(a))
    """,
}
"""By source type, the pairs of casts that a pass is most likely to merge."""
_MIXED_WIDTH_EXPRESSIONS = {
    U32: """
        u64(a + b); u64(a) + u64(b); u64(a * b); u64(a) * u64(b); u64(a) - u64(b); u64(a << 4)
        u64(a) << 4; u32(u64(a) * u64(b) >> 32); u32(u64(a) * u64(b) >> 31); u64(-a); u64(~a)
        u32(u64(a) + u64(b) >> 1); u64(a) << 32 | u64(b); u64(a) < 2 ** 32; u64(a) == 2 ** 32 + 1
        u32(u64(a) << b); u32(u64(a) >> b); u32(clz(u64(a))); u32(ctz(u64(a))); i64(a) < i64(b)
        i64(a) - i64(b) < 0; i64(i32(a)) * i64(b); i32(a) < i32(b); i32(a) >> 4; u32(i32(a) / 4)
        i32(a >> 4); i32(a) < 0; u32(min(i32(a), i32(b))); i32(a) >> b; (a >> 4) + u32(i32(a) >> 4)
        f32(a) < f32(b); f32(a) == f32(b); f32(a) + f32(b); f32(a + b); f32(a) == 16777216.0
        u32(f32(a >> 7)); u32(f32(a & 0xFFFFFF)); f32(a) * 0.0; -f32(a); bitcast(a, f32) == 0.0
        bitcast(a ^ 2 ** 31, f32); bitcast(bitcast(a, f32), u32); f32(bitcast(a, f32))
    """,
    I32: """
        i64(a + b); i64(a) + i64(b); i64(a + 1); i64(a * b); i64(a) * i64(b); i64(-a); -i64(a)
        i64(abs(a)); abs(i64(a)); i32(i64(a) * i64(b) >> 32); u64(a) >> 32; u64(a) < u64(b)
        i64(a) == 2 ** 32 - 1; i64(a) & 2 ** 32 - 1; i64(a) << 32 | i64(b); i64(u32(a)) + i64(a)
        u32(a) < u32(b); u32(a) >> 4; u32(a) / 4; f32(-a); f32(abs(a)); f32(a) < 0.5; f32(a) * -1.0
    """,
    U64: """
        u32(a) + u32(b); u32(a + b); u32(a * b); u32(a >> 4); u32(a >> 32); u32(a >> 36)
        u32(a) == 0; u32(a << u32(b)); u32(a >> u32(b)); u32(min(a, b)); u32(a) < u32(b)
        u32(popcount(a)); bool(a); bool(u32(a)); a & 2 ** 32 - 1; u64(u32(a)) == a; i32(a) < 0
        u32(a / 2 ** 20)
    """,
    F32: """
        f32(f64(a) * f64(b) + f64(c)); f32(f64(a) + f64(b) + f64(c)); f64(a * b); f64(a) * f64(b)
        f32(f64(a) * 0.1); f64(a) < 0.1; f64(a) == 0.1; f16(a + b); f16(a) + f16(b); f16(a * b)
        f16(a) < f16(b); bf16(a + b); bf16(a) * bf16(b); f16(-a); i32(floor(a)); i32(round(a))
        i32(ceil(a)); u32(a + 0.5); i32(-a); -i32(a); u32(abs(a)); i32(a) < 0; i32(a) == 0; bool(-a)
        i32(min(max(a, -5.0), 5.0)); bitcast(-a, u32); bitcast(a, u32) == 0
        bitcast(a + 0.0, i32) < 0
    """,
    F16: "f16(f32(a) * f32(b) + f32(c)); f32(a + b); f32(a) + f32(b); f32(a * b) + f32(c)",
    BF16: "bf16(f32(a) * f32(b) + f32(c)); f32(a + b); f32(a) + f32(b); f32(a * b) + f32(c)",
}


def generate_jobs(settings: Settings) -> Iterator[Job]:
    return create_jobs(_iter_families(), settings.for_type_matrix())


def _iter_families() -> Iterator[Family]:
    for type_ in SCALARS:
        operand_bits = [*get_edge_patterns(type_), *list_midpoint_bits(type_)]
        chains = [
            f"{last}({middle}(a))"
            for middle, last in product(SCALARS, repeat=2)
            if middle not in (type_, last)
        ]
        common_chains = split_expressions(_COMMON_CAST_CHAINS.get(type_, ""))
        if common_chains:
            yield create_expression_family("cast chains", common_chains, type_, operand_bits)
        yield create_expression_family(
            "all cast chains", chains, type_, operand_bits, batch_size=12, in_quick_run=False
        )
    for type_ in NUMBERS:
        yield create_expression_family("constant casts", _iter_constant_casts(type_), type_)
    for type_, text in _MIXED_WIDTH_EXPRESSIONS.items():
        yield create_expression_family("mixed types", split_expressions(text), type_)
    for type_ in FLOATS:
        yield from _iter_float_families(type_)


def _iter_constant_casts(source: Type) -> Iterator[str]:
    """Yield casts of `source` literals that saturate, wrap, or round differently via f32 or f64."""
    if source in FLOATS:
        for number, target in product(("nan", "-inf", "-1.5", "6e4", "inf"), INTEGERS):
            yield f"{target}(T({number}))"
    else:
        yield from (f"{target}(T(-3))" for target in NUMBERS)
    midpoint_bits = list_midpoint_bits(source)
    values = from_bits(source, midpoint_bits)
    for target, intermediate in product((F32, F16, BF16), (F64, F32)):
        with np.errstate(all="ignore"):
            differs = cast(cast(values, intermediate), target) != cast(values, target)
        for index in np.flatnonzero(differs)[:2]:
            yield f"{target}(lit_from_bits({midpoint_bits[index]:#x}, T))"


def _iter_float_families(type_: Type) -> Iterator[Family]:
    literal_operands = [
        *(f"{op}(a, {literal})" for op in ("add", "sub", "mul") for literal in _FLOAT_LITERALS),
        *(f"sub({literal}, a)" for literal in _FLOAT_LITERALS[:2]),
        *(f"{op}(a, {x})" for op in ("min", "max") for x in ("0.0", "-0.0", "inf", "-inf", "nan")),
        *(f"{op}(a, {x})" for op in COMPARISONS for x in ("-0.0", "inf", "nan")),
    ]
    for name, patterns in (
        ("float identities", _FLOAT_IDENTITIES),
        ("float literal operands", literal_operands),
        ("float comparisons", iter_comparison_patterns()),
    ):
        yield create_expression_family(
            name, patterns, type_, batch_size=128 if type_ is F32 else 12, in_quick_run=type_ is F32
        )
    yield Family(
        f"float conditions on {type_}",
        _FLOAT_BRANCH_PATTERNS,
        type=type_,
        workgroup_size=(64, 1, 1),
        workgroups=(8, 1, 1),  # enough rows for all pairs of special operands
        in_quick_run=type_ is F32,
    )
    for number, expressions in enumerate(batched(_EXPENSIVE_FLOAT_IDENTITIES, 6), 1):
        yield create_expression_family(
            f"division, square root and fma, part {number},",
            expressions,
            type_,
            in_quick_run=(type_, number) == (F32, 1),
        )
    yield create_expression_family("float constant folding", _iter_float_constants(type_), type_)


def _iter_float_constants(type_: Type) -> Iterator[str]:
    """Yield constant expressions on `type_` that host float arithmetic evaluates differently."""
    float_format = FORMATS[type_]
    epsilon = f"2.0 ** -{float_format.fraction_bits}"
    smallest = "lit_from_bits(1, T)"
    largest = f"lit_from_bits({float_format.infinity - 1:#x}, T)"
    yield from split_expressions(f"""
        T(0.0) + -0.0; T(-0.0) + -0.0; T(-0.0) - 0.0; T(0.0) * -1.0; T(inf) - inf; T(inf) * 0.0
        T(0.0) / 0.0; T(-1.0) / 0.0; T(1.0) / -0.0; T(-5.5) % 2.0; T(-4.0) % 2.0; T(1.0) % 0.0
        -T(0.0); -T(nan); abs(-T(nan)); sqrt(T(-1.0)); sqrt(T(-0.0)); min(T(0.0), -0.0)
        max(T(-0.0), 0.0); min(T(1.0), nan); max(T(nan), 1.0); T(nan) == nan; T(nan) != nan
        T(nan) >= 1.0; T(0.0) == -0.0; round(T(2.5)); round(T(-0.5)); ceil(T(-0.5)); sign(T(-0.0))
        bool(T(-0.0)); bool(T(nan)); {smallest} * 0.5; {smallest} * 1.5; {smallest} + {smallest}
        {largest} * 2.0 * 0.5; T(1.0) + {epsilon} / 2 + {epsilon} / 2; T(0.1) * 3.0 - 0.3
        fma(T(1.0 + {epsilon}), 1.0 - {epsilon}, -1.0); T(1.0 + {epsilon}) * (1.0 - {epsilon}) - 1.0
    """)

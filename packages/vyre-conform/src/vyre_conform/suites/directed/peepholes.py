"""Checks constant folding, algebraic simplification and division by literals on integers."""

from collections.abc import Iterator
from itertools import pairwise, product

from vyre_conform.suites.directed.family import (
    Family,
    create_expression_family,
    create_jobs,
    split_expressions,
)
from vyre_conform.suites.job import Job, Settings
from vyre_spec.types import I32, INTEGERS, SIGNED, U32, U64, VECTORS, Type, get_integer_range

COMPARISONS = "eq", "ne", "lt", "le", "gt", "ge"
_SHIFTS = "shl", "shr"
_DIVISIONS = "div", "mod"
_ARITHMETIC = "add", "sub", "mul", "min", "max", "bit_and", "bit_or", "bit_xor"
_UNARY = "negate", "bit_not", "abs", "sign", "popcount", "clz", "ctz", "reverse_bits"

_LITERAL_PAIRS = {
    "equal": (("8", "8"), ("3", "3")),
    "overflowing": (("MAX - 2", "MAX // 2 + 6"), ("(BITS - 12) % BITS", "17")),
    "mixed": (("12", "-7"), ("5", "9")),
    "mask": (("255", "256"), ("8", "BITS - 8")),
    "negative": (("-4", "3"), ("BITS - 1", "1")),
    "extreme": (("MIN", "-1"), ("BITS + 1", "BITS")),
}
"""The literals of an inner and an outer operator: as ordinary operands, and as shift counts."""

_IDENTITIES = split_expressions("""
    a + b < a; a + b >= b; a - b > a; a - b == 0; a + c < b + c; a - c <= b - c; a * c == b * c
    a + 5 < b + 5; a - 1 < b; a < b + 1; a <= b - 1; a * 2 == b * 2; a * 4 < b * 4; a * 3 == 9
    a << 1 == b << 1; a >> 1 == b >> 1; a ^ c < b ^ c; ~a < ~b; -a > 5; -a == a; a * a >= 0
    a - (b - c); a - (b + c); -(a - b); -a * -b; ~a + 1; ~(a - 1); -~a; ~(a + b); ~a - ~b; 5 - a - 7
    5 - (7 - a); (a + 3) * 5; (a + 3) - (b + 9); (a << 2) + a; (a << 3) - a; a * 6 + a * -2
    (a + b) >> 1; (a & b) + ((a ^ b) >> 1); (a | b) - (a & b); (a & 255) + (b & 0x180)
    (a << 8) + (b & 511); (a << 8) | (b & 511); (a << 4) ^ (b >> BITS - 5); (a | 1) + 1
    (a & -2) + 1; a & (a - 1); a & -a; a | (a + 1); a ^ (a - 1); a & ~b | c & b; (a ^ b) & c ^ b
    ~a & ~b; ~a ^ b; a & b | a & c; (a | b) & (a | c); a & b ^ a & c ^ b & c
    a & 0xFF00 | b & 0x0FF0; a << 7 | a >> BITS - 7; a << 7 | a >> BITS - 8; a << 7 | b >> BITS - 7
    (a << 7) + (a >> 7); a << u32(b) | a >> BITS - u32(b); a << u32(b) ^ a >> BITS - u32(b)
    a >> u32(b) << u32(b); a << u32(b) | c >> BITS - u32(b); (a << u32(b)) + (a >> -u32(b))
    a << u32(b) >> u32(b); a << u32(b) << u32(c); a >> u32(b) >> u32(c); a << (u32(b) & 15)
    a >> (u32(b) & 31); a << (u32(b) & 63); a >> u32(b) + 1; a << u32(b) % 33; a >> min(u32(b), 32)
    a * (T(1) << u32(b)); a & (T(1) << u32(b)) - 1; a >> u32(b) & 1; a & T(1) << u32(b) != 0
    T(-1) >> u32(b); a >> 8 & 255; a >> 28 & 255; a >> BITS - 4 & 255; (a & 0xFF00) >> 8
    (a & 0xFFFF) * (b & 0xFFFF); (a & 0xFFFFFF) * (b & 0x1FFFFFF); a << BITS - 8 >> BITS - 8
    a << 24 >> 16; a >> BITS - 1; -(a >> BITS - 1); (a ^ a >> BITS - 1) - (a >> BITS - 1)
    a >> 24 | a >> 8 & 0xFF00 | a << 24; -a if a < 0 else a; a if a < 0 else -a
    a - b if a > b else b - a; abs(a - b); abs(-a); abs(a) < 0; a - b if a > b else T(0)
    T(-1) if a + b < a else a + b; a if a == b else b; a if a != 0 else b; a if a < 5 else T(4)
    a if a < 5 else T(6); a if a > 5 else T(5); a + 1 if a < b else b + 1; min(max(a, 10), 5)
    max(min(a, 5), 10); min(max(a, b), c); min(a + 1, b + 1); -min(-a, -b); min(a, b) + max(a, b)
    max(a, b) - min(a, b); max(a, b) - b; min(a, b) < a; ~max(~a, b); T(1) if a < b else T(0)
    T(0) if a < b else T(1); T(-1) if a < b else T(0); -T(a < b); T(5) if a < b else T(4)
    T(4) if a < b else T(5); T(8) if a & 4 != 0 else T(0); a + T(b < c)
    (a if a < b else b) if a < c else c; (a if b < c else b) if b < c else c; a * T(b < c)
    a if not b < c else b; (a if b < c else c) + (b if b > c else a); T(a < b) - T(a > b)
    a >= 3 and a <= 9; a > 9 and a < 3; a < 3 or a > 9; a >= -3 and a < 9; a == 4 or a == 5
    a == 3 or a == 4; a != 1 and a != 3; a == 0 and b == 0; a == 0 or b == 0; a < 0 or b < 0
    a & 1 != 0 and a & 2 != 0; a & 1 != 0 or a & 2 != 0; a & 6 == 6; a & 6 == 7; a | 6 == 2
    clz(a) == BITS; clz(a) >> 5; ctz(a) == 0; BITS - 1 - clz(a); clz(a) ^ BITS - 1; popcount(a) == 1
    T(BITS) if a == 0 else ctz(a); T(0) if a == 0 else clz(a); T(-1) if a == 0 else ctz(a)
    popcount(a) & 1; a & (a - 1) == 0; popcount(a) + popcount(b); clz(a | 1); clz(a >> 1)
    bool(a & 2); bool(a) and bool(b); T(bool(a)); bool(a << 1); bool(a * 2); bool(a) == bool(b)
""")
_DIVISION_IDENTITIES = split_expressions("""
    a / b * b; a * b / b; a - a / b * b; a / b / c; a % b % b; a % b < b; (a + b) % b; (a + b) / b
    -a / b; a / -b; -a / -b; -a % b; T(0) / a; T(1) / a; T(-1) / a; T(7) % a; a % a; -a / a; -a / 4
    a / (T(1) << u32(b)); a % (T(1) << u32(b)); a / (T(4) << u32(b)); a / (b & 1); a % (b & 1)
    a / (T(4) if b < c else T(0)); a / b if b != 0 else a; a / b + a % c; a / b + b % a; a * 6 / 3
    a * 3 % 3; a * 12 % 6; (a + 7) / 8; (a + 6) / 7 * 7; a % 2 == 1; a % 2 != 0; a % 4 == -1
    a % 3 == 0; a % 6 == 0; a % 7 == 3; a % 10 == 9; a / 5 == 3; a / 5 < 3; a / -5 < 3; a % 12 % 8
    a / 65536 / 65536; a / 65537 / 65539; (a & 0xFFFF) / 7; (a >> 1) / 7
    (a & 0x1FFFFFF) / (b & 255); a / 10 * 10 + a % 10; mul_hi(a, 1); mul_hi(a, 16); mul_hi(a, -1)
    mul_hi(a, b) + a * b
""")
_BOOLEAN_IDENTITIES = split_expressions("""
    not (p and q); not (p or q); not p and not q; p and not p; p or not p; p and (p or q); p ^ q
    p or (not p and q); p == q; p != q; (not p) == q; p == True; p != True; p == False; p ^ True
    p & q | (a < b); q if p else False; True if p else q; False if p else q; q if p else True
    q if p else not q; p if p else q; u32(p) + u32(q); u32(p) - u32(q); u32(p) ^ 1; ~u32(p) != 0
    u32(p) == 2; u32(p) < u32(q); u32(not p); u32(p) << 31; -u32(p) & a; bool(u32(p) + u32(q) & 1)
    a if p and q else b; a if p or q else b; (a if p else b) if q else (b if p else c)
""")
_VECTOR_IDENTITIES = split_expressions("""
    (a + b).lane(1); (a << 33).lane(0); (a >> b.lane(1)).lane(0); a == b; a != b; not a == b
    (a if p else b).lane(1); a - a; a * a + b; min(a, b) ^ max(a, c); bool(a); bool(a & b); u32(a)
    T(a.lane(1)) + b; T(x) == a; T(u32(a)); vector(a.lane(1), a.lane(0))
    vector(x, 1) * vector(0, x); vector(a.lane(0), b.lane(1)); vector(x, 0, 1, a.lane(1)).lane(3)
    vector(x, 1) == vector(x, 2); vector(x, 1) != vector(x, 2); vec2u32(a) + vec2u32(b)
    vector(x, 7) + vector(0, 1); -a + ~b
""")

_DIVISORS = {
    32: (
        *(*range(1, 34), 37, 49, 60, 63, 64, 100, 107, 112, 127, 255, 256, 641, 1000, 3600),
        *(65_521, 65_535, 65_536, 65_537, 1_000_000, 6_700_417, 10**9 + 7, 2**30, 2**30 + 1),
        *(2**31 - 1, 2**31, 2**31 + 1, -1, -2, -3, -4, -5, -7, -8, -14, -(2**30), 3 << 30),
    ),
    64: (7, -10, 16, 2**32 + 1),
}
"""By width: powers of two, and magic numbers with and without a fix-up or a pre-shift."""
_MORE_DIVISORS = {
    32: (
        *range(34, 300),
        *(2**k + step for k in range(9, 31) for step in (-1, 0, 1)),
        *range(-40, 0),
    ),
    64: (
        *range(-16, 0),
        *range(1, 40),
        274_177,
        10**9 + 7,
        10**18,
        2**32 - 1,
        2**32,
        2**62,
        2**63 - 1,
        2**63,
    ),
}


def generate_jobs(settings: Settings) -> Iterator[Job]:
    return create_jobs(_iter_families(), settings.for_type_matrix())


def _iter_families() -> Iterator[Family]:
    yield create_expression_family("boolean identities", _BOOLEAN_IDENTITIES, U32)
    for type_ in INTEGERS:
        yield from _iter_identity_families(type_)
        yield from _iter_operator_pair_families(type_)
        width = max(type_.bits, 32)
        yield _create_division_family("literal divisors", _DIVISORS[width], type_, True)
        yield _create_division_family("more divisors", _MORE_DIVISORS[width], type_, False)
    for type_ in VECTORS:
        yield create_expression_family("identities", _VECTOR_IDENTITIES, type_)


def _list_boundary_bits(type_: Type) -> list[int]:
    """Return the bit patterns in `type_` of small numbers, and of those around powers of two."""
    powers = 1 << 4, 1 << 8, 1 << 16, 1 << 24, 1 << 31, 1 << 32, 1 << (type_.bits - 2)
    numbers = [*range(-20, 21), *(power + step for power in powers for step in range(-3, 7))]
    return [number % (1 << type_.bits) for number in numbers]


def _iter_identity_families(type_: Type) -> Iterator[Family]:
    operand_bits = _list_boundary_bits(type_)
    is_narrow = type_.bits <= 32
    yield create_expression_family(
        "identities", _IDENTITIES, type_, operand_bits, in_quick_run=type_ is not U64
    )
    yield create_expression_family(
        "division identities",
        _DIVISION_IDENTITIES,
        type_,
        operand_bits,
        batch_size=64 if is_narrow else 6,
        in_quick_run=is_narrow,
    )
    yield create_expression_family(
        "literal operands", _iter_literal_operands(type_), type_, operand_bits
    )
    yield create_expression_family(
        "comparisons", iter_comparison_patterns(), type_, in_quick_run=is_narrow
    )
    yield create_expression_family("constant folding", _iter_constant_expressions(type_), type_)


def iter_comparison_patterns() -> Iterator[str]:
    """Yield each comparison negated, as the condition of a select, and paired with another."""
    for op in COMPARISONS:
        yield from (f"not {op}(a, b)", f"{op}(a, a)", f"{op}(a - b, 0)", f"{op}(-a, -b)")
        yield from (f"a if {op}(a, b) else b", f"b if {op}(a, b) else a")
        yield from (f"-a if {op}(a, 0) else a", f"T(0) if {op}(a, 0) else a")
    for first, second in product(COMPARISONS, repeat=2):
        if first < second:
            yield from (f"{first}(a, b) and {second}(a, b)", f"{first}(a, b) or {second}(b, a)")
            yield f"{first}(a, b) or {second}(a, b)"


def _iter_literal_operands(type_: Type) -> Iterator[str]:
    """Yield each `type_` operator with a neutral, absorbing or extreme literal on either side."""
    literals = ["0", "1", "-1", "MAX // 2 + 1"] + ["MIN", "MAX"] * (type_ in SIGNED)
    for op, literal in product((*_ARITHMETIC, *COMPARISONS), literals):
        yield f"{op}(a, {literal})"
        if op == "sub" or op in COMPARISONS:
            yield f"{op}({literal}, a)"
    for op, count in product(_SHIFTS, (0, 1, 16, 31, 32, 33, 63, 64, 65, 256, -1)):
        yield f"{op}(a, {count % (1 << 32)})"
    factors = 2, 3, 5, 6, 7, 9, 10, 15, 17, 24, 31, 255, 65_537, 2**31, 2**32 + 1, -2, -3, -8, -9
    yield from (f"a * {factor}" for factor in factors)
    for immediate in (2**11, 2**15, 2**31, 2**32 - 1, 2**32, -(2**31), -(2**31) - 1):
        yield from (f"a + {immediate}", f"a & {immediate}", f"a < {immediate}")


def _iter_constant_expressions(type_: Type) -> Iterator[str]:
    """Yield constant expressions on `type_` whose intermediate results wrap or are negative."""
    operands = "T(MAX) + 2", "T(3) - 10", "T(MAX // 2 + 2) * 2", "~T(MAX // 2)", "T(1) << BITS - 1"
    for operand in operands:
        yield from (f"{op}({operand}, 3)" for op in (*_DIVISIONS, "shr", "min", "lt", "mul_hi"))
        yield from (f"{op}({operand}, -1)" for op in _DIVISIONS)
        yield from (f"{op}({operand})" for op in _UNARY)
    for op in _DIVISIONS:
        yield from (f"{op}(T(5), T(3) - 3)", f"{op}(T(7), -2)", f"{op}(T(-7), -2)")
    if type_.bits == 64:  # the `operators` suite has every pair of 32-bit edge values as literals
        edges = "0", "-1", "2 ** 32", "2 ** 63", "2 ** 53 + 1"
        yield from (f"{op}(T({edge}))" for op, edge in product(_UNARY, edges))
        for left, right in pairwise((*edges, "3", "2 ** 32 - 1", "2 ** 32 - 1")):
            binary_ops = *_ARITHMETIC, *_DIVISIONS, *COMPARISONS, "mul_hi", "abs_diff"
            yield from (f"{op}(T({left}), {right})" for op in binary_ops)
    yield from (f"{op}(T(-5), {count})" for op in _SHIFTS for count in (31, 32, 33, 64, 65))


def _iter_operator_pair_families(type_: Type) -> Iterator[Family]:
    """Yield families that apply each operator on `type_` to the result of each other operator."""
    is_narrow = type_.bits <= 32
    inner_ops = (*_ARITHMETIC, *_SHIFTS, *(_DIVISIONS if is_narrow else ()))
    pairs = list(product(inner_ops, (*inner_ops, *COMPARISONS)))
    quick_literals = {U32: ("equal", "overflowing", "mixed"), I32: ("equal", "overflowing")}
    for name, literals in _LITERAL_PAIRS.items():
        yield create_expression_family(
            f"operator pairs with {name} literals",
            (
                f"{outer}({inner}(a, {literals[inner in _SHIFTS][0]}), "
                f"{literals[outer in _SHIFTS][1]})"
                for inner, outer in pairs
            ),
            type_,
            _list_boundary_bits(type_),
            in_quick_run=name in quick_literals.get(type_, ()),
        )
    for name, template in (("left", "{}(a, {}(a, b))"), ("right", "{}({}(a, b), b)")):
        yield create_expression_family(
            f"operator pairs with a repeated {name} operand",
            (
                template.format(outer, inner)
                for inner, outer in product(_ARITHMETIC, (*_ARITHMETIC, *COMPARISONS))
            ),
            type_,
            in_quick_run=type_ is U32,
        )
    yield create_expression_family(
        "unary operator pairs",
        (
            *(f"{outer}({inner}(a))" for inner, outer in product(_UNARY, repeat=2)),
            *(f"{outer}({inner}(a, b))" for inner, outer in product(_ARITHMETIC, _UNARY[:3])),
            *(f"{op}({inner}(a), {inner}(b))" for inner, op in product(_UNARY[:3], _ARITHMETIC)),
        ),
        type_,
        in_quick_run=type_ is I32,
    )


def _create_division_family(
    name: str, divisors: tuple[int, ...], type_: Type, in_quick_run: bool
) -> Family:
    """Return the family `name`, which divides values of `type_` by each of `divisors`.

    The error of a magic number grows with the dividend, so the dividends include the neighbors of
    the extreme multiples of each divisor. A quick run includes the family if `in_quick_run`.
    """
    integer_range = get_integer_range(type_)
    modulus = 1 << type_.bits
    dividends: set[int] = set()
    for divisor in divisors:
        magnitude = abs((divisor - integer_range[0]) % modulus + integer_range[0]) or 1
        for multiple in (magnitude, integer_range[-1] // magnitude * magnitude):
            signs = (1, -1) if type_ in SIGNED else (1,)
            dividends.update(
                sign * (multiple - step) % modulus for sign in signs for step in (0, 1)
            )
    return create_expression_family(
        name,
        (f"a {symbol} {divisor}" for divisor in divisors for symbol in "/%"),
        type_,
        sorted(dividends),
        batch_size=80 if type_.bits <= 32 else 6,
        in_quick_run=in_quick_run,
    )

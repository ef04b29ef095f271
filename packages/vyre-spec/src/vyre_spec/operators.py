"""One record per operator. The validator, the generator, the schemas and the docs read these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from vyre_spec import laws
from vyre_spec.laws import CONDITION, Apply, Constant, Law
from vyre_spec.types import (
    BOOL,
    FLOATS,
    I32,
    INTEGERS,
    NUMBERS,
    SIGNED,
    U32,
    UNSIGNED,
    UNSIGNED_OF,
    VALUES,
    VECTORS,
    Type,
)

Types = tuple[Type, ...]


@dataclass(frozen=True)
class Operator:
    name: str
    summary: str
    arity: int
    types: Types
    """The types that the operator is generic over."""
    signatures: Mapping[Types, Type]
    """The result type for each accepted tuple of operand types, in the order of `types`."""
    laws: tuple[Law, ...]
    symbol: str | None
    """The infix or prefix symbol that the printer uses, or None to print its name."""

    def get_operand_types(self, type_: Type) -> Types:
        """Return the operand types of this operator's instance for `type_`, one of `types`."""
        return list(self.signatures)[self.types.index(type_)]

    def has_law(self, law: str, type_: Type) -> bool:
        return any(candidate.name == law and type_ in candidate.types for candidate in self.laws)


OPERATORS: dict[str, Operator] = {}

_Rule = Callable[[Type], tuple[Types, Type]]


def _define_operator(
    name: str, symbol: str | None, rule: _Rule, types: Types, summary: str, *operator_laws: Law
) -> None:
    signatures = dict(map(rule, types))
    arity = len(next(iter(signatures)))
    OPERATORS[name] = Operator(name, summary, arity, types, signatures, operator_laws, symbol)


def _get_unary_signature(type_: Type) -> tuple[Types, Type]:
    return (type_,), type_


def _get_predicate_signature(type_: Type) -> tuple[Types, Type]:
    return (type_,), BOOL


def _get_binary_signature(type_: Type) -> tuple[Types, Type]:
    return (type_, type_), type_


def _get_comparison_signature(type_: Type) -> tuple[Types, Type]:
    return (type_, type_), BOOL


def _get_shift_signature(type_: Type) -> tuple[Types, Type]:
    return (type_, U32), type_


def _get_distance_signature(type_: Type) -> tuple[Types, Type]:
    return (type_, type_), UNSIGNED_OF[type_]


def _make_monoid_laws(
    op: str, element: Constant, types: Types, commutes: Types = ()
) -> tuple[Law, ...]:
    """Return the commutative monoid laws of `op` on `types`, and commutativity on `commutes`.

    `element` is the identity.
    """
    return (
        laws.commutative(op, (*types, *commutes)),
        laws.associative(op, types),
        laws.identity(op, element, types),
    )


def _make_lattice_laws(
    op: str, dual: str, unit: Constant, zero: Constant, types: Types
) -> tuple[Law, ...]:
    return (
        laws.identity(op, unit, types),
        laws.absorbing(op, zero, types),
        laws.idempotent(op, types),
        laws.distributive(op, dual, types),
        laws.lattice_absorption(op, dual, types),
    )


def _make_rounding_laws(op: str) -> tuple[Law, ...]:
    return laws.idempotent(op, FLOATS, arity=1), laws.monotone(op, FLOATS)


def _make_count_law(op: str) -> Law:
    return laws.bounded(op, Constant.ZERO, Constant.WIDTH, INTEGERS)


def _make_shift_laws(op: str) -> tuple[Law, ...]:
    return (
        laws.identity(op, Constant.ZERO, _WRAPPING, "right"),
        laws.absorbing(op, Constant.ZERO, _WRAPPING, "left"),
        laws.distributive(op, "bit_or", _WRAPPING, "right"),
    )


_WRAPPING = (*INTEGERS, *VECTORS)
_ARITHMETIC = (*NUMBERS, *VECTORS)
_BOOL = (BOOL,)
_BITS = (*_WRAPPING, BOOL)
_ZERO, _ONE, _ALL_ONES, _LOWEST, _HIGHEST, _ = tuple(Constant)

_define_operator(
    "add",
    "+",
    _get_binary_signature,
    _ARITHMETIC,
    "sum",
    *_make_monoid_laws("add", _ZERO, _WRAPPING, FLOATS),
    laws.inverse_of("add", "sub", _WRAPPING),
    laws.complement("add", "negate", _ZERO, _WRAPPING),
    laws.monotone("add", FLOATS, operand="left"),
)
_define_operator(
    "sub",
    "-",
    _get_binary_signature,
    _ARITHMETIC,
    "difference",
    laws.identity("sub", _ZERO, _WRAPPING, "right"),
    laws.self_inverse("sub", _WRAPPING),
    laws.inverse_of("sub", "add", _WRAPPING),
)
_define_operator(
    "mul",
    "*",
    _get_binary_signature,
    _ARITHMETIC,
    "product",
    *_make_monoid_laws("mul", _ONE, _WRAPPING, FLOATS),
    laws.absorbing("mul", _ZERO, _WRAPPING),
    laws.distributive("mul", "add", _WRAPPING),
)
_define_operator(
    "div",
    "/",
    _get_binary_signature,
    NUMBERS,
    "quotient; integers truncate, and `x / 0` is 0",
    laws.identity("div", _ONE, INTEGERS, "right"),
    laws.absorbing("div", _ZERO, INTEGERS),
)
_define_operator(
    "mod",
    "%",
    _get_binary_signature,
    NUMBERS,
    "remainder with the dividend's sign; integer `x % 0` is 0",
    laws.self_inverse("mod", INTEGERS),
    laws.absorbing("mod", _ZERO, INTEGERS),
)
_define_operator(
    "mul_hi",
    None,
    _get_binary_signature,
    INTEGERS,
    "high half of the double-width product",
    laws.commutative("mul_hi", INTEGERS),
    laws.absorbing("mul_hi", _ZERO, INTEGERS),
)
_define_operator(
    "abs_diff",
    None,
    _get_distance_signature,
    INTEGERS,
    "distance, as the unsigned type",
    laws.commutative("abs_diff", INTEGERS),
    laws.self_inverse("abs_diff", INTEGERS),
)
_define_operator(
    "min",
    None,
    _get_binary_signature,
    _ARITHMETIC,
    "the lesser; NaN wins, and -0 is below +0",
    laws.commutative("min", _ARITHMETIC),
    laws.associative("min", _ARITHMETIC),
    *_make_lattice_laws("min", "max", _HIGHEST, _LOWEST, _WRAPPING),
    laws.de_morgan("min", "max", "bit_not", _WRAPPING),
    laws.monotone("min", NUMBERS, operand="left"),
    laws.zero_product("min", NUMBERS),
)
_define_operator(
    "max",
    None,
    _get_binary_signature,
    _ARITHMETIC,
    "the greater; NaN wins, and +0 is above -0",
    laws.commutative("max", _ARITHMETIC),
    laws.associative("max", _ARITHMETIC),
    *_make_lattice_laws("max", "min", _LOWEST, _HIGHEST, _WRAPPING),
    laws.de_morgan("max", "min", "bit_not", _WRAPPING),
    laws.monotone("max", NUMBERS, operand="left"),
)

_define_operator(
    "bit_and",
    "&",
    _get_binary_signature,
    _BITS,
    "bitwise and",
    laws.commutative("bit_and", _BITS),
    laws.associative("bit_and", _BITS),
    *_make_lattice_laws("bit_and", "bit_or", _ALL_ONES, _ZERO, _BITS),
    laws.de_morgan("bit_and", "bit_or", "bit_not", _WRAPPING),
    laws.complement("bit_and", "bit_not", _ZERO, _WRAPPING),
)
_define_operator(
    "bit_or",
    "|",
    _get_binary_signature,
    _BITS,
    "bitwise or",
    laws.commutative("bit_or", _BITS),
    laws.associative("bit_or", _BITS),
    *_make_lattice_laws("bit_or", "bit_and", _ZERO, _ALL_ONES, _BITS),
    laws.de_morgan("bit_or", "bit_and", "bit_not", _WRAPPING),
    laws.complement("bit_or", "bit_not", _ALL_ONES, _WRAPPING),
)
_define_operator(
    "bit_xor",
    "^",
    _get_binary_signature,
    _BITS,
    "bitwise exclusive or",
    *_make_monoid_laws("bit_xor", _ZERO, _BITS),
    laws.self_inverse("bit_xor", _BITS),
    laws.inverse_of("bit_xor", "bit_xor", _BITS),
)
_define_operator(
    "shl",
    "<<",
    _get_shift_signature,
    _WRAPPING,
    "shift left by a u32, modulo the width",
    *_make_shift_laws("shl"),
)
_define_operator(
    "shr",
    ">>",
    _get_shift_signature,
    _WRAPPING,
    "shift right likewise; arithmetic on signed types",
    *_make_shift_laws("shr"),
    laws.monotone("shr", INTEGERS, operand="left"),
)

_define_operator(
    "eq",
    "==",
    _get_comparison_signature,
    VALUES,
    "equal, in all lanes",
    laws.commutative("eq", VALUES),
)
_define_operator(
    "ne", "!=", _get_comparison_signature, VALUES, "not `eq`", laws.commutative("ne", VALUES)
)
_define_operator(
    "lt", "<", _get_comparison_signature, NUMBERS, "less", laws.trichotomy("lt", NUMBERS)
)
_define_operator(
    "le",
    "<=",
    _get_comparison_signature,
    NUMBERS,
    "less or equal",
    laws.custom("le", "less or equal", lambda a, b: (a <= b) == (a < b) | (a == b), NUMBERS),
)
_define_operator(
    "gt", ">", _get_comparison_signature, NUMBERS, "greater", laws.converse_of("gt", "lt", NUMBERS)
)
_define_operator(
    "ge",
    ">=",
    _get_comparison_signature,
    NUMBERS,
    "greater or equal",
    laws.converse_of("ge", "le", NUMBERS),
)
_define_operator(
    "and",
    "and",
    _get_binary_signature,
    _BOOL,
    "both; no short circuit",
    laws.commutative("and", _BOOL),
    laws.associative("and", _BOOL),
    *_make_lattice_laws("and", "or", _ONE, _ZERO, _BOOL),
    laws.de_morgan("and", "or", "logical_not", _BOOL),
    laws.complement("and", "logical_not", _ZERO, _BOOL),
    laws.zero_product("and", _BOOL),
)
_define_operator(
    "or",
    "or",
    _get_binary_signature,
    _BOOL,
    "either; no short circuit",
    laws.commutative("or", _BOOL),
    laws.associative("or", _BOOL),
    *_make_lattice_laws("or", "and", _ZERO, _ONE, _BOOL),
    laws.de_morgan("or", "and", "logical_not", _BOOL),
    laws.complement("or", "logical_not", _ONE, _BOOL),
)

_define_operator(
    "negate",
    "-",
    _get_unary_signature,
    _ARITHMETIC,
    "negation; flips a float's sign bit alone",
    laws.involution("negate", _ARITHMETIC),
    laws.monotone("negate", FLOATS, decreasing=True),
)
_define_operator(
    "abs",
    None,
    _get_unary_signature,
    NUMBERS,
    "magnitude; `abs(MIN)` is `MIN`",
    laws.idempotent("abs", NUMBERS, arity=1),
    laws.bounded("abs", _ZERO, _HIGHEST, FLOATS),
)
_define_operator(
    "sign",
    None,
    _get_unary_signature,
    NUMBERS,
    "-1, +0, 1 or NaN",
    laws.idempotent("sign", NUMBERS, arity=1),
    laws.monotone("sign", NUMBERS),
    laws.bounded("sign", -1, 1, (*SIGNED, *FLOATS)),
    laws.bounded("sign", 0, 1, UNSIGNED),
)
_define_operator(
    "bit_not",
    "~",
    _get_unary_signature,
    _WRAPPING,
    "bitwise not",
    laws.involution("bit_not", _WRAPPING),
    laws.monotone("bit_not", INTEGERS, decreasing=True),
)
_define_operator(
    "logical_not", "not ", _get_unary_signature, _BOOL, "not", laws.involution("logical_not", _BOOL)
)
_define_operator(
    "popcount",
    None,
    _get_unary_signature,
    _WRAPPING,
    "number of set bits",
    _make_count_law("popcount"),
)
_define_operator(
    "clz",
    None,
    _get_unary_signature,
    _WRAPPING,
    "leading zeros; the width for 0",
    _make_count_law("clz"),
    laws.monotone("clz", UNSIGNED, decreasing=True),
)
_define_operator(
    "ctz",
    None,
    _get_unary_signature,
    _WRAPPING,
    "trailing zeros; the width for 0",
    _make_count_law("ctz"),
)
_define_operator(
    "reverse_bits",
    None,
    _get_unary_signature,
    _WRAPPING,
    "bits in reverse order",
    laws.involution("reverse_bits", _WRAPPING),
)

_define_operator(
    "sqrt",
    None,
    _get_unary_signature,
    FLOATS,
    "square root",
    laws.bounded("sqrt", _ZERO, _HIGHEST, FLOATS),
)
_define_operator(
    "floor", None, _get_unary_signature, FLOATS, "round down", *_make_rounding_laws("floor")
)
_define_operator(
    "ceil", None, _get_unary_signature, FLOATS, "round up", *_make_rounding_laws("ceil")
)
_define_operator(
    "round",
    None,
    _get_unary_signature,
    FLOATS,
    "round to nearest, ties to even",
    *_make_rounding_laws("round"),
)
_define_operator(
    "trunc", None, _get_unary_signature, FLOATS, "round towards zero", *_make_rounding_laws("trunc")
)
_define_operator("is_nan", None, _get_predicate_signature, FLOATS, "is a NaN")
_define_operator("is_inf", None, _get_predicate_signature, FLOATS, "is an infinity")
_define_operator("is_finite", None, _get_predicate_signature, FLOATS, "is neither")

_MATH_RECORDS: dict[str, tuple[_Rule, str]] = {
    "exp": (_get_unary_signature, "natural exponential"),
    "exp2": (_get_unary_signature, "2 to the power of `a`"),
    "expm1": (_get_unary_signature, "`exp(a) - 1`"),
    "log": (_get_unary_signature, "natural logarithm"),
    "log2": (_get_unary_signature, "base-2 logarithm"),
    "log10": (_get_unary_signature, "base-10 logarithm"),
    "log1p": (_get_unary_signature, "`log(1 + a)`"),
    "pow": (_get_binary_signature, "`a` to the power of `b`"),
    "sin": (_get_unary_signature, "sine"),
    "cos": (_get_unary_signature, "cosine"),
    "tan": (_get_unary_signature, "tangent"),
    "asin": (_get_unary_signature, "inverse sine"),
    "acos": (_get_unary_signature, "inverse cosine"),
    "atan": (_get_unary_signature, "inverse tangent"),
    "atan2": (_get_binary_signature, "angle of the point with y = `a` and x = `b`"),
    "sinh": (_get_unary_signature, "hyperbolic sine"),
    "cosh": (_get_unary_signature, "hyperbolic cosine"),
    "tanh": (_get_unary_signature, "hyperbolic tangent"),
    "asinh": (_get_unary_signature, "inverse hyperbolic sine"),
    "acosh": (_get_unary_signature, "inverse hyperbolic cosine"),
    "atanh": (_get_unary_signature, "inverse hyperbolic tangent"),
    "erf": (_get_unary_signature, "error function"),
    "erfc": (_get_unary_signature, "`1 - erf(a)`"),
    "cbrt": (_get_unary_signature, "cube root"),
    "hypot": (_get_binary_signature, "`sqrt(a * a + b * b)`"),
    "copysign": (_get_binary_signature, "magnitude of `a` with the sign of `b`"),
    "nextafter": (_get_binary_signature, "the value next to `a` toward `b`"),
    "ldexp": (lambda type_: ((type_, I32), type_), "`a` times 2 to the power of the i32 `b`"),
    "frexp_mantissa": (
        _get_unary_signature,
        "`a` scaled by a power of 2 to a magnitude in [0.5, 1)",
    ),
    "frexp_exponent": (
        lambda type_: ((type_,), I32),
        "the i32 that undoes that scaling in `ldexp`",
    ),
}
_MATH_LAWS = {
    "exp": [laws.bounded("exp", _ZERO, _HIGHEST, FLOATS)],
    "sin": [laws.bounded("sin", -1, 1, FLOATS)],
    "cos": [laws.bounded("cos", -1, 1, FLOATS)],
}
for _name, (_rule, _summary) in _MATH_RECORDS.items():
    _define_operator(_name, None, _rule, FLOATS, _summary, *_MATH_LAWS.get(_name, ()))

MATH_OPERATORS = tuple(_MATH_RECORDS)
"""The operators that `vyre_spec.transcendentals` defines as IR."""
EXACT_MATH_OPERATORS = ("copysign", "nextafter", "ldexp", "frexp_mantissa", "frexp_exponent")
"""The math operators that give IEEE 754's result. The others are within 1 ULP."""
APPROXIMATED_OPERATORS = ("sin", "cos", "exp", "log")
"""The math operators that fast floats may approximate, below f64. Version 1 had only these."""

_define_operator(
    "fma", None, lambda type_: ((type_, type_, type_), type_), FLOATS, "`a * b + c`, rounded once"
)
_define_operator(
    "select",
    None,
    lambda type_: ((BOOL, type_, type_), type_),
    VALUES,
    "one of two values, both evaluated",
    laws.law("select", "idempotent", VALUES, (Apply("select", CONDITION, "a", "a"), "a")),
    laws.law(
        "select",
        "picks",
        VALUES,
        (Apply("select", True, "a", "b"), "a"),
        (Apply("select", False, "a", "b"), "b"),
    ),
)

UNARY = tuple(name for name, operator in OPERATORS.items() if operator.arity == 1)
BINARY = tuple(name for name, operator in OPERATORS.items() if operator.arity == 2)

COLLECTIVE_IDENTITIES = {
    "add": _ZERO,
    "mul": _ONE,
    "min": _HIGHEST,
    "max": _LOWEST,
    "bit_and": _ALL_ONES,
    "bit_or": _ZERO,
    "bit_xor": _ZERO,
    "and": _ONE,
    "or": _ZERO,
}
"""The operators that reduce and scan take, each with its identity element."""

ATOMICS = ("add", "or", "and", "xor", "min", "max", "exchange", "compare_exchange", "load")

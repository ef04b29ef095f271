"""Python's operators, with CPython's meaning on Python numbers and NumPy's on typed values."""

import ast
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from vyre.frontend.arithmetic.conversions import Conversions
from vyre.frontend.arithmetic.division import floor_divide, floor_modulo
from vyre.frontend.arithmetic.integers import shift_value
from vyre.frontend.arithmetic.intervals import Interval
from vyre.frontend.arithmetic.range_analysis import REFLECTED_COMPARISONS
from vyre.frontend.arithmetic.traps import trap_if
from vyre.frontend.arithmetic.values import (
    Dynamic,
    Number,
    describe_type,
    get_constant,
    get_numpy_constant,
    is_bool,
    is_dynamic,
    is_float,
    is_typed,
    require_number,
)
from vyre.frontend.captures import Captures
from vyre.frontend.constexpr_limits import call_at_compile_time, fold_constant
from vyre_spec import BOOL, F64, U32, BuildError, Type, Value
from vyre_spec.errors import format_value
from vyre_spec.types import FLOATS, INTEGERS, VECTORS

_MAX_EXPONENT = 1 << 16


class _Operator(NamedTuple):
    function: Callable[..., Any]
    """The function of `operator` that folds it on constants."""
    op: str
    """The name of the IR operator, or of one that `IntegerArithmetic.apply_operator` takes."""

    @property
    def method(self) -> str:
        """The name of its special method, without the underscores."""
        return self.function.__name__.rstrip("_")


BINARY_OPERATORS: dict[type[ast.AST], _Operator] = {
    ast.Add: _Operator(operator.add, "add"),
    ast.Sub: _Operator(operator.sub, "sub"),
    ast.Mult: _Operator(operator.mul, "mul"),
    ast.MatMult: _Operator(operator.matmul, "matmul"),
    ast.Div: _Operator(operator.truediv, "div"),
    ast.FloorDiv: _Operator(operator.floordiv, "floor_div"),
    ast.Mod: _Operator(operator.mod, "floor_mod"),
    ast.Pow: _Operator(operator.pow, "pow"),
    ast.BitAnd: _Operator(operator.and_, "bit_and"),
    ast.BitOr: _Operator(operator.or_, "bit_or"),
    ast.BitXor: _Operator(operator.xor, "bit_xor"),
    ast.LShift: _Operator(operator.lshift, "shl"),
    ast.RShift: _Operator(operator.rshift, "shr"),
}
UNARY_OPERATORS: dict[type[ast.AST], _Operator] = {
    ast.USub: _Operator(operator.neg, "negate"),
    ast.UAdd: _Operator(operator.pos, ""),
    ast.Invert: _Operator(operator.invert, "bit_not"),
}
COMPARISONS: dict[type[ast.AST], str] = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}


class SpecialMethodCaller(Protocol):
    def __call__(self, name: str, instance: Any, *arguments: Any) -> Any:
        """Translate `instance.__<name>__(*arguments)`, or return NotImplemented."""


class Operators:
    """Translates operators. `call_special` translates those that a named tuple overloads."""

    def __init__(
        self, numbers: Conversions, captures: Captures, call_special: SpecialMethodCaller
    ) -> None:
        self.numbers = numbers
        self.b = numbers.b
        self.ranges = numbers.ranges
        self.integers = numbers.integers
        self.floats = numbers.floats
        self.captures = captures
        self.call_special = call_special

    def fold_call(self, function: Callable[..., Any], *operands: Any, **keywords: Any) -> Any:
        """Call the pure `function` on constant `operands` and `keywords` at compile time."""
        with np.errstate(all="ignore"):
            result = fold_constant(self.captures, function, *operands, **keywords)
        return self.numbers.load_constant(result)

    def test_truth(self, operand: Any) -> bool | Value:
        """Return `bool(operand)`."""
        operand = get_constant(operand)
        if isinstance(operand, Number):
            return self.numbers.test_nonzero(operand)
        for name in ("bool", "len"):
            if (result := self.call_special(name, operand)) is not NotImplemented:
                return self.test_truth(result)
        return bool(operand) if is_dynamic(operand) else bool(self.fold_call(bool, operand))

    def negate_truth(self, operand: Any) -> bool | Value:
        """Return `not operand`."""
        truth = self.test_truth(operand)
        if isinstance(truth, bool):
            return not truth
        result = ~truth
        self.ranges.record_negation(result, truth)
        return result

    def apply_unary(self, kind: type[ast.AST], operand: Any) -> Any:
        spec = UNARY_OPERATORS[kind]
        if (result := self.call_special(spec.method, operand)) is not NotImplemented:
            return result
        if kind is ast.Invert and isinstance(operand, Number) and is_bool(operand):
            raise BuildError("~ on a bool is not its opposite in Python", "use `not`")
        if not is_dynamic(constant := get_numpy_constant(operand)):
            return self.fold_call(spec.function, constant)
        number = require_number(operand)
        if is_typed(number):
            return self.b.apply(spec.op, number) if spec.op else number
        if not is_float(number):
            if kind is ast.UAdd:
                return self.integers.to_python_int(number)
            return self.integers.apply_operator("sub", -1 if kind is ast.Invert else 0, number)
        if kind is ast.Invert:
            raise BuildError("~ does not take a float", "convert it, as in int(x)")
        return self.floats.apply_operator(spec.op, number) if spec.op else number

    def apply_binary(self, kind: type[ast.AST], left: Any, right: Any) -> Any:
        spec = BINARY_OPERATORS[kind]
        op = spec.op
        if type(left) is type(right) is int and op not in ("mul", "pow", "shl"):
            return call_at_compile_time(spec.function, left, right)
        if isinstance(left, tuple) or isinstance(right, tuple):
            result = self._call_binary_method(spec.method, f"r{spec.method}", left, right)
            if result is not NotImplemented:
                return result
            operands = get_constant(left), get_constant(right)
            if is_dynamic(operands) and all(isinstance(x, tuple | int) for x in operands):
                return fold_constant(Captures(), spec.function, *map(_drop_methods, operands))
        constants = get_numpy_constant(left), get_numpy_constant(right)
        if not is_dynamic(constants):
            return self.fold_call(spec.function, *constants)
        return self._apply_to_numbers(op, require_number(left), require_number(right))

    def apply_comparison(self, op: str, left: Any, right: Any) -> Any:
        if isinstance(left, tuple) or isinstance(right, tuple):
            result = self._call_binary_method(op, REFLECTED_COMPARISONS[op], left, right)
            if result is not NotImplemented:
                return result
        constants = get_numpy_constant(left), get_numpy_constant(right)
        if not is_dynamic(constants):
            return self.fold_call(getattr(operator, op), *constants)
        if isinstance(left, tuple) and isinstance(right, tuple) and op in ("eq", "ne"):
            are_equal: Any = len(left) == len(right)
            for pair in zip(left, right, strict=False):
                x, y = map(self.numbers.load_constant, pair)
                are_equal = self.apply_binary(
                    ast.BitAnd, are_equal, self.apply_comparison("eq", x, y)
                )
            return are_equal if op == "eq" else self.negate_truth(are_equal)
        numbers = require_number(left), require_number(right)
        if op in ("eq", "ne") and all(map(is_bool, numbers)):
            return self.b.apply(op, left, right)
        if not any(map(is_float, numbers)) and not _share_integer_type(numbers):
            return self.integers.compare_numbers(op, left, right)
        if type_ := self.numbers.get_common_type(numbers):
            return self.b.apply(
                op, self.numbers.coerce(left, type_), self.numbers.coerce(right, type_)
            )
        return self.floats.compare_numbers(op, left, right)

    def _call_binary_method(self, name: str, reflected_name: str, left: Any, right: Any) -> Any:
        result = self.call_special(name, left, right)
        return (
            self.call_special(reflected_name, right, left) if result is NotImplemented else result
        )

    def _apply_to_numbers(self, op: str, left: Number, right: Number) -> Number:
        if op == "matmul":
            raise BuildError("numbers have no @ operator", "write the product as a loop")
        if op == "pow":
            return self._raise_to_power(left, right)
        if op.startswith("bit_") and is_bool(left) and is_bool(right):
            result = self.b.apply(
                op, self.numbers.coerce(left, BOOL), self.numbers.coerce(right, BOOL)
            )
            if op != "bit_xor":
                self.ranges.record_connective(result, (left, right), is_and=op == "bit_and")
            return result
        if op in ("shl", "shr") and isinstance(left, Value) and left.type in VECTORS:
            return self._shift_typed(op, left, self.numbers.coerce(right, U32, "the shift count"))
        type_ = self.numbers.get_common_type((left, right))
        is_real = type_ in FLOATS or is_float(left) or is_float(right)
        if is_real and op.startswith(("bit_", "sh")):
            cause = (
                "a bitwise operator or shift does not take "
                f"{describe_type(left)} and {describe_type(right)}"
            )
            raise BuildError(cause, "cast both to one integer type, as in vyre.u64(x)")
        if type_:
            return self._apply_typed(
                op, F64 if op == "div" and type_ in INTEGERS else type_, left, right
            )
        if is_real:
            return self.floats.apply_operator(op, left, right)
        if op == "div":
            return self.floats.divide_integers(left, right)
        return self.integers.apply_operator(op, left, right)

    def _apply_typed(self, op: str, type_: Type, left: Number, right: Number) -> Value:
        x = self.numbers.coerce(left, type_, "the other operand")
        if op in ("shl", "shr"):
            if not is_typed(right):
                self.numbers.coerce(right, type_, "the other operand")  # only its check is needed
            return self._shift_typed(op, x, right)
        y = self.numbers.coerce(right, type_, "the other operand")
        if op.startswith("floor_"):
            return floor_divide(x, y) if op == "floor_div" else floor_modulo(x, y)
        return self.b.apply(op, x, y)

    def _shift_typed(self, op: str, value: Value, count: Number) -> Value:
        """Apply the shift `op` to `value` by `count` bits.

        As in NumPy, a negative run-time count acts as a huge one.
        """
        if type(count) is int and 0 <= count < min(value.type.bits, U32.bits):  # fast path
            return self.b.apply(op, value, count)
        integer = self.integers.to_python_int(count)
        if isinstance(integer.value, int) and integer.value < 0:
            raise BuildError(f"the shift count {integer.value} is negative", "shift the other way")
        amount = self.numbers.convert_index(integer, Interval.from_constant(64))
        return shift_value(op, value, amount, extremes=integer.interval)

    def _raise_to_power(self, base: Number, exponent: Number) -> Number:
        type_ = self.numbers.get_common_type((base, exponent))
        power = get_constant(exponent)
        if isinstance(power, Dynamic):
            if isinstance(base, int | float) and base == 2 and not is_float(power):
                return self._raise_two(base, power, type_)
        else:
            if type_:
                base = self.numbers.coerce(base, type_)
            elif isinstance(power, float) or power < 0:
                base = self.floats.to_python_float(base)
            if power == 0.5:
                return self._emit_square_root(base)
            if power % 1 == 0 and abs(power) <= _MAX_EXPONENT:
                if power >= 0:
                    if type_ in INTEGERS:  # only its check is needed
                        self.numbers.coerce(exponent, type_, "the base")
                    return self._multiply_repeatedly(base, int(power))
                if type_ in INTEGERS:
                    cause = f"{type_} cannot be raised to the negative power {power}"
                    raise BuildError(cause, "cast the base to a float, as in vyre.f32(x)")
                return self._apply_to_numbers(
                    "div", 1.0, self._multiply_repeatedly(base, int(-power))
                )
        if type_ in FLOATS:
            return self.b.apply("pow", *[self.numbers.coerce(x, type_) for x in (base, exponent)])
        if is_float(base) or is_float(exponent):
            return self.floats.apply_math_function("pow", base, exponent)
        actual = f"a run-time {describe_type(power)}" if is_dynamic(power) else format_value(power)
        cause = (
            f"an integer other than 2 needs a constant exponent up to {_MAX_EXPONENT}, not {actual}"
        )
        raise BuildError(cause, "make the base a float, as in vyre.f64(x) ** y")

    def _raise_two(self, base: float, exponent: Number, type_: Type | None) -> Number:
        integer = self.integers.to_python_int(exponent)
        if isinstance(base, int):
            cause = "an integer cannot be raised to the negative power {}"
            integer = self.integers.require_nonnegative(integer, cause, "write 2.0 ** k")
            return self._apply_to_numbers("shl", 1, exponent if type_ else integer)
        result = self.floats.raise_two(integer)
        if type_:
            return result.value
        if (
            overflows := self.integers.test_outside(integer, integer.interval.minimum, 1024)
        ) is not None:
            trap_if(self.b, overflows, "2.0 ** k overflows", "keep k below 1024")
        return result

    def _emit_square_root(self, base: Number) -> Number:
        """Return `base ** 0.5`, which differs from a square root for -0 and for -infinity."""
        if isinstance(base, Value):
            return (base == -math.inf).select(math.inf, self.b.apply("sqrt", base) + 0.0)
        real = self.floats.to_python_float(base)
        cause = "a negative Python number to the power 0.5 is complex"
        self.floats.require_comparison(real, "ge", 0.0, cause, "take abs(x) first")
        return self.floats.apply_operator("abs", self.floats.apply_operator("sqrt", real))

    def _multiply_repeatedly(self, base: Number, exponent: int) -> Number:
        if exponent == 0:
            return self.b.lit(1, base.type) if is_typed(base) else 1.0 if is_float(base) else 1
        result = base if not is_bool(base) else self.integers.to_python_int(base)
        for bit in bin(exponent)[3:]:
            result = self._apply_to_numbers("mul", result, result)
            result = self._apply_to_numbers("mul", result, base) if bit == "1" else result
        return result

    def select_extreme(self, op: str, first: Any, second: Any) -> Any:
        """Return Python's `min` or `max`, as `op` says, of `first` and `second`. NaN propagates."""
        numbers = require_number(first), require_number(second)
        if not is_dynamic(numbers):
            return second if second != second else (min if op == "min" else max)(first, second)
        if _share_integer_type(numbers):
            return self.b.apply(op, first, second)
        types = [number.type for number in numbers if is_typed(number)]
        if not any(map(is_float, numbers)):
            result = self.integers.apply_operator(op, first, second)
            fitting = sorted(
                filter(result.interval.always_fits, types), key=lambda type_: -type_.bits
            )
            return self.integers.truncate_to_type(result, fitting[0]) if fitting else result
        if not any(type_ in FLOATS for type_ in types):
            x, y = (self.floats.to_python_float(number) for number in numbers)
            is_nan = self.b.apply("is_nan", *self.floats.get_operands(y))
            is_beyond = self.floats.compare_numbers("lt" if op == "min" else "gt", y, x)
            return self.floats.select_number(is_beyond | is_nan, y, x)
        type_ = self.numbers.get_common_type(numbers) or F64
        a, b = (self.numbers.coerce(number, type_) for number in numbers)
        if _is_nonzero_constant(a) or _is_nonzero_constant(b) or self.b.header.floats == "fast":
            return self.b.apply(op, a, b)
        # Of two zeros Python keeps the first, and the IR's operator orders them by sign.
        return ((b < a if op == "min" else b > a) | self.b.apply("is_nan", b)).select(b, a)


def _share_integer_type(numbers: Sequence[Number]) -> bool:
    """Return whether `numbers` are integers or vectors of one type, and constants that fit."""
    types = {number.type for number in numbers if isinstance(number, Value)}
    if len(types) != 1 or (type_ := types.pop()) not in (*INTEGERS, *VECTORS):
        return False
    limits = Interval.from_type(type_)
    return all(
        isinstance(number, Value)
        or (type(number) is int and limits.minimum <= number <= limits.maximum)
        for number in numbers
    )


def _is_nonzero_constant(value: Value) -> bool:
    return value.constant is not None and get_constant(value) != 0


def _drop_methods(operand: Any) -> Any:
    """Return `operand`, converted to a plain tuple if it is a named tuple.

    This keeps Python methods from running on its run-time items.
    """
    return tuple.__getitem__(operand, slice(None)) if isinstance(operand, tuple) else operand

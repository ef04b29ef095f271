"""Python floats: f64, computed in f32 or on the host wherever that gives the same bits."""

import math
import operator
from dataclasses import replace

from vyre.frontend.arithmetic.division import (
    create_power_of_two,
    divide_exactly,
    floor_divide,
    floor_modulo,
)
from vyre.frontend.arithmetic.integers import IntegerArithmetic
from vyre.frontend.arithmetic.intervals import Interval
from vyre.frontend.arithmetic.traps import trap_if
from vyre.frontend.arithmetic.values import Number, PythonFloat, PythonInt, is_float
from vyre.frontend.constexpr_limits import call_at_compile_time
from vyre_spec import F16, F32, F64, I32, I64, U64, Builder, Memory, Type, Value
from vyre_spec.literals import decode, encode
from vyre_spec.types import FORMATS

_MAX_DERIVED_VALUES = 128
_MAX_EXPRESSION_LENGTH = 600
_HOST_TEMPLATES = {
    "add": "({} + {})",
    "sub": "({} - {})",
    "mul": "({} * {})",
    "div": "({} / {})",
    "floor_div": "({} // {})",
    "floor_mod": "({} % {})",
    "negate": "(-{})",
    "abs": "abs({})",
    "sqrt": "math.sqrt({})",
}
_ROUNDED_ONCE = ("add", "sub", "mul", "div", "sqrt")
"""On operands that are f32 values, the f32 operator gives the f64 result rounded to f32, because
an f64 has more than twice as many bits and two more."""
_SIGN_OPERATORS = ("negate", "abs")
_TOTAL_FUNCTIONS = (
    "asinh",
    "atan",
    "atan2",
    "cbrt",
    "copysign",
    "erf",
    "erfc",
    "hypot",
    "nextafter",
    "tanh",
)
"""The functions of `math` that never raise."""


class FloatArithmetic:
    def __init__(self, b: Builder, integers: IntegerArithmetic) -> None:
        self.b = b
        self.integers = integers
        self.guards = integers.ranges.guards
        self.derived: dict[str, str] = {}
        """The host's expression for each derived value, by the name of its uniform buffer."""
        self._uniforms: dict[tuple[str, Type], Memory] = {}

    def load_argument(self, memory: Memory, expression: str) -> PythonFloat:
        """Return the scalar argument in `memory`, which is `expression` on the host."""
        self._uniforms[expression, F64] = memory
        return PythonFloat(memory[0], host_expression=expression)

    def to_python_float(self, number: Number) -> PythonFloat:
        """Return `float(number)`."""
        if isinstance(number, PythonFloat):
            return number
        if isinstance(number, Value) and is_float(number):
            if number.type is F64:
                return PythonFloat(number)
            rounded = number if number.type is F32 else number.cast(F32)
            return PythonFloat(number.cast(F64), rounded, is_f32=True)
        if not isinstance(number, float):
            integer = self.integers.to_python_int(number)
            if isinstance(integer.value, Value):
                return self._wrap_integer(integer, integer.value)
            number = float(call_at_compile_time(float, integer.value))
        is_f32 = decode(F32, encode(F32, number)) == number
        expression = f"({number!r})" if math.isfinite(number) else None
        return PythonFloat(self.b.lit(number, F64), self.b.lit(number, F32), is_f32, expression)

    def _wrap_integer(self, integer: PythonInt, value: Value) -> PythonFloat:
        interval = integer.interval
        value = self.integers.truncate_to_type(
            integer, self.integers.ranges.select_type(interval) or value.type
        )
        return PythonFloat(
            value.cast(F64),
            value.cast(F32) if self.is_exact_in(integer, F64) else None,
            self.is_exact_in(integer, F32),
            f"float({interval.low})" if interval.is_exact else None,
        )

    def is_exact_in(self, integer: PythonInt, type_: Type) -> bool:
        """Return whether the float format `type_` is proved to hold `integer` exactly."""
        limit = 2 << FORMATS[type_].fraction_bits
        return self.integers.ranges.proves_within(integer.interval, -limit, limit)

    def round_to_type(self, number: Number, type_: Type) -> Value:
        """Round the Python number `number` to `type_`. NumPy rounds an integer to f64 first."""
        if isinstance(number, int | float):
            return self.b.lit(call_at_compile_time(float, number), type_)
        if not isinstance(number, PythonFloat):
            integer = self.integers.to_python_int(number)
            storage_type = self.integers.ranges.select_type(integer.interval)
            if storage_type and (type_ is F64 or self.is_exact_in(integer, F64)):
                return self.integers.truncate_to_type(integer, storage_type).cast(type_)
        x = self.to_python_float(number)
        if x.value.constant is not None:
            return self.b.lit(decode(F64, x.value.constant), type_)
        if x.host_expression and type_ in (F16, F32, F64):
            derived = self.load_derived(x.host_expression, type_)
            if derived is not None:
                return derived
        if x.rounded is not None and type_ is not F64 and (type_ is F32 or x.is_f32):
            return x.rounded if type_ is F32 else x.rounded.cast(type_)
        return x.value if type_ is F64 else x.value.cast(type_)

    def load_derived(self, expression: str, type_: Type) -> Value | None:
        """Return `expression` as the host computes it at each launch, if it fits `type_`."""
        if (expression, type_) not in self._uniforms:
            if len(self.derived) >= _MAX_DERIVED_VALUES:
                return None
            form = FORMATS.get(type_)
            limit = decode(type_, form.infinity - 1) if form else Interval.from_type(type_).maximum
            if not self.guards.try_assume(f"abs({expression}) <= {limit!r}"):
                return None
            name = f"derived {len(self.derived)}"
            self.derived[name] = expression
            self._uniforms[expression, type_] = self.b.uniform(name, type_, 1)
        return self._uniforms[expression, type_][0]

    def apply_operator(self, op: str, *numbers: Number) -> PythonFloat:
        """Apply `op` to `numbers`. A zero divisor traps.

        `op` is a float operator of the IR, `floor_div` or `floor_mod`.
        """
        operands = [self.to_python_float(number) for number in numbers]
        if op in ("div", "floor_div", "floor_mod"):
            self.require_comparison(
                operands[1], "ne", 0.0, "float division by zero", "test the divisor first"
            )
        expression = self.format_expression(_HOST_TEMPLATES.get(op), operands)
        values = [x.value if expression else self.round_to_type(x, F64) for x in operands]
        if op in ("floor_div", "floor_mod"):
            value = (floor_divide if op == "floor_div" else floor_modulo)(*values)
        else:
            value = self.b.apply(op, *values)
        result = PythonFloat(value, host_expression=expression)
        rounded = [x.rounded for x in operands if x.rounded is not None]
        are_f32 = all(x.is_f32 for x in operands)
        if rounded and (op in _SIGN_OPERATORS or (op in _ROUNDED_ONCE and are_f32)):
            is_f32 = are_f32 and op in _SIGN_OPERATORS
            return replace(result, rounded=self.b.apply(op, *rounded), is_f32=is_f32)
        return result

    @staticmethod
    def format_expression(template: str | None, operands: list[PythonFloat]) -> str | None:
        """Return the host's expression for `template` of `operands`, if they all have one."""
        expressions = [x.host_expression for x in operands]
        if template is None or None in expressions:
            return None
        expression = template.format(*expressions)
        return expression if len(expression) <= _MAX_EXPRESSION_LENGTH else None

    def require_comparison(
        self, x: PythonFloat, op: str, limit: float, cause: str, fix: str
    ) -> None:
        """Trap with the message `cause` and `fix` unless `x op limit` holds or `x` is NaN.

        `op` is `ne`, `gt` or `ge`.
        """
        symbol, violation = {"ne": ("!=", "eq"), "gt": (">", "le"), "ge": (">=", "lt")}[op]
        if x.value.constant is not None:
            if not getattr(operator, violation)(decode(F64, x.value.constant), limit):
                return
        elif x.host_expression and self.guards.try_assume(
            f"{x.host_expression} {symbol} {limit!r}"
        ):
            return
        trap_if(self.b, self.compare_numbers(violation, x, limit), cause, fix)

    def get_operands(self, *numbers: Number) -> list[Value]:
        """Return `numbers` exactly, as f32 values if that is possible and otherwise as f64."""
        operands = [self.to_python_float(number) for number in numbers]
        type_ = F32 if all(x.is_f32 for x in operands) else F64
        return [self.round_to_type(x, type_) for x in operands]

    def compare_numbers(self, op: str, left: Number, right: Number) -> Value:
        """Return the comparison `left op right` of two Python numbers, by their exact values."""
        result = self.b.apply(op, *self.get_operands(left, right))
        other, real = (right, left) if is_float(left) else (left, right)
        if isinstance(other, float | PythonFloat):
            return result
        integer = self.integers.to_python_int(other)
        is_representable = isinstance(integer.value, int) and float(integer.value) == integer.value
        if is_representable or self.is_exact_in(integer, F64):
            return result
        # Rounding the integer changes the answer only if it then equals the float.
        type_ = integer.interval.wide_type
        value = self.round_to_type(real, F64)
        words = self.integers.convert_checked(integer, type_), value.cast(type_)
        by_integers = self.b.apply(op, *(words if real is right else words[::-1]))
        if_float_is_greater = getattr(operator, op)(*((0, 1) if real is right else (1, 0)))
        is_too_large = value == Interval.from_type(type_).maximum + 1
        tie_breaker = is_too_large.select(if_float_is_greater, by_integers)
        return (value == self.round_to_type(integer, F64)).select(tie_breaker, result)

    def select_number(self, condition: Value, if_true: Number, if_false: Number) -> PythonFloat:
        x = self.to_python_float(if_true)
        y = self.to_python_float(if_false)
        value = condition.select(self.round_to_type(x, F64), self.round_to_type(y, F64))
        if not (self.has_cheap_f32(x) and self.has_cheap_f32(y)):
            return PythonFloat(value)
        rounded = condition.select(self.round_to_type(x, F32), self.round_to_type(y, F32))
        return PythonFloat(value, rounded, x.is_f32 and y.is_f32)

    @staticmethod
    def has_cheap_f32(x: PythonFloat) -> bool:
        """Return whether `x` can be rounded to f32 without f64 arithmetic on the device."""
        return x.rounded is not None or x.host_expression is not None

    def divide_integers(self, left: Number, right: Number) -> PythonFloat:
        """Return `left / right`, rounded once even if an f64 cannot hold the operands."""
        x = self.integers.to_python_int(left)
        y = self.integers.to_python_int(right)
        quotient = self.apply_operator("div", x, y)
        is_scaling = isinstance(y.value, int) and y.value.bit_count() == 1
        if is_scaling or (self.is_exact_in(x, F64) and self.is_exact_in(y, F64)):
            return quotient
        dividend, divisor = (
            self.integers.convert_checked(self.integers.get_magnitude(n), U64) for n in (x, y)
        )
        result = self.b.var(quotient.value)
        with self.b.if_((dividend | divisor) >> (FORMATS[F64].fraction_bits + 1) != 0):
            magnitude = divide_exactly(self.b, dividend, divisor)
            is_negative = quotient.value.bitcast(I64) < 0
            result.set(is_negative.select(-magnitude, magnitude))
        return PythonFloat(result.get())

    def raise_two(self, exponent: Number) -> PythonFloat:
        """Return `2.0 ** exponent`, or infinity if that overflows."""
        clamped = self.integers.apply_operator(
            "min", self.integers.apply_operator("max", exponent, -2000), 2000
        )
        total = self.integers.truncate_to_type(clamped, I32)
        half = total >> 1
        return PythonFloat(create_power_of_two(half) * create_power_of_two(total - half))

    def truncate_to_int(self, number: Number, type_: Type = I64) -> PythonInt:
        """Return `int(number)`, and trap if that is NaN or does not fit `type_`."""
        limits = Interval.from_type(type_)
        x = self.to_python_float(number)
        if x.host_expression and type_ is I64:
            expression = f"int({x.host_expression})"
            if (derived := self.load_derived(expression, I64)) is not None:
                return PythonInt(derived, Interval.from_term(expression, I64))
        (value,) = self.get_operands(x)
        # `minimum - 1` may round to `minimum`.
        is_above = (value >= limits.minimum) | (value > limits.minimum - 1)
        is_in_range = is_above & (value < limits.maximum + 1)
        cause = f"a float that is NaN, infinite or too large is converted to {type_}"
        fix = f"test it first, or saturate with vyre.{type_}(x)"
        trap_if(self.b, ~is_in_range, cause, fix)
        return PythonInt(is_in_range.select(value.cast(type_), 0), limits)

    def apply_math_function(self, op: str, *numbers: Number) -> PythonFloat:
        """Return `math.<op>(*numbers)`, and trap where CPython raises.

        The host computes it if the scalar arguments determine it.
        """
        operands = [self.to_python_float(number) for number in numbers]
        template = f"math.{op}({', '.join(['{}'] * len(operands))})"
        expression = self.format_expression(template, operands)
        if expression and (derived := self.load_derived(expression, F64)) is not None:
            return PythonFloat(derived, host_expression=expression)
        values = [self.round_to_type(x, F64) for x in operands]
        result = self.b.apply(op, *values)
        if op not in _TOTAL_FUNCTIONS:
            self.check_math_result(op, result, *values)
        return PythonFloat(result)

    def check_math_result(self, op: str, result: Value, *operands: Value) -> None:
        """Trap if `result`, of `op`, is NaN or infinite although no float of `operands` is."""
        is_invalid = result != result
        is_out_of_range = self.b.apply("is_inf", result)
        for x in operands:
            is_invalid &= x == x
            is_out_of_range &= self.b.apply("is_finite", x)
        cause = f"math domain or range error: {op} of Python floats has no finite value"
        fix = "test the arguments first, or cast one, as in vyre.f64(x), to get NaN or infinity"
        trap_if(self.b, is_invalid | is_out_of_range, cause, fix)

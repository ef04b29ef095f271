"""Error-free transformations, and arithmetic on pairs of floats with twice the precision.

None of it handles infinities, and it loses the extra precision on underflow.
"""

from dataclasses import dataclass

from vyre_spec.builder import Operand, Value
from vyre_spec.literals import encode
from vyre_spec.transcendentals.coefficients import Constant, Polynomial, Words
from vyre_spec.transcendentals.fields import to_bits
from vyre_spec.types import FORMATS, I32


def fma(a: Value, b: Operand, c: Operand) -> Value:
    return a.code.apply("fma", a, b, c)


@dataclass(frozen=True, eq=False)
class DoubleWord:
    """The unevaluated sum `high + low`, where `low` is about an ULP of `high` or less."""

    high: Value
    low: Value

    @classmethod
    def from_float(cls, x: Value) -> "DoubleWord":
        return cls(x, x.code.lit(0, x.type))

    @classmethod
    def from_words(cls, words: Words, like: Value) -> "DoubleWord":
        """Return the constant `words`, with the builder and the type of `like`."""
        return cls(*(like.code.lit(word, like.type) for word in words))

    @classmethod
    def from_constant(cls, constant: Constant, like: Value) -> "DoubleWord":
        """Return `constant`, with the builder and the type of `like`."""
        return cls.from_words(constant[like.type], like)

    def round(self) -> Value:
        return self.high + self.low

    def scale(self, factor: Operand) -> "DoubleWord":
        """Return the product with `factor`, which is a power of two or its negation."""
        return DoubleWord(self.high * factor, self.low * factor)

    def __neg__(self) -> "DoubleWord":
        return DoubleWord(-self.high, -self.low)

    def __add__(self, other: "DoubleWord | Operand") -> "DoubleWord":
        if isinstance(other, DoubleWord):
            total = two_sum(self.high, other.high)
            return fast_two_sum(total.high, total.low + (self.low + other.low))
        total = two_sum(self.high, other)
        return fast_two_sum(total.high, total.low + self.low)

    def __sub__(self, other: "DoubleWord | Operand") -> "DoubleWord":
        return self + -other

    def __mul__(self, other: "DoubleWord | Value") -> "DoubleWord":
        factor = other.high if isinstance(other, DoubleWord) else other
        product = two_product(self.high, factor)
        low = fma(self.low, factor, product.low)
        if isinstance(other, DoubleWord):
            low = fma(self.high, other.low, low)
        return DoubleWord(product.high, low)

    def __truediv__(self, divisor: "DoubleWord") -> "DoubleWord":
        reciprocal = 1 / divisor.high
        quotient = self.high * reciprocal
        remainder = fma(-quotient, divisor.high, self.high) + fma(-quotient, divisor.low, self.low)
        return DoubleWord(quotient, remainder * reciprocal)

    def invert(self) -> "DoubleWord":
        reciprocal = 1 / self.high
        remainder = fma(-reciprocal, self.low, fma(-reciprocal, self.high, 1))
        return DoubleWord(reciprocal, remainder * reciprocal)

    def sqrt(self) -> "DoubleWord":
        root = self.high.code.apply("sqrt", self.high)
        remainder = fma(-root, root, self.high) + self.low
        return DoubleWord(root, remainder / (root == 0).select(1, root + root))


def two_sum(a: Value, b: Operand) -> DoubleWord:
    """Return `a + b` exactly (Knuth)."""
    total = a + b
    b_part = total - a
    return DoubleWord(total, (a - (total - b_part)) + (b - b_part))


def fast_two_sum(a: Operand, b: Value) -> DoubleWord:
    """Return `a + b` exactly, if `a` is zero or its exponent is at least that of `b` (Dekker)."""
    total = a + b
    return DoubleWord(total, b - (total - a))


def two_product(a: Value, b: Value) -> DoubleWord:
    """Return `a * b` exactly."""
    product = a * b
    return DoubleWord(product, fma(a, b, -product))


def select(condition: Value, if_true: DoubleWord, if_false: DoubleWord) -> DoubleWord:
    return DoubleWord(
        condition.select(if_true.high, if_false.high), condition.select(if_true.low, if_false.low)
    )


def evaluate_polynomial(polynomial: Polynomial, x: Value, first_term: int = 0) -> Value:
    """Evaluate `polynomial` at `x` by Horner's rule, with the high word of each coefficient.

    The terms below `first_term` are left out, and the rest are divided by `x^first_term`.
    """
    *lower, leading = (words[0] for words in polynomial[x.type][first_term:])
    total = x.code.lit(leading, x.type)
    for coefficient in reversed(lower):
        total = fma(total, x, coefficient)
    return total


def evaluate_extended_polynomial(polynomial: Polynomial, x: DoubleWord) -> DoubleWord:
    """Evaluate `polynomial` at `x`, in double words for the coefficients that have two.

    Each of those must outweigh the sum of the higher terms.
    """
    extended = [words for words in polynomial[x.high.type] if len(words) == 2]
    total: DoubleWord | Value = evaluate_polynomial(polynomial, x.high, len(extended))
    for high, low in reversed(extended):
        product = x * total
        head = fast_two_sum(high, product.high)
        total = DoubleWord(head.high, head.low + (product.low + low))
    assert isinstance(total, DoubleWord)
    return total


def evaluate_odd_series(
    polynomial: Polynomial, x: DoubleWord, *, is_extended: bool = False
) -> DoubleWord:
    """Return `x + x^3 polynomial(x^2)`. `is_extended` selects the evaluation of `polynomial`."""
    square = x * x
    factor = (
        evaluate_extended_polynomial(polynomial, square)
        if is_extended
        else evaluate_polynomial(polynomial, square.round())
    )
    tail = square * x * factor
    head = fast_two_sum(x.high, tail.high)
    return fast_two_sum(head.high, head.low + (tail.low + x.low))


def round_product(x: Value, factor: float) -> tuple[Value, Value]:
    """Return the integer nearest to `x * factor`, as a float and as an i32.

    Adding 1.5 * 2^fraction_bits leaves it in the low bits. It must be below 2^22 in f32. In f64,
    the i32 wraps.
    """
    shifter = 1.5 * 2.0 ** FORMATS[x.type].fraction_bits
    shifted = fma(x, factor, shifter)
    return shifted - shifter, (to_bits(shifted) - encode(x.type, shifter)).cast(I32)

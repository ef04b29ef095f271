"""Unsigned integers of twice a type's width: u64 from two u32s, or 128 bits from two u64s."""

from dataclasses import dataclass

from vyre_spec import U32, Value


@dataclass(frozen=True, eq=False)
class WideUInt:
    low: Value
    high: Value

    @classmethod
    def from_product(cls, x: Value, y: Value) -> "WideUInt":
        """Return the full product of `x` and `y`."""
        return cls(x * y, x.mul_hi(y))

    @classmethod
    def zero_extend(cls, low: Value) -> "WideUInt":
        return cls(low, low.code.lit(0, low.type))

    @classmethod
    def select(cls, condition: Value, if_true: "WideUInt", if_false: "WideUInt") -> "WideUInt":
        low = condition.select(if_true.low, if_false.low)
        return cls(low, condition.select(if_true.high, if_false.high))

    @property
    def half_width(self) -> int:
        return self.low.type.bits

    def __add__(self, other: "WideUInt") -> "WideUInt":
        low = self.low + other.low
        return WideUInt(low, self.high + other.high + (low < self.low).cast(low.type))

    def __sub__(self, other: "WideUInt") -> "WideUInt":
        borrow = (self.low < other.low).cast(self.low.type)
        return WideUInt(self.low - other.low, self.high - other.high - borrow)

    def __mul__(self, other: "WideUInt") -> "WideUInt":
        product = WideUInt.from_product(self.low, other.low)
        return WideUInt(product.low, product.high + self.low * other.high + self.high * other.low)

    def __lt__(self, other: "WideUInt") -> Value:
        return (self.high == other.high).select(self.low < other.low, self.high < other.high)

    def is_not_equal(self, other: "WideUInt") -> Value:
        return (self.low != other.low) | (self.high != other.high)

    def __lshift__(self, count: Value) -> "WideUInt":
        """Shift by `count` modulo the full width.

        The bits that move between the halves take two shifts, because `count` may be 0.
        """
        low = self.low << count
        crosses_half = (count & self.half_width) != 0
        high = (self.high << count) | ((self.low >> 1) >> ~count)
        return WideUInt(crosses_half.select(0, low), crosses_half.select(low, high))

    def __rshift__(self, count: Value) -> "WideUInt":
        high = self.high >> count
        crosses_half = (count & self.half_width) != 0
        low = (self.low >> count) | ((self.high << 1) << ~count)
        return WideUInt(crosses_half.select(high, low), crosses_half.select(0, high))

    def clz(self) -> Value:
        """Return the number of leading zero bits, as a u32."""
        low_zeros = self.low.clz().cast(U32)
        high_zeros = self.high.clz().cast(U32)
        return (self.high == 0).select(low_zeros + self.half_width, high_zeros)

    def mul_hi(self, other: "WideUInt") -> "WideUInt":
        """Return the upper half of the full product with `other`."""
        extend = WideUInt.zero_extend
        first = WideUInt.from_product(self.low, other.high) + extend(self.low.mul_hi(other.low))
        second = WideUInt.from_product(self.high, other.low) + extend(first.low)
        carries = extend(first.high) + extend(second.high)
        return WideUInt.from_product(self.high, other.high) + carries

"""Mutants of instruction combining and instruction selection for integers."""

import numpy as np

from vyre_conform.mutants.definitions import Definition, DefinitionTracker
from vyre_conform.mutants.registry import register_interpreter
from vyre_conform.reference.casts import cast
from vyre_conform.reference.values import Values, to_bits
from vyre_spec.types import FLOATS, I32, I64, INTEGERS, SIGNED, U32, U64


@register_interpreter
class SignExtensionBecomesMask(DefinitionTracker):
    """a signed `x << c >> c` clears the high bits instead of extending the sign"""

    caught_by = "identities on i32"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition("shr", [Definition("shl", [_, left_count]) as shifted, count]) if (
                result.type in SIGNED and count.literal and count.is_same_value(left_count)
            ):
                return self.apply_operator("shr", to_bits(shifted.value), count.value)
        return None


@register_interpreter
class DivisionCancelsFactor(DefinitionTracker):
    """`x * c / c` is `x`, although the product may wrap"""

    caught_by = "operator pairs with equal literals on u32"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition("div", [Definition("mul", [x, factor]), divisor]) if (
                result.type in INTEGERS and divisor.literal and divisor.is_same_value(factor)
            ):
                return x.value
        return None


@register_interpreter
class DifferenceSignIsComparison(DefinitionTracker):
    """a signed `a - b < 0` is `a < b`, although the difference may wrap"""

    caught_by = "comparisons on i32"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition(
                "lt" | "le" | "gt" | "ge", [Definition("sub", [a, b]), Definition(literal=0)]
            ) if a.type in SIGNED:
                return self.apply_operator(result.op, a.value, b.value)
        return None


@register_interpreter
class BitFieldExtractDropsSign(DefinitionTracker):
    """a signed `x >> c & mask` is an unsigned bit field, even if it extends past the sign bit"""

    caught_by = "identities on i32"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition(
                "bit_and",
                [Definition("shr", [x, Definition("lit") as count]), Definition("lit") as mask],
            ) if x.type in SIGNED and mask.literal > 0 and not mask.literal & (mask.literal + 1):
                shifted = self.apply_operator("shr", to_bits(x.value), count.value)
                return self.apply_operator("bit_and", shifted, to_bits(mask.value))
        return None


@register_interpreter
class TruncationNarrowsShift(DefinitionTracker):
    """`u32(x << n)` of 64 bits is `u32(x) << n`, whose count wraps at 32"""

    caught_by = "mixed types on u64"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition("cast", [Definition("shl", [x, count])]) if (
                x.type in (U64, I64) and result.type in (U32, I32) and count.op != "lit"
            ):
                return self.apply_operator("shl", cast(x.value, result.type), count.value)
        return None


@register_interpreter
class RangeCheckAssumesOrderedBounds(DefinitionTracker):
    """`x >= a and x < b` is an unsigned `x - a < b - a`, even if `a` is above `b`"""

    caught_by = "identities on u32"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition(
                "and" | "bit_and",
                [
                    Definition("ge", [x, low]) | Definition("le", [low, x]),
                    Definition("lt" | "le" as op, [y, high]),
                ],
            ) if x.type in INTEGERS and x.is_same_value(y):
                offsets = (to_bits(bound.value - low.value) for bound in (x, high))
                return self.apply_operator(op, *offsets)
        return None


@register_interpreter
class TruncationMergesWithSaturation(DefinitionTracker):
    """`i32(i64(x))` of a float is `i32(x)`, which saturates instead of wrapping"""

    caught_by = "cast chains on f32"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition("cast", [Definition("cast", [x]) as wide]) if x.type in FLOATS and (
                (wide.type, result.type) in ((I64, I32), (U64, U32))
            ):
                return cast(x.value, result.type)
        return None


@register_interpreter
class AbsoluteValueIsNonnegative(DefinitionTracker):
    """`abs(x)` counts as nonnegative, so its division, shift or extension is unsigned"""

    caught_by = "range analysis on i32"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition("cast", [Definition("abs", type=source) as x]) if source in SIGNED:
                return cast(to_bits(x.value), result.type)
            case Definition(
                "div" | "mod" | "shr", [Definition("abs") as x, Definition("lit") as right]
            ) if x.type in SIGNED and right.literal > 0:
                return self.apply_operator(result.op, to_bits(x.value), to_bits(right.value))
        return None


@register_interpreter
class DivisionBypassIsSigned(DefinitionTracker):
    """an i64 division whose operands have zero high words uses the signed 32-bit instruction"""

    caught_by = "a / b * b + a % b on i64"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition("div" | "mod", [a, b]) if result.type is I64 and b.op != "lit":
                narrow = self.apply_operator(result.op, cast(a.value, I32), cast(b.value, I32))
                return np.where((a.value | b.value) >> 32, result.value, cast(narrow, U32))
        return None


@register_interpreter
class ConstantFolderComparesSigned(DefinitionTracker):
    """the constant folder compares u64 literals as i64"""

    caught_by = "constant folding on u64"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition(
                "lt" | "le" | "gt" | "ge" | "min" | "max",
                [Definition("lit") as a, Definition("lit") as b],
            ) if a.type is U64:
                return self.apply_operator(result.op, cast(a.value, I64), cast(b.value, I64))
        return None

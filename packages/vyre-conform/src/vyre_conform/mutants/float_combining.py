"""Mutants of instruction combining and constant propagation for floats."""

import numpy as np

from vyre_conform.mutants.definitions import Definition, DefinitionTracker
from vyre_conform.mutants.registry import register_interpreter
from vyre_conform.reference.casts import cast
from vyre_conform.reference.dispatch import Site
from vyre_conform.reference.values import Values, to_bits
from vyre_spec.types import BF16, F32, FLOATS, I32, INTEGERS, SIGNED

_INVERSE_COMPARISONS = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


@register_interpreter
class NegatedComparisonIgnoresNan(DefinitionTracker):
    """`not a < b` of floats is `a >= b`"""

    caught_by = "float comparisons on f32"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition("logical_not", [Definition(op, [a, b])]) if (
                op in _INVERSE_COMPARISONS and a.type in FLOATS
            ):
                return self.apply_operator(_INVERSE_COMPARISONS[op], a.value, b.value)
        return None


@register_interpreter
class SelectBecomesMinimum(DefinitionTracker):
    """`select(a < b, a, b)` of floats is `min(a, b)`, which differs for NaN and zeros"""

    caught_by = "float comparisons on f32"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition("select", [Definition("lt" | "gt" as op, [a, b]), first, second]) if (
                a.type in FLOATS and a.is_same_value(first) and b.is_same_value(second)
            ):
                return self.apply_operator("min" if op == "lt" else "max", a.value, b.value)
        return None


@register_interpreter
class FloatFactorsReassociate(DefinitionTracker):
    """`x * c * d` of floats is `x * (c * d)`"""

    caught_by = "float identities on f32"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition(
                "mul", [Definition("mul", [x, Definition("lit") as c]), Definition("lit") as d]
            ) if x.type in FLOATS:
                factor = self.apply_operator("mul", c.value, d.value)
                return self.apply_operator("mul", x.value, factor)
        return None


@register_interpreter
class ComparisonSkipsConversion(DefinitionTracker):
    """`f32(a) == f32(b)` compares the integers, although the casts may round"""

    caught_by = "mixed types on u32"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition(
                "eq" | "ne" | "lt" | "le" | "gt" | "ge",
                [Definition("cast", [a]) as converted, Definition("cast", [b])],
            ) if converted.type in FLOATS and a.type in INTEGERS and a.type is b.type:
                return self.apply_operator(result.op, a.value, b.value)
        return None


@register_interpreter
class WideningKeepsExcessPrecision(DefinitionTracker):
    """`f32(a * b)` of bf16 is the f32 result, which was never rounded to bf16"""

    caught_by = "mixed types on bf16"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition("cast", [Definition("add" | "sub" | "mul" | "div" as op, [a, b])]) if (
                a.type is BF16 and result.type is F32
            ):
                return self.apply_operator(op, cast(a.value, F32), cast(b.value, F32))
        return None


@register_interpreter
class FmaDropsZeroAddend(DefinitionTracker):
    """`fma(a, b, 0)` is `a * b`, which can be -0"""

    caught_by = "division, square root and fma"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition("fma", [a, b, Definition(literal=0)]):
                return self.apply_operator("mul", a.value, b.value)
        return None


@register_interpreter
class IntegerRoundTripIsTrunc(DefinitionTracker):
    """`f32(i32(x))` is `trunc(x)`, which does not saturate and keeps -0"""

    caught_by = "cast chains on f32"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition("cast", [Definition("cast", [x]) as integer]) if (
                x.type in FLOATS and x.type is result.type and integer.type in SIGNED
            ):
                return self.apply_operator("trunc", x.value)
        return None


@register_interpreter
class ConstantFolderDoesNotSaturate(DefinitionTracker):
    """a float literal that does not fit an i32 is folded to `MIN`, as x86 converts it"""

    caught_by = "constant casts on f32"

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition("cast", [Definition("lit") as x]) if (
                x.type in FLOATS and result.type is I32 and not abs(x.literal) < 1 << 31
            ):
                return np.full_like(result.value, -1 << 31)
        return None


@register_interpreter
class EqualityPropagatesZero(DefinitionTracker):
    """in the branch of `x == 0.0`, `x` is replaced by the literal, although it may be -0"""

    caught_by = "float conditions"

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        if site.statement.kind == "if":
            match self.peek_operand():
                case Definition("eq", [x, Definition(literal=0) as zero]) if x.type in FLOATS:
                    self._execute_with_replacement(site, values, x.value, zero.value)
                    return
        super().execute_statement(site, values)

    def _execute_with_replacement(
        self, site: Site, values: list[Values], original: Values, zero: Values
    ) -> None:
        """Execute the `if` at `site` with `zero` for `original` where its condition is true.

        `values` are the statement's evaluated operands, of which the first is the condition.
        """
        replacement = np.where(values[0], to_bits(zero), to_bits(original)).view(original.dtype)
        self._replace_variables(original, replacement)
        super().execute_statement(site, values)
        self._replace_variables(replacement, original)

    def _replace_variables(self, old: Values, new: Values) -> None:
        self.variables |= {name: new for name, value in self.variables.items() if value is old}

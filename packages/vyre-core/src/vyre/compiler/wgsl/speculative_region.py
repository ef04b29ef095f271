"""The fast path of speculation: native f32 arithmetic, with checks that record any inexactness.

Few values need a check, because each has `ExponentBounds`: a sum of multiples of 2^-126 is never
subnormal, and neither is a product of large enough numbers.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from vyre.compiler.wgsl.exponent_bounds import (
    MIN_NORMAL_EXPONENT,
    ExponentBounds,
    compute_result_bounds,
    get_constant_bounds,
    join_bounds,
)
from vyre.compiler.wgsl.intrinsics import Intrinsic
from vyre.compiler.wgsl.native_floats import F32_FORMAT, call_with_barriers
from vyre.compiler.wgsl.type_legalizer import TypeLegalizer
from vyre_spec import F32, U32, Value
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.builder import FunctionBuilder
from vyre_spec.limits import U32_MAX
from vyre_spec.node import construct_unvalidated

MIN_EXPONENTS = {"add": -50, "sub": -50, "mul": -50, "div": -50, "sqrt": -50, "fma": -40}
"""For each operator, the lowest exponent that passes an operand check. Lower ones are rare."""
_MIN_INTERMEDIATE_EXPONENT = MIN_NORMAL_EXPONENT // 2
"""The same within a math function, whose high powers and rounding errors are often lower."""


class _TrackedFloat(NamedTuple):
    opaque: Value
    """The float's bits, behind an optimization barrier."""
    bounds: ExponentBounds


_VARIABLE_BOUNDS = ExponentBounds(MIN_NORMAL_EXPONENT, MIN_NORMAL_EXPONENT)


def _get_binade(value: Value) -> Value:
    """Return the power of two at or below the neighbor of `value` toward zero.

    That determines the smaller of the two gaps around `value`.
    """
    return ((value.bitcast(U32) - 1) & F32_FORMAT.infinity).bitcast(F32)


def _get_doubled_magnitude(value: Value) -> Value:
    """Return the bits of the f32 `value` shifted left by one, which drops the sign."""
    return value.bitcast(U32) << 1


class SpeculativeRegion:
    """Emits one fast path into `builder`. Its NaNs have whatever bits the hardware produces."""

    def __init__(self, builder: TypeLegalizer) -> None:
        self._builder = builder
        self.target = builder.target
        self._scope = builder.scope
        self._tracked: dict[Hashable, _TrackedFloat] = {}
        self._min_magnitudes = {
            exponent: builder.var(U32_MAX)
            for exponent in sorted({_MIN_INTERMEDIATE_EXPONENT, *MIN_EXPONENTS.values()})
        }
        """For each minimum exponent, the lowest sort key of the operands checked against it."""
        self._may_be_wrong = builder.var(False)

    def has_failed(self) -> Value:
        """Return whether any check so far has failed."""
        has_failed = self._may_be_wrong.get()
        for exponent, min_magnitude in self._min_magnitudes.items():
            limit = 2 * ((exponent + F32_FORMAT.bias) << F32_FORMAT.fraction_bits) - 1
            has_failed |= self._builder.compute(min_magnitude.expr, U32) < limit
        return has_failed

    def make_opaque(self, value: Value) -> Value:
        """Return the f32 `value` behind an optimization barrier."""
        return self._builder.call_intrinsic(Intrinsic.OPT_BARRIER_LEFT, F32, value)

    def expose_bits(self, value: Value) -> Value:
        """Return `value` for a use that observes its bits. A NaN fails the region."""
        opaque = self.make_opaque(value)
        self._may_be_wrong |= self._builder.apply("is_nan", opaque)
        return opaque

    def record_variable_read(self, value: Value) -> None:
        """Record the bounds of a `value` that was read from a mutable variable, if it is an f32.

        An integer is skipped: a float bitcast from it has the same key, and has no such bounds.
        """
        if value.type is F32:
            self._tracked.setdefault(value.key, _TrackedFloat(value, _VARIABLE_BOUNDS))

    def propagate_bounds(self, result: Value, sources: Sequence[Value]) -> None:
        """Record that `result` has the magnitude of one of `sources`, if they all have bounds."""
        if result.constant is not None or result.key in self._tracked:
            return
        alternatives = [tracked.bounds for x in sources if (tracked := self._find_tracked(x))]
        if len(alternatives) == len(sources):
            with self._enter_defining_scope(result):
                opaque = self._builder.emit_call(Intrinsic.OPT_BARRIER_LEFT, F32, [result])
            self._tracked[result.key] = _TrackedFloat(opaque, join_bounds(alternatives))

    def prepare_for_variable(self, value: Value) -> Value:
        """Return `value`, checked if necessary so that it has the bounds of a mutable variable."""
        tracked = self._find_tracked(value)
        if tracked is None or tracked.bounds.ulp_exponent < MIN_NORMAL_EXPONENT:
            tracked = self._emit_check(value, MIN_EXPONENTS["add"])
        return tracked.opaque

    def try_emit_native(
        self, op: str, operands: Sequence[Value], *, is_intermediate: bool
    ) -> Value | None:
        """Emit `op` on `operands` natively, and return the result.

        `is_intermediate` is whether `op` is part of the definition of a math function.
        Return None if no check can show that it is exact, as with a tiny constant operand.
        """
        if op in ("fma", "div", "sqrt") and not self._builder.target.fused_fma:
            return None
        min_exponent = MIN_EXPONENTS[op]
        if op in ("div", "sqrt"):
            checked = [self._require_min_exponent(operand, min_exponent) for operand in operands]
            return self._emit_divide(*checked) if op == "div" else self._emit_sqrt(*checked)
        thresholds = [_MIN_INTERMEDIATE_EXPONENT] * is_intermediate + [min_exponent]
        for threshold in thresholds:
            if bounds := self._check_operands(op, operands, threshold):
                break
        else:
            return None
        arguments = [self._track(operand, min_exponent).opaque for operand in operands]
        if op == "fma" and self.target.keeps_fma and (operands[2].constant or 0) % F32_FORMAT.sign:
            # Only by splitting the `fma` could a driver fold an addend other than zero.
            arguments[2] = operands[2]
        result = self._emit_instruction(op, *arguments)
        self._tracked[result.key] = _TrackedFloat(result, bounds)
        return result

    def _check_operands(
        self, op: str, operands: Sequence[Value], min_exponent: int
    ) -> ExponentBounds | None:
        """Check `operands` against `min_exponent`, lowest first, until `op` on them has bounds.

        Return those bounds, or None if checking every operand is not enough.
        """

        def get_bounds(operand: Value) -> ExponentBounds:
            return self._track(operand, MIN_EXPONENTS[op]).bounds

        for operand in sorted(operands, key=lambda operand: get_bounds(operand).ulp_exponent):
            if compute_result_bounds(op, list(map(get_bounds, operands))):
                break
            if operand.constant is None:
                self._require_min_exponent(operand, min_exponent)
        return compute_result_bounds(op, list(map(get_bounds, operands)))

    def _track(self, value: Value, min_exponent: int) -> _TrackedFloat:
        """Return `value` with its bounds. If it has none, check it against `min_exponent`."""
        return self._find_tracked(value) or self._emit_check(value, min_exponent)

    def _require_min_exponent(self, value: Value, min_exponent: int) -> Value:
        """Return `value` behind a barrier, checked unless its bounds imply `min_exponent`."""
        tracked = self._find_tracked(value)
        if tracked is None or tracked.bounds.min_exponent < min_exponent:
            tracked = self._emit_check(value, min_exponent)
        return tracked.opaque

    def _emit_divide(self, x: Value, y: Value) -> Value:
        """Return `x / y` after one Newton step, which almost always gives the nearest float.

        The region fails unless the residual proves that it did.
        """
        b = self._builder
        emit = self._emit_instruction
        reciprocal = call_with_barriers(b, Intrinsic.F32_DIV, b.lit(1.0), y)
        estimate = emit("mul", x, reciprocal)
        negated_y = -y
        quotient = emit("fma", emit("fma", negated_y, estimate, x), reciprocal, estimate)
        half_ulp = emit("mul", _get_binade(quotient), self._make_opaque_constant(2.0**-24))
        self._check_residual(emit("fma", negated_y, quotient, x), emit("mul", y, half_ulp), x)
        # With 0 < |y| < 2^50, no value above is subnormal, and 0 / y is not NaN.
        self._may_be_wrong |= _get_doubled_magnitude(y) - 1 >= 2 * (F32_FORMAT.one + (50 << 23))
        # The Newton step loses the sign of a zero.
        return (quotient.bitcast(U32) | (estimate.bitcast(U32) & F32_FORMAT.sign)).bitcast(F32)

    def _emit_sqrt(self, x: Value) -> Value:
        """Return the square root of `x` after one Newton step, checked as in `_emit_divide`."""
        b = self._builder
        emit = self._emit_instruction
        estimate = call_with_barriers(b, Intrinsic.F32_SQRT, x)
        slope = call_with_barriers(b, Intrinsic.F32_DIV, b.lit(0.5), estimate)
        root = emit("fma", emit("fma", -estimate, estimate, x), slope, estimate)
        ulp = emit("mul", _get_binade(root), self._make_opaque_constant(2.0**-23))
        self._check_residual(emit("fma", -root, root, x), emit("mul", root, ulp), x)
        return (_get_doubled_magnitude(x) == 0).select(x, root)

    def _check_residual(self, residual: Value, bound: Value, operand: Value) -> None:
        """Fail the region unless `|residual| < |bound| < infinity`, or `operand` is zero."""
        magnitude = _get_doubled_magnitude(residual)
        limit = _get_doubled_magnitude(bound)
        is_nearest = (magnitude < limit) & (limit < 2 * F32_FORMAT.infinity)
        self._may_be_wrong |= ~is_nearest & (_get_doubled_magnitude(operand) != 0)

    def _make_opaque_constant(self, number: float) -> Value:
        b = self._builder
        return b.call_intrinsic(Intrinsic.OPT_BARRIER_RIGHT, F32, b.lit(number))

    def _emit_instruction(self, op: str, *operands: Value) -> Value:
        """Emit the native `op` on `operands`, so that the driver cannot fuse or reorder it."""
        b = self._builder
        if not b.target.keeps_fma:
            return call_with_barriers(b, Intrinsic[f"F32_{op.upper()}"], *operands)
        if op != "fma":
            x, y = operands
            constant = self._make_opaque_constant({"add": 1.0, "sub": -1.0, "mul": -0.0}[op])
            operands = (x, y, constant) if op == "mul" else (y, constant, x)
        return b.call_intrinsic(Intrinsic.F32_FMA, F32, *operands)

    def _find_tracked(self, value: Value) -> _TrackedFloat | None:
        """Return `value` with its bounds, if it is tracked or is a constant and not subnormal."""
        bounds = None if value.constant is None else get_constant_bounds(value.constant)
        if bounds is None:
            return self._tracked.get(value.key)
        return _TrackedFloat(self.make_opaque(value), bounds)

    @contextmanager
    def _enter_defining_scope(self, value: Value) -> Iterator[None]:
        """Emit into the scope that defines `value`, or the region's if that one encloses it."""
        b = self._builder
        current_scope = b.scope
        b.scope = max(self._scope, value.scope or self._scope, key=lambda scope: scope.depth)
        yield
        b.scope = current_scope

    def _emit_check(self, value: Value, min_exponent: int) -> _TrackedFloat:
        """Fail the region if `value` is nonzero and below `2**min_exponent`. Return it tracked.

        The check is emitted in the scope that defines `value`, which hoists it out of loops.
        """
        b = self._builder
        previous = self._tracked.get(value.key)
        ulp_exponent = min_exponent - F32_FORMAT.fraction_bits
        with self._enter_defining_scope(previous.opaque if previous else value):
            if previous:
                opaque = previous.opaque
                ulp_exponent = max(ulp_exponent, previous.bounds.ulp_exponent)
            else:
                opaque = b.emit_call(Intrinsic.OPT_BARRIER_LEFT, F32, [value])
            # The shift drops the sign, and subtracting one wraps a zero to the highest key.
            one = b.lit(1)
            doubled = FunctionBuilder.emit_operation(b, "shl", [opaque, one], U32)
            sort_key = FunctionBuilder.emit_operation(b, "sub", [doubled, one], U32)
            variable = self._min_magnitudes[min_exponent]
            minimum = construct_unvalidated(
                e.Binary, kind="binary", op="min", left=variable.expr, right=sort_key.expr
            )
            b.emit(
                construct_unvalidated(
                    s.Assign, at=b.at, kind="assign", name=variable.key, value=minimum
                )
            )
        tracked = _TrackedFloat(opaque, ExponentBounds(min_exponent, ulp_exponent))
        self._tracked[value.key] = self._tracked[opaque.key] = tracked
        return tracked

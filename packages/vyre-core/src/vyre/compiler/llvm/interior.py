"""Loop partitioning: a second version of a program, for the interior of each row of the grid.

Along a row, many values are *affine*: a constant stride times the invocation id, plus something
that the row fixes. A comparison of such a value changes its outcome only at the edges. The interior
version assumes the outcomes that make it simplest, so it has no bounds checks, edge cases or masks.
A *guard* computes for how many invocations from a given one those assumptions hold.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from vyre.compiler.llvm.type_legalizer import TypeLegalizer
from vyre.compiler.lowering.rule_table import RuleTable
from vyre.compiler.passes.dead_code import eliminate_dead_code
from vyre_spec import I32, U32, Access, Program, Type, Value
from vyre_spec import expressions as e
from vyre_spec.limits import U32_MAX
from vyre_spec.statements import Stmt
from vyre_spec.types import get_integer_range
from vyre_spec.walk import get_operands

_MAX_STRIDE = 1 << 16
_CONNECTIVES = {"and": True, "bit_and": True, "or": False, "bit_or": False}
"""The outcome of each operator that fixes both of its operands."""


class InteriorLegalizer(TypeLegalizer):
    """Builds the interior version of `source`, for rows that lie along `axis`."""

    def __init__(self, source: Program, rules: RuleTable, axis: int) -> None:
        super().__init__(source, rules)
        self._row_id = e.Id(kind="invocation_id", axis=axis)
        self._strides: dict[Hashable, int] = {}
        """The stride of each affine variable. One that the row fixes has stride 0."""
        self._is_emitting_guard = False
        self._assumptions_hold = self.lit(True)
        self._further_count = self.lit(U32_MAX - 1)
        """The number of later invocations for which the assumptions hold too."""

    def build_guard(self) -> tuple[tuple[Stmt, ...], e.Expr]:
        """Return statements and a result: the number of interior invocations from this one on."""
        with self._emit_guard():
            run_length = self._assumptions_hold.select(self._further_count + 1, 0).expr
        definitions = [
            x for x in self.scope.statements if x.kind == "let" and x.value.kind != "atomic"
        ]
        return eliminate_dead_code(definitions, run_length), run_length

    def try_assume(self, condition: Value, outcome: bool) -> bool:
        """Assume that `condition` has `outcome`, if the guard can test that. Return whether so."""
        terms = self._split_condition(condition, outcome)
        if terms is None or self.scope.depth:
            return False
        with self._emit_guard():
            for term, term_outcome in terms:
                self._add_to_guard(term, term_outcome)
        return True

    def is_row_invariant(self, value: Value) -> bool:
        return self._get_stride(value.expr) == 0

    def simplify_bounds_check(self, is_in_bounds: Value) -> Value:
        return self.lit(True) if self.try_assume(is_in_bounds, True) else is_in_bounds

    def emit_operation(self, op: str, operands: Sequence[Value], result: Type) -> Value:
        if not (self._is_emitting_guard or self.scope.depth):
            simplified = self._simplify_edge_case(op, operands)
            if simplified is not None:
                return simplified
        return super().emit_operation(op, operands, result)

    def compute(self, expression: e.Expr, type_: Type, name: str | None = None) -> Value:
        value = super().compute(expression, type_, name)
        if not self.scope.depth and name is None:  # only a mutable variable is given a name
            stride = self._infer_stride(expression)
            if stride is not None and 0 <= stride <= _MAX_STRIDE:
                self._strides[value.key] = stride
        return value

    def _simplify_edge_case(self, op: str, operands: Sequence[Value]) -> Value | None:
        """Simplify `op` on `operands` inside a row, or return None if no rule applies.

        The rules cover clamping, wrapping and a sign test of an affine value.
        """
        strides = [self._get_stride(operand.expr) for operand in operands]
        first = operands[0]
        last = operands[-1]
        match op, strides:
            case "min" | "max", [0, int(stride)] if stride > 0:
                return self._simplify_edge_case(op, (last, first))
            case "min" | "max" | "mod", [int(stride), 0] if stride > 0 and (op, first.type) != (
                "mod",
                I32,
            ):
                with self._emit_guard():
                    condition = {"min": first <= last, "max": last <= first, "mod": first < last}[
                        op
                    ]
                return first if self.try_assume(condition, True) else None
            case "lt", [int(stride), 0] if stride > 0 and last.constant == 0 and first.type is I32:
                with self._emit_guard():
                    is_negative = first < last
                return self.lit(False) if self.try_assume(is_negative, False) else None
            case "select", [_, int(if_true), int(if_false)] if min(if_true, if_false) == 0:
                outcome = if_true > 0
                if if_true != if_false and self.try_assume(first, outcome):
                    return operands[1] if outcome else last
        return None

    def _split_condition(self, condition: Value, outcome: bool) -> list[tuple[Value, bool]] | None:
        """Return the comparisons and outcomes that imply `outcome` of `condition`, or None."""
        if condition.constant is not None:
            return [] if condition.constant == outcome else None
        op, operands = self.get_definition(condition)
        strides = [self._get_stride(operand.expr) for operand in operands]
        if op == "logical_not":
            return self._split_condition(operands[0], not outcome)
        if op in ("lt", "le") or (op in ("eq", "ne") and outcome == (op == "ne")):
            if strides.count(0) == 1 and None not in strides and operands[0].type in (U32, I32):
                return [(condition, outcome)]
        elif _CONNECTIVES.get(op) == outcome and self._get_stride(condition.expr) != 0:
            left, right = (self._split_condition(operand, outcome) for operand in operands)
            return None if left is None or right is None else left + right
        return [(condition, outcome)] if self._get_stride(condition.expr) == 0 else None

    def _add_to_guard(self, term: Value, outcome: bool) -> None:
        """Require `outcome` of `term`, which the row fixes or which compares an affine value."""
        self._assumptions_hold &= term if outcome else ~term
        op, operands = self.get_definition(term)
        strides = [self._get_stride(operand.expr) or 0 for operand in operands]
        if op not in ("lt", "le", "eq", "ne") or not any(strides):
            return
        value, limit = operands if strides[0] else reversed(operands)
        if op in ("eq", "ne"):
            highest = limit - 1
        elif outcome == bool(strides[0]):  # the limit is above the value
            highest = limit - int((op == "lt") == outcome)
        else:
            highest = self.lit(get_integer_range(value.type)[-1], value.type)
        self._further_count = self._further_count.min((highest - value).cast(U32) / max(strides))

    def _get_stride(self, atom: e.Expr) -> int | None:
        """Return the stride of `atom` along the row, or None if it is not affine."""
        return self._strides.get(atom.name) if atom.kind == "var" else int(atom == self._row_id)

    def _infer_stride(self, node: e.Expr) -> int | None:
        if node.kind == "load":
            is_uniform = self.buffers[int(node.buffer)].access is Access.UNIFORM
            return 0 if is_uniform and node.index.kind == node.inner[0].kind == "lit" else None
        if not isinstance(node, e.Application | e.Cast):
            return None
        strides = list(map(self._get_stride, get_operands(node)))
        match node, strides:
            case _, _ if set(strides) == {0}:
                return 0
            case e.Cast(target=Type.U32 | Type.I32), [stride]:
                return stride
            case e.Binary(op="add"), [int(left), int(right)]:
                return left + right
            case e.Binary(op="sub"), [int(left), int(right)]:
                return left - right
            case e.Binary(op="mul", right=e.Lit(bits=factor)), [int(left), _]:
                return left * factor
        return None

    @contextmanager
    def _emit_guard(self) -> Iterator[None]:
        """Emit the block's operations as they are, for the guard to use."""
        was_emitting_guard = self._is_emitting_guard
        self._is_emitting_guard = True
        yield
        self._is_emitting_guard = was_emitting_guard

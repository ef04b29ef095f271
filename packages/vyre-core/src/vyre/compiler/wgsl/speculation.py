"""Speculative execution: exact f32 at close to native speed, on hardware that flushes subnormals.

A test and a branch after each operation cost ten times the operation. So a region of statements
without side effects first runs on a fast path, with native instructions and a few branch-free
checks. If a check fails, the region runs again on a slow path, with the ordinary exact rules.
"""

from collections.abc import Sequence
from itertools import groupby

from vyre.compiler.passes.rewriter import IRRewriter, find_assigned_variables
from vyre.compiler.wgsl.speculative_region import MIN_EXPONENTS, SpeculativeRegion
from vyre.compiler.wgsl.target import WgslTarget
from vyre.compiler.wgsl.type_legalizer import TypeLegalizer
from vyre_spec import F32, Type, Value, Variable
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.operators import EXACT_MATH_OPERATORS, MATH_OPERATORS
from vyre_spec.program import iter_nodes
from vyre_spec.transcendentals import definition
from vyre_spec.walk import get_blocks, iter_statements

_MIN_REGION_OPERATIONS = 3
"""A region with fewer f32 operations is not worth emitting twice, unless it contains a loop."""
_MAGNITUDE_PRESERVING_OPS = ("negate", "abs", "select")


def _is_repeatable(statement: s.Stmt, is_in_loop: bool = False) -> bool:
    """Return whether `statement` has no side effect and no jump out of the region.

    If `is_in_loop`, a loop inside the region encloses it, so `break` and `continue` are allowed.
    """
    if statement.kind == "let":
        return not isinstance(statement.value, e.Atomic | e.Collective)
    if statement.kind in ("if", "loop", "block"):
        is_in_loop = is_in_loop or statement.kind == "loop"
        return all(
            _is_repeatable(nested, is_in_loop)
            for block in get_blocks(statement)
            for nested in block
        )
    return statement.kind == "assign" or (is_in_loop and statement.kind in ("break", "continue"))


def _is_inlined(op: str, target: WgslTarget) -> bool:
    """Return whether the fast path on `target` has the definition of the f32 `op`, not a call."""
    if op == "copysign":  # it observes the sign of a NaN
        return True
    return op in MATH_OPERATORS and target.fused_fma and not target.shares_fma


class Speculator:
    """Finds speculative regions and emits them into `builder`. `types` has each variable's type."""

    def __init__(self, builder: TypeLegalizer, types: dict[str, Type]) -> None:
        self._builder = builder
        self._types = types
        self.is_enabled = (
            builder.target.speculate and not builder.has_fast_floats and F32 in types.values()
        )
        """False also while a region is being emitted, because regions do not nest."""

    def rewrite_block(self, rewriter: IRRewriter, body: Sequence[s.Stmt]) -> bool:
        """Emit `body` with `rewriter`, speculating where profitable.

        Return whether `body` has an unconditional jump.
        """
        last_use_indices = {
            node.name: index
            for index, statement in enumerate(body)
            for node in iter_nodes([statement])
            if node.kind == "var" or node.kind == "assign"
        }
        end_index = 0
        for is_repeatable, group in groupby(body, _is_repeatable):
            statements = list(group)
            end_index += len(statements)
            if is_repeatable and self._is_profitable(statements):
                live_out_names = [
                    statement.name
                    for statement in statements
                    if statement.kind == "let"
                    and last_use_indices.get(statement.name, 0) >= end_index
                ]
                self._emit_region(rewriter, statements, live_out_names)
            elif any(map(rewriter.visit_statement, statements)):
                return True
        return False

    def _is_profitable(self, body: Sequence[s.Stmt]) -> bool:
        statements = list(iter_statements(body))
        operation_count = sum(
            self._count_native_operations(getattr(statement.value, "op", ""))
            for statement in statements
            if statement.kind == "let" and self._types[statement.name] is F32
        )
        has_loop = any(statement.kind == "loop" for statement in statements)
        return operation_count >= (1 if has_loop else _MIN_REGION_OPERATIONS)

    def _count_native_operations(self, op: str) -> int:
        """Return a lower bound on the instructions that the f32 `op` has on the fast path."""
        if op not in EXACT_MATH_OPERATORS and _is_inlined(op, self._builder.target):
            return _MIN_REGION_OPERATIONS
        return int(op in MIN_EXPONENTS)

    def _emit_region(
        self, rewriter: IRRewriter, body: Sequence[s.Stmt], live_out_names: list[str]
    ) -> None:
        """Emit the fast path and the slow path of `body`, and then define `live_out_names`.

        `rewriter` emits the statements, and holds the variables by name.
        """
        b = self._builder
        outer_values = rewriter.variables
        declared_names = {node.name for node in iter_statements(body) if node.kind == "let"}
        assigned_variables = {
            name: _require_variable(outer_values[name])
            for name in sorted(find_assigned_variables(body) - declared_names)
        }
        initial_values = {name: variable.get() for name, variable in assigned_variables.items()}
        read_names = {node.name for node in iter_nodes(body) if node.kind == "var"}
        invariant_names = (read_names & rewriter.mutable_names) - declared_names
        invariant_values = {
            name: b.let(outer_values[name])
            for name in sorted(invariant_names - assigned_variables.keys())
        }
        self.is_enabled = False
        region_values = rewriter.variables = outer_values | invariant_values

        region = SpeculativeRegion(b)
        fast_path = _FastPathRewriter(rewriter, region)
        for name, variable in assigned_variables.items():
            variable.set(fast_path.convert_stored_value(initial_values[name]))
        fast_path.visit_block(body)
        results = {name: b.var(region_values[name]) for name in live_out_names}
        for variable in (*results.values(), *assigned_variables.values()):
            if variable.type is F32:
                variable.set(region.expose_bits(variable.get()))

        with b.if_(region.has_failed()):
            for name, variable in assigned_variables.items():
                variable.set(initial_values[name])
            rewriter.visit_block(body)
            for name, variable in results.items():
                variable.set(region_values[name])

        rewriter.variables = outer_values
        self.is_enabled = True
        for name, variable in results.items():
            outer_values[name] = variable if name in rewriter.mutable_names else variable.get()


class _FastPathRewriter(IRRewriter):
    """Emits f32 arithmetic natively through `region`. It shares the state of `outer`.

    `is_definition` is whether it emits the definition of a math function whose result does not
    depend on the bits of a NaN.
    """

    def __init__(
        self, outer: IRRewriter, region: SpeculativeRegion, *, is_definition: bool = False
    ) -> None:
        super().__init__(outer.program, outer.builder)
        self.memories = outer.memories
        self.variables = outer.variables
        self.mutable_names = outer.mutable_names
        self._outer = outer
        self._region = region
        self._is_definition = is_definition

    def _inline_definition(self, op: str, operands: list[Value]) -> Value:
        function = definition(op, F32)
        program = self.program.model_copy(update={"functions": (function,), "entry": ()})
        outer = IRRewriter(program, self.builder)
        callee = _FastPathRewriter(outer, self._region, is_definition=op != "copysign")
        return callee.inline_call(function, operands)

    def convert_stored_value(self, value: Value) -> Value:
        return self._region.prepare_for_variable(value) if value.type is F32 else value

    def visit_loop(self, node: s.Loop, start: Value, stop: Value) -> None:
        """Emit the loop `node` from `start` to `stop`, with no iterations after a failed check.

        A wrong bound could be huge.
        """
        if None in (start.constant, stop.constant):
            stop = self._region.has_failed().select(0, stop)
        super().visit_loop(node, start, stop)

    def visit_loop_body(self, node: s.Loop) -> None:
        """Emit the body of `node`, exiting after a failed check if it relies on a `break`."""
        if any(statement.kind == "break" for statement in iter_statements(node.body)):
            with self.builder.if_(self._region.has_failed()):
                self.builder.break_()
        super().visit_loop_body(node)

    def visit_expression(self, node: e.Expr, values: list[Value]) -> Value:
        if values and values[0].type is F32:
            if node.kind == "bitcast" and self._is_definition:
                values = [self._region.make_opaque(values[0])]
            elif node.kind == "bitcast":
                values = [self._region.expose_bits(values[0])]
            elif node.kind == "cast" and node.target is F32:
                return values[0]  # it only canonicalizes a NaN, whose bits are never exposed
            elif isinstance(node, e.Application) and node.op in MIN_EXPONENTS:
                result = self._region.try_emit_native(
                    node.op, values, is_intermediate=self._is_definition
                )
                if result is not None:
                    return result
            elif isinstance(node, e.Application) and _is_inlined(node.op, self._region.target):
                return self._inline_definition(node.op, values)
        if node.kind != "var":
            value = self._outer.visit_expression(node, values)
            if value.type is F32 and getattr(node, "op", node.kind) in _MAGNITUDE_PRESERVING_OPS:
                self._region.propagate_bounds(value, [x for x in values if x.type is F32])
            return value
        value = super().visit_expression(node, values)
        if isinstance(self.variables[node.name], Variable):
            self._region.record_variable_read(value)
        return value


def _require_variable(value: Value) -> Variable:
    assert isinstance(value, Variable)
    return value

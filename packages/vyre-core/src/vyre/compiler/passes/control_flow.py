"""If-conversion and full loop unrolling, for a target whose compiler does not do them."""

from collections.abc import Sequence

from vyre.compiler.passes.rewriter import IRRewriter, find_assigned_variables
from vyre_spec import Value, Variable
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.operators import MATH_OPERATORS
from vyre_spec.walk import collect_expressions, evaluate_expression, iter_statements

_MAX_SPECULATED_OPERATIONS = 12
_MAX_UNROLLED_OPERATIONS = 256
_SLOW_OPS = ("div", "mod", "sqrt", *MATH_OPERATORS)


class ControlFlowFlattener(IRRewriter):
    """Turns short branches into selects, and loops of a few constant trips into straight code.

    That copies traps, so each must already identify its site: see `number_trap_sites`.
    """

    def visit_if(self, node: s.If, condition: Value) -> bool:
        # Serial code has no lanes to mask, and selects would lengthen its dependency chains.
        is_serial = self.program.workgroup_invocations == 1
        if is_serial or condition.constant is not None or not _can_speculate(node):
            return super().visit_if(node, condition)
        self._speculate_arms(node, condition, self.builder.lit(True))
        return False

    def visit_loop(self, node: s.Loop, start: Value, stop: Value) -> None:
        if start.constant is None or stop.constant is None:
            return super().visit_loop(node, start, stop)
        trips = range(start.constant, stop.constant)
        if not _can_unroll(node, len(trips)):
            return super().visit_loop(node, start, stop)
        for counter in trips:
            self.variables[node.var] = self.builder.lit(counter)
            self.visit_block(node.body)
        return None

    def _speculate_arms(self, node: s.If, condition: Value, is_active: Value) -> None:
        self._speculate_block(node.then, is_active & condition)
        if node.otherwise:
            self._speculate_block(node.otherwise, is_active & ~condition)

    def _speculate_block(self, body: Sequence[s.Stmt], is_active: Value) -> None:
        """Emit `body` unconditionally. Its assignments take effect only if `is_active`."""
        for statement in body:
            match statement.kind:
                case "assign":
                    variable = self.variables[statement.name]
                    assert isinstance(variable, Variable)
                    value = evaluate_expression(statement.value, self.visit_expression)
                    variable.set(is_active.select(value, variable))
                case "if":
                    condition = evaluate_expression(statement.cond, self.visit_expression)
                    self._speculate_arms(statement, condition, is_active)
                case _:
                    self.visit_statement(statement)


class BranchEliminator(IRRewriter):
    """Turns a pure function without loops into straight-line code in SSA form."""

    def visit_statement(self, node: s.Stmt) -> bool:
        if node.kind == "let" or node.kind == "assign":
            self.variables[node.name] = evaluate_expression(node.value, self.visit_expression)
            return False
        return super().visit_statement(node)

    def visit_if(self, node: s.If, condition: Value) -> bool:
        outer = self.variables
        arms = []
        for arm in (node.then, node.otherwise):
            self.variables = dict(outer)
            self.visit_block(arm)
            arms.append(self.variables)
        self.variables = outer
        for name in sorted(find_assigned_variables([node]) & outer.keys()):
            outer[name] = condition.select(arms[0][name], arms[1][name])
        return False


def _can_speculate(node: s.If) -> bool:
    """Return whether the arms of `node` only assign variables, with a few fast operations."""
    operation_count = 0
    for statement in iter_statements(node.then + node.otherwise):
        if statement.kind not in ("let", "assign", "if"):
            return False
        for operation in collect_expressions(statement):
            if isinstance(operation, e.Load | e.Atomic | e.Call | e.Collective):
                return False
            if isinstance(operation, e.Binary | e.Unary) and operation.op in _SLOW_OPS:
                return False
            operation_count += bool(operation.operand_fields)
        if operation_count > _MAX_SPECULATED_OPERATIONS:
            return False
    return True


def _can_unroll(node: s.Loop, trip_count: int) -> bool:
    """Return whether `trip_count` copies of the body of `node` are short, and have no jumps."""
    operation_count = 0
    for statement in iter_statements(node.body):
        if statement.kind not in ("let", "assign", "store", "if", "trap", "eval"):
            return False
        operations = [x for x in collect_expressions(statement) if x.operand_fields]
        if any(isinstance(operation, e.Call | e.Collective) for operation in operations):
            return False
        operation_count += 1 + len(operations)
        if operation_count * trip_count > _MAX_UNROLLED_OPERATIONS:
            return False
    return trip_count <= _MAX_UNROLLED_OPERATIONS

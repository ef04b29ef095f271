"""Checks of statements: scopes, access modes, and the control flow for uniformity analysis."""

from collections.abc import Sequence
from dataclasses import dataclass

from vyre_spec import limits
from vyre_spec import statements as s
from vyre_spec.program import Access, Function
from vyre_spec.types import ACCUMULABLE, BOOL, U32, Type
from vyre_spec.validation.diagnostics import DiagnosticCode, Path, extend_path
from vyre_spec.validation.expressions import Context, ExpressionChecker, Variable
from vyre_spec.validation.size_limits import InlinedSize, check_size
from vyre_spec.validation.uniformity import TaintNode, join_taint

_DIVERGENCE_FIX = (
    "this must be uniform across the workgroup, so no condition, loop bound, break, continue or "
    "return that leads to it may depend on local ids, writable memory or atomics"
)


@dataclass
class _Exits:
    """The taint of the control flow at the jumps visited so far, grouped by jump target."""

    any: TaintNode | None = None
    returns: TaintNode | None = None
    iterations: TaintNode | None = None
    """The innermost loop's control flow, tainted by any divergent early exit."""


class _BodyChecker(ExpressionChecker):
    def __init__(self, context: Context, path: Path, *, pure: bool) -> None:
        super().__init__(context, path, pure=pure)
        self.exits = _Exits()

    def declare_variable(
        self, name: str, type_: Type | None, source: TaintNode | None, path: Path, *, mutable: bool
    ) -> None:
        if name in self.variables:
            self.add_diagnostic(
                DiagnosticCode.SHADOWING, path, f"{name!r} is already in scope", "use another name"
            )
        else:
            self.variables[name] = Variable((type_, TaintNode(source)), mutable)

    def check_statements(self, body: Sequence[s.Stmt], path: Path) -> None:
        if not body:
            return
        self.size.depth = max(self.size.depth, self.depth)
        if self.depth > limits.MAX_STATEMENT_DEPTH:
            self.report_too_deep(
                "statements", limits.MAX_STATEMENT_DEPTH, (path, 0), "flatten them"
            )
            return
        self.size.statements += len(body)
        if self.size.statements > limits.MAX_STATEMENTS:
            check_size(self.size, self.context.collector)
        for index, statement in enumerate(body):
            self._check_statement(statement, (path, index))

    def _check_scope(
        self, body: Sequence[s.Stmt], path: Path, flow: TaintNode | None, outer_count: int
    ) -> None:
        """Check the nested block `body`, then drop all but the first `outer_count` variables.

        `path` locates `body`, and `flow` is the taint of the control flow that reaches it.
        """
        outer_flow = self.flow
        self.flow = flow
        self.depth += 1
        self.check_statements(body, path)
        self.depth -= 1
        self.flow = outer_flow
        while len(self.variables) > outer_count:
            self.variables.popitem()

    def _check_statement(self, node: s.Stmt, path: Path) -> None:
        match node.kind:
            case "let":
                type_, source = self.check_expression(node.value, (path, "value"))
                self.declare_variable(node.name, type_, source, (path, "name"), mutable=True)
            case "assign":
                self._check_assign(node, path)
            case "store":
                buffer, (type_, _) = self.check_access(node, path)
                self.check_type(type_, node.value, (path, "value"), "the stored value")
                if buffer and not buffer.access.writable:
                    message = f"{buffer.access} buffer {buffer.name!r} is written"
                    self.add_diagnostic(
                        DiagnosticCode.READ_ONLY, (path, "buffer"), message, "make it read_write"
                    )
            case "accumulate":
                self._check_accumulate(node, path)
            case "if":
                cond = self.check_type(BOOL, node.cond, (path, "cond"), "a condition")
                self._check_branches(node, path, join_taint(self.flow, cond))
            case "block":
                self._check_branches(node, path, self.flow)
            case "loop":
                self._check_loop(node, path)
            case "barrier":
                self.require_uniform_flow("a barrier", path)
            case "eval":
                self.check_expression(node.value, (path, "value"))
            case "trap":
                self.require_entry("trap", path)
                self.check_type(U32, node.value, (path, "value"), "a trap's value")
            case _:
                self._check_jump(node, path)

    def _check_assign(self, node: s.Assign, path: Path) -> None:
        variable = self.resolve_variable(node.name, path)
        type_ = variable.info[0] if variable else None
        source = self.check_type(type_, node.value, (path, "value"), "the assigned value")
        if variable and variable.mutable:
            variable.info[1].add_dependency(join_taint(source, self.flow))
        elif variable:
            message = f"{node.name!r} is a loop variable or a parameter"
            self.add_diagnostic(
                DiagnosticCode.READ_ONLY, (path, "name"), message, "copy it with let first"
            )

    def _check_accumulate(self, node: s.Accumulate, path: Path) -> None:
        buffer, (type_, _) = self.check_access(node, path)
        if buffer and buffer.access is not Access.READ_WRITE:
            message = f"{buffer.access} buffer {buffer.name!r} cannot be accumulated"
            self.add_diagnostic(
                DiagnosticCode.ATOMIC, (path, "buffer"), message, "make it read_write"
            )
        if buffer and type_ not in ACCUMULABLE:
            message = f"accumulate does not work on the {buffer.element} of {buffer.name!r}"
            fix = f"use a buffer of {', '.join(ACCUMULABLE)}, or an atomic for u32 and i32"
            self.add_diagnostic(DiagnosticCode.ATOMIC, (path, "buffer"), message, fix)
            type_ = None
        self.check_type(type_, node.value, (path, "value"), "the accumulated value")

    def _check_branches(self, node: s.If | s.Block, path: Path, flow: TaintNode | None) -> None:
        earlier = self.exits.any
        inside = None
        for name in node.block_fields:
            self.exits.any = None  # a jump in one branch skips nothing in the other
            self._check_scope(getattr(node, name), (path, name), flow, len(self.variables))
            inside = join_taint(inside, self.exits.any)
        self.exits.any = join_taint(earlier, inside)
        self.flow = join_taint(self.flow, inside)

    def _check_loop(self, node: s.Loop, path: Path) -> None:
        start = self.check_type(U32, node.start, (path, "start"), "a loop bound")
        stop = self.check_type(U32, node.stop, (path, "stop"), "a loop bound")
        outer = self.exits
        outer_variables = len(self.variables)
        self.exits = _Exits(iterations=TaintNode(self.flow, start, stop))
        self.declare_variable(node.var, U32, start, (path, "var"), mutable=False)
        self._check_scope(node.body, (path, "body"), self.exits.iterations, outer_variables)
        returns = self.exits.returns
        self.exits = outer
        self._record_exit(returns, "return")
        self.flow = join_taint(self.flow, returns)

    def _check_jump(self, node: s.Jump, path: Path) -> None:
        if node.kind == "return":
            self.require_entry("return", path)
        elif self.exits.iterations is None:
            message = f"{node.kind} is not in a loop"
            self.add_diagnostic(
                DiagnosticCode.OUTSIDE_LOOP, path, message, "move it into one, or use return"
            )
            return
        self._record_exit(self.flow, node.kind)

    def _record_exit(self, flow: TaintNode | None, kind: s.JumpKind) -> None:
        exits = self.exits
        exits.any = join_taint(exits.any, flow)
        if kind == "return":
            exits.returns = join_taint(exits.returns, flow)
        if kind != "continue" and exits.iterations:
            exits.iterations.add_dependency(flow)


def check_entry(entry: Sequence[s.Stmt], context: Context, path: Path) -> InlinedSize:
    checker = _BodyChecker(context, path, pure=False)
    checker.check_statements(entry, path)
    for source, node_path, message in checker.must_be_uniform:
        if source and source.divergent:
            context.collector.add(DiagnosticCode.DIVERGENT, node_path, message, _DIVERGENCE_FIX)
    return checker.size


def check_function(function: Function, context: Context, path: Path) -> InlinedSize:
    checker = _BodyChecker(context, path, pure=True)
    for index, param in enumerate(function.params):
        node_path = extend_path(path, "params", index, "name")
        checker.declare_variable(param.name, param.type, None, node_path, mutable=False)
    checker.check_statements(function.body, (path, "body"))
    checker.check_type(function.returns, function.result, (path, "result"), "the result")
    return checker.size

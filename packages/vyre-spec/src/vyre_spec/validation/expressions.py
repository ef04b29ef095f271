"""Checks of expressions. A type of `None` follows a reported error, and suppresses further ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any, NamedTuple

from vyre_spec import expressions as e
from vyre_spec import limits
from vyre_spec.casts import get_cast_targets
from vyre_spec.errors import BuildError
from vyre_spec.link import Linker
from vyre_spec.literals import encode
from vyre_spec.operators import OPERATORS, Operator
from vyre_spec.program import Access, Buffer, Function
from vyre_spec.statements import Accumulate, Store
from vyre_spec.types import (
    BOOL,
    I32,
    SCALARS,
    U32,
    VECTOR_OF,
    VECTORS,
    Type,
    get_axis_count,
    get_stored_type,
    get_value_type,
    get_view_types,
)
from vyre_spec.validation.diagnostics import (
    DiagnosticCode,
    DiagnosticCollector,
    Path,
    extend_path,
    get_path_keys,
)
from vyre_spec.validation.size_limits import CallSite, InlinedSize, check_size
from vyre_spec.validation.uniformity import DIVERGENT, TaintNode, join_taint

ExpressionInfo = tuple[Type | None, TaintNode | None]
"""An expression's type, and what its uniformity depends on."""
_UNKNOWN: ExpressionInfo = None, None
_encode = lru_cache(maxsize=1024, typed=True)(encode)


class Variable(NamedTuple):
    info: tuple[Type | None, TaintNode]
    mutable: bool


@dataclass(frozen=True)
class Context:
    buffers: Mapping[str, Buffer]
    functions: Mapping[str, Function]
    collector: DiagnosticCollector
    linker: Linker


def describe_operand_mismatch(operator: Operator, types: tuple[Type, ...]) -> tuple[str, str]:
    """Return the message and the fix for operand `types` that `operator` does not accept."""
    message = f"{operator.name} does not take ({', '.join(types)})"
    for accepted in operator.signatures:
        if accepted[operator.name == "select"] is types[operator.name == "select"]:
            return message, f"cast the operands to ({', '.join(accepted)})"
    return message, f"use it on {', '.join(operator.types)}"


class ExpressionChecker:
    def __init__(self, context: Context, path: Path, *, pure: bool) -> None:
        self.context = context
        self.add_diagnostic = context.collector.add
        self.suggest_fix = context.collector.suggest_fix
        self.pure = pure
        self.size = InlinedSize(path)
        self.variables: dict[str, Variable] = {}
        self.depth = 0
        self.flow: TaintNode | None = None
        self.must_be_uniform: list[tuple[TaintNode | None, Path, str]] = []
        self._expression_depth = 0
        self._accumulate_ops: dict[str, str | None] = {}
        """The operator of the first access to each buffer, or None unless that accumulates."""

    def check_expression(self, node: e.Expr, path: Path) -> ExpressionInfo:
        self.size.expressions += 1
        if self.size.expressions > limits.MAX_EXPRESSIONS:
            check_size(self.size, self.context.collector)
        if self._expression_depth > limits.MAX_EXPRESSION_DEPTH:
            self.report_too_deep(
                "expressions", limits.MAX_EXPRESSION_DEPTH, path, "name parts with let"
            )
            return _UNKNOWN
        self._expression_depth += 1
        info = _CHECKS[type(node)](self, node, path)
        self._expression_depth -= 1
        return info

    def check_type(
        self, expected: Type | None, node: e.Expr, path: Path, role: str
    ) -> TaintNode | None:
        """Check that `node`, at `path`, has the type `expected`, and return its taint.

        `role` names it in errors.
        """
        actual, source = self.check_expression(node, path)
        if actual is not expected and actual and expected:
            fix = "compare it with zero" if expected is BOOL else f"cast it to {expected}"
            self.add_diagnostic(
                DiagnosticCode.TYPE, path, f"{role} must be {expected}, not {actual}", fix
            )
        return source

    def report_too_deep(self, construct: str, limit: int, path: Path, fix: str) -> None:
        """Report that `construct` at `path` nests deeper than `limit`, and suggest `fix`.

        Nothing is added if that was the last diagnostic: siblings and shared subtrees would
        otherwise repeat it many times.
        """
        message = f"{construct} are nested more than {limit} deep"
        last = self.context.collector.diagnostics[-1:]
        if not last or last[0].message != message:
            self.add_diagnostic(DiagnosticCode.TOO_DEEP, path, message, fix)

    def require_entry(self, construct: str, path: Path) -> None:
        if self.pure:
            message = f"functions are pure, so they cannot use {construct}"
            self.add_diagnostic(
                DiagnosticCode.IMPURE, path, message, "do this in the entry, and pass in the value"
            )

    def require_uniform_flow(self, construct: str, path: Path) -> None:
        self.require_entry(construct, path)
        self.must_be_uniform.append(
            (self.flow, path, f"{construct} is not in uniform control flow")
        )

    def resolve_variable(self, name: str, path: Path) -> Variable | None:
        variable = self.variables.get(name)
        if variable is None:
            nearest_first = reversed(self.variables)
            fix = self.suggest_fix(name, nearest_first, "declare it with let in an outer scope")
            self.add_diagnostic(
                DiagnosticCode.UNKNOWN_VARIABLE, (path, "name"), f"{name!r} is not in scope", fix
            )
        return variable

    def resolve_buffer(self, name: str, path: Path) -> Buffer | None:
        self.require_entry("buffers", path)
        buffer = self.context.buffers.get(name)
        if buffer is None:
            fix = self.suggest_fix(name, self.context.buffers, "declare it in buffers")
            self.add_diagnostic(
                DiagnosticCode.UNKNOWN_BUFFER, (path, "buffer"), f"there is no buffer {name!r}", fix
            )
        return buffer

    def check_access(
        self, node: e.Load | e.Atomic | Store | Accumulate, path: Path
    ) -> tuple[Buffer | None, ExpressionInfo]:
        """Check the memory access `node` at `path`. Return its buffer, type and index taint."""
        buffer = self.resolve_buffer(node.buffer, path)
        source = self.check_type(U32, node.index, (path, "index"), "an index")
        for axis, index in enumerate(node.inner):
            source = join_taint(
                source, self.check_type(U32, index, extend_path(path, "inner", axis), "an index")
            )
        if buffer is None:
            return None, (None, source)
        self._check_exclusive_accumulation(node, path)
        axes = get_axis_count(buffer.element)
        if len(node.inner) != axes - 1:
            message = f"{buffer.name!r} takes {axes} indices, not {len(node.inner) + 1}"
            self.add_diagnostic(
                DiagnosticCode.ARITY, (path, "inner"), message, f"put {axes - 1} in inner"
            )
        if node.kind == "atomic" or node.kind == "accumulate" or node.view is None:
            return buffer, (get_value_type(buffer.element), source)
        if node.view not in (allowed := get_view_types(buffer.element)):
            message = f"a buffer of {buffer.element} has no {node.view} view"
            fix = f"use {' or '.join(allowed)}" if allowed else "remove the view"
            self.add_diagnostic(DiagnosticCode.VIEW, (path, "view"), message, fix)
            return buffer, (None, source)
        return buffer, (node.view, source)

    def _check_exclusive_accumulation(
        self, node: e.Load | e.Atomic | Store | Accumulate, path: Path
    ) -> None:
        """Check that the access `node`, at `path`, does not mix accumulation with anything else."""
        op = node.op if node.kind == "accumulate" else None
        first_op = self._accumulate_ops.setdefault(node.buffer, op)
        if op != first_op:
            other_access = f"by {op}" if op and first_op else "accessed in another way"
            self.add_diagnostic(
                DiagnosticCode.ATOMIC,
                (path, "buffer"),
                f"{node.buffer!r} is accumulated by {first_op or op}, and also {other_access}",
                "its elements are final only when the launch ends, so use a second launch",
            )

    def _check_literal(self, node: e.Lit, path: Path) -> ExpressionInfo:
        if node.type not in SCALARS:
            message = f"a literal is a scalar, not {node.type}"
            self.add_diagnostic(
                DiagnosticCode.ELEMENT, (path, "type"), message, "build it from u32 literals"
            )
            return _UNKNOWN
        try:
            _encode(node.type, node.value)
        except ValueError as error:
            self.add_diagnostic(
                DiagnosticCode.LITERAL, (path, "value"), str(error), "change the value or the type"
            )
        return node.type, None

    def _check_variable(self, node: e.Var, path: Path) -> ExpressionInfo:
        variable = self.resolve_variable(node.name, path)
        return variable.info if variable else _UNKNOWN

    def _check_id(self, node: e.Id, path: Path) -> ExpressionInfo:
        self.require_entry(node.kind, path)
        return U32, DIVERGENT if node.kind in ("invocation_id", "local_id") else None

    def _check_length(self, node: e.BufLen | e.Dim, path: Path) -> ExpressionInfo:
        buffer = self.resolve_buffer(node.buffer, path)
        if buffer and isinstance(node, e.Dim) and node.axis >= get_axis_count(buffer.element):
            fix = f"use an axis below {get_axis_count(buffer.element)}"
            self.add_diagnostic(
                DiagnosticCode.ARITY,
                (path, "axis"),
                f"{buffer.name!r} has no axis {node.axis}",
                fix,
            )
        return U32, None

    def _check_load(self, node: e.Load, path: Path) -> ExpressionInfo:
        buffer, (type_, source) = self.check_access(node, path)
        return type_, DIVERGENT if buffer and buffer.access.writable else source

    def _check_application(self, node: e.Application, path: Path) -> ExpressionInfo:
        types: tuple[Any, ...] = ()
        source = None
        for field in node.operand_fields:
            type_, operand_source = self.check_expression(getattr(node, field), (path, field))
            types += (type_,)
            source = join_taint(source, operand_source)
        operator = OPERATORS[node.op]
        result = operator.signatures.get(types)
        if result is None and None not in types:
            self.add_diagnostic(
                DiagnosticCode.TYPE, path, *describe_operand_mismatch(operator, types)
            )
        return result, source

    def _check_cast(self, node: e.Cast, path: Path) -> ExpressionInfo:
        actual, source = self.check_expression(node.value, (path, "value"))
        if actual and node.target not in (targets := get_cast_targets(node.kind, actual)):
            fix = f"{node.kind} it to one of {', '.join(targets)}" if targets else "use cast"
            self.add_diagnostic(
                DiagnosticCode.CAST,
                path,
                f"there is no {node.kind} of {actual} to {node.target}",
                fix,
            )
        return None if node.target is Type.BYTES else node.target, source

    def _check_vector(self, node: e.Vector, path: Path) -> ExpressionInfo:
        source = None
        for index, lane in enumerate(node.lanes):
            source = join_taint(
                source, self.check_type(U32, lane, extend_path(path, "lanes", index), "a lane")
            )
        if len(node.lanes) not in VECTOR_OF:
            message = f"there is no vector of {len(node.lanes)} lanes"
            self.add_diagnostic(DiagnosticCode.ARITY, (path, "lanes"), message, "use 2 or 4 lanes")
        return VECTOR_OF.get(len(node.lanes)), source

    def _check_lane(self, node: e.Lane, path: Path) -> ExpressionInfo:
        actual, source = self.check_expression(node.value, (path, "value"))
        if actual and actual not in VECTORS:
            self.add_diagnostic(
                DiagnosticCode.TYPE, (path, "value"), f"{actual} has no lanes", "use a vector"
            )
        elif actual and node.lane >= actual.lanes:
            message = f"{actual} has no lane {node.lane}"
            self.add_diagnostic(
                DiagnosticCode.ARITY, (path, "lane"), message, f"use a lane below {actual.lanes}"
            )
        return U32, source

    def _check_atomic(self, node: e.Atomic, path: Path) -> ExpressionInfo:
        buffer, (type_, _) = self.check_access(node, path)
        if buffer and buffer.access not in (Access.READ_WRITE, Access.WORKGROUP):
            message = f"{buffer.access} buffer {buffer.name!r} takes no atomics"
            self.add_diagnostic(
                DiagnosticCode.ATOMIC, (path, "buffer"), message, "make it read_write or workgroup"
            )
        if buffer and get_stored_type(buffer.element) not in (U32, I32):
            message = f"atomics do not work on the {buffer.element} of {buffer.name!r}"
            self.add_diagnostic(
                DiagnosticCode.ATOMIC, (path, "buffer"), message, "use u32 or i32, or accumulate"
            )
            type_ = None
        for field, operand, is_required in (
            ("value", node.value, node.op != "load"),
            ("expected", node.expected, node.op == "compare_exchange"),
        ):
            if operand is not None:
                self.check_type(type_, operand, (path, field), f"the atomic's {field}")
            if is_required != (operand is not None):
                message = f"atomic {node.op} {'needs' if is_required else 'takes no'} {field!r}"
                self.add_diagnostic(
                    DiagnosticCode.ARITY,
                    (path, field),
                    message,
                    "add it" if is_required else "remove it",
                )
        return type_, DIVERGENT

    def _check_call(self, node: e.Call, path: Path) -> ExpressionInfo:
        function = self.context.functions.get(node.op_id)
        if function is None and node.op_id in self.context.linker.ops:
            return self._check_library_call(node, path)
        self.size.calls.append(CallSite(node.op_id, self.depth, path))
        expected: list[Type | None] = [None] * len(node.args)
        if function is None:
            defined = self.context.functions
            fix = self.suggest_fix(node.op_id, defined, "define it, or pass the op to link")
            message = f"there is no function or scalar op {node.op_id!r}"
            self.add_diagnostic(DiagnosticCode.UNKNOWN_FUNCTION, (path, "op_id"), message, fix)
        elif len(node.args) != len(function.params):
            message = f"{node.op_id!r} takes {len(function.params)} arguments, not {len(node.args)}"
            self.add_diagnostic(
                DiagnosticCode.ARITY, (path, "args"), message, "pass one for each parameter"
            )
        else:
            expected = [param.type for param in function.params]
        source = None
        for index, (type_, argument) in enumerate(zip(expected, node.args, strict=True)):
            argument_path = extend_path(path, "args", index)
            source = join_taint(
                source, self.check_type(type_, argument, argument_path, "this argument")
            )
        return function.returns if function else None, source

    def _check_library_call(self, node: e.Call, path: Path) -> ExpressionInfo:
        info = [
            self.check_expression(operand, extend_path(path, "args", index))
            for index, operand in enumerate(node.args)
        ]
        types = tuple(type_ for type_, _ in info if type_)
        source = reduce(join_taint, [operand for _, operand in info], None)
        if len(types) == len(info):
            try:
                return self.context.linker.resolve_call(
                    node.op_id, types, get_path_keys(path)
                ).returns, source
            except BuildError as error:
                self.add_diagnostic(DiagnosticCode.TYPE, (path, "args"), error.cause, error.fix)
        return None, source

    def _check_collective_operand(self, node: e.Fold | e.Broadcast, path: Path) -> Type | None:
        self.require_uniform_flow(node.kind, path)
        actual, _ = self.check_expression(node.value, (path, "value"))
        if actual in VECTORS:
            message = f"{node.kind} takes a scalar, not {actual}"
            self.add_diagnostic(
                DiagnosticCode.TYPE, (path, "value"), message, "apply it to each lane"
            )
        return actual

    def _check_reduce_or_scan(self, node: e.Fold, path: Path) -> ExpressionInfo:
        actual = self._check_collective_operand(node, path)
        operator = OPERATORS[node.op]
        if actual and actual not in operator.types:
            self.add_diagnostic(
                DiagnosticCode.TYPE, path, *describe_operand_mismatch(operator, (actual, actual))
            )
        return actual, DIVERGENT if node.kind == "workgroup_scan" else None

    def _check_broadcast(self, node: e.Broadcast, path: Path) -> ExpressionInfo:
        actual = self._check_collective_operand(node, path)
        source = self.check_type(U32, node.source, (path, "source"), "the source")
        self.must_be_uniform.append((source, (path, "source"), "the source is not uniform"))
        return actual, None

    def _check_rank(self, node: e.Rank, path: Path) -> ExpressionInfo:
        self.require_uniform_flow(node.kind, path)
        self.check_type(U32, node.key, (path, "key"), "the key")
        return U32, DIVERGENT


_CHECKS: dict[type, Callable[[ExpressionChecker, Any, Path], ExpressionInfo]] = {
    e.Lit: ExpressionChecker._check_literal,
    e.Var: ExpressionChecker._check_variable,
    e.Id: ExpressionChecker._check_id,
    e.BufLen: ExpressionChecker._check_length,
    e.Dim: ExpressionChecker._check_length,
    e.Load: ExpressionChecker._check_load,
    e.Binary: ExpressionChecker._check_application,
    e.Unary: ExpressionChecker._check_application,
    e.Fma: ExpressionChecker._check_application,
    e.Select: ExpressionChecker._check_application,
    e.Cast: ExpressionChecker._check_cast,
    e.Vector: ExpressionChecker._check_vector,
    e.Lane: ExpressionChecker._check_lane,
    e.Atomic: ExpressionChecker._check_atomic,
    e.Call: ExpressionChecker._check_call,
    e.Fold: ExpressionChecker._check_reduce_or_scan,
    e.Broadcast: ExpressionChecker._check_broadcast,
    e.Rank: ExpressionChecker._check_rank,
}

"""A program: buffers, functions and the statements that each invocation runs."""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Literal

from pydantic import field_validator

from vyre_spec.expressions import Expr
from vyre_spec.node import Name, Node, Text, Word, cache_by_identity
from vyre_spec.operators import APPROXIMATED_OPERATORS, MATH_OPERATORS
from vyre_spec.printer import format_block, format_expression, format_name
from vyre_spec.statements import Stmt
from vyre_spec.types import BYTES, CORE_TYPES, F64, VECTOR_OF, Element, Type, get_stored_type
from vyre_spec.versions import FeatureSet, Versioned
from vyre_spec.walk import collect_expressions, iter_statements

Floats = Literal["exact", "fast"]
_MATH_OPERATORS = frozenset(MATH_OPERATORS)


class Access(StrEnum):
    """A buffer's address space and access mode."""

    READ_ONLY = "read_only"
    READ_WRITE = "read_write"
    UNIFORM = "uniform"
    WORKGROUP = "workgroup"
    PRIVATE = "private"

    @property
    def from_host(self) -> bool:
        return self not in ("workgroup", "private")

    @property
    def writable(self) -> bool:
        return self not in ("read_only", "uniform")

    @property
    def has_static_count(self) -> bool:
        return self not in ("read_only", "read_write")


class Buffer(Node):
    """An array in memory."""

    name: Name
    access: Access
    element: Element
    count: Word | None = None
    binding: Word | None = None


class Parameter(Node):
    """A read-only variable that a caller sets."""

    name: Name
    type: Type


class Function(Node):
    """A pure function: it runs `body`, then evaluates `result` in the same scope."""

    name: Name
    params: tuple[Parameter, ...]
    returns: Type
    body: tuple[Stmt, ...] = ()
    result: Expr


class Program(Versioned):
    """A vyre program."""

    name: Text | None = None
    workgroup_size: tuple[Word, Word, Word]
    floats: Floats = "exact"
    convention: Literal["v1", "v2"] = "v1"
    lookup_binding: Word | None = None
    buffers: tuple[Buffer, ...]
    functions: tuple[Function, ...] = ()
    entry: tuple[Stmt, ...]

    @field_validator("buffers")
    @classmethod
    def _drop_default_bindings(cls, buffers: tuple[Buffer, ...]) -> tuple[Buffer, ...]:
        """Return `buffers` with each explicit binding that equals its default cleared.

        Equality and hashes thus ignore such a binding.
        """
        return tuple(
            buffer.model_copy(update={"binding": None})
            if buffer.binding == index and buffer.access.from_host
            else buffer
            for index, buffer in enumerate(buffers)
        )

    @property
    def required_features(self) -> FeatureSet:
        return _collect_features(self)

    @property
    def workgroup_invocations(self) -> int:
        x, y, z = self.workgroup_size
        return x * y * z

    @property
    def bindings(self) -> dict[str, int]:
        """The binding index of each host-supplied buffer, by name."""
        return {
            buffer.name: index if buffer.binding is None else buffer.binding
            for index, buffer in enumerate(self.buffers)
            if buffer.access.from_host
        }

    def __str__(self) -> str:
        title = f"program {format_name(self.name)}" if self.name else "program"
        settings = [f"workgroup_size={self.workgroup_size}"]
        if self.floats != "exact":
            settings.append(f"floats={self.floats}")
        if self.convention != "v1":
            settings.append(f"convention={self.convention} lookup_binding={self.lookup_binding}")
        lines = [f"{title} {' '.join(settings)}", *map(format_buffer, self.buffers)]
        for function in self.functions:
            lines += _format_function(function)
        return "\n".join([*lines, "entry:", *format_block(self.entry)])


def format_buffer(buffer: Buffer) -> str:
    count = "" if buffer.count is None else buffer.count
    binding = "" if buffer.binding is None else f" binding={buffer.binding}"
    return f"{buffer.access} {format_name(buffer.name)}: {buffer.element}[{count}]{binding}"


def _format_function(function: Function) -> Iterator[str]:
    params = ", ".join(f"{format_name(param.name)}: {param.type}" for param in function.params)
    yield f"function {format_name(function.name)}({params}) -> {function.returns}:"
    yield from format_block(function.body)
    yield f"    result {format_expression(function.result)}"


def iter_nodes(scope: Program | Function | Sequence[Stmt]) -> Iterator[Expr | Stmt]:
    """Yield every statement and expression in `scope`. A program includes its functions."""
    if isinstance(scope, Program):
        for function in scope.functions:
            yield from iter_nodes(function)
        scope = scope.entry
    elif isinstance(scope, Function):
        yield scope.result
        yield from collect_expressions(scope.result)
        scope = scope.body
    for statement in iter_statements(scope):
        yield statement
        yield from collect_expressions(statement)


def collect_element_features(elements: Iterable[Element]) -> set[str]:
    """Return the types and features beyond the u32 core that buffers of `elements` use."""
    features: set[str] = set()
    for element in elements:
        features.add(get_stored_type(element))
        if not isinstance(element, Type):
            features.add("tensors")
    return features - {*CORE_TYPES, BYTES}


@cache_by_identity
def _collect_features(program: Program) -> FeatureSet:
    """Return the types and features that `program` uses beyond the u32 core."""
    features = collect_element_features(buffer.element for buffer in program.buffers)
    if program.floats == "fast":
        features.add("fast_floats")
    for function in program.functions:
        features.update([function.returns, *(param.type for param in function.params)])
    math_operators = set()
    function_names = {function.name for function in program.functions}
    for node in iter_nodes(program):
        match node.kind:
            case "unary" | "binary" if node.op in _MATH_OPERATORS:
                math_operators.add(node.op)
            case "call" if node.op_id not in function_names:  # a library op that wraps an operator
                math_operators.update(_MATH_OPERATORS & {node.op_id.rpartition(".")[2]})
            case "lit":
                features.add(node.type)
            case "cast" | "bitcast":
                features.add(node.target)
            case "vector" if len(node.lanes) in VECTOR_OF:
                features.add(VECTOR_OF[len(node.lanes)])
            case "load" | "store" if node.view:
                features.add(node.view)
            case "workgroup_reduce" | "workgroup_scan" | "workgroup_broadcast" | "workgroup_rank":
                features.add("collectives")
            case "accumulate":
                features.add("accumulate")
    if math_operators and not _is_version_1_math(program, math_operators, features):
        features.add("math")
    return frozenset(features - set(CORE_TYPES))


def _is_version_1_math(program: Program, operators: set[str], features: set[str]) -> bool:
    """Return whether the math `operators` of `program`, which uses `features`, are all fast."""
    if program.floats == "exact" or not operators.issubset(APPROXIMATED_OPERATORS):
        return False
    if F64 not in features:
        return True
    from vyre_spec.operation_usage import find_typed_operations  # it imports this module

    try:
        operations = find_typed_operations(program)
    except KeyError:  # `program` is invalid or not linked, so its types are unknown
        return False
    return not any((op, F64, F64) in operations for op in operators)

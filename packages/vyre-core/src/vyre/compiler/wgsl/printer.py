"""Prints legal IR as WGSL. The compiler generated every name, so no user text reaches a shader."""

from collections.abc import Iterable, Iterator

from vyre.compiler.wgsl import templates
from vyre.compiler.wgsl.intrinsics import Intrinsic
from vyre.compiler.wgsl.layout import STATUS
from vyre.compiler.wgsl.legalize import LegalProgram
from vyre.compiler.wgsl.templates import TYPES
from vyre_spec import I32, Access, Buffer, Function, Type
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.node import cache_by_identity
from vyre_spec.walk import get_operands, iter_statements

_ADDRESS_SPACES = {
    Access.READ_ONLY: "storage, read",
    Access.READ_WRITE: "storage, read_write",
    Access.UNIFORM: "uniform",
    Access.WORKGROUP: "workgroup",
    Access.PRIVATE: "private",
}
_ENTRY_PARAMETERS = {
    "position": ("local_invocation_index", "u32"),
    "workgroup": ("workgroup_id", "vec3u"),
}
"""The WGSL builtin and the type of each parameter of `main`."""


def print_wgsl(legal: LegalProgram) -> str:
    """Return the WGSL module for `legal`, whose entry point is `main`."""
    program = legal.program
    printer = _Printer(_find_atomic_buffers(legal), prevents_unrolling=legal.prevents_unrolling)
    bindings = program.bindings
    items = [printer.format_buffer(buffer, bindings.get(buffer.name)) for buffer in program.buffers]
    items += map(_format_function, program.functions)
    body = "\n".join(printer.format_block(program.entry))
    if legal.detects_loop_cap or legal.layout.counts_workgroups:
        parameters = ", ".join(f"{name}: {type_}" for name, (_, type_) in _ENTRY_PARAMETERS.items())
        items.append(f"fn invocation({parameters}) {{\n{body}\n}}")
        body = _indent_statements(_format_checked_call(legal))
    parameters = ", ".join(
        f"@builtin({builtin}) {name}: {type_}"
        for name, (builtin, type_) in _ENTRY_PARAMETERS.items()
    )
    attributes = f"@compute @workgroup_size({legal.layout.workgroup_size})"
    items.append(f"{attributes}\nfn main({parameters}) {{\n{body}\n}}")
    module = "\n\n".join(items)
    helpers = [
        f"fn {name}{definition}"
        for name, definition in templates.HELPERS.items()
        if f"{name}(" in module
    ]
    return "\n\n".join([module, *helpers]) + "\n"


def _find_atomic_buffers(legal: LegalProgram) -> dict[str, Buffer]:
    """Return, by name, the buffers of `legal` whose elements WGSL must declare as atomic."""
    names = {STATUS} | {
        statement.value.buffer
        for statement in iter_statements(legal.program.entry)
        if statement.kind == "let" and statement.value.kind == "atomic"
    }
    return {
        buffer.name: buffer
        for buffer in legal.program.buffers
        if buffer.name in names or buffer.element is I32
    }


def _format_checked_call(legal: LegalProgram) -> Iterator[str]:
    """Yield the statements that call `invocation`, and then check that the driver ran all of it.

    The legalized program `legal` determines which checks are needed.
    """
    layout = legal.layout
    arguments = ", ".join(_ENTRY_PARAMETERS)
    if legal.detects_loop_cap:
        yield templates.PADDING_LANE_GUARD.format(layout.workgroup_size, arguments)
        yield templates.LOOP_CAP_CHECK
    else:
        yield f"invocation({arguments});"
    if layout.counts_workgroups:
        yield templates.COUNT_WORKGROUP.format(status_word=layout.status_words - 1)


def _indent_statements(statements: Iterable[str]) -> str:
    return "\n".join("  " + line for statement in statements for line in statement.splitlines())


@cache_by_identity
def _format_function(function: Function) -> str:
    printer = _Printer({})
    parameters = ", ".join(f"{param.name}: {TYPES[param.type]}" for param in function.params)
    return "\n".join(
        [
            f"fn {function.name}({parameters}) -> {TYPES[function.returns]} {{",
            *printer.format_block(function.body),
            f"  return {printer.format_expression(function.result)};",
            "}",
        ]
    )


class _Printer:
    """Formats declarations, statements and expressions. Accesses to `atomic_buffers` are atomic."""

    def __init__(
        self, atomic_buffers: dict[str, Buffer], *, prevents_unrolling: bool = False
    ) -> None:
        self._atomic_buffers = atomic_buffers
        self._prevents_unrolling = prevents_unrolling

    def format_buffer(self, buffer: Buffer, binding: int | None) -> str:
        assert isinstance(buffer.element, Type)
        element = TYPES[buffer.element]
        if buffer.name in self._atomic_buffers:
            element = f"atomic<{element}>"
        array = f"array<{element}, {buffer.count}>" if buffer.count else f"array<{element}>"
        attributes = "" if binding is None else f"@group(0) @binding({binding}) "
        return f"{attributes}var<{_ADDRESS_SPACES[buffer.access]}> {buffer.name}: {array};"

    def format_block(self, body: Iterable[s.Stmt], indent: str = "  ") -> Iterator[str]:
        """Yield the lines of `body`, each prefixed with `indent`."""
        for node in body:
            if node.kind == "let":
                if node.value.kind == "atomic" and node.value.expected is not None:
                    text = self._format_compare_exchange(node.name, node.value)
                    yield indent + text.replace("\n", "\n" + indent)
                else:
                    yield indent + _format_let(node.name, self.format_expression(node.value))
                continue
            operands = list(map(self.format_expression, get_operands(node)))
            match node.kind:
                case "if":
                    yield f"{indent}if ({operands[0]}) {{"
                    yield from self.format_block(node.then, indent + "  ")
                    if node.otherwise:
                        yield indent + "} else {"
                        yield from self.format_block(node.otherwise, indent + "  ")
                    yield indent + "}"
                case "loop":
                    counter = _format_name(node.var)
                    start, stop = operands
                    if self._prevents_unrolling:
                        stop = templates.INTRINSICS[Intrinsic.OPT_BARRIER_XOR].format(stop)
                    header = f"var {counter} = {start}; {counter} < {stop}; {counter}++"
                    yield f"{indent}for ({header}) {{"
                    yield from self.format_block(node.body, indent + "  ")
                    yield indent + "}"
                case "block":
                    yield from self.format_block(node.body, indent)
                case _:
                    yield indent + self._format_simple_statement(node, operands)

    def format_expression(self, node: e.Expr) -> str:
        match node.kind:
            case "var":
                return _format_name(node.name)
            case "lit":
                return f"{node.value}u" if node.type is Type.U32 else str(node.value).lower()
        operands = list(map(self.format_expression, get_operands(node)))
        match node.kind:
            case "binary" | "unary" | "select":
                return templates.OPERATORS[node.op].format(*operands)
            case "call" if node.op_id in templates.INTRINSICS:
                return templates.INTRINSICS[node.op_id].format(*operands)
            case "call":
                return f"{node.op_id}({', '.join(operands)})"
            case "vector":
                return f"vec{len(operands)}u({', '.join(operands)})"
            case "lane":
                return f"{operands[0]}.{'xyzw'[node.lane]}"
            case "load" if node.buffer not in self._atomic_buffers:
                return f"{node.buffer}[{operands[0]}]"
            case "load" | "atomic":
                function = templates.ATOMICS[node.op if node.kind == "atomic" else "load"]
                values = [self._format_atomic_operand(node.buffer, word) for word in operands[1:]]
                call = f"{function}({', '.join([f'&{node.buffer}[{operands[0]}]', *values])})"
                return f"bitcast<u32>({call})" if self._is_signed(node.buffer) else call
            case "workgroup_id":
                return f"workgroup.{'xyz'[node.axis]}"
        assert node.kind == "local_id", f"an expression of kind {node.kind!r} is not legal IR"
        return "position"

    def _format_simple_statement(self, node: s.Stmt, operands: list[str]) -> str:
        """Return the statement `node`, which has no blocks, with its formatted `operands`."""
        match node.kind:
            case "assign":
                return f"{_format_name(node.name)} = {operands[0]};"
            case "store" if node.buffer in self._atomic_buffers:
                value = self._format_atomic_operand(node.buffer, operands[1])
                return f"atomicStore(&{node.buffer}[{operands[0]}], {value});"
            case "store":
                return f"{node.buffer}[{operands[0]}] = {operands[1]};"
            case "eval":
                return f"{operands[0]};"
            case "barrier":
                return "workgroupBarrier();"
        return f"{node.kind};"

    def _format_compare_exchange(self, result_name: str, node: e.Atomic) -> str:
        index, value, expected = map(self.format_expression, get_operands(node))
        return templates.COMPARE_EXCHANGE.format(
            name=_format_name(result_name),
            pointer=f"&{node.buffer}[{index}]",
            value=self._format_atomic_operand(node.buffer, value),
            expected=self._format_atomic_operand(node.buffer, expected),
        )

    def _format_atomic_operand(self, buffer_name: str, word: str) -> str:
        """Return the u32 expression `word` as the element type of the buffer `buffer_name`."""
        return f"bitcast<i32>({word})" if self._is_signed(buffer_name) else word

    def _is_signed(self, buffer_name: str) -> bool:
        return self._atomic_buffers[buffer_name].element is I32


def _format_let(name: str, value: str) -> str:
    """Return a declaration of `name` as `value`: immutable if `name` is a builder's temporary."""
    return f"{'let' if name.startswith('_') else 'var'} {_format_name(name)} = {value};"


def _format_name(name: str) -> str:
    """Return `name` as a WGSL identifier. A temporary's leading underscore becomes a `t`."""
    return "t" + name[1:] if name.startswith("_") else name

"""Formats statements and expressions as human-readable text, for `str(program)`."""

import json
from collections.abc import Iterable, Iterator

from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.literals import decode
from vyre_spec.operators import OPERATORS
from vyre_spec.types import BOOL, FLOATS, U32, Type
from vyre_spec.walk import evaluate_expression, get_operands


def format_statement_header(statement: s.Stmt) -> str:
    """Return `statement` as one line, without its nested blocks."""
    parts = [format_expression(operand) for operand in get_operands(statement)]
    match statement:
        case s.Let():
            return f"let {format_name(statement.name)} = {parts[0]}"
        case s.Assign():
            return f"{format_name(statement.name)} = {parts[0]}"
        case s.Store():
            return f"{_format_element(statement.buffer, parts[:-1], statement.view)} = {parts[-1]}"
        case s.Accumulate():
            element = _format_element(statement.buffer, parts[:-1])
            return f"accumulate_{statement.op}({element}, {parts[-1]})"
        case s.If():
            return f"if {parts[0]}:"
        case s.Loop():
            return f"for {format_name(statement.var)} in range({parts[0]}, {parts[1]}):"
        case s.Block():
            return "block:"
        case s.Eval():
            return parts[0]
        case s.Trap():
            return f"trap({_quote(statement.message)}, {parts[0]})"
        case s.Barrier(storage=False):
            return "barrier(storage=false)"
    return statement.kind


def format_name(name: str) -> str:
    return name if name.isidentifier() else _quote(name)


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def format_block(body: Iterable[s.Stmt], indent: str = "    ") -> Iterator[str]:
    """Yield the lines of `body` and its nested blocks, prefixed with `indent`."""
    for statement in body:
        comment = f"  # {_quote(str(statement.at))[1:-1]}" if statement.at else ""
        yield indent + format_statement_header(statement) + comment
        for field in statement.block_fields:
            inner = getattr(statement, field)
            if field == "otherwise" and inner:
                yield indent + "else:"
            yield from format_block(inner, indent + "    ")


def _format_element(buffer: str, indices: list[str], view: Type | None = None) -> str:
    return f"{format_name(buffer)}{f'.{view}' if view else ''}[{', '.join(indices)}]"


def _format_literal(literal: e.Lit) -> str:
    if literal.type in (U32, BOOL):
        return str(literal.value).lower()
    number = decode(literal.type, literal.bits) if literal.type in FLOATS else literal.value
    return f"{literal.type}({number if number == number else literal.value})"


def format_expression(expression: e.Expr) -> str:
    return evaluate_expression(expression, _format_node)


def _format_node(node: e.Expr, parts: list[str]) -> str:
    match node:
        case e.Lit():
            return _format_literal(node)
        case e.Var():
            return format_name(node.name)
        case e.Id():
            return f"{node.kind}.{'xyz'[node.axis]}"
        case e.BufLen():
            return f"len({format_name(node.buffer)})"
        case e.Dim():
            return f"dim({format_name(node.buffer)}, {node.axis})"
        case e.Load():
            return _format_element(node.buffer, parts, node.view)
        case e.Binary() | e.Unary() if symbol := OPERATORS[node.op].symbol:
            *left, right = map(_parenthesize, get_operands(node), parts)
            return f"{left[0]} {symbol} {right}" if left else symbol + right
        case e.Lane():
            return f"{_parenthesize(node.value, parts[0])}[{node.lane}]"
        case e.Atomic():
            axes = 1 + len(node.inner)
            head = f"atomic_{node.op}"
            parts = [_format_element(node.buffer, parts[:axes]), *parts[axes:]]
        case e.Binary() | e.Unary():
            head = node.op
        case e.Cast():
            head = f"{node.kind}<{node.target}>"
        case e.Call():
            head = format_name(node.op_id)
        case e.Fold():
            head = f"{node.kind}<{node.op}>"
        case e.Rank():
            head = f"{node.kind}<{node.bits}>"
        case _:
            head = node.kind
    return f"{head}({', '.join(parts)})"


def _parenthesize(node: e.Expr, text: str) -> str:
    symbolic = isinstance(node, e.Binary | e.Unary) and OPERATORS[node.op].symbol
    return f"({text})" if symbolic else text

"""Finds which operations a program performs, and on which types, without rewriting it."""

from collections.abc import Sequence

from vyre_spec.expressions import Expr
from vyre_spec.operators import OPERATORS
from vyre_spec.program import Program
from vyre_spec.statements import Stmt
from vyre_spec.types import U32, VECTOR_OF, Type, get_value_type
from vyre_spec.walk import evaluate_expression, get_operands, iter_statements

type TypedOperation = tuple[str, Type, Type]
"""An operator's name or a node's kind, the type of its first operand, and its result type."""


def find_typed_operations(program: Program) -> set[TypedOperation]:
    """Return the operators, casts, collectives and loops of the valid, linked `program`.

    A reduction or a scan is listed under both its kind and its operator.
    """
    operations: set[TypedOperation] = set()
    element_types = {buffer.name: get_value_type(buffer.element) for buffer in program.buffers}
    return_types = {function.name: function.returns for function in program.functions}
    variable_types: dict[str, Type] = {}

    def infer_type(node: Expr, operand_types: list[Type]) -> Type:
        match node.kind:
            case "var":
                return variable_types[node.name]
            case "lit":
                return node.type
            case "binary" | "unary" | "fma" | "select":
                result_type = OPERATORS[node.op].signatures[tuple(operand_types)]
                operations.add((node.op, operand_types[0], result_type))
                return result_type
            case "cast" | "bitcast":
                operations.add((node.kind, operand_types[0], node.target))
                return node.target
            case "load":
                return node.view or element_types[node.buffer]
            case "atomic":
                return element_types[node.buffer]
            case "vector":
                return VECTOR_OF[len(operand_types)]
            case "call":
                return return_types[node.op_id]
            case "workgroup_reduce" | "workgroup_scan":
                type_ = operand_types[0]
                operations.update([(node.kind, type_, type_), (node.op, type_, type_)])
                return type_
            case "workgroup_broadcast" | "workgroup_rank":
                operations.add((node.kind, operand_types[0], operand_types[0]))
                return operand_types[0]
        return U32

    def visit_body(body: Sequence[Stmt]) -> None:
        for statement in iter_statements(body):
            if statement.kind == "let":
                variable_types[statement.name] = evaluate_expression(statement.value, infer_type)
                continue
            for operand in get_operands(statement):
                evaluate_expression(operand, infer_type)
            if statement.kind == "loop":
                variable_types[statement.var] = U32
                operations.add(("loop", U32, U32))

    for function in program.functions:
        variable_types |= {parameter.name: parameter.type for parameter in function.params}
        visit_body(function.body)
        evaluate_expression(function.result, infer_type)
    visit_body(program.entry)
    return operations

"""Measures the size of a legal program, in the two ways that make some drivers crash."""

from collections.abc import Sequence

from vyre_spec import Function
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.walk import get_operands, iter_statements


def count_operations(entry: Sequence[s.Stmt], functions: Sequence[Function]) -> int:
    """Return the number of statements in `entry` once every call is inlined.

    Each of `functions` must come after the functions that it calls.
    """
    function_sizes: dict[str, int] = {}

    def count_statements(body: Sequence[s.Stmt]) -> int:
        return sum(
            function_sizes.get(statement.value.op_id, 1)
            if statement.kind == "let" and type(statement.value) is e.Call
            else 1
            for statement in iter_statements(body)
        )

    for function in functions:
        function_sizes[function.name] = count_statements(function.body)
    return count_statements(entry)


def measure_dependency_depth(entry: Sequence[s.Stmt]) -> int:
    """Return the length of the longest chain of operations in `entry` that each use the last."""
    depths: dict[str, int] = {}
    for statement in iter_statements(entry):
        if statement.kind == "let":
            max_depth = 0
            for operand in get_operands(statement.value):
                if type(operand) is e.Var and (depth := depths.get(operand.name, 0)) > max_depth:
                    max_depth = depth
            depths[statement.name] = 1 + max_depth
    return max(depths.values(), default=0)

"""Mutants of inlining and of the other passes that work across calls."""

from collections.abc import Hashable

from vyre_conform.mutants.registry import register_interpreter, register_rewrite
from vyre_conform.mutants.rewriting import create_statement_rewrite, rewrite_operands
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.values import Values, select_rows
from vyre_spec import Function, Program
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.node import replace_fields
from vyre_spec.program import iter_nodes
from vyre_spec.walk import replace_operands

_COMPARED_FIELDS = ("kind", "op", "op_id", "name", "var", "type", "target", "lane")


@register_interpreter
class InlinedCopyAliasesArgument(Interpreter):
    """an inlined function's mutable copy of a parameter is coalesced with the caller's variable"""

    caught_by = "inlining"
    last_scope: dict[str, Values]

    def evaluate_node(self, node: e.Expr, values: list[Values]) -> Values:
        result = super().evaluate_node(node, values)
        if node.kind == "call":
            function = self.dispatch.functions[node.op_id]
            names = (parameter.name for parameter in function.params)
            arguments = dict(zip(names, node.args, strict=True))
            for statement in function.body:
                match statement:
                    case s.Let(name=copy, value=e.Var(name=source)):
                        self._overwrite_argument(arguments.get(source), self.last_scope[copy])
        self.last_scope = self.variables
        return result

    def _overwrite_argument(self, argument: e.Expr | None, value: Values) -> None:
        if isinstance(argument, e.Var):
            old_value = self.variables[argument.name]
            self.variables[argument.name] = select_rows(self.active, value, old_value)


def _eliminate_dead_arguments(program: Program) -> Program:
    is_parameter_read = {
        function.name: [
            e.Var(name=parameter.name) in iter_nodes(function) for parameter in function.params
        ]
        for function in program.functions
    }

    def drop_atomics(node: e.Expr) -> e.Expr:
        if node.kind != "call" or node.op_id not in is_parameter_read:
            return node
        return replace_operands(
            node,
            (
                e.Load(buffer=argument.buffer, index=argument.index, inner=argument.inner)
                if argument.kind == "atomic" and not is_read
                else argument
                for argument, is_read in zip(node.args, is_parameter_read[node.op_id], strict=True)
            ),
        )

    return create_statement_rewrite(lambda node: [rewrite_operands(node, drop_atomics)])(program)


def _merge_functions(program: Program) -> Program:
    representatives: dict[Hashable, Function] = {}
    functions = []
    for function in program.functions:
        structure = tuple(
            getattr(node, field, None)
            for node in iter_nodes(function)
            for field in _COMPARED_FIELDS
        )
        representative = representatives.setdefault((function.params, structure), function)
        functions.append(replace_fields(representative, {"name": function.name}))
    return replace_fields(program, {"functions": tuple(functions)})


register_rewrite(
    "dead_argument_drops_atomic",
    "the argument of an unused parameter is removed, even if it is an atomic",
    _eliminate_dead_arguments,
    caught_by="inlining",
)
register_rewrite(
    "function_merging_ignores_literals",
    "functions that differ only in their literals are merged",
    _merge_functions,
    caught_by="inlining",
)

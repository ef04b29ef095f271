"""An interpreter that tracks use-def chains, so that a mutant can match patterns across `let`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vyre_conform.reference.dispatch import Site
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.values import Values, get_type
from vyre_spec import Function, Type
from vyre_spec import expressions as e


@dataclass(frozen=True, eq=False)
class Definition:
    """An SSA value. `op` is the operator or kind of `node`, and "var" for a phi or parameter."""

    op: str
    operands: Sequence["Definition"]
    value: Values
    node: e.Expr

    @property
    def type(self) -> Type:
        return get_type(self.value)

    @property
    def literal(self) -> Any:
        """The Python number of a literal, or None."""
        return self.value[0].item() if self.op == "lit" else None

    def is_same_value(self, other: "Definition") -> bool:
        """Return whether value numbering would give `other` the same number."""
        return self.value is other.value or (
            self.node == other.node and self.value.tobytes() == other.value.tobytes()
        )


class DefinitionTracker(Interpreter):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.operands: Sequence[Definition] = ()
        """The operands of the expression or statement that is being executed."""
        self._stack: list[Definition] = []
        self._declarations: dict[str, Definition] = {}

    def simplify_value(self, result: Definition) -> Values | None:
        """Return the value that replaces `result`, or None to keep it."""
        return None

    def peek_operand(self) -> Definition:
        """Return the last operand of the expression or statement that is executed next."""
        return self._stack[-1]

    def evaluate_node(self, node: e.Expr, values: list[Values]) -> Values:
        self.operands = operands = self._pop_operands(len(values))
        value = super().evaluate_node(node, values)
        result = self._declarations.get(node.name) if node.kind == "var" else None
        if result is None or result.value is not value:
            op = node.op if isinstance(node, e.Application) else node.kind
            result = Definition(op, operands, value, node)
            if (simplified := self.simplify_value(result)) is not None:
                result = Definition(op, operands, simplified.astype(value.dtype), node)
        self._stack.append(result)
        return result.value

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        self.operands = self._pop_operands(len(values))
        if site.statement.kind == "let":
            self._declarations[site.statement.name] = self.operands[0]
        super().execute_statement(site, values)

    def call_function(self, function: Function, arguments: Sequence[Values]) -> Values:
        caller_declarations = self._declarations
        self._declarations = {}
        super().call_function(function, arguments)
        self._declarations = caller_declarations
        return self._stack.pop().value

    def _pop_operands(self, count: int) -> list[Definition]:
        return [self._stack.pop() for _ in range(count)][::-1]

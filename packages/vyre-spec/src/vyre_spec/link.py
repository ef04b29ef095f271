"""Linking copies the scalar library ops that a program calls into its functions.

An op has one function for each tuple of argument types. The validator infers those types, so it
resolves each call through the linker.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from vyre_spec.ops import OpRecord
from vyre_spec.program import Function, Program
from vyre_spec.types import Type

Keys = Sequence[str | int]


class Linker:
    """Specializes the scalar ops in `ops`, and records which calls to redirect to them."""

    def __init__(self, ops: Iterable[OpRecord]) -> None:
        self.ops = {op.id: op.functions for op in ops if op.functions}
        self._specializations: dict[tuple[str, tuple[Type, ...]], Sequence[Function]] = {}
        self._changes: dict[Any, Any] = {}

    def resolve_call(self, op_id: str, types: tuple[Type, ...], call_path: Keys) -> Function:
        """Return the specialization of `op_id` for `types`, and record it for `call_path`.

        `call_path` is the keys from the program to the call node.
        """
        if (op_id, types) not in self._specializations:
            self._specializations[op_id, types] = self.ops[op_id](types)
        function = self._specializations[op_id, types][-1]
        changes = self._changes
        for key in call_path:
            changes = changes.setdefault(key, {})
        changes["op_id"] = function.name
        return function

    def link_program(self, program: Program) -> Program:
        """Return `program` with each resolved call redirected, and the called functions added."""
        renamed: Program = _apply_changes(program, self._changes)
        functions = list(renamed.functions)
        defined = {function.name: function for function in functions}
        for function in (
            function for group in self._specializations.values() for function in group
        ):
            # A helper whose name collides is added too, so that the validator reports it.
            if defined.get(function.name) != function:
                functions.append(function)
                defined[function.name] = function
        return renamed.model_copy(update={"functions": tuple(functions)})


def _apply_changes(node: Any, changes: Any) -> Any:
    """Return a copy of `node` with `changes`, a nested dict by field name or index, applied."""
    if not isinstance(changes, dict):
        return changes
    if isinstance(node, tuple):
        return tuple(
            _apply_changes(child, changes[key]) if key in changes else child
            for key, child in enumerate(node)
        )
    return node.model_copy(
        update={key: _apply_changes(getattr(node, key), change) for key, change in changes.items()}
    )

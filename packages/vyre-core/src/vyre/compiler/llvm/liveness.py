"""Live intervals, which tell the variables that a gang must keep in memory across a barrier."""

from bisect import bisect
from collections.abc import Sequence

from vyre_spec import statements as s
from vyre_spec.walk import collect_expressions, get_blocks


class LiveIntervals:
    """Numbers the statements of the legal `body` in order, and finds each variable's last use."""

    def __init__(self, body: Sequence[s.Stmt]) -> None:
        self._position = 0
        self._barrier_positions: list[int] = []
        self._definitions: dict[str, int] = {}
        self._last_uses: dict[str, int] = {}
        self._visit_block(body)

    def is_used(self, name: str) -> bool:
        return name in self._last_uses

    def crosses_barrier(self, name: str) -> bool:
        """Return whether a barrier can run between the definition of `name` and a use of it."""
        start = self._definitions[name]
        end = self._last_uses.get(name, start)
        return bisect(self._barrier_positions, start) < bisect(self._barrier_positions, end)

    def _visit_block(self, body: Sequence[s.Stmt]) -> set[str]:
        """Record the definitions and uses in `body`, and return the names that it uses."""
        used_names: set[str] = set()
        for statement in body:
            self._position += 1
            names = {node.name for node in collect_expressions(statement) if node.kind == "var"}
            match statement.kind:
                case "let":
                    self._definitions[statement.name] = self._position
                case "assign":
                    names.add(statement.name)
                case "barrier":
                    self._barrier_positions.append(self._position)
                case "loop":
                    names = self._visit_loop(statement, names)
            self._last_uses.update(dict.fromkeys(names, self._position))
            if statement.kind != "loop":
                names.update(*map(self._visit_block, get_blocks(statement)))
            used_names |= names
        return used_names

    def _visit_loop(self, loop: s.Loop, bound_names: set[str]) -> set[str]:
        """Visit `loop`, and return the variables that are live until its end.

        `bound_names` are the variables that its bounds use.
        """
        start = self._definitions[loop.var] = self._position
        names = self._visit_block(loop.body) | bound_names | {loop.var}
        self._position += 1
        return {name for name in names if self._definitions.get(name, 0) <= start}

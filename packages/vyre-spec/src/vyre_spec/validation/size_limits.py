"""The limits on size and depth, counted as if calls were inlined but without inlining them."""

from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from vyre_spec import limits
from vyre_spec.errors import Diagnostic
from vyre_spec.validation.diagnostics import (
    DiagnosticCode,
    DiagnosticCollector,
    Path,
    make_diagnostic,
)


class CallSite(NamedTuple):
    callee: str
    depth: int
    path: Path


@dataclass
class InlinedSize:
    """The size of the entry or of one function."""

    path: Path
    statements: int = 0
    expressions: int = 0
    depth: int = 0
    call_depth: int = 0
    calls: list[CallSite] = field(default_factory=list)


class TooLargeError(Exception):
    """Aborts validation, because shared subtrees can make traversal take exponential time."""


def check_size(size: InlinedSize, collector: DiagnosticCollector) -> None:
    for count, limit, plural_noun in (
        (size.statements, limits.MAX_STATEMENTS, "statements"),
        (size.expressions, limits.MAX_EXPRESSIONS, "expressions"),
    ):
        if count > limit:
            collector.extend([make_size_diagnostic(plural_noun, limit, size.path)])
            raise TooLargeError


def make_size_diagnostic(plural_noun: str, limit: int, path: Path) -> Diagnostic:
    message = f"there are more than {limit:,} {plural_noun}, with calls inlined"
    return make_diagnostic(
        DiagnosticCode.TOO_LARGE, path, message, "use loops, or split the program"
    )


def check_inlined_sizes(
    entry: InlinedSize, functions: dict[str, InlinedSize], collector: DiagnosticCollector
) -> None:
    graph = {name: [call.callee for call in size.calls] for name, size in functions.items()}
    while True:
        try:
            order = list(TopologicalSorter(graph).static_order())
            break
        except CycleError as error:
            cycle = error.args[1][::-1]
            site = next(call for call in functions[cycle[0]].calls if call.callee == cycle[1])
            message = f"functions recurse: {' -> '.join(map(repr, cycle[:12]))}"
            collector.add(DiagnosticCode.RECURSION, site.path, message, "use a loop")
            graph |= {name: [] for name in cycle}
            # Each search is a pass over the graph, so only the first few cycles are named.
            if len(collector.diagnostics) > limits.MAX_CALL_DEPTH:
                return
    for name in order:
        if graph[name]:
            _add_callee_sizes(functions[name], functions, collector)
    _add_callee_sizes(entry, functions, collector)


def _add_callee_sizes(
    caller: InlinedSize, functions: dict[str, InlinedSize], collector: DiagnosticCollector
) -> None:
    """Add the size of each function that `caller` calls to `caller`, and check the limits.

    `functions` has the sizes by name, and `collector` receives the diagnostics.
    """
    for call in caller.calls:
        callee = functions[call.callee]
        caller.statements += callee.statements
        caller.expressions += callee.expressions
        caller.depth = max(caller.depth, call.depth + callee.depth)
        caller.call_depth = max(caller.call_depth, callee.call_depth + 1)
        if callee.call_depth == limits.MAX_CALL_DEPTH:
            message = f"calls are nested more than {limits.MAX_CALL_DEPTH} deep"
            collector.add(
                DiagnosticCode.TOO_DEEP, call.path, message, "merge some of the functions"
            )
        if max(callee.depth, call.depth) <= limits.MAX_STATEMENT_DEPTH < call.depth + callee.depth:
            message = (
                f"with {call.callee!r} inlined, statements are nested "
                f"more than {limits.MAX_STATEMENT_DEPTH} deep"
            )
            collector.add(
                DiagnosticCode.TOO_DEEP, call.path, message, "flatten the caller or the function"
            )
    check_size(caller, collector)

"""Mutants of a SIMD backend's execution masks, uniformity analysis and barrier splitting."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vyre_conform.mutants.registry import register_interpreter, register_rewrite
from vyre_conform.mutants.rewriting import (
    contains_kind,
    create_statement_rewrite,
    find_read_variables,
    is_invariant,
)
from vyre_conform.reference.dispatch import Site
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.values import Values
from vyre_spec import expressions as e
from vyre_spec import statements as s

_VECTOR_WIDTH = 8


class _VectorInterpreter(Interpreter):
    """Runs each workgroup as vectors of `_VECTOR_WIDTH` invocations."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.rows = np.arange(self.invocation_count)
        self.positions = self.rows % self.workgroup_size
        self.first_lanes = self.rows - self.positions % _VECTOR_WIDTH

    def widen_mask(self, mask: Values) -> Values:
        """Return the mask of every lane of the vectors in which `mask` has a lane."""
        return np.isin(self.first_lanes, self.first_lanes[mask])


@register_interpreter
class InnerLoopClearsContinueMask(_VectorInterpreter):
    """an inner loop clears the outer loop's `continue` mask, so those lanes resume after it"""

    caught_by = "divergence"

    def execute_loop(self, loop: s.Loop, *arguments: Any) -> None:
        resumed = self.continue_mask & self.widen_mask(self.active)
        super().execute_loop(loop, *arguments)
        self.active = self.active | resumed


@register_interpreter
class UniformityIgnoresDivergentBreak(_VectorInterpreter):
    """a variable that depends only on a loop's counter is uniform, although lanes `break` early"""

    caught_by = "divergence"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.entry_masks: dict[int, Values] = {}

    def execute_loop(self, loop: s.Loop, *arguments: Any) -> None:
        is_counted = loop.start.kind == loop.stop.kind == "lit"
        if is_counted and not contains_kind(loop.body, "continue"):
            for node in loop.body:
                if node.kind == "assign" and self._is_uniform(node, loop):
                    self.entry_masks[id(node)] = self.active
        super().execute_loop(loop, *arguments)
        for node in loop.body:
            self.entry_masks.pop(id(node), None)

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        if (entry_mask := self.entry_masks.get(id(site.statement))) is None:
            super().execute_statement(site, values)
            return
        active = self.active
        self.active = entry_mask & self.widen_mask(active)
        super().execute_statement(site, values)
        self.active = active

    def _is_uniform(self, assign: s.Assign, loop: s.Loop) -> bool:
        initial = self.variables.get(assign.name)
        return (
            initial is not None
            and np.array_equal(initial, initial[self.first_lanes])
            and is_invariant(assign.value)
            and find_read_variables(assign) <= {assign.name, loop.var}
            and not contains_kind([assign], "invocation_id", "local_id")
        )


@register_interpreter
class LivenessIgnoresBarrierInBranch(_VectorInterpreter):
    """a barrier in an `if` does not save earlier variables, so the last vector's values remain"""

    caught_by = "barriers in"
    unsaved_variables: Sequence[tuple[str, Values]] = ()

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        outer_variables = self.unsaved_variables
        if site.statement.kind == "if":
            self.unsaved_variables = list(self.variables.items())
        elif site.statement.kind == "barrier":
            last_lanes = (
                self.workgroup_size - 1 - (self.workgroup_size - 1 - self.positions) % _VECTOR_WIDTH
            )
            sources = np.where(self.active, self.rows - self.positions + last_lanes, self.rows)
            for name, value in self.unsaved_variables:
                if self.variables[name] is value:
                    self.variables[name] = value[sources]
        super().execute_statement(site, values)
        self.unsaved_variables = outer_variables


def _recompute_else_mask(statement: s.Stmt) -> list[s.Stmt] | None:
    match statement:
        case s.If(cond=e.Var() as cond, then=then, otherwise=otherwise) if otherwise:
            inverse = e.make_application("logical_not", cond)
            return [s.If(cond=cond, then=then), s.If(cond=inverse, then=otherwise)]
    return None


register_rewrite(
    "else_mask_reads_condition_again",
    "the mask of `else` comes from the condition's variable after the first branch assigned it",
    create_statement_rewrite(_recompute_else_mask),
    caught_by="branches",
)

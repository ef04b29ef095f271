"""Mutants of a CUDA backend's lowering of collectives, atomics and traps."""

import numpy as np

from vyre_conform.mutants.registry import register_interpreter
from vyre_conform.reference.dispatch import Site
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.values import Values, get_type
from vyre_spec import expressions as e
from vyre_spec.types import FLOATS

_WARP_SIZE = 32


@register_interpreter
class PartialWarpPadsMaximumWithZero(Interpreter):
    """the missing lanes of the last of several warps contribute 0 to a `max` reduction"""

    caught_by = "other collectives"

    def evaluate_collective(self, node: e.Collective, rows: Values, *sources: Values) -> Values:
        result = super().evaluate_collective(node, rows, *sources).ravel()
        has_partial_warp = self.workgroup_size > _WARP_SIZE and self.workgroup_size % _WARP_SIZE
        if node.kind == "workgroup_reduce" and node.op == "max" and has_partial_warp:
            return self.apply_operator("max", result, np.zeros_like(result))
        return result


@register_interpreter
class FloatScanSubtractsOwnValue(Interpreter):
    """an exclusive float sum is the inclusive one minus the invocation's own value"""

    caught_by = "float sums"

    def evaluate_collective(self, node: e.Collective, rows: Values, *sources: Values) -> Values:
        result = super().evaluate_collective(node, rows, *sources).ravel()
        if node.kind == "workgroup_scan" and node.op == "add" and get_type(result) in FLOATS:
            inclusive = self.apply_operator("add", result, rows.ravel())
            return self.apply_operator("sub", inclusive, rows.ravel())
        return result


@register_interpreter
class AggregatedAtomicCountsInactiveLanes(Interpreter):
    """a warp-aggregated atomic `add` offsets its result by the lane, not by the active lanes"""

    caught_by = "divergence"

    def execute_atomic(self, node: e.Atomic, values: list[Values]) -> Values:
        old_values = super().execute_atomic(node, values)
        is_uniform = all(isinstance(operand, e.Lit) for operand in (node.index, node.value))
        if node.op != "add" or node.inner or not is_uniform:
            return old_values
        rows = np.flatnonzero(self.active & (values[0] < self.memories[node.buffer].dims[0]))
        warps = rows - rows % self.workgroup_size % _WARP_SIZE
        leaders = np.searchsorted(warps, warps)
        inactive_counts = rows - rows[leaders] - (np.arange(len(rows)) - leaders)
        old_values[rows] += inactive_counts.astype(old_values.dtype) * values[1][rows]
        return old_values


@register_interpreter
class AtomicMaximumOfZeroIsLoad(Interpreter):
    """an atomic `max` with the literal 0 becomes a load, even for i32"""

    caught_by = "atomics on i32"

    def execute_atomic(self, node: e.Atomic, values: list[Values]) -> Values:
        if node.op == "max" and isinstance(node.value, e.Lit) and not node.value.bits:
            values = values[:-1]
        return super().execute_atomic(node, values)


@register_interpreter
class TrapEndsInvocation(Interpreter):
    """a trap does not return, so its invocation misses later traps that take precedence"""

    caught_by = "traps"

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        super().execute_statement(site, values)
        if site.statement.kind == "trap":
            self.active = np.zeros_like(self.active)

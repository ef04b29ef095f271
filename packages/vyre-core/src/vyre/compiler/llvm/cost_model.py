"""Estimates the run time of a gang, to select its lane count and to schedule it.

The unit is roughly one instruction.
"""

from collections.abc import Sequence

from vyre.compiler.llvm.divergence import UNIFORM, VARYING, DivergenceAnalysis
from vyre.compiler.llvm.legalize import LegalProgram
from vyre_spec import U32, Access
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.walk import get_blocks, get_operands, iter_statements

_ASSUMED_TRIP_COUNT = 16
_MAX_UNPOLLED_COST = 1 << 12
_DIVERGENT_FREQUENCY = 0.5
"""The share of invocations that take a data-dependent arm, or stay in a data-dependent loop."""
_SLOW_OP_COSTS = {"div": 8, "mod": 8, "sqrt": 8, "mul_hi": 3}
_GATHER_COST_PER_LANE = 4
_SCATTER_COST_PER_LANE = 6
_STRIDED_COST_PER_LANE = 2
_BARRIER_COST = 30
_WIDE_COST = 2.5
"""A 64-bit value takes twice the registers, and its masks must be converted."""


class CostModel:
    """Compares the gangs that `divergence` describes with scalar code, for the program `legal`.

    One vector instruction processes `register_lane_count` lanes.
    """

    def __init__(
        self, legal: LegalProgram, divergence: DivergenceAnalysis, register_lane_count: int
    ) -> None:
        program = legal.program
        self._types = legal.types
        self._divergence = divergence
        self._lane_count = divergence.lane_count
        self._register_count = max(self._lane_count / register_lane_count, 1)
        self._private_buffers = {b.name for b in program.buffers if b.access is Access.PRIVATE}
        self._function_sizes: dict[str, int] = {}
        for function in program.functions:
            self._function_sizes[function.name] = sum(1 for _ in iter_statements(function.body))
        scalar_cost, gang_cost = self._estimate_block(program.entry)
        self.speedup = (scalar_cost + 1) * self._lane_count / (gang_cost + 1)

    def _estimate_block(self, body: Sequence[s.Stmt]) -> tuple[float, float]:
        """Return the cost of `body` for one scalar invocation, and for one gang."""
        costs = list(map(self._estimate_statement, body))
        return sum(cost[0] for cost in costs), sum(cost[1] for cost in costs)

    def _estimate_statement(self, statement: s.Stmt) -> tuple[float, float]:
        match statement.kind:
            case "let":
                return self._estimate_let(statement)
            case "store":
                return 2, self._estimate_access(statement, _SCATTER_COST_PER_LANE)
            case "assign":
                return 0, self._register_count * self._divergence.is_masked(statement)
            case "if":
                scalar_cost, gang_cost = self._estimate_block(statement.then + statement.otherwise)
                if self._divergence.get_shape(statement.cond) == VARYING:
                    return 2 + scalar_cost * _DIVERGENT_FREQUENCY, 4 + gang_cost
                return 1 + scalar_cost, 1 + gang_cost
            case "loop":
                scalar_cost, gang_cost = self._estimate_block(statement.body)
                if self._divergence.is_masked(statement):
                    gang_cost = (gang_cost + 4) / _DIVERGENT_FREQUENCY
                trip_count = min(get_trip_count(statement) or _ASSUMED_TRIP_COUNT, 256)
                return (scalar_cost + 2) * trip_count, (gang_cost + 2) * trip_count
            case "block":
                return self._estimate_block(statement.body)
            case "barrier":
                return _BARRIER_COST, _BARRIER_COST
        return 0, 0

    def _estimate_let(self, statement: s.Let) -> tuple[float, float]:
        node = statement.value
        match node.kind:
            case "load":
                return 2, self._estimate_access(node, _GATHER_COST_PER_LANE)
            case "atomic":
                return _SCATTER_COST_PER_LANE, 1.5 * _SCATTER_COST_PER_LANE * self._lane_count
            case "call":
                cost = self._function_sizes[node.op_id]
            case "binary" | "unary":
                cost = _SLOW_OP_COSTS.get(node.op, 1)
            case _:
                cost = int(bool(node.operand_fields))
        if self._divergence.get_shape(statement.name).is_exact:
            return cost, cost
        names = [statement.name, *[x.name for x in get_operands(node) if x.kind == "var"]]
        is_wide = any(self._types.get(name, U32).bits == 64 for name in names)
        return cost, cost * self._register_count * (_WIDE_COST if is_wide else 1)

    def _estimate_access(self, access: e.Load | s.Store, cost_per_lane: float) -> float:
        index = self._divergence.get_shape(access.index)
        if access.buffer in self._private_buffers:
            is_contiguous = index == UNIFORM
        elif index == UNIFORM:
            return 2
        else:
            is_contiguous = index.stride == 1
        if (
            not is_contiguous
            and (index.stride or 0) > 1
            and access.buffer not in self._private_buffers
        ):
            return _STRIDED_COST_PER_LANE * self._lane_count
        if not is_contiguous:
            return cost_per_lane * self._lane_count
        component_count = access.view.lanes if access.view else 1
        return 2 + self._register_count * component_count**2 * (1 if index.is_exact else 3)


def get_trip_count(loop: s.Loop) -> int | None:
    """Return an upper bound on the iterations of `loop`, or None if that is not a constant."""
    if loop.stop.kind != "lit":
        return None
    return max(loop.stop.bits - (loop.start.bits if loop.start.kind == "lit" else 0), 0)


class PollingPlan:
    """Selects the loops of `body` that can run for long, and so must poll for an interrupt."""

    def __init__(self, body: Sequence[s.Stmt]) -> None:
        self.iteration_costs: dict[int, int] = {}
        """The cost of one iteration of each such loop, by the loop's `id`."""
        self.fixed_cost = self._measure_block(body) + 1
        """The cost of `body` without those loops."""

    def _measure_block(self, body: Sequence[s.Stmt]) -> int:
        return sum(map(self._measure_statement, body))

    def _measure_statement(self, statement: s.Stmt) -> int:
        is_call = statement.kind == "let" and statement.value.kind == "call"
        cost = (64 if is_call else 1) + sum(map(self._measure_block, get_blocks(statement)))
        if statement.kind != "loop":
            return cost
        trip_count = get_trip_count(statement)
        if trip_count is not None and trip_count * cost <= _MAX_UNPOLLED_COST:
            return trip_count * cost
        self.iteration_costs[id(statement)] = cost
        return 1

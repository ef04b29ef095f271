"""Mutants of addressing, SIMD execution, barrier splitting, operand order and collectives."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from vyre_conform.mutants.memory import IndexRemappingInterpreter
from vyre_conform.mutants.registry import (
    EvaluatedExpression,
    register_expression_mutant,
    register_interpreter,
)
from vyre_conform.reference import collectives
from vyre_conform.reference.dispatch import Site
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.memory import Memory
from vyre_conform.reference.values import Values
from vyre_spec import F32, U32, Access
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.types import INTEGERS, SCALARS
from vyre_spec.walk import evaluate_expression, get_operands

_SIMD_WIDTH = 8
_OUT_OF_BOUNDS = np.uint32(2**32 - 1)


@register_interpreter
class IndicesHaveTwentyBits(IndexRemappingInterpreter):
    """an in-bounds index keeps only its low 20 bits"""

    caught_by = "u32 indices past 2^20"
    bit_count = 20

    def remap_indices(self, memory: Memory, indices: Sequence[Values]) -> Sequence[Values]:
        index = indices[0]
        truncated = np.where(index < memory.dims[0], index % (1 << self.bit_count), index)
        return [truncated, *indices[1:]]


@register_interpreter
class IndicesHaveTwentyFourBits(IndicesHaveTwentyBits):
    """an in-bounds index goes through a 24-bit multiplication"""

    caught_by = "bytes indices past 2^24"
    bit_count = 24


@register_interpreter
class StridesWrongFromRankFour(Interpreter):
    """from rank 4, the stride of the first axis omits the lengths after the third axis"""

    caught_by = "tensors of rank 4"

    def access_memory(self, node: Any, indices: Sequence[Values], *rest: Any) -> Any:
        memory, in_bounds, addresses = super().access_memory(node, indices, *rest)
        if len(indices) >= 4 and addresses.size:
            rows, offsets = np.divmod(addresses, len(memory.elements) // memory.dims[0])
            addresses = rows * memory.dims[1] * memory.dims[2] + offsets
        return memory, in_bounds, addresses


@register_interpreter
class MiddleAxesUnchecked(IndexRemappingInterpreter):
    """from rank 5, the index of the fourth axis carries into the third"""

    caught_by = "tensors of rank 5"

    def remap_indices(self, memory: Memory, indices: Sequence[Values]) -> Sequence[Values]:
        if len(indices) < 5 or not memory.dims[3]:
            return indices
        carry, index = np.divmod(indices[3], memory.dims[3])
        return [*indices[:2], indices[2] + carry, index, *indices[4:]]


@register_interpreter
class BoundsCheckElidedForMinimum(Interpreter):
    """`min(x, length)` counts as in bounds, so the access reaches the first element"""

    caught_by = "guarded"

    def access_memory(self, node: Any, indices: Sequence[Values], *rest: Any) -> Any:
        match node.index:
            case e.Binary(op="min", right=e.BufLen(buffer=node.buffer)):
                length = self.memories[node.buffer].dims[0]
                indices = [np.where(indices[0] == length, 0, indices[0]), *indices[1:]]
        return super().access_memory(node, indices, *rest)


class _SimdInterpreter(Interpreter):
    """Groups the invocations of each workgroup into vectors of `_SIMD_WIDTH` lanes."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.lanes = self.invocation_indices % self.workgroup_size % _SIMD_WIDTH
        self.first_lanes = np.arange(self.invocation_count) - self.lanes
        """For each invocation, the position of the first lane of its vector."""


@register_interpreter
class VectorLoadChecksFirstLane(_SimdInterpreter):
    """a load at `invocation_id - c` gives zero in all lanes if the first is out of bounds"""

    caught_by = "vector loads"

    def access_memory(self, node: Any, indices: Sequence[Values], view: Any, *rest: Any) -> Any:
        match node:
            case e.Load(index=e.Binary(op="sub", left=e.Id(), right=e.Lit()), view=None):
                is_rejected = indices[0][self.first_lanes] >= self.memories[node.buffer].dims[0]
                indices = [np.where(is_rejected, _OUT_OF_BOUNDS, indices[0]), *indices[1:]]
        return super().access_memory(node, indices, view, *rest)


@register_interpreter
class LocalYIsUniformInVector(_SimdInterpreter):
    """`local_id(1)` is read from the first lane if the workgroup is at least a vector wide"""

    caught_by = "workgroups of 12x2x2"

    def evaluate_node(self, node: e.Expr, values: list[Values]) -> Values:
        result = super().evaluate_node(node, values)
        is_wide = self.dispatch.program.workgroup_size[0] >= _SIMD_WIDTH
        is_local_y = node.kind == "local_id" and node.axis == 1
        return result[self.first_lanes] if is_wide and is_local_y else result


@register_interpreter
class UniformAtomicRunsOnce(_SimdInterpreter):
    """an atomic `add` of a literal at a literal index runs once per vector"""

    caught_by = "divergence"

    def execute_atomic(self, node: e.Atomic, values: list[Values]) -> Values:
        match node:
            case e.Atomic(op="add", index=e.Lit(), value=e.Lit()):
                values = [*values[:-1], np.where(self.lanes == 0, values[-1], 0)]
        return super().execute_atomic(node, values)


@register_interpreter
class UniformStoreTakesFirstLane(_SimdInterpreter):
    """a masked store at an index that depends only on `workgroup_id` stores the first lane"""

    caught_by = "divergence"

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        match site.statement:
            case s.Store(index=e.Binary(left=e.Lit(), right=e.Id(kind="workgroup_id"))):
                values = [*values[:-1], values[-1][self.first_lanes]]
        super().execute_statement(site, values)


@register_interpreter
class TailLanesRunAtomics(_SimdInterpreter):
    """the padding lanes of a workgroup's last vector run an atomic `add` at a literal index"""

    caught_by = "workgroups of 9"

    def execute_atomic(self, node: e.Atomic, values: list[Values]) -> Values:
        if node.op == "add" and node.index.kind == "lit" and self.active.all():
            is_last = (self.invocation_indices + 1) % self.workgroup_size == 0
            repeats = np.where(is_last, 1 + -self.workgroup_size % _SIMD_WIDTH, 1)
            values = [*values[:-1], values[-1] * repeats.astype(values[-1].dtype)]
        return super().execute_atomic(node, values)


@register_interpreter
class PrivateMemorySharedAcrossBarrier(_SimdInterpreter):
    """private memory is not saved at a barrier, so each vector continues with the last one's"""

    caught_by = "barriers in"

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        if site.statement.kind == "barrier" and self.workgroup_size % _SIMD_WIDTH != 0:
            for memory in self.memories.values():
                if memory.buffer.access is Access.PRIVATE:
                    copies = memory.elements.reshape(self.invocation_count, -1)
                    copies[:] = copies[self.lanes]
        super().execute_statement(site, values)


@register_interpreter
class LoadRematerializedAfterBarrier(Interpreter):
    """a variable that holds a load of workgroup memory is loaded again after the second barrier"""

    caught_by = "barriers in"

    def execute_block(self, body: Sequence[Site]) -> None:
        loads: dict[str, e.Load] = {}
        for site in body:
            super().execute_block([site])
            match site.statement:
                case s.Let(name=name, value=e.Load(index=e.Var()) as load) if (
                    self.memories[load.buffer].buffer.access is Access.WORKGROUP
                ):
                    loads[name] = load
                case s.Barrier() if self.active.any():
                    for name, load in loads.items():
                        self.variables[name] = evaluate_expression(load, self.evaluate_node)
                case _ if site.blocks or site.statement.kind == "assign":
                    loads.clear()


@register_interpreter
class CompareExchangeEvaluatesExpectedFirst(Interpreter):
    """`compare_exchange` evaluates `expected` before `value`"""

    caught_by = "evaluation order"

    def is_reordered(self, node: e.Expr) -> bool:
        """Return whether the last two operands of `node` are evaluated in reverse."""
        return node.kind == "atomic" and node.op == "compare_exchange"

    def execute_block(self, body: Sequence[Site]) -> None:
        for site in body:
            if self.active.any():
                self.site = site.number
                operands = get_operands(site.statement)
                self.execute_statement(site, list(map(self._evaluate_tree, operands)))

    def _evaluate_tree(self, node: e.Expr) -> Values:
        operands = get_operands(node)
        order = list(range(len(operands)))
        if self.is_reordered(node):
            order[-2:] = reversed(order[-2:])
        values = {position: self._evaluate_tree(operands[position]) for position in order}
        return self.evaluate_node(node, [values[position] for position in sorted(values)])


@register_interpreter
class GreaterEvaluatesRightFirst(CompareExchangeEvaluatesExpectedFirst):
    """`a > b` becomes `b < a`, which also evaluates `b` first"""

    def is_reordered(self, node: e.Expr) -> bool:
        return node.kind == "binary" and node.op == "gt"


@register_interpreter
class InnerIndicesEvaluatedInReverse(CompareExchangeEvaluatesExpectedFirst):
    """a load from a tensor evaluates its last two indices in reverse"""

    def is_reordered(self, node: e.Expr) -> bool:
        return node.kind == "load"


@register_interpreter
class CompareExchangeSwapsLiterals(Interpreter):
    """`compare_exchange` swaps `value` and `expected` if both are literals"""

    caught_by = "atomics on u32"

    def execute_atomic(self, node: e.Atomic, values: list[Values]) -> Values:
        if isinstance(node.value, e.Lit) and isinstance(node.expected, e.Lit):
            values = [*values[:-2], values[-1], values[-2]]
        return super().execute_atomic(node, values)


def _reduce_prefix(is_affected: Callable[[int], bool], step: EvaluatedExpression) -> Values | None:
    """Reduce only the first 2^k positions of `step`, for the largest 2^k below the workgroup size.

    Return None, for the correct result, unless `is_affected(workgroup_size)`.
    """
    size = step.interpreter.workgroup_size
    if not is_affected(size):
        return None
    rows = step.values[0].reshape(-1, size)[:, : 1 << ((size - 1).bit_length() - 1)]
    totals = collectives.reduce_rows(rows, partial(step.apply_operator, step.node.op))
    return np.repeat(totals[:, 0], size)


def _restart_scan(step: EvaluatedExpression) -> Values | None:
    if step.node.op != "add" or step.interpreter.workgroup_size <= 512:
        return None
    rows = step.correct.reshape(-1, step.interpreter.workgroup_size).copy()
    rows[:, 512:] -= rows[:, 512:513].copy()
    return rows.ravel()


def _sum_in_chunks(step: EvaluatedExpression) -> Values | None:
    """Sum the operand of `step` by the tree in chunks of 64, then the chunks from left to right."""
    size = step.interpreter.workgroup_size
    if step.node.op != "add" or size <= 256 or size % 64:
        return None
    add = partial(step.apply_operator, "add")
    chunks = collectives.reduce_rows(step.values[0].reshape(-1, 64), add)[:, 0]
    return np.repeat(reduce(add, chunks.reshape(-1, size // 64).T), size)


def _broadcast_along_x(step: EvaluatedExpression) -> Values | None:
    width, height, _ = step.interpreter.dispatch.program.workgroup_size
    if height == 1:
        return None
    return np.where(step.values[1] < width, step.correct, np.zeros_like(step.correct))


for _name, _about, _size, _is_affected in (
    ("reduction_stops_at_256", "above 256 invocations", 1024, lambda size: size > 256),
    ("reduction_wrong_at_384", "of 384 invocations", 384, lambda size: size == 384),
):
    register_expression_mutant(
        _name,
        f"the reduction tree of a workgroup {_about} lacks its last level",
        "workgroup_reduce",
        INTEGERS,
        partial(_reduce_prefix, _is_affected),
        f"collectives in workgroups of {_size}",
    )
register_expression_mutant(
    "scan_restarts_at_512",
    "a scan loses the carry into position 512",
    "workgroup_scan",
    [U32],
    _restart_scan,
    "collectives in workgroups of 1024",
)
register_expression_mutant(
    "float_sum_of_chunks_in_turn",
    "above 256 invocations, a float reduction adds its chunks of 64 from left to right",
    "workgroup_reduce",
    [F32],
    _sum_in_chunks,
    "float sums in workgroups of",
)
register_expression_mutant(
    "rank_counter_has_eight_bits",
    "`workgroup_rank` wraps at 256",
    "workgroup_rank",
    [U32],
    lambda step: step.correct % 256,
    "collectives in workgroups of 1024",
)
register_expression_mutant(
    "broadcast_source_checked_against_x",
    "a source counts as past the workgroup if it is past the x axis",
    "workgroup_broadcast",
    SCALARS,
    _broadcast_along_x,
    "collectives in workgroups of 5x3x2",
)

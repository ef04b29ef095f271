"""Coverage of interactions: the situations in which an optimization pass can be wrong.

They are measured on the executed program and its values, whichever suite made it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from vyre_conform.reference import casts
from vyre_conform.reference.dispatch import Site
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.memory import Memory
from vyre_conform.reference.races import AccessKind
from vyre_conform.reference.values import Values, get_type, to_bits
from vyre_spec import Access, Tensor, Type
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.limits import MAX_TENSOR_RANK
from vyre_spec.types import BF16, F16, F32, F64, I32, I64, SIGNED, U32, U64, WORD_INTEGERS
from vyre_spec.walk import collect_expressions, get_operands

CoverageKey = tuple[str, ...]

_SAMPLE_SIZE = 4096
"""Values are inspected in this many invocations of a batch, which bounds the recorder's cost."""

_WRITABLE_SPACES = Access.READ_WRITE, Access.WORKGROUP, Access.PRIVATE
_SEPARATORS = "store", "store that may alias", "store in a branch", "store in a loop"
_SHARED_SEPARATORS = "atomic", "barrier"
_BOUND_KINDS = "literal", "uniform", "divergent"
_TRIP_COUNT_CLASSES = {"0": 0, "1": 1, "2 to 8": 8, "9 to 32": 32, "33 to 256": 256}
_UNROLL_FACTOR = 8
_PAIRED_OPERATORS = (
    *("add", "sub", "mul", "div", "mod", "min", "max"),
    *("bit_and", "bit_or", "bit_xor", "shl", "shr"),
)
_COMPARISONS = "eq", "ne", "lt", "le", "gt", "ge"
_DOUBLE_ROUNDINGS = (
    *((source, F64, target) for source in (U64, I64) for target in (F32, BF16)),
    *((source, F32, BF16) for source in (*WORD_INTEGERS, F64)),
    (F64, F32, F16),
)
"""Each source, intermediate and target type for which two roundings can differ from one."""
_ROUND_TRIPS = (
    *product((U64, I64), (U32, I32, F64)),
    *product(WORD_INTEGERS, [F32]),
    *product([F32], (U32, I32, F16, BF16)),
    *product([F64], (F32, I64)),
)
_COLLECTIVES = "workgroup_reduce", "workgroup_scan", "workgroup_broadcast", "workgroup_rank"
_WORKGROUP_CLASSES = (
    *("1 invocation", "several axes"),
    *(
        f"{size} {limit} 256"
        for size in ("a power of two", "another size")
        for limit in ("up to", "above")
    ),
)
_INDEX_BITS = 16, 20, 24
_ORDERED_OPERANDS = "binary", "fma", "select", "vector", "call", "load", "atomic", "store", "loop"

GROUPS: dict[str, list[CoverageKey]] = {
    "memory dependences": [
        *product(("load", "store"), ["then"], _SEPARATORS, ["then load"], _WRITABLE_SPACES),
        *product(
            ("load", "store"), ["then"], _SHARED_SEPARATORS, ["then load"], _WRITABLE_SPACES[:2]
        ),
        *product(["store"], ["then"], ["load"], ["then store"], _WRITABLE_SPACES),
        *product(["store then load out of bounds"], _WRITABLE_SPACES),
    ],
    "loop shapes": [
        *product(_BOUND_KINDS, ["trip count"], (*_TRIP_COUNT_CLASSES, "above 256")),
        *product(_BOUND_KINDS, ["remainder"], map(str, range(_UNROLL_FACTOR))),
        *product(_BOUND_KINDS, ["long loop with"], ("break", "continue", "return")),
    ],
    "operator pairs": list(
        product((*_PAIRED_OPERATORS, *_COMPARISONS), ["of"], _PAIRED_OPERATORS, (U32, I32))
    ),
    "literal divisors": [
        (op, type_, "by", divisor_class)
        for op, type_ in product(("div", "mod"), WORD_INTEGERS)
        for divisor_class in ("a power of two", "a magic number")
        + ("a magic number with a fix-up",) * (type_.bits == 32)
        + ("a negative number",) * (type_ is I32)
    ],
    "cast chains": [
        *(("double rounding", *types) for types in _DOUBLE_ROUNDINGS),
        *(("lossy round trip", *types) for types in _ROUND_TRIPS),
    ],
    "workgroup shapes": list(product((*_COLLECTIVES, "barrier"), ["with"], _WORKGROUP_CLASSES)),
    "addresses": [
        *product(("load", "store", "atomic"), ["of rank"], map(str, range(1, MAX_TENSOR_RANK + 1))),
        *product(("load", "store"), ["past bit"], map(str, _INDEX_BITS)),
    ],
    "evaluation order": [
        *product(["atomics in two operands of"], _ORDERED_OPERANDS),
        ("atomics in two operands of", "compare_exchange"),
    ],
}


@dataclass(frozen=True, slots=True)
class _AccessRecord:
    """A memory access by the sampled invocations."""

    kind: str
    indices: Values
    """The index on the first axis, or -1 where an invocation is inactive."""
    blocks: tuple[str, ...]
    """The kinds of the enclosing statements."""
    barrier_count: int


class InteractionRecorder(Interpreter):
    """Adds the keys of the interactions that it executes to `covered_keys`."""

    covered_keys: set[CoverageKey]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.open_blocks: tuple[str, ...] = ()
        self.barrier_count = 0
        self.long_loop_bound: str | None = None
        """The bound kind of the innermost loop, if its trip count exceeds `_UNROLL_FACTOR`."""
        self.recent_accesses: dict[str, list[_AccessRecord]] = {}
        self.atomic_count = 0
        self.atomic_count_before_statement = 0

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        kind = site.statement.kind
        if self.atomic_count - self.atomic_count_before_statement > 1:
            self._record_evaluation_order(site.statement)
        self.atomic_count_before_statement = self.atomic_count
        if kind == "barrier":
            self.barrier_count += 1
            self._record_workgroup_shape(kind)
        elif isinstance(site.statement, s.Jump) and self.long_loop_bound:
            self.covered_keys.add((self.long_loop_bound, "long loop with", kind))
        outer_blocks = self.open_blocks
        if site.blocks:
            self.open_blocks += (kind,)
        super().execute_statement(site, values)
        self.open_blocks = outer_blocks

    def execute_loop(
        self, loop: s.Loop, body: Sequence[Site], counter: Values, stop: Values
    ) -> None:
        trip_counts = np.maximum(stop.astype(np.int64) - counter, 0)
        bound = "literal"
        if not loop.start.kind == loop.stop.kind == "lit":
            rows = trip_counts.reshape(-1, self.workgroup_size)
            bound = "uniform" if (rows == rows[:, :1]).all() else "divergent"
        distinct_counts = set(trip_counts[self.active][:_SAMPLE_SIZE].tolist())
        for trip_count in distinct_counts:
            classes = (name for name, limit in _TRIP_COUNT_CLASSES.items() if trip_count <= limit)
            self.covered_keys.add((bound, "trip count", next(classes, "above 256")))
            if trip_count > _UNROLL_FACTOR:
                self.covered_keys.add((bound, "remainder", str(trip_count % _UNROLL_FACTOR)))
        outer_bound = self.long_loop_bound
        self.long_loop_bound = bound if max(distinct_counts) > _UNROLL_FACTOR else None
        super().execute_loop(loop, body, counter, stop)
        self.long_loop_bound = outer_bound

    def evaluate_node(self, node: e.Expr, values: list[Values]) -> Values:
        result = super().evaluate_node(node, values)
        if node.kind == "binary":
            if node.left.kind == "binary":
                self.covered_keys.add((node.op, "of", node.left.op, get_type(values[0])))
            if node.op in ("div", "mod") and node.right.kind == "lit" and node.left.kind != "lit":
                type_ = node.right.type
                if type_ in WORD_INTEGERS:
                    divisor_class = _classify_divisor(int(values[1][0]), type_)
                    self.covered_keys.add((node.op, type_, "by", divisor_class))
        elif node.kind == "cast":
            self._record_cast(node, values[0][:_SAMPLE_SIZE], result[:_SAMPLE_SIZE])
        elif node.kind == "atomic":
            self.atomic_count += 1
        elif node.kind in _COLLECTIVES:
            self._record_workgroup_shape(node.kind)
        return result

    def access_memory(
        self,
        node: e.Load | e.Atomic | s.Store | s.Accumulate,
        indices: Sequence[Values],
        view: Type | None,
        access_kind: AccessKind,
    ) -> tuple[Memory, Values, Values]:
        memory, in_bounds, addresses = super().access_memory(node, indices, view, access_kind)
        if addresses.size:
            if isinstance(element := memory.buffer.element, Tensor):
                self.covered_keys.add((node.kind, "of rank", str(element.rank)))
            if memory.buffer.access.from_host and len(memory.elements) >> _INDEX_BITS[0]:
                highest = int(addresses.max())
                self.covered_keys.update(
                    (node.kind, "past bit", str(bit)) for bit in _INDEX_BITS if highest >> bit
                )
        if memory.buffer.access.writable and len(indices) == 1 and not view:
            self._record_dependences(node.kind, memory, indices[0][:_SAMPLE_SIZE])
        return memory, in_bounds, addresses

    def _record_dependences(self, kind: str, memory: Memory, indices: Values) -> None:
        """Record how an access of `kind` at `indices` relates to the previous two on `memory`."""
        active_indices = np.where(self.active[:_SAMPLE_SIZE], indices, np.int64(-1))
        last = _AccessRecord(kind, active_indices, self.open_blocks, self.barrier_count)
        history = self.recent_accesses.setdefault(memory.buffer.name, [])
        history[:] = *history[-2:], last
        if len(history) == 1:
            return
        space = memory.buffer.access
        middle = history[-2]
        aliases = middle.indices == indices
        in_bounds = (active_indices >= 0) & (active_indices < memory.dims[0])
        if (middle.kind, kind) == ("store", "load") and (
            aliases & (active_indices >= memory.dims[0])
        ).any():
            self.covered_keys.add(("store then load out of bounds", space))
        first = history[0]
        repeats = in_bounds & (first.indices == active_indices)
        if first is middle or not repeats.any():
            return
        if (
            middle.kind != "load"
            and first.barrier_count < middle.barrier_count < last.barrier_count
        ):
            separator = "barrier"
        elif not aliases[repeats].any():
            return
        elif middle.kind != "store":
            separator = middle.kind
        elif len(middle.blocks) > len(last.blocks):
            separator = "store in a loop" if "loop" in middle.blocks else "store in a branch"
        else:
            separator = "store" if aliases[repeats].all() else "store that may alias"
        self.covered_keys.add((first.kind, "then", separator, f"then {kind}", space))

    def _record_cast(self, node: e.Cast, operand: Values, result: Values) -> None:
        source = get_type(operand)
        for types in _DOUBLE_ROUNDINGS:
            if types[::2] == (source, node.target):
                rounded_twice = casts.cast(casts.cast(operand, types[1]), node.target)
                if (to_bits(rounded_twice) != to_bits(result)).any():
                    self.covered_keys.add(("double rounding", *types))
        if node.value.kind == "cast" and node.value.value.kind == "var":
            original = self.variables[node.value.value.name][:_SAMPLE_SIZE]
            if get_type(original) is node.target and original.tobytes() != result.tobytes():
                self.covered_keys.add(("lossy round trip", node.target, source))

    def _record_workgroup_shape(self, kind: str) -> None:
        size = self.workgroup_size
        if size == 1:
            shape = "1 invocation"
        elif size != self.dispatch.program.workgroup_size[0]:
            shape = "several axes"
        else:
            shape = "a power of two" if size.bit_count() == 1 else "another size"
            shape += " up to 256" if size <= 256 else " above 256"
        self.covered_keys.add((kind, "with", shape))

    def _record_evaluation_order(self, statement: s.Stmt) -> None:
        """Record each node of `statement` that has atomics in at least two of its operands."""
        nodes: list[e.Expr | s.Stmt] = [statement, *collect_expressions(statement)]
        for node in nodes:
            kind: str = node.kind
            operands = get_operands(node)
            if node.kind == "atomic" and node.expected:
                kind = node.op
                operands = operands[-2:]
            if sum(map(_contains_atomic, operands)) > 1:
                self.covered_keys.add(("atomics in two operands of", kind))


def _contains_atomic(expression: e.Expr) -> bool:
    return any(node.kind == "atomic" for node in (expression, *collect_expressions(expression)))


def _classify_divisor(divisor: int, type_: Type) -> str:
    """Return which instruction sequence replaces a division of `type_` by `divisor`.

    A fix-up is necessary if the rounded-up reciprocal needs one bit more than the dividend has.
    """
    if divisor < -1:
        return "a negative number"
    if divisor <= 1:
        return "a trivial number"
    if divisor.bit_count() == 1:
        return "a power of two"
    if type_.bits == 64:
        return "a magic number"
    shift = divisor.bit_length() - 1
    error = -(1 << (type_.bits - (type_ in SIGNED) + shift)) % divisor
    return "a magic number with a fix-up" if error > 1 << shift else "a magic number"

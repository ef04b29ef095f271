"""Checks each kind of access, atomic, collective and statement with a fixed small program."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from vyre_conform.reference.floats import round_to_type
from vyre_conform.reference.values import Values
from vyre_conform.strategies.values import generate_random_values
from vyre_conform.suites.job import Job, Settings
from vyre_conform.trial import Trial
from vyre_spec import (
    BYTES,
    I32,
    OPERATORS,
    U32,
    Access,
    Array,
    Buffer,
    Builder,
    Memory,
    Tensor,
    Type,
    Value,
)
from vyre_spec.operators import ATOMICS, COLLECTIVE_IDENTITIES
from vyre_spec.types import (
    FLOATS,
    SCALARS,
    VECTORS,
    Element,
    get_stored_type,
    get_value_type,
    get_view_types,
)

_WORKGROUP_COUNT = 4
_WORKGROUP_SIZE = 37
"""The workgroup size is more than one subgroup, and not a multiple of the subgroup size."""
_INVOCATION_COUNT = _WORKGROUP_SIZE * _WORKGROUP_COUNT
_OVERFLOWING_INDICES = [1 << bit for bit in range(27, 32)]
"""Indices with these bits set overflow when they are converted to 32-bit byte offsets."""


@dataclass
class _TrialBuilder:
    """Builds a trial whose output buffers have one element per invocation."""

    rng: np.random.Generator
    b: Builder = field(default_factory=lambda: Builder(workgroup_size=_WORKGROUP_SIZE))
    inputs: dict[str, Values] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)

    def declare_buffer(self, name: str, access: Access, element: Element, length: int) -> Memory:
        inner = () if isinstance(element, Type) else (3,)
        if access.from_host:
            values = generate_random_values(
                get_stored_type(element), length * (3 if inner else 1), self.rng
            )
            self.inputs[name] = values.reshape((length, *inner, *values.shape[1:]))
        count = length if access.has_static_count else None
        return self.b.declare(Buffer(name=name, access=access, element=element, count=count))

    def add_input(self, name: str, values: Values, type_: Type) -> Value:
        self.inputs[name] = values
        return self.b.read_only(name, type_)[self.b.invocation_id()]

    def add_random_input(self, name: str, type_: Type) -> Value:
        return self.add_input(
            name, generate_random_values(type_, _INVOCATION_COUNT, self.rng), type_
        )

    def add_output(self, name: str, value: Value) -> None:
        self.sizes[name] = _INVOCATION_COUNT
        self.b.read_write(name, value.type)[self.b.invocation_id()] = value


def generate_jobs(settings: Settings) -> Iterator[Job]:
    settings = settings.for_type_matrix()

    def create_job(name: str, emit: Callable[..., None], *arguments: object) -> Job:
        return Job.create(name, _generate_trials, settings, emit, arguments)

    # A job's name seeds its inputs and is hashed, so changing one changes the corpus hash.
    statements = {
        "branch": _emit_branch,
        "break": _emit_break,
        "continue": _emit_continue,
        "continue between barriers": _emit_continue_between_barriers,
        "return": _emit_return,
        "high bounds": _emit_high_loop_bounds,
        "fresh variables": _emit_loop_local_variable,
        "order": _emit_evaluation_order,
        "call": _emit_call,
        "trap": _emit_traps,
        "ids": _emit_builtin_ids,
    }
    for name, emit in statements.items():
        yield create_job(name, emit)
    elements: list[Element] = [
        *settings.types,
        BYTES,
        Array(element_size=12),
        Tensor(element=U32, rank=2),
    ]
    for element, access in product(elements, Access):
        if not (isinstance(element, Tensor) and access.has_static_count):
            yield create_job(
                f"{access} buffer of {element}", _emit_buffer_access, element, access, None
            )
    for element in elements:
        for view in (view for view in get_view_types(element) if view in settings.types):
            yield create_job(
                f"{element} as {view}", _emit_buffer_access, element, Access.READ_WRITE, view
            )
    for access, op, type_ in product((Access.READ_WRITE, Access.WORKGROUP), ATOMICS, (U32, I32)):
        if type_ in settings.types:
            yield create_job(f"atomic {op} on {access} {type_}", _emit_atomic, op, access, type_)
    for type_ in (type_ for type_ in settings.types if type_ in SCALARS):
        yield create_job(f"broadcast of {type_}", _emit_broadcast, type_)
        for op in (op for op in COLLECTIVE_IDENTITIES if type_ in OPERATORS[op].types):
            yield create_job(
                f"reduce and scan of {type_} by {op}", _emit_reduce_and_scan, op, type_
            )
    for vector in (type_ for type_ in VECTORS if type_ in settings.types):
        yield create_job(f"lanes of {vector}", _emit_lane_rotation, vector)
    for bits in (1, 3, 8):
        yield create_job(f"rank by {bits} bits", _emit_rank, bits)


def _generate_trials(
    name: str, settings: Settings, emit: Callable[..., None], arguments: tuple[object, ...]
) -> Iterator[Trial]:
    builder = _TrialBuilder(settings.create_rng(name))
    emit(builder, *arguments)
    yield Trial(
        f"Construct: {name}.", builder.b.build(), _WORKGROUP_COUNT, builder.inputs, builder.sizes
    )


def _emit_buffer_access(
    trial: _TrialBuilder, element: Element, access: Access, view: Type | None
) -> None:
    """Emit into `trial` accesses to a buffer of `element` with `access`, through `view` if any.

    Most invocations access a distinct element; the others use an out-of-bounds index.
    """
    element_indices = np.arange(_INVOCATION_COUNT, dtype=np.uint32) % (
        _INVOCATION_COUNT if access.from_host else _WORKGROUP_SIZE
    )
    length = int(element_indices.max()) - 2
    indices = np.where(
        np.arange(_INVOCATION_COUNT) % 4 == 3,
        element_indices + np.resize(_OVERFLOWING_INDICES, _INVOCATION_COUNT),
        element_indices,
    )
    elements_per_view = view.stride // get_stored_type(element).stride if view else 1
    memory = trial.declare_buffer(
        "memory", access, element, length * elements_per_view - elements_per_view // 2
    ).view(view)

    def get_subscript(index: Value) -> Value | tuple[Value, Value]:
        return index if isinstance(element, Type) else (index, trial.b.workgroup_id())

    index = trial.add_input("index", indices.astype(np.uint32), U32)
    trial.add_output("before", memory[get_subscript(index)])
    if access.writable:
        memory[get_subscript(index)] = trial.add_random_input(
            "value", view or get_value_type(element)
        )
        trial.b.barrier()
        neighbor = (trial.b.local_id() + 16) % _WORKGROUP_SIZE
        base_index = (
            trial.b.workgroup_id() * _WORKGROUP_SIZE if access.from_host else trial.b.lit(0)
        )
        trial.add_output(
            "after",
            memory[get_subscript(index if access is Access.PRIVATE else base_index + neighbor)],
        )
    if not isinstance(element, Type):
        trial.add_output("row length", memory.dim(1))
    trial.add_output("length", memory.length)


def _emit_atomic(trial: _TrialBuilder, op: str, access: Access, type_: Type) -> None:
    """Emit into `trial` the atomic `op` on a buffer of `type_` with `access`.

    It applies to an exclusive element, and also to a contended one if `op` commutes.
    """
    index = trial.b.invocation_id() if access.from_host else trial.b.local_id()
    length = _INVOCATION_COUNT if access.from_host else _WORKGROUP_SIZE
    memory = trial.declare_buffer("memory", access, type_, length - 2)
    initial = trial.add_random_input("first", type_)
    memory[index] = initial
    value = None if op == "load" else trial.add_random_input("value", type_)
    expected = (index % 2 == 0).select(initial, 1) if op == "compare_exchange" else None
    trial.add_output("old", memory.atomic(op, index, value, expected))
    trial.add_output("far", memory.atomic(op, index + (1 << 30), value, expected))
    trial.add_output("new", memory[index])
    if value is not None and "exchange" not in op:
        contended = trial.declare_buffer("contended", access, type_, 5)
        contended.atomic(op, index % 6, value)
        if not access.from_host:
            trial.b.barrier()
            trial.add_output("total", contended[index % 6])


def _add_collective_input(trial: _TrialBuilder, type_: Type) -> Value:
    values = generate_random_values(type_, _INVOCATION_COUNT, trial.rng)
    if type_ in FLOATS:  # otherwise every workgroup has a NaN, which hides the summation order
        values[_WORKGROUP_SIZE:] = round_to_type(
            trial.rng.uniform(-2, 2, _INVOCATION_COUNT - _WORKGROUP_SIZE), type_
        )
    return trial.add_input("value", values, type_)


def _emit_reduce_and_scan(trial: _TrialBuilder, op: str, type_: Type) -> None:
    value = _add_collective_input(trial, type_)
    trial.add_output("reduced", trial.b.reduce(op, value))
    trial.add_output("scanned", trial.b.scan(op, value))


def _emit_broadcast(trial: _TrialBuilder, type_: Type) -> None:
    trial.add_output(
        "out",
        trial.b.broadcast(
            trial.add_random_input("value", type_), trial.b.workgroup_id() * (_WORKGROUP_SIZE // 2)
        ),
    )


def _emit_rank(trial: _TrialBuilder, bits: int) -> None:
    trial.add_output("out", trial.b.rank(trial.add_random_input("key", U32), bits))


def _emit_lane_rotation(trial: _TrialBuilder, vector: Type) -> None:
    first, *other_lanes = trial.add_random_input("x", vector).lanes
    trial.add_output("out", trial.b.vector(*other_lanes, first))


def _emit_branch(trial: _TrialBuilder) -> None:
    x = trial.add_random_input("x", U32)
    branch_flags = trial.b.var(0)
    with trial.b.if_(x % 3 == 0):
        branch_flags += 1
    with trial.b.else_(), trial.b.block():
        branch_flags += 2
    trial.add_output("out", branch_flags)


def _emit_loop_with_jump(trial: _TrialBuilder, jump: Callable[[], None]) -> None:
    x = trial.add_random_input("x", U32)
    total = trial.b.var(0)
    with trial.b.loop(x % 3, x % 8) as k:
        total += k + 1
        with trial.b.if_(k == trial.b.local_id() % 8):
            jump()
        total *= 3
    trial.add_output("out", total)


def _emit_break(trial: _TrialBuilder) -> None:
    _emit_loop_with_jump(trial, trial.b.break_)


def _emit_continue(trial: _TrialBuilder) -> None:
    _emit_loop_with_jump(trial, trial.b.continue_)


def _emit_continue_between_barriers(trial: _TrialBuilder) -> None:
    """Emit into `trial` a loop that diverges in one iteration and reconverges for the next."""
    b = trial.b
    local_id = trial.b.local_id()
    total = trial.b.var(1)
    shared = b.workgroup("shared", U32, _WORKGROUP_SIZE)
    with b.loop(6) as k:
        shared[local_id] = total
        b.barrier(storage=False)
        total += shared[(local_id + 16) % _WORKGROUP_SIZE]
        b.barrier()
        with b.if_(k == b.workgroup_id() + 3):
            b.break_()
        with b.if_(k % 2 == 0):
            b.barrier()
            with b.if_(total % 3 == 0):
                b.continue_()
            total += local_id
        total *= 3
        with b.if_((local_id + k) % 4 == 0):
            b.continue_()
        total ^= k
    trial.add_output("out", total)


def _emit_return(trial: _TrialBuilder) -> None:
    _emit_loop_with_jump(trial, trial.b.return_)


def _emit_high_loop_bounds(trial: _TrialBuilder) -> None:
    """Emit into `trial` loops whose bounds cross 2^31, reach the u32 maximum, or are reversed."""
    start = trial.b.local_id() - 20 + (trial.b.workgroup_id() << 31)
    total = trial.b.var(0)
    with trial.b.loop(start, start + 9) as k:
        total += k | 1
    trial.add_output("out", total)


def _emit_evaluation_order(trial: _TrialBuilder) -> None:
    """Emit into `trial` expressions that check that every operand is evaluated, left to right.

    Each operand increments an atomic counter, so any other order changes the result.
    """
    b = trial.b
    invocation_id = trial.b.invocation_id()
    trial.sizes |= {"clock": _INVOCATION_COUNT, "stored": 4 * _INVOCATION_COUNT}
    clock = b.read_write("clock", U32)
    stored = b.read_write("stored", U32)
    difference = b.function("difference", {"a": U32, "b": U32}, lambda _, a, b: a - b)

    def increment_clock() -> Value:
        return clock.atomic("add", invocation_id, 1)

    index = (
        invocation_id * 4 + increment_clock()
    )  # if inlined, Python would build the value before the index
    stored[index] = increment_clock() + 7
    trial.add_output(
        "operators",
        increment_clock()
        - increment_clock() * 256
        + b.call(difference, increment_clock(), increment_clock()),
    )
    chosen = (invocation_id % 2 == 0).select(increment_clock(), increment_clock())
    either = b.apply("or", invocation_id % 2 == 0, increment_clock() == 0) & b.apply(
        "and", invocation_id % 3 == 0, increment_clock() != 0
    )
    trial.add_output("choices", chosen * 2 + either.cast(U32))


def _emit_loop_local_variable(trial: _TrialBuilder) -> None:
    """Emit into `trial` a loop whose local variable must be reinitialized on each iteration."""
    total = trial.b.var(0)
    with trial.b.loop(trial.b.local_id() % 4):
        inner = trial.b.var(0)
        inner += 1
        total += inner
    trial.add_output("out", total)


def _emit_call(trial: _TrialBuilder) -> None:
    difference = trial.b.function("difference", {"a": U32, "b": U32}, lambda _, a, b: a - b)
    trial.add_output(
        "out", trial.b.call(difference, trial.add_random_input("x", U32), trial.b.local_id())
    )


def _emit_traps(trial: _TrialBuilder) -> None:
    """Emit two traps into `trial`, of which the first in program order executes last.

    That one must be reported, with the minimum value of all invocations.
    """
    with trial.b.loop(2) as k:
        with trial.b.if_(k == 1):
            trial.b.trap("the first", 100 - trial.b.invocation_id() * 3)
        trial.b.trap("the second", trial.b.invocation_id())


def _emit_builtin_ids(trial: _TrialBuilder) -> None:
    for kind in ("invocation_id", "workgroup_id", "local_id", "num_workgroups"):
        x, y, z = (trial.b.id(kind, axis) for axis in range(3))
        trial.add_output(kind, x + (y << 16) + (z << 24))

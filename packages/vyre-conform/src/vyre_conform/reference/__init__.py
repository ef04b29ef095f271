"""The reference interpreter: the IR's semantics in NumPy. This module is also a backend."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from vyre_conform.reference.dispatch import Dispatch
from vyre_conform.reference.errors import BoundsError, BudgetError, OrderError, RaceError
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.plans import PlanInterpreter
from vyre_conform.reference.quoting import describe_statement
from vyre_conform.reference.values import Values, to_array, to_bits
from vyre_spec import Access, ArgumentError, LimitError, Plan, Program, validate_and_link
from vyre_spec.arguments import Argument, Grid, Inputs, Sizes, Workgroups, bind, grid
from vyre_spec.plans import HostPlanExecutor, validate_plan_or_raise
from vyre_spec.program import iter_nodes
from vyre_spec.protocol import FEATURES
from vyre_spec.types import VALUES, get_host_shape, get_stored_type
from vyre_spec.walk import collect_expressions, iter_statements

__all__ = [
    "CHECKS",
    "SCHEDULES",
    "BoundsError",
    "BudgetError",
    "OrderError",
    "RaceError",
    "Schedule",
    "name",
    "run",
    "run_plan",
]

name = "reference"
types = VALUES
features = FEATURES

Schedule = Literal["together", "forward", "reversed"]
SCHEDULES: tuple[Schedule, ...] = get_args(Schedule)

CHECKS = ("bounds", "order")

_MAX_BATCH_INVOCATIONS = 1 << 15
_MAX_BATCH_BYTES = 32 << 20
_MAX_WORKGROUP_BYTES = 1 << 30


def run(
    program: Program,
    inputs: Inputs | None = None,
    *,
    sizes: Sizes | None = None,
    workgroups: Workgroups,
    schedule: Schedule = "together",
    races: bool = True,
    check: Sequence[str] = (),
    budget: int = 4_000_000,
    interpreter: Callable[..., Interpreter] = Interpreter,
) -> dict[str, Values]:
    """Run `program` on the CPU, and return the contents of each `read_write` buffer by name.

    The grid has `workgroups` workgroups. `inputs` has the buffers' contents by name, and `sizes`
    the lengths of those that start as zeros. `interpreter` replaces the interpreter class, as a
    mutant does.

    `schedule` runs many workgroups in lockstep (`together`) or one at a time (`forward`,
    `reversed`); `reversed` also reverses the order of atomics. `races` enables race detection.
    `check` may contain `bounds`, to raise at any out-of-bounds access, and `order`, to raise if the
    result depends on the schedule. `budget` limits the number of steps, where a step is one
    statement for 2,048 invocations.
    """
    program = validate_and_link(program)
    grid_size = grid(program, workgroups)
    checks = check if isinstance(check, list | tuple) else [check]
    arguments = bind(program.buffers, inputs, sizes)
    for parameter, values, options in (
        ("schedule", [schedule], SCHEDULES),
        ("check", checks, CHECKS),
    ):
        if unknown := [value for value in values if value not in options]:
            raise ArgumentError(
                f"the reference does not support {parameter}={unknown[0]!r}",
                f"use one of {options}",
            )
    run_schedule = partial(
        _run_once,
        program,
        arguments,
        grid_size,
        budget,
        interpreter,
        races=races,
        bounds="bounds" in checks,
    )
    try:
        results = run_schedule(schedule)
        checks_order = "order" in checks and any(
            node.kind == "atomic" for node in iter_nodes(program)
        )
        for other_schedule in SCHEDULES if checks_order else ():
            _check_schedule_independence(
                program,
                results,
                results if other_schedule == schedule else run_schedule(other_schedule),
            )
    except MemoryError:
        cause = f"the reference ran out of memory with workgroups={grid_size} and sizes={sizes}"
        raise LimitError(cause, "use smaller buffers") from None
    return results


def run_plan(
    plan: Plan,
    inputs: Inputs | None = None,
    *,
    sizes: Sizes | None = None,
    binding_limit: int = HostPlanExecutor.binding_limit,
    **options: Any,
) -> dict[str, Values]:
    """Run `plan` on the CPU, and return its outputs by name.

    `inputs` and `sizes` are as in `run`. `binding_limit` is the value of the plan's size of that
    name. `options` are those of `run`, for each dispatch.
    """
    interpreter = PlanInterpreter(
        validate_plan_or_raise(plan), partial(run, **options), binding_limit
    )
    return interpreter.execute_plan(inputs, sizes)


def _run_once(
    program: Program,
    arguments: Mapping[str, Argument],
    grid_size: Grid,
    budget: int,
    interpreter: Callable[..., Interpreter],
    schedule: Schedule,
    **checks: bool,
) -> dict[str, Values]:
    """Run `grid_size` workgroups of `program` under one `schedule`, and return its outputs.

    The writable `arguments` are copied first. `budget` and `interpreter` are as in `run`, and
    `checks` go to `Dispatch`.
    """
    output_names = [buffer.name for buffer in program.buffers if buffer.access is Access.READ_WRITE]
    arrays = {name: to_array(argument) for name, argument in arguments.items()}
    arrays |= {name: arrays[name].copy() for name in output_names}
    dispatch = Dispatch(program, grid_size, arrays, budget, **checks)
    with np.errstate(all="ignore"):
        _run_workgroups(dispatch, interpreter, schedule)
        for accumulation in dispatch.accumulations.values():
            accumulation.store_results()
    dispatch.raise_if_trapped()
    return {name: arrays[name] for name in output_names}


def _check_schedule_independence(
    program: Program, first: Mapping[str, Values], second: Mapping[str, Values]
) -> None:
    """Raise `OrderError` if `first` and `second`, outputs of `program` by two schedules, differ."""
    for name, values in first.items():
        if (differing := np.argwhere(to_bits(values) != to_bits(second[name]))).size:
            index = tuple(differing[0].tolist())
            atomics = [
                statement
                for statement in iter_statements(program.entry)
                if any(node.kind == "atomic" for node in collect_expressions(statement))
            ]
            locations = dict.fromkeys(map(describe_statement, atomics[:5]))
            raise OrderError(
                f"{name!r}{list(index)} is {values[index]} under one schedule and "
                f"{second[name][index]} under another, so it depends on the order of the atomics "
                f"at {', '.join(locations)}",
                "use the atomics' old values in an order-independent way, or sort the result",
            )


def _run_workgroups(
    dispatch: Dispatch, interpreter: Callable[..., Interpreter], schedule: Schedule
) -> None:
    """Run every workgroup of `dispatch` in batches, in the order that `schedule` specifies.

    `interpreter` creates the interpreter for each batch.
    """
    program = dispatch.program
    workgroup_count = math.prod(dispatch.grid)
    if not program.entry:
        return
    batch_size = _get_batch_size(program)
    step = batch_size if schedule == "together" else 1
    dispatch.check_budget(
        max(workgroup_count // step, workgroup_count * program.workgroup_invocations // 2048)
    )
    starts = range(0, workgroup_count, step)
    for start in reversed(starts) if schedule == "reversed" else starts:
        workgroups = range(start, min(start + step, workgroup_count))
        interpreter(dispatch, workgroups, reverse_atomics=schedule == "reversed").execute_block(
            dispatch.entry
        )


def _get_batch_size(program: Program) -> int:
    """Return how many workgroups of `program` can run in lockstep and fit in the CPU cache."""
    workgroup_size = program.workgroup_invocations
    byte_count = sum(
        math.prod(get_host_shape(buffer.element, buffer.count or 0))
        * min(get_stored_type(buffer.element).stride, 8)
        * (workgroup_size if buffer.access is Access.PRIVATE else 1)
        for buffer in program.buffers
        if not buffer.access.from_host
    )
    if byte_count > _MAX_WORKGROUP_BYTES:
        cause = (
            f"a workgroup uses {byte_count:,} bytes of workgroup and private memory, "
            "which exceeds the reference's limit of 1 GiB"
        )
        raise LimitError(cause, "declare less workgroup and private memory")
    byte_count += (
        8
        * workgroup_size
        * sum(statement.kind == "let" for statement in iter_statements(program.entry))
    )
    return max(
        1, min(_MAX_BATCH_INVOCATIONS // workgroup_size, _MAX_BATCH_BYTES // max(byte_count, 1))
    )

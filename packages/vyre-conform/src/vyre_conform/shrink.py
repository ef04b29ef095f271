"""Test case shrinking: greedily replaces a failing trial with simpler ones that still fail."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from vyre_conform.outcome import get_error_prefix
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.races import AccessKind
from vyre_conform.reference.values import Values
from vyre_conform.trial import Trial, ceil_div
from vyre_spec import Backend, Program, VyreError, validate
from vyre_spec import expressions as e
from vyre_spec.builder.function import make_literal
from vyre_spec.program import iter_nodes
from vyre_spec.statements import Stmt
from vyre_spec.types import SCALARS, U32
from vyre_spec.walk import get_blocks, get_operands, replace_blocks, replace_operands

_ShrinkPass = Callable[[Trial], Iterator[Trial]]
_STEP_BUDGET = 100_000
_COMMUTING_ATOMICS = {"add", "or", "and", "xor", "min", "max"}
_ZEROS: list[e.Expr] = [make_literal(type_, 0) for type_ in SCALARS]
_ZEROS += [e.Vector(lanes=(make_literal(U32, 0),) * lanes) for lanes in (2, 4)]


def shrink_trial(trial: Trial, mismatch: str, backend: Backend, timeout: float) -> Trial:
    """Return a smaller valid, deterministic version of `trial` that still fails on `backend`.

    The result raises the same error types as those named in `mismatch`. The search stops after
    `timeout` seconds. If Hypothesis drew `trial`, it shrinks it first, for up to a third of that.
    """
    deadline = time.monotonic() + timeout

    def reproduces_failure(candidate: Trial) -> bool:
        if (
            validate(candidate.program)
            or not candidate.required_features <= trial.required_features
        ):
            return False
        evaluated = candidate if candidate.within else _evaluate_if_deterministic(candidate)
        new_mismatch = evaluated.fault_on(backend) if evaluated else None
        return new_mismatch is not None and get_error_prefix(new_mismatch) == get_error_prefix(
            mismatch
        )

    trial = trial.shrink_by_regeneration(reproduces_failure, time.monotonic() + timeout / 3)
    passes: list[_ShrinkPass] = [_halve_rows]
    if not trial.within:  # the reference cannot compute bounds for a modified program
        passes += [_shrink_grid, _remove_statements, _simplify_expressions, _remove_declarations]
    made_progress = True
    while made_progress:
        made_progress = False
        for shrink_pass in passes:
            # After a success, resume at the same index to skip the rejected candidates.
            index = 0
            while candidate := next(islice(shrink_pass(trial), index, None), None):
                if time.monotonic() > deadline:
                    return trial
                if reproduces_failure(candidate):
                    trial = candidate
                    made_progress = True
                else:
                    index += 1
    return trial


def _get_commutation_class(atomic: e.Atomic) -> object:
    """Return a key that is equal for atomics that commute with `atomic`, or None if none do.

    Exchanges commute only if they store the same constant.
    """
    if atomic.op in _COMMUTING_ATOMICS:
        return atomic.op
    return (atomic.op, atomic.value.bits) if isinstance(atomic.value, e.Lit) else None


def _evaluate_if_deterministic(trial: Trial) -> Trial | None:
    """Return `trial` with its expected outcome, or None if the reference rejects it.

    Atomics count as races, unless all those on a buffer commute and their results are unused.
    """
    all_nodes = list(iter_nodes(trial.program))
    unused_ids = {id(node.value) for node in all_nodes if node.kind == "eval"}
    kinds: defaultdict[str, set[object]] = defaultdict(set)
    for node in (node for node in all_nodes if node.kind == "atomic"):
        kinds[node.buffer].add(_get_commutation_class(node) if id(node) in unused_ids else None)
    order_independent_buffers = {
        name for name, ops in kinds.items() if len(ops) == 1 and None not in ops
    }

    class AtomicRaceInterpreter(Interpreter):
        def access_memory(self, node: Any, indices: Any, view: Any, access_kind: AccessKind) -> Any:
            if node.kind == "atomic" and node.buffer not in order_independent_buffers:
                access_kind = AccessKind.READ if node.op == "load" else AccessKind.WRITE
            return super().access_memory(node, indices, view, access_kind)

    try:
        return trial.with_expected_output(budget=_STEP_BUDGET, interpreter=AtomicRaceInterpreter)
    except VyreError:
        return None


def _halve_rows(trial: Trial) -> Iterator[Trial]:
    """Yield `trial` with either half of all its longest buffers, for elementwise programs."""
    lengths = [*map(len, trial.inputs.values()), *trial.sizes.values()]
    row_count = max((length for length in lengths if isinstance(length, int)), default=0)
    workgroup_size = trial.program.workgroup_size[0]
    for half in (slice(row_count // 2), slice(row_count // 2, row_count)) if row_count > 1 else ():
        half_length = len(range(row_count)[half])

        def slice_rows(array: Values, half: slice = half) -> Values:
            return array[half] if len(array) == row_count else array

        workgroups = trial.workgroups
        yield replace(
            trial,
            inputs={name: slice_rows(array) for name, array in trial.inputs.items()},
            sizes={
                name: half_length if length == row_count else length
                for name, length in trial.sizes.items()
            },
            workgroups=min(workgroups, ceil_div(half_length, workgroup_size))
            if isinstance(workgroups, int)
            else workgroups,
            within={
                name: (slice_rows(low), slice_rows(high))
                for name, (low, high) in trial.within.items()
            },
            expected={} if trial.within else None,
        )


def _shrink_grid(trial: Trial) -> Iterator[Trial]:
    grid = np.atleast_1d(trial.workgroups).tolist()
    for smaller in _iter_smaller_dimensions(grid):
        yield replace(trial, workgroups=smaller, expected=None)
    for smaller in _iter_smaller_dimensions(trial.program.workgroup_size):
        yield _replace_program_fields(trial, workgroup_size=smaller)


def _iter_smaller_dimensions(counts: Sequence[int]) -> Iterator[tuple[int, ...]]:
    for axis, count in enumerate(counts):
        for smaller in sorted({1, count // 2} - {0, count}) if count else ():
            yield (*counts[:axis], smaller, *counts[axis + 1 :])


def _replace_program_fields(trial: Trial, **fields: object) -> Trial:
    return replace(trial, program=trial.program.model_copy(update=fields), expected=None)


def _iter_body_variants(
    trial: Trial, iter_variants: Callable[[Sequence[Stmt]], Iterator[Sequence[Stmt]]]
) -> Iterator[Trial]:
    def iter_nested_variants(body: Sequence[Stmt]) -> Iterator[tuple[Stmt, ...]]:
        yield from map(tuple, iter_variants(body))
        for index, statement in enumerate(body):
            inner = get_blocks(statement)
            for block_index, block in enumerate(inner):
                for variant in iter_nested_variants(block):
                    changed = replace_blocks(
                        statement, [*inner[:block_index], variant, *inner[block_index + 1 :]]
                    )
                    yield (*body[:index], changed, *body[index + 1 :])

    functions = trial.program.functions
    for entry in iter_nested_variants(trial.program.entry):
        yield _replace_program_fields(trial, entry=entry)
    for index, function in enumerate(functions):
        for body in iter_nested_variants(function.body):
            changed = function.model_copy(update={"body": body})
            yield _replace_program_fields(
                trial, functions=(*functions[:index], changed, *functions[index + 1 :])
            )


def _remove_statements(trial: Trial) -> Iterator[Trial]:
    def iter_variants(body: Sequence[Stmt]) -> Iterator[Sequence[Stmt]]:
        length = 1 << len(body).bit_length()
        while length := length // 2:
            for start in reversed(range(0, len(body), length)):
                yield [*body[:start], *body[start + length :]]
        for index, statement in enumerate(body):
            for block in filter(None, get_blocks(statement)):
                yield [*body[:index], *block, *body[index + 1 :]]
            if statement.kind == "let" or statement.kind == "assign":
                yield from _inline_variable(body, index, statement.name, statement.value)

    return _iter_body_variants(trial, iter_variants)


def _inline_variable(
    body: Sequence[Stmt], index: int, name: str, value: e.Expr
) -> Iterator[list[Stmt]]:
    """Yield `body` without statement `index`, with `value` substituted for variable `name`.

    Yield nothing if the variable has more than three later uses.
    """

    def substitute_in_expression(node: e.Expr) -> e.Expr:
        if node.kind == "var" and node.name == name:
            return value
        return replace_operands(node, map(substitute_in_expression, get_operands(node)))

    def substitute_in_statement(statement: Stmt) -> Stmt:
        statement = replace_operands(
            statement, map(substitute_in_expression, get_operands(statement))
        )
        return replace_blocks(
            statement, [map(substitute_in_statement, block) for block in get_blocks(statement)]
        )

    rest = body[index + 1 :]
    if sum(node.kind == "var" and node.name == name for node in iter_nodes(rest)) <= 3:
        yield [*body[:index], *map(substitute_in_statement, rest)]


def _simplify_expressions(trial: Trial) -> Iterator[Trial]:
    """Yield variants of `trial` with one expression replaced by a zero or by an operand.

    Most candidates are ill-typed, and the validator rejects those cheaply.
    """

    def iter_simpler_expressions(node: e.Expr) -> Iterator[e.Expr]:
        if node not in _ZEROS:
            yield from _ZEROS
            yield from get_operands(node)
            yield from (
                replace_operands(node, variant)
                for variant in iter_simpler_operands(get_operands(node))
            )

    def iter_simpler_operands(operand_list: list[e.Expr]) -> Iterator[list[e.Expr]]:
        for index, operand in enumerate(operand_list):
            yield from (
                [*operand_list[:index], variant, *operand_list[index + 1 :]]
                for variant in iter_simpler_expressions(operand)
            )

    def iter_variants(body: Sequence[Stmt]) -> Iterator[Sequence[Stmt]]:
        for index, statement in enumerate(body):
            for operand_list in iter_simpler_operands(get_operands(statement)):
                yield [*body[:index], replace_operands(statement, operand_list), *body[index + 1 :]]

    return _iter_body_variants(trial, iter_variants)


def _remove_declarations(trial: Trial) -> Iterator[Trial]:
    program = trial.program
    for function in program.functions:
        yield _replace_program_fields(
            trial, functions=tuple(other for other in program.functions if other is not function)
        )
    for buffer in program.buffers:
        others = [other for other in program.buffers if other is not buffer]
        reduced = Program.model_validate(dict(program) | {"buffers": others})
        inputs = {name: array for name, array in trial.inputs.items() if name != buffer.name}
        sizes = {name: size for name, size in trial.sizes.items() if name != buffer.name}
        yield replace(trial, program=reduced, inputs=inputs, sizes=sizes, expected=None)

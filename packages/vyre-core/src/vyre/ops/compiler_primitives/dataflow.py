"""Forward dataflow analysis over bitsets."""

import math
from typing import NamedTuple

import numpy as np

from vyre.ops.compiler_primitives.family import family
from vyre.ops.kit.arguments import ArrayLike, Result, Where, parse_array_as, parse_csr, parse_int
from vyre.ops.kit.frontier import FRONTIER_SIZE, ROUND_COUNT
from vyre.ops.kit.mapping import copy_array
from vyre.ops.kit.offsets import check_csr
from vyre.ops.kit.traversal import propagate_bits
from vyre.plans import Array, Size, plan
from vyre_spec import U32, ArgumentError, PlanError
from vyre_spec.limits import U32_MAX


class Fixpoint(NamedTuple):
    state: Result
    iterations: int


@family.op()
def dataflow_fixpoint(
    state: ArrayLike,
    transfer: ArrayLike,
    offsets: ArrayLike,
    successors: ArrayLike,
    max_iterations: int | None = None,
    *,
    backend: Where = None,
) -> Fixpoint:
    """Propagate the bitsets of `state` along edges until they reach a fixpoint.

    `offsets` and `successors` are the graph in CSR form. `state` and `transfer` have one u32 per
    node, or one row. In an iteration, every node ORs its `state | transfer`, as of the start of
    that iteration, into the state of each successor. `iterations` includes the last one, which
    changes nothing. Needing more than `max_iterations` is an error.
    """
    state = parse_array_as("state", state, U32)
    transfer = parse_array_as("transfer", transfer, U32)
    offsets, successors = parse_csr(offsets, successors)
    if state.shape != transfer.shape or state.ndim > 2 or state.shape[:1] != (len(offsets) - 1,):
        cause = f"state has shape {state.shape} and transfer has shape {transfer.shape}"
        raise ArgumentError(
            cause,
            f"pass equal shapes, with a u32 or a row for each of the {len(offsets) - 1} nodes",
        )
    words_per_node = math.prod(state.shape[1:])
    parse_int("len(successors) * the row length of state", len(successors) * words_per_node)
    iteration_limit = (
        U32_MAX
        if max_iterations is None
        else min(parse_int("max_iterations", max_iterations, 1, 1 << 64), U32_MAX)
    )
    result, progress = _dataflow_fixpoint(
        state, transfer, offsets, successors, words_per_node, iteration_limit, backend=backend
    )
    progress_words = np.asarray(progress)
    if progress_words[FRONTIER_SIZE]:
        cause = f"dataflow analysis did not converge within max_iterations={iteration_limit}"
        raise PlanError(cause, "raise max_iterations, or omit it")
    return Fixpoint(result.reshape(state.shape), int(progress_words[ROUND_COUNT]))


@plan
def _dataflow_fixpoint(
    initial_state: Array,
    transfer: Array,
    offsets: Array,
    successors: Array,
    words_per_node: Size,
    iteration_limit: Size,
) -> tuple[Array, Array]:
    state = copy_array(initial_state)
    return state, propagate_bits(
        state, transfer, *check_csr(offsets, successors), words_per_node, iteration_limit
    )

"""Load a tile of the inputs of a scan or reduction as monoid states, with vector loads."""

from collections.abc import Sequence
from typing import Any

import vyre
from vyre import u32
from vyre.ops.kit.block import WORKGROUP_SIZE, SharedStates, block_reduce
from vyre.ops.kit.mapping import Function
from vyre.ops.kit.states import State, cast_state, combine_states, get_identity
from vyre.plans import Array
from vyre_spec import Monoid

_ITEMS_PER_INVOCATION = 16
"""The elements that an invocation loads before it uses the first, to hide memory latency."""
ELEMENTS_PER_ITERATION = WORKGROUP_SIZE * _ITEMS_PER_INVOCATION


def get_vector_length(inputs: Sequence[Array]) -> int:
    """Return the elements per vector load: 16 bytes of the narrowest of `inputs`, at least 4."""
    return 16 // min(4, *[array.element.stride for array in inputs])


@vyre.function
def load_states(
    monoid: Monoid,
    lift: Function,
    inputs: Any,
    extra_args: Any,
    chunk_start: u32,
    vector_index: u32,
    vector_length: int,
) -> Any:
    """Return (global index, elements, state) for each lane of vector `vector_index` of `inputs`.

    A vector has `vector_length` lanes, and `inputs` start at global index `chunk_start`. The state
    is `lift(index, *elements, *extra_args)`, cast to the types of `monoid`.
    """
    vectors = [vyre.load_run(array, vector_index, vector_length) for array in inputs]
    rows = [
        (chunk_start + vector_index * vector_length + k, [vector[k] for vector in vectors])
        for k in range(vector_length)
    ]
    return [(i, row, cast_state(monoid, lift(i, *row, *extra_args))) for i, row in rows]


@vyre.function
def reduce_tile(
    monoid: Monoid,
    shared_states: SharedStates,
    load_vector: Function,
    vector_length: int,
    first_vector: u32,
    iterations: u32,
) -> State:
    """Reduce `iterations * ELEMENTS_PER_ITERATION` elements, starting at vector `first_vector`.

    `load_vector(index)` returns the `vector_length` states of `monoid` for one vector.
    `shared_states` is scratch memory.
    """
    local_id = u32(vyre.local_id())
    load_count = _ITEMS_PER_INVOCATION // vector_length
    total = get_identity(monoid)
    # A striped arrangement coalesces loads but reorders elements, so it needs commutativity.
    offset = local_id if monoid.commutes else local_id * iterations * load_count
    stride = WORKGROUP_SIZE if monoid.commutes else 1
    for iteration in range(iterations):
        vectors = [
            load_vector(first_vector + offset + (u32(iteration) * load_count + k) * stride)
            for k in range(load_count)
        ]
        for state in [state for vector in vectors for state in vector]:
            total = combine_states(monoid, total, state)
    return block_reduce(monoid, shared_states, total)

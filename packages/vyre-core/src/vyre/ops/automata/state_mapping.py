"""Runs one DFA forward over bytes, and computes an output from the state after each byte."""

from collections.abc import Callable
from typing import Any

import numpy as np

import vyre
from vyre import In, Out, u32
from vyre.ops.automata.dfa import DfaTables
from vyre.ops.automata.dfa_kernel import BYTES_FORWARD, VectorTrace, create_runner
from vyre.ops.automata.entry_states import DfaInput, compute_entry_states, gather_last_states
from vyre.ops.automata.text import Text
from vyre.ops.kit.arguments import Result
from vyre.plans import Array, Size, empty, let, plan, zeros
from vyre_spec import U32, Type


def map_states(
    tables: DfaTables, text: Text, initial_state: int, output_op: Callable[..., Any], element: Type
) -> Result:
    """Return `output_op(state, next_byte, extra)` for the state after each byte of `text`.

    The DFA starts in `initial_state`, and the results have the type `element`. `extra(k)` loads
    extra word `k` of `tables`. After the last byte, `next_byte` is 0.
    """
    state: Result = np.array([initial_state], np.uint32)
    parts = []
    for start, stop in text.iter_chunks(max(element.stride, 2)):
        data = text.load_range(start, stop)
        next_byte = text.load_range(stop, stop + 1)
        sizes = (
            text.get_segment_size(len(data), tables.reachable_state_count),
            int(stop < text.length),
        )
        arrays = data, next_byte, tables.get_words_for(data), state
        part, state = _map_chunk_states(output_op, element, *arrays, *sizes, backend=text.backend)
        parts.append(text.transfer_result(part))
    return text.concatenate_results(parts)


@plan
def _map_chunk_states(
    output_op: Callable[..., Any],
    element: Type,
    data: Array,
    next_byte: Array,
    tables: Array,
    state: Array,
    segment_size: Size,
    has_next_chunk: Size,
) -> tuple[Array, Array]:
    segment_count = let(data.length.div_ceil(segment_size))
    out = empty(element, data.length)
    dfa_input = DfaInput(BYTES_FORWARD, data, zeros(U32, 0), tables, (segment_size, segment_count))
    entries = compute_entry_states(dfa_input, state, segment_count + has_next_chunk)
    _write_outputs[segment_count](output_op, *dfa_input[1:], entries, next_byte, out)
    return out, gather_last_states(entries, segment_count + has_next_chunk)


@vyre.kernel(bounds="zero")
def _write_outputs(
    output_op: Callable[..., Any],
    data: In,
    bitmap: In[u32],
    tables: In[u32],
    sizes: tuple[In, ...],
    entries: In[u32],
    next_byte: In,
    out: Out,
) -> None:
    thread_index = u32(vyre.invocation_id())
    runner = create_runner(BYTES_FORWARD, data, bitmap, tables, u32(0), sizes)
    extra_offset = runner.get_extra_offset()

    def store_outputs(_: u32, trace: VectorTrace) -> u32:
        stop = (trace.vector_index + 1) * len(trace.transitions)
        next_bytes = (*trace.symbols[1:], data[stop] if stop < len(data) else next_byte[0])
        pairs = zip(trace.transitions, next_bytes, strict=True)
        values = [
            output_op(state, byte, lambda k: tables[extra_offset + k]) for state, byte in pairs
        ]
        vyre.store_run(out, trace.vector_index, values)
        return u32(0)

    runner.run_segment(thread_index, entries[thread_index], store_outputs, u32(0))

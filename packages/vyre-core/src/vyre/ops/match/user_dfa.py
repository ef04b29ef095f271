"""The op that runs a caller-supplied DFA."""

from functools import lru_cache
from typing import Any

import numpy as np

import vyre
from vyre import u32
from vyre.ops.automata.dfa import Dfa, DfaTables
from vyre.ops.automata.state_mapping import map_states
from vyre.ops.automata.text import parse_text
from vyre.ops.kit.arguments import (
    ArrayLike,
    Data,
    Result,
    Where,
    parse_bytes,
    parse_indices,
    parse_int,
)
from vyre.ops.match.family import family
from vyre_spec import U32, ArgumentError

_MAX_STATES = 1 << 15


@family.op()
def dfa_scan(data: Data, table: ArrayLike, start: int = 0, *, backend: Where = None) -> Result:
    """Return the state after each byte of `data`, as u32: `state = table[state, byte]`.

    `start` is the initial state. `table` has 256 columns and up to 32,768 rows.
    """
    transitions = np.asarray(parse_indices("table", table))
    if (
        transitions.ndim != 2
        or transitions.shape[1] != 256
        or not 0 < len(transitions) <= _MAX_STATES
    ):
        fix = f"pass 256 columns and one row per state, for 1 to {_MAX_STATES:,} states"
        raise ArgumentError(f"table has shape {transitions.shape}", fix)
    if len(invalid := np.argwhere((transitions < 0) | (transitions >= len(transitions)))):
        state, byte = invalid[0]
        cause = f"table[{state}, {byte}] is {transitions[state, byte]}, which is not a state index"
        raise ArgumentError(cause, f"use states from 0 to {len(transitions) - 1}")
    start = parse_int("start", start, maximum=len(transitions) - 1)
    tables = _build_tables(transitions.astype("u2").tobytes())
    return map_states(
        tables, parse_text(parse_bytes("data", data), backend), start, _select_state, U32
    )


@lru_cache(8)
def _build_tables(transitions: bytes) -> DfaTables:
    return DfaTables.from_dfas(
        [Dfa.from_transitions(np.frombuffer(transitions, "u2").reshape(-1, 256).astype(np.uint32))]
    )


@vyre.function
def _select_state(state: u32, *_: Any) -> u32:
    return state

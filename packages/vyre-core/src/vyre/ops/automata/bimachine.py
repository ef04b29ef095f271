"""A regex as a bimachine: two DFAs that find the matches of `re` without backtracking.

At each byte, the state of the backward DFA is the set of NFA positions from which a match can still
be completed. That state and the `Context` before the byte form one symbol. The forward DFA reads
those symbols, so it always takes the highest-priority transition that will succeed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from vyre.ops.automata.dfa import OUTPUT_SHIFT, Dfa, Table
from vyre.ops.automata.nfa import (
    BYTE_CONTEXTS,
    MAX_POSITIONS,
    Context,
    EpsilonClosures,
    Nfa,
    PatternError,
    Regex,
)

PRECEDING_CONTEXT_COUNT = 4
MAX_STATES = (1 << 16) // PRECEDING_CONTEXT_COUNT
"""The limit at which a symbol of the forward DFA fits in 16 bits."""
MATCH_STARTS = 1 << OUTPUT_SHIFT
"""The output of a forward transition on the first byte of a match."""
MATCH_ENDS = 2 << OUTPUT_SHIFT
"""The output of a forward transition on the byte after a match."""
_MAX_TABLE_ENTRIES = (MAX_POSITIONS + 2) ** 2
"""The limit on states times positions, which admits the longest pattern without a fork."""
_U64_MASK = (1 << 64) - 1
_NO_POSITION = 0xFFFF
_STATE_EXPLOSION_FIX = (
    "a class with a large repeat count must not overlap the next part of the pattern, "
    "so use + or {n,} there and check the lengths of the matches"
)

_State = tuple[int, Context]
"""A bitmask of the positions that accept the byte and lead to a match, and the byte's context."""
_ClosureLookup = Callable[[Context, Context], EpsilonClosures]


@dataclass(frozen=True)
class Bimachine:
    backward: Dfa
    forward: Dfa
    """Its state is the NFA position that consumed the last byte, or 0 outside a match."""


@lru_cache(1024)
def compile_bimachine(regex: Regex) -> Bimachine:
    nfa = Nfa(regex)
    return build_bimachine(nfa, nfa.accepted, BYTE_CONTEXTS)


def build_bimachine(
    nfa: Nfa, accepted: Sequence[frozenset[int]], contexts: Sequence[Context]
) -> Bimachine:
    """Build the bimachine of `nfa`.

    `accepted` has the byte values of each position, and `contexts` the context of each byte value.
    """
    canonical = _merge_equivalent_contexts(nfa.anchors)
    compute_closures = cache(nfa.compute_closures)

    def get_closures(before: Context, after: Context) -> EpsilonClosures:
        return compute_closures(canonical[before], after)

    backward, states = _build_backward_dfa(accepted, contexts, get_closures, canonical)
    return Bimachine(backward, _build_forward_dfa(len(accepted), get_closures, canonical, states))


def _merge_equivalent_contexts(anchors: set[str]) -> dict[Context, Context]:
    """Map each context to one that `anchors` cannot distinguish from it, which saves DFA states."""
    distinguished = {
        Context.OTHER: True,
        Context.WORD: any("BOUNDARY" in anchor for anchor in anchors),
        Context.NEWLINE: any("LINE" in anchor for anchor in anchors),
        Context.EDGE: bool(anchors),
    }
    canonical = {
        context: context if is_distinguished else Context.OTHER
        for context, is_distinguished in distinguished.items()
    }
    last_newline = Context.LAST_NEWLINE if "AT_END" in anchors else canonical[Context.NEWLINE]
    return canonical | {Context.LAST_NEWLINE: last_newline}


def _build_backward_dfa(
    accepted: Sequence[frozenset[int]],
    contexts: Sequence[Context],
    get_closures: _ClosureLookup,
    canonical: dict[Context, Context],
) -> tuple[Dfa, list[_State]]:
    """Build the backward DFA by subset construction. Return it with the subset of each state.

    `accepted` has the byte values of each NFA position, and `contexts` the context of each byte
    value. `get_closures(before, after)` gives the epsilon closures between two contexts, and
    `canonical` maps a context to the representative of its equivalents.
    """
    accepting_masks = [0] * 256
    for position, byte_values in enumerate(accepted):
        for byte in byte_values:
            accepting_masks[byte] |= 1 << position
    columns: dict[_State, int] = {}
    classes = [
        columns.setdefault(key, len(columns)) for key in zip(accepting_masks, contexts, strict=True)
    ]

    @cache
    def compute_predecessors(before: Context, after: Context) -> list[int]:
        """Return, for each target, the bitmask of the positions whose closure contains it.

        The closures are those between the contexts `before` and `after`.
        """
        follow, forks = get_closures(before, after)
        masks = [0] * (len(follow) + len(forks))
        for position, target in enumerate(follow):
            masks[target] |= 1 << position
        for target, fork_targets in reversed(list(enumerate(forks, len(follow)))):
            for fork_target in fork_targets:
                masks[fork_target] |= masks[target]
        return masks

    @cache
    def merge_predecessors(first_position: int, word: int, before: Context, after: Context) -> int:
        """Return the union of the predecessors of the 64 positions in `word`.

        Bit 0 is `first_position`, and `before` and `after` are the contexts. The cache is per word,
        because large subsets mostly repeat the same words.
        """
        masks = compute_predecessors(before, after)
        viable = 0
        while word:
            viable |= masks[first_position + (last := word.bit_length() - 1)]
            word ^= 1 << last
        return viable

    def find_viable_positions(live: int, before: Context, after: Context) -> int:
        viable = 0
        targets = live | 1
        for first_position in range(0, targets.bit_length(), 64):
            if word := (targets >> first_position) & _U64_MASK:
                viable |= merge_predecessors(first_position, word, before, after)
        return viable

    states = [(0, canonical[Context.EDGE])]
    state_indices = {states[0]: 0}
    transitions = []
    seen_contexts = {canonical[context] for _, context in columns}
    max_states = min(MAX_STATES, _MAX_TABLE_ENTRIES // len(accepted))
    for live, after in states:
        viable = {context: find_viable_positions(live, context, after) for context in seen_contexts}
        for accepting_mask, context in columns:
            is_last = context is Context.NEWLINE and after is Context.EDGE
            state = (
                viable[canonical[context]] & accepting_mask,
                canonical[Context.LAST_NEWLINE if is_last else context],
            )
            transitions.append(state_indices.setdefault(state, len(states)))
            if len(state_indices) > len(states):
                states.append(state)
        if len(states) > max_states:
            cause = f"is a state explosion: its DFA would have over {max_states:,} states"
            raise PatternError(cause, _STATE_EXPLOSION_FIX)
    table = np.array(transitions, np.uint32).reshape(len(states), -1)
    return Dfa.from_transitions(table[:, classes]), states


def _build_forward_dfa(
    position_count: int,
    get_closures: _ClosureLookup,
    canonical: dict[Context, Context],
    states: list[_State],
) -> Dfa:
    """Build the forward DFA, which has one symbol per backward state and preceding context.

    It has a state for each of the NFA's `position_count` positions. `states` are the subsets from
    `_build_backward_dfa`, and `get_closures` and `canonical` are as in that function.
    """
    byte_count = position_count // 8 + 1
    packed = b"".join((live | 1).to_bytes(byte_count, "little") for live, _ in states)
    bits = np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little")
    live = bits.reshape(len(states), -1).T
    next_contexts = np.array([after for _, after in states])
    transitions = np.zeros((position_count, len(states), PRECEDING_CONTEXT_COUNT), np.uint32)
    for after in {after for _, after in states}:
        state_indices = np.flatnonzero(next_contexts == after)
        distinct_contexts = {
            canonical[before] for before in map(Context, range(PRECEDING_CONTEXT_COUNT))
        }
        best = {
            kind: _select_next_positions(
                get_closures(kind, after), live[:position_count, state_indices]
            )
            for kind in distinct_contexts
        }
        for before in map(Context, range(PRECEDING_CONTEXT_COUNT)):
            chosen = best[canonical[before]]
            starting = np.where(chosen[0], chosen[0] | MATCH_STARTS, 0)
            continues = (chosen != 0) & (before is not Context.EDGE)
            transitions[:, state_indices, before] = np.where(
                continues, chosen, starting | MATCH_ENDS
            )
            transitions[0, state_indices, before] = starting
    return Dfa.from_transitions(transitions.reshape(position_count, -1))


def _select_next_positions(closures: EpsilonClosures, live: Table) -> Table:
    """Return the highest-priority `live` successor, or 0, for each position and backward state.

    The successors come from `closures`.
    """
    position_count = len(closures.follow)
    selected = np.full(
        (position_count + len(closures.forks), 2, live.shape[1]), _NO_POSITION, np.uint16
    )
    live_positions = np.where(live, np.arange(position_count)[:, None], _NO_POSITION)
    selected[:position_count] = live_positions[:, None]
    selected[0, 1] = _NO_POSITION  # index 1 is for the initial state, which ignores empty matches
    for fork, targets in zip(selected[position_count:], closures.forks, strict=True):
        for target in reversed(targets):
            np.copyto(fork, selected[target], where=selected[target] != _NO_POSITION)
    chosen = selected[closures.follow, 0].astype(np.uint32)
    chosen[0] = selected[closures.follow[0], 1]
    return np.where(chosen == _NO_POSITION, 0, chosen)

"""Aho-Corasick DFAs for literals. They read backward, so a match is reported at its start."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vyre.ops.automata.dfa import OUTPUT_SHIFT, Dfa, DfaTables, Table

MAX_LITERAL_LENGTH = 1 << 16
_MAX_TRANSITIONS = 1 << 24
_MAX_MATCHES_PER_STATE = 255


@dataclass(frozen=True, eq=False)
class LiteralGroup:
    """Literals that share one Aho-Corasick DFA."""

    tables: DfaTables
    """A transition's output is the number of literals that match in its target state.

    `extra` has, for each state, the offset in `extra` of their indices and lengths.
    """
    max_length: int


def build_literal_groups(
    literals: Sequence[bytes], ignore_case: bool, first_pattern: int = 0
) -> Iterator[LiteralGroup]:
    """Yield groups that cover `literals`, whose indices start at `first_pattern`.

    There is one group, unless its transition table or its match count in a state is too large. With
    `ignore_case`, ASCII letters match in either case.
    """
    if not literals:
        return
    fold_case = bytes.lower if ignore_case else bytes
    used_bytes = np.unique(np.frombuffer(fold_case(b"".join(literals)), np.uint8))
    columns = np.full(256, len(used_bytes))
    columns[used_bytes] = range(len(used_bytes))
    classes = columns[list(fold_case(bytes(range(256))))]
    fits = sum(map(len, literals)) * len(used_bytes) <= _MAX_TRANSITIONS
    if fits and (group := _build_aho_corasick(literals, classes, first_pattern)):
        yield group
        return
    half = len(literals) // 2
    yield from build_literal_groups(literals[:half], ignore_case, first_pattern)
    yield from build_literal_groups(literals[half:], ignore_case, first_pattern + half)


def _build_aho_corasick(
    literals: Sequence[bytes], classes: Table, first_pattern: int
) -> LiteralGroup | None:
    """Build the DFA of `literals` breadth-first. Return None if a state has too many matches.

    `classes` maps each byte value to its class. The literals are numbered from `first_pattern`.
    """
    lengths = np.array(list(map(len, literals)))
    class_count = int(classes.max()) + 1
    text = classes[np.frombuffer(b"".join(literals), np.uint8)]
    ends = np.cumsum(lengths)
    transitions = np.zeros((len(text) + 1, class_count), np.uint32)
    failure_links = np.zeros(len(text) + 1, int)
    literal_states = np.zeros(len(literals), int)
    active = np.arange(len(literals))
    match_lists: list[list[int]] = [[]]
    list_indices = np.zeros(len(text) + 1, int)
    state_count = 1
    for depth in range(1, int(lengths.max()) + 1):
        edges = literal_states[active] * class_count + text[ends[active] - depth]
        edges, ranks = np.unique(edges, return_inverse=True)
        new_states = np.arange(len(edges)) + state_count
        literal_states[active] = ranks + state_count
        # Until it is overwritten, a transition leads to the longest suffix in the trie.
        failure_links[new_states] = transitions.flat[edges]
        transitions.flat[edges] = new_states
        transitions[new_states] = transitions[failure_links[new_states]]
        list_indices[new_states] = list_indices[failure_links[new_states]]
        completed: dict[int, list[int]] = {}
        for literal_index in active[lengths[active] == depth].tolist():
            completed.setdefault(literal_states[literal_index], []).append(literal_index)
        for state, literal_indices in completed.items():
            match_lists.append(sorted(match_lists[list_indices[state]] + literal_indices))
            list_indices[state] = len(match_lists) - 1
            if len(match_lists[-1]) > _MAX_MATCHES_PER_STATE:
                return None
        active = active[lengths[active] > depth]
        state_count += len(edges)

    list_sizes = np.array(list(map(len, match_lists)))
    matched_literals = np.concatenate(match_lists[1:])
    list_starts = np.cumsum(list_sizes) - list_sizes
    list_offsets = state_count + 2 * list_starts[list_indices[:state_count]]
    records = np.stack([matched_literals + first_pattern, lengths[matched_literals]], 1)
    extra = np.concatenate([list_offsets, records.reshape(-1)])
    outputs = list_sizes.astype(np.uint32)[list_indices] << OUTPUT_SHIFT
    dfa = Dfa(classes, transitions[:state_count] | outputs[transitions[:state_count]])
    return LiteralGroup(DfaTables.from_dfas([dfa], extra, images=False), int(lengths.max()))

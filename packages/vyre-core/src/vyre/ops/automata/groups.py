"""Groups of regexes that share one backward DFA, so that one pass over the text serves them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vyre.ops.automata.bimachine import MATCH_STARTS, PRECEDING_CONTEXT_COUNT, Bimachine
from vyre.ops.automata.dfa import OUTPUT_SHIFT, Dfa, DfaTables, Table
from vyre.ops.automata.nfa import BYTE_CONTEXTS, Context

_MAX_GROUP_SIZE = 32
"""Each regex of a group has one bit of a u32."""
_MAX_PRODUCT_STATES = 8192
_NEWLINE = ord("\n")


@dataclass(frozen=True, eq=False)
class RegexGroup:
    first_pattern: int
    """The index of its first pattern. The others follow consecutively."""
    backward: DfaTables
    """A nonzero output marks the states in which a match can start.

    `extra` has the context of each byte value, and then for each symbol the bitmask of the patterns
    whose match starts at it.
    """
    forward: DfaTables
    resets: Table
    """Whether each byte value is synchronizing: it leads to one backward state from every state."""
    contexts: Sequence[Context]
    """The context of each byte value."""


def build_regex_groups(
    members: Sequence[Bimachine], contexts: Sequence[Context] = BYTE_CONTEXTS
) -> Iterator[RegexGroup]:
    """Yield groups of consecutive `members`, each as large as its product DFA allows.

    `contexts` has the context of each byte value.
    """
    first_pattern = 0
    while first_pattern < len(members):
        dfa = members[first_pattern].backward
        member_states = [np.arange(len(dfa.transitions))]
        for member in members[first_pattern + 1 : first_pattern + _MAX_GROUP_SIZE]:
            product = _build_product_dfa(dfa, member.backward)
            if product is None:
                break
            dfa, previous_states, new_states = product
            member_states = [*(states[previous_states] for states in member_states), new_states]
        yield _build_group(
            first_pattern,
            dfa,
            members[first_pattern : first_pattern + len(member_states)],
            member_states,
            contexts,
        )
        first_pattern += len(member_states)


def _build_product_dfa(a: Dfa, b: Dfa) -> tuple[Dfa, Table, Table] | None:
    """Return the product of `a` and `b`, and the states of both that each product state pairs.

    Return None if two separate passes are cheaper.
    """
    # Every state that survives a newline costs a pass, and a product multiplies their counts.
    newline_state_counts = (
        int(a.reachable_state_count[_NEWLINE]),
        int(b.reachable_state_count[_NEWLINE]),
    )
    if (
        newline_state_counts[0] * newline_state_counts[1] > sum(newline_state_counts)
        or max(len(a.transitions), len(b.transitions)) > _MAX_PRODUCT_STATES
    ):
        return None
    _, representatives, classes = np.unique(
        a.classes * 256 + b.classes, return_index=True, return_inverse=True
    )
    b_state_count = len(b.transitions)
    a_transitions = a.transitions[:, a.classes[representatives]] * b_state_count
    b_transitions = b.transitions[:, b.classes[representatives]]
    # For each pair of states: its index in the product plus 1, or 0 if it is unvisited.
    state_numbers = np.zeros(len(a.transitions) * b_state_count, np.uint16)
    state_numbers[0] = 1
    levels = [np.zeros(1, np.uint32)]
    rows = []
    state_count = 1
    while len(levels[-1]):
        reached = (
            a_transitions[levels[-1] // b_state_count] + b_transitions[levels[-1] % b_state_count]
        )
        levels.append(frontier := np.unique(reached[state_numbers[reached] == 0]))
        if state_count + len(frontier) > _MAX_PRODUCT_STATES:
            return None
        state_numbers[frontier] = np.arange(len(frontier)) + state_count + 1
        rows.append(state_numbers[reached] - 1)
        state_count += len(frontier)
    pairs = np.concatenate(levels)
    return (
        Dfa(classes, np.concatenate(rows, dtype=np.uint32)),
        pairs // b_state_count,
        pairs % b_state_count,
    )


def _build_group(
    first_pattern: int,
    product: Dfa,
    members: Sequence[Bimachine],
    member_states: Sequence[Table],
    contexts: Sequence[Context],
) -> RegexGroup:
    forward = [
        Dfa(
            member.forward.classes.reshape(-1, PRECEDING_CONTEXT_COUNT)[states].reshape(-1),
            member.forward.transitions,
        )
        for member, states in zip(members, member_states, strict=True)
    ]
    start_masks = np.zeros(len(product.transitions) * PRECEDING_CONTEXT_COUNT, np.uint32)
    for bit, member in enumerate(forward):
        start_masks[(member.transitions[0, member.classes] & MATCH_STARTS) != 0] |= 1 << bit
    can_start = start_masks.reshape(-1, PRECEDING_CONTEXT_COUNT).any(axis=1)
    outputs = np.where(can_start, 1 << OUTPUT_SHIFT, 0).astype("u4")
    marked_dfa = Dfa(product.classes, product.transitions | outputs[product.transitions])
    backward = DfaTables.from_dfas([marked_dfa], np.concatenate([contexts, start_masks]))
    return RegexGroup(
        first_pattern,
        backward,
        DfaTables.from_dfas(forward),
        marked_dfa.reachable_state_count == 1,
        contexts,
    )

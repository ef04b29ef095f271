"""A DFA on the host, and the packed array of words that kernels read it from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.api import to_device
from vyre.array import DeviceArray
from vyre.ops.kit.arguments import Result

type Table = NDArray[Any]

OUTPUT_SHIFT = 24
"""A transition has its next state below this bit, and a caller-defined output from it upward."""
STATE_MASK = (1 << OUTPUT_SHIFT) - 1
HEADER_WORDS = 4


@dataclass(frozen=True, eq=False)
class Dfa:
    """A deterministic finite automaton whose initial state is 0."""

    classes: Table
    """The equivalence class of each symbol, which is a column index into `transitions`."""
    transitions: Table
    """The transition table, with one row per state."""

    @classmethod
    def from_transitions(cls, transitions: Table) -> "Dfa":
        """Build a DFA from `transitions`, which has one column per symbol. Merge equal columns."""
        columns: dict[bytes, int] = {}
        classes = [columns.setdefault(column.tobytes(), len(columns)) for column in transitions.T]
        return cls(np.array(classes), transitions[:, np.unique(classes, return_index=True)[1]])

    @cached_property
    def images(self) -> list[Table]:
        """For each equivalence class, the states that its transitions lead to."""
        reached = np.zeros(self.transitions.shape[::-1], bool)
        reached[np.arange(len(reached)), self.transitions & STATE_MASK] = True
        return list(map(np.flatnonzero, reached))

    @cached_property
    def reachable_state_count(self) -> Table:
        """For each symbol, the number of states that the DFA can be in after reading it."""
        return np.array(list(map(len, self.images)))[self.classes]


@dataclass(frozen=True, eq=False)
class DfaTables:
    """DFAs over one alphabet, packed into one u32 array with the caller's `extra` words.

    Each DFA has a header: the offset of its classes, its column count, the distance from a column
    to the offset of that column's image, and the offset of `extra`. A class is stored as the offset
    of the first transition of its column.
    """

    words: Table
    dfa_count: int
    reachable_state_count: int
    """The maximum number of possible states at one offset, summed over the DFAs."""
    _words_by_device: dict[str, DeviceArray] = field(default_factory=dict, init=False)

    @classmethod
    def from_dfas(
        cls, dfas: Sequence[Dfa], extra: Table | None = None, *, images: bool = True
    ) -> "DfaTables":
        headers = np.zeros((len(dfas), HEADER_WORDS), np.uint32)
        parts: list[Table] = [headers.reshape(-1)]

        def count_words() -> int:
            return sum(map(len, parts))

        for header, dfa in zip(headers, dfas, strict=True):
            header[:3] = count_words(), dfa.transitions.shape[1], dfa.transitions.size
            parts += dfa.classes + (count_words() + len(dfa.classes)), dfa.transitions.reshape(-1)
            if images:
                image_offset = count_words() + len(dfa.images) + 1
                parts += np.cumsum([image_offset, *map(len, dfa.images)]), *dfa.images
        headers[:, 3] = count_words()
        if extra is not None:
            parts.append(extra)
        words = np.concatenate(parts, dtype=np.uint32, casting="unsafe")
        state_count = sum(int(dfa.reachable_state_count.max()) for dfa in dfas) if images else 0
        return cls(words, len(dfas), state_count)

    def get_words_for(self, data: Result) -> Result:
        """Return `words`, as a cached device array if `data` is on the device."""
        if not isinstance(data, DeviceArray):
            return self.words
        if data.device not in self._words_by_device:
            self._words_by_device[data.device] = to_device(self.words, device=data.device)
        return self._words_by_device[data.device]

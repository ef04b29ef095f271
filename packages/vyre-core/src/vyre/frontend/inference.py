"""The inference state that translation passes share: variable types and loop invariants."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vyre.frontend.arithmetic.intervals import Interval


@dataclass(frozen=True)
class InferredType:
    """The type of a variable; `None` if it has no one type, for the reason in `conflict`."""

    type: Any
    """A `StaticType`, a vector or matrix type, or `None`."""
    conflict: Any = None
    is_final: bool = False


class Invariant(NamedTuple):
    """How the iterations of a loop change a Python integer."""

    assigned: Interval | None
    """The interval of the values that iterations assign directly."""
    step: Interval | None
    """The interval of the increment of one iteration."""


@dataclass
class Inference:
    """The inference results for each site. If a pass changes any, translation runs again."""

    types: dict[Hashable, InferredType] = field(default_factory=dict)
    invariants: dict[Hashable, Invariant | None] = field(default_factory=dict)
    """`None` where an invariant was tried and did not hold."""
    rolled_loops: set[Hashable] = field(default_factory=set)
    """Loops over tuples that are left under a run-time condition, and so are not unrolled."""
    pass_index: int = 0
    has_changed: bool = False

    def revise_type(self, site: Hashable, inferred: InferredType) -> None:
        """Record `inferred` for `site`. Types only widen and a conflict is final, so passes end."""
        previous = self.types.get(site)
        if previous is None or (previous != inferred and previous.type):
            self.types[site] = inferred
            self.has_changed = True

    def revise_invariant(self, site: Hashable, invariant: Invariant | None) -> None:
        self.invariants[site] = invariant
        self.has_changed = True

    def roll_loop(self, site: Hashable) -> None:
        self.has_changed |= site not in self.rolled_loops
        self.rolled_loops.add(site)

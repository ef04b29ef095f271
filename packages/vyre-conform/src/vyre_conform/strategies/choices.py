"""The generator's only source of randomness. A draw of zero selects the simplest option."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from random import Random


@dataclass(frozen=True)
class Choices:
    randrange: Callable[[int], int]
    """Returns an integer in `range(stop)`, from Hypothesis or from a seeded generator."""

    def randint(self, low: int, high: int) -> int:
        """Return an integer from `low` to `high`, inclusive."""
        return low + self.randrange(high - low + 1)

    def draw_one_in(self, odds: int) -> bool:
        """Return True with probability `1 / odds`."""
        return self.randrange(odds) == odds - 1

    def choose[T](self, options: Iterable[T]) -> T:
        candidates = list(options)
        return candidates[self.randrange(len(candidates))]

    def choose_weighted[T](self, weights: Mapping[T, int]) -> T:
        """Return a key of `weights`, with probability proportional to its value."""
        remaining = self.randrange(sum(weights.values()))
        for option, weight in weights.items():  # noqa: B007 - the option is the result
            remaining -= weight
            if remaining < 0:
                break
        return option


ChoiceSource = Callable[[], Choices]
"""Returns the choices for one part of a program, such as a top-level statement."""


@dataclass(frozen=True)
class Seed:
    """A `ChoiceSource` that derives its choices from `value`. Zero gives the simplest choices."""

    value: int

    def __call__(self) -> Choices:
        rng = Random(self.value)
        # Each choice consumes 96 bits, so a changed `stop` does not shift the later choices.
        return Choices(lambda stop: (rng.getrandbits(96) * stop) >> 96 if self.value else 0)

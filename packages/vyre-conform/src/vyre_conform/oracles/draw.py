"""The random input generator from which a strategy builds an op's arguments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vyre_conform.reference.values import DTYPES, Values
from vyre_conform.strategies.values import generate_random_values
from vyre_spec import BYTES, Type
from vyre_spec.types import FLOATS, VALUES

_MAX_POOL_SIZE = 1 << 16


@dataclass
class Draw:
    rng: np.random.Generator
    size: int
    """The approximate element count of the largest argument."""
    variant: int = 0
    types: Sequence[Type] = VALUES
    """The types that `type` prefers among its options."""
    variant_count: int = 1

    def option[T](self, *options: T) -> T:
        """Return the one of `options` that `variant` selects.

        Use this for a choice that changes the op's programs, so that the variants cover all
        options.
        """
        self.variant_count = max(self.variant_count, len(options))
        return options[self.variant % len(options)]

    def type(self, options: Sequence[Type]) -> Type:
        """Return the type that `variant` selects among the `options` in `types`, or among all if
        none.
        """
        return self.option(
            *[type_ for type_ in options if type_ in (*self.types, BYTES)] or options
        )

    def randrange(self, stop: int) -> int:
        return int(self.rng.integers(max(stop, 1)))

    def values(self, type_: Type, count: int | None = None) -> Values:
        """Return `count` (by default `size`) values of `type_`: random bits and edge values."""
        count = self.size if count is None else count
        pool = generate_random_values(type_, min(count, _MAX_POOL_SIZE), self.rng)
        return (
            pool
            if count <= _MAX_POOL_SIZE
            else pool[self.rng.integers(_MAX_POOL_SIZE, size=count, dtype=np.uint16)]
        )

    def ordinary(self, type_: Type, count: int | None = None) -> Values:
        """Return `count` values of `type_` as `values` does, but with standard normal floats.

        Sums of such floats are finite.
        """
        if type_ not in FLOATS:
            return self.values(type_, count)
        return self.rng.normal(size=self.size if count is None else count).astype(DTYPES[type_])

    def generate_text(self, alphabet: bytes, count: int | None = None) -> Values:
        indices = self.rng.integers(
            len(alphabet), size=self.size if count is None else count, dtype=np.uint8
        )
        return np.frombuffer(alphabet, np.uint8)[indices]

    def generate_mask(self) -> Values:
        """Return `size` bools, of which about 2%, 50% or 98% are true."""
        return self.rng.random(self.size, np.float32) < (0.02, 0.5, 0.98)[self.randrange(3)]

    def generate_offsets(self, item_count: int, total: int | None = None) -> Values:
        """Return offsets that split `total` elements into `item_count` items, some empty, some
        long.
        """
        total = self.size if total is None else total
        boundaries = (total * self.rng.random(max(item_count - 1, 0)) ** 3).astype(np.int64)
        return np.concatenate([[0], np.sort(boundaries), [total]])[: item_count + 1].astype(
            np.uint32
        )

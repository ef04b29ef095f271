"""The options that describe a device to the compiler."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Target:
    """What the compiler may assume. Each code generator has a subclass.

    A target is immutable and equal by value, so it can be part of a cache key. Every field is a
    JSON scalar: `type(target)(**dataclasses.asdict(target))` equals `target`.
    """

    vectorize_threshold: int = 0
    """A launch of fewer invocations is not vectorized, because that takes longer to compile."""

    @property
    def atomic_bits(self) -> int:
        """The width of the widest unsigned integer on which the code generator has atomics."""
        return 32

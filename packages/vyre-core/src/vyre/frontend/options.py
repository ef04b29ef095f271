"""The options of the `kernel`, `elementwise` and `function` decorators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from vyre_spec import ArgumentError, Builder
from vyre_spec.arguments import parse_dimensions
from vyre_spec.limits import U32_MAX
from vyre_spec.program import Floats

MAX_TRIPS = 1 << 20
MAX_PRINTS = 1000
_MAX_PRINTS_LIMIT = 1 << 20

Bounds = Literal["raise", "zero"]
"""The behavior of an out-of-range index: raise, or load zero and skip the store."""


@dataclass(frozen=True)
class Options:
    workgroup_size: tuple[int, int, int] | None = None
    floats: Floats = "exact"
    max_trips: int = MAX_TRIPS
    bounds: Bounds = "raise"
    max_prints: int = MAX_PRINTS

    def get_workgroup_size(self, axis_count: int) -> tuple[int, int, int]:
        """Return the declared workgroup size, or the default for a grid of `axis_count` axes."""
        return self.workgroup_size or ((256, 1, 1), (32, 8, 1), (16, 4, 4))[axis_count - 1]


def parse_options(
    workgroup_size: int | Sequence[int] | None,
    floats: Floats,
    max_trips: int,
    bounds: Bounds,
    max_prints: int,
) -> Options:
    """Return the arguments of a decorator as validated `Options`."""
    dimensions = (
        (1,) if workgroup_size is None else parse_dimensions(workgroup_size, "workgroup_size")
    )
    size = Builder(workgroup_size=dimensions, floats=floats).build().workgroup_size
    if type(max_trips) is not int or not 0 < max_trips < U32_MAX:
        raise ArgumentError(f"max_trips is {max_trips!r}", "use an integer from 1 to 2^32 - 2")
    if type(max_prints) is not int or not 0 <= max_prints <= _MAX_PRINTS_LIMIT:
        raise ArgumentError(f"max_prints is {max_prints!r}", "use an integer from 0 to 2^20")
    return Options(
        None if workgroup_size is None else size,
        floats,
        max_trips,
        check_bounds(bounds),
        max_prints,
    )


def check_bounds(bounds: Bounds) -> Bounds:
    """Return the `bounds` option of a decorator, if it is valid."""
    if bounds not in get_args(Bounds):
        raise ArgumentError(f"bounds is {bounds!r:.60}", 'use "raise" or "zero"')
    return bounds

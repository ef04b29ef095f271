"""The outline of a generated program: its types, its shape and a choice source for each part."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Self, get_args

from vyre_conform.strategies.choices import Choices, ChoiceSource
from vyre_spec.protocol import FEATURES, Feature
from vyre_spec.types import CORE_TYPES, I32, U32, VALUES, VECTORS, Type

Focus = Literal["none", "memory", "reuse", "loops", "arithmetic", "workgroup"]
"""The kind of code that a program has more of. Bugs that need several of one kind need that."""

GUARANTEED_WORKGROUP_SIZE = 256
"""WebGPU's default limit. A backend may refuse a larger workgroup."""

_BASE_TYPES = (*CORE_TYPES, I32, *VECTORS)
"""A program beyond the u32 core uses all of these that the backend has."""

_SMALL_WORKGROUPS = (
    *((1, 1, 1), (4, 1, 1), (7, 1, 1), (16, 1, 1), (33, 1, 1), (64, 1, 1), (100, 1, 1)),
    *((129, 1, 1), (255, 1, 1), (256, 1, 1), (4, 4, 1), (1, 5, 2), (3, 2, 3), (8, 4, 2)),
    (1, 1, 70),
)
_LARGE_WORKGROUPS = (
    *((257, 1, 1), (384, 1, 1), (512, 1, 1), (513, 1, 1), (768, 1, 1), (1023, 1, 1)),
    *((1024, 1, 1), (24, 16, 1), (32, 32, 1), (5, 7, 11)),
)
_ELEMENTWISE_WORKGROUPS = ((4, 1, 1), (16, 1, 1), (64, 1, 1), (7, 1, 1), (100, 1, 1))
_LARGE_LAUNCH_INVOCATIONS = 1 << 21

# Weights of (statement count, operation count). Most programs are short, because the driver's
# compile time limits how many a campaign can run.
_SIZE_WEIGHTS = {(3, 180): 41, (5, 500): 8, (10, 3000): 1}


@dataclass(frozen=True)
class Dialect:
    """The part of the language that generated programs may use, in addition to the u32 core."""

    types: tuple[Type, ...]
    features: tuple[Feature, ...]

    @classmethod
    def create(
        cls,
        types: Sequence[Type] = VALUES,
        backend_types: Sequence[Type] = VALUES,
        backend_features: Sequence[Feature] = FEATURES,
    ) -> Self:
        """Return the dialect of `types`, limited to `backend_types` and `backend_features`.

        Any type beyond the u32 core adds i32, the vectors and all features.
        """
        if set(types) <= set(CORE_TYPES):
            return cls((), ())
        selected = {*types, *_BASE_TYPES} & set(backend_types) - set(CORE_TYPES)
        return cls(
            tuple(type_ for type_ in VALUES if type_ in selected),
            tuple(feature for feature in FEATURES if feature in backend_features),
        )


@dataclass(frozen=True)
class Outline:
    types: tuple[Type, ...]
    """The program's types. One that is listed several times is that much more common."""
    features: tuple[Feature, ...]
    is_elementwise: bool
    focus: Focus
    workgroup_size: tuple[int, int, int]
    grid: tuple[int, ...]
    max_operations: int
    declarations: ChoiceSource
    """For the functions, the buffers and their contents."""
    tail: tuple[ChoiceSource, ...]
    """For each statement after the last barrier."""
    body: tuple[ChoiceSource, ...]
    """For each top-level statement before `tail`."""

    @property
    def sources(self) -> set[ChoiceSource]:
        return {self.declarations, *self.tail, *self.body}


def draw_outline(
    choices: Choices, dialect: Dialect, draw_source: Callable[[], ChoiceSource]
) -> Outline:
    """Draw an outline in `dialect` from `choices`. No single choice has more than 100 options.

    `draw_source()` returns the source of random choices for one part of the program.
    """
    if choices.randrange(5) == 0:
        dialect = Dialect((), ())
    types = _draw_types(choices, dialect)
    is_elementwise = choices.draw_one_in(8)
    focus: Focus = choices.choose(get_args(Focus))
    if is_elementwise:
        size = choices.choose(_ELEMENTWISE_WORKGROUPS)
        # A backend may enable some optimizations only for large launches.
        is_large = choices.draw_one_in(40)
        grid: tuple[int, ...] = (
            _LARGE_LAUNCH_INVOCATIONS // size[0] if is_large else choices.randint(1, 9),
        )
    else:
        size = _draw_workgroup_size(choices, large_odds=2 if focus == "workgroup" else 16)
        grid = _draw_grid(choices, math.prod(size))
    max_statements, max_operations = choices.choose_weighted(_SIZE_WEIGHTS)

    def draw_sources(max_count: int) -> tuple[ChoiceSource, ...]:
        """Draw up to `max_count` sources.

        A flag precedes each source, so that Hypothesis can delete the two together.
        """
        sources: list[ChoiceSource] = []
        while len(sources) < max_count and choices.randrange(2 * max_count + 1):
            sources.append(draw_source())
        return tuple(sources)

    declarations = draw_source()
    tail = () if is_elementwise else draw_sources(max_statements // 3)
    body = draw_sources(max_statements - 1)
    return Outline(
        types,
        dialect.features,
        is_elementwise,
        focus,
        size,
        grid,
        max_operations,
        declarations,
        tail,
        (*body, draw_source()),
    )


def _draw_types(choices: Choices, dialect: Dialect) -> tuple[Type, ...]:
    """Return the base types of `dialect`, and up to three of its others drawn from `choices`."""
    base_types = [type_ for type_ in dialect.types if type_ in _BASE_TYPES]
    extra_types = [type_ for type_ in dialect.types if type_ not in _BASE_TYPES]
    count = choices.choose_weighted({0: 2, 1: 2, 2: 3, 3: 3}) if extra_types else 0
    chosen = [choices.choose(extra_types) for _ in range(count)]
    # The duplicates make the extra types as common as all the others together.
    return (U32, *CORE_TYPES, *base_types, *chosen * (6 // max(count, 1)))


def _draw_workgroup_size(choices: Choices, large_odds: int) -> tuple[int, int, int]:
    is_large = choices.draw_one_in(large_odds)
    if choices.draw_one_in(5):
        block = choices.randint(8, 31) if is_large else choices.randrange(8)
        return 32 * block + choices.randint(1, 32), 1, 1
    return choices.choose(_LARGE_WORKGROUPS if is_large else _SMALL_WORKGROUPS)


def _draw_grid(choices: Choices, workgroup_size: int) -> tuple[int, ...]:
    if workgroup_size > GUARANTEED_WORKGROUP_SIZE:
        return choices.randint(1, 2), 1, 1
    return tuple(
        choices.choose_weighted({1: 40, 2: weight, 3: weight, 0: 1}) for weight in (20, 6, 5)
    )

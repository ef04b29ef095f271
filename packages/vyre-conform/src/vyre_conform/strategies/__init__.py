"""Generated programs with their inputs.

One generator has three sources of choices. In `trials`, each choice is a Hypothesis draw, which
can be shrunk. In `seeded_trial`, all derive from a seed, so that any process can regenerate any
program. In `search`, Hypothesis draws a program's outline, with a seed for each statement.
"""

from collections.abc import Sequence
from random import Random
from typing import TYPE_CHECKING

from vyre_conform.strategies.choices import Choices
from vyre_conform.strategies.outline import Dialect, draw_outline
from vyre_conform.strategies.programs import generate_trial
from vyre_conform.trial import Trial
from vyre_spec import Program, Type
from vyre_spec.protocol import FEATURES, Feature
from vyre_spec.types import VALUES

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

__all__ = ["programs", "seeded_trial", "trials"]


def seeded_trial(
    seed: int,
    index: int,
    types: Sequence[Type] = VALUES,
    *,
    backend_types: Sequence[Type] = VALUES,
    backend_features: Sequence[Feature] = FEATURES,
) -> Trial:
    """Generate program number `index` of `seed`, with its inputs.

    `types`, `backend_types` and `backend_features` are as in `trials`.
    """
    dialect = Dialect.create(types, backend_types, backend_features)
    return _draw_trial(Choices(Random(f"{seed}/{index}").randrange), dialect)


def trials(
    types: Sequence[Type] = VALUES,
    *,
    backend_types: Sequence[Type] = VALUES,
    backend_features: Sequence[Feature] = FEATURES,
) -> "SearchStrategy[Trial]":
    """Return a Hypothesis strategy for programs on `types`, with their inputs.

    The programs are valid and race-free, and their results are independent of the schedule.
    Beyond the u32 core, they use only `backend_types` and `backend_features`.
    """
    from hypothesis import strategies  # slow to import, and a campaign's workers do not need it

    dialect = Dialect.create(types, backend_types, backend_features)

    @strategies.composite
    def draw_trial(draw: strategies.DrawFn) -> Trial:
        return _draw_trial(Choices(lambda stop: draw(strategies.integers(0, stop - 1))), dialect)

    return draw_trial()


def programs(
    types: Sequence[Type] = VALUES,
    *,
    backend_types: Sequence[Type] = VALUES,
    backend_features: Sequence[Feature] = FEATURES,
) -> "SearchStrategy[Program]":
    """Return a Hypothesis strategy for the programs of `trials`, without inputs.

    `types`, `backend_types` and `backend_features` are as in `trials`.
    """

    def get_program(trial: Trial) -> Program:
        return trial.program

    return trials(types, backend_types=backend_types, backend_features=backend_features).map(
        get_program
    )


def _draw_trial(choices: Choices, dialect: Dialect) -> Trial:
    """Generate a trial in `dialect` whose outline and parts all draw from `choices`."""

    def get_choices() -> Choices:
        return choices

    return generate_trial(draw_outline(choices, dialect, lambda: get_choices))

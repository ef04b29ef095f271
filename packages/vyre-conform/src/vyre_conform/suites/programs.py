"""Runs generated programs: first those that Hypothesis draws, then those of `seeded_trial`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from vyre_conform.strategies import seeded_trial
from vyre_conform.strategies.outline import Dialect
from vyre_conform.suites.job import STRENGTHS, Job, Settings
from vyre_conform.suites.targeting import draw_trials
from vyre_conform.trial import Trial

DRAWN_PROGRAM_COUNT = STRENGTHS["quick"].programs
"""Hypothesis draws the programs below this index."""
_PROGRAMS_PER_JOB = 20


def generate_jobs(settings: Settings) -> Iterator[Job]:
    for start in range(0, settings.programs, _PROGRAMS_PER_JOB):
        indices = range(start, min(start + _PROGRAMS_PER_JOB, settings.programs))
        name = f"programs {start} to {indices[-1]}"
        yield Job(name, partial(_generate_trials, settings, indices), generated=True)


def create_dialect(settings: Settings) -> Dialect:
    return Dialect.create(settings.types, settings.backend_types, settings.backend_features)


def generate_seeded_trial(settings: Settings, index: int) -> Trial:
    return seeded_trial(
        settings.seed,
        index,
        settings.types,
        backend_types=settings.backend_types,
        backend_features=settings.backend_features,
    )


def _generate_trials(settings: Settings, indices: range) -> Iterator[Trial]:
    trials = (
        draw_trials(f"{settings.seed}/{indices.start}", create_dialect(settings), len(indices))
        if indices.start < DRAWN_PROGRAM_COUNT
        else map(partial(generate_seeded_trial, settings), indices)
    )
    for index, trial in zip(indices, trials, strict=True):
        yield replace(trial, about=f"Generated program {index} of seed {settings.seed}.")

"""Runs the case files that are stored in this package."""

from collections.abc import Iterator
from functools import partial
from importlib.resources import files

from vyre_conform.suites.job import Job, Settings
from vyre_conform.trial import Trial
from vyre_spec import load_case
from vyre_spec.types import VALUES

_CASES_DIRECTORY = files("vyre_conform") / "cases"


def generate_jobs(settings: Settings) -> Iterator[Job]:
    for name in sorted(
        path.name for path in _CASES_DIRECTORY.iterdir() if path.name.endswith(".json")
    ):
        load_trials = partial(_load_trials, name, settings)
        yield Job(name.removesuffix(".json"), load_trials, is_single_check=True)


def _load_trials(name: str, settings: Settings) -> Iterator[Trial]:
    trial = Trial.from_case(load_case((_CASES_DIRECTORY / name).read_bytes()))
    if (trial.required_features & set(VALUES)) <= set(settings.types):
        yield trial

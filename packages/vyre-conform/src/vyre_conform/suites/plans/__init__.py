"""Runs plans that are built from the spec alone.

A backend without `run_plan` runs them one dispatch at a time, as it does for its users.
"""

from collections.abc import Iterator

from vyre_conform.suites.job import Job, Settings
from vyre_conform.suites.plans import directed, generated


def generate_jobs(settings: Settings) -> Iterator[Job]:
    yield from directed.generate_jobs(settings)
    yield from generated.generate_jobs(settings)

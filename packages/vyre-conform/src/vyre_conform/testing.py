"""The conformance suites as pytest parameters, for a backend's own tests."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike

import pytest

from vyre_conform.campaign.expected_failures import (
    ExpectedFailure,
    describe_unexpected_passes,
    load_expected_failures,
)
from vyre_conform.campaign.runner import run_selected_job
from vyre_conform.campaign.selection import SelectedJob, select_jobs
from vyre_conform.suites import SUITES, Settings
from vyre_conform.suites.ops import find_unchecked_ops
from vyre_spec import Backend, VyreError, load_backend
from vyre_spec.errors import suggest_fix

__all__ = ["FIXED_SUITES", "ConformanceJob", "collect_parameters"]

FIXED_SUITES = tuple(name for name in SUITES if name not in ("ops", "invariants", "programs"))
"""The suites that need neither generated programs nor the op library."""


@dataclass(frozen=True)
class ConformanceJob:
    """One test's parameter: the few checks of a job, which are generated when the test runs."""

    selected: SelectedJob
    expected_failures: tuple[ExpectedFailure, ...]

    def __repr__(self) -> str:
        return f"<job {self.selected.id}>"

    def run(self, backend: Backend | str) -> None:
        """Run the checks in this process on `backend`, an object or its name, and end the test.

        The test fails at the first failure, and is skipped if no check passes. It xfails if there
        are expected failures, and otherwise warns of each unexpected pass.
        """
        __tracebackhide__ = True
        patterns = [entry.pattern for entry in self.expected_failures]
        with pytest.MonkeyPatch.context() as patch:  # each program is compiled only once
            patch.setenv("VYRE_NO_CACHE", os.environ.get("VYRE_NO_CACHE", "1"))
            shard = run_selected_job(load_backend(backend), self.selected, 1, patterns)
        if shard.failures:
            pytest.fail("\n".join(failure.text for failure in shard.failures), pytrace=False)
        if shard.expected_failures:
            pytest.xfail(", ".join(failure.id for failure in shard.expected_failures))
        if all(record.result != "passed" for record in shard.records):
            reasons = (f"{record.result}: {record.reason}" for record in shard.records)
            pytest.skip("; ".join(dict.fromkeys(reasons)))
        for entry in self.expected_failures:
            for line in describe_unexpected_passes(entry, shard.records):
                warnings.warn(line, stacklevel=2)


def collect_parameters(
    suites: Iterable[str] = FIXED_SUITES,
    *,
    seed: int = 0,
    expected_failures: str | PathLike[str] | None = None,
) -> list[object]:
    """Return a `ConformanceJob` for each job of `suites` at quick strength, as a `pytest.param`.

    `seed` determines the generated checks, and `expected_failures` is the path of an
    expected-failures file.
    """
    names = [suites] if isinstance(suites, str) else list(suites)
    for name in names:
        if name not in SUITES:
            fix = suggest_fix(name, SUITES, f"use some of {', '.join(SUITES)}")
            raise VyreError(f"there is no suite {name!r}", fix)
    entries = () if expected_failures is None else load_expected_failures(expected_failures)
    settings = Settings(seed, unchecked_ops=find_unchecked_ops() if "ops" in names else ())
    return [
        pytest.param(ConformanceJob(job, entries), id=job.id)
        for job in select_jobs(names, settings)
    ]

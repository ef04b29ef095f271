"""Mutation testing: runs the suites on a mutant until a check fails."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from vyre_conform.backends import connect_backend
from vyre_conform.campaign.runner import run_job
from vyre_conform.campaign.shard import Failure
from vyre_conform.check import Check, get_supported_features
from vyre_conform.mutants.registry import MUTANTS, Mutant
from vyre_conform.suites import Job, Settings, iter_jobs
from vyre_conform.suites.errors import raise_build_errors
from vyre_conform.trial import Trial
from vyre_spec import Backend

_RUN_TIMEOUT_SECONDS = 120
_MAX_CACHED_JOBS = 2000
_SLOW_SUITES = (
    *("operators", "fast-floats", "plans", "limits", "invariants", "laws"),
    *("loops", "dataflow", "workgroups", "memory", "conversions", "peepholes", "programs", "ops"),
)
_SUITE_COSTS = {suite: cost for cost, suite in enumerate(_SLOW_SUITES, 1)}


def find_first_failure(
    name: str, settings: Settings, suites: tuple[str, ...], *, should_shrink: bool = True
) -> Failure | None:
    """Return the first failure of mutant `name` in `suites`, or None if it survives.

    The checks are those of `vyre-conform run` with `settings`, in another order: first the jobs
    that the mutant's `caught_by` names, and the slow suites last. If `should_shrink`, the failure's
    counterexample is shrunk.
    """
    mutant = MUTANTS[name]

    def get_priority(entry: tuple[str, Job]) -> int:
        suite, job = entry
        return -1 if mutant.is_caught_by(suite, job.name) else _SUITE_COSTS.get(suite, 0)

    jobs = sorted(iter_jobs(suites, settings), key=get_priority)
    return find_failure_in_jobs(mutant, jobs, should_shrink=should_shrink)


def find_failure_in_jobs(
    mutant: Mutant, jobs: Iterable[tuple[str, Job]], *, should_shrink: bool
) -> Failure | None:
    """Return the first failure of `mutant` in `jobs`, which are pairs of a suite and a job.

    If `should_shrink`, the failure's counterexample is shrunk.
    """
    with ExitStack() as stack:
        backend: Backend = mutant
        if mutant.crashes:
            specifier = f"{__package__}:{mutant.name}"
            backend = stack.enter_context(closing(connect_backend(specifier, _RUN_TIMEOUT_SECONDS)))
        for suite, job in jobs:
            if should_shrink:
                cached_job = replace(job, checks=partial(_get_cached_checks, suite, job))
                failures: Iterable[Failure] = run_job(backend, cached_job).failures
            else:
                failures = _iter_failures(backend, _get_cached_checks(suite, job))
            for failure in failures:
                return failure
    return None


def _iter_failures(backend: Backend, checks: Iterable[Check]) -> Iterator[Failure]:
    supported_features = get_supported_features(backend)
    for check in checks:
        if check.required_features <= supported_features and (fault := check.fault_on(backend)):
            yield Failure(about=check.about, fault=fault)


_checks_by_job: dict[tuple[str, str], list[Check]] = {}
"""Checks with their expected outputs, cached because a worker reruns them for each mutant."""


def _get_cached_checks(suite: str, job: Job) -> Iterator[Check]:
    checks = _checks_by_job.get((suite, job.name))
    if checks is None:
        checks = [
            check.with_expected_output() if isinstance(check, Trial) else check
            for check in job.checks()
        ]
        raise_build_errors(checks)  # or an op's error would count as catching the mutant
        if len(_checks_by_job) < _MAX_CACHED_JOBS:
            _checks_by_job[suite, job.name] = checks
    return iter(checks)

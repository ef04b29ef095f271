"""Runs the checks of one job on a backend, and shrinks the trials that fail."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from vyre_conform.backends import IsolatedBackend
from vyre_conform.campaign.selection import SelectedJob
from vyre_conform.campaign.shard import (
    REFUSAL_SEPARATOR,
    CheckRecord,
    CheckResult,
    Counterexample,
    Failure,
    Shard,
)
from vyre_conform.check import Check, describe_missing_features, get_supported_features
from vyre_conform.check_ids import Pattern, make_segment
from vyre_conform.coverage import CoverageRecorder
from vyre_conform.outcome import get_error_prefix
from vyre_conform.processes import WorkerTimeoutError
from vyre_conform.shrink import shrink_trial
from vyre_conform.suites import Job
from vyre_conform.trial import Trial
from vyre_spec import Backend, LimitError
from vyre_spec.certificate import LawResult, Result
from vyre_spec.protocol import FEATURES
from vyre_spec.walk import iter_statements
from vyre_support.terminal import escape_control_characters

_SHRINK_TIMEOUT_SECONDS = 10
_MAX_MESSAGE_LENGTH = 2000
_LAW_RESULTS: dict[CheckResult, Result] = {
    "passed": "passed",
    "failed": "failed",
    "xfailed": "failed",
    "unsupported": "unsupported",
    "refused": "unsupported",
}


def run_job(backend: Backend, job: Job, max_failures: int = 1) -> Shard:
    """Run all the checks of `job` on `backend`, stopping after `max_failures` failures."""
    return run_selected_job(backend, SelectedJob(make_segment(job.name), job), max_failures)


def run_selected_job(
    backend: Backend,
    selected: SelectedJob,
    max_failures: int,
    expected_failures: Sequence[Pattern] = (),
) -> Shard:
    """Run the checks of `selected` on `backend`, stopping after `max_failures` failures.

    Failures that match `expected_failures` are not shrunk, and do not count toward that limit.
    """
    start_time = time.perf_counter()
    digest = hashlib.sha256()
    runner = _CheckRunner(backend, selected, max_failures, expected_failures)
    shard = runner.shard
    for check_id, check in selected.iter_checks():
        digest.update(check.compute_digest())
        last_fault = shard.failures[-1].fault if shard.failures else ""
        if selected.job.stops_at_error and get_error_prefix(last_fault):
            shard.is_complete = False
            continue  # The corpus hash still covers the skipped checks.
        runner.run_check(check, check_id)
        shard.programs += selected.job.generated
        if runner.has_reached_failure_limit:
            shard.is_complete = False
            break
    shard.digest = digest.hexdigest()
    shard.coverage = runner.recorder.bits
    shard.backend_seconds = runner.backend.seconds
    shard.own_seconds = time.perf_counter() - start_time - shard.backend_seconds
    return shard


class TimedBackend:
    """A backend wrapper that records the total time of its calls and the last call's error."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.name = backend.name
        self.supported_features = (
            backend.supported_features
            if isinstance(backend, IsolatedBackend)
            else get_supported_features(backend)
        )
        self.features = self.supported_features.intersection(FEATURES)
        self.seconds = 0.0
        self.last_error: Exception | None = None
        self.run = self._wrap_with_timer(backend.run)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method not in self.supported_features:
            raise AttributeError(method)
        return self._wrap_with_timer(getattr(self.backend, method))

    def _wrap_with_timer(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def call_timed(*arguments: Any, **options: Any) -> Any:
            start_time = time.perf_counter()
            self.last_error = None
            try:
                return method(*arguments, **options)
            except Exception as error:
                self.last_error = error
                raise
            finally:
                self.seconds += time.perf_counter() - start_time

        return call_timed


class _CheckRunner:
    def __init__(
        self,
        backend: Backend,
        selected: SelectedJob,
        max_failures: int,
        expected_failures: Sequence[Pattern],
    ) -> None:
        self.backend: Any = TimedBackend(backend)
        self.selected = selected
        self.max_failures = max_failures
        self.expected_failures = expected_failures
        self.shard = Shard(job_id=selected.id, is_complete=not selected.patterns)
        self.recorder = CoverageRecorder()

    @property
    def has_reached_failure_limit(self) -> bool:
        return len(self.shard.failures) >= self.max_failures

    def run_check(self, check: Check, check_id: str, parent_id: str | None = None) -> bool:
        """Run `check`, record the result as `check_id`, and return whether it failed.

        `parent_id` is the id of the check that contains it, if any. If it fails and so does one of
        its subchecks, the subchecks are recorded instead.
        """
        start_time = time.perf_counter()

        def record_result(result: CheckResult, reason: str = "") -> None:
            record = CheckRecord(
                id=check_id,
                parent_id=parent_id,
                result=result,
                reason=_sanitize_message(reason),
                seconds=time.perf_counter() - start_time,
            )
            self.shard.records.append(record)
            self._count_result(check, result)

        if missing_features := check.required_features - self.backend.supported_features:
            record_result("unsupported", describe_missing_features(missing_features))
            return False
        if isinstance(check, Trial):
            check = check.with_expected_output(interpreter=self.recorder.create_interpreter)
        self.backend.last_error = None
        mismatch = check.fault_on(self.backend)
        error = self.backend.last_error
        if mismatch is None:
            if isinstance(error, LimitError):
                self.shard.limits.append(
                    _sanitize_message(f"{check.about}{REFUSAL_SEPARATOR}{error.cause}.")
                )
                record_result("refused", error.cause)
            else:
                record_result("passed")
            return False
        timed_out = isinstance(error, WorkerTimeoutError)
        if not timed_out and self._run_subchecks(check, check_id):
            return True
        failure = Failure(
            id=check_id, about=_sanitize_message(check.about), fault=_sanitize_message(mismatch)
        )
        if any(pattern.matches(check_id) for pattern in self.expected_failures):
            record_result("xfailed", mismatch)
            self.shard.expected_failures.append(failure)
            return True
        record_result("failed", mismatch)
        if isinstance(check, Trial):
            failure.counterexample = self._build_counterexample(
                check, mismatch, should_shrink=not timed_out
            )
        self.shard.failures.append(failure)
        return True

    def _run_subchecks(self, check: Check, check_id: str) -> bool:
        """Run the subchecks of `check` up to the failure limit, and return whether any failed.

        `check_id` is the id of `check`, from which their ids derive.
        """
        has_failed = False
        for subcheck_id, subcheck in self.selected.iter_subchecks(check_id, check):
            has_failed |= self.run_check(subcheck, subcheck_id, check_id)
            if self.has_reached_failure_limit:
                break
        return has_failed

    def _count_result(self, check: Check, result: CheckResult) -> None:
        in_core = check.track == "integer" and not check.required_features
        for scope in filter(None, ("all", check.track, "core" if in_core else None)):
            self.shard.counts.setdefault(scope, Counter())[result] += 1
        law_result = _LAW_RESULTS[result]
        self.shard.laws += [
            LawResult(
                law=law,
                type=type_,
                evidence=() if law_result == "unsupported" else evidence,
                result=law_result,
            )
            for law, type_, evidence in check.law_coverage
        ]

    def _build_counterexample(
        self, trial: Trial, mismatch: str, *, should_shrink: bool
    ) -> Counterexample:
        shrunk = trial
        if should_shrink:
            shrunk = shrink_trial(trial, mismatch, self.backend, _SHRINK_TIMEOUT_SECONDS)
            mismatch = shrunk.fault_on(self.backend) or f"{mismatch} (intermittent)"
        about = _sanitize_message(f"{trial.about} On {self.backend.name}: {mismatch}")
        bodies = [shrunk.program.entry, *(function.body for function in shrunk.program.functions)]
        return Counterexample(
            fault=_sanitize_message(mismatch),
            listing=escape_control_characters(shrunk.format_listing()),
            statements=sum(1 for body in bodies for _ in iter_statements(body)),
            case=replace(shrunk, about=about).to_case(),
        )


def _sanitize_message(message: str) -> str:
    return escape_control_characters(message[:_MAX_MESSAGE_LENGTH])

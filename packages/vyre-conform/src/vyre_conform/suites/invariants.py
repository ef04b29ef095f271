"""Checks that results are invariant under repetition, serialization and optimization."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vyre_conform import reference
from vyre_conform.check import Check
from vyre_conform.outcome import Outcome, describe_difference
from vyre_conform.strategies.values import generate_random_rows
from vyre_conform.suites import documents
from vyre_conform.suites.job import STRENGTHS, Job, Settings
from vyre_conform.suites.programs import create_dialect, generate_seeded_trial
from vyre_conform.trial import Trial, build_elementwise_trial
from vyre_spec import F32, Backend, dumps, load_case, loads, program_hash, to_wire, validate
from vyre_spec.certificate import Track
from vyre_spec.versions import FeatureSet

_RUN_COUNT = 3
_PROGRAMS_PER_JOB = 10


class DeterminismCheck(Trial):
    """Checks that repeated runs on one backend return the same bits, even with fast floats."""

    def compare_with_expected(self, backend: Backend, expected: Outcome) -> str | None:
        first = self.get_outcome(backend)
        for run_number in range(2, _RUN_COUNT + 1):
            if mismatch := describe_difference(self.get_outcome(backend), first):
                return f"on run {run_number} of the same program, {mismatch}"
        return describe_difference(first, expected, self.within)


class RoundTripCheck(Trial):
    """Checks that a trial survives every serialization format, and runs the reloaded trial."""

    def compare_with_expected(self, backend: Backend, expected: Outcome) -> str | None:
        text = self.to_case()
        reloaded = Trial.from_case(load_case(text))
        copies = reloaded.program, loads(dumps(self.program)), loads(to_wire(self.program))
        if any(
            copy != self.program or program_hash(copy) != program_hash(self.program)
            for copy in copies
        ):
            return f"program {program_hash(self.program)} changed in a serialization round trip"
        mismatch = describe_difference(reloaded.inputs, self.inputs) or describe_difference(
            reloaded.expected or {}, expected
        )
        return (
            f"in its case file, {mismatch}"
            if mismatch
            else reloaded.compare_with_expected(backend, expected)
        )


class OptimizerCheck(Trial):
    """Checks that the backend's optimizer preserves results, on the reference and the backend."""

    @property
    def required_features(self) -> FeatureSet:
        return super().required_features | {"optimize"}

    @property
    def track(self) -> Track | None:
        return None

    def compare_with_expected(self, backend: Any, expected: Outcome) -> str | None:
        program = backend.optimize(self.program)
        if diagnostics := validate(program):
            return f"the optimized program is invalid: {diagnostics[0]}"
        for runner in (reference, backend):
            if mismatch := describe_difference(
                replace(self, program=program).get_outcome(runner), expected
            ):
                return f"running the optimized program on {runner.name}, {mismatch}"
        return None


_LABELS: dict[type[Trial], str] = {
    DeterminismCheck: "repeated",
    RoundTripCheck: "serialised",
    OptimizerCheck: "optimised",
}
"""These are part of `Check.about`, so changing one changes the corpus hash."""


def convert_test_case(trial: Trial, kind: type[Trial], about: str) -> Trial:
    """Return a copy of `trial` as an instance of `kind`, with the description `about`."""
    fields = (
        trial.program,
        trial.workgroups,
        trial.inputs,
        trial.sizes,
        trial.expected,
        trial.within,
    )
    return kind(about, *fields, may_refuse=trial.may_refuse)


def generate_jobs(settings: Settings) -> Iterator[Job]:
    yield Job.create("each diagnostic alone", documents.generate_diagnostic_checks)
    for start in range(0, STRENGTHS[settings.strength].invariants, _PROGRAMS_PER_JOB):
        indices = range(start, start + _PROGRAMS_PER_JOB)
        prefix = f"programs {start} to {indices[-1]}"
        for kind in (DeterminismCheck, RoundTripCheck, OptimizerCheck):
            yield Job.create(
                f"{prefix}, {_LABELS[kind]}", _generate_trials, settings, kind, indices
            )
        yield Job.create(
            f"{prefix}, against the schemas", documents.generate_schema_checks, settings, indices
        )


def _generate_trials(
    name: str, settings: Settings, kind: type[Trial], indices: range
) -> Iterator[Check]:
    for index in indices:
        # Negative indices select different programs from those of the programs suite.
        trial = generate_seeded_trial(settings, -1 - index)
        about = f"Generated program {-1 - index} of seed {settings.seed}, {_LABELS[kind]}."
        yield convert_test_case(trial, kind, about)
    dialect = create_dialect(settings)
    if kind is DeterminismCheck and F32 in dialect.types and "fast_floats" in dialect.features:
        columns = generate_random_rows([F32] * 3, settings.samples, settings.create_rng(name))
        fast = build_elementwise_trial(
            "", columns, lambda b, x, y, z: {"out": b.apply("sin", x * y + z) / y}, "fast"
        )
        yield convert_test_case(replace(fast, expected={}), kind, f"Fast floats, with {name}.")

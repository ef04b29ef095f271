"""`PlanCheck`, which runs one plan several times and compares each run with the reference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from textwrap import indent
from typing import Any

from vyre_conform import reference
from vyre_conform.check import Check, get_track
from vyre_conform.outcome import (
    Arrays,
    Outcome,
    capture_outcome,
    describe_difference,
    describe_error,
)
from vyre_conform.reference.values import to_array
from vyre_spec import Backend, Plan, PlanError, dump_plan
from vyre_spec.arguments import Sizes, bind
from vyre_spec.certificate import Track
from vyre_spec.plans import HostPlanExecutor, interpret_plan
from vyre_spec.versions import FeatureSet

_MAX_PRINTED_ELEMENTS = 8


@dataclass(frozen=True)
class PlanArguments:
    """The arguments of one run of a plan."""

    inputs: Arrays
    sizes: Sizes = field(default_factory=dict)

    def __str__(self) -> str:
        inputs = [
            f"{name} = {array.tolist()}"
            if array.size <= _MAX_PRINTED_ELEMENTS
            else f"{name} of shape {array.shape}"
            for name, array in self.inputs.items()
        ]
        sizes = [f"{name} of size {size}" for name, size in self.sizes.items()]
        return ", ".join(inputs + sizes) or "no arguments"


@dataclass(frozen=True)
class PlanCheck(Check):
    """Runs `plan` on each of `runs` in order, so that a backend's caches are part of the check."""

    about: str
    plan: Plan
    runs: Sequence[PlanArguments]

    @property
    def required_features(self) -> FeatureSet:
        return frozenset().union(*(program.required_features for program in self.plan.programs))

    @property
    def track(self) -> Track:
        return get_track(self.required_features)

    @cached_property
    def expected_outcomes(self) -> list[Outcome | PlanError]:
        return [self._get_outcome(reference, arguments) for arguments in self.runs]

    def fault_on(self, backend: Backend) -> str | None:
        runs = zip(self.runs, self.expected_outcomes, strict=True)
        for number, (arguments, expected) in enumerate(runs, 1):
            try:
                mismatch = _describe_mismatch(self._get_outcome(backend, arguments), expected)
            except Exception as error:
                mismatch = describe_error(error)
            if mismatch:
                listing = f"given {arguments}\n{self.plan.format_steps()}"
                return f"run {number}: {mismatch}\n{indent(listing, '  | ')}"
        return None

    def iter_hash_inputs(self) -> Iterator[bytes]:
        yield dump_plan(self.plan).encode()
        for arguments in self.runs:
            yield str(dict(arguments.sizes)).encode()
            yield from (array.tobytes() for array in arguments.inputs.values())

    def _get_outcome(self, backend: Any, arguments: PlanArguments) -> Outcome | PlanError:
        def run_plan(inputs: Arrays) -> Any:
            if hasattr(backend, "run_plan"):
                return backend.run_plan(self.plan, inputs, sizes=dict(arguments.sizes))
            bound = bind(self.plan.buffers, inputs, arguments.sizes)
            return interpret_plan(self.plan, bound, HostPlanExecutor(backend, to_array))

        try:
            return capture_outcome(run_plan, arguments.inputs)
        except PlanError as error:
            return error


def _describe_mismatch(actual: Outcome | PlanError, expected: Outcome | PlanError) -> str | None:
    """Compare `actual` with `expected`. Any two plan errors are equal, whatever their text."""
    if isinstance(actual, PlanError):
        return None if isinstance(expected, PlanError) else describe_error(actual)
    if isinstance(expected, PlanError):
        return f"raised no PlanError, although {expected.cause}"
    if isinstance(actual, dict) and isinstance(expected, dict) and actual.keys() - expected.keys():
        return f"returned the buffers {list(actual)}, expected {list(expected)}"
    return describe_difference(actual, expected)

"""Checks library ops against their oracles, and checks the laws of their monoids."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial, reduce
from typing import Any

import numpy as np

from vyre_conform import reference
from vyre_conform.check import Check, LawCoverage
from vyre_conform.laws.building import build_bitwise_equal
from vyre_conform.oracles import Oracle, disagreement, get_installed_oracles
from vyre_conform.oracles.results import is_exact
from vyre_conform.outcome import describe_error
from vyre_conform.plugins import OPS_GROUP, ORACLES_GROUP, PLUGIN_ERRORS, load_ops
from vyre_conform.strategies.values import generate_random_values
from vyre_conform.suites.errors import catch_build_error, get_import_errors, raise_build_errors
from vyre_conform.suites.job import Job, Settings
from vyre_conform.trial import ROWS_PER_TRIAL, Trial
from vyre_spec import BOOL, Backend, Builder, Monoid, OpRecord, Plan, Value, VyreError, program_hash
from vyre_spec.certificate import Strength, Track
from vyre_spec.versions import LATEST_VERSION, FeatureSet

type _CheckGenerator = Callable[[str, Settings], Iterator[Check]]

_SIZES: dict[Strength, tuple[int, ...]] = {
    "quick": (0, 4500),
    "standard": (0, 1, 257, 4500, 20_000),
    "exhaustive": (0, 1, 2, 255, 256, 257, 1023, 4095, 4096, 4097, 20_000, 70_000),
}


def find_unchecked_ops(skipped: Iterable[str] = ()) -> tuple[str, ...]:
    """Return the ids of the ops that a run does not check.

    These are the ops in `skipped`, by id or by family, and those whose oracle or its library is not
    installed.
    """
    broken_families = get_import_errors(OPS_GROUP)
    ids = [*(op.id for op in load_ops()), *broken_families]
    usable = {op_id for op_id, oracle in get_installed_oracles().items() if oracle.is_usable}
    usable.update(broken_families)
    for name in skipped:
        if not (matching_ids := [op_id for op_id in ids if f"{op_id}.".startswith(f"{name}.")]):
            raise VyreError(
                f"there is no op or family {name!r}", "run `vyre ops` to list the op ids"
            )
        usable -= set(matching_ids)
    return tuple(op_id for op_id in ids if op_id not in usable)


@cache
def _get_monoids() -> dict[str, Monoid]:
    return {
        f"{monoid.name} of ({', '.join(monoid.types)})": monoid
        for op in load_ops()
        for monoid in op.monoids
    }


def generate_jobs(settings: Settings) -> Iterator[Job]:
    for group in (OPS_GROUP, ORACLES_GROUP):
        for name in get_import_errors(group):
            if name not in settings.unchecked_ops:
                yield Job(f"{name} of {group}", partial(_report_import_error, group, name))
    for name, monoid in _get_monoids().items():
        if set(monoid.types) <= set(settings.types):
            yield _make_job(name, _generate_monoid_trials, settings)
    for op in load_ops():
        if op.id not in settings.unchecked_ops:
            yield _make_job(op.id, _generate_op_checks, settings)


def _report_import_error(group: str, name: str) -> Iterator[Check]:
    yield get_import_errors(group)[name]


def _make_job(name: str, generate_checks: _CheckGenerator, settings: Settings) -> Job:
    return Job(name, partial(_build_checks, name, generate_checks, settings), stops_at_error=True)


def _build_checks(
    name: str, generate_checks: _CheckGenerator, settings: Settings
) -> Iterator[Check]:
    return catch_build_error(name, generate_checks(name, settings))


def _generate_op_checks(op_id: str, settings: Settings) -> Iterator[Check]:
    """Yield the checks of `op_id`, for each variant and size that `settings` select.

    Compilation dominates the run time, so a quick run checks one variant, chosen by the seed.
    """
    op = next(op for op in load_ops() if op.id == op_id)
    oracle = get_oracle(op_id)
    variants = (
        [settings.seed % oracle.variant_count]
        if settings.strength == "quick"
        else range(oracle.variant_count)
    )
    for variant in variants:
        for size in _SIZES[settings.strength]:
            arguments = oracle.arguments(size, variant, settings.seed, settings.types)
            check = OpCheck(
                f"{op_id}: variant {variant}, size {size:,}, seed {settings.seed}.",
                op,
                oracle,
                arguments,
            )
            if (
                settings.backend_version == LATEST_VERSION  # which saves tracing the op
                or settings.is_in_backend_version(check.required_features)
            ):
                yield check


def get_oracle(op_id: str) -> Oracle:
    oracle = get_installed_oracles().get(op_id)
    if oracle is None or not oracle.is_usable:
        raise_build_errors(get_import_errors(ORACLES_GROUP).values())
        fix = "install the package that provides its oracle (for built-in ops, the oracles extra)"
        raise VyreError(
            f"the oracle of op {op_id!r} or a module that it needs is not installed", fix
        )
    return oracle


@dataclass(frozen=True)
class OpCheck(Check):
    about: str
    op: OpRecord
    oracle: Oracle
    arguments: tuple[Any, ...]

    @cached_property
    def _plan(self) -> tuple[Plan, Any]:
        return self.op.plan(*self.arguments)

    @property
    def required_features(self) -> FeatureSet:
        return self._plan[0].required_features

    @property
    def track(self) -> Track:
        return "ops"

    def fault_on(self, backend: Backend) -> str | None:
        try:
            return self._find_mismatch(backend)
        except PLUGIN_ERRORS as error:
            return describe_error(error)

    def _find_mismatch(self, backend: Backend) -> str | None:
        expected = self.oracle.expected(*self.arguments)
        actual = self.op.run(*self.arguments, backend=backend)
        mismatch = disagreement(actual, expected)
        if mismatch or is_exact(expected):
            return mismatch
        mismatch = disagreement(actual, self.op.run(*self.arguments, backend=reference))
        return mismatch and f"compared with the reference, {mismatch}"

    def iter_hash_inputs(self) -> Iterator[bytes]:
        plan, inputs = self._plan
        yield from (program_hash(program).encode() for program in plan.programs)
        yield from (array.tobytes() for array in inputs.values())


def _generate_monoid_trials(name: str, settings: Settings) -> Iterator[Trial]:
    yield build_monoid_test_case(name, settings, _get_monoids()[name])


def build_monoid_test_case(name: str, settings: Settings, monoid: Monoid) -> Trial:
    """Build a trial that checks the identity, associativity and any commutativity of `monoid`.

    `name` appears in its description, and `settings` give the seed and the sample count.
    """
    rng = settings.create_rng(name)
    field_count = len(monoid.types)
    samples = min(settings.samples, ROWS_PER_TRIAL)
    # One input buffer per type, because three per field would exceed the buffer limit.
    inputs = {
        type_: generate_random_values(type_, samples + 3 * field_count, rng)
        for type_ in monoid.types
    }
    b = Builder(workgroup_size=64)
    memories = {type_: b.read_only(type_.value, type_) for type_ in inputs}
    row = b.invocation_id()
    x, y, z = (
        (monoid.bound or tuple)(
            [
                memories[type_][row + (operand_index * field_count + field)]
                for field, type_ in enumerate(monoid.types)
            ]
        )
        for operand_index in range(3)
    )
    combine = monoid.combine
    identity = tuple(map(b.lit, monoid.identity, monoid.types))
    laws = {
        "associative": (combine(combine(x, y), z), combine(x, combine(y, z))),
        "left identity": (combine(identity, x), x),
        "right identity": (combine(x, identity), x),
    } | ({"commutative": (combine(x, y), combine(y, x))} if monoid.commutes else {})
    for law, operands in laws.items():
        b.read_write(law, BOOL)[row] = reduce(Value.__and__, map(build_bitwise_equal, *operands))
    return Trial(
        f"Laws of {name}.",
        b.build(),
        math.ceil(samples / 64),
        {type_.value: values for type_, values in inputs.items()},
        dict.fromkeys(laws, samples),
        dict.fromkeys(laws, np.ones(samples, np.bool_)),
        is_op_check=True,
        law_coverage=(
            LawCoverage(f"{monoid.name} is a monoid", f"({', '.join(monoid.types)})", ("random",)),
        ),
    )

"""The suites in execution order, so that the simplest test of a bug fails first."""

from collections.abc import Callable, Iterable, Iterator

from vyre_conform.suites import (
    accumulation,
    cases,
    constructs,
    fast_floats,
    idioms,
    invariants,
    laws,
    limits,
    math_functions,
    operators,
    ops,
    plans,
    programs,
)
from vyre_conform.suites.directed import (
    conversions,
    dataflow,
    loops,
    memory,
    peepholes,
    small_integers,
    workgroups,
)
from vyre_conform.suites.job import STRENGTHS, Job, Settings

__all__ = ["STRENGTHS", "SUITES", "Job", "Settings", "iter_jobs"]

SUITES: dict[str, Callable[[Settings], Iterator[Job]]] = {
    "operators": operators.generate_jobs,
    "idioms": idioms.generate_jobs,
    "constructs": constructs.generate_jobs,
    "cases": cases.generate_jobs,
    "peepholes": peepholes.generate_jobs,
    "conversions": conversions.generate_jobs,
    "small-integers": small_integers.generate_jobs,
    "dataflow": dataflow.generate_jobs,
    "memory": memory.generate_jobs,
    "loops": loops.generate_jobs,
    "workgroups": workgroups.generate_jobs,
    "accumulation": accumulation.generate_jobs,
    "math": math_functions.generate_jobs,
    "laws": laws.generate_jobs,
    "fast-floats": fast_floats.generate_jobs,
    "limits": limits.generate_jobs,
    "plans": plans.generate_jobs,
    "ops": ops.generate_jobs,
    "invariants": invariants.generate_jobs,
    "programs": programs.generate_jobs,  # last, because it is unbounded under a time budget
}


def iter_jobs(suites: Iterable[str], settings: Settings) -> Iterator[tuple[str, Job]]:
    return ((name, job) for name in SUITES if name in suites for job in SUITES[name](settings))

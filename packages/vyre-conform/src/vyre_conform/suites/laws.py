"""Evaluates the laws of operators and library ops on the backend under test."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from vyre_conform.check import Check, LawCoverage
from vyre_conform.laws.trials import build_law_trial, generate_law_rows
from vyre_conform.plugins import PLUGIN_ERRORS, load_ops
from vyre_conform.suites.errors import ErrorCheck
from vyre_conform.suites.job import Job, Settings
from vyre_spec import OPERATORS, Type
from vyre_spec.laws import Law
from vyre_spec.operators import MATH_OPERATORS

_LAWS_PER_PROGRAM = 12


@cache
def get_known_laws() -> tuple[Law, ...]:
    law_lists = [op.laws for op in OPERATORS.values()] + [op.laws for op in load_ops()]
    # An op that is an operator has that operator's laws.
    return tuple({id(law): law for laws in law_lists for law in laws}.values())


def get_build_error(law: Law, type_: Type) -> BaseException | None:
    """Return what the op of `law` raises when the law is built on `type_`, if anything."""
    rows = next(
        generate_law_rows(list(law.get_variables(type_).values()), 1, np.random.default_rng(0))
    )
    try:
        build_law_trial([law], type_, rows)
    except PLUGIN_ERRORS as error:
        return error
    return None


def generate_jobs(settings: Settings) -> Iterator[Job]:
    """Yield jobs for the laws on `settings.types`, batched by operand types.

    A job refers to its laws by name, because a law that contains a lambda cannot be pickled.
    """
    for type_ in settings.types:
        names_by_signature: defaultdict[object, list[str]] = defaultdict(list)
        for law in get_known_laws():
            is_math = law.op in MATH_OPERATORS
            if type_ in law.types and (not is_math or settings.is_in_backend_version(["math"])):
                # A backend without the math operators must still be checked on the other laws.
                group = law.op in OPERATORS, is_math
                names_by_signature[group, *law.get_variables(type_).values()].append(str(law))
        for names in names_by_signature.values():
            for start in range(0, len(names), _LAWS_PER_PROGRAM):
                batch = names[start : start + _LAWS_PER_PROGRAM]
                name = f"on {type_}, {batch[0]}" + f", and {len(batch) - 1} more" * (len(batch) > 1)
                yield Job.create(name, _generate_trials, settings, type_, batch)


def _generate_trials(
    name: str, settings: Settings, type_: Type, names: Sequence[str]
) -> Iterator[Check]:
    laws = [law for law in get_known_laws() if type_ in law.types and str(law) in names]
    try:
        yield from _build_trials(name, settings, type_, laws)
    except PLUGIN_ERRORS:
        broken_laws = [law for law in laws if get_build_error(law, type_)]
        if not broken_laws:
            raise
        for law in broken_laws:
            yield from _report_broken_op(law, type_, settings)
        if other_laws := [law for law in laws if law not in broken_laws]:
            yield from _build_trials(name, settings, type_, other_laws)


def _report_broken_op(law: Law, type_: Type, settings: Settings) -> Iterator[Check]:
    """Yield one check for all failing laws of `law.op`, if `law` on `type_` is the first.

    Only the types of `settings` are considered.
    """
    errors = [
        (op_law, law_type, error)
        for op_law in get_known_laws()
        for law_type in settings.types
        if op_law.op == law.op
        and law_type in op_law.types
        and (error := get_build_error(op_law, law_type))
    ]
    first_law, first_type, first_error = errors[0]
    if first_law is law and first_type is type_:
        law_coverage = tuple(
            LawCoverage(str(op_law), law_type, ()) for op_law, law_type, _ in errors
        )
        yield ErrorCheck(f"Building the laws of {law.op}.", first_error, law_coverage)


def _build_trials(
    name: str, settings: Settings, type_: Type, laws: Sequence[Law]
) -> Iterator[Check]:
    types = list(laws[0].get_variables(type_).values())
    triples = settings.strength == "exhaustive"
    for rows in generate_law_rows(
        types, settings.samples, settings.create_rng(name), triples=triples
    ):
        yield replace(build_law_trial(laws, type_, rows), is_op_check=laws[0].op not in OPERATORS)

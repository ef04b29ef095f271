"""Proofs of laws over the full width of their types."""

from dataclasses import replace
from importlib import import_module
from types import ModuleType

import numpy as np

from vyre_conform.laws.checking import LawCheckResult, find_refutation, get_worst_result, sample_law
from vyre_conform.reference.values import DTYPES, Values
from vyre_spec import BOOL, Type, VyreError
from vyre_spec.laws import Law
from vyre_support.extras import require_extra

DEFAULT_TIMEOUT_SECONDS = 10


def prove(
    law: Law, type_: Type | None = None, *, seconds: float = DEFAULT_TIMEOUT_SECONDS
) -> LawCheckResult:
    """Prove or refute `law` on `type_`, or on all of its types if that is None.

    If a solver query is undecided after `seconds`, the status is `tested`.
    """
    types = law.types if type_ is None else (type_,)
    return get_worst_result(_prove_on_type(law, operand_type, seconds) for operand_type in types)


def import_solver() -> ModuleType:
    with require_extra("z3-solver", "proofs need z3"):
        return import_module("vyre_conform.laws.solver")


def _prove_on_type(law: Law, type_: Type, timeout: float) -> LawCheckResult:
    solver = import_solver()
    # Sampling refutes most false laws faster than the solver, and is exhaustive on small domains.
    tested = sample_law(law, type_)
    if not tested:
        return tested
    try:
        patterns = solver.find_counterexample(law, type_, timeout)
    except solver.UndecidedError as error:
        return replace(tested, reason=str(error))
    if patterns is None:
        return LawCheckResult(str(law), type_, "proved", ("proof",))
    columns = [
        _bits_to_column(patterns[name], operand_type)
        for name, operand_type in law.get_variables(type_).items()
    ]
    if (confirmed := find_refutation(law, type_, columns)) is None:
        cause = f"the solver refutes {law} on {type_} by {patterns}, and the reference does not"
        raise VyreError(cause, "report this as a bug in vyre-conform")
    return confirmed


def _bits_to_column(bits: int, type_: Type) -> Values:
    data = bits.to_bytes(1 if type_ is BOOL else type_.size_bytes, "little")
    row = np.frombuffer(data, DTYPES[type_])
    return row[None] if type_.lanes > 1 else row

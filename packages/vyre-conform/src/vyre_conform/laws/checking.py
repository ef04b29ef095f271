"""Tests a law by evaluating it on sample inputs on a backend."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from vyre_conform import reference
from vyre_conform.laws.trials import build_law_trial, generate_law_rows
from vyre_conform.reference.values import Values, to_bits
from vyre_spec import Backend, LawError, Type, load_backend
from vyre_spec.case import ExpectedTrap
from vyre_spec.certificate import Evidence
from vyre_spec.laws import Law

_DEFAULT_SAMPLE_COUNT = 1 << 14


@dataclass(frozen=True)
class LawCheckResult:
    """The result of testing or proving a law on one type. It is truthy unless refuted."""

    law: str
    type: Type
    status: Literal["proved", "tested", "refuted"]
    evidence: tuple[Evidence, ...] = ()
    counterexample: Mapping[str, Any] = field(default_factory=dict)
    reason: str = ""
    """Why an attempted proof was undecided, or which trap refutes the law."""

    def __bool__(self) -> bool:
        return self.status != "refuted"

    def __str__(self) -> str:
        values = ", ".join(
            f"{name} = {_format_value(value)}" for name, value in self.counterexample.items()
        )
        detail = {
            "proved": "",
            "tested": f" on {', '.join(self.evidence) or 'no value that meets its premise'}",
            "refuted": f" by {values}",
        }
        reason = f" ({self.reason})" if self.reason else ""
        return f"{self.law} on {self.type}: {self.status}{detail[self.status]}{reason}"


def _format_value(value: Any) -> str:
    """Format `value`, adding the bit pattern of a float, which its decimal form may not show."""
    array = np.asarray(value)
    return str(value) + (f" ({int(to_bits(array)):#x})" if array.dtype.kind not in "biu" else "")


def check(
    law: Law,
    type_: Type | None = None,
    *,
    backend: str | Backend = reference,
    samples: int = _DEFAULT_SAMPLE_COUNT,
    seed: int = 0,
) -> LawCheckResult:
    """Test `law` on `type_`, or on all of its types if that is None.

    It is evaluated on `backend` with edge values, 8-bit values, and `samples` random rows generated
    from `seed`.
    """
    types = law.types if type_ is None else (type_,)
    return get_worst_result(
        _check_on_type(law, operand_type, load_backend(backend), samples, seed)
        for operand_type in types
    )


def get_worst_result(results: Iterator[LawCheckResult]) -> LawCheckResult:
    return max(results, key=lambda result: ("proved", "tested", "refuted").index(result.status))


def _check_on_type(
    law: Law, type_: Type, backend: Backend, samples: int, seed: int
) -> LawCheckResult:
    result = sample_law(law, type_, backend, samples, seed)
    if result and not result.evidence:
        cause = f"{law} is vacuous on {type_}: no sampled value satisfies its premise"
        raise LawError(cause, "weaken `given`, or prove it")
    return result


def sample_law(
    law: Law,
    type_: Type,
    backend: Backend = reference,
    samples: int = _DEFAULT_SAMPLE_COUNT,
    seed: int = 0,
) -> LawCheckResult:
    """Evaluate `law` for `type_` on `backend`, with `samples` random rows generated from `seed`.

    The result has no evidence if no input satisfies the premise.
    """
    variables = law.get_variables(type_)
    if not variables:
        raise LawError(f"{law} has no variables", "use a variable in its equations")
    # Adding the negated premise as an equation makes the law fail wherever the premise holds.
    premise_probe = law.given is not None and replace(
        law, equations=(*law.equations, (law.given, False))
    )
    evidence_kinds: dict[Evidence, None] = {}
    for columns, evidence in generate_law_rows(
        list(variables.values()), samples, np.random.default_rng(seed)
    ):
        if (result := find_refutation(law, type_, columns, backend)) is not None:
            return result
        if not premise_probe or find_refutation(premise_probe, type_, columns, backend) is not None:
            evidence_kinds |= dict.fromkeys(evidence)
    return LawCheckResult(str(law), type_, "tested", tuple(evidence_kinds))


def find_refutation(
    law: Law, type_: Type, columns: list[Values], backend: Backend = reference
) -> LawCheckResult | None:
    """Return a refutation by the first row of `columns` that violates `law` or traps, or None.

    `law` is instantiated for `type_` and evaluated on `backend`.
    """
    outcome = build_law_trial([law], type_, (columns, ())).get_outcome(backend)
    row_count = len(columns[0])
    row = 0
    reason = ""
    if isinstance(outcome, ExpectedTrap):
        reason = f"it traps: {outcome.message}"
        for half in (
            (slice(row_count // 2), slice(row_count // 2, row_count)) if row_count > 1 else ()
        ):
            if (
                result := find_refutation(law, type_, [column[half] for column in columns], backend)
            ) is not None:
                return result
    elif (outcome["held"] == 1).all():
        return None
    else:
        row = int((outcome["held"] != 1).argmax())
    values = {
        name: column[row] for name, column in zip(law.get_variables(type_), columns, strict=True)
    }
    return LawCheckResult(str(law), type_, "refuted", counterexample=values, reason=reason)

"""The differences between two certificates, each classified as a regression or not."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from vyre_conform.campaign.shard import REFUSAL_SEPARATOR
from vyre_conform.campaign.worker import describe_suite
from vyre_conform.report.levels import SCOPES, get_levels, is_below
from vyre_conform.report.summary import format_backend, format_totals
from vyre_conform.suites import STRENGTHS
from vyre_spec.certificate import Certificate, Finding


class Difference(NamedTuple):
    kind: Literal["regression", "improvement", "change"]
    text: str


def iter_differences(old: Certificate, new: Certificate) -> Iterator[Difference]:
    """Yield what differs in `new` from `old`."""
    yield from _compare_descriptions(old, new)
    yield from _compare_levels(old, new)
    yield from _compare_sets("support for", _list_capabilities(old), _list_capabilities(new))
    yield from _compare_extent(old, new)
    yield from _compare_failures(old, new)
    yield from _compare_refusals(old, new)


def _compare_descriptions(old: Certificate, new: Certificate) -> Iterator[Difference]:
    def describe_run(certificate: Certificate) -> dict[str, object]:
        corpus = certificate.corpus
        return {
            "backend": format_backend(certificate.backend),
            "suite": describe_suite(certificate.suite_version, corpus.hypothesis_version),
            "strength": corpus.strength,
            "seed": corpus.seed,
            "generated programs": corpus.programs,
            "samples": corpus.samples,
            "corpus hash": corpus.hash[:12],
            "totals": format_totals(certificate.counts),
            **{
                f"coverage of {name}": f"{group.reached}/{group.total}"
                for name, group in certificate.coverage.items()
            },
        }

    old_run = describe_run(old)
    for name, value in describe_run(new).items():
        if (old_value := old_run.get(name, "none")) != value:
            yield Difference("change", f"{name}: {old_value} -> {value}")


def _compare_levels(old: Certificate, new: Certificate) -> Iterator[Difference]:
    old_levels = get_levels(old)
    new_levels = get_levels(new)
    for scope in SCOPES:
        text = f"level of {scope}: {old_levels[scope]} -> {new_levels[scope]}"
        if is_below(new_levels[scope], old_levels[scope]):
            yield Difference("regression", text)
        elif is_below(old_levels[scope], new_levels[scope]):
            yield Difference("change" if new_levels[scope] == "untested" else "improvement", text)


def _list_capabilities(certificate: Certificate) -> list[str]:
    return [*certificate.backend.types, *certificate.backend.features]


def _compare_sets(label: str, old: list[str], new: list[str]) -> Iterator[Difference]:
    if lost := [name for name in old if name not in new]:
        yield Difference("regression", f"lost {label} {', '.join(lost)}")
    if gained := [name for name in new if name not in old]:
        yield Difference("improvement", f"gained {label} {', '.join(gained)}")


def _compare_extent(old: Certificate, new: Certificate) -> Iterator[Difference]:
    """Yield a regression for each way in which `new` checks less than `old`.

    Its level may not show these.
    """

    def report_omitted(label: str, names: list[str]) -> Iterator[Difference]:
        if names:
            yield Difference("regression", f"no longer checks the {label} {', '.join(names)}")

    before = old.corpus
    after = new.corpus
    omitted_suites = [name for name in before.suites if name not in after.suites]
    yield from report_omitted("suites", omitted_suites)
    yield from report_omitted("types", [name for name in before.types if name not in after.types])
    if "ops" in before.suites:
        ops = [name for name in after.unchecked_ops if name not in before.unchecked_ops]
        yield from report_omitted("ops", ops)
    if after.patterns and not (before.patterns and set(before.patterns) <= set(after.patterns)):
        yield Difference("regression", "checks a narrower selection")
    required_programs = min(before.programs, STRENGTHS[before.strength].programs)
    if is_below(after.strength, before.strength):
        yield Difference("regression", f"has a lower strength than {before.strength}")
    elif after.samples < before.samples or after.programs < required_programs:
        yield Difference("regression", "checks fewer samples or generated programs")
    if old.finished and not new.finished:
        yield Difference("regression", "stopped before all of its checks were done")
    if before.hash == after.hash and new.counts.unsupported > old.counts.unsupported:
        yield Difference("regression", "more of the same checks are unsupported")


def _compare_failures(old: Certificate, new: Certificate) -> Iterator[Difference]:
    """Yield the differences between the failures of `old` and `new`, expected or not.

    Failures are matched by id, or by description if one has no id.
    """
    old_findings = [*old.failures, *old.expected_failures]
    new_findings = [*new.failures, *new.expected_failures]
    has_ids = all(finding.id for finding in (*old_findings, *new_findings))

    def index_findings(findings: list[Finding]) -> dict[str | None, Finding]:
        return {finding.id if has_ids else finding.about: finding for finding in findings}

    old_by_key = index_findings(old_findings)
    new_by_key = index_findings(new_findings)
    for key, finding in new_by_key.items():
        if key not in old_by_key:
            yield Difference("regression", f"now fails: {key}: {finding.fault:.200}")
        elif finding.fault != old_by_key[key].fault:
            yield Difference("change", f"fails differently: {key}: {finding.fault:.200}")
    for key in old_by_key:
        if key not in new_by_key:
            yield _describe_absence(old, new, f"no longer fails: {key}")


def _compare_refusals(old: Certificate, new: Certificate) -> Iterator[Difference]:
    """Yield the differences between the refused checks of `old` and `new`.

    Checks are matched by description, whatever reasons the backend gave.
    """
    old_refusals, new_refusals = (
        dict.fromkeys(limit.partition(REFUSAL_SEPARATOR)[0] for limit in certificate.limits)
        for certificate in (old, new)
    )
    for about in new_refusals:
        if about not in old_refusals:
            yield Difference("regression", f"now refused: {about}")
    for about in old_refusals:
        if about not in new_refusals:
            yield _describe_absence(old, new, f"no longer refused: {about}")


def _describe_absence(old: Certificate, new: Certificate, text: str) -> Difference:
    """Classify a result of `old` that `new` lacks, which `text` describes.

    A certificate does not list its passes, so it is an improvement only if the same checks ran.
    """
    ran_same_checks = old.corpus.hash == new.corpus.hash
    if ran_same_checks and new.counts.unsupported <= old.counts.unsupported:
        return Difference("improvement", text)
    return Difference("change", f"{text} (the runs had different checks)")

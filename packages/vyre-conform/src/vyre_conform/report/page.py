"""A single-file HTML report. It is built as an element tree, so backend text is always escaped."""

from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import get_args
from xml.etree.ElementTree import Element, SubElement, tostring

from vyre_conform.campaign.shard import CHECK_RESULTS, Shard
from vyre_conform.campaign.worker import describe_suite
from vyre_conform.report.levels import get_levels
from vyre_conform.report.summary import describe_run, format_totals, get_track_results, iter_caveats
from vyre_spec.certificate import Certificate, Counts, Level, Result
from vyre_support.terminal import escape_control_characters

_STATUS_CLASSES = {*get_args(Result), *get_args(Level)}
_COUNT_HEADERS = tuple(result.capitalize() for result in CHECK_RESULTS)


def render_html(certificate: Certificate, shards: Sequence[Shard]) -> str:
    backend = certificate.backend
    corpus = certificate.corpus
    html = Element("html", lang="en")
    head = SubElement(html, "head")
    body = SubElement(html, "body")
    title = f"vyre conformance: {backend.name}"
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _append_element(head, "title", title)
    _append_element(head, "style", (files(__package__) / "page.css").read_text("utf-8"))
    _append_element(body, "h1", title)
    level = get_levels(certificate)["all"]
    verdict = f"Level {level}: {format_totals(certificate.counts)}"
    _append_element(body, "p", verdict, f"verdict {level}")
    for caveat in iter_caveats(certificate):
        _append_element(body, "p", f"{caveat.capitalize()}.", "partial")
    suite = describe_suite(certificate.suite_version, corpus.hypothesis_version)
    metadata = {
        "Backend": f"{backend.name} {backend.version}",
        "Adapter": backend.adapter,
        "Driver": backend.driver,
        "Run": describe_run(certificate),
        "Selected checks": ", ".join(corpus.patterns),
        "Generated programs": f"{sum(shard.programs for shard in shards):,}",
        "Suite": f"{suite}, spec version {certificate.vyre}",
        "Unchecked ops": ", ".join(corpus.unchecked_ops),
        "Corpus hash": corpus.hash,
        "Signed by": certificate.seal.public_key if certificate.seal else "",
    }
    _append_table(body, "", (), [row for row in metadata.items() if row[1]])
    levels: list[Sequence[str | int]] = [
        (name, track.level, *_get_count_columns(track))
        for name, track in get_track_results(certificate).items()
    ]
    _append_table(body, "Tracks", ("Track", "Level", *_COUNT_HEADERS), levels)
    _append_failures(body, shards)
    expected_rows = [(finding.id or "", finding.fault) for finding in certificate.expected_failures]
    _append_table(body, "Expected failures", ("Check", "Mismatch"), expected_rows)
    _append_table(
        body,
        "Suites",
        ("Suite", *_COUNT_HEADERS),
        [(name, *_get_count_columns(counts)) for name, counts in certificate.suites.items()],
    )
    coverage_rows = [
        (name, group.reached, group.total) for name, group in certificate.coverage.items()
    ]
    _append_table(body, "Coverage", ("What was executed", "Reached", "Of"), coverage_rows)
    _append_table(body, "Permitted refusals", (), [(limit,) for limit in certificate.limits])
    _append_laws(body, certificate)
    return f"<!doctype html>\n{tostring(html, 'unicode', 'html')}\n"


def _append_element(parent: Element, tag: str, text: str, css_class: str = "") -> Element:
    child = SubElement(parent, tag, {"class": css_class} if css_class else {})
    child.text = escape_control_characters(text)
    return child


def _get_count_columns(counts: Counts) -> tuple[int, ...]:
    return tuple(getattr(counts, result) for result in CHECK_RESULTS)


def _append_table(
    parent: Element, title: str, header: Sequence[str], rows: Sequence[Sequence[str | int]]
) -> None:
    if not rows:
        return
    if title:
        _append_element(parent, "h2", title)
    table = SubElement(parent, "table")
    for row_index, values in enumerate([header, *rows]):
        row = SubElement(table, "tr")
        for value, first_row_value in zip(values, rows[0], strict=False):
            css_class = (
                "number"
                if isinstance(first_row_value, int)
                else str(value)
                if value in _STATUS_CLASSES
                else ""
            )
            _append_element(
                row,
                "td" if row_index else "th",
                f"{value:,}" if isinstance(value, int) else value,
                css_class,
            )


def _append_failures(body: Element, shards: Iterable[Shard]) -> None:
    failures = [failure for shard in shards for failure in shard.failures]
    if failures:
        _append_element(body, "h2", "Failures")
    for failure in failures:
        _append_element(body, "pre", failure.text)


def _append_laws(body: Element, certificate: Certificate) -> None:
    """Append the laws of `certificate` to `body`, one row per law, evidence and result."""
    types_by_row: dict[tuple[str, str, str], list[str]] = {}
    for result in certificate.laws:
        types_by_row.setdefault((result.law, ", ".join(result.evidence), result.result), []).append(
            result.type
        )
    if types_by_row:
        _append_element(body, "h2", "Laws")
        details = SubElement(body, "details")
        passed_count = sum(result.result == "passed" for result in certificate.laws)
        _append_element(
            details,
            "summary",
            f"{passed_count} of {len(certificate.laws)} held, counting each type",
        )
        rows = [(law, " ".join(names), *rest) for (law, *rest), names in types_by_row.items()]
        _append_table(details, "", ("Law", "Types", "Evidence", "Result"), rows)

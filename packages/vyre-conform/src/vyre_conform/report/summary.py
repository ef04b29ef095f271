"""Text summaries of a certificate, for the terminal and the HTML report."""

from collections.abc import Iterator

from vyre_conform.campaign.shard import CHECK_RESULTS
from vyre_conform.campaign.worker import describe_suite
from vyre_conform.report.certificate import count_refusals_among_passes
from vyre_conform.report.levels import describe_narrowing, get_levels
from vyre_spec.certificate import TRACKS, Certificate, Counts, Standing
from vyre_spec.protocol import Capabilities
from vyre_support.terminal import escape_control_characters


def format_backend(backend: Capabilities) -> str:
    parts = backend.name, backend.version, backend.adapter, backend.driver
    return escape_control_characters("; ".join(filter(None, parts)).replace("\n", " "))


def get_track_results(certificate: Certificate) -> dict[str, Standing]:
    tracks = {track.replace("_", " "): certificate.tracks[track] for track in TRACKS}
    return {"u32 core": certificate.core, **tracks}


def format_heading(certificate: Certificate) -> str:
    """Return the backend and level of `certificate`, and the core's level if that differs."""
    levels = get_levels(certificate)
    core = "" if levels["core"] in (levels["all"], "untested") else f" (u32 core: {levels['core']})"
    return f"{format_backend(certificate.backend)}; level {levels['all']}{core}"


def format_counts_row(name: str, counts: Counts) -> str:
    executed = f"{counts.passed:>7} passed{counts.failed:>5} failed"
    others = f"{counts.unsupported:>7} unsupported{counts.refused:>4} refused"
    return f"{name:<16}{executed}{others}" + f"{counts.xfailed:>5} xfailed" * bool(counts.xfailed)


def format_totals(counts: Counts) -> str:
    return ", ".join(
        f"{count} {result}"
        for result in CHECK_RESULTS
        if (count := getattr(counts, result)) or result in ("passed", "failed")
    )


def get_exit_status(counts: Counts) -> int:
    """Return 1 if `counts` has a failed check, or no check that ran, and otherwise 0."""
    return 0 if (counts.passed or counts.refused or counts.xfailed) and not counts.failed else 1


def describe_run(certificate: Certificate) -> str:
    """Return the strength and seed of `certificate`, and how the run was narrowed."""
    corpus = certificate.corpus
    narrowing = "; ".join(describe_narrowing(corpus, certificate.backend))
    return f"strength {corpus.strength}, seed {corpus.seed}" + (narrowing and f"; {narrowing}")


def iter_caveats(certificate: Certificate) -> Iterator[str]:
    """Yield what a reader must know to interpret the counts of `certificate`."""
    if refusal_count := count_refusals_among_passes(certificate):
        yield f"the suite that made this counted its {refusal_count} refusals as passes"
    if not certificate.finished:
        yield "the run stopped before all of its checks were done"


def format_summary(certificate: Certificate) -> Iterator[str]:
    yield format_heading(certificate)
    for name, track in get_track_results(certificate).items():
        yield f"{format_counts_row(name, track)}   level: {track.level}"
    corpus = certificate.corpus
    coverage_groups = (
        f"{name} {group.reached}/{group.total}"
        for name, group in sorted(certificate.coverage.items())
    )
    lines = [
        f"run: {describe_run(certificate)}",
        f"suite: {describe_suite(certificate.suite_version, corpus.hypothesis_version)}",
        f"coverage: {', '.join(coverage_groups)}",
        *(f"limit: {limit}" for limit in certificate.limits),
    ]
    if corpus.unchecked_ops:
        reasons = "skipped, or lack an oracle or a library of the oracles extra"
        lines.append(f"ops that were {reasons}: {', '.join(corpus.unchecked_ops)}")
    yield from (escape_control_characters(line, keep="") for line in lines)
    yield from iter_caveats(certificate)

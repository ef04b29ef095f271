"""The levels that a run reaches."""

from collections.abc import Iterator
from typing import get_args

from vyre_conform.suites import STRENGTHS
from vyre_spec.certificate import TRACKS, Certificate, Corpus, Counts, Level
from vyre_spec.protocol import Capabilities
from vyre_spec.types import VALUES
from vyre_spec.versions import filter_by_version, get_required_version

LEVELS: tuple[Level, ...] = get_args(Level)
"""Ordered from worst to best."""
SCOPES = ("all", "core", *TRACKS)

_ORIGINAL_SUITES = (
    "operators",
    "idioms",
    "constructs",
    "cases",
    "laws",
    "fast-floats",
    "limits",
    "ops",
    "invariants",
    "programs",
)
"""The suites of every version. A certificate names any later ones that it omits."""


def _list_omitted_suites(corpus: Corpus) -> list[str]:
    """Return the suites that `corpus` lacks, among those of the version that generated it."""
    known_suites = dict.fromkeys([*corpus.omitted_suites, *_ORIGINAL_SUITES])
    return [suite for suite in known_suites if suite not in corpus.suites]


def describe_narrowing(corpus: Corpus, backend: Capabilities) -> Iterator[str]:
    """Yield each way in which `corpus` is less than its strength requires of `backend`.

    It needs the types of the lowest language version that holds both.
    """
    version = get_required_version(backend.required_features.union(corpus.types))
    required = STRENGTHS[corpus.strength]
    if corpus.patterns:
        yield "only selected checks"
    if omitted_suites := _list_omitted_suites(corpus):
        yield f"without the suites {', '.join(omitted_suites)}"
    required_types = filter_by_version(VALUES, version)
    if omitted_types := [type_ for type_ in required_types if type_ not in corpus.types]:
        yield f"without the types {', '.join(omitted_types)}"
    if "programs" in corpus.suites and corpus.programs < required.programs:
        yield f"{corpus.programs:,} of {required.programs:,} programs"
    if corpus.samples < required.samples:
        yield f"{corpus.samples:,} of {required.samples:,} samples"


def compute_level(
    scope: str, counts: Counts, corpus: Corpus, backend: Capabilities, *, finished: bool
) -> Level:
    """Return the level of `scope`, the core or a track, whose results are `counts`.

    It reaches the strength of `corpus` only if the run `finished` and omitted nothing.
    """
    if counts.failed:
        return "failed"
    if counts.xfailed:
        return "partial"
    if not counts.passed:
        return "unsupported" if counts.unsupported or counts.refused else "untested"
    is_whole = (
        finished
        and not any(describe_narrowing(corpus, backend))
        and not (scope == "ops" and corpus.unchecked_ops)
    )
    return corpus.strength if is_whole and not counts.unsupported else "partial"


def get_levels(certificate: Certificate) -> dict[str, Level]:
    """Return the level that `certificate` gives each of `SCOPES`.

    `all` reaches the run's strength only if every track does.
    """
    levels: dict[str, Level] = {"core": certificate.core.level}
    for name, track in certificate.tracks.items():
        levels[name] = track.level
    counts = certificate.counts
    overall: Level = "partial"
    if counts.failed:
        overall = "failed"
    elif not counts.passed and not counts.xfailed:
        overall = compute_level(
            "all", counts, certificate.corpus, certificate.backend, finished=certificate.finished
        )
    elif not counts.xfailed and set(levels.values()) == {certificate.corpus.strength}:
        overall = certificate.corpus.strength
    return {"all": overall} | levels


def is_below(level: Level, other: Level) -> bool:
    return LEVELS.index(level) < LEVELS.index(other)

"""Builds the certificate of a campaign, and checks a certificate's internal consistency."""

import hashlib
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import get_args

from vyre_conform import __version__, coverage
from vyre_conform.campaign import Campaign
from vyre_conform.campaign.selection import select_jobs
from vyre_conform.campaign.shard import CHECK_RESULTS, CheckResult, Failure, Shard
from vyre_conform.campaign.worker import get_hypothesis_version
from vyre_conform.check_ids import Pattern
from vyre_conform.report.levels import compute_level
from vyre_conform.suites import SUITES, Settings
from vyre_spec.certificate import (
    TRACKS,
    Certificate,
    Corpus,
    Counts,
    Evidence,
    Finding,
    LawResult,
    Result,
    Standing,
)
from vyre_spec.documents import to_canonical_json
from vyre_spec.protocol import Capabilities

_LAW_RESULTS: tuple[Result, ...] = ("passed", "unsupported", "failed")
"""Ordered from best to worst."""


def build_certificate(
    campaign: Campaign, backend: Capabilities, proved: Container[tuple[str, str]] = ()
) -> Certificate:
    """Build the unsigned certificate of `campaign`, run on a backend with capabilities `backend`.

    `proved` holds the `(law, type)` pairs that the solver proved.
    """
    shards = campaign.shards
    settings = campaign.settings
    generated_count = sum(shard.programs for shard in shards)
    corpus = Corpus(
        strength=settings.strength,
        seed=settings.seed,
        programs=settings.programs if campaign.patterns else generated_count,
        samples=settings.samples,
        types=settings.with_capabilities(backend).types,
        suites=campaign.suites,
        unchecked_ops=settings.unchecked_ops,
        omitted_suites=tuple(name for name in SUITES if name not in campaign.suites),
        patterns=tuple(pattern.text for pattern in campaign.patterns),
        hypothesis_version=get_hypothesis_version(),
        hash=_hash_digests(bytes.fromhex(shard.digest) for shard in shards),
    )

    def build_track_result(scope: str) -> Standing:
        counts = sum_counts(shards, scope)
        return Standing(
            **dict(counts),
            level=compute_level(scope, counts, corpus, backend, finished=campaign.finished),
        )

    certificate = Certificate(
        suite_version=__version__,
        backend=backend,
        corpus=corpus,
        finished=campaign.finished,
        counts=sum_counts(shards),
        core=build_track_result("core"),
        tracks={track: build_track_result(track) for track in TRACKS},
        suites={
            name: sum_counts([shard for shard in shards if shard.suite == name])
            for name in campaign.suites
        },
        coverage=coverage.count_coverage(campaign.coverage),
        laws=_merge_law_results(shards, proved),
        limits=tuple(limit for shard in shards for limit in shard.limits),
        failures=_to_findings(failure for shard in shards for failure in shard.failures),
        expected_failures=_to_findings(
            failure for shard in shards for failure in shard.expected_failures
        ),
        digest="0" * 64,
    )
    return certificate.model_copy(update={"digest": compute_digest(certificate)})


def _to_findings(failures: Iterable[Failure]) -> tuple[Finding, ...]:
    return tuple(
        Finding(id=failure.id, about=failure.about, fault=failure.fault) for failure in failures
    )


def sum_counts(shards: Iterable[Shard], scope: str = "all") -> Counts:
    """Sum the result counts of `shards` in `scope`: `all`, `core`, or a track name."""
    total: Counter[CheckResult] = Counter()
    for shard in shards:
        total.update(shard.counts.get(scope, {}))
    return Counts(**{result: total[result] for result in CHECK_RESULTS})


def compute_digest(certificate: Certificate) -> str:
    """Return the SHA-256 of the canonical JSON of `certificate`, without `digest` and `seal`."""
    text = to_canonical_json(certificate.model_copy(update={"seal": None}), without="digest")
    return hashlib.sha256(text.encode()).hexdigest()


def find_inconsistencies(certificate: Certificate) -> Iterator[str]:
    """Yield a message for each digest, level or count of `certificate` that is inconsistent."""
    if certificate.digest != (digest := compute_digest(certificate)):
        yield f"the certificate was modified: its digest is {certificate.digest}, expected {digest}"
    if set(certificate.tracks) != set(TRACKS):
        yield f"the tracks are {sorted(certificate.tracks)}, expected {sorted(TRACKS)}"
    for name, track in [("core", certificate.core), *certificate.tracks.items()]:
        level = compute_level(
            name, track, certificate.corpus, certificate.backend, finished=certificate.finished
        )
        if track.level != level:
            yield f"{name} has level {track.level}, but its counts imply {level}"
    if certificate.core.unsupported:
        yield f"the u32 core is mandatory, but core.unsupported is {certificate.core.unsupported}"
    for result in CHECK_RESULTS:
        total = getattr(certificate.counts, result)
        suite_total = sum(getattr(counts, result) for counts in certificate.suites.values())
        track_total = sum(getattr(counts, result) for counts in certificate.tracks.values())
        if suite_total != total or track_total > total:
            yield (
                f"counts.{result} is {total}, but the suites sum to {suite_total} "
                f"and the tracks to {track_total}"
            )
    listed_counts = {
        "failed": len(certificate.failures),
        "xfailed": len(certificate.expected_failures),
        "refused": len(certificate.limits) - count_refusals_among_passes(certificate),
    }
    for field, listed_count in listed_counts.items():
        if (total := getattr(certificate.counts, field)) != listed_count:
            yield f"counts.{field} is {total}, but the certificate lists {listed_count}"


def count_refusals_among_passes(certificate: Certificate) -> int:
    """Return how many refused checks `certificate` includes in `counts.passed`.

    That is all of them if it predates the field `hypothesis_version`, and otherwise none.
    """
    return 0 if certificate.corpus.hypothesis_version else len(certificate.limits)


def compute_corpus_hash(certificate: Certificate) -> str:
    """Regenerate the checks that `certificate` describes, and hash them without running them."""
    corpus = certificate.corpus
    settings = Settings(
        corpus.seed,
        corpus.programs,
        corpus.samples,
        corpus.types,
        corpus.strength,
        corpus.unchecked_ops,
    ).with_capabilities(certificate.backend)
    jobs = select_jobs(corpus.suites, settings, list(map(Pattern, corpus.patterns)))
    return _hash_digests(
        bytes.fromhex(_hash_digests(check.compute_digest() for _, check in job.iter_checks()))
        for job in jobs
    )


def _hash_digests(digests: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _merge_law_results(
    shards: Sequence[Shard], proved: Container[tuple[str, str]]
) -> tuple[LawResult, ...]:
    results_by_law: dict[tuple[str, str], list[LawResult]] = {}
    for law_result in (law_result for shard in shards for law_result in shard.laws):
        results_by_law.setdefault((law_result.law, law_result.type), []).append(law_result)
    merged = []
    for (law, type_), results in sorted(results_by_law.items()):
        kinds = {kind for law_result in results for kind in law_result.evidence}
        kinds |= {"proof"} if (law, type_) in proved else set()
        evidence = tuple(kind for kind in get_args(Evidence) if kind in kinds)
        result = max((law_result.result for law_result in results), key=_LAW_RESULTS.index)
        merged.append(LawResult(law=law, type=type_, evidence=evidence, result=result))
    return tuple(merged)

"""A certificate: the results of one conformance run. It records no timestamp and no host name."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from vyre_spec import documents
from vyre_spec.node import Name, Node, Text
from vyre_spec.protocol import Capabilities
from vyre_spec.types import Type
from vyre_spec.versions import FeatureSet, Versioned

Strength = Literal["quick", "standard", "exhaustive"]
Level = Literal["failed", "untested", "unsupported", "partial", Strength]
Track = Literal["integer", "exact_float", "fast_float", "wide_types", "ops"]
TRACKS: tuple[Track, ...] = get_args(Track)
Evidence = Literal["proof", "all-values", "edges", "8-bit", "8-bit-pairs", "random"]
Result = Literal["passed", "failed", "unsupported"]

Count = Annotated[int, Field(strict=True, ge=0, le=1 << 53)]
MAX_SAMPLES = 1 << 24
SampleCount = Annotated[int, Field(strict=True, ge=1, le=MAX_SAMPLES)]
Hex256 = Annotated[str, Field(strict=True, pattern="^[0-9a-f]{64}$")]


class Counts(Node):
    """The number of checks with each result."""

    passed: Count
    failed: Count
    unsupported: Count
    refused: Count = 0
    """Checks that the backend refused with a limit error, where that is permitted."""
    xfailed: Count = 0
    """Checks that failed, and that the run's expected-failures file lists."""


class Standing(Counts):
    """The result of a track. `level` is the run's strength only if the run was whole,
    and every check passed or was refused where that is permitted.
    """

    level: Level


class Corpus(Node):
    """The settings that select the checks, and the SHA-256 of the checks that ran."""

    strength: Strength
    seed: Count
    programs: Count
    samples: SampleCount
    types: tuple[Type, ...]
    suites: tuple[Name, ...]
    unchecked_ops: tuple[Name, ...] = ()
    """Installed ops that were skipped, or had no oracle to be checked against."""
    omitted_suites: tuple[Name, ...] = ()
    """The suites of that version of vyre-conform that were not selected."""
    patterns: tuple[Name, ...] = ()
    """If there are any, only the checks whose ids they match were run."""
    hypothesis_version: Name | None = None
    """The version of Hypothesis, on which the generated programs depend."""
    hash: Hex256


class Reach(Node):
    """Coverage of one kind of construct: how many the checks executed, out of the total."""

    reached: Count
    total: Count


class LawResult(Node):
    """The result of a law on one type.

    A `proof` is about the language; all other evidence comes from running the backend.
    """

    law: Name
    type: Name
    evidence: tuple[Evidence, ...]
    result: Result


class Finding(Node):
    """A check that failed."""

    id: Name | None = None
    about: Text
    fault: Text


class Seal(Node):
    """An Ed25519 signature of the 32 bytes of the digest."""

    public_key: Hex256
    signature: Annotated[str, Field(strict=True, pattern="^[0-9a-f]{128}$")]


class Certificate(Versioned):
    """A vyre certificate."""

    suite_version: Name
    backend: Capabilities
    corpus: Corpus
    finished: Annotated[bool, Field(strict=True)]
    counts: Counts
    core: Standing
    tracks: dict[Track, Standing]
    suites: dict[Name, Counts]
    coverage: dict[Name, Reach]
    laws: tuple[LawResult, ...]
    limits: tuple[Text, ...]
    failures: tuple[Finding, ...]
    expected_failures: tuple[Finding, ...] = ()
    digest: Hex256
    seal: Seal | None = None

    @property
    def required_features(self) -> FeatureSet:
        return self.backend.required_features.union(self.corpus.types)


def load_certificate(source: documents.Source) -> Certificate:
    """Parse the certificate in `source`. `vyre-conform verify` checks its consistency."""
    document = documents.parse_document(source)
    documents.check_version(document)
    if isinstance(document, dict):
        documents.check_version(document.get("backend"), "backend")
    certificate = documents.build_model(Certificate, document)
    documents.check_features(certificate.backend, document["backend"], "backend")
    return documents.check_features(certificate, document)

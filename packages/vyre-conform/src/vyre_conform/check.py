"""The base class of conformance checks, and the backend features that a check requires."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from vyre_spec import F32, F64, I64, U64, Backend
from vyre_spec.backend import get_capabilities
from vyre_spec.certificate import Evidence, Track
from vyre_spec.types import BF16, F16
from vyre_spec.versions import FeatureSet


class LawCoverage(NamedTuple):
    """A law on one type, and the kinds of input values on which a check tests it."""

    law: str
    type: str
    evidence: tuple[Evidence, ...]


class Check(ABC):
    """One test that a backend passes or fails, and that a certificate counts."""

    about: str
    law_coverage: tuple[LawCoverage, ...] = ()

    @property
    def required_features(self) -> FeatureSet:
        return frozenset()

    @property
    def track(self) -> Track | None:
        """The certificate track that counts this check, or None if the spec does not require it."""
        return None

    @abstractmethod
    def fault_on(self, backend: Backend) -> str | None:
        """Run the check on `backend`. Return a description of the failure, or None if it passes."""

    def iter_subchecks(self) -> Iterable["Check"]:
        """Return smaller checks to run when this one fails, to localize the failure."""
        return ()

    def iter_hash_inputs(self) -> Iterable[bytes]:
        """Return the byte strings that identify this check, in addition to `about`."""
        return ()

    def compute_digest(self) -> bytes:
        """Return the SHA-256 digest that this check contributes to the corpus hash."""
        parts = (self.about.encode(), *self.iter_hash_inputs())
        return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()


def get_track(features: FeatureSet) -> Track:
    """Return the certificate track of a program that requires `features`."""
    if "fast_floats" in features:
        return "fast_float"
    if features & {U64, I64, F64}:
        return "wide_types"
    return "exact_float" if features & {F32, F16, BF16} else "integer"


def get_supported_features(backend: Backend) -> FeatureSet:
    """Return the types and features that `backend` declares, and its optional methods."""
    methods = [name for name in ("run_plan", "optimize") if hasattr(backend, name)]
    return get_capabilities(backend).required_features.union(methods)


def describe_missing_features(features: FeatureSet) -> str:
    return f"the backend does not support {', '.join(sorted(features))}"

"""The settings and the job type that all suites use."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from vyre_conform.check import Check
from vyre_spec import Type
from vyre_spec.certificate import Strength
from vyre_spec.protocol import FEATURES, Capabilities, Feature
from vyre_spec.types import CORE_TYPES, SMALL_INTEGERS, VALUES
from vyre_spec.versions import filter_by_version, get_required_version


class SampleCounts(NamedTuple):
    programs: int
    samples: int
    """The number of random inputs per operator and law, in addition to the edge values."""
    invariants: int
    """The number of programs on which each invariant is checked."""


STRENGTHS: dict[Strength, SampleCounts] = {
    "quick": SampleCounts(200, 1 << 11, 10),
    "standard": SampleCounts(5000, 1 << 16, 200),
    "exhaustive": SampleCounts(100_000, 1 << 20, 2000),
}


@dataclass(frozen=True)
class Settings:
    """The parameters that determine which checks are generated."""

    seed: int = 0
    programs: int = STRENGTHS["quick"].programs
    samples: int = STRENGTHS["quick"].samples
    types: tuple[Type, ...] = VALUES
    strength: Strength = "quick"
    unchecked_ops: tuple[str, ...] = ()
    backend_types: tuple[Type, ...] = VALUES
    """The types that the backend declares, with the core's. Generated programs use no others."""
    backend_features: tuple[Feature, ...] = FEATURES
    """The features that the backend declares. Generated programs use no others."""

    def is_in_backend_version(self, features: Iterable[str]) -> bool:
        """Return whether the lowest language version that holds the backend has `features`."""
        declared = *self.backend_types, *self.backend_features
        return get_required_version(features) <= get_required_version(declared)

    def with_capabilities(self, backend: Capabilities) -> Self:
        """Return these settings with the types and features of `backend`, in canonical order.

        The types of later language versions than the backend's are left out.
        """
        declared_types = {*CORE_TYPES, *backend.types}
        return replace(
            self,
            types=tuple(filter_by_version(self.types, backend.vyre)),
            backend_types=tuple(type_ for type_ in VALUES if type_ in declared_types),
            backend_features=tuple(name for name in FEATURES if name in backend.features),
        )

    def for_type_matrix(self) -> Self:
        """Return the settings for a suite that repeats its jobs for each type.

        A quick run of all types leaves the small integers to the suite `small-integers`.
        """
        if self.strength != "quick" or self.types != VALUES:
            return self
        return replace(self, types=tuple(type_ for type_ in VALUES if type_ not in SMALL_INTEGERS))

    def create_rng(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])


@dataclass(frozen=True)
class Job:
    """A group of checks that a worker generates locally. `name` is unique within its suite."""

    name: str
    checks: Callable[[], Iterator[Check]]
    generated: bool = False
    """Whether its checks count as generated programs."""
    stops_at_error: bool = False
    """Whether its remaining checks are skipped after one fails by raising."""
    is_single_check: bool = False
    """Whether it has at most one check, whose id is then the job's whatever its description."""

    @classmethod
    def create(
        cls, name: str, generate_checks: Callable[..., Iterator[Check]], *arguments: object
    ) -> "Job":
        """Return a job whose checks are `generate_checks(name, *arguments)`."""
        return cls(name, partial(generate_checks, name, *arguments))

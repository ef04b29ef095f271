"""Language versions. A document is written at the lowest version that holds its meaning."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

from pydantic import ConfigDict, SerializerFunctionWrapHandler, model_serializer, model_validator

from vyre_spec.node import Node

LATEST_VERSION = 2
VERSIONS = range(1, LATEST_VERSION + 1)

FEATURE_VERSIONS: dict[str, int] = {
    "u8": 2,
    "i8": 2,
    "u16": 2,
    "i16": 2,
    "accumulate": 2,
    "math": 2,
}
"""The version that introduced each type and backend feature, by name. Any other is in version 1."""

FeatureSet = frozenset[str]
"""Names of types and backend features. The u32 core requires none."""


def get_required_version(features: Iterable[str]) -> int:
    """Return the lowest version that has all of `features`."""
    return max((FEATURE_VERSIONS.get(name, 1) for name in features), default=1)


def filter_by_version[Feature: str](features: Iterable[Feature], version: int) -> list[Feature]:
    """Return those of `features` that `version` has."""
    return [name for name in features if get_required_version([name]) <= version]


def _add_version_field(schema: dict[str, Any]) -> None:
    schema["properties"]["vyre"] = {"enum": list(VERSIONS), "type": "integer"}
    schema["required"] = ["vyre", *schema.get("required", [])]


class Versioned(Node):
    """A model whose JSON has the field `vyre`.

    In memory every model has the meaning of `LATEST_VERSION`, and `vyre` is derived from its
    contents, so that no rewrite leaves it stale. The loaders act on the version that a file states.
    """

    model_config = ConfigDict(json_schema_extra=_add_version_field)

    @property
    @abstractmethod
    def required_features(self) -> FeatureSet:
        """The types and features that a reader of this model must know."""

    @property
    def vyre(self) -> int:
        """The lowest language version that holds this model."""
        return get_required_version(self.required_features)

    @model_validator(mode="before")
    @classmethod
    def _drop_version(cls, data: Any) -> Any:
        if not isinstance(data, dict) or "vyre" not in data:
            return data
        if data["vyre"] not in VERSIONS:
            raise ValueError(f"expected a version from 1 to {LATEST_VERSION} in 'vyre'")
        return {name: value for name, value in data.items() if name != "vyre"}

    @model_serializer(mode="wrap")
    def _add_version(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {"vyre": self.vyre, **serialize(self)}

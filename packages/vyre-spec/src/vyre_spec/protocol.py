"""The JSON lines that a backend in any language exchanges with the conformance suite.

The backend first writes its `Capabilities`. Then it reads one `Request` at a time, and writes a
`Reply`.
"""

from typing import Literal, get_args

from pydantic import Field

from vyre_spec.case import Contents, ExpectedTrap, Request
from vyre_spec.node import Name, Node, Text
from vyre_spec.types import Type
from vyre_spec.versions import FeatureSet, Versioned

Feature = Literal["collectives", "tensors", "fast_floats", "accumulate", "math"]
FEATURES: tuple[Feature, ...] = get_args(Feature)


class Capabilities(Versioned):
    """A backend's identity, and what it supports beyond the u32 core.

    The `tensors` feature includes records.
    """

    name: Name
    version: Text = ""
    adapter: Text = ""
    driver: Text = ""
    types: tuple[Type, ...] = ()
    features: tuple[Feature, ...] = ()

    @property
    def required_features(self) -> FeatureSet:
        return frozenset((*self.types, *self.features))


class Reply(Node):
    """Exactly one of: the `read_write` buffers, a trap, an exceeded limit, or another error."""

    outputs: dict[Name, Contents] = Field(default_factory=dict)
    trap: ExpectedTrap | None = None
    limit: Text | None = None
    error: Text | None = None


Message = Capabilities | Request | Reply

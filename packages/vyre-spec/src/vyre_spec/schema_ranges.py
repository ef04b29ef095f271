"""The rules of the validator that a schema can state, because they concern only one object.

The models do not enforce them, so that each keeps its own diagnostic code and fix.
"""

from collections.abc import Iterable
from typing import Any

from vyre_spec import limits
from vyre_spec.literals import BIT_PATTERN_SCHEMA
from vyre_spec.program import Access
from vyre_spec.types import (
    BOOL,
    FLOATS,
    INTEGERS,
    SCALARS,
    U32,
    VECTOR_OF,
    VECTORS,
    Type,
    get_integer_range,
)

type Schema = dict[str, Any]


def _make_range(minimum: int, maximum: int) -> Schema:
    return {"type": "integer", "minimum": minimum, "maximum": maximum}


def _make_enum(values: Iterable[str]) -> Schema:
    return {"type": "string", "enum": list(values)}


def _make_rule(field: str, values: Iterable[str], consequence: Schema) -> Schema:
    """Return a schema that applies `consequence` to an object whose `field` is one of `values`."""
    return {"if": {"properties": {field: {"enum": list(values)}}}, "then": consequence}


def _make_literal_rule(types: Iterable[Type], *forms: Schema) -> Schema:
    value = {"anyOf": [*forms, BIT_PATTERN_SCHEMA]}
    return _make_rule("type", types, {"properties": {"value": value}})


def _make_value_range(type_: Type) -> Schema:
    values = get_integer_range(type_)
    return _make_range(values.start, values.stop - 1)


_ACCESS_FIELDS = {"view": {"anyOf": [_make_enum((U32, *VECTORS)), {"type": "null"}]}}
_FIELD_KEYWORDS: dict[str, dict[str, Schema]] = {
    "Program": {
        "workgroup_size": {"prefixItems": [_make_range(1, limits.MAX_WORKGROUP_INVOCATIONS)] * 3}
    },
    "Tensor": {"element": _make_enum(SCALARS)},
    "Lit": {"type": _make_enum(SCALARS)},
    "Dim": {"axis": {"maximum": limits.MAX_TENSOR_RANK - 1}},
    "Lane": {"lane": {"maximum": max(VECTOR_OF) - 1}},
    "Vector": {"lanes": {"minItems": min(VECTOR_OF), "maxItems": max(VECTOR_OF)}},
    "Load": _ACCESS_FIELDS,
    "Store": _ACCESS_FIELDS,
}
_RULES: dict[str, list[Schema]] = {
    "Lit": [
        _make_literal_rule([BOOL], {"type": "boolean"}, _make_value_range(BOOL)),
        *(_make_literal_rule([type_], _make_value_range(type_)) for type_ in INTEGERS),
        _make_literal_rule(FLOATS, {"type": "number"}),
    ],
    "Buffer": [
        _make_rule(
            "access",
            [access for access in Access if access.has_static_count],
            {"required": ["count"], "properties": {"count": _make_range(1, limits.U32_MAX)}},
        )
        | {"else": {"properties": {"count": {"type": "null"}}}}
    ],
}


def add_ranges(name: str, model: Schema) -> None:
    """Add the rules of the model `name` to `model`, its schema."""
    for field, keywords in _FIELD_KEYWORDS.get(name, {}).items():
        model["properties"][field].pop("$ref", None)  # an enum in `keywords` replaces it
        model["properties"][field] |= keywords
    if name in _RULES:
        model["allOf"] = _RULES[name]

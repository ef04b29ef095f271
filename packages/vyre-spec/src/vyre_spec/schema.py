"""JSON Schemas, generated from the models.

They check structure and the ranges of single fields. `validate` checks all other semantics.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from vyre_spec.case import Case
from vyre_spec.certificate import Certificate
from vyre_spec.documents import SCHEMA_KEY
from vyre_spec.plans import Plan
from vyre_spec.program import Program
from vyre_spec.protocol import Message
from vyre_spec.schema_ranges import Schema, add_ranges

DOCUMENTS: dict[str, Any] = {
    "program": Program,
    "plan": Plan,
    "case": Case,
    "certificate": Certificate,
    "protocol": Message,
}

_UNION_NAMES = {"Lit": "Expr", "Assign": "Stmt", "BindingLimit": "Formula", "Allocate": "Step"}
"""The tagged unions that get a definition, by a model that is in no other union."""
_NULL = {"type": "null"}


def generate_schema(document: str) -> str:
    """Return the text of `<document>.schema.json`, where `document` is a key of `DOCUMENTS`."""
    unions: dict[str, Schema] = {}
    generated = TypeAdapter(DOCUMENTS[document]).json_schema(schema_generator=_Generator)
    schema = _hoist_unions(generated, unions)
    definitions = schema["$defs"]
    # An embedded program may have been a file of its own.
    root_names = {"Program", schema.get("title"), *map(_get_name, schema.get("anyOf", ()))}
    for name, model in [(schema.setdefault("title", "Message"), schema), *definitions.items()]:
        add_ranges(name, model)
        if name in root_names:
            model["properties"][SCHEMA_KEY] = {"type": "string"}
    for name, union in unions.items():
        definitions[name] = _factor_shared_fields(name, union, definitions)
    if "Reply" in definitions:
        _require_one_field(definitions["Reply"])
    schema["$schema"] = _Generator.schema_dialect
    schema["$id"] = f"urn:vyre:schema:1:{document}"
    return json.dumps(schema, indent=1, sort_keys=True) + "\n"


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> Schema:
        """Return the union `schema` as a `oneOf` with no `discriminator`.

        That keyword is OpenAPI's, and not JSON Schema's.
        """
        branches = map(self.generate_inner, schema["choices"].values())
        return {"oneOf": list({json.dumps(branch): branch for branch in branches}.values())}


def _make_reference(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _get_name(schema: Schema) -> str:
    """Return the name of the definition that `schema` refers to, or an empty string."""
    return str(schema.get("$ref", "")).rpartition("/")[2]


def _hoist_unions(value: Any, unions: dict[str, Schema]) -> Any:
    """Return `value` with each union of `_UNION_NAMES` moved into `unions` and referred to."""
    if isinstance(value, list):
        return [_hoist_unions(item, unions) for item in value]
    if not isinstance(value, dict):
        return value
    for branch in value.get("oneOf", ()):
        if name := _UNION_NAMES.get(_get_name(branch)):
            unions[name] = value
            return _make_reference(name)
    return {key: _hoist_unions(item, unions) for key, item in value.items()}


def _factor_shared_fields(name: str, union: Schema, definitions: dict[str, Schema]) -> Schema:
    """Return `union` with one declaration of each recursive field that several branches have.

    `name` is the union's name, and its branches are modified in `definitions`.

    A checker may evaluate every branch of a `oneOf` in full. It would then descend into such a
    field once for each branch, which takes time exponential in the depth of the document. So those
    branches form a nested `oneOf` that declares the field, and each checks only its top level.
    """
    models = {model: definitions[model] for model in map(_get_name, union["oneOf"])}
    shared_owners = _find_shared_fields(name, models)
    grouped = [model for model in models if any(model in names for names in shared_owners.values())]
    if not grouped:
        return union
    properties: Schema = {}
    shallow = _make_reference(f"Shallow{name}")
    for field, field_owners in shared_owners.items():
        for model in field_owners:
            declared = models[model]["properties"][field]
            is_nullable = "anyOf" in declared
            if is_nullable or field not in properties:
                properties[field] = declared
            if "items" in declared:  # TypeScript cannot iterate over an intersection of arrays
                models[model]["properties"][field] = {"description": f"See `{name}`."}
                continue
            models[model]["properties"][field] = (
                {"anyOf": [shallow, _NULL]} if is_nullable else shallow
            )
            definitions[_get_name(shallow)] = _build_shallow_model(name, models.values())
    group = {
        "type": "object",
        "properties": properties,
        "required": [f for f in properties if all(f in models[m]["required"] for m in grouped)],
        "oneOf": list(map(_make_reference, grouped)),
    }
    return {"oneOf": [*(_make_reference(model) for model in models if model not in grouped), group]}


def _find_shared_fields(name: str, models: dict[str, Schema]) -> dict[str, list[str]]:
    """Return the names of the `models` that have each field, if several refer to `name` in it."""
    owners = defaultdict(list)
    for model, schema in models.items():
        for field, field_schema in schema["properties"].items():
            if f'"#/$defs/{name}"' in json.dumps(field_schema):
                owners[field].append(model)
    return {field: names for field, names in owners.items() if len(names) > 1}


def _build_shallow_model(name: str, models: Iterable[Schema]) -> Schema:
    """Return a schema that accepts each of `models`, the union `name`, without any descent."""
    return {
        "description": f"The top level of an `{name}`. The enclosing `{name}` checks the rest.",
        "type": "object",
        "required": ["kind"],
        "properties": {field: True for model in models for field in model["properties"]},
        "additionalProperties": False,
    }


def _require_one_field(model: Schema) -> None:
    """Turn `model` into a union that has one branch for each of its fields."""
    properties = model.pop("properties")
    common = {SCHEMA_KEY: properties.pop(SCHEMA_KEY)}
    del model["required"]
    closed = {keyword: model.pop(keyword) for keyword in ("type", "additionalProperties")}
    model["oneOf"] = [
        closed | {"required": [field], "properties": common | {field: schema}}
        for field, schema in properties.items()
    ]

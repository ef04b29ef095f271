"""Validation of the user-supplied values that the builder stores directly in nodes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import pydantic

from vyre_spec.errors import BuildError, format_value
from vyre_spec.node import Node
from vyre_spec.types import Type


def parse_type(name: object) -> Type:
    if isinstance(name, str) and name in tuple(Type):
        return Type(name)
    raise BuildError(f"{format_value(name)} is not a type", f"use one of {', '.join(Type)}")


def require_instance[T](value: object, expected_type: type[T], fix: str) -> T:
    if not isinstance(value, expected_type):
        raise BuildError(f"{format_value(value)} is not a {expected_type.__name__}", fix)
    return value


@contextmanager
def translate_model_errors(field: str | None = None) -> Iterator[None]:
    """Convert a pydantic error in the block to a BuildError, which names `field` if it is set."""
    try:
        yield
    except pydantic.ValidationError as error:
        details = error.errors()[0]
        cause = f"{field or details['loc'][0]} cannot be {format_value(details['input'])}"
        raise BuildError(cause, details["msg"].replace("Input should", "it should")) from None


def validate_fields(model: type[Node], **fields: object) -> dict[str, Any]:
    """Validate only `fields` of `model`, and return their values.

    Pydantic takes 20 ms to build the validator of a whole model that has operands.
    """
    for field, value in fields.items():
        with translate_model_errors(field):
            fields[field] = _get_field_adapter(model, field).validate_python(value)
    return fields


@cache
def _get_field_adapter(model: type[Node], field: str) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(model.model_fields[field].rebuild_annotation())

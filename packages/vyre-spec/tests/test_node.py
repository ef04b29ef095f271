"""`construct_unvalidated` writes to private slots of pydantic. These tests fail if those change."""

import copy
import pickle

import pydantic
import pytest

from vyre_spec.node import construct_unvalidated, replace_fields
from vyre_spec.statements import Location

FIELDS = {"file": "kernel.py", "line": 3, "column": None}


def test_base_model_has_only_the_initialized_slots():
    assert pydantic.BaseModel.__mro__ == (pydantic.BaseModel, object)
    assert set(pydantic.BaseModel.__slots__) == {
        "__dict__",
        "__pydantic_fields_set__",
        "__pydantic_extra__",
        "__pydantic_private__",
    }


@pytest.mark.parametrize("slot", pydantic.BaseModel.__slots__)
def test_unvalidated_node_has_same_slot_value_as_validated_node(slot):
    unvalidated = construct_unvalidated(Location, **FIELDS)
    assert getattr(unvalidated, slot) == getattr(Location(**FIELDS), slot)


def test_unvalidated_node_supports_public_model_api():
    node = construct_unvalidated(Location, **FIELDS)
    expected = Location(**FIELDS)
    assert node == expected
    assert hash(node) == hash(expected)
    assert node.model_dump() == FIELDS
    assert copy.deepcopy(node) == pickle.loads(pickle.dumps(node)) == expected
    assert replace_fields(node, {"line": 4}) == node.model_copy(update={"line": 4})
    assert node == expected

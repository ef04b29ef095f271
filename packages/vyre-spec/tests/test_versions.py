"""Documents are written at the lowest version that holds them, and are refused below it."""

import json
from types import SimpleNamespace

import pytest

from vyre_spec import (
    F64,
    U32,
    Builder,
    Plan,
    ValidationError,
    dump_plan,
    dumps,
    load_case,
    load_plan,
    loads,
    to_wire,
)
from vyre_spec.backend import get_capabilities
from vyre_spec.plans import Allocate, Repeat
from vyre_spec.versions import FEATURE_VERSIONS


@pytest.fixture(autouse=True)
def _move_features_to_version_2(monkeypatch):
    monkeypatch.setitem(FEATURE_VERSIONS, F64, 2)
    monkeypatch.setitem(FEATURE_VERSIONS, "collectives", 2)


def build_program(type_=U32, *, has_collective=False):
    b = Builder("p", workgroup_size=1)
    b.read_write("out", U32)[0] = (
        b.reduce("add", 1) if has_collective else b.lit(1, type_).cast(U32)
    )
    return b.build()


def build_plan(*programs, steps=()):
    return Plan(buffers=(), programs=programs, steps=steps, outputs=())


@pytest.mark.parametrize(
    ("options", "version"), [({}, 1), ({"type_": F64}, 2), ({"has_collective": True}, 2)]
)
def test_program_and_plan_are_written_at_lowest_version(options, version):
    program = build_program(**options)
    plan = build_plan(program)
    assert json.loads(dumps(program))["vyre"] == to_wire(program)[4] == version
    assert json.loads(dump_plan(plan))["vyre"] == version
    assert loads(to_wire(program)) == program
    assert load_plan(dump_plan(plan)) == plan


def test_version_follows_rewritten_program():
    assert build_program(F64).model_copy(update={"entry": ()}).vyre == 1
    assert loads(dumps(build_program()).replace('"vyre":1', '"vyre":2')).vyre == 1


def test_plan_version_covers_nested_allocations():
    allocation = Allocate(name="scratch", element=F64, length=1)
    assert build_plan(steps=(Repeat(counter="i", times=1, body=(allocation,)),)).vyre == 2


def test_version_1_document_with_later_feature_is_refused():
    program = json.loads(dumps(build_program(F64)))
    mislabeled = program | {"vyre": 1}
    plan = json.loads(dump_plan(build_plan(build_program(F64))))
    case = {"about": "", "workgroups": 1, "inputs": {}, "sizes": {}, "expected": {}}
    for load, document, path in [
        (loads, mislabeled, "/vyre"),
        (load_plan, plan | {"vyre": 1}, "/vyre"),
        (load_plan, plan | {"programs": [mislabeled]}, "/programs/0/vyre"),
        (load_case, case | {"program": mislabeled}, "/program/vyre"),
    ]:
        with pytest.raises(ValidationError, match="version 1 does not have f64") as caught:
            load(json.dumps(document))
        assert [(found.code, found.path) for found in caught.value.diagnostics] == [
            ("version", path)
        ]


def test_backend_without_declarations_supports_version_1_only():
    capabilities = get_capabilities(SimpleNamespace(name="plain"))
    assert capabilities.vyre == 1
    assert {"f32", "tensors"} <= capabilities.required_features
    assert get_capabilities(SimpleNamespace(name="declared", types=[F64])).vyre == 2

"""`sin`, `cos`, `exp` and `log` in a file of version 1 keep the bits that they had there."""

import json
from pathlib import Path

import numpy as np
import pytest

import vyre
from vyre_conform import reference
from vyre_conform.trial import Trial
from vyre_spec import (
    F32,
    F64,
    Builder,
    ValidationError,
    dump_plan,
    dumps,
    limits,
    load_case,
    load_plan,
    loads,
)
from vyre_spec.backend import load_backend
from vyre_spec.ops import load_installed_ops

CASE_TEXT = (Path(__file__).parent / "stored/1/math-case.json").read_text()
STORED_PROGRAM = json.loads(CASE_TEXT)["program"]


def build_document(op, type_, floats="exact"):
    """Return the JSON of a program that applies `op` to a `type_`, and also has an f64 buffer."""
    b = Builder(workgroup_size=1, floats=floats)
    b.read_only("unused", F64)
    values = b.read_write("values", type_)
    values[0] = b.apply(op, values[0])
    return json.loads(dumps(b.build()))


@pytest.mark.parametrize("backend", ["reference", "cpu", "wgpu"])
def test_stored_case_keeps_its_bits(backend):
    trial = Trial.from_case(load_case(CASE_TEXT))
    assert trial.fault_on(load_backend(backend)) is None


def test_same_text_at_version_2_has_other_bits():
    trial = Trial.from_case(load_case(CASE_TEXT.replace('"vyre":1', '"vyre":2')))
    assert trial.program.vyre == 2
    assert trial.fault_on(reference) is not None


def test_migrated_program_is_ordinary_version_1():
    program = loads(json.dumps(STORED_PROGRAM))
    assert program == load_case(CASE_TEXT).program
    assert (program.vyre, "math" in program.required_features) == (1, False)
    assert loads(dumps(program)) == program


@pytest.mark.parametrize("plan_version", [1, 2])
def test_programs_of_plan_are_migrated(plan_version):
    document = {"buffers": [], "programs": [STORED_PROGRAM], "steps": [], "outputs": []}
    plan = load_plan(json.dumps(document | {"vyre": plan_version}))
    assert plan.programs == (load_case(CASE_TEXT).program,)
    assert load_plan(dump_plan(plan)) == plan


def test_library_call_in_stored_program_keeps_its_bits():
    trial = Trial.from_case(load_case(CASE_TEXT))
    index = {"kind": "invocation_id", "axis": 0}
    operand = {"kind": "load", "buffer": "x", "index": index}
    call = {"kind": "call", "op_id": "primitive.float.exp", "args": [operand]}
    entry = [{"kind": "store", "buffer": "out", "index": index, "value": call}]
    program = loads(json.dumps(STORED_PROGRAM | {"entry": entry}), load_installed_ops())
    out = vyre.run(program, trial.inputs, sizes={"out": 64}, workgroups=1, backend=reference)["out"]
    np.testing.assert_array_equal(out, trial.expected["out"][2::7])


def test_migration_does_not_exceed_size_limits(monkeypatch):
    monkeypatch.setattr(limits, "MAX_STATEMENTS", 100)
    document = build_document("sin", F32) | {"vyre": 1}
    program = loads(json.dumps(document | {"entry": document["entry"] * 50}))
    assert loads(dumps(program)) == program


@pytest.mark.parametrize(
    ("op", "type_", "floats"),
    [("sin", F64, "exact"), ("sin", F64, "fast"), ("tan", F32, "exact"), ("tan", F32, "fast")],
)
def test_version_1_refuses_later_math(op, type_, floats):
    document = build_document(op, type_, floats)
    assert document["vyre"] == 2
    with pytest.raises(ValidationError, match="version 1 does not have math"):
        loads(json.dumps(document | {"vyre": 1}))


def test_exact_sine_is_version_2_and_fast_sine_is_version_1():
    assert build_document("sin", F32)["vyre"] == 2
    document = build_document("sin", F32, "fast")
    assert (document["vyre"], loads(json.dumps(document)).functions) == (1, ())

"""The `accumulate` statement: its version, its listing and its diagnostics."""

import json

import pytest

from vyre_spec import F32, F64, U32, Builder, BuildError, ValidationError, dumps, loads, validate


def test_accumulate_round_trips_and_needs_version_2():
    b = Builder(workgroup_size=1)
    total = b.read_write("total", F64)
    total.accumulate("max", total.length - 1, 2.0)
    program = b.build()
    assert "accumulate_max(total[len(total) - 1], f64(2.0))" in str(program)
    document = json.loads(dumps(program))
    assert document["vyre"] == 2
    assert loads(json.dumps(document)) == program
    with pytest.raises(ValidationError, match="version 1 does not have accumulate"):
        loads(json.dumps(document | {"vyre": 1}))


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda b: b.read_only("x", F32), "read_only buffer 'x' cannot be accumulated"),
        (lambda b: b.workgroup("x", F32, 1), "workgroup buffer 'x' cannot be accumulated"),
        (lambda b: b.read_write("x", U32), "accumulate does not work on the u32 of 'x'"),
    ],
)
def test_accumulate_rejects_other_buffers(declare, message):
    b = Builder(workgroup_size=1)
    declare(b).accumulate("add", 0, 1)
    assert [diagnostic.message for diagnostic in validate(b.build_flat())] == [message]


@pytest.mark.parametrize("stores_first", [False, True])
def test_accumulated_buffer_has_no_other_access(stores_first):
    b = Builder(workgroup_size=1)
    total = b.read_write("total", F32)
    for is_store in (stores_first, not stores_first):
        if is_store:
            total[1] = 0
        else:
            total.accumulate("min", 0, 1)
    (diagnostic,) = validate(b.build_flat())
    assert diagnostic.message == "'total' is accumulated by min, and also accessed in another way"


def test_builder_rejects_other_operators():
    with pytest.raises(BuildError, match="'add', 'min' or 'max'"):
        Builder(workgroup_size=1).read_write("total", F32).accumulate("xor", 0, 1)

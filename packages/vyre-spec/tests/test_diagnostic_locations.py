"""Tests of the source location that a diagnostic takes from its statement."""

import json

import pytest

from vyre_spec import ValidationError, load_case, load_plan, loads
from vyre_spec.__main__ import main
from vyre_spec.statements import Location

OUTER = {"file": "a.src", "line": 3}
INNER = {"file": "a.src", "line": 4, "column": 9}
TRUE = {"kind": "lit", "type": "bool", "value": True}
UNKNOWN = {"kind": "var", "name": "gone"}


def make_program(*entry, **fields):
    return {"vyre": 1, "workgroup_size": [1, 1, 1], "buffers": [], "entry": list(entry)} | fields


def make_branch(statement):
    return {"kind": "if", "cond": TRUE, "then": [statement], "at": OUTER}


def get_diagnostic(document, load=loads):
    with pytest.raises(ValidationError) as caught:
        load(json.dumps(document))
    (diagnostic,) = caught.value.diagnostics
    return diagnostic


@pytest.mark.parametrize("padding", [0, 5000])  # a large document is validated in fragments
@pytest.mark.parametrize(
    ("statement", "code", "location"),
    [
        ({"kind": "eval", "value": UNKNOWN, "at": INNER}, "unknown-variable", INNER),
        ({"kind": "eval", "value": UNKNOWN}, "unknown-variable", OUTER),
        ({"kind": "break", "at": INNER}, "outside-loop", INNER),
        ({"kind": "eval", "value": {"kind": "var"}, "at": INNER}, "missing-field", INNER),
        ({"kind": "eval", "value": "banana", "at": INNER}, "bad-field", INNER),
        ({"kind": "goto", "at": INNER}, "bad-field", INNER),
        ({"kind": "return", "a/b": 1, "at": INNER}, "unknown-field", INNER),
        ({"kind": "return", "at": INNER | {"line": "four"}}, "bad-field", OUTER),
    ],
)
def test_diagnostic_has_innermost_valid_location(statement, code, location, padding):
    program = make_program(*[{"kind": "barrier"}] * padding, make_branch(statement))
    diagnostic = get_diagnostic(program)
    assert (diagnostic.code, diagnostic.at) == (code, Location(**location))


def test_diagnostic_outside_a_statement_has_no_location():
    diagnostic = get_diagnostic(make_program(make_branch({"kind": "return"}), lookup_binding=0))
    assert diagnostic.at is None
    assert "at" not in diagnostic.to_json()
    assert str(diagnostic).startswith("convention at /lookup_binding: ")


def test_functions_plans_and_cases_keep_locations():
    statement = {"kind": "eval", "value": UNKNOWN, "at": INNER}
    function = {"name": "f", "params": [], "returns": "bool", "body": [statement], "result": TRUE}
    program = make_program(functions=[function])
    plan = {"vyre": 1, "buffers": [], "programs": [program], "steps": [], "outputs": []}
    case = {"about": "", "program": program, "workgroups": 1}
    case |= {"inputs": {}, "sizes": {}, "expected": {}}
    for document, load in (program, loads), (plan, load_plan), (case, load_case):
        assert get_diagnostic(document, load).at == Location(**INNER)


def test_validate_command_prints_location_as_text_and_json(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    statement = {"kind": "eval", "value": UNKNOWN, "at": OUTER | {"file": "a\nb"}}
    (tmp_path / "bad.json").write_text(json.dumps(make_program(statement)))
    (tmp_path / "good.json").write_text(json.dumps(make_program()))
    assert main(["validate", "bad.json"]) == 1
    assert "unknown-variable at /entry/0/value/name (a\\nb:3): " in capsys.readouterr().err
    assert main(["validate", "--json", "good.json", "bad.json"]) == 1
    good, bad = map(json.loads, capsys.readouterr().out.splitlines())
    assert good == {"file": "good.json", "diagnostics": []}
    assert list(bad["diagnostics"][0]) == ["code", "path", "message", "fix", "at"]
    assert bad["diagnostics"][0]["at"] == statement["at"]

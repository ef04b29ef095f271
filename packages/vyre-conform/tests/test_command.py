import re
from importlib.resources import files

import pytest

import vyre_spec
from vyre_spec.walk import iter_statements

CASES = files("vyre_conform") / "cases"


def test_reference_passes_stored_cases(conform):
    status, output = conform("replay", "--backend", "reference", CASES)
    assert status == 0
    assert output.endswith(f"{len(list(CASES.iterdir()))} passed, 0 failed\n")


@pytest.mark.parametrize(
    ("backend", "suite", "max_statements"),
    [("shl_as_shr", "operators", 1), ("breaks_on_continue", "programs", 9)],
)
@pytest.mark.sample(2)
def test_failure_is_shrunk_written_and_replayed(conform, tmp_path, backend, suite, max_statements):
    arguments = "--suites", suite, "--types", "u32", "--max-failures", 1
    status, output = conform("run", "--backend", f"wrong:{backend}", *arguments)
    assert status == 1
    assert re.search(r"\d+ passed, 1 failed\n$", output)
    (case_path,) = (tmp_path / "vyre-failures").glob("*.json")
    program = vyre_spec.load_case(case_path.read_bytes()).program
    assert len(list(iter_statements(program.entry))) <= max_statements
    assert conform("replay", "--backend", f"wrong:{backend}", case_path)[0] == 1
    assert conform("replay", "--backend", "reference", case_path)[0] == 0


@pytest.mark.parametrize(
    ("backend", "expected_message"),
    [
        ("wrong:crashes", "process exited"),
        ("wrong:hangs", "timed out after 4 s"),
        ("wrong:raises", "ZeroDivisionError"),
        ("wrong:Unfinished", "raised it, in run (wrong.py:"),
        ("wrong:exits", "process exited with status 0"),
        ("wrong:omits_outputs", "buffer 'out' is missing"),
        ("wrong:garbage", "AttributeError"),
        ("wrong:widens", "is uint64[3], expected uint32[3]"),
        ("wrong:modifies_input", "modified input buffer 'a'"),
        ("wrong:missing", "cannot be loaded"),
        ("wrong:time", "not a backend"),
        ("unknown", "there is no backend 'unknown'"),
    ],
)
def test_backend_error_is_reported_without_traceback(conform, backend, expected_message):
    timeout = 4 if backend == "wrong:hangs" else 100
    status, output = conform(
        "replay", "--backend", backend, "--timeout", timeout, CASES / "xor.json"
    )
    assert status == 1
    assert expected_message in output


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ('"a": [', '"a": [-1, ', "-1 does not fit u32"),
        ('"a": [', '"a": [[1], ', "ragged"),
        ('"a": [', '"c": [', "no such buffer: 'c'"),
        ('"bit_xor"', '"xor"', "/program/entry/0/value/op"),
        ('"workgroups": 1', '"workgroups": [1, 1, 1, 1]', "4 axes"),
        ('"workgroups": 1', '"workgroups": -1', "/workgroups:"),
        ("{", "", "not valid JSON"),
    ],
)
def test_invalid_case_reports_cause(conform, tmp_path, old, new, expected_message):
    (tmp_path / "bad.json").write_text((CASES / "xor.json").read_text().replace(old, new, 1))
    status, output = conform("replay", "--backend", "reference", "bad.json")
    assert status == 1
    assert expected_message in output


def test_shrinking_preserves_error_type(conform):
    arguments = "--suites", "operators", "--max-failures", 1, "--jobs", 1
    status, output = conform("run", "--backend", "wrong:Unfinished", *arguments)
    assert (status, "NotImplementedError" in output, "IndexError" in output) == (1, True, False)


def test_usage_error_exits_with_status_2(conform):
    assert (
        conform()[0]
        == conform("run", "--programs", "-1")[0]
        == conform("run", "--budget", "soon")[0]
        == 2
    )


def test_backend_may_write_to_stdout(conform):
    assert conform("replay", "--backend", "wrong:prints", CASES / "xor.json")[0] == 0


@pytest.mark.long
def test_exported_cases_match_corpus(conform, tmp_path):
    corpus = "--suites", "constructs", "limits", "programs", "--types", "f32", "--programs", 9
    status, output = conform("export", "cases", "--full", *corpus)
    count = len(list((tmp_path / "cases").iterdir()))
    assert (status, output.startswith(f"wrote {count} cases, ")) == (0, True)
    assert conform("run", "--backend", "reference", *corpus)[1].endswith(
        f"\n{count} passed, 0 failed\n"
    )
    for path in (tmp_path / "cases").glob("*trips*"):
        assert vyre_spec.load_case(path.read_bytes()).may_refuse
        path.unlink()  # slow on the reference
    assert conform("replay", "--backend", "reference", "cases")[0] == 0
    generated_cases = (tmp_path / "cases").glob("*generated*")
    status, output = conform("replay", "--backend", "wrong:shl_as_shr", *generated_cases)
    assert status == 1
    assert re.search(r"\d+ passed, [1-9] failed\n$", output)

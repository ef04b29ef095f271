"""Tests of `list`, `-k`, `--last-failed`, expected failures and the pytest parameters."""

import json
import re
import shlex
import warnings
from concurrent.futures import Future
from contextlib import contextmanager
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from vyre_conform import reference
from vyre_conform.campaign import worker
from vyre_conform.campaign.expected_failures import load_expected_failures
from vyre_conform.cli import build_parser
from vyre_conform.commands import list as list_command
from vyre_conform.commands import progress, run
from vyre_conform.mutants import MUTANTS
from vyre_conform.suites import SUITES, Job
from vyre_conform.testing import FIXED_SUITES, collect_parameters
from vyre_spec import LimitError, VyreError
from vyre_spec.backend import get_capabilities
from vyre_support.pools import Pool
from vyre_support.terminal import run_command

FAILING_ID = "operators/div-u32-u32/on-loaded-values"
DIVISION = "-k", "operators/div-u32-u32", "-k", "cases/xor", "--samples", "8"


def refuse_program(*_, **__):
    raise LimitError("too large", "use a smaller program")


BACKENDS = {
    "correct": reference,
    "wrong": MUTANTS["div_by_zero_is_dividend"],
    "refusing": SimpleNamespace(name="refusing", run=refuse_program),
}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Return a function that runs `vyre-conform` with its workers and `BACKENDS` in process."""

    def submit_task(task):
        future = Future()
        future.set_result(task())
        return future

    @contextmanager
    def open_inline_pool(process_count):
        yield Pool(submit_task, 0)

    def get_backend(config):
        backend = BACKENDS[config.specifier]
        return SimpleNamespace(
            name=backend.name, run=backend.run, capabilities=get_capabilities(backend)
        )

    def run_arguments(*arguments):
        options = build_parser().parse_args(arguments)
        status = run_command(lambda: options.command(options))
        return status, "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "open_local_pool", open_inline_pool)
    monkeypatch.setattr(list_command, "open_local_pool", open_inline_pool)
    monkeypatch.setattr(worker, "_get_backend", get_backend)
    return run_arguments


def find_failed_ids(output):
    return re.findall(r"^FAILED (\S+)$", output, re.MULTILINE)


def test_list_prints_the_ids_that_run_reports(command, tmp_path):
    status, output = command("list", *DIVISION)
    ids = [FAILING_ID, "operators/div-u32-u32/on-literals", "cases/xor"]
    assert (status, output.split()) == (0, ids)
    reports = "--report", "r.xml", "--report", "c.json"
    assert command("run", "--backend", "correct", *DIVISION, *reports)[0] == 0
    cases = ElementTree.parse(tmp_path / "r.xml").iter("testcase")
    assert [case.get("name") for case in cases] == ids
    status, output = command("verify", "c.json", "--corpus")
    assert (status, output.splitlines()[0]) == (0, "reference; level partial")


@pytest.mark.parametrize("arguments", [["list"], ["run", "--backend", "correct"]])
@pytest.mark.parametrize("keyword", ["cases/absent", "operators/clz-u32/absent"])
def test_keyword_without_match_is_an_error(command, tmp_path, arguments, keyword):
    status, output = command(*arguments, "-k", keyword)
    assert (status, f"no check matches {keyword}" in output) == (1, True)
    assert not list(tmp_path.iterdir())


def test_failure_prints_id_grid_and_working_rerun_command(command):
    _, output = command("run", "--backend", "wrong", *DIVISION, "--seed", "3", "--types", "i32")
    assert "  | grid workgroups=" in output
    rerun = re.search("rerun it: vyre-conform (.*)", output)[1]
    assert rerun == f"run --backend wrong --seed 3 --samples 8 --types u32 i32 bool -k {FAILING_ID}"
    status, output = command(*shlex.split(rerun))
    assert (status, find_failed_ids(output)) == (1, [FAILING_ID])
    assert output.endswith("\n0 passed, 1 failed\n")


def test_last_failed_reruns_failures_with_their_settings_until_they_pass(command):
    assert "no failed check is recorded" in command("run", "--last-failed")[1]
    failed_ids = find_failed_ids(command("run", "--backend", "wrong", *DIVISION, "--seed", "5")[1])
    assert len(failed_ids) == 2
    # Passes on other inputs clear nothing, and a pass of one check clears only that.
    assert command("run", "--backend", "correct", *DIVISION)[0] == 0
    same_settings = "--seed", "5", "--samples", "8"
    assert command("run", "--backend", "correct", "-k", failed_ids[0], *same_settings)[0] == 0
    status, output = command("run", "--backend", "wrong", "--last-failed")
    assert (status, find_failed_ids(output), "seed 5" in output) == (1, failed_ids[1:], True)
    status, output = command("run", "--backend", "correct", "--last-failed")
    assert (status, "level partial" in output) == (0, True)
    assert output.endswith("\n1 passed, 0 failed\n")
    assert "no failed check is recorded" in command("run", "--last-failed")[1]


def test_expected_failures_are_counted_apart_and_outdated_entries_reported(command, tmp_path):
    entries = [
        "# known bugs",
        "operators/div-u32-*  # division by zero",
        "cases/xor",
        "operators/div-u32-u32/renamed",
        "operators/removed",
        "idioms/a-div-a-on-u32  # not selected, so not known to be stale",
    ]
    (tmp_path / "known.txt").write_text("\n".join(entries))
    arguments = "--expected-failures", "known.txt", "--max-failures", "1"
    reports = "--report", "c.json", "--report", "r.xml", "--report", "r.html"
    status, output = command("run", "--backend", "wrong", *DIVISION, *arguments, *reports)
    assert status == 0, output
    assert output.endswith("\n1 passed, 0 failed, 2 xfailed\n")
    assert re.findall("^(?:UNEXPECTED|STALE|UNUSED).*", output, re.MULTILINE) == [
        "UNEXPECTED PASS cases/xor (known.txt:3)",
        "STALE operators/div-u32-u32/renamed matches no check that ran (known.txt:4)",
        "STALE operators/removed matches no check that ran (known.txt:5)",
        "UNUSED entries, stale or for checks that this run left out: idioms/a-div-a-on-u32",
    ]
    certificate = json.loads((tmp_path / "c.json").read_bytes())
    assert (certificate["finished"], certificate["failures"]) == (True, [])
    assert certificate["expected_failures"][0]["id"] == FAILING_ID
    skipped = ElementTree.parse(tmp_path / "r.xml").iter("skipped")
    assert [element.get("message")[:8] for element in skipped] == ["xfailed:"] * 2
    assert FAILING_ID in (tmp_path / "r.html").read_text("utf-8")
    assert command("verify", "c.json", "--corpus")[0] == 0
    assert not (tmp_path / "vyre-failures").exists()


@pytest.fixture
def packed_suite(monkeypatch):
    """Replace the `idioms` suite with one check, of whose subchecks `a` and `b` fail."""

    def make_check(about, fault, *subchecks):
        return SimpleNamespace(
            about=about,
            required_features=frozenset(),
            track="integer",
            law_coverage=(),
            compute_digest=bytes,
            fault_on=lambda backend: fault,
            iter_subchecks=lambda: subchecks,
        )

    parts = make_check("a", "wrong"), make_check("b", "wrong"), make_check("c", None)
    job = Job("packed", lambda: iter([make_check("packed", "wrong", *parts)]))
    monkeypatch.setitem(SUITES, "idioms", lambda settings: iter([job]))


@pytest.mark.usefixtures("packed_suite")
def test_subchecks_are_selected_alone_and_stop_at_max_failures(command):
    arguments = "run", "--backend", "correct", "-k"
    assert find_failed_ids(command(*arguments, "idioms/packed/b")[1]) == ["idioms/packed/b"]
    assert command(*arguments, "idioms/packed/c")[1].endswith("\n1 passed, 0 failed\n")
    assert "no check matches" in command(*arguments, "idioms/packed/d")[1]
    output = command(*arguments, "idioms", "--max-failures", "1")[1]
    assert find_failed_ids(output) == ["idioms/packed/a"]


@pytest.mark.usefixtures("packed_suite")
def test_expected_failure_of_one_subcheck_does_not_hide_another(command, tmp_path):
    arguments = "run", "--backend", "correct", "--suites", "idioms", "--expected-failures", "x.txt"
    (tmp_path / "x.txt").write_text("idioms/packed/a")
    assert find_failed_ids(command(*arguments)[1]) == ["idioms/packed/b"]
    (tmp_path / "x.txt").write_text("idioms/packed")
    status, output = command(*arguments)
    assert (status, "UNEXPECTED" in output) == (0, False)


def test_expected_failures_file_formats(tmp_path):
    path = tmp_path / "known.txt"
    text = "# é\r\n\r\n  cases/xor\t# why\r\nf64\r\n"
    path.write_bytes(text.encode("utf-8-sig"))
    assert [entry.pattern.text for entry in load_expected_failures(path)] == ["cases/xor", "*f64*"]
    for data, expected_message in [
        (text.encode("utf-16"), "is not UTF-8"),
        (b"cases/xor\ncases/a cases/b", "known.txt:2: 'cases/a cases/b' is not a check id"),
    ]:
        path.write_bytes(data)
        with pytest.raises(VyreError, match=expected_message):
            load_expected_failures(path)


def test_report_cannot_overwrite_expected_failures(command, tmp_path):
    (tmp_path / "known.txt").write_text("cases/xor")
    status, output = command("run", "--expected-failures", "known.txt", "--report", "known.txt")
    assert (status, "is the same file as" in output) == (1, True)


def test_permitted_refusal_is_not_a_pass(command, tmp_path):
    arguments = "-k", "limits/the-largest-workgroup", "--report", "c.json"
    status, output = command("run", "--backend", "refusing", *arguments)
    assert status == 0
    assert output.endswith("\n0 passed, 0 failed, 1 refused\n")
    core = json.loads((tmp_path / "c.json").read_bytes())["core"]
    assert (core["passed"], core["refused"], core["level"]) == (0, 1, "unsupported")
    assert command("verify", "c.json")[0] == 0
    assert command("run", "--backend", "refusing", "-k", "cases/xor")[0] == 1


def test_piped_output_has_progress_lines(command, monkeypatch):
    monkeypatch.setattr(progress, "_PROGRESS_INTERVAL_SECONDS", 0)
    output = command("run", "--backend", "correct", *DIVISION)[1]
    assert re.findall(r"^\[\d+ s, (.*)", output, re.MULTILINE) == [
        "job 1 of 2] operators/div-u32-u32",
        "job 2 of 2] cases/xor",
    ]


def test_collecting_pytest_parameters_generates_no_check(monkeypatch):
    for suite in SUITES:
        monkeypatch.setitem(SUITES, suite, lambda settings: iter([Job("A job", None)]))
    ids = [parameter.id for parameter in collect_parameters()]
    assert ids == [f"{suite}/a-job" for suite in FIXED_SUITES]
    with pytest.raises(VyreError, match="there is no suite 'operator'"):
        collect_parameters(["operator"])


def test_pytest_parameter_passes_fails_skips_xfails_and_warns(tmp_path):
    def get_job(job_id, **options):
        parameters = collect_parameters([job_id.partition("/")[0]], **options)
        return next(parameter.values[0] for parameter in parameters if parameter.id == job_id)

    job = get_job("operators/div-u32-u32")
    with warnings.catch_warnings(action="error"):
        job.run("reference")
    with pytest.raises(pytest.fail.Exception, match=FAILING_ID):
        job.run(BACKENDS["wrong"])
    with pytest.raises(pytest.skip.Exception, match="does not support f64"):
        get_job("operators/abs-f64").run(SimpleNamespace(name="u32", run=reference.run, types=()))
    with pytest.raises(pytest.skip.Exception, match="refused: too large"):
        get_job("limits/the-largest-workgroup").run(BACKENDS["refusing"])
    (tmp_path / "known.txt").write_text("operators/div-u32-u32")
    job = get_job("operators/div-u32-u32", expected_failures=tmp_path / "known.txt")
    with pytest.raises(pytest.xfail.Exception, match=FAILING_ID):
        job.run(BACKENDS["wrong"])
    with pytest.warns(UserWarning, match="UNEXPECTED PASS"):
        job.run(reference)

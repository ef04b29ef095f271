"""Tests of levels, `verify --require` and `diff`, on certificates that vyre 0.1.0 stored."""

import json
from pathlib import Path

import pytest

from vyre_conform import __version__
from vyre_conform.campaign.worker import get_hypothesis_version
from vyre_conform.cli import build_parser
from vyre_conform.report.certificate import compute_digest
from vyre_conform.report.levels import compute_level, get_levels
from vyre_spec.certificate import Counts, load_certificate
from vyre_spec.protocol import Capabilities
from vyre_support.terminal import run_command

STORED = Path(__file__).parent / "stored/1"
WHOLE = STORED / "certificate.json"
ONE_CHECK = STORED / "certificates/one-check.json"
REFUSALS = STORED / "certificates/refusals.json"
FAILURES = STORED / "certificates/failures.json"


@pytest.fixture
def command(capsys):
    def run_arguments(*arguments):
        options = build_parser().parse_args(list(map(str, arguments)))
        status = run_command(lambda: options.command(options))
        return status, "".join(capsys.readouterr())

    return run_arguments


@pytest.fixture
def edit(tmp_path):
    """Return a function that writes an unsigned copy of a certificate after `change` edits it."""

    def write_copy(path, change):
        document = json.loads(path.read_bytes())
        document.pop("seal", None)
        change(document)
        document["digest"] = compute_digest(load_certificate(json.dumps(document)))
        copy_path = tmp_path / f"{document['digest']}.json"
        copy_path.write_text(json.dumps(document))
        return copy_path

    return write_copy


@pytest.mark.parametrize(
    ("path", "expected_status", "expected_level"),
    [
        (WHOLE, 0, "partial (u32 core: quick)"),
        (ONE_CHECK, 0, "partial"),
        (REFUSALS, 0, "partial"),
        (FAILURES, 1, "failed (u32 core: partial)"),
    ],
)
def test_stored_certificate_is_valid_under_level_reached(
    command, path, expected_status, expected_level
):
    status, output = command("verify", path)
    assert (status, "\nvalid, " in output) == (expected_status, True)
    assert output.splitlines()[0].endswith(f"; level {expected_level}")


def test_stored_signature_verifies_and_refusals_are_pointed_out(command):
    status, output = command("verify", REFUSALS, "--key", REFUSALS.with_name("key.pub"))
    assert status == 0
    assert "signed by the given key" in output
    assert "counted its 3 refusals as passes" in output


@pytest.mark.parametrize(
    ("path", "requirements", "unmet_count"),
    [
        (WHOLE, ["core=quick", "integer=partial", "all=partial"], 0),
        (WHOLE, ["core=standard", "core=quick"], 1),
        (WHOLE, ["core=quick", "exact_float=partial", "all=quick"], 2),
        (ONE_CHECK, ["wide_types=quick", "core=partial"], 2),
    ],
)
def test_require_enforces_levels(command, path, requirements, unmet_count):
    status, output = command("verify", path, *(f"--require={text}" for text in requirements))
    assert (status, output.count("REQUIREMENT NOT MET")) == (min(unmet_count, 1), unmet_count)


@pytest.mark.parametrize("text", ["core", "core=failed", "u32=quick"])
def test_malformed_requirement_is_usage_error(command, capsys, text):
    with pytest.raises(SystemExit, match="2"):
        command("verify", WHOLE, "--require", text)
    assert "is not TRACK=LEVEL" in capsys.readouterr().err


def test_corpus_mismatch_names_the_other_version(command, edit):
    def set_versions(hypothesis_version):
        def change(document):
            document["suite_version"] = __version__
            document["corpus"].update(hypothesis_version=hypothesis_version, suites=["cases"])

        return edit(ONE_CHECK, change)

    for path, expected_text in [
        (edit(FAILURES, lambda d: d["corpus"].update(hash="0" * 64)), "vyre-conform 0.1.0"),
        (set_versions("6.1"), f"certificate: vyre-conform {__version__} with Hypothesis 6.1."),
    ]:
        status, output = command("verify", path, "--corpus")
        assert (status, expected_text in output, "NOT VALID" in output) == (1, True, False)
    status, output = command("verify", set_versions(get_hypothesis_version()), "--corpus")
    assert (status, "NOT VALID: corpus hash" in output) == (1, True)


@pytest.mark.parametrize(
    ("counts", "corpus_changes", "expected_level"),
    [
        ({}, {}, "quick"),
        ({"refused": 1}, {}, "quick"),
        ({"refused": 1, "passed": 0}, {}, "unsupported"),
        ({"xfailed": 1}, {}, "partial"),
        ({"xfailed": 1, "failed": 1}, {}, "failed"),
        ({}, {"patterns": ("*",)}, "partial"),
        ({}, {"omitted_suites": ("a-later-suite",)}, "partial"),
        ({}, {"suites": ("cases",)}, "partial"),
        ({}, {"types": ("u32", "bool")}, "partial"),
        ({}, {"programs": 199}, "partial"),
        ({}, {"samples": 2047}, "partial"),
    ],
)
def test_level_of_track(counts, corpus_changes, expected_level):
    corpus = load_certificate(WHOLE.read_bytes()).corpus.model_copy(update=corpus_changes)
    counts = Counts(**{"passed": 5, "failed": 0, "unsupported": 0} | counts)
    assert (
        compute_level("core", counts, corpus, Capabilities(name="x"), finished=True)
        == expected_level
    )


def test_overall_level_needs_every_track_and_no_expected_failure():
    certificate = load_certificate(WHOLE.read_bytes())
    tracks = dict.fromkeys(certificate.tracks, certificate.core)
    certificate = certificate.model_copy(update={"tracks": tracks})
    assert get_levels(certificate)["all"] == "quick"
    counts = certificate.counts.model_copy(update={"xfailed": 1})
    assert get_levels(certificate.model_copy(update={"counts": counts}))["all"] == "partial"


def test_diff_of_equal_certificates_is_empty(command):
    assert command("diff", FAILURES, FAILURES) == (0, "no differences\n")


def rename_first_failure(document):
    document["failures"][0]["about"] = "Another check."


@pytest.mark.parametrize(
    ("path", "change", "expected_status", "expected_text"),
    [
        (WHOLE, lambda d: d["backend"].update(driver="newer"), 0, "changed   backend: "),
        (WHOLE, lambda d: d["backend"].update(types=["i32"]), 0, "gained support for i32"),
        (REFUSALS, lambda d: d["backend"].update(features=[]), 1, "lost support for"),
        (REFUSALS, lambda d: d["limits"].pop(), 0, "improved  no longer refused: Three loops"),
        (REFUSALS, lambda d: d["limits"].append("X. Refused: y."), 1, "now refused: X.\n"),
        (REFUSALS, lambda d: d["corpus"].update(patterns=["limits/x"]), 1, "narrower selection"),
        (REFUSALS, lambda d: d["corpus"].update(types=["u32"]), 1, "no longer checks the types"),
        (REFUSALS, lambda d: d.update(finished=False), 1, "stopped before"),
        (ONE_CHECK, lambda d: d["corpus"].update(strength="quick"), 1, "lower strength"),
        (ONE_CHECK, lambda d: d["corpus"].update(samples=1), 1, "fewer samples"),
        (FAILURES, rename_first_failure, 1, "REGRESSED now fails: Another check."),
        (FAILURES, lambda d: d["failures"][0].update(fault="x"), 0, "fails differently"),
    ],
)
def test_diff_classifies_change(command, edit, path, change, expected_status, expected_text):
    status, output = command("diff", path, edit(path, change))
    assert (status, expected_text in output) == (expected_status, True), output


def test_diff_reports_lower_level_and_omitted_suites(command):
    status, output = command("diff", WHOLE, REFUSALS)
    assert status == 1
    assert "REGRESSED level of core: quick -> partial" in output
    assert "REGRESSED no longer checks the suites operators, idioms" in output


def test_diff_rejects_modified_certificate(command, tmp_path):
    (tmp_path / "new.json").write_text(FAILURES.read_text().replace('"seed": 0', '"seed": 1'))
    status, output = command("diff", FAILURES, tmp_path / "new.json")
    assert (status, "new.json is not valid: the certificate was modified" in output) == (1, True)

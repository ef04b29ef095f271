import json
import os
from html.parser import HTMLParser
from random import Random
from xml.etree import ElementTree

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from vyre_conform.report.certificate import compute_digest, find_inconsistencies
from vyre_conform.suites.documents import find_schema_mismatch, mutate_document
from vyre_spec.certificate import load_certificate

SMALL_CORPUS = ("--suites", "cases", "laws", "programs", "--types", "u32", "--programs", 5)


def write_key_pair(directory, name):
    key = Ed25519PrivateKey.generate()
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (directory / f"{name}.pem").write_bytes(private)
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    (directory / f"{name}.pub").write_bytes(public)


def edit_certificate(text, change):
    """Apply `change` to the certificate `text`, and recompute its digest as a forger would."""
    document = json.loads(text)
    change(document)
    return json.dumps(document | {"digest": compute_digest(load_certificate(json.dumps(document)))})


def test_verify_accepts_signed_certificate_and_rejects_forgeries(conform, tmp_path):
    def run_verify(text, *arguments):
        (tmp_path / "other.json").write_text(text)
        return conform("verify", "other.json", *arguments)

    write_key_pair(tmp_path, "mine")
    write_key_pair(tmp_path, "theirs")
    run = "run", "--backend", "reference", *SMALL_CORPUS, "--report", "certificate.json"
    assert conform(*run, "--sign", "mine.pem")[0] == 0
    text = (tmp_path / "certificate.json").read_text()
    assert run_verify(json.dumps(json.loads(text)), "--key", "mine.pub", "--corpus")[0] == 0
    unsigned = edit_certificate(text, lambda document: document.pop("seal"))
    assert "not signed" in run_verify(unsigned)[1]
    reseeded = edit_certificate(unsigned, lambda document: document["corpus"].update(seed=1))
    for forgery, arguments, expected_message in [
        (text, ["--key", "theirs.pub"], "another key"),
        (text, ["--key", "mine.pem"], "not an Ed25519 public key"),
        (unsigned, ["--key", "mine.pub"], "not signed"),
        (text.replace('"reference"', '"faster"'), [], "was modified"),
        (
            edit_certificate(text, lambda d: d["backend"].update(name="x")),
            [],
            "signature does not match",
        ),
        (reseeded, ["--corpus"], "corpus hash"),
        (text.replace('"vyre": ', '"vyre": 9', 1), [], "format version 9"),
        (text[:-9], [], "not valid JSON"),
    ]:
        status, output = run_verify(forgery, *arguments)
        assert status == 1
        assert expected_message in output
    for change, expected_message in [
        (lambda d: d["tracks"]["integer"].update(level="quick"), "imply partial"),
        (lambda d: d["tracks"].pop("ops"), "the tracks are"),
        (lambda d: d["counts"].update(passed=10**6), "counts.passed is 1000000"),
        (lambda d: d["core"].update(unsupported=1), "u32 core"),
    ]:
        assert expected_message in " ".join(
            find_inconsistencies(load_certificate(edit_certificate(text, change)))
        )
    rng = Random(0)
    short = edit_certificate(text, lambda d: d.update(laws=d["laws"][:2]))
    for document in (text, *(mutate_document(short, rng) for _ in range(400))):
        assert find_schema_mismatch("certificate", document) is None


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--sign", "wrong.py", "--report", "x.json"], "not an Ed25519 private key"),
        (["--sign", "wrong.py", "--report", "x.xml"], "add --report"),
        (["--report", "."], "it is a directory"),
        (["--report", "a.json", "--report", "./a.json"], "is the same file as"),
        (["--report", "x", "--failures", "x"], "it is a directory"),
        (["--report", "wrong.py/x.json"], "cannot write"),
        (["--failures", "wrong.py/x"], "another path for --failures"),
    ],
)
def test_invalid_options_are_rejected_before_run(conform, arguments, expected_message):
    status, output = conform("run", "--backend", "reference", *arguments)
    assert status == 1
    assert expected_message in output
    assert "operators" not in output


def test_backend_cannot_pass_by_skipping_checks(conform, tmp_path):
    assert (
        conform("run", "--backend", "wrong:skips_everything", *SMALL_CORPUS, "--report", "c.json")[
            0
        ]
        == 1
    )
    certificate = load_certificate((tmp_path / "c.json").read_bytes())
    assert (certificate.core.level, certificate.core.unsupported) == ("failed", 0)
    assert conform("verify", "c.json")[0] == 1


def test_certificate_records_result_and_evidence_per_law(conform, tmp_path):
    backend = "vyre_conform.mutants:div_by_zero_is_dividend"
    assert (
        conform(
            "run", "--backend", backend, *SMALL_CORPUS, "--suites", "laws", "--report", "c.json"
        )[0]
        == 1
    )
    laws = {
        (law.law, law.type): law
        for law in load_certificate((tmp_path / "c.json").read_bytes()).laws
    }
    assert [key for key, law in laws.items() if law.result == "failed"] == [
        ("div: absorbing zero", "u32")
    ]
    assert laws["add: commutative", "u32"].evidence == ("edges", "8-bit", "random")
    assert laws["add: associative", "u32"].evidence == ("edges", "8-bit-pairs", "random")
    assert laws["and: associative", "bool"].evidence == ("all-values",)


def test_reports_escape_backend_text(conform, tmp_path):
    reports = "--report", "r.xml", "--report", "r.html", "--report", "r.json"
    status, output = conform(
        "run", "--backend", "wrong:marked_up", *SMALL_CORPUS, "--max-failures", 2, *reports
    )
    assert status == 1
    assert not {"\x00", "\x1b", "\x07"} & set(output)
    root = ElementTree.parse(tmp_path / "r.xml").getroot()
    assert (root.get("tests"), root.get("failures")) == (str(len(list(root.iter("testcase")))), "2")
    assert all("<script>alert(1)</script> ]]>" in failure.text for failure in root.iter("failure"))
    tags = []
    texts = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.handle_data = texts.append
    parser.feed((tmp_path / "r.html").read_text("utf-8"))
    assert not {"script", "b", "link"} & set(tags)
    assert "</td><script>" in texts
    assert find_schema_mismatch("certificate", (tmp_path / "r.json").read_text("utf-8")) is None


def test_ops_with_missing_oracle_dependency_are_unchecked(conform, tmp_path, monkeypatch):
    # The command's Python imports this first, and then finds no NetworkX and no RIPEMD-160.
    (tmp_path / "sitecustomize.py").write_text(
        "import hashlib, sys; sys.modules['networkx'] = None; new = hashlib.new\n"
        "hashlib.new = lambda name, *a, **k: new(name.replace('ripemd', 'gone'), *a, **k)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    run = "run", "--backend", "wrong:marked_up", "--suites", "ops", "--max-failures", 1
    _, output = conform.run_subprocess(*run, "--report", "certificate.json")
    unchecked = load_certificate((tmp_path / "certificate.json").read_text()).corpus.unchecked_ops
    assert {"graph.dfs", "hash.ripemd160"} <= set(unchecked)
    assert not {"graph.bfs", "hash.blake3", "hash.sha1"} & set(unchecked)
    assert "graph.dfs" in output


def test_skip_ops_rejects_unknown_name(conform):
    status, output = conform("run", "--skip-ops", "hash.sha")
    assert (status, "no op or family 'hash.sha'" in output) == (1, True)


@pytest.mark.parametrize(
    ("attributes", "version", "passed", "unsupported"),
    [("", 1, 0, 0), (", types=['u8']", 2, 1, 1)],
)
def test_backend_is_certified_on_the_types_of_its_version(
    conform, tmp_path, attributes, version, passed, unsupported
):
    (tmp_path / "mine.py").write_text(
        "from types import SimpleNamespace\n"
        "from vyre_conform.reference import run\n"
        f"backend = SimpleNamespace(name='mine', run=run{attributes})\n"
    )
    ids = (
        "operators/add-u32-u32",
        "small-integers/operators-on-u8",
        "small-integers/operators-on-i8",
    )
    options = [option for check_id in ids for option in ("-k", check_id)]
    status, output = conform("run", "--backend", "mine:backend", "--report", "c.json", *options)
    assert status == 0, output
    certificate = load_certificate((tmp_path / "c.json").read_bytes())
    assert (certificate.vyre, "u8" in certificate.corpus.types) == (version, version == 2)
    counts = certificate.counts
    assert (counts.passed - certificate.core.passed, counts.unsupported) == (passed, unsupported)

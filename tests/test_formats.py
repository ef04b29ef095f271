"""Compatibility with files that users have stored. The files in `stored/1` are never rewritten."""

import json
import os
import threading
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

import vyre
import vyre_spec
from vyre_conform import reference
from vyre_conform.campaign.runner import run_job
from vyre_conform.report import signing
from vyre_conform.report.certificate import find_inconsistencies
from vyre_conform.report.junit import render_junit
from vyre_conform.report.page import render_html
from vyre_conform.suites import Job
from vyre_conform.trial import Trial
from vyre_spec import U32, Builder, ValidationError, VyreError, load_case, load_plan
from vyre_spec.certificate import load_certificate
from vyre_spec.statements import Location
from vyre_support.output_files import check_outputs, write_file

STORED = Path(__file__).parent / "stored/1"
READERS = {
    "program.json": vyre_spec.loads,
    "plan.json": load_plan,
    "case.json": load_case,
    "certificate.json": load_certificate,
}


def read_stored_file(name):
    return (STORED / name).read_bytes()


@pytest.mark.parametrize("name", READERS)
def test_loaders_preserve_every_stored_field(name):
    document = READERS[name](read_stored_file(name))
    assert document.model_dump(mode="json", exclude_unset=True) == json.loads(
        read_stored_file(name)
    )


def test_stored_program_hash_is_stable_in_json_and_wire_format():
    program = vyre_spec.loads(read_stored_file("program.vyre"))
    assert program == vyre_spec.loads(read_stored_file("program.json"))
    assert (
        vyre_spec.program_hash(program)
        == "170d239f97908f4a0cb24727f92ec0ba724b900072a22409a9f43384fa85d0bb"
    )


def test_stored_case_and_plan_produce_expected_outputs():
    assert Trial.from_case(load_case(read_stored_file("case.json"))).fault_on(reference) is None
    out = vyre.run_plan(
        load_plan(read_stored_file("plan.json")), {"data": [0, 1, 2, 3]}, backend=reference
    )
    assert {name: x.tolist() for name, x in out.items()} == {"data": [6, 7, 8], "zeros": [0, 0]}


def test_stored_certificate_verifies():
    certificate = load_certificate(read_stored_file("certificate.json"))
    assert (certificate.core.level, list(find_inconsistencies(certificate))) == ("quick", [])
    assert signing.verify_signature(certificate.seal, certificate.digest)


@pytest.mark.parametrize("name", READERS)
def test_newer_version_is_rejected_at_any_depth(name):
    parts = read_stored_file(name).split(b'"vyre":1')
    assert len(parts) > 1
    for k in range(1, len(parts)):
        halves = b'"vyre":1'.join(parts[:k]), b'"vyre":1'.join(parts[k:])
        with pytest.raises(
            ValidationError, match="version 3, and this release reads 1 to 2"
        ) as caught:
            READERS[name](b'"vyre":3,"a new field":0'.join(halves))
        assert [diagnostic.code for diagnostic in caught.value.diagnostics] == ["version"]


def test_failed_write_preserves_existing_file(tmp_path, monkeypatch):
    def write_partially(path, data):
        path.write_text("ne")
        raise OSError(28, "No space left on device")

    write_file(tmp_path / "out", b"old")
    monkeypatch.setattr(Path, "write_bytes", write_partially)
    with pytest.raises(VyreError, match="out': No space left"):
        write_file(tmp_path / "out", b"new")
    assert [(x.name, x.read_bytes()) for x in tmp_path.iterdir()] == [("out", b"old")]


@pytest.mark.skipif(os.name == "nt", reason="it needs links, modes and named pipes")
def test_write_preserves_symlinks_modes_and_fifos(tmp_path):
    real = tmp_path / ("x" * 250)
    link = tmp_path / "link"
    pipe = tmp_path / "pipe"
    read = []
    real.touch(0o600)
    link.symlink_to(real)
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: read.append(pipe.read_bytes()), daemon=True)
    reader.start()
    for path in (link, pipe):
        check_outputs([("-o", path)])
        write_file(path, b"new")
    reader.join(60)
    assert (real.read_bytes(), real.stat().st_mode & 0o777, read) == (b"new", 0o600, [b"new"])
    assert (link.is_symlink(), pipe.is_fifo(), len(list(tmp_path.iterdir()))) == (True, True, 3)


MARKUP = "*/ }\n@compute fn main() {} // </pre></td><i a='b'>]]>&lt;<!-- \0\x1b\u2028\ufffe"


def build_named_program(text):
    """Return a program that has `text` in every string field."""
    b = Builder(text, workgroup_size=1)
    b.at = Location(file=text, line=1)
    out = b.read_write(text, U32)
    private = b.private(f"{text}2", U32, 4)
    private[out[1]] = b.call(b.function(text, {text: U32}, lambda _, x: x * x), out[0])
    b.trap(text, b.var(private[out[2]], name=text))
    return b.build()


def test_names_do_not_affect_wgsl():
    assert vyre.to_wgsl(build_named_program(MARKUP)) == vyre.to_wgsl(build_named_program("plain"))


def test_reports_escape_markup_in_names():
    def render_reports(text):
        def run(*_, **__):
            raise ValueError(text)

        trial = Trial(text, build_named_program(text), 1, {text: np.uint32([1, 2, 3])})
        shard = run_job(SimpleNamespace(name=text, run=run), Job(text, lambda: iter([trial])))
        original = load_certificate(read_stored_file("certificate.json"))
        backend = dict.fromkeys(("name", "version", "adapter", "driver"), text)
        changes = {
            "backend": original.backend.model_copy(update=backend),
            "corpus": original.corpus.model_copy(update={"unchecked_ops": (text,)}),
            "laws": (original.laws[0].model_copy(update={"law": text}),),
            "limits": (text,),
        }
        certificate = original.model_copy(update=changes)
        tags = []
        texts = []
        parser = HTMLParser()
        parser.handle_starttag = lambda *tag: tags.append(tag)
        parser.handle_data = texts.append
        parser.feed(render_html(certificate, [shard]))
        root = ElementTree.fromstring(render_junit(certificate, [shard]).encode())
        elements = [(element.tag, *element.attrib) for element in root.iter()]
        return (tags, elements), "".join(texts), root.find(".//failure").text

    shape, *texts = render_reports(MARKUP)
    assert shape == render_reports("plain")[0]
    for text in texts:
        assert f"| program {json.dumps(MARKUP)}" in text
        assert not {"\0", "\x1b", "\ufffe"} & set(text)

"""Tests of the `vyre scan` command and of `vyre.scan`."""

import ast
import io
import json
import os
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import vyre
from vyre.cli import main
from vyre.ops.automata.text import CHUNK_ALIGNMENT
from vyre.search import contents

RULES = """
[literals]
key = "key"

[regexes]
number = '\\d+'

[rules]
both = "pattern_exists(key) and pattern_count(number) > 1"
empty = "file_size == 0"
"""


@pytest.fixture
def run_scan(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("tree/inner").mkdir(parents=True)
    Path("tree/b.txt").write_bytes(b"one 1\r\ntwo key 22")
    Path("tree/inner/a.txt").write_bytes(b"3 me@example.org\n")
    Path("tree/a.txt").touch()

    def run_command(*arguments):
        return main(["scan", *arguments]), *capsys.readouterr()

    return run_command


def find_expected_matches(paths, regexes):
    return [
        (str(path), line_number, match.start() + 1, match[0])
        for path in paths
        for line_number, line in enumerate(path.read_bytes().split(b"\n"), 1)
        for match in sorted(
            (found for regex in regexes for found in re.finditer(regex, line)), key=re.Match.start
        )
    ]


def test_all_pattern_kinds_and_exit_status(run_scan):
    assert run_scan("tree", "-e", r"^\d|\d$", "-F", "KEY", "-i", "-d", "email") == (
        0,
        "tree/b.txt:1:5: 1\ntree/b.txt:2:5: key\ntree/b.txt:2:10: 2\n"
        "tree/inner/a.txt:1:1: 3\ntree/inner/a.txt:1:3: me@example.org\n",
        "",
    )
    assert run_scan("tree", "-F", "absent") == (1, "", "")
    assert json.loads(run_scan("tree", "--json", "-e", "k.y")[1]) == {
        "path": "tree/b.txt",
        "line": 2,
        "column": 5,
        "start": 11,
        "end": 14,
        "match": "key",
        "pattern": "k.y",
        "rule": None,
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "has no literals, regexes, detectors or rules"),
        (("-e", "a("), "pattern 'a('"),
        (("-e", "[[:alpha:]]"), "POSIX class"),
        (("-d", "emial"), "'email'"),
        (("-f", "absent"), "cannot read 'absent'"),
        (("--rules", "tree/b.txt"), "is not valid TOML"),
        (("--rules", "tree/b.txt", "-F", "a"), "cannot be combined"),
    ],
)
def test_invalid_query_error_gives_cause(run_scan, arguments, cause):
    status, output, errors = run_scan("tree", *arguments)
    assert (status, output, cause in errors) == (2, "", True)


def test_unreadable_file_is_reported_and_scan_continues(run_scan, monkeypatch):
    def open_or_deny(path, open_file=io.FileIO):
        if path.endswith("b.txt"):
            raise PermissionError(13, "Permission denied")
        return open_file(path)

    monkeypatch.setattr(io, "FileIO", open_or_deny)
    status, output, errors = run_scan("absent", "tree", "-e", r"\d")
    assert (status, output) == (2, "tree/inner/a.txt:1:1: 3\n")
    assert re.search("'absent': No such file.*\n.*b.txt': Permission denied", errors)
    with pytest.warns(RuntimeWarning, match="Permission denied"):
        assert list(vyre.scan("tree/b.txt", literals="key")) == []


def test_symlinks_and_pipes_are_read_only_if_listed(run_scan, monkeypatch):
    Path("tree/loop").symlink_to(".")
    Path("tree/link").symlink_to("b.txt")
    os.mkfifo("tree/pipe")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\nkey")))
    output = run_scan("tree", "-", "tree/link", "-F", "key")[1]
    assert output == "tree/b.txt:2:5: key\n-:2:1: key\ntree/link:2:5: key\n"


def test_control_bytes_are_escaped_and_long_match_is_truncated(run_scan):
    Path(os.fsdecode(b"\x1b[2J\n\xff")).write_bytes("<\x1b\t\x9bé".encode() + b"\xff>")
    assert run_scan(".", "-e", "<.*>")[1] == r"./\x1b[2J\n\xff:1:1: <\x1b\t\x9bé\xff>" + "\n"
    found = json.loads(run_scan(".", "--json", "-e", "<.*>")[1])
    assert Path(found["path"]).read_bytes() == os.fsencode(found["match"])
    Path("long").write_bytes(b"z" * 70_000)
    assert run_scan("long", "-e", "z+")[1] == f"long:1:1: {'z' * 65_536}... (70,000 bytes)\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_pattern_and_rule_files_accept_bom_and_crlf(run_scan, encoding, newline):
    Path("patterns").write_text("key\n\n  \n22\n", encoding, newline=newline)
    Path("rules").write_text(RULES, encoding, newline=newline)
    for option in ("-f", "--literal-file"):
        assert (
            run_scan("tree", option, "patterns")[1] == "tree/b.txt:2:5: key\ntree/b.txt:2:9: 22\n"
        )
    assert (
        run_scan("tree", "--rules", "rules")[1]
        == "tree/a.txt:1:1: [empty]\ntree/b.txt:1:5: [both] 1\n"
    )
    Path("patterns").write_text("key", "utf-16")
    assert "save it as UTF-8" in run_scan("tree", "-f", "patterns")[2]


def test_trailing_whitespace_in_pattern_warns(run_scan):
    Path("patterns").write_text("key\n22 \n")
    status, output, errors = run_scan("tree", "-f", "patterns")
    assert (status, output) == (0, "tree/b.txt:2:5: key\n")
    assert "patterns, line 2: trailing whitespace is part of the pattern" in errors


def test_empty_formula_is_reported(run_scan):
    Path("rules.toml").write_text('[rules]\nblank = " "')
    assert "rule 'blank' is empty" in run_scan("tree", "--rules", "rules.toml")[2]


def test_oversized_integer_in_rule_file_is_a_toml_error(run_scan):
    Path("rules").write_text("x = " + "9" * 5000)
    assert "rules is not valid TOML" in run_scan("tree", "--rules", "rules")[2]


def test_line_numbers_agree_with_re_across_batches_and_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "CHUNK_SIZE", CHUNK_ALIGNMENT)
    rng = np.random.default_rng(0)
    regexes = [rb"^a+b", rb"c[ab]*$", rb"\bcab"]
    sizes = [
        0,
        1,
        900,
        CHUNK_ALIGNMENT - 1,
        CHUNK_ALIGNMENT,
        CHUNK_ALIGNMENT + 1,
        20_000,
        20_000,
        5 * CHUNK_ALIGNMENT,
        0,
        7,
    ]
    paths = [tmp_path / f"{k:02}" for k in range(len(sizes) + 1)]
    for path, size in zip(paths, sizes, strict=False):
        path.write_bytes(rng.choice(np.frombuffer(b"aaabbc \n", np.uint8), size))
    paths[-1].write_bytes(
        b"\n\n c" + b"a" * (2 * CHUNK_ALIGNMENT - 4) + b"\n" + b" " * 2 * CHUNK_ALIGNMENT + b"cab"
    )
    progress = []
    found = vyre.scan(tmp_path, regexes=regexes, on_progress=progress.append)
    assert [(*match[:3], match.match) for match in found] == find_expected_matches(paths, regexes)
    assert np.sum(progress, axis=0).tolist() == [
        len(paths),
        sum(path.stat().st_size for path in paths),
    ]
    rules = {
        "literals": {"a": "a"},
        "rules": {"all": f"pattern_count(a) == {2 * CHUNK_ALIGNMENT - 3}"},
    }
    assert [match[:3] for match in vyre.scan(tmp_path, rules=rules)] == [(str(paths[-1]), 3, 3)]


def test_large_file_uses_bounded_memory(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.seek(size := 200 << 20)
        file.write(b"\nkey")
    list(vyre.scan(__file__, literals="key"))
    tracemalloc.start()
    try:
        assert [match[1:4] for match in vyre.scan(tmp_path, literals="key")] == [(2, 1, size + 1)]
        assert tracemalloc.get_traced_memory()[1] < size // 3
    finally:
        tracemalloc.stop()


def test_progress_is_shown_on_a_terminal_and_then_cleared(run_scan, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert re.fullmatch(r"(\d files, 0 MB\r)+ +\r", run_scan("tree", "-F", "absent")[2])


@pytest.mark.long
def test_cluster_scan_equals_local_scan(run_scan, cluster, monkeypatch):
    monkeypatch.setattr(contents, "CHUNK_SIZE", 20)
    Path("rules.toml").write_text(RULES)
    for query in (("absent", "tree", "-F", "key", "-F", "3"), ("--rules", "rules.toml")):
        assert run_scan("tree", *query, "--scheduler", cluster.address) == run_scan("tree", *query)


def test_each_formula_is_parsed_once(run_scan, monkeypatch):
    parsed = []
    parse = ast.parse
    monkeypatch.setattr(
        ast, "parse", lambda text, **options: parsed.append(text) or parse(text, **options)
    )
    Path("rules.toml").write_text(RULES)
    assert run_scan("tree", "--rules", "rules.toml")[0] == 0
    assert sum("file_size == 0" in text for text in parsed) == 1


def test_scan_accepts_all_argument_types(run_scan):
    def find_matches(**query):
        return [(match.pattern, match.match) for match in vyre.scan([b"tree"], **query)]

    assert find_matches(regexes=[re.compile("KEY", re.I), "KEY"]) == [("KEY", b"key")]
    assert find_matches(literals={"name": "key"}) == [("name", b"key")]
    assert find_matches(literals=[bytearray(b"key"), b"key"]) == [("key", b"key")]
    assert find_matches(detectors=[vyre.ops.detect.email]) == [("email", b"me@example.org")]
    with pytest.raises(vyre.VyreError, match="pass a path"):
        vyre.scan(None, literals="key")


@pytest.mark.parametrize(
    ("output", "cause"), [("/dev/full", b"No space"), ("tree/z", b"the output")]
)
def test_unwritable_output_or_output_among_inputs_is_an_error(run_scan, output, cause):
    with Path(output).open("wb") as file:
        argv = [sys.executable, "-m", "vyre", "scan", "tree", "-F", "key"]
        process = subprocess.run(argv, stdout=file, stderr=subprocess.PIPE)
    assert (process.returncode, cause in process.stderr, process.stderr.count(b"\n")) == (
        2,
        True,
        1,
    )


@pytest.mark.usefixtures("no_graphics_driver")
def test_scan_needs_no_graphics_driver(tmp_path):
    (tmp_path / "log.txt").write_text("one\ntwo needles\n")
    argv = [sys.executable, "-m", "vyre", "scan", "-e", "needle.", "log.txt"]
    process = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout == "log.txt:2:5: needles\n"

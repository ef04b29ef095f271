"""Tests of the examples, commands and links in the README and in `docs/`."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest

import vyre
import vyre.cli
import vyre_conform.cli
import vyre_spec

ROOT = Path(__file__).resolve().parent.parent
PAGES = {path: path.read_text("utf-8") for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}


def find_code_blocks(language, *pages):
    """Return the fenced code blocks of `language` in `pages`, by default all pages."""
    texts = [PAGES[page] for page in pages or PAGES]
    return [
        snippet
        for text in texts
        for snippet in re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)
    ]


def find_command_arguments(program):
    """Return the arguments of each documented call of `program`, in code blocks or inline."""
    lines = [line for block in find_code_blocks("sh") for line in block.splitlines()]
    lines += [
        snippet for text in PAGES.values() for snippet in re.findall("`(pip install [^`]+)`", text)
    ]
    command_lines = [line.partition(" # ")[0] for line in lines if line.startswith(f"{program} ")]
    assert command_lines
    return [shlex.split(line)[1:] for line in command_lines]


@pytest.mark.parametrize(
    "page",
    sorted(page for page in PAGES if find_code_blocks("python", page)),
    ids=lambda page: page.name,
)
def test_python_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(find_code_blocks("python", page)), "utf-8")
    process = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr


def test_json_examples_are_valid_programs_or_protocol_messages():
    protocol = json.loads((ROOT / "schemas/protocol.schema.json").read_bytes())
    for text in find_code_blocks("json"):
        if "entry" in (document := json.loads(text)):
            vyre_spec.loads(text)
        else:
            jsonschema.validate(document, protocol)


def test_toml_rules_example_gives_documented_verdicts():
    (rules,) = map(tomllib.loads, find_code_blocks("toml"))
    verdicts = vyre.ops.rule.evaluate(b'system("/bin/sh"); popen(x)', rules)
    assert verdicts.tolist() == [True, False]


@pytest.mark.parametrize("build_parser", [vyre.cli.build_parser, vyre_conform.cli.build_parser])
def test_documented_command_lines_parse(build_parser):
    parser = build_parser()
    for arguments in find_command_arguments(parser.prog):
        assert parser.parse_args(arguments).command


def test_pip_commands_install_only_from_paths_or_git():
    """The packages are on no index, so anyone could publish other code under their names."""
    for _, *requirements in find_command_arguments("pip"):
        assert all(
            re.match(r"\.|git\+URL|\S+ @ git\+URL", requirement) for requirement in requirements
        ), requirements
        joined_requirements = " ".join(requirements)
        assert (
            "packages/" not in joined_requirements or "packages/vyre-spec" in joined_requirements
        ), requirements


def test_links_resolve_and_readme_links_every_page():
    def find_anchors(page):
        titles = re.findall(r"^#+ (.*)", PAGES[page], re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for page, text in PAGES.items():
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.DOTALL)
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
            name, _, anchor = link.partition("#")
            target = (page.parent / name).resolve() if name else page
            assert target.exists(), (page.name, link)
            assert not anchor or anchor in find_anchors(target), (page.name, link)
    assert all(f"(docs/{p.name})" in PAGES[ROOT / "README.md"] for p in ROOT.glob("docs/*.md"))

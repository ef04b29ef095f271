"""An op that raises is one failed check, and the run continues."""

import json
import os

from vyre_spec.ops import load_installed_ops

PLUGIN = """
import vyre
from vyre.ops.kit.family import Family
from vyre.ops.kit.scalars import T
from vyre.ops.primitive.math import add
from vyre_conform.oracles import Oracles
from vyre_spec import I32, U32, laws

family = Family("sample")
oracles = Oracles()

@family.scalar((U32, I32), laws.commutative)
def untraceable(a: T, b: T) -> T:
    return undefined_name(a, b)

@family.scalar((U32, I32), laws.commutative)
def valid(a: T, b: T) -> T:
    return a + b

@family.op()
def unplannable(a, b, *, backend=None):
    raise KeyError("planning")

@family.op()
def unrunnable(a, b, *, backend=None):
    add(a, b, backend=backend)
    raise SystemExit("running")

@family.op()
def without_arguments(a, b, *, backend=None):
    return add(a, b, backend=backend)

@family.op()
def without_expected(a, b, *, backend=None):
    return add(a, b, backend=backend)

draw_arguments = lambda draw: (draw.values(U32), draw.values(U32))
for name in ("untraceable", "valid", "unplannable", "unrunnable"):
    oracles.of(f"sample.{name}", draw_arguments)(lambda a, b: a + b)
oracles.of("sample.without_arguments", lambda draw: 1 / 0)(lambda a, b: a + b)
oracles.of("sample.without_expected", draw_arguments)(lambda a, b: [][0])
"""
ENTRY_POINTS = """
[vyre.ops]
sample = sample_ops:family
unimportable = missing_module:family
[vyre.oracles]
sample = sample_ops:oracles
unimportable = missing_module:oracles
"""


def test_each_broken_op_is_one_failure(conform, tmp_path, monkeypatch):
    (tmp_path / "sample_ops.py").write_text(PLUGIN)
    metadata_directory = tmp_path / "sample_ops-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: sample-ops\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    library_families = {op.id.partition(".")[0] for op in load_installed_ops()}
    options = "--backend reference --suites laws ops --types i32 --samples 1 --jobs 1"
    status, output = conform.run_subprocess(
        "run", *options.split(), "--report", "c.json", "--skip-ops", *library_families
    )
    assert status == 1, output
    certificate = json.loads((tmp_path / "c.json").read_text())
    expected_failures = [
        ("laws of sample.untraceable", "undefined_name"),
        ("'unimportable' of vyre.ops", "missing_module"),
        ("'unimportable' of vyre.oracles", "missing_module"),
        ("sample.unplannable", "KeyError"),
        ("sample.unrunnable", "SystemExit"),
        ("sample.untraceable", "undefined_name"),
        ("sample.without_arguments", "ZeroDivisionError"),
        ("sample.without_expected", "IndexError"),
    ]
    for failure, (about, expected_message) in zip(
        certificate["failures"], expected_failures, strict=True
    ):
        assert about in failure["about"]
        assert expected_message in failure["fault"]
    assert certificate["finished"]
    assert certificate["tracks"]["ops"]["level"] == "failed"
    law_results = [law["result"] for law in certificate["laws"] if "sample." in law["law"]]
    assert law_results == ["failed", "failed", "passed", "passed"]

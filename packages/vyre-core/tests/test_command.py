"""Tests of the `vyre` command."""

import json
import shlex
import shutil
import sys
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

import vyre
from vyre.cli import main
from vyre_spec import BF16, F32, Builder, Tensor, dumps, load_case, load_plan, to_wire

XOR = load_case((files("vyre_conform") / "cases/xor.json").read_bytes()).program


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command line, and returns its exit status and its output."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "xor.json").write_text(dumps(XOR))
    (tmp_path / "xor.vyre").write_bytes(to_wire(XOR))
    np.save("a.npy", np.array([1, 2, 3], ">u4"))
    np.uint32([3, 3, 3]).tofile("b.bin")

    def run_command_line(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as exit_request:
            status = exit_request.code
        return status, "".join(capsys.readouterr())

    return run_command_line


def test_validate_show_adapters_and_ops_print_expected_output(run_cli):
    assert run_cli("validate xor.json xor.vyre") == (0, "xor.json: valid\nxor.vyre: valid\n")
    assert run_cli("validate a.npy")[0] == 1
    assert run_cli("show xor.vyre") == (0, f"{XOR}\n")
    assert run_cli("adapters")[1].startswith(f"0: {vyre.adapters()[0]}")
    assert "string.prefix_brace(data: Data) -> BraceDepths" in run_cli("ops")[1]


def test_lower_writes_wgsl_and_manifest(run_cli, tmp_path):
    assert run_cli("lower xor.json") == (0, vyre.to_wgsl(XOR))
    assert run_cli("lower xor.json -o out/xor.wgsl --manifest out/xor.json") == (0, "")
    manifest = json.loads((tmp_path / "out/xor.json").read_text())
    wgsl = vyre.to_wgsl(XOR)
    assert (tmp_path / "out/xor.wgsl").read_text() == wgsl
    assert [(entry["name"], entry["binding"], entry["type"]) for entry in manifest["buffers"]] == [
        ("a", 0, "read-only-storage"),
        ("b", 1, "read-only-storage"),
        ("out", 2, "storage"),
    ]
    assert f"@binding({manifest['parameters']['binding']}) var<uniform>" in wgsl
    assert manifest["parameters"]["words"][12] == {"buffer": "out", "axis": 0}


RUN = "run xor.json -w 1 -i a=a.npy -i b=b.bin -s out=3"


def test_run_prints_or_writes_outputs(run_cli):
    assert run_cli(RUN) == run_cli(f"{RUN} --backend reference") == (0, "out: [2 1 0]\n")
    assert run_cli(f"{RUN} -o out=out.npy") == run_cli(f"{RUN} -o out=out.raw") == (0, "")
    assert np.load("out.npy").tolist() == np.fromfile("out.raw", np.uint32).tolist() == [2, 1, 0]


def test_run_imports_backend_from_working_directory(run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    (tmp_path / "local_backend.py").write_text("from vyre_conform import reference as custom")
    assert run_cli(f"{RUN} --backend local_backend:custom") == (0, "out: [2 1 0]\n")


def test_version_flag_prints_package_version(run_cli):
    assert run_cli("--version") == (0, f"vyre {version('vyre-core')}\n")


def test_to_wgsl_rejects_kernel_and_accepts_its_program():
    @vyre.kernel
    def fill(out: vyre.Out[vyre.u32], value: vyre.u32) -> None:
        out[vyre.invocation_id()] = value

    with pytest.raises(vyre.VyreError, match=r"pass its \.program"):
        vyre.to_wgsl(fill)
    assert "@compute" in vyre.to_wgsl(fill.program)


def test_run_round_trips_bf16_tensor_through_npy(run_cli, tmp_path):
    b = Builder(workgroup_size=1)
    out = b.read_write("t", Tensor(element=BF16, rank=2))
    out[1, 2] = (out[1, 2].cast(F32) + 1.5).cast(BF16)
    (tmp_path / "p.json").write_text(dumps(b.build()))
    assert run_cli("run p.json -w 1 -s t=2,3 -o t=t.npy")[0] == 0
    assert run_cli("run p.json -w 1 -i t=t.npy") == (0, "t: [[0 0 0]\n [0 0 3]]\n")


@pytest.mark.parametrize(
    ("old", "new", "expected_status", "message"),
    [
        ("a=a.npy", "a=missing.npy", 1, "No such file"),
        ("a=a.npy", "c=a.npy", 1, "names 'c'"),
        ("a=a.npy", "a=floats.npy", 1, "float64"),
        ("a=a.npy", "a=truncated.npy", 1, "cannot read 'truncated.npy'"),
        ("a=a.npy", "a=objects.npy", 1, "cannot read 'objects.npy'"),
        ("a=a.npy", "a=odd.bin", 1, "whole number of elements"),
        ("a=a.npy", "a=saved", 1, "name it .npy"),
        ("-s out=3", "", 1, "'out' is missing"),
        ("-s out=3", "-s out=3 -o a=x", 1, "is not an output"),
        ("-s out=3", "-s out=3 -o out=xor.json/x", 1, "cannot write"),
        ("-s out=3", "-s out=three", 2, "non-negative integers"),
        ("-w 1", "", 2, "required for a program"),
    ],
)
def test_run_reports_invalid_input(run_cli, tmp_path, old, new, expected_status, message):
    np.save("floats.npy", np.zeros(3))
    np.save("objects.npy", np.array([None]))
    saved = (tmp_path / "a.npy").read_bytes()
    for name, data in {"truncated.npy": saved[:-5], "odd.bin": b"12345", "saved": saved}.items():
        (tmp_path / name).write_bytes(data)
    status, output = run_cli(RUN.replace(old, new))
    assert status == expected_status
    assert message in output


def test_validate_detects_and_checks_plans(run_cli):
    plan = json.loads((Path(__file__).parents[3] / "tests/stored/1/plan.json").read_bytes())
    Path("good.json").write_text(json.dumps(plan))
    Path("bad.json").write_text(json.dumps(plan | {"outputs": ["nothing"]}))
    assert run_cli("validate good.json") == (0, "good.json: valid\n")
    status, output = run_cli("validate bad.json")
    assert (status, output.count("\n"), "/outputs/0" in output) == (1, 1, True)


def test_run_rejects_npy_header_with_overflowing_shape(run_cli):
    with Path("a.npy").open("wb") as file:
        header = {"descr": "<u4", "fortran_order": False, "shape": (10**30,)}
        np.lib.format.write_array_header_1_0(file, header)
    status, output = run_cli(RUN)
    assert (status, "cannot read 'a.npy'" in output) == (1, True)


STORED_PLAN = Path(__file__).parents[3] / "tests/stored/1/plan.json"
NODE_BACKEND = Path(__file__).parents[3] / "examples/u32_backend.mjs"
RUN_PLAN = "run plan.json -i data=data.npy"
PLAN_LISTING = """\
plan "every kind of step"
read_write data: u32[]
steps:
    let n = min(len(data), binding_limit())
    allocate zeros: u32[n / 2]
    for trip in range(9):
        constants amount = [trip + 1]
        dispatch add[div_ceil(n, 64)](amount=amount, data=data.piece(0, 256))
        read first = data[1]
    until first - 5
    shorten data to n - 1
outputs: data, zeros"""


@pytest.fixture
def plan_files(run_cli):
    shutil.copy(STORED_PLAN, "plan.json")
    shutil.copy(NODE_BACKEND, "backend.mjs")
    np.save("data.npy", np.uint32([0, 1, 2, 3]))


@pytest.mark.usefixtures("plan_files")
@pytest.mark.parametrize("backend", ["cpu", "wgpu", "reference", "'exec:node backend.mjs'"])
def test_run_takes_programs_and_plans_on_any_backend(run_cli, backend):
    assert run_cli(f"{RUN} --backend {backend}") == (0, "out: [2 1 0]\n")
    assert run_cli(f"{RUN_PLAN} -o data=out.npy --backend {backend}") == (0, "zeros: [0 0]\n")
    assert np.load("out.npy").tolist() == [6, 7, 8]


@pytest.mark.usefixtures("plan_files")
@pytest.mark.parametrize(
    ("line", "expected_status", "message"),
    [
        (f"{RUN_PLAN} -w 1", 2, "a plan sets its own grids"),
        (f"{RUN_PLAN} -o other=x", 1, "not an output of the plan. Fix: name one of ['data',"),
        (f"{RUN_PLAN} -o data=plan.json", 1, "the plan"),
        ("run plan.json", 1, "'data' is missing"),
        ("lower plan.json", 1, "'plan.json' is a plan"),
        (f"{RUN} --backend exec:no-such-program", 1, "cannot start 'no-such-program'"),
        (f"{RUN} -o out=x --backend 'exec:node silent.mjs'", 1, "output buffer 'out' is missing"),
    ],
)
def test_plan_and_command_backend_errors(run_cli, line, expected_status, message):
    messages = '{"vyre": 1, "name": "silent"}\n{"outputs": {}}'
    Path("silent.mjs").write_text(f"console.log(`{messages}`); process.stdin.resume();")
    status, output = run_cli(line)
    assert (status, message in output) == (expected_status, True), output


def test_command_backend_without_vyre_conform_names_the_package(run_cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "vyre_conform.backends", None)
    status, output = run_cli(f"{RUN} --backend exec:node")
    assert (status, "needs vyre-conform" in output) == (1, True)


@pytest.mark.usefixtures("plan_files")
def test_show_prints_plan_listing(run_cli):
    status, output = run_cli("show plan.json")
    assert (status, output.partition("\n\nprogram ")[0]) == (0, PLAN_LISTING)
    plan = load_plan(STORED_PLAN.read_bytes())
    assert output.endswith(f"\n\n{plan.programs[-1]}\n")
    assert run_cli("show plan.json --optimized")[1].endswith(
        f"{vyre.optimize(plan.programs[-1])}\n"
    )

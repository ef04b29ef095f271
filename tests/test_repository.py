"""Tests of generated files, import-time behavior and the scripts in `examples/`."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import vyre
import vyre_spec

ROOT = Path(__file__).parent.parent


def run_python(*arguments, cwd=ROOT):
    process = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_generated_schemas_and_pages_are_current():
    assert run_python("ci/generate.py", "--check") == ""


def test_importing_spec_loads_no_numpy_wgpu_or_vyre():
    script = "import sys, vyre_spec; print({'numpy', 'wgpu', 'vyre'} & sys.modules.keys())"
    assert run_python("-c", script) == "set()\n"


def test_importing_vyre_opens_no_device_and_loads_no_compiler():
    script = "import sys, vyre; print({'wgpu', 'vyre.compiler'} & sys.modules.keys())"
    assert run_python("-c", script) == "set()\n"


def test_lazy_exports_match_type_checking_imports():
    tree = ast.parse(Path(vyre.__file__).read_text())
    block = next(node for node in tree.body if isinstance(node, ast.If)).body
    defining_modules = {
        alias.name: import_module(statement.module)
        for statement in block
        for alias in statement.names
    }
    assert {*defining_modules, "bool", "bytes", "ops"} == {*vyre.__all__, "random"}
    for name, module in defining_modules.items():
        assert getattr(vyre, name) is getattr(module, name), name
    assert not hasattr(vyre, "Program")


def test_dir_lists_lazy_exports_without_importing_them():
    script = (
        "import sys, numpy, vyre; numpy.dtype('bfloat16');"
        "print('vyre_spec' in sys.modules, set(vyre.__all__) - set(dir(vyre)));"
        "from vyre import *; print(u32)"
    )
    assert run_python("-c", script) == "False set()\nvyre.u32\n"


@pytest.mark.parametrize(
    ("name", "expected_output"),
    [
        ("saxpy", "bit for bit"),
        ("matrix_product", "equal to summing"),
        ("stencil", "wrote stencil.pgm"),
        ("image_pipeline", "wrote image_pipeline.pgm"),
        ("find_a_race", "find_a_race.py:15"),
        ("conjugate_gradients", "same bits fused and unfused"),
        ("transformer_block", "same bits alone and in the batch"),
        ("dask_chunks", "same bits for one worker and for two"),
    ],
)
def test_example_prints_expected_output(name, expected_output, tmp_path):
    assert expected_output in run_python(ROOT / f"examples/{name}.py", cwd=tmp_path)


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        pytest.param("wgpu", marks=pytest.mark.long),
        pytest.param("cuda", marks=pytest.mark.gpu),
    ],
)
def test_simulation_has_one_state_after_1000_steps(device, set_default_device):
    set_default_device(device)
    state_hash = "53470fb0c171dafd29e4e2ed8b775b1711a19ad834fba7af45df5d32dbf5d29a"
    assert state_hash in run_python("examples/lennard_jones.py", "7", "1000")


@pytest.mark.sample(2)
def test_option_pricer_agrees_with_black_scholes(default_device):
    assert "Black-Scholes gives 7.128" in run_python("examples/option_pricer.py", "4000")


def test_tiny_frontend_example_emits_runnable_program():
    program = vyre_spec.loads(run_python("examples/tiny_front_end.py", "x dup mul 100 swap sub"))
    out = vyre.run(program, {"x": [3, 5]}, sizes={"out": 2}, workgroups=1)["out"]
    assert out.tolist() == [91, 75]

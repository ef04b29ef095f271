"""Kernels compile from the code that Python loaded, however it was loaded."""

import copy
import functools
import importlib.util
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

import vyre
from vyre import In, Out, f32

type Real = vyre.f32

MODULE_TEXT = """import vyre
def make_function():
    @vyre.elementwise
    def increment(x):
        return x + 1
    return increment
helper = lambda x: x + 1
"""
SCRIPT_TEXT = """import numpy as np, vyre
from math import pi
@vyre.kernel
def scale(y: vyre.InOut[vyre.f64]):
    y[vyre.invocation_id()] *= pi

scale[1](y := np.ones(1))
print(y[0], vyre.elementwise(lambda x: abs(x) * 2)(np.int32([-4]), backend="reference"))
"""
SCRIPT_OUTPUT = "3.141592653589793 [8]\n"


def run_python(*arguments, stdin=None):
    process = subprocess.run(
        [sys.executable, *arguments], input=stdin, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def import_text(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize(
    "edited_text", [MODULE_TEXT.replace("+ 1", "* 9"), "\n" + MODULE_TEXT, "("]
)
def test_edited_file_is_never_compiled(edited_text, tmp_path):
    path = tmp_path / "edited.py"
    module = import_text(path, MODULE_TEXT)
    path.write_text(edited_text)
    for function in module.make_function(), vyre.elementwise(module.helper):
        with pytest.raises(vyre.KernelError, match="has changed since"):
            function(np.float32([2]))


def test_functions_from_before_and_after_a_reload_keep_their_code(tmp_path):
    path = tmp_path / "reloaded.py"
    old_module = import_text(path, MODULE_TEXT)
    old_module.make_function()
    new_module = import_text(path, MODULE_TEXT.replace("+ 1", "* 100"))
    for module, expected in (new_module, 200), (old_module, 3):
        for function in module.make_function(), vyre.elementwise(module.helper):
            assert function(np.float32([2]), backend="reference").tolist() == [expected]


def test_decorator_with_functools_wraps_is_compiled():
    def double_result(function):
        @functools.wraps(function)
        def wrapper(value):
            return 2 * function(value)

        return wrapper

    @vyre.elementwise
    @double_result
    @vyre.function
    def add_one(x):
        return x + 1

    assert add_one(value=np.float32([2])).tolist() == [6]


def test_type_parameters_and_aliases():
    @vyre.kernel
    def scale_element[T](factor: Real, source: In[T], target: Out[T]):
        target[0] = source[0] * source.dtype(factor)

    scale_element[1](2.0, np.int32([4]), target := np.zeros(1, np.int32))
    assert target.tolist() == [8]


def test_zero_dimensional_array_is_one_element():
    @vyre.kernel
    def copy_first(source: In[f32], target: Out[f32]):
        target[0] = source[0]

    total = vyre.ops.reduce.sum(vyre.to_device(np.ones(4, np.float32)))
    copy_first[1](total, target := np.zeros((), np.float32))
    assert target == 4
    divide = vyre.elementwise(lambda x, y: x / y)
    assert divide(vyre.to_device(np.float32([2, 8])), total).numpy().tolist() == [0.5, 2]


def test_command_line_source():
    assert run_python("-c", SCRIPT_TEXT, "argument") == SCRIPT_OUTPUT


if sys.version_info >= (3, 13):

    def test_repl_source():
        assert run_python("-i", stdin=SCRIPT_TEXT) == SCRIPT_OUTPUT


if sys.version_info >= (3, 14):

    def test_deferred_annotation(tmp_path):
        text = "import vyre\n@vyre.kernel\ndef fill(y: vyre.Out[Element]):\n    y[0] = 7\n"
        module = import_text(tmp_path / "deferred.py", text)
        with pytest.raises(vyre.KernelError, match="Element"):
            module.fill[1](np.zeros(1, np.uint32))
        module.Element = vyre.u32
        module.fill[1](values := np.zeros(1, np.uint32))
        assert values.tolist() == [7]


if sys.version_info >= (3, 15):

    def test_lazy_import_statements(tmp_path):
        text = "lazy import math\nlazy from math import pi\nscale = lambda x: math.sqrt(x) * pi\n"
        module = import_text(tmp_path / "lazy_names.py", text)
        assert vyre.elementwise(module.scale)(np.float64([4])).tolist() == [2 * np.pi]

    def test_all_imports_lazy():
        epilogue = """
import vyre_conform.mutants
print(vyre.ops.hash.crc32(b"a"), np.dtype("bfloat16"), len(vyre_conform.mutants.MUTANTS) > 80)
"""
        output = run_python("-X", "lazy_imports=all", "-c", SCRIPT_TEXT + epilogue)
        assert output == SCRIPT_OUTPUT + "3904355907 bfloat16 True\n"


def test_pickle_of_main_module_functions(tmp_path):
    """The receiver has neither the sender's `__main__` nor its file."""
    script_path = tmp_path / "sender.py"
    script_path.write_text("""from __future__ import annotations
import pickle, sys, cloudpickle, numpy as np, vyre
from vyre import InOut, u32
from vyre.ops.primitive.bitwise import rotl
increment = lambda x: x + 1
@vyre.function
def double(x: u32) -> u32:
    return rotl(x, 1)
@vyre.kernel(workgroup_size=2)
def update(y: InOut[u32]):
    y[vyre.local_id()] = double(increment(y[vyre.local_id()]))
update[2](vyre.to_device(np.zeros(2, np.uint32)))
pickle.loads(pickle.dumps(update))[2](y := np.uint32([1, 2]))
assert y.tolist() == [4, 6]
print(cloudpickle.dumps(update[2]).hex())
""")
    payload = run_python(script_path)
    script_path.unlink()
    pickle.loads(bytes.fromhex(payload))(values := np.uint32([3, 4]))
    assert values.tolist() == [8, 10]


def test_pickle_of_local_and_importable_functions():
    offset = 5
    add_offset = vyre.elementwise(lambda x: x + offset)
    for _ in range(2):  # before and after a launch
        for clone in cloudpickle.loads(cloudpickle.dumps(add_offset)), copy.deepcopy(add_offset):
            assert clone(np.int32([1])).tolist() == [6]
        add_offset(np.int32([1]))
    from vyre.ops.kit import mapping

    for function in mapping.to_index, vyre.ops.primitive.math.add, vyre.sqrt:
        assert pickle.loads(pickle.dumps(function)) is function

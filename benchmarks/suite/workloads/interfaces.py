"""Benchmarks of `vyre.run`, kernels, elementwise functions and the commands."""

import re
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

import vyre
from suite.baselines import apply_4_operators, apply_8_operators
from suite.benchmark import Benchmark, Workload
from suite.dependencies import find_program
from suite.workloads.numeric import NUMERIC
from vyre_spec import I32, Builder, dumps

_NEEDLE = b"import"
_WORKGROUP_SIZE = 256


@cache
def build_xor_program():
    b = Builder(workgroup_size=_WORKGROUP_SIZE)
    i = b.invocation_id()
    b.read_write("out", I32)[i] = b.read_only("a", I32)[i] ^ b.read_only("b", I32)[i]
    return b.build()


def _count_workgroups(invocation_count):
    return -(-invocation_count // _WORKGROUP_SIZE)


def run_xor_program(a, b, backend):
    launch = {"sizes": {"out": len(a)}, "workgroups": _count_workgroups(len(a)), "backend": backend}
    return vyre.run(build_xor_program(), {"a": a, "b": b}, **launch)["out"]


@vyre.kernel
def _add_arrays(a: vyre.In[vyre.i32], b: vyre.In[vyre.i32], out: vyre.Out[vyre.i32]) -> None:
    i = vyre.invocation_id()
    out[i] = a[i] + b[i]


@cache
def _get_output_array(array_type, length):
    out = np.empty(length, np.int32)
    return out if array_type is np.ndarray else vyre.to_device(out)


def _launch_add_kernel(a, b, backend):
    out = _get_output_array(type(a), len(a))
    _add_arrays[len(a)](a, b, out, backend=backend)
    return out


def _make_array_pair(data, size):
    return Workload(tuple(data.draw_numbers(np.int32, size // 4) for _ in range(2)))


def _write_files(**files):
    """Return a workload whose argument is a temporary directory that holds `files`."""
    directory = tempfile.TemporaryDirectory()
    for name, contents in files.items():
        Path(directory.name, name).write_bytes(contents)
    return Workload((directory,))


def _run_process(directory, *argv):
    """Run `argv` in the temporary `directory`, and return its standard output.

    The exit status is ignored, because a search with no match exits with 1.
    """
    return subprocess.run(argv, cwd=directory.name, stdout=subprocess.PIPE, check=False).stdout


def _make_array_files(data, size):
    a, b = _make_array_pair(data, size).arguments
    return _write_files(program=dumps(build_xor_program()).encode(), a=a, b=b)


def _run_and_read_output(directory, *argv):
    output_path = Path(directory.name, "out")
    output_path.unlink(missing_ok=True)
    _run_process(directory, sys.executable, *argv)
    return output_path.read_bytes()


def _run_xor_command(directory, backend):
    count = Path(directory.name, "a").stat().st_size // 4
    options = f"-i a=a -i b=b -o out=out -s out={count} --workgroups {_count_workgroups(count)}"
    options = [*options.split(), *(["--backend", backend] if backend else [])]
    return _run_and_read_output(directory, "-m", "vyre", "run", "program", *options)


def _run_numpy_script(directory):
    script = "from numpy import *; (fromfile('a', int32) ^ fromfile('b', int32)).tofile('out')"
    return _run_and_read_output(directory, "-c", script)


def _make_text_file(data, size):
    return _write_files(text=data.draw_bytes(size))


def _run_scan_command(directory, backend):
    """Run `vyre scan` in `directory`, and return the line numbers that it prints.

    `backend` is unused, because the command has no such option.
    """
    argv = sys.executable, "-m", "vyre", "scan", "-F", _NEEDLE, "text"
    return _parse_line_numbers(_run_process(directory, *argv))


def _run_ripgrep(directory):
    return _parse_line_numbers(_run_process(directory, find_program("rg"), "-HnF", _NEEDLE, "text"))


def _parse_line_numbers(output):
    return np.unique(np.array(re.findall(rb"(?m)^text:(\d+):", output), np.int64))


_on_array_pair = partial(Benchmark, make_workload=_make_array_pair, **NUMERIC)
BENCHMARKS = [
    _on_array_pair("interface.run", run_xor_program, np.bitwise_xor),
    _on_array_pair("interface.kernel", _launch_add_kernel, np.add),
    _on_array_pair("interface.elementwise", vyre.elementwise(apply_4_operators), apply_4_operators),
    _on_array_pair(
        "interface.elementwise",
        vyre.elementwise(apply_8_operators),
        apply_8_operators,
        variant="8 operators",
        times_gpu_baselines_from_host=True,
    ),
    Benchmark(
        "command.run",
        _run_xor_command,
        _run_numpy_script,
        _make_array_files,
        distributions=("uniform",),
    ),
    Benchmark(
        "command.scan", _run_scan_command, _run_ripgrep, _make_text_file, distributions=("text",)
    ),
]

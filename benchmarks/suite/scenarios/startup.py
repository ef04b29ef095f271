"""Startup, and work on the host alone: validating a large program, and the reference."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

import vyre_spec
from suite.benchmark import check_equal
from suite.scenario import register_scenario
from suite.timing import measure_seconds, time_call
from suite.workloads.interfaces import build_xor_program
from vyre_conform import reference
from vyre_spec import U32, Builder, Program, documents
from vyre_spec.node import disable_gc
from vyre_spec.walk import iter_statements

_FIRST_KERNEL = """
import vyre

@vyre.kernel
def saxpy(a: vyre.f32, x: vyre.In[vyre.f32], y: vyre.InOut[vyre.f32]) -> None:
    i = vyre.invocation_id()
    y[i] = a * x[i] + y[i]

assert "@compute" in vyre.to_wgsl(saxpy.program)
"""
_SORT_HASH_SEARCH = r"""
import hashlib
import numpy as np
import vyre

text = b"call 911 now " * 100
assert vyre.ops.sort.sort(np.arange(1000, 0, -1, dtype=np.uint32))[0] == 1
assert vyre.ops.hash.sha256(text) == hashlib.sha256(text).digest()
assert len(vyre.ops.match.regex(text, r"\d+")) == 100
"""


def _time_script(code, **environment):
    """Return the seconds that `code` takes in a new process, without the interpreter's startup.

    It runs from a file, because a kernel needs its source. `environment` has extra variables.
    """
    with tempfile.TemporaryDirectory() as directory:
        script = Path(directory, "script.py")
        prologue = "from time import perf_counter\nstart = perf_counter()"
        script.write_text(f"{prologue}\n{code}\nprint(perf_counter() - start)", "utf-8")
        return float(
            subprocess.check_output([sys.executable, script], env=os.environ | environment)
        )


@register_scenario("startup.import")
def measure_import(context):
    """Add the times to import vyre and to lower a first kernel to `context`.

    Each is the best of up to 15 runs.
    """
    scripts = "import vyre", _FIRST_KERNEL, "import numpy, pydantic"
    run_count = 15 if context.max_size > (1 << 20) else 1
    runs = [list(map(_time_script, scripts)) for _ in range(run_count)]
    import_seconds, kernel_seconds, baseline_seconds = map(min, zip(*runs, strict=True))
    context.add_row("import vyre", import_seconds, {"numpy and pydantic": baseline_seconds})
    context.add_row("import vyre and lower a first kernel", kernel_seconds)


@register_scenario("startup.cache")
def measure_disk_cache(context):
    """Add the time of a process that sorts, hashes and searches to `context`.

    It runs once with an empty disk cache. With a warm one, it is the best of up to 15 runs.
    """
    run_count = 15 if context.max_size > (1 << 20) else 1
    with tempfile.TemporaryDirectory() as directory:
        time_script = partial(_time_script, VYRE_CACHE_DIR=directory, VYRE_NO_CACHE="0")
        cold_seconds = time_script(_SORT_HASH_SEARCH)
        scripts = _SORT_HASH_SEARCH, "import numpy, pydantic"
        runs = [list(map(time_script, scripts)) for _ in range(run_count)]
    warm_seconds, baseline_seconds = map(min, zip(*runs, strict=True))
    baselines = {"numpy and pydantic": baseline_seconds}
    context.add_row("sort, hash and search with an empty cache", cold_seconds, baselines)
    context.add_row("sort, hash and search with a warm cache", warm_seconds, baselines)


def _build_large_program(statement_count):
    b = Builder(workgroup_size=64)
    words = b.read_write("words", U32)
    i = b.invocation_id()
    x = b.var(words[i])
    for k in range(statement_count // 4 - 2):
        x.set((x * (2 * k + 1)) ^ i)
        with b.if_(x > k):
            words[i] = x + words[k]
            x.set(x >> 1)
    return b.build()


@disable_gc()
def _time_loading(text):
    """Return the seconds to build models from the parsed JSON `text`, and to validate them."""
    program, parse_seconds = time_call(partial(documents.build_model, Program, json.loads(text)))
    diagnostics, validate_seconds = time_call(partial(vyre_spec.validate, program))
    if diagnostics:
        raise ValueError(f"a valid program got the diagnostic {diagnostics[0]}")
    return parse_seconds, validate_seconds


@register_scenario("startup.validate")
def measure_validation(context):
    """Add the time to validate a large program to `context`, beside the time to parse it.

    Both are the best of three runs. Each run builds new models, so that no cached result is timed.
    """
    program = _build_large_program(min(context.max_size // 16, 100_000))
    text = vyre_spec.dumps(program)
    runs = [_time_loading(text) for _ in range(3)]
    parse_seconds, validate_seconds = map(min, zip(*runs, strict=True))
    statement_count = len(list(iter_statements(program.entry)))
    context.add_row(f"{statement_count:,} statements", validate_seconds, {"parsing": parse_seconds})


@register_scenario("reference.xor")
def measure_reference(context):
    """Add the time of the reference, with race detection, to `context`.

    The baseline is Numba's CUDA simulator.
    """
    workgroup_count = max(min(context.max_size, 4 << 20) // 1024, 1)
    count = 256 * workgroup_count
    a, b = context.rng.integers(1 << 31, size=(2, count), dtype=np.int32)
    launch = {"sizes": {"out": count}, "workgroups": workgroup_count}
    run = partial(reference.run, build_xor_program(), {"a": a, "b": b}, **launch)
    check_equal(run()["out"], a ^ b)
    baselines = {}
    with context.skip_if_missing():
        xor = import_module("suite.baselines.numba_simulator").xor
        # It starts a thread per invocation, so it gets fewer. Its cost per block is constant.
        length = min(count, 4096)
        out = np.zeros(length, np.int32)
        arrays = a[:length], b[:length], out
        xor[length // 64, 64](*arrays)
        check_equal(out, (a ^ b)[:length])
        samples = [
            measure_seconds(lambda size=size: xor[length // size, size](*arrays))
            for size in (32, 64, 256)
        ]
        baselines["numba simulator"] = min(samples) / length
    context.add_row(f"per invocation of {count:,}", measure_seconds(run) / count, baselines)

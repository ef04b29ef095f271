"""Properties that every op must have, and the registration of third-party ops."""

import inspect
import os
import subprocess
import sys
import tomllib
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vyre
from vyre.backends.registry import get_default_backend
from vyre.compiler.accumulation.programs import lower_accumulation
from vyre.compiler.wgsl.shader import compile_shader
from vyre.compiler.wgsl.target import PORTABLE
from vyre.ops.detect.spans import REGEXES
from vyre_conform.oracles import disagreement, get_installed_oracles
from vyre_conform.suites import Settings
from vyre_conform.suites.ops import OpCheck, find_unchecked_ops, generate_jobs, get_oracle
from vyre_spec import LimitError, dump_plan, load_plan
from vyre_spec.node import cache_by_identity
from vyre_spec.ops import load_installed_ops

ROOT = Path(__file__).parents[3]
OPS = {op.id: op for op in load_installed_ops()}
UNCHUNKED_PREFIXES = ("graph.", "compiler_primitives.")
TEXT_PREFIXES = ("string.", "match.", "similarity.", "decode.", "encode.", "detect.", "rule.")
SINGLE_REGEX_OPS = [f"detect.{name}" for name in REGEXES]
"""Ops that run the programs of `match.regex` with different tables."""
SERIAL_OPS = [op_id for op_id in OPS if op_id.startswith(("hash.", "compression."))]
"""Ops whose per-byte cost on the reference interpreter is high."""
JOBS = list(generate_jobs(Settings()))
LARGE_TABLES = {
    "data_movement.scatter_add": 1 << 19,
    "decode.layers": 1 << 18,
    "detect.ipv6": 1 << 19,
    "detect.xor_single_byte": 1 << 24,
}
WGPU_SAMPLE = {
    "buffer.memcmp",
    "data_movement.compact",
    "decode.hex",
    "graph.bfs",
    "hash.sha256",
    "match.regex",
    "primitive.math.gcd",
    "reduce.sum",
    "scan.prefix_sum",
    "sort.sort",
    "stats.byte_histogram",
}
"""The ops that run on wgpu without --long. They use each building block of `ops.kit`."""
BOUNDARIES = (1, 256, 1024, 2048, 3328, 4096, 16_384, 26_624, 65_536)


def assert_matches_oracle(op, size, variant=0, backend=None, seed=0):
    oracle = get_oracle(op.id)
    arguments = oracle.arguments(size, variant, seed)
    actual = op.run(*arguments, backend=backend)
    assert disagreement(actual, oracle.expected(*arguments)) is None, (size, variant)


def assert_matches_oracle_at_boundaries(op):
    has_few_boundaries = op.functions or op.id.startswith("workgroup.") or op.id in SINGLE_REGEX_OPS
    boundaries = BOUNDARIES[:3] if has_few_boundaries else BOUNDARIES
    for size in sorted({edge + step for edge in boundaries for step in (-1, 0, 1)}):
        assert_matches_oracle(op, size)


def assert_matches_oracle_in_chunks(op, limit_bindings):
    limit_bindings(LARGE_TABLES.get(op.id, 1 << 17))
    if op.id.startswith(UNCHUNKED_PREFIXES) and not op.id.endswith("typed_arena"):
        with pytest.raises(LimitError, match="cannot be split"):
            assert_matches_oracle(op, 600_000)
    else:
        assert_matches_oracle(
            op, 70_000 if op.functions or op.id.startswith("workgroup.") else 300_000
        )


@cache_by_identity
def compile_portable_layout(program):
    if "accumulate" in program.required_features:
        program, _ = lower_accumulation(program, PORTABLE.atomic_bits)
    return compile_shader(program, PORTABLE).layout


def test_op_count_per_family():
    counts = dict.fromkeys(vyre.ops.__all__, 0)
    for op_id in OPS:
        counts[op_id.split(".")[0]] += 1
    assert counts == {
        "primitive": 58,
        "reduce": 10,
        "scan": 2,
        "sort": 3,
        "data_movement": 7,
        "buffer": 5,
        "stats": 8,
        "graph": 4,
        "compiler_primitives": 6,
        "workgroup": 9,
        "string": 3,
        "match": 9,
        "similarity": 8,
        "decode": 8,
        "encode": 5,
        "detect": 22,
        "rule": 2,
        "hash": 28,
        "crypto": 2,
        "compression": 5,
    }
    assert get_installed_oracles().keys() == OPS.keys()
    assert find_unchecked_ops() == ()
    assert OPS.keys() >= WGPU_SAMPLE


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_op_has_annotations_and_docs(op):
    name = op.id + "_" * (op.id.rpartition(".")[2] in ("and", "or", "not"))
    assert attrgetter(name)(vyre.ops) is op.definition
    signature = op.signature
    annotations = [p.annotation for p in signature.parameters.values()]
    assert inspect.Signature.empty not in (*annotations, signature.return_annotation)
    assert op.summary
    assert f"**`{op.id}(" in (ROOT / "docs/every-op.md").read_text("utf-8")


@pytest.mark.sample(8)
@pytest.mark.parametrize("op_id", [op_id for op_id, op in OPS.items() if not op.functions])
def test_op_has_portable_plan(op_id):
    plan, _ = OPS[op_id].plan(*get_oracle(op_id).arguments(9))
    assert dump_plan(load_plan(dump_plan(plan))) == dump_plan(plan)
    for layout in map(compile_portable_layout, plan.programs):
        storage = [buffer for buffer in layout.buffers if buffer.access != "uniform"]
        assert len(storage) + bool(layout.status) <= 8  # WebGPU's default limits
        assert layout.workgroup_bytes <= 16 << 10
        assert layout.workgroup_size <= 256
        assert layout.private_bytes <= 8 << 10


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_op_matches_oracle(op):
    """Run all checks of `op` on the default device in one test, so that one process compiles it."""
    assert_matches_oracle_at_boundaries(op)
    for check in next(job for job in JOBS if job.name == op.id).checks():
        assert (len(check.compute_digest()), check.fault_on(get_default_backend())) == (32, None)

    @settings(max_examples=settings().max_examples // 5)
    @given(
        st.integers(0, 3000), st.integers(0, get_oracle(op.id).variant_count - 1), st.integers(0)
    )
    def check_random_arguments(size, variant, seed):
        assert_matches_oracle(op, size, variant, seed=seed)

    if op.id.startswith(TEXT_PREFIXES):
        check_random_arguments()


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
@pytest.mark.sample(8)
def test_op_matches_oracle_on_reference(op):
    for size in (
        (300,) if op.id in SINGLE_REGEX_OPS else (0, 100) if op.id in SERIAL_OPS else (0, 1, 600)
    ):
        assert_matches_oracle(op, size, backend="reference")


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
@pytest.mark.sample(8)
def test_benchmark_of_op_runs(op, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from ops import BENCHMARKS, sweep_benchmark

    monkeypatch.setattr("suite.timing.TARGET_SECONDS", 0)
    benchmark = next(benchmark for benchmark in BENCHMARKS if benchmark.id == op.id)
    (row,) = sweep_benchmark(benchmark, [1024], 0, 0)
    assert "failure" not in row
    assert row["resident"] > 0


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_gpu_schedule_matches_oracle_in_chunks(op, limit_bindings):
    assert_matches_oracle_in_chunks(op, limit_bindings)


@pytest.mark.usefixtures("on_wgpu")
@pytest.mark.parametrize(
    "op_id",
    [
        op_id if op_id in WGPU_SAMPLE else pytest.param(op_id, marks=pytest.mark.long)
        for op_id in OPS
    ],
)
def test_op_matches_oracle_on_wgpu(op_id, limit_bindings):
    assert_matches_oracle_at_boundaries(OPS[op_id])
    assert_matches_oracle_in_chunks(OPS[op_id], limit_bindings)


@pytest.mark.parametrize("op_id", ["stats.variance", "stats.mean", "reduce.sum", "scan.prefix_sum"])
def test_softfloat_f64_fits_swiftshader_operation_limit(op_id):
    plan, _ = OPS[op_id].plan(np.ones(9))
    assert (
        max(compile_portable_layout(program).operation_count for program in plan.programs) <= 20_000
    )


SCALAR_OPS = [op_id for op_id, op in OPS.items() if op.category == "composed" and op.functions]


@pytest.mark.parametrize("op_id", [*SCALAR_OPS, "reduce.sum", "scan.prefix_sum", "sort.sort"])
def test_all_variants_match_oracle(op_id):
    """Check each variant of `op_id`. Float sums and scans must match the reference bit for bit."""
    op, oracle = OPS[op_id], get_oracle(op_id)
    for variant in range(1, oracle.variant_count):
        arguments = oracle.arguments(9000, variant)
        assert OpCheck("", op, oracle, arguments).fault_on(get_default_backend()) is None, variant


@pytest.mark.parametrize(
    "op_id", [op_id for op_id in OPS if op_id not in SCALAR_OPS + SINGLE_REGEX_OPS]
)
@pytest.mark.sample(8)
def test_extra_variants_match_oracle_on_reference(op_id):
    for variant in {1, get_oracle(op_id).variant_count - 1}:
        assert_matches_oracle(OPS[op_id], 40 if op_id in SERIAL_OPS else 300, variant, "reference")


@pytest.mark.parametrize("op_id", ["reduce.argmax", "scan.prefix_sum", "data_movement.compact"])
@pytest.mark.usefixtures("on_wgpu")
@pytest.mark.sample(3)
def test_input_larger_than_device_binding_limit(op_id):
    assert_matches_oracle(OPS[op_id], (32 << 20) + 4099)


def test_import_vyre_loads_no_op_modules():
    script = "import sys, vyre; print([m for m in sys.modules if m.startswith('vyre.ops.')])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def run_with_example_package(directory, groups, *command):
    """Run Python with `command` and the entry point `groups` of `examples/signal_ops`.

    The package's metadata is written to `directory`, which is also the working directory.
    """
    source = ROOT / "examples/signal_ops"
    entry_points = tomllib.loads((source / "pyproject.toml").read_text())["project"]["entry-points"]
    (info := directory / "signal_ops-0.1.0.dist-info").mkdir(exist_ok=True)
    (info / "METADATA").write_text("Name: signal-ops\nVersion: 0.1.0\n")
    lines = [f"[{group}]\nsignal = {entry_points[group]['signal']}\n" for group in groups]
    (info / "entry_points.txt").write_text("".join(lines))
    paths = str(directory), str(source), os.environ.get("PYTHONPATH")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    return subprocess.check_output(
        [sys.executable, *command], env=environment, cwd=directory, text=True
    )


def test_entry_points_register_ops_and_oracles(tmp_path):
    all_groups = "vyre.ops", "vyre.oracles"
    script = "import numpy, vyre; print(vyre.ops.signal.envelope(numpy.int32([1, -3, 2])))"
    assert run_with_example_package(tmp_path, all_groups, "-c", script) == "[1 3 3]\n"
    assert "signal.gate(sample: T, threshold: T)" in run_with_example_package(
        tmp_path, all_groups, "-m", "vyre", "ops"
    )
    benchmark_output = run_with_example_package(
        tmp_path, all_groups, ROOT / "benchmarks/ops.py", "signal", "--sizes", "5000"
    )
    assert "signal.envelope" in benchmark_output
    script = (
        "from vyre_conform.suites import Settings, ops; "
        "print(ops.find_unchecked_ops(), "
        "sum('signal' in j.name for j in ops.generate_jobs(Settings())))"
    )
    assert run_with_example_package(tmp_path, all_groups, "-c", script) == "() 2\n"
    assert "('signal.envelope', 'signal.gate')" in run_with_example_package(
        tmp_path, all_groups[:1], "-c", script
    )

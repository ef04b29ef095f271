"""Compares each device with the reference, and wgpu on simulated other targets too."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from vyre.backends.registry import get_context
from vyre.backends.wgpu.backend import WgpuBackend
from vyre.compiler.lowering import softfloat
from vyre.compiler.wgsl import templates
from vyre.compiler.wgsl.intrinsics import Intrinsic
from vyre.compiler.wgsl.target import WgslTarget
from vyre.compiler.wgsl.type_legalizer import TypeLegalizer
from vyre_conform.campaign.runner import run_job
from vyre_conform.strategies import seeded_trial
from vyre_conform.strategies.values import generate_random_values
from vyre_conform.suites import SUITES, Settings
from vyre_conform.suites.laws import get_known_laws
from vyre_conform.trial import build_elementwise_trial
from vyre_spec import F32, F64, U32
from vyre_spec.certificate import load_certificate


@pytest.mark.parametrize("expected_backend", ["wgpu", "cpu"])
def test_sample_of_default_run_passes_on_wgpu_or_else_on_the_cpu(
    request, conform, tmp_path, sample_jobs, fewer_ops, expected_backend
):
    """Run all of `cases`, which hold the known driver bugs, and a sample of the other suites."""
    if expected_backend == "cpu":
        request.getfixturevalue("no_graphics_driver")
    options = "-k", "cases", *sample_jobs(32), "--jobs", 1, *fewer_ops
    status, output = conform("run", "--report", "certificate.json", *options)
    assert status == 0, output
    certificate = load_certificate((tmp_path / "certificate.json").read_bytes())
    assert all(certificate.suites[suite].passed for suite in SUITES)
    assert certificate.backend.adapter
    assert certificate.backend.name == expected_backend
    assert ("no adapter, so the backend is cpu" in output) == (expected_backend == "cpu")


@pytest.mark.long
@pytest.mark.parametrize("backend", ["wgpu", "cpu"])
def test_default_run_certifies_device_with_full_coverage(tmp_path, fewer_ops, backend):
    argv = [sys.executable, "-m", "vyre_conform", "run", "--report", "certificate.json"]
    argv += "--backend", backend, *fewer_ops
    process = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["certificate.json"]
    certificate = load_certificate((tmp_path / "certificate.json").read_bytes())
    levels = {name: track.level for name, track in certificate.tracks.items()}
    assert (levels.pop("ops"), {certificate.core.level, *levels.values()}) == ("partial", {"quick"})
    assert {op_id.split(".")[0] for op_id in certificate.corpus.unchecked_ops} == set(fewer_ops[1:])
    assert all(certificate.suites[suite].passed for suite in SUITES)
    assert all(group.reached == group.total for group in certificate.coverage.values())
    assert certificate.backend.adapter
    assert {
        (result.law, result.type) for result in certificate.laws if result.result == "passed"
    } >= {(str(law), type_) for law in get_known_laws() for type_ in law.types}


def make_backend(**features):
    adapter = get_context("wgpu").device.target
    return WgpuBackend(WgslTarget(uniform_buffers=adapter.uniform_buffers, **features))


@pytest.fixture
def flushing_backend(monkeypatch, isolated_caches):
    """Return a backend that flushes f32 subnormals and alters NaN payloads on any adapter."""
    helper = """(bits: u32) -> u32 {
        let magnitude = bits & 0x7fffffffu;
        let kept = select(bits, 0xffc12345u, magnitude > 0x7f800000u);
        return select(kept, bits & 0x80000000u, magnitude < 0x800000u);
    }"""
    monkeypatch.setitem(templates.HELPERS, "flushed", helper)
    for op in ("ADD", "SUB", "MUL", "DIV", "SQRT"):
        template = templates.INTRINSICS[Intrinsic[f"F32_{op}"]].replace("{}", "flushed({})")
        monkeypatch.setitem(templates.INTRINSICS, Intrinsic[f"F32_{op}"], f"flushed({template})")
    return make_backend(speculate=True)


@pytest.fixture
def default_backend():
    return WgpuBackend()


def assert_passes(backend, suite, settings, is_selected=lambda name: True):
    jobs = [job for job in SUITES[suite](settings) if is_selected(job.name)]
    assert jobs
    for job in jobs:
        assert [failure.text for failure in run_job(backend, job).failures] == []


@pytest.mark.parametrize("program_count", [20, pytest.param(60, marks=pytest.mark.long)])
def test_programs_without_optional_features(program_count):
    assert_passes(make_backend(), "programs", Settings(seed=11, programs=program_count))


def test_native_f64_canonicalizes_nans(monkeypatch, isolated_caches, take_sample):
    """Simulate the hardware: software drivers flush f64 subnormals, so vyre avoids their f64."""
    softfloat_operations = {Intrinsic.F64_ADD: softfloat.add, Intrinsic.F64_MUL: softfloat.multiply}

    def emit_intrinsic(b, kind, result, *operands, original=TypeLegalizer.call_intrinsic):
        if kind not in softfloat_operations:
            return original(b, kind, result, *operands)
        exact = softfloat_operations[kind](
            b, *[b.reinterpret(operand, F64) for operand in operands]
        )
        return (exact != exact).select(b.lit_from_bits(0xFFF4_0000_0000_0123, F64), exact)

    monkeypatch.setattr(TypeLegalizer, "call_intrinsic", emit_intrinsic)
    backend = make_backend(float64=True)
    settings = Settings(types=(U32, F32, F64))
    assert_passes(backend, "operators", settings, lambda name: name.startswith("cast<f64>(f32"))
    assert_passes(backend, "idioms", settings, lambda name: "f64" in name)
    for index in take_sample(range(20), 3):
        assert seeded_trial(13, index, [F64]).fault_on(backend) is None, index


def test_softfloat_operators():
    settings = Settings(types=(U32, F32, F64), samples=20_000)
    arithmetic = ("add(f", "mul(f", "div(f", "sqrt(f", "fma(f", "cast<f", "mul_hi")
    backend = make_backend(native_floats=False)
    assert_passes(backend, "operators", settings, lambda name: name.startswith(arithmetic))


def test_operators_on_flush_to_zero_target(flushing_backend):
    arithmetic = ("add(f32", "sub(f32", "mul(f32", "div(f32", "sqrt(f32", "mul(bf16", "mul(f16")
    assert_passes(
        flushing_backend, "operators", Settings(), lambda name: name.startswith(arithmetic)
    )


def test_programs_on_flush_to_zero_target(flushing_backend, take_sample):
    for index in take_sample(range(60), 3):
        assert seeded_trial(12, index, [F32]).fault_on(flushing_backend) is None, index


def chain_products(b, x, y, z):
    return (x * y + z) * (x - z) * 0.3 * y - x * x * x


def accumulate_in_loop(b, x, y, z):
    total = b.var(x)
    other = b.var(z)
    with b.loop(5) as iteration:
        with b.if_(iteration == 2):
            other.set(total * y)
        with b.else_():
            total.set(total * y + other * 1e-25)
    return total - other


def count_iterations(b, x, y, z):
    """Count iterations until `abs(x)` reaches 1. A flushed subnormal would never terminate."""
    value = b.var(abs(x))
    iteration_count = b.var(0.0)
    with b.loop(0xFFFFFFFF):
        with b.if_(~(value < 1.0) | (x == 0.0)):
            b.break_()
        value.set(value * 16.0 + value)
        iteration_count += 1.0
    return iteration_count


def shift_result_bits(b, x, y, z):
    return ((x * y - z).bitcast(U32) >> 1).bitcast(F32)


def compute_ratios(b, x, y, z):
    return x / y + b.apply("sqrt", abs(z)) / 3.0 * b.apply("sqrt", x * x)


def round_trip_through_u32(b, x, y, z):
    word = b.var(x.bitcast(U32))
    with b.if_(y > z):
        word.set(0)
    value = word.bitcast(F32)
    return value + value + value + value


@pytest.mark.parametrize(
    "compute",
    [
        round_trip_through_u32,
        compute_ratios,
        chain_products,
        accumulate_in_loop,
        count_iterations,
        shift_result_bits,
    ],
)
@pytest.mark.parametrize("backend", ["flushing_backend", "default_backend"])
def test_speculation_at_every_magnitude(request, backend, compute):
    rng = np.random.default_rng(3)
    row_count = 60_000
    scaled_values = np.ldexp(
        rng.uniform(-1, 1, (3, row_count)), rng.integers(-90, 10, (3, row_count))
    )
    scaled_values[2, ::4] = -(scaled_values[0] * scaled_values[1])[::4]
    columns = [
        np.concatenate([column.astype(np.float32), generate_random_values(F32, row_count, rng)])
        for column in scaled_values
    ]
    trial = build_elementwise_trial(
        "", columns, lambda *a: {"out": compute(*a)}
    ).with_expected_output()
    assert trial.fault_on(request.getfixturevalue(backend)) is None


def test_flushing_backend_fails_without_subnormal_handling(flushing_backend):
    flushing_backend.target = replace(
        flushing_backend.target, keeps_subnormals=True, speculate=False
    )
    trial = build_elementwise_trial("", [np.float32([1e-40])] * 2, lambda _, x, y: {"out": x + y})
    assert "is 0.0" in trial.fault_on(flushing_backend)

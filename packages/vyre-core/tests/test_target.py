"""A `WgslTarget` is a value, and the prober runs only the probes that a program needs."""

import json
from dataclasses import FrozenInstanceError, asdict, replace

import pytest

from vyre.backends.registry import get_context
from vyre.backends.wgpu.probes import TargetProber
from vyre.compiler.accumulation.programs import lower_accumulation
from vyre.compiler.wgsl.relevant_options import find_relevant_options
from vyre.compiler.wgsl.shader import compile_shader
from vyre.compiler.wgsl.target import WgslTarget
from vyre_conform.strategies import seeded_trial
from vyre_spec import F32, OPERATORS, U32, Builder
from vyre_spec.casts import CASTS
from vyre_spec.operators import MATH_OPERATORS

PROBED_OPTIONS = {
    "subgroup_size": 32,
    "loop_cap": False,
    "native_floats": True,
    "keeps_subnormals": False,
    "fused_fma": True,
    "keeps_fma": True,
    "float64": True,
    "converts_f16": True,
    "speculate": True,
}


def test_target_is_a_frozen_hashable_serializable_value():
    target = WgslTarget(max_operations=20_000, **PROBED_OPTIONS)
    restored = WgslTarget(**json.loads(json.dumps(asdict(target))))
    assert {target: "cached"}[restored] == "cached"
    assert restored != WgslTarget()
    with pytest.raises(FrozenInstanceError):
        target.int64 = True


def assert_irrelevant_options_have_no_effect(program):
    base_target = WgslTarget(loop_cap=True, native_floats=False, int64=True)
    if "accumulate" in program.required_features:
        program, _ = lower_accumulation(program, base_target.atomic_bits)
    relevant_options = {name: PROBED_OPTIONS[name] for name in find_relevant_options(program)}
    actual = compile_shader(program, replace(base_target, **relevant_options))
    expected = compile_shader(program, replace(base_target, **PROBED_OPTIONS))
    assert actual.layout == expected.layout
    assert actual.wgsl == expected.wgsl


def test_irrelevant_options_do_not_affect_generated_programs():
    for index in range(60):
        assert_irrelevant_options_have_no_effect(seeded_trial(24, index).program)


@pytest.mark.parametrize("floats", ["exact", "fast"])
def test_irrelevant_options_do_not_affect_any_operator_or_cast(floats, take_sample):
    cases = [
        (types, lambda b, *x, op=op: b.apply(op, *x))
        for op, operator in OPERATORS.items()
        for types in operator.signatures
        if op not in MATH_OPERATORS
    ]
    math_cases = [
        (types, lambda b, *x, op=op: b.apply(op, *x))
        for op in MATH_OPERATORS
        for types in OPERATORS[op].signatures
    ]
    cases += take_sample(math_cases, 9)
    cases += [([source], lambda _, x, t=target: x.cast(t)) for source, target in CASTS["cast"]]
    for types, compute in cases:
        b = Builder(workgroup_size=1, floats=floats)
        result = compute(b, *[b.read_only(f"x{k}", type_)[0] for k, type_ in enumerate(types)])
        b.read_write("out", result.type)[0] = result
        assert_irrelevant_options_have_no_effect(b.build())


def test_prober_runs_only_relevant_probes_once(monkeypatch):
    def build_product_program(type_):
        b = Builder(workgroup_size=1)
        data = b.read_write("data", type_)
        data[0] = data[1] * data[2]
        return b.build()

    def record_probe(compute, *arguments, **options):
        probe_names.append(compute.__name__)
        return run_probe(compute, *arguments, **options)

    context = get_context("wgpu")
    prober = TargetProber(context.device)
    probe_names = []
    run_probe = prober._run_probe
    monkeypatch.setattr(prober, "_run_probe", record_probe)
    with context.lock:
        assert prober.get_target(build_product_program(U32)) == prober.base_target
        assert probe_names == []
        target = prober.get_target(build_product_program(F32))
        assert prober.get_target(build_product_program(F32)) == target
    assert target.native_floats
    assert probe_names.count("apply_operation") == 1
    assert "count_iterations" not in probe_names

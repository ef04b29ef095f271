from importlib.resources import files
from random import Random

import numpy as np
import pytest

from vyre_conform import coverage, reference
from vyre_conform.campaign.runner import run_job
from vyre_conform.mutants import MUTANTS
from vyre_conform.shrink import shrink_trial
from vyre_conform.suites import SUITES, Settings, iter_jobs
from vyre_conform.suites.documents import (
    find_schema_mismatch,
    generate_schema_checks,
    mutate_document,
)
from vyre_conform.suites.invariants import DeterminismCheck, RoundTripCheck
from vyre_conform.trial import Trial, build_elementwise_trial
from vyre_spec import U32, Builder, Tensor, dump_plan, dumps, load_case, loads
from vyre_spec.ops import load_installed_ops
from vyre_spec.program import iter_nodes
from vyre_spec.walk import iter_statements


def test_schema_and_loader_agree_on_mutated_programs_and_cases():
    for check in generate_schema_checks("", Settings(seed=5), range(30)):
        assert check.fault_on(reference) is None, check.text


def test_schema_and_loader_agree_on_mutated_plans():
    compact = next(op for op in load_installed_ops() if op.id == "data_movement.compact")
    (plan, _) = compact.plan([1], [True])
    rng = Random(0)
    empty_programs = [program.model_copy(update={"entry": ()}) for program in plan.programs]
    text = dump_plan(plan.model_copy(update={"programs": tuple(empty_programs)}))
    for document in (text, *(mutate_document(text, rng) for _ in range(150))):
        assert find_schema_mismatch("plan", document) is None, document


def test_case_round_trip_preserves_empty_tensor_shape():
    b = Builder(workgroup_size=1)
    b.read_write("out", Tensor(element=U32, rank=2))
    b.read_write("axis", U32)[0] = b.read_only("x", Tensor(element=U32, rank=3)).dim(2)
    inputs = {"x": np.zeros((2, 0, 7), np.uint32)}
    sizes = {"out": (0, 4), "axis": 1}
    assert RoundTripCheck("", b.build(), 1, inputs, sizes).fault_on(reference) is None


def test_determinism_check_detects_differing_runs_without_expected_output():
    class NondeterministicBackend:
        name = "drifting"
        runs = 0

        def run(self, *_, **__):
            self.runs += 1
            return {"out": np.uint32([self.runs // 3])}

    plain = build_elementwise_trial("", [np.uint32([0])], lambda _, x: {"out": x})
    trial = DeterminismCheck("", plain.program, 1, plain.inputs, plain.sizes, expected={})
    assert "on run 3" in trial.fault_on(NondeterministicBackend())


def test_coverage_counts_only_executed_code():
    def compute(b, x):
        with b.if_(x > 5.0):
            b.apply("floor", x)
        return {"out": b.apply("sin", x)}

    recorder = coverage.CoverageRecorder()
    build_elementwise_trial("", [np.float32([1])], compute).with_expected_output(
        interpreter=recorder.create_interpreter
    )
    missed = coverage.list_uncovered(recorder.bits)
    assert {"floor f32", "mul u64"} <= set(missed)
    assert not {"sin f32", "gt f32", "if", "load read_only f32"} & set(missed)


@pytest.mark.parametrize("strength", ["quick", "exhaustive"])
def test_job_names_are_unique_checkpoint_keys(strength):
    names = [(suite, job.name) for suite, job in iter_jobs(SUITES, Settings(strength=strength))]
    assert len(set(names)) == len(names)


def test_exhaustive_run_covers_all_8_bit_triples():
    jobs = SUITES["laws"](Settings(types=(U32,), strength="exhaustive"))
    job = next(job for job in jobs if "add: associative" in job.name)
    seen = np.zeros((256,) * 3, np.bool_)
    for trial in (check for check in job.checks() if check.law_coverage[0].evidence == ("8-bit",)):
        seen[tuple(trial.inputs[f"x{k}"] for k in range(3))] = True
    assert seen.all()


@pytest.mark.parametrize(
    "name", ["continue_breaks", "index_clamps", "workgroup_leftovers", "loop_one_trip_short"]
)
def test_generated_programs_kill_mutants_and_shrink(name):
    failures = (
        failure
        for job in SUITES["programs"](Settings(programs=2000))
        for failure in run_job(MUTANTS[name], job).failures
    )
    assert next(failures).counterexample.statements <= 6


def test_shrinking_preserves_atomic_order_independence():
    b = Builder(workgroup_size=4)
    storage = b.read_write("cells", U32)
    local_id = b.local_id()
    storage.atomic("xor", local_id, local_id + 1)
    b.read_write("out", U32)[local_id] = storage.atomic("or", local_id, 0)
    trial = Trial("", b.build(), 1, {}, {"cells": 4, "out": 4})

    class FailsOnMixedAtomics:
        name = "wrong"

        def run(self, program, *arguments, **options):
            kinds = {node.op for node in iter_nodes(program) if node.kind == "atomic"}
            if len(kinds) == 2 and program.workgroup_size[0] > 1:
                raise ValueError
            return reference.run(program, *arguments, **options)

    shrunk = shrink_trial(trial, trial.fault_on(FailsOnMixedAtomics()), FailsOnMixedAtomics(), 60)
    indices = [node.index.kind for node in iter_nodes(shrunk.program) if node.kind == "atomic"]
    assert indices.count("local_id") == 2


def test_shrinking_supports_exchanges_of_one_constant():
    class DropsExchangedValues:
        def run(self, program, inputs, **options):
            text = dumps(program).replace('"value":77', '"value":0')
            return reference.run(loads(text), inputs, **options)

    case = files("vyre_conform") / "cases/one_compare_exchange_of_many_succeeds.json"
    shrunk = shrink_trial(
        Trial.from_case(load_case(case.read_bytes())), "differs", DropsExchangedValues(), 60
    )
    assert sum(1 for _ in iter_statements(shrunk.program.entry)) < 10

import json
from importlib.resources import files
from random import Random

import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings

import vyre_spec
from vyre_conform import reference
from vyre_conform.coverage import GROUPS
from vyre_conform.outcome import describe_difference
from vyre_conform.strategies import seeded_trial, trials
from vyre_conform.strategies.budget import Budget
from vyre_conform.strategies.choices import Choices
from vyre_conform.strategies.expressions import ExpressionGenerator
from vyre_conform.trial import Trial
from vyre_spec import OPERATORS, Access
from vyre_spec.operators import ATOMICS, MATH_OPERATORS
from vyre_spec.program import iter_nodes
from vyre_spec.statements import Eval

CASE_SCHEMA = json.loads((files("vyre_spec") / "schemas/case.schema.json").read_bytes())
SEEDED_TRIALS = [seeded_trial(0, index) for index in range(400)]


def assert_valid_and_schedule_independent(trial):
    assert vyre_spec.validate(trial.program) == []
    lockstep_outcome = trial.get_outcome(reference)
    if trial.workgroups[0] < 1000:  # one at a time, the few huge elementwise grids take minutes
        assert (
            describe_difference(trial.get_outcome(reference, schedule="reversed"), lockstep_outcome)
            is None
        )


@settings(max_examples=150)
@given(trials())
def test_drawn_programs_are_valid_race_free_and_schedule_independent(trial):
    assert_valid_and_schedule_independent(trial)


def test_seeded_programs_are_valid_unique_and_reproducible(take_sample):
    for trial in take_sample(SEEDED_TRIALS, 3):
        assert_valid_and_schedule_independent(trial)
    assert len({vyre_spec.program_hash(trial.program) for trial in SEEDED_TRIALS}) == len(
        SEEDED_TRIALS
    )
    assert seeded_trial(0, 7).to_case() == SEEDED_TRIALS[7].to_case()


def test_generator_covers_every_construct():
    generated_nodes = [node for trial in SEEDED_TRIALS for node in iter_nodes(trial.program)]
    kinds = {kind for (kind,) in GROUPS["constructs"]}
    assert {node.kind for node in generated_nodes} == kinds
    applications = ("binary", "unary", "fma", "select")
    operators = {node.op for node in generated_nodes if node.kind in applications}
    assert operators > set(OPERATORS) - set(MATH_OPERATORS)  # the next test covers each of those
    assert {node.op for node in generated_nodes if node.kind == "atomic"} == set(ATOMICS)
    buffers = [buffer for trial in SEEDED_TRIALS for buffer in trial.program.buffers]
    assert {buffer.access for buffer in buffers} == set(Access)
    elements = {getattr(buffer.element, "kind", buffer.element) for buffer in buffers}
    assert elements == {*vyre_spec.Type, "array", "tensor"}


@pytest.mark.parametrize("has_math", [False, True])
def test_expressions_have_every_math_operator_only_if_declared(has_math):
    types = vyre_spec.U32, vyre_spec.BOOL, vyre_spec.I32, vyre_spec.F32
    choices = Choices(Random(0).randrange)
    operators = set()
    for type_ in types[2:] * 3000:
        generator = ExpressionGenerator(choices, types, [], Budget(10_000), has_math=has_math)
        statement = Eval(value=generator.generate_expression(type_, 3))
        operators.update(getattr(node, "op", None) for node in iter_nodes([statement]))
    assert operators & set(MATH_OPERATORS) == set(MATH_OPERATORS if has_math else ())


def test_digests_vary_between_invocations():
    outcomes = [trial.get_outcome(reference) for trial in SEEDED_TRIALS[:200]]
    digests = [
        outcome["digests"]
        for outcome in outcomes
        if isinstance(outcome, dict) and "digests" in outcome
    ]
    is_varied = [len(np.unique(digest)) > 1 for digest in digests if len(digest) > 1]
    assert np.mean(is_varied) > 0.8


def test_case_files_round_trip_and_match_schema(take_sample):
    jsonschema.Draft202012Validator.check_schema(CASE_SCHEMA)
    validator = jsonschema.Draft202012Validator(CASE_SCHEMA)
    for index, trial in take_sample(list(enumerate(SEEDED_TRIALS[:60])), 3):
        text = trial.to_case()
        reloaded = Trial.from_case(vyre_spec.load_case(text))
        assert (
            reloaded.program == trial.program == vyre_spec.loads(vyre_spec.to_wire(trial.program))
        )
        assert reloaded.to_case() == text
        assert reloaded.fault_on(reference) is None
        assert str(trial.program).count("\n") >= len(trial.program.entry)
        if index < 10:
            validator.validate(json.loads(text))


def test_generator_reaches_large_shapes():
    programs = [trial.program for trial in SEEDED_TRIALS]
    assert {257, 384, 1024} <= {program.workgroup_invocations for program in programs}
    assert all(
        trial.may_refuse == (trial.program.workgroup_invocations > 256) for trial in SEEDED_TRIALS
    )
    elements = [buffer.element for program in programs for buffer in program.buffers]
    assert {getattr(element, "rank", 1) for element in elements} == set(range(1, 9))
    sizes = [size for trial in SEEDED_TRIALS for size in trial.sizes.values()]
    assert max(size for size in sizes if isinstance(size, int)) > 1 << 20
    long_loops = [
        node
        for program in programs
        for node in iter_nodes(program)
        if node.kind == "loop"
        and node.start.kind == node.stop.kind == "lit"
        and node.stop.value - node.start.value > 30
    ]
    assert {"break", "continue"} <= {
        node.kind for loop in long_loops for node in iter_nodes(loop.body)
    }

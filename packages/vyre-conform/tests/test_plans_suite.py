"""Tests of `reference.run_plan` and of the plans suite."""

from contextlib import closing
from functools import cache
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest

from vyre_conform import reference
from vyre_conform.backends import connect_backend
from vyre_conform.mutants import MUTANTS
from vyre_conform.suites import SUITES, Settings
from vyre_conform.suites.plans.building import build_plan, declare_input, make_dispatch
from vyre_spec import U32, ArgumentError, PlanError, TrapError, dump_plan
from vyre_spec.plan_models.sizes import SIZE_OPS
from vyre_spec.plans import Allocate, BindingLimit, Constants, Step

COUNTING_BACKEND = """
import numpy

class Counting:
    name = "counting"
    run = print
    plans = []
    def run_plan(self, plan, inputs, *, sizes):
        self.plans.append(plan)
        return {"count": numpy.uint32([sum(seen is plan for seen in self.plans)])}
"""


@cache
def get_checks():
    return {check.about: check for job in SUITES["plans"](Settings()) for check in job.checks()}


def run_reference(about, **inputs):
    outputs = reference.run_plan(get_checks()[about].plan, inputs)
    return {name: array.tolist() for name, array in outputs.items()}


@pytest.mark.parametrize(
    ("about", "x", "expected"),
    [
        ("An allocation is zero in each run.", [5, 6], {"out": [6, 7]}),
        ("Reads in and out of bounds.", [5, 6, 7], {"out": [5, 7, 0, 0, 0]}),
        ("Truncation of a read-only input.", [5, 6, 7], {"out": [6, 1, 1]}),
        ("The iteration count is evaluated once.", [5, 6, 7], {"out": [73, 67, 13]}),
        ("A loop until a dispatch converges.", [3, 1], {"data": [0, 0], "out": [34]}),
        # The chunks have 256, 44 and 0 elements, and 1, 2 and 3 workgroups.
        ("Whole, partial and empty chunks.", [0] * 300,
         {"out": [0] * 256 + [1] * 44, "sums": [6, 344, 14, 6, 6]}),
    ],
)  # fmt: skip
def test_reference_gives_known_outputs(about, x, expected):
    assert run_reference(about, x=x) == expected


def test_reference_raises_first_error():
    with pytest.raises(TrapError, match="200 exceeds the bound"):
        run_reference("The first dispatch that traps is reported.", x=[20, 200])
    with pytest.raises(PlanError, match="did not finish in 5 iterations"):
        run_reference("A loop until a dispatch converges.", x=[31])
    with pytest.raises(ArgumentError, match="'x' is missing"):
        run_reference("No outputs.")


def test_reference_takes_binding_limit_and_run_options():
    steps = [
        Constants(name="limit", values=(BindingLimit(),)),
        Allocate(name="sums", element=U32, length=1),
        make_dispatch("measure", 1, source="x", sums="sums"),
    ]
    plan = build_plan([declare_input("x")], steps, ["limit"])
    assert reference.run_plan(plan, {"x": []}, binding_limit=1024)["limit"].tolist() == [1024]
    with pytest.raises(reference.BoundsError):
        reference.run_plan(plan, {"x": []}, check=["bounds"])


def test_suite_has_every_step_and_size():
    text = "".join(dump_plan(check.plan).partition('"steps"')[2] for check in get_checks().values())
    step_kinds = [model.model_fields["kind"].default for model in get_args(get_args(Step)[0])]
    tags = [*step_kinds, *SIZE_OPS, "buf_len", "var", "binding_limit", "piece", "until"]
    assert [tag for tag in tags if f'"{tag}"' not in text] == []


def test_backend_without_run_plan_passes_on_the_host_executor():
    backend = SimpleNamespace(name="programs only", run=reference.run)
    assert list(filter(None, (check.fault_on(backend) for check in get_checks().values()))) == []


@pytest.mark.usefixtures("default_device")
def test_device_passes_and_replays_launch_graphs(monkeypatch):
    from vyre.backends.registry import get_default_backend
    from vyre.runtime.launch_graph import LaunchGraph

    replay = LaunchGraph.replay
    launch_counts = []
    monkeypatch.setattr(
        LaunchGraph,
        "replay",
        lambda graph, *arguments: (
            launch_counts.append(len(graph.launches)) or replay(graph, *arguments)
        ),
    )
    backend = get_default_backend()
    assert list(filter(None, (check.fault_on(backend) for check in get_checks().values()))) == []
    assert any(launch_counts)


def test_run_plan_that_always_raises_fails_every_check():
    assert all(check.fault_on(MUTANTS["plan_always_raises"]) for check in get_checks().values())
    check = get_checks()["No steps."]
    assert (check.track, check.required_features) == ("integer", frozenset())


def test_failure_names_run_arguments_and_steps():
    mismatch = get_checks()["A constant of 2^32."].fault_on(MUTANTS["plan_constants_wrap"])
    assert mismatch.split("\n  | ") == [
        "run 3: raised no PlanError, although constants step 'wide': value 4294967296 exceeds the "
        "u32 maximum 4294967295",
        "given x = [3, 4]",
        "plan",
        "read_only x: u32[]",
        "steps:",
        "    constants one = [1]",
        "    allocate out: u32[5]",
        "    constants wide = [(len(x) - 1) + 4294967295]",
        "outputs: out",
    ]


def test_extra_output_fails():
    def run_plan(plan, inputs, *, sizes):
        return reference.run_plan(plan, inputs, sizes=sizes) | {"x": np.uint32([])}

    mismatch = get_checks()["No outputs."].fault_on(SimpleNamespace(run_plan=run_plan))
    assert mismatch.startswith("run 1: returned the buffers ['x'], expected []")


def test_host_executor_rejects_result_of_wrong_shape():
    backend = SimpleNamespace(name="short", run=lambda *_, **__: {"target": np.uint32([1])})
    mismatch = get_checks()["No outputs."].fault_on(backend)
    assert "'target' of 'accumulate' with shape (1,), expected (600,)" in mismatch


def test_worker_passes_on_plan_errors():
    with closing(connect_backend("reference", 120)) as backend:
        assert get_checks()["A misaligned chunk."].fault_on(backend) is None


def test_worker_reuses_plan_object(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "counting.py").write_text(COUNTING_BACKEND)
    first, second = (get_checks()[about].plan for about in ("No steps.", "No outputs."))
    with closing(connect_backend("counting:Counting", 120)) as backend:
        runs = [backend.run_plan(plan, {}, sizes={}) for plan in (first, second, first)]
    assert [outputs["count"].item() for outputs in runs] == [1, 1, 2]

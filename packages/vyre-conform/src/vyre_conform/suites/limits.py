"""Checks programs at the language's limits.

Beyond WebGPU's limits, a backend must return the correct result or raise an error.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

import numpy as np

from vyre_conform.suites.job import Job, Settings
from vyre_conform.trial import Trial
from vyre_spec import U32, Builder, limits


def generate_jobs(settings: Settings) -> Iterator[Job]:
    yield Job.create(
        "Statements nested as deep as they may be", _generate_single_trial, _build_nested_statements
    )
    yield Job.create(
        "Calls nested as deep as they may be", _generate_single_trial, _build_nested_calls
    )
    for axis in range(3):
        yield Job.create(
            f"More than 65,535 workgroups on axis {axis}",
            _generate_single_trial,
            _build_long_axis,
            axis,
        )
    yield Job.create("A launch that fills a GPU", _generate_single_trial, _build_large_launch)
    yield Job.create(
        "The largest workgroup",
        _generate_single_trial,
        _build_shared_memory_exchange,
        limits.MAX_WORKGROUP_INVOCATIONS,
        1,
    )
    yield Job.create(
        "256 KiB of workgroup memory",
        _generate_single_trial,
        _build_shared_memory_exchange,
        64,
        1024,
    )
    yield Job.create("A loop of 70,000 trips", _generate_single_trial, _build_long_loops, 1, 70_000)
    yield Job.create(
        "Three loops of 22,000 trips", _generate_single_trial, _build_long_loops, 3, 22_000
    )


def _generate_single_trial(
    name: str, build_trial: Callable[..., Trial], *arguments: int
) -> Iterator[Trial]:
    yield build_trial(f"{name}.", *arguments)


def _build_nested_statements(about: str) -> Trial:
    b = Builder(workgroup_size=64)
    out = b.read_write("out", U32)
    invocation_id = b.invocation_id()
    with ExitStack() as branches:
        for depth in range(limits.MAX_STATEMENT_DEPTH):
            branches.enter_context(b.if_(invocation_id > depth))
            out[invocation_id] = depth + 1
    return Trial(about, b.build(), 1, {}, {"out": 64})


def _build_nested_calls(about: str) -> Trial:
    b = Builder(workgroup_size=4)
    function = b.function("f0", {"x": U32}, lambda _, x: x + 1)
    for depth in range(1, limits.MAX_CALL_DEPTH):
        function = b.function(f"f{depth}", {"x": U32}, lambda c, x, f=function: c.call(f, x) * 3)
    b.read_write("out", U32)[b.invocation_id()] = b.call(function, b.invocation_id())
    return Trial(about, b.build(), 1, {}, {"out": 4})


def _build_long_axis(about: str, axis: int) -> Trial:
    b = Builder(workgroup_size=1)
    workgroup_count = 66_000
    b.read_write("out", U32)[workgroup_count - 1 - b.workgroup_id(axis)] = b.invocation_id(
        axis
    ) + b.num_workgroups(axis)
    return Trial(
        about,
        b.build(),
        [workgroup_count if index == axis else 1 for index in range(3)],
        {},
        {"out": 600},
    )


def _build_large_launch(about: str) -> Trial:
    """Build a trial, described by `about`, with a launch of 2^21 invocations.

    Backends may optimize large launches differently.
    """
    b = Builder(workgroup_size=256)
    data = b.read_write("data", U32)
    invocation_id = b.invocation_id()
    data[invocation_id] = data[invocation_id] * 3 + invocation_id
    return Trial(about, b.build(), 1 << 13, {"data": np.arange(150_001, dtype=np.uint32)})


def _build_shared_memory_exchange(about: str, workgroup_size: int, stride: int) -> Trial:
    b = Builder(workgroup_size=workgroup_size)
    shared = b.workgroup("shared", U32, workgroup_size * stride)
    local_id = b.local_id()
    shared[local_id * stride] = local_id + 1
    b.barrier()
    b.read_write("out", U32)[local_id] = shared[(workgroup_size - 1 - local_id) * stride]
    return Trial(about, b.build(), 1, {}, {"out": workgroup_size}, may_refuse=True)


def _build_long_loops(about: str, loop_count: int, trip_count: int) -> Trial:
    """Build a trial, described by `about`, with `loop_count` loops of `trip_count` iterations.

    The expected output is precomputed, because the reference would be slow to compute it.
    """
    b = Builder(workgroup_size=1)
    stop = b.read_only("stop", U32)[0]
    total = b.var(0)
    for _ in range(loop_count):
        with b.loop(stop) as k:
            total.set(
                total.max(k) + 1
            )  # a compiler would replace a plain counter with its closed form
    b.read_write("out", U32)[0] = total
    inputs = {"stop": np.array([trip_count], np.uint32)}
    expected = {"out": np.array([loop_count * trip_count], np.uint32)}
    return Trial(about, b.build(), 1, inputs, {"out": 1}, expected, may_refuse=True)

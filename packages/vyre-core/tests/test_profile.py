"""`vyre.profile`. The emulated CUDA driver, whose clock is exact, tests the durations too."""

import threading

import numpy as np
import pytest

import vyre
from vyre.backends.registry import get_context
from vyre.backends.wgpu.timer import TimestampTimer
from vyre.runtime.launch_timer import MAX_INTERVALS, HostTimer
from vyre.runtime.profiling import Profile


@vyre.kernel
def increment(values: vyre.InOut[vyre.u32]) -> None:
    values[vyre.invocation_id()] += 1


@vyre.elementwise
def square(x):
    return x * x


def get_launch_counts(profile):
    return {row.name: row.launch_count for row in profile.rows}


def test_kernels_and_elementwise_functions_are_counted(default_device):
    values = vyre.to_device(np.zeros(4096, np.uint32))
    launch_count = MAX_INTERVALS + 3
    increment[4096](values)
    with vyre.profile() as profile:
        for _ in range(launch_count):
            increment[4096](values)
        squares = square(values)
    increment[4096](values)
    assert get_launch_counts(profile) == {"increment": launch_count, "square": 1}
    assert set(squares.numpy().tolist()) == {(launch_count + 1) ** 2}
    for row in profile.rows:
        assert row.device == values.device
        assert row.mean_seconds == row.total_seconds / row.launch_count > 0


def test_replayed_plan_counts_as_its_first_run(default_device):
    host_values = np.arange(100_000, dtype=np.uint32)
    values = vyre.to_device(host_values)
    launch_counts = []
    for _ in range(12):
        with vyre.profile() as profile:
            total = vyre.ops.reduce.sum(values)
        assert total.numpy() == host_values.sum()
        launch_counts.append(get_launch_counts(profile))
    assert launch_counts[0]
    assert launch_counts == [launch_counts[0]] * 12
    assert all(name.isidentifier() for name in launch_counts[0])


def test_nested_profiles_threads_and_exceptions(default_device):
    values = np.zeros(8, np.uint32)
    with vyre.profile() as outer:
        increment[8](values)
        assert get_launch_counts(outer) == {"increment": 1}
        with pytest.raises(vyre.TrapError), vyre.profile() as inner:
            increment[9](values)
        thread = threading.Thread(target=square, args=(values,))
        thread.start()
        thread.join()
    assert get_launch_counts(inner) == {"increment": 1}
    assert get_launch_counts(outer) == {"increment": 2, "square": 1}


def test_no_timer_is_used_outside_a_profile(default_device, monkeypatch):
    with vyre.profile():
        pass
    monkeypatch.setattr(get_context().launcher, "profiler", None)
    assert square(np.uint32([3])).tolist() == [9]


def test_wgpu_uses_timestamps_if_it_has_them(monkeypatch):
    device = get_context("wgpu").device
    has_timestamps = "timestamp-query-inside-encoders" in device.gpu.features
    assert isinstance(device.create_timer(), TimestampTimer if has_timestamps else HostTimer)
    monkeypatch.setattr(type(device.gpu), "features", set())
    assert isinstance(device.create_timer(), HostTimer)


def test_table_format():
    profile = Profile()
    assert str(profile) == "kernel  device  launches  total ms  mean us  share"
    profile.add_launch("scale", "cpu", 0.0005)
    profile.add_launch("reduce_tiles 0123456789ab", "cuda:0", 0.001)
    profile.add_launch("reduce_tiles ba9876543210", "cuda:0", 0.0005)
    assert str(profile).splitlines() == [
        "kernel        device  launches  total ms  mean us  share",
        "reduce_tiles  cuda:0         2     1.500    750.0  75.0%",
        "scale         cpu            1     0.500    500.0  25.0%",
    ]

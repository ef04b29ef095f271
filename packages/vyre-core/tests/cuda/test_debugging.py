"""`print` and `vyre.profile` on the emulated driver, where every launch takes 250 ms."""

import numpy as np
import pytest

import vyre
from vyre.runtime.launch_timer import MAX_INTERVALS


def test_profile_reports_the_time_between_events(driver):
    @vyre.elementwise
    def negate(x):
        return -x

    x = vyre.to_device(np.int32([1]))
    launch_count = MAX_INTERVALS + 2
    with vyre.profile() as profile:
        for _ in range(launch_count):
            negate(x)
    assert profile.rows == [("negate", "cuda:0", launch_count, 0.25 * launch_count)]
    assert profile.rows[0].mean_seconds == 0.25


def test_profile_times_each_launch_of_a_graph(driver):
    def count_calls_of_sum():
        driver.calls.clear()
        assert int(vyre.ops.reduce.sum(x)) == 49_995_000
        return driver.count_calls("cuGraphLaunch"), driver.count_calls("cuEventRecord")

    x = vyre.to_device(np.arange(10_000, dtype=np.uint32))
    assert [count_calls_of_sum() for _ in range(10)][-1] == (1, 0)
    with vyre.profile() as profile:
        assert count_calls_of_sum() == (0, 4)
    assert [row[2:] for row in profile.rows] == [(2, 0.5)]
    assert count_calls_of_sum() == (1, 0)


def test_print_on_tensors_is_repeated_and_precedes_a_trap(torch, capsys):
    @vyre.kernel
    def increment(values: vyre.InOut[vyre.i32]) -> None:
        values[0] += 1
        print(values[0])
        assert values[0] < 3

    tensor = torch.Tensor(np.int32([0]))
    increment[1](tensor)
    increment[1](tensor)
    with pytest.raises(vyre.TrapError):
        increment[1](tensor)
    assert capsys.readouterr().out == "1\n2\n3\n"

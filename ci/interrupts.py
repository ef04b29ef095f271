"""Interrupts uploads, launches, ops, compiles and reads at random times, and checks every value.

Usage: python ci/interrupts.py [COUNT] [--seed SEED]

A signal handler raises the exceptions. The exit status is 0 only if each one reached the caller,
and every device array kept its expected value. `VYRE_DEVICE` selects the device.
"""

import argparse
import faulthandler
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter

import numpy as np

import vyre
from vyre import ops

COUNTER_LENGTH = 300
UPLOAD_LENGTHS = (1, 100, 20_000, 100_000, 1_200_000)
"""They cover wgpu's upload paths: the parameter ring, the queue, a staging buffer, and threads."""
TRIAL_TIMEOUT_SECONDS = 120


@vyre.kernel
def increment(values: vyre.InOut[vyre.u32]) -> None:
    values[vyre.invocation_id()] += 1


@vyre.kernel
def checked_increment(values: vyre.InOut[vyre.u32], limit: vyre.u32) -> None:
    index = vyre.invocation_id()
    assert values[index] < limit
    values[index] += 1


@vyre.kernel
def multiply(factor: vyre.Const[int], values: vyre.In[vyre.u32], out: vyre.Out[vyre.u32]) -> None:
    out[vyre.invocation_id()] = values[vyre.invocation_id()] * factor


@vyre.elementwise
def double(value):
    return value * 2


class Interrupter:
    def __init__(self):
        self.is_armed = False
        self.raised = None
        self.exception_type = KeyboardInterrupt
        signal.signal(signal.SIGALRM, self.raise_if_armed)

    def raise_if_armed(self, *_):
        if self.is_armed:
            self.is_armed = False
            self.raised = self.exception_type()
            raise self.raised

    def call_with_interrupt(self, function, delay_seconds, exception_type):
        """Call `function`, and interrupt it with `exception_type` after `delay_seconds`.

        Return whether the exception was raised.
        """
        self.raised = None
        self.exception_type = exception_type
        caught = None
        try:
            self.is_armed = True
            signal.setitimer(signal.ITIMER_REAL, delay_seconds)
            function()
            self.is_armed = False
        except exception_type as error:
            caught = error
        finally:
            self.is_armed = False
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert caught is self.raised, f"{self.raised!r} did not reach the caller"
        return caught is not None


class Workload:
    """Each `prepare_` method returns an action. An action records what it has completed."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.generator = np.random.default_rng(seed)
        self.counter = vyre.to_device(np.zeros(COUNTER_LENGTH, np.uint32))
        self.started_count = 0
        self.returned_count = 0
        self.results = []
        """Pairs of an array that a call returned and its expected value."""
        self.invalid_arrays = []

    def create_values(self, length):
        return self.generator.integers(1000, size=length, dtype=np.uint32)

    def add_to_counter(self, launch):
        self.started_count += 1
        launch()
        self.returned_count += 1

    def prepare_upload(self, variant):
        values = self.create_values(UPLOAD_LENGTHS[variant])
        return lambda: self.results.append((vyre.to_device(values), values))

    def prepare_read(self, variant):
        values = self.create_values(UPLOAD_LENGTHS[variant])
        array = vyre.to_device(values)
        self.results.append((array, values))
        return lambda: self.results.append((array.numpy(), values))

    def prepare_launch(self, variant):
        launches = (
            lambda: increment[COUNTER_LENGTH](self.counter),
            lambda: checked_increment[COUNTER_LENGTH](self.counter, 1 << 31),
            lambda: self.counter.__iadd__(1),
        )

        def launch_many():
            for _ in range((3, 3, 3, 300, 300)[variant]):  # 300 fill a batch
                self.add_to_counter(launches[variant % 3])

        return launch_many

    def prepare_op(self, variant):
        values = self.create_values(5000)
        function, expected = (
            (double, values * 2),
            (ops.reduce.max, values.max()),
            (ops.scan.prefix_sum, values.cumsum()),
            (lambda array: ops.data_movement.gather(array, array), values[values]),
            (lambda array: array < 500, values < 500),
        )[variant]
        argument = self.random.choice([values, vyre.to_device(values)])
        return lambda: self.results.append((function(argument), expected))

    def prepare_compile(self, _):
        values = self.create_values(100)
        factor = self.random.randrange(3, 1 << 20)
        out = vyre.to_device(values)

        def compile_and_launch():
            multiply[len(values)](factor, values, out)
            self.results.append((out, values * factor))

        return compile_and_launch

    def prepare_trap(self, _):
        array = vyre.to_device(self.create_values(10))
        checked_increment[len(array)](array, 0)
        self.invalid_arrays.append(array)

        def read_and_reuse():
            try:
                vyre.synchronize()
            except vyre.TrapError:
                self.invalid_arrays.append(double(array))

        return read_and_reuse

    def verify_results(self):
        for array in self.invalid_arrays:
            try:
                array.numpy()
            except vyre.TrapError:
                continue
            raise AssertionError("an invalid array was read without an error")
        self.invalid_arrays.clear()
        for actual, expected in self.results:
            np.testing.assert_array_equal(np.asarray(actual), expected)
        self.results.clear()
        # A launch that was interrupted ran wholly or not at all.
        (count,) = set(self.counter.numpy().tolist())
        assert self.returned_count <= count <= self.started_count, "a launch was lost or repeated"
        self.started_count = count
        self.returned_count = count


def run_trials(interrupt_count, seed):
    workload = Workload(seed)
    interrupter = Interrupter()
    weights = {"upload": 5, "read": 5, "launch": 5, "op": 5, "trap": 1, "compile": 1}
    durations = {}
    counts = Counter()
    while counts.total() < interrupt_count:
        faulthandler.dump_traceback_later(TRIAL_TIMEOUT_SECONDS, exit=True)
        (kind,) = workload.random.choices(list(weights), list(weights.values()))
        variant = workload.random.randrange(5)
        workload.add_to_counter(lambda: increment[COUNTER_LENGTH](workload.counter))
        action = getattr(workload, f"prepare_{kind}")(variant)
        # The estimate follows the action's duration: it grows if the interrupt came in time.
        duration = durations.get((kind, variant), 0.001)
        delay_seconds = workload.random.uniform(1e-6, duration)
        exception_type = workload.random.choice([KeyboardInterrupt, SystemExit, TimeoutError])
        start_time = time.perf_counter()
        if interrupter.call_with_interrupt(action, delay_seconds, exception_type):
            counts[kind] += 1
            durations[kind, variant] = duration * (2 if kind == "compile" else 1.2)
            if kind == "compile":
                action()  # nothing that was cached halfway may be used
        else:
            durations[kind, variant] = 1.2 * (time.perf_counter() - start_time)
        # Without a check in between, the next interrupt can hit the recovery from this one.
        if kind == "trap" or workload.random.random() < 0.5:
            workload.verify_results()
    workload.verify_results()
    faulthandler.cancel_dump_traceback_later()
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", nargs="?", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    faulthandler.enable(sys.stderr)
    with tempfile.TemporaryDirectory() as cache_directory:  # each kernel is used once
        os.environ["VYRE_CACHE_DIR"] = cache_directory
        counts = run_trials(options.count, options.seed)
    summary = ", ".join(f"{kind} {count:,}" for kind, count in sorted(counts.items()))
    print(f"{counts.total():,} interrupts, and no wrong value: {summary}")

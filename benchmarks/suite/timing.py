"""The timer, and the rule that credits a CPU baseline with the machine's cores."""

import math
import os
import statistics
import time
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

CORE_COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
TARGET_SECONDS = 0.03
"""The time that `measure_seconds` aims to spend in the batches whose median it takes."""
_BATCH_SECONDS = 0.008
_MAX_BATCH_SIZE = 50
_IDLE_SECONDS = 1.0
_WARM_UP_SECONDS = 0.5

_device_lock = nullcontext()
_last_release_time = SimpleNamespace(value=math.inf)


def time_call(call, wait=None):
    """Return the result of `call`, and the seconds that it and `wait` took."""
    start = time.perf_counter()
    result = call()
    if wait:
        wait()
    return result, time.perf_counter() - start


def measure_seconds(call, wait=None, *, batch_size=None):
    """Return the median seconds per `call`, over batches that each end with `wait`.

    A batch is one call if there is no `wait`. Otherwise it has `batch_size` calls, or by default
    as many as fit in 8 ms. A call slower than `TARGET_SECONDS` gives its best of up to three runs.
    """

    def time_batch(call_count):
        def run_batch():
            for _ in range(call_count):
                call()

        return time_call(run_batch, wait)[1] / call_count

    # The second and third calls of a plan still record its replay.
    best_seconds = time_batch(1)
    if best_seconds < 20 * TARGET_SECONDS:
        best_seconds = min(best_seconds, time_batch(1), time_batch(1))
    if batch_size:
        return statistics.median(time_batch(batch_size) for _ in range(5))
    batch_size = min(int(_BATCH_SECONDS / best_seconds) + 1, _MAX_BATCH_SIZE) if wait else 1
    batch_count = min(int(TARGET_SECONDS / (batch_size * best_seconds)), 3 if wait else 41)
    return statistics.median([time_batch(batch_size) for _ in range(batch_count)] or [best_seconds])


def measure_interleaved(*calls_and_waits, batch_size=None, warm_up_seconds=0.1, round_count=3):
    """Return the seconds per call of each `(call, wait)` in `calls_and_waits`.

    After `warm_up_seconds` of each, they are measured in alternation, so that a change of clock
    speed affects all alike. Each gets the best of `round_count` rounds. `batch_size` goes to
    `measure_seconds`.
    """
    for call, wait in calls_and_waits:
        warm_up(call, wait, warm_up_seconds)
    rounds = [
        [measure_seconds(call, wait, batch_size=batch_size) for call, wait in calls_and_waits]
        for _ in range(round_count)
    ]
    return [min(samples) for samples in zip(*rounds, strict=True)]


def scale_to_cores(sample_seconds, repeat_count):
    """Return the seconds credited to a CPU baseline for `repeat_count` copies of a sample.

    One copy takes `sample_seconds` on one core. The copies are assumed to scale perfectly over the
    cores.
    """
    return sample_seconds * repeat_count / min(repeat_count, CORE_COUNT)


def warm_up(call, wait, seconds=_WARM_UP_SECONDS):
    """Repeat `call` and `wait` for `seconds`. An idle GPU can be five times slower at first."""
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        time_call(call, wait)


def share_device_lock(lock, last_release_time):
    """Make `lock_device` use `lock` and `last_release_time`, which all workers share."""
    global _device_lock, _last_release_time
    _device_lock = lock
    _last_release_time = last_release_time


@contextmanager
def lock_device():
    """Keep other workers off the device. Yield whether it has been idle for over a second."""
    with _device_lock:
        yield time.monotonic() - _last_release_time.value > _IDLE_SECONDS
        _last_release_time.value = max(_last_release_time.value, time.monotonic())

"""Interrupts the runtime at every call and return in turn. Signal handlers run at such points."""

import gc
import sys
from contextlib import suppress
from functools import partial
from itertools import count

import numpy as np
import pytest

import vyre
from vyre.backends.registry import get_context
from vyre.runtime import accumulating_launch
from vyre.runtime.device import InterruptedLaunchError


@vyre.kernel
def increment_below_limit(values: vyre.InOut[vyre.u32], limit: vyre.u32) -> None:
    assert values[0] < limit
    values[0] += 1


def call_with_interrupt(function, event_index):
    """Call `function`, and raise KeyboardInterrupt at its profiler event number `event_index`.

    Return whether it got as far as the interrupt, which must reach the caller.
    """
    event_count = 0

    def raise_at_event(frame, event, callee):
        nonlocal event_count
        # Python runs no handler between taking a lock and entering its block.
        if event == "call" or (event == "c_return" and callee.__name__ != "__enter__"):
            event_count += 1
            if event_count == event_index:
                raise KeyboardInterrupt

    try:
        gc.disable()  # or the finalizer of another test's garbage could get the interrupt
        sys.setprofile(raise_at_event)
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
        gc.enable()
    assert event_count < event_index, "the interrupt was swallowed"
    return False


@pytest.mark.parametrize("upload_length", [1, 10_000, 100_000])
@pytest.mark.usefixtures("default_device")
def test_an_interrupt_at_any_point_keeps_every_value_and_every_trap(upload_length):
    counter = vyre.to_device(np.uint32([0]))
    values = np.arange(upload_length, dtype=np.uint32)
    expected_count = 0

    def use_device():
        increment_below_limit[1](counter, 1 << 31)
        returned.append(vyre.to_device(values + expected_count))
        with suppress(vyre.TrapError):
            counter.numpy()

    for event_index in count(1):
        returned = []
        invalid = vyre.to_device(np.uint32([5]))
        increment_below_limit[1](invalid, 0)
        increment_below_limit[1](counter, 1 << 31)
        expected_count += 1
        was_interrupted = call_with_interrupt(use_device, event_index)
        with pytest.raises(vyre.TrapError):
            invalid.numpy()
        for array in returned:
            assert np.array_equal(array.numpy(), values + expected_count)
        actual_count = counter.item()
        assert actual_count - expected_count in ((1,) if returned else (0, 1))
        expected_count = actual_count
        if not was_interrupted:
            break
    assert event_index > 100


@vyre.kernel
def add_and_count(
    term: vyre.f32, total: vyre.InOut[vyre.f32], visits: vyre.InOut[vyre.u32]
) -> None:
    vyre.atomic_add(total, 0, term)
    visits[0] += 1


@pytest.mark.sample(3)
@pytest.mark.parametrize("is_rerun", [True, False])
@pytest.mark.usefixtures("default_device")
def test_an_interrupted_accumulation_is_whole_or_absent_or_invalid(is_rerun, monkeypatch):
    if is_rerun:  # the term is outside the window of limbs
        monkeypatch.setattr(accumulating_launch, "_MAX_FULL_RANGE_BYTES", 0)
    term = 2.0**100
    context = get_context()

    def create_outputs():
        with context.lock:
            context.launcher.clear_cache()
        outputs = vyre.to_device(np.float32([0])), vyre.to_device(np.uint32([0]))
        add_and_count[1](1, *outputs)
        return outputs

    for event_index in count(1):
        total, visits = create_outputs()
        assert total.item() == 1, "the interrupted launch left a term in the scratch memory"
        launch = partial(add_and_count[1], term, total, visits)
        if not call_with_interrupt(launch, event_index):
            break
        with suppress(InterruptedLaunchError):
            assert (total.item(), visits.item()) in ((1, 1), (term, 2))
    assert (total.item(), visits.item()) == (term, 2)

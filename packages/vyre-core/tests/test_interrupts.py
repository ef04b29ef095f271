"""A short, seeded run of `ci/interrupts.py`, and the guard that it depends on."""

import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from vyre_spec.signals import preserve_interrupts

SCRIPT_PATH = Path(__file__).parents[3] / "ci" / "interrupts.py"


@pytest.mark.usefixtures("default_device")
def test_random_interrupts_lose_no_value_and_no_exception():
    argv = [sys.executable, SCRIPT_PATH, "200", "--seed", "1"]
    finished = subprocess.run(argv, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.startswith("200 interrupts, and no wrong value")


def swallow_interrupt():
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def replace_interrupt_with_error():
    swallow_interrupt()
    raise ValueError("the interrupt became another error")


@pytest.mark.parametrize("function", [swallow_interrupt, replace_interrupt_with_error])
def test_a_lost_interrupt_is_raised_at_the_end_of_the_block(function):
    original_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), preserve_interrupts():
            function()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, original_handler)


def test_a_generator_that_an_interrupt_abandons_is_closed_with_the_block():
    events = []

    def hold_resource():
        try:
            yield
        finally:
            events.append("closed")

    def abandon_generator():
        generator = hold_resource()
        next(generator)
        signal.raise_signal(signal.SIGINT)

    original_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught, preserve_interrupts():
            abandon_generator()
    finally:
        signal.signal(signal.SIGINT, original_handler)
    assert caught.value.__traceback__
    assert events == ["closed"]

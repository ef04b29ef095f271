"""The CPU's thread pool: cores, the GIL, signals, `fork` and the floating-point mode."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import vyre
from vyre.backends.cpu.scheduler import get_thread_count
from vyre.backends.registry import get_context
from vyre_spec import BackendError

PRELUDE = """
import os, signal, threading, time
import numpy as np
import vyre
from vyre import InOut, u32

@vyre.kernel
def stir(x: InOut[u32], outer_count: u32, inner_count: u32):
    i = vyre.invocation_id()
    state = x[i]
    for _ in range(outer_count):
        for _ in range(inner_count):
            state = (state ^ (state >> 7)) * 5 + 1
    x[i] = state

def check_large_launch():
    x = np.arange(1 << 18, dtype=np.uint32)
    expected = (x ^ (x >> 7)) * 5 + 1
    stir[len(x)](x, 1, 1)
    assert np.array_equal(x, expected)

def count_threads():
    return len(os.listdir("/proc/self/task"))
"""


@pytest.fixture
def run_script(tmp_path):
    def run_on_four_threads(body):
        path = tmp_path / "script.py"
        path.write_text(PRELUDE + textwrap.dedent(body))
        environment = os.environ | {"VYRE_DEVICE": "cpu", "VYRE_NUM_THREADS": "4"}
        finished = subprocess.run(
            [sys.executable, "-W", "ignore::DeprecationWarning", path],
            env=environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (finished.returncode, finished.stderr) == (0, "")
        return finished.stdout

    return run_on_four_threads


def test_only_a_large_launch_starts_workers_and_a_forked_child_has_its_own(run_script):
    output = run_script("""
        stir[64](np.zeros(64, np.uint32), 1, 1)
        resident = vyre.to_device(np.arange(4, dtype=np.uint32))
        thread_count = count_threads()
        for _ in range(50):
            check_large_launch()
        print(count_threads() - thread_count, flush=True)
        if os.fork() == 0:
            check_large_launch()
            assert vyre.ops.reduce.sum(resident).item() == 6
            raise SystemExit(7)
        check_large_launch()
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert output.split() == ["3", "7"]


def test_a_signal_ends_a_launch_only_if_its_handler_raises(run_script):
    """The timer is a Python thread, so it runs only if the launch has released the GIL."""
    output = run_script("""
        def interrupt_launch(count, x):
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
            try:
                stir[count](x, 1 << 31, 60_000)
            except KeyboardInterrupt as interrupt:
                return getattr(interrupt, "__notes__", [])

        signal.signal(signal.SIGINT, signal.default_int_handler)
        check_large_launch()
        print(interrupt_launch(1, np.zeros(1, np.uint32)))
        resident = vyre.to_device(np.zeros(4096, np.uint32))
        print(interrupt_launch(4096, resident))
        vyre.synchronize()
        try:
            resident.numpy()
        except vyre.VyreError as error:
            print(error.cause)
        check_large_launch()

        expected = np.zeros(64, np.uint32)
        stir[64](expected, 500, 60_000)
        calls = []
        signal.signal(signal.SIGALRM, lambda *_: calls.append(None))
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        x = np.zeros(64, np.uint32)
        stir[64](x, 500, 60_000)
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(bool(calls), np.array_equal(x, expected))
    """)
    assert output.splitlines() == [
        "['x may hold partial results']",
        "[]",
        "the launch that writes this array was interrupted",
        "True True",
    ]


def test_subnormals_survive_another_librarys_flush_to_zero_mode():
    scheduler = get_context("cpu").device.scheduler
    flush_to_zero = 0x9FC0 if get_context("cpu").device.target.is_x86 else 1 << 24
    halve = vyre.elementwise(lambda x: x * 0.5)
    x = np.full(1 << 18, 8, np.uint32).view(np.float32)
    with scheduler.use_default_float_mode():
        scheduler._restore_float_mode(flush_to_zero)
        halves = halve(x, backend="cpu")
        flushed = x[:4] * np.float32(0.5)
    assert set(halves.view(np.uint32).tolist()) == {4}
    assert not flushed.view(np.uint32).any(), "the caller's mode was not restored"


@pytest.mark.parametrize("text", ["0", "-1", "two", "1.5", "1025", "²"])
def test_an_invalid_thread_count_is_named(text, monkeypatch):
    monkeypatch.setenv("VYRE_NUM_THREADS", text)
    with pytest.raises(BackendError, match=f"VYRE_NUM_THREADS='{text}'"):
        get_thread_count()

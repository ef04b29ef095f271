"""The calling convention between a CPU kernel, its scheduler and the host.

A kernel runs a range of *tasks*, which form a grid of three axes. A task is a workgroup of a
cooperative program, and a gang of any other. Its signature is

    void kernel(ptr arguments, ptr scalars, ptr status, ptr thread, i64 first_task, i64 end_task)

`scalars` has the inline uniforms. `arguments` and `thread` are arrays of 64-bit words.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

KERNEL_NAME = "kernel"
CACHE_LINE_BYTES = 64
SHARING_COST = 1 << 16
"""A launch that costs less, about 10 µs, runs on the calling thread alone."""
POLL_INTERVAL = 1 << 26
"""The cost between two checks for a signal: about 20 ms."""

PYTHON_FUNCTIONS = {
    "PyErr_CheckSignals": ("i32", ""),
    "PyEval_RestoreThread": ("void", "ptr"),
    "PyEval_SaveThread": ("ptr", ""),
    "PyMem_RawFree": ("void", "ptr"),
    "PyMem_RawMalloc": ("ptr", "i64"),
    "PyThread_acquire_lock": ("i32", "ptr, i32"),
    "PyThread_acquire_lock_timed": ("i32", "ptr, i64, i32"),
    "PyThread_allocate_lock": ("ptr", ""),
    "PyThread_free_lock": ("void", "ptr"),
    "PyThread_get_thread_ident": ("i32", ""),
    "PyThread_release_lock": ("void", "ptr"),
    "PyThread_start_new_thread": ("i32", "ptr, ptr"),
}
"""What the scheduler imports from CPython, with LLVM's types of the result and the parameters."""


class ArgumentWord(IntEnum):
    """The words of `arguments`."""

    KERNEL = 0
    TASK_COUNT = 1
    TASK_COST = 2
    CHUNK_LENGTH = 3
    """The number of tasks that a thread claims at a time."""
    THREAD_COUNT = 4
    IS_LONG = 5
    """Whether the launch is known to cost more than `SHARING_COST`."""
    SCRATCH_BYTES = 6
    STATUS_WORD_COUNT = 7
    TASK_GRID = 8
    WORKGROUP_GRID = 11
    BUFFERS = 14
    """From here on, each bound buffer has its address and then the length of each axis."""


class ThreadWord(IntEnum):
    """The words of `thread` that a kernel uses."""

    FUEL = 0
    """The cost that the thread may still spend. When it is negative, the kernel calls `POLL`."""
    POLL = 1
    """`i64 poll(ptr thread)` returns new fuel, or a negative number to make the kernel return."""
    SCRATCH = 2
    """The thread's workgroup memory, followed by a frame for each gang."""


class PoolWord(IntEnum):
    """The words of a thread pool. Those that different threads write are a cache line apart."""

    MAIN_THREAD = 0
    JOB = 1
    GENERATION = 2
    """The number of jobs that have been published."""
    JOINED_COUNT = 16
    WORKERS = 32


class WorkerWord(IntEnum):
    """The words of each worker of a pool."""

    STATE = 0
    LOCK = 1
    POOL = 2
    INDEX = 3
    COUNT = 8


class LaunchFailure(IntEnum):
    """The value of a launch's first status word, if its tasks did not all run."""

    INTERRUPTED = 1
    OUT_OF_MEMORY = 2


@dataclass(frozen=True, kw_only=True)
class KernelLayout:
    """What the host must know to launch a kernel."""

    lane_count: int
    is_cooperative: bool
    workgroup_size: Sequence[int]
    axis_order: Sequence[int]
    """The axis of the launch that each axis of the task grid covers. Gangs lie along the first."""
    task_cost: int
    """The cost of one task, without its polling loops."""
    has_polling_loops: bool
    scratch_bytes: int
    buffers: Sequence[tuple[str, int]]
    """The name of each bound buffer, and the number of its axes."""

"""Loads the native thread pool, and divides launches among its threads."""

import ctypes
import math
import os
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from vyre import disk_cache
from vyre.backends.cpu import jit
from vyre.compiler.llvm.cpu_abi import (
    POLL_INTERVAL,
    PYTHON_FUNCTIONS,
    SHARING_COST,
    KernelLayout,
    PoolWord,
    WorkerWord,
)
from vyre.compiler.llvm.target import LlvmTarget
from vyre.compiler.passes.arithmetic import ceil_div
from vyre_spec import BackendError, LimitError
from vyre_spec.arguments import Grid

MAX_THREAD_COUNT = 1024
_CHUNKS_PER_THREAD = 16
_MAX_TASK_COUNT = 1 << 62
_EXPORTS = ("run_launch", "reset_float_mode", "restore_float_mode")


class Scheduler:
    """Runs launches on up to `thread_count` threads, of which the caller's is one."""

    def __init__(self, target: LlvmTarget) -> None:
        self.thread_count = get_thread_count()
        imports = {
            name: ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0
            for name in PYTHON_FUNCTIONS
        }
        library = jit.load_object(_get_object_code(target), _EXPORTS, imports)
        _keep_forever(library)
        run_address, reset_address, restore_address = library.addresses.values()
        pointer = ctypes.c_void_p
        text = ctypes.c_char_p
        # As a Python function, it is called with the GIL, and raises a signal handler's exception.
        self.run_launch = ctypes.PYFUNCTYPE(ctypes.c_int, pointer, text, text, pointer)(run_address)
        self._reset_float_mode = ctypes.PYFUNCTYPE(ctypes.c_uint64)(reset_address)
        self._restore_float_mode = ctypes.PYFUNCTYPE(None, ctypes.c_uint64)(restore_address)
        self._create_pool()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._create_pool)

    @contextmanager
    def use_default_float_mode(self) -> Iterator[None]:
        """Round to nearest and keep subnormals in the block, whatever another library has set."""
        mode = self._reset_float_mode()
        try:
            yield
        finally:
            self._restore_float_mode(mode)

    def pack_arguments(
        self,
        kernel_address: int,
        layout: KernelLayout,
        grid: Grid,
        status_word_count: int,
        buffer_words: Sequence[int],
    ) -> bytes:
        """Return the words of `ArgumentWord` for `grid` workgroups of a kernel with `layout`.

        The kernel's code is at `kernel_address`, and its status has `status_word_count` words.
        `buffer_words`, which describe its buffers, are appended.
        """
        task_grid = list(grid)
        if not layout.is_cooperative:
            task_grid = [grid[axis] * layout.workgroup_size[axis] for axis in layout.axis_order]
            task_grid[0] = ceil_div(task_grid[0], layout.lane_count)
        task_count = math.prod(task_grid)
        if task_count > _MAX_TASK_COUNT:
            raise LimitError(f"a grid of {grid} workgroups would never finish", "launch fewer")
        total_cost = task_count * layout.task_cost
        thread_count = min(self.thread_count, task_count)
        min_chunk_length = 1
        if not layout.has_polling_loops:
            thread_count = min(thread_count, ceil_div(total_cost, SHARING_COST // 2))
            min_chunk_length = ceil_div(SHARING_COST // _CHUNKS_PER_THREAD, layout.task_cost)
        chunk_length = min(
            task_count // (max(thread_count, 1) * _CHUNKS_PER_THREAD),
            POLL_INTERVAL // layout.task_cost,
        )
        words = (
            kernel_address,
            task_count,
            layout.task_cost,
            max(chunk_length, min_chunk_length),
            thread_count,
            total_cost > SHARING_COST,
            layout.scratch_bytes,
            status_word_count,
            *task_grid,
            *grid,
            *buffer_words,
        )
        return struct.pack(f"{len(words)}Q", *words)

    def _create_pool(self) -> None:
        """Create a pool with no workers. They start when a launch first needs them."""
        words = np.zeros(PoolWord.WORKERS + MAX_THREAD_COUNT * WorkerWord.COUNT, np.uint64)
        words[PoolWord.MAIN_THREAD] = threading.main_thread().ident or 0
        _keep_forever(words)
        self.pool_address = words.ctypes.data


def get_thread_count() -> int:
    """Return the value of `VYRE_NUM_THREADS`, or else the number of cores that may be used."""
    text = os.environ.get("VYRE_NUM_THREADS", "").strip()
    if not text:
        has_affinity = hasattr(os, "sched_getaffinity")
        core_count = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count()
        return min(core_count or 1, MAX_THREAD_COUNT)
    if not (text.isascii() and text.isdecimal() and 1 <= float(text) <= MAX_THREAD_COUNT):
        cause = f"VYRE_NUM_THREADS={text!r} is not a number of threads"
        raise BackendError(cause, f"set it to 1 to {MAX_THREAD_COUNT}, or unset it for all cores")
    return int(text)


def _get_object_code(target: LlvmTarget) -> bytes:
    object_code = disk_cache.load_entry("scheduler", repr(target))
    if object_code is None:
        from vyre.compiler.llvm.cpu_scheduler import build_scheduler  # slow to import

        object_code = jit.compile_assembly(build_scheduler(target), target, optimize=False)
        disk_cache.store_entry("scheduler", repr(target), object_code)
    return object_code


def _keep_forever(value: object) -> None:
    """Keep `value` alive even through interpreter shutdown, since workers may still use it."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))

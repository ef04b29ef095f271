"""A thread pool whose callers can be interrupted.

`threading.Thread.start` and `concurrent.futures` take locks in Python code, which an interrupt can
leave held, and the latter refuses work once the main thread has returned.
"""

import _thread
import atexit
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

MAX_WORKER_COUNT = min(os.cpu_count() or 1, 16)
_POLL_INTERVAL_SECONDS = 0.0001


class Task[T]:
    """A function that is called until it has returned once, so it must be safe to repeat."""

    def __init__(self, function: Callable[[], T]) -> None:
        self._function: Callable[[], T] | None = function
        self._lock = threading.RLock()
        self._is_queued = False

    @property
    def is_done(self) -> bool:
        return self._function is None

    def start(self) -> "Task[T]":
        """Queue the task for a worker thread."""
        _pool.submit(self)
        self._is_queued = _pool.worker_count > 0
        return self

    def get_result(self) -> T:
        """Return the result. Unless a worker has computed it, the calling thread does."""
        with self._lock:
            if self._function is not None:
                self._result = self._function()
                self._function = None
        return self._result

    def get_result_from_worker(self) -> T:
        """Like `get_result`, but let a worker try first. No signal handler runs in a worker."""
        while self._is_queued and self in _pool.unfinished_tasks:
            time.sleep(_POLL_INTERVAL_SECONDS)
        return self.get_result()


class _WorkerPool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.worker_count = 0
        self.unfinished_tasks: set[Task[Any]] = set()
        self._queue: SimpleQueue[Task[Any]] = SimpleQueue()

    def submit(self, task: Task[Any]) -> None:
        self.unfinished_tasks.add(task)
        self._queue.put(task)
        is_saturated = self.worker_count < min(len(self.unfinished_tasks), MAX_WORKER_COUNT)
        if is_saturated and start_daemon_thread(self._run_worker):
            self.worker_count += 1

    def run_task(self, task: Task[Any]) -> None:
        with suppress(Exception):  # the thread that needs the result repeats the call, and raises
            task.get_result()
        self.unfinished_tasks.discard(task)

    def _run_worker(self) -> None:
        while True:
            self.run_task(self._queue.get())

    def finish_tasks(self) -> None:
        """Wait for every task, so that no worker is inside the driver when the process exits."""
        for task in self.unfinished_tasks.copy():
            self.run_task(task)


_pool = _WorkerPool()
atexit.register(_pool.finish_tasks)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def start_daemon_thread(function: Callable[[], None]) -> bool:
    """Run `function` in a new thread. Return False if Python refuses, as it does at shutdown."""
    try:
        _thread.start_new_thread(function, ())
    except RuntimeError:
        return False
    return True


def call_uninterrupted[T](function: Callable[[], T]) -> T:
    """Call `function` where no signal handler runs. An interrupt ends only the wait for it."""
    if threading.current_thread() is not threading.main_thread():
        return function()
    return Task(function).start().get_result_from_worker()

"""A pool of local worker processes that retries a task whose worker crashes."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from vyre_conform.processes import PythonWorkerProcess, WorkerCrashError
from vyre_spec import VyreError
from vyre_support.pools import Pool

_MAX_ATTEMPTS = 4


@contextmanager
def open_local_pool(process_count: int) -> Iterator[Pool]:
    """Open a pool of `process_count` workers.

    Each worker is managed by a separate thread, so a crash affects only that worker's task.
    """
    thread_state = threading.local()
    workers: list[PythonWorkerProcess] = []
    closing = threading.Event()

    def run_task[T](task: Callable[[], T]) -> T:
        for _ in range(_MAX_ATTEMPTS):
            if not hasattr(thread_state, "worker") or thread_state.worker.closed:
                thread_state.worker = PythonWorkerProcess("a worker", new_session=True)
                workers.append(thread_state.worker)
            if closing.is_set():
                break
            try:
                return thread_state.worker.call_function(None, task)  # type: ignore[no-any-return]
            except WorkerCrashError:
                continue
        raise VyreError(
            f"a task crashed its worker process in all {_MAX_ATTEMPTS} attempts",
            "run again, with fewer --jobs",
        )

    def submit_task[T](task: Callable[[], T]) -> Future[T]:
        pending.add(future := threads.submit(run_task, task))
        future.add_done_callback(pending.discard)
        return future

    pending: set[Future[Any]] = set()
    try:
        with ThreadPoolExecutor(process_count) as threads:
            try:
                yield Pool(submit_task, process_count)
            finally:
                closing.set()
                threads.shutdown(wait=False, cancel_futures=True)
                for worker in (
                    workers if any(not future.done() for future in pending.copy()) else ()
                ):
                    worker.kill()
    finally:
        with ThreadPoolExecutor(process_count) as threads:
            list(threads.map(PythonWorkerProcess.close, workers))

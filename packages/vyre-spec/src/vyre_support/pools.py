"""Task pools for the commands. Only the Dask pool needs a library outside the standard one."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from vyre_spec.errors import VyreError
from vyre_support.extras import require_extra

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Pool:
    """An executor's `submit` function, with a bound on the number of unfinished tasks."""

    submit: Callable[[Callable[[], Any]], Future[Any]]
    max_in_flight: int
    check_alive: Callable[[], None] = lambda: None
    """Called when no task completes within the timeout. It raises if there are no workers."""

    def map_ordered[T](
        self,
        tasks: Iterable[Callable[[], T] | Future[T]],
        on_result: Callable[[T], None] = lambda _: None,
    ) -> Iterator[T]:
        """Yield the results of `tasks` in order, and call `on_result` on each as it completes.

        `tasks` is consumed only while the pool has capacity, so it may be infinite.
        """
        unsubmitted = iter(tasks)
        queue = list[Future[T]]()
        running = set[Future[T]]()
        while True:
            while len(running) <= self.max_in_flight and (task := next(unsubmitted, None)):
                queue.append(task if isinstance(task, Future) else self.submit(task))
                running |= set() if isinstance(task, Future) else {queue[-1]}
            if not queue:
                return
            completed, running = wait(running, _TIMEOUT_SECONDS, FIRST_COMPLETED)
            if running and not completed:
                self.check_alive()
            for future in completed:
                on_result(future.result())
            while queue and queue[0] not in running:
                yield queue.pop(0).result()


@contextmanager
def open_dask_pool(
    address: str, worker_teardown: Callable[[], None] = lambda: None
) -> Iterator[Pool]:
    """Yield a pool on the Dask scheduler at `address`.

    Each worker calls `worker_teardown` on exit. The scheduler reassigns the tasks of a worker that
    crashes.
    """
    with require_extra("distributed", "--scheduler needs Dask"):
        import distributed
    try:
        client: Any = distributed.Client(address, timeout=_TIMEOUT_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        cause = f"there is no Dask scheduler at {address!r}: {error}"
        raise VyreError(cause, "start one with `dask scheduler`, and give its address") from None

    def require_workers() -> None:
        try:
            client.wait_for_workers(1, timeout=_TIMEOUT_SECONDS)
        except TimeoutError:
            cause = f"the scheduler at {address!r} has no workers"
            raise VyreError(cause, "start some with `dask worker ADDRESS`") from None

    with client:
        require_workers()
        executor = client.get_executor(pure=False)
        try:
            yield Pool(executor.submit, 2 * sum(client.nthreads().values()), require_workers)
        except (VyreError, BrokenPipeError):
            raise
        except Exception as error:
            cause = f"the cluster failed: {type(error).__name__}: {error}"
            raise VyreError(cause, "install this version of vyre on every worker") from None
        finally:
            executor.shutdown(wait=False)
            if client.status == "running":
                client.run(worker_teardown, on_error="ignore")

"""Searches file batches in order: locally while the next is prefetched, or on a Dask cluster."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from vyre.search import contents
from vyre.search.contents import Contents, open_single_file, read_small_files
from vyre.search.events import Event, Progress, UnreadableError, create_read_error
from vyre.search.files import FileBatch, iter_file_batches
from vyre.search.locating import find_matches, find_rule_matches
from vyre.search.query import Query
from vyre_support.pools import open_dask_pool

WorkItem = FileBatch | UnreadableError


def iter_events(paths: Iterable[str], query: Query, scheduler: str | None) -> Iterator[Event]:
    """Yield the events of `query` on `paths`, on the Dask cluster at `scheduler` if it is set."""
    work = iter_file_batches(paths, contents.CHUNK_SIZE)
    if scheduler is None:
        yield from _search_batches(work, query, Path())
        return

    def create_task(work_item: WorkItem) -> Any:
        search = partial(_collect_events, work_item, query, Path.cwd())
        if isinstance(work_item, FileBatch) and not work_item.is_stream:
            return search
        (future := Future[list[Event]]()).set_result(search())
        return future

    with open_dask_pool(scheduler) as pool:
        for batch_events in pool.map_ordered(map(create_task, work)):
            yield from batch_events


def _collect_events(work_item: WorkItem, query: Query, working_directory: Path) -> list[Event]:
    return list(_search_batches(iter([work_item]), query, working_directory))


def _search_batches(
    work: Iterator[WorkItem], query: Query, working_directory: Path
) -> Iterator[Event]:
    patterns = query.compile_patterns()
    rules = query.rules

    def search_contents(file_data: Contents) -> Iterator[Event]:
        yield from (
            find_rule_matches(file_data, patterns, rules)
            if rules
            else find_matches(file_data, patterns)
        )
        yield Progress(len(file_data.paths), 0)

    def read_next_batch() -> tuple[WorkItem | None, tuple[Contents, list[UnreadableError]] | None]:
        work_item = next(work, None)
        is_buffered = isinstance(work_item, FileBatch) and work_item.is_buffered
        return work_item, read_small_files(work_item, working_directory) if is_buffered else None  # type: ignore[arg-type]

    with ThreadPoolExecutor(1, "vyre-read") as thread:
        prefetch = thread.submit(read_next_batch)
        while True:
            work_item, buffered = prefetch.result()
            prefetch = thread.submit(read_next_batch)
            if work_item is None:
                return
            if isinstance(work_item, UnreadableError):
                yield work_item
            elif buffered:
                yield from buffered[1]
                yield from search_contents(buffered[0])
            else:
                try:
                    with ExitStack() as stack:
                        yield from search_contents(
                            open_single_file(work_item, working_directory, stack)
                        )
                except OSError as error:
                    yield create_read_error(work_item.paths[0], error)

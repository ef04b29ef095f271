"""Traverses directories, and batches their files: small files together, and large ones alone."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from vyre.search.events import UnreadableError, create_read_error

STANDARD_INPUT = "-"
_MAX_FILES_PER_BATCH = 4096


class FileBatch(NamedTuple):
    """Small files that are read into one buffer, or else a single large file or stream."""

    paths: list[str]
    is_buffered: bool = True
    is_stream: bool = False
    """Whether the path is a stream such as a pipe, which only this process can read."""


def iter_file_batches(
    paths: Iterable[str], max_bytes: int
) -> Iterator[FileBatch | UnreadableError]:
    """Yield the files under `paths` in order, grouping small ones up to `max_bytes` in total."""
    batch = list[str]()
    total_bytes = 0
    for entry in _walk_paths(paths):
        if isinstance(entry, UnreadableError):
            yield entry
            continue
        path, size = entry
        is_small = size is not None and size <= max_bytes
        total_bytes += max_bytes + 1 if size is None else size
        if batch and (total_bytes > max_bytes or len(batch) == _MAX_FILES_PER_BATCH):
            yield FileBatch(batch)
            batch = []
            total_bytes = size or 0
        if is_small:
            batch.append(path)
        else:
            total_bytes = 0
            yield FileBatch([path], is_buffered=False, is_stream=size is None)
    if batch:
        yield FileBatch(batch)


def _walk_paths(paths: Iterable[str]) -> Iterator[tuple[str, int | None] | UnreadableError]:
    """Yield each file under `paths` with its size (None for a stream), sorted by name.

    As in `grep -r`, symbolic links and devices are read only if they are listed in `paths`.
    """
    stack = [(path, True) for path in paths][::-1]
    output_stat = None
    with suppress(OSError):
        output_stat = os.fstat(1)
    while stack:
        path, is_explicit = stack.pop()
        try:
            file_stat = None
            if path != STANDARD_INPUT:
                file_stat = os.stat(path, follow_symlinks=is_explicit)  # noqa: PTH116
            if file_stat and stat.S_ISDIR(file_stat.st_mode):
                with os.scandir(path) as entries:
                    stack += sorted([(entry.path, False) for entry in entries], reverse=True)
            elif file_stat and stat.S_ISREG(file_stat.st_mode):
                if output_stat and os.path.samestat(file_stat, output_stat):
                    raise OSError("the input file is also the output file")
                yield path, file_stat.st_size
            elif is_explicit:
                yield path, None
        except (OSError, ValueError) as error:
            yield create_read_error(path, error)

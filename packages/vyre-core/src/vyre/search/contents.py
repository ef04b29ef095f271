"""Reads the files of a `FileBatch` into a `Text` for the DFA engine."""

import io
import shutil
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyre.ops.automata.aho_corasick import MAX_LITERAL_LENGTH
from vyre.ops.automata.text import ALIGNMENT, Text
from vyre.search.decoding import MAX_BOM_SIZE, UTF8, Bytes, Encoding, detect_encoding
from vyre.search.events import MAX_MATCH_BYTES, UnreadableError, create_read_error
from vyre.search.files import STANDARD_INPUT, FileBatch

CHUNK_SIZE = 8 << 20
_MARGIN = max(MAX_LITERAL_LENGTH, MAX_MATCH_BYTES)
"""The number of bytes past the end of a chunk that its search and its matches read."""


class Contents(NamedTuple):
    """The concatenated bytes of the files in `paths`, which `offsets` delimits."""

    paths: list[str]
    offsets: NDArray[np.int64]
    text: Text
    encodings: dict[int, Encoding]
    """By file index, for the files that start with a byte order mark."""

    def get_encoding(self, file_index: int) -> Encoding:
        return self.encodings.get(file_index, UTF8)

    def is_ascii(self) -> bool:
        return all(
            self.read_bytes(*chunk).max(initial=0) < 0x80 for chunk in self.text.iter_chunks()
        )

    def read_bytes(self, start: int, stop: int) -> Bytes:
        return np.asarray(self.text.read(start, min(stop, self.text.length)))


def read_small_files(
    batch: FileBatch, working_directory: Path
) -> tuple[Contents, list[UnreadableError]]:
    """Read the files of `batch` into memory. Return their contents and the read errors.

    Relative paths are resolved against `working_directory`.
    """
    paths = []
    items = []
    errors = []
    for path in batch.paths:
        try:
            with io.FileIO(f"{working_directory / path}") as file:
                items.append(file.readall())
            paths.append(path)
        except OSError as error:
            errors.append(create_read_error(path, error))
    data = np.frombuffer(b"".join(items), np.uint8)
    offsets = np.cumsum([0, *map(len, items)], dtype=np.int64)
    text = Text(len(data), lambda start, stop: data[start:stop], offsets.astype(np.uint32))
    return Contents(paths, offsets, text, _detect_encodings(items)), errors


def open_single_file(batch: FileBatch, working_directory: Path, stack: ExitStack) -> Contents:
    """Open the one file of `batch` for chunked reading, until `stack` closes.

    A relative path is resolved against `working_directory`. A stream is copied to a temporary file,
    because a regex may have to read it twice.
    """
    (path,) = batch.paths
    if path == STANDARD_INPUT and not sys.stdin:
        raise OSError("standard input is closed")
    opened = (
        nullcontext(sys.stdin.buffer)
        if path == STANDARD_INPUT
        else (working_directory / path).open("rb")
    )
    file: Any = stack.enter_context(opened)
    if batch.is_stream:
        stream = file
        file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(stream, file)
    text = _open_text(file, stack.enter_context(ThreadPoolExecutor(1, "vyre-read")))
    header = np.asarray(text.read(0, text.clamp_offset(MAX_BOM_SIZE))).tobytes()
    return Contents([path], np.array([0, text.length], np.int64), text, _detect_encodings([header]))


def _detect_encodings(headers: list[bytes]) -> dict[int, Encoding]:
    encodings = enumerate(map(detect_encoding, headers))
    return {file_index: encoding for file_index, encoding in encodings if encoding.bom}


def _open_text(file: io.BufferedReader, thread: ThreadPoolExecutor) -> Text:
    """Return `file` as a `Text` that prefetches on `thread`.

    It caches three chunks with their margins.
    """
    length = file.seek(0, io.SEEK_END)

    def read_range(start: int, stop: int) -> Bytes:
        data = np.empty(max(stop - start, 0), np.uint8)
        file.seek(start)
        if file.readinto(data.data) < len(data):
            raise OSError(f"the file shrank from {length:,} bytes while it was read")
        return data

    uncached = Text(length, read_range, max_chunk_size=CHUNK_SIZE)
    chunk_size = uncached.get_chunk_size()

    @lru_cache(3)
    def request_chunk(index: int) -> tuple[int, int, Future[Bytes]]:
        start = max(index * chunk_size - ALIGNMENT, 0)
        stop = min((index + 1) * chunk_size + _MARGIN, length)
        return start, stop, thread.submit(read_range, start, stop)

    def read_cached(start: int, stop: int) -> Bytes:
        index = (start + ALIGNMENT) // chunk_size
        chunk_start, chunk_stop, chunk = request_chunk(index)
        request_chunk(index + 1)
        if stop > chunk_stop:
            return thread.submit(read_range, start, stop).result()
        return chunk.result()[start - chunk_start : stop - chunk_start]

    return replace(uncached, read=read_cached)

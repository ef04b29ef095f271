"""A bounded store of bytes on disk, which processes share. Every failure is a cache miss.

An entry's key is hashed, with a fingerprint of the installation, into a secret. The secret names
the file, authenticates it and encrypts it, so that only a caller who has the key can read the
constants or patterns that the entry was compiled from.

The files are spread over shards, each with its own bound, so that eviction lists few of them.
"""

import errno
import hashlib
import os
import re
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np

import vyre
import vyre_spec

SHARD_COUNT = 16
MAX_SHARD_BYTES = 32 << 20
MAX_SHARD_ENTRIES = 512

_MAGIC = b"vyre\0cache\0"
_TAG_BYTES = 32
_FILE_NAME = re.compile(r"(?P<kind>[a-z_]+)-[0-9a-f]{40}(\.[0-9a-f]{16}\.partial)?")


class EntryFile(NamedTuple):
    """The file of an entry, or one that a writer has not finished."""

    last_use_ns: int
    byte_count: int
    kind: str
    path: str


def is_cache_enabled() -> bool:
    """Return False if `VYRE_NO_CACHE` turns the cache off."""
    return os.environ.get("VYRE_NO_CACHE", "").strip() in ("", "0")


def get_cache_directory() -> Path:
    """Return `VYRE_CACHE_DIR`, or else the platform's cache directory. It need not exist."""
    if directory := os.environ.get("VYRE_CACHE_DIR"):
        return Path(os.path.expanduser(directory))  # noqa: PTH111 - it does not raise
    from platformdirs import user_cache_path  # slow to import

    try:
        return user_cache_path("vyre", appauthor=False)
    except RuntimeError as error:
        raise OSError(errno.ENOENT, "there is no home directory", "~") from error


def check_directory(directory: Path) -> None:
    """Create `directory` if necessary. Raise OSError unless only this user can write to it."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    _check_private(directory.stat())


def load_entry(kind: str, key: str) -> bytes | None:
    """Return the data that this installation stored under `kind` and `key`, or None."""
    if not is_cache_enabled():
        return None
    with _ignore_system_errors():
        path, secret = _locate_entry(kind, key)
        with path.open("rb") as file:
            _check_private(os.fstat(file.fileno()))
            data = _decrypt(secret, file.read(MAX_SHARD_BYTES))
        with _ignore_system_errors():  # a read-only cache still has hits
            os.utime(path)
        return data
    return None


def store_entry(kind: str, key: str, data: bytes) -> None:
    """Store `data` under `key`, if possible. `kind` has lowercase letters and underscores."""
    if not is_cache_enabled():
        return
    with _ignore_system_errors():
        path, secret = _locate_entry(kind, key)
        contents = _encrypt(secret, data)
        if len(contents) <= MAX_SHARD_BYTES:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            _replace_file(path, contents)
            _evict_entries(path.parent)


def list_entries() -> list[EntryFile]:
    """Return the files of the cache. Other files in its directory are left out."""
    directory = get_cache_directory()
    shards = [_get_shard(directory, index) for index in range(SHARD_COUNT)]
    return [entry for shard in shards if shard.is_dir() for entry in _iter_shard(shard)]


def clear_entries() -> list[EntryFile]:
    """Delete the files of the cache, and return them."""
    entries = list_entries()
    for entry in entries:
        Path(entry.path).unlink(missing_ok=True)
    return entries


def _locate_entry(kind: str, key: str) -> tuple[Path, bytes]:
    """Return the path and the encryption secret of the cache entry of `kind` with `key`.

    Raise OSError if the cache is unusable.
    """
    directory = get_cache_directory()
    check_directory(directory)
    fingerprint = _compute_fingerprint()
    secret = hashlib.blake2b(_encode_text(f"{kind}\0{key}"), key=fingerprint).digest()
    name = hashlib.blake2b(secret, digest_size=20).digest()
    return _get_shard(directory, name[0] % SHARD_COUNT) / f"{kind}-{name.hex()}", secret


def _get_shard(directory: Path, index: int) -> Path:
    return directory / f"vyre-{index:x}"


def _check_private(status: os.stat_result) -> None:
    """Raise PermissionError if `status` shows that another user could have written the file.

    That matters because cache entries are executed.
    """
    if sys.platform == "win32":  # `status` does not describe access control lists
        return
    if status.st_uid != os.geteuid():
        raise PermissionError(errno.EACCES, "another user owns it")
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(errno.EACCES, "other users can write to it")


@cache
def _compute_fingerprint() -> bytes:
    """Return a hash of the versions and the source files' metadata that entries depend on."""
    fields: list[object] = [vyre.__version__, sys.version, np.__version__, ml_dtypes.__version__]
    for path, status in sorted(_iter_source_files(*vyre.__path__, *vyre_spec.__path__)):
        change_time_ns = max(status.st_mtime_ns, status.st_ctime_ns)
        if change_time_ns > vyre._IMPORT_TIME_NS:  # this process may be running the old code
            raise OSError(errno.ESTALE, f"{path} changed after vyre was imported")
        fields += path, status.st_size, change_time_ns
    return hashlib.blake2b(_encode_text(repr(fields))).digest()


def _iter_source_files(*directories: str) -> Iterator[tuple[str, os.stat_result]]:
    for directory in directories:
        for entry in list(os.scandir(directory)):
            if entry.name.endswith((".py", ".pyc")):
                yield entry.path, entry.stat()
            elif entry.is_dir() and entry.name != "__pycache__":
                yield from _iter_source_files(entry.path)


def _encode_text(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _encrypt(secret: bytes, data: bytes) -> bytes:
    """Compress `data`, encrypt it with `secret`, and return the contents of its cache file.

    The ciphertext follows an authentication tag, which is also the nonce.
    """
    compressed = zlib.compress(data, level=1)
    tag = _compute_tag(secret, compressed)
    return _MAGIC + tag + _apply_keystream(secret + tag, compressed)


def _decrypt(secret: bytes, contents: bytes) -> bytes | None:
    """Decrypt `contents` with `secret`. Return None if truncated, corrupt or another entry's."""
    body = contents.removeprefix(_MAGIC)
    tag = body[:_TAG_BYTES]
    compressed = _apply_keystream(secret + tag, body[_TAG_BYTES:])
    return zlib.decompress(compressed) if tag == _compute_tag(secret, compressed) else None


def _compute_tag(secret: bytes, data: bytes) -> bytes:
    return hashlib.blake2b(data, key=secret, digest_size=_TAG_BYTES).digest()


def _apply_keystream(seed: bytes, data: bytes) -> bytes:
    keystream = hashlib.shake_128(seed).digest(len(data))
    return (np.frombuffer(data, np.uint8) ^ np.frombuffer(keystream, np.uint8)).tobytes()


def _replace_file(path: Path, contents: bytes) -> None:
    """Replace the file at `path` with `contents`, atomically.

    There is no `fsync`, because the tag detects a torn write.
    """
    partial_path = path.with_name(f"{path.name}.{os.urandom(8).hex()}.partial")
    try:
        partial_path.touch(mode=0o600, exist_ok=False)
        partial_path.write_bytes(contents)
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def _evict_entries(shard: Path) -> None:
    """Delete the least recently used files of `shard` that exceed its bounds."""
    total_bytes = 0
    for index, entry in enumerate(sorted(_iter_shard(shard), reverse=True)):
        total_bytes += entry.byte_count
        if index >= MAX_SHARD_ENTRIES or total_bytes > MAX_SHARD_BYTES:
            Path(entry.path).unlink(missing_ok=True)


def _iter_shard(shard: Path) -> Iterator[EntryFile]:
    for file in list(os.scandir(shard)):
        if match := _FILE_NAME.fullmatch(file.name):
            try:
                status = file.stat()
            except FileNotFoundError:  # another process has renamed or evicted it
                continue
            yield EntryFile(status.st_mtime_ns, status.st_size, match["kind"], file.path)


@contextmanager
def _ignore_system_errors() -> Iterator[None]:
    """Suppress an OSError, unless it has no `errno`, as a signal handler's TimeoutError."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise

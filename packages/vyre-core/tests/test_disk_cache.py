"""The store behind the disk cache, and `vyre cache`."""

import os
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import vyre
from vyre import disk_cache
from vyre.cli import main
from vyre.disk_cache import list_entries, load_entry, store_entry


def store_and_get_path(key="key", data=b"data"):
    previous = {entry.path for entry in list_entries()}
    store_entry("test", key, data)
    (path,) = {entry.path for entry in list_entries()} - previous
    return Path(path)


@pytest.fixture
def source_file(tmp_path, monkeypatch):
    """Return a file that the fingerprint takes for vyre's source."""
    path = tmp_path / "source" / "module.py"
    path.parent.mkdir()
    path.write_text("x = 1")
    monkeypatch.setattr(vyre, "__path__", [str(path.parent)])
    simulate_import(monkeypatch)
    yield path
    disk_cache._compute_fingerprint.cache_clear()


def simulate_import(monkeypatch):
    monkeypatch.setattr(vyre, "_IMPORT_TIME_NS", time.time_ns())
    disk_cache._compute_fingerprint.cache_clear()
    time.sleep(0.02)  # file timestamps come from a coarser clock


def test_entries_are_found_by_kind_and_key(cache_directory):
    store_entry("test", "a\udc80", b"first")
    store_entry("test", "b", b"")
    assert load_entry("test", "a\udc80") == b"first"
    assert load_entry("test", "b") == b""
    assert load_entry("other", "b") is None


def test_files_are_private_and_encrypted(cache_directory):
    data = os.urandom(64)  # compression leaves it as it is
    path = store_and_get_path(data=data)
    assert data[:8] not in path.read_bytes()
    modes = [stat.S_IMODE(item.stat().st_mode) for item in (cache_directory, path.parent, path)]
    assert modes == [0o700, 0o700, 0o600]


def test_damaged_entry_is_a_miss_and_is_replaced(cache_directory):
    path = store_and_get_path()
    contents = path.read_bytes()
    damaged = [store_and_get_path("other key").read_bytes(), contents + b"\0"]
    for index in range(len(contents)):
        flipped = bytearray(contents)
        flipped[index] ^= 1
        damaged += contents[:index], flipped
    for variant in damaged:
        path.write_bytes(variant)
        assert load_entry("test", "key") is None
    store_entry("test", "key", b"data")
    assert load_entry("test", "key") == b"data"


def test_edited_source_invalidates_entries(cache_directory, source_file, monkeypatch):
    store_entry("test", "key", b"old")
    simulate_import(monkeypatch)
    assert load_entry("test", "key") == b"old"
    status = source_file.stat()
    source_file.write_text("x = 2")
    os.utime(source_file, ns=(status.st_atime_ns, status.st_mtime_ns))
    simulate_import(monkeypatch)
    assert load_entry("test", "key") is None


def test_process_older_than_its_source_stores_nothing(cache_directory, source_file):
    source_file.write_text("x = 2")
    store_entry("test", "key", b"old")
    assert not list_entries()


def test_other_version_has_other_entries(cache_directory, source_file, monkeypatch):
    store_entry("test", "key", b"old")
    monkeypatch.setattr(vyre, "__version__", "99")
    simulate_import(monkeypatch)
    assert load_entry("test", "key") is None


@pytest.mark.parametrize(("bound", "value"), [("MAX_SHARD_ENTRIES", 3), ("MAX_SHARD_BYTES", 3500)])
def test_least_recently_used_entry_is_evicted(cache_directory, monkeypatch, bound, value):
    monkeypatch.setattr(disk_cache, "SHARD_COUNT", 1)
    monkeypatch.setattr(disk_cache, bound, value)
    for seconds, key in enumerate("abc"):
        os.utime(store_and_get_path(key, os.urandom(1000)), (seconds, seconds))
    assert load_entry("test", "a")
    store_entry("test", "d", os.urandom(1000))
    assert [key for key in "abcd" if load_entry("test", key)] == ["a", "c", "d"]


def test_oversized_entry_evicts_nothing(cache_directory, monkeypatch):
    monkeypatch.setattr(disk_cache, "SHARD_COUNT", 1)
    monkeypatch.setattr(disk_cache, "MAX_SHARD_BYTES", 500)
    store_entry("test", "small", b"data")
    store_entry("test", "large", os.urandom(500))
    assert (load_entry("test", "small"), load_entry("test", "large")) == (b"data", None)


def test_concurrent_writers_never_expose_a_partial_entry(cache_directory):
    values = [os.urandom(100_000) for _ in range(4)]

    def write_and_read(data):
        store_entry("test", "key", data)
        return load_entry("test", "key")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, values * 20)) <= set(values)
    assert len(list_entries()) == 1


@pytest.mark.parametrize("interrupt", [KeyboardInterrupt, TimeoutError])
def test_interrupted_write_keeps_the_old_entry(cache_directory, monkeypatch, interrupt):
    def write_partially(path, contents):
        with path.open("wb") as file:
            file.write(contents[:20])
        raise interrupt

    store_entry("test", "key", b"old")
    monkeypatch.setattr(Path, "write_bytes", write_partially)
    with pytest.raises(interrupt):
        store_entry("test", "key", b"new")
    assert load_entry("test", "key") == b"old"
    assert len(list_entries()) == 1


def test_directory_that_cannot_be_created_is_a_miss(cache_directory, capsys):
    cache_directory.write_text("a file")
    store_entry("test", "key", b"data")
    assert load_entry("test", "key") is None
    assert main(["cache", "info"]) == 0
    assert "status: off, because the directory cannot be used" in capsys.readouterr().out


@pytest.mark.parametrize("mode", [0o770, 0o707])
def test_files_that_others_can_write_are_refused(cache_directory, mode):
    path = store_and_get_path()
    path.chmod(mode)
    assert load_entry("test", "key") is None
    path.chmod(0o600)
    cache_directory.chmod(mode)
    assert load_entry("test", "key") is None
    store_entry("test", "other key", b"data")
    assert len(list_entries()) == 1


def test_directory_of_another_user_is_refused(cache_directory, monkeypatch):
    store_entry("test", "key", b"data")
    monkeypatch.setattr(os, "geteuid", lambda: cache_directory.stat().st_uid + 1)
    assert load_entry("test", "key") is None


def test_disabled_cache_is_neither_read_nor_written(cache_directory, monkeypatch):
    store_entry("test", "key", b"data")
    monkeypatch.setenv("VYRE_NO_CACHE", "1")
    store_entry("test", "other key", b"data")
    assert load_entry("test", "key") is None
    assert len(list_entries()) == 1


def test_default_directory_is_the_platforms(cache_directory, monkeypatch, tmp_path):
    monkeypatch.delenv("VYRE_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert store_and_get_path().is_relative_to(tmp_path / "vyre")


def test_missing_home_directory_is_a_miss(cache_directory, monkeypatch, tmp_path):
    monkeypatch.delenv("VYRE_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    monkeypatch.chdir(tmp_path)
    store_entry("test", "key", b"data")
    assert load_entry("test", "key") is None
    assert not list(tmp_path.iterdir())


def test_info_counts_and_clear_deletes_only_entries(cache_directory, capsys):
    path = store_and_get_path()
    summary = f"1 entry, {path.stat().st_size} bytes"
    other_files = [cache_directory / path.name, path.parent / "notes.txt"]
    for file in other_files:
        file.write_text("keep")
    assert main(["cache", "info"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[:3] == [f"directory: {cache_directory}", "status: on", f"test: {summary}"]
    assert main(["cache", "clear"]) == 0
    assert capsys.readouterr().out == f"deleted {summary}\n"
    assert not path.exists()
    assert all(file.exists() for file in other_files)

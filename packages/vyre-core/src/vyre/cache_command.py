"""`vyre cache info` and `vyre cache clear`."""

import argparse
from collections.abc import Sequence

from vyre import disk_cache
from vyre_spec import VyreError
from vyre_support.terminal import escape_control_characters

ACTIONS = ("info", "clear")


def run_cache_command(options: argparse.Namespace) -> None:
    """Describe the disk cache or delete its entries, according to `options.action`."""
    try:
        if options.action == "clear":
            print(f"deleted {_summarize_entries(disk_cache.clear_entries())}")
        else:
            _print_info()
    except OSError as error:
        cause = f"cannot access {error.filename!r}: {error.strerror}"
        raise VyreError(cause, "set VYRE_CACHE_DIR to a directory of your own") from None


def _print_info() -> None:
    print(escape_control_characters(f"directory: {disk_cache.get_cache_directory()}"))
    print(f"status: {_describe_status()}")
    entries = disk_cache.list_entries()
    for kind in sorted({entry.kind for entry in entries}):
        print(f"{kind}: {_summarize_entries([entry for entry in entries if entry.kind == kind])}")
    max_bytes = disk_cache.SHARD_COUNT * disk_cache.MAX_SHARD_BYTES
    max_entries = disk_cache.SHARD_COUNT * disk_cache.MAX_SHARD_ENTRIES
    print(f"total: {_summarize_entries(entries)}")
    print(f"limit: {max_entries:,} entries, {max_bytes:,} bytes")


def _describe_status() -> str:
    if not disk_cache.is_cache_enabled():
        return "off, because VYRE_NO_CACHE is set"
    try:
        disk_cache.check_directory(disk_cache.get_cache_directory())
    except OSError as error:
        return f"off, because the directory cannot be used: {error.strerror}"
    return "on"


def _summarize_entries(entries: Sequence[disk_cache.EntryFile]) -> str:
    noun = "entry" if len(entries) == 1 else "entries"
    return f"{len(entries):,} {noun}, {sum(entry.byte_count for entry in entries):,} bytes"

"""The expected-failures file: one check id or pattern per line, with `#` comments."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike

from vyre_conform.campaign.selection import parse_pattern, select_jobs
from vyre_conform.campaign.shard import CheckRecord, Shard
from vyre_conform.check_ids import Pattern
from vyre_conform.suites import STRENGTHS, SUITES, Settings
from vyre_spec import VyreError
from vyre_spec.documents import read_file
from vyre_spec.limits import MAX_JSON_BYTES
from vyre_spec.types import VALUES


@dataclass(frozen=True)
class ExpectedFailure:
    pattern: Pattern
    location: str
    """The entry's file and line number."""


def load_expected_failures(path: str | PathLike[str]) -> tuple[ExpectedFailure, ...]:
    """Read the entries of the UTF-8 file at `path`."""
    data = read_file(path)
    if len(data) > MAX_JSON_BYTES:
        raise VyreError(f"{path} is larger than {MAX_JSON_BYTES >> 20} MiB", "use patterns")
    try:
        lines = data.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        cause = f"{path} is not UTF-8: {error.reason} at byte {error.start}"
        raise VyreError(cause, "save it as UTF-8") from None
    entries = []
    for line_number, line in enumerate(lines, 1):
        if text := line.partition("#")[0].strip():
            location = f"{path}:{line_number}"
            try:
                entries.append(ExpectedFailure(parse_pattern(text), location))
            except VyreError as error:
                raise VyreError(f"{location}: {error.cause}", error.fix) from None
    return tuple(entries)


def describe_unexpected_passes(
    entry: ExpectedFailure, records: Iterable[CheckRecord]
) -> Iterator[str]:
    """Yield a line for each of `records` that passed, although `entry` expects it to fail.

    If `entry` matches a check that fails, some of its subchecks may still pass.
    """
    for record in records:
        matches_parent = record.parent_id is not None and entry.pattern.matches(record.parent_id)
        if record.result == "passed" and entry.pattern.selects(record.id) and not matches_parent:
            yield f"UNEXPECTED PASS {record.id} ({entry.location})"


def describe_outdated_entries(
    entries: Iterable[ExpectedFailure], shards: Sequence[Shard], settings: Settings
) -> Iterator[str]:
    """Yield a line for each unexpected pass in `shards`, and for each stale one of `entries`.

    An entry is stale if it matches no check that ran, and cannot match one that the run with
    `settings` left out. The other entries that match nothing share one last line.
    """
    records = [
        record for shard in shards for record in shard.records if record.result != "unsupported"
    ]
    complete_job_ids = {shard.job_id for shard in shards if shard.is_complete}
    whole_settings = replace(
        settings,
        programs=max(settings.programs, STRENGTHS[settings.strength].programs),
        types=VALUES,
        unchecked_ops=(),
    )
    unused_patterns = []
    for entry in entries:
        matched = [record for record in records if entry.pattern.selects(record.id)]
        yield from describe_unexpected_passes(entry, matched)
        if matched:
            continue
        candidates = select_jobs(SUITES, whole_settings, [entry.pattern])
        if all(job.id in complete_job_ids for job in candidates):
            yield f"STALE {entry.pattern.text} matches no check that ran ({entry.location})"
        else:
            unused_patterns.append(entry.pattern.text)
    if unused_patterns:
        listing = textwrap.shorten(", ".join(unused_patterns), 200, break_on_hyphens=False)
        yield f"UNUSED entries, stale or for checks that this run left out: {listing}"

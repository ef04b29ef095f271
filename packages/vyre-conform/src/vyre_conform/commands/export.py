"""Write the checks as case files."""

import argparse
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from vyre_conform.campaign.pools import open_local_pool
from vyre_conform.campaign.selection import make_no_match_error, select_jobs
from vyre_conform.commands import options as shared
from vyre_conform.export import (
    TOO_LARGE,
    ExportedCheck,
    export_job,
    fit_into_limit,
    format_omissions,
)
from vyre_support.output_files import check_outputs, write_file
from vyre_support.terminal import escape_control_characters

_OMISSIONS_FILE_NAME = "omitted.txt"
_BYTES_PER_MEGABYTE = 1_000_000


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output_directory", type=Path, metavar="DIRECTORY")
    shared.add_corpus_options(parser)
    shared.add_keyword_option(parser)
    shared.add_jobs_option(parser)
    size_options = parser.add_mutually_exclusive_group()
    size_options.add_argument(
        "--max-size",
        type=_parse_megabytes,
        default="10MB",
        metavar="SIZE",
        help="omit cases to keep the files' total below this (default: 10MB)",
    )
    size_options.add_argument(
        "--full", action="store_true", help="write every case, with all of its rows"
    )


def _parse_megabytes(text: str) -> int:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?MB", text.strip(), re.IGNORECASE)
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive size such as 10MB or 0.5MB")
    return round(float(match[1]) * _BYTES_PER_MEGABYTE)


def main(options: argparse.Namespace) -> int:
    settings, suites, patterns = shared.parse_selection_options(options)
    omissions_path = options.output_directory / _OMISSIONS_FILE_NAME
    check_outputs([("DIRECTORY", omissions_path)])
    max_bytes = None if options.full else options.max_size
    tasks = (partial(export_job, job, max_bytes) for job in select_jobs(suites, settings, patterns))
    with open_local_pool(options.jobs) as pool:
        stream = chain.from_iterable(pool.map_ordered(tasks))
        checks = _write_cases(
            options.output_directory,
            stream if max_bytes is None else fit_into_limit(list(stream), max_bytes),
        )
    if patterns and not checks:
        raise make_no_match_error(patterns)
    cases = [check for check in checks if not check.omission]
    omissions = format_omissions(checks)
    if omissions or omissions_path.exists():
        write_file(omissions_path, omissions)
    megabytes = (sum(case.byte_count for case in cases) + len(omissions)) / _BYTES_PER_MEGABYTE
    lines = [f"wrote {len(cases)} cases, {megabytes:.2f} MB, to {options.output_directory}"]
    if sampled_count := sum(case.is_sampled for case in cases):
        lines.append(f"{sampled_count} have only their edge values and a few other rows")
    for reason, count in Counter(check.omission for check in checks if check.omission).items():
        lines.append(f"omitted {count} checks, each {reason}; see {omissions_path}")
    if sampled_count or any(check.omission == TOO_LARGE for check in checks):
        lines.append("--full writes every case, with all of its rows")
    print(escape_control_characters("\n".join(lines)))
    return 0


def _write_cases(output_directory: Path, checks: Iterable[ExportedCheck]) -> list[ExportedCheck]:
    """Write the case of each of `checks` that has one into `output_directory`.

    Return the checks without their contents.
    """
    written = []
    for check in checks:
        if not check.omission:
            write_file(output_directory / check.file_name, check.case)
        written.append(replace(check, compressed_case=b""))
    return written

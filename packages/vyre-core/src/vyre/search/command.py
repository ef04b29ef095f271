"""The `vyre scan` command: its options, output formats and exit status."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from vyre.search import Match, Progress, UnreadableError, scan
from vyre.search.events import MAX_MATCH_BYTES
from vyre_support.terminal import escape_control_characters

EXIT_MATCH = 0
EXIT_NO_MATCH = 1
EXIT_ERROR = 2
_PROGRESS_INTERVAL_SECONDS = 0.1


def add_scan_options(add_argument: Callable[..., Any]) -> None:
    def add_repeatable_option(*names: str, metavar: str, summary: str) -> None:
        add_argument(*names, action="append", default=[], metavar=metavar, help=summary)

    add_argument(
        "paths", nargs="+", metavar="PATH", help="a file, a directory, or - for standard input"
    )
    add_repeatable_option(
        "-e", "--regex", metavar="REGEX", summary="in Python's syntax, matched within lines"
    )
    add_repeatable_option("-F", "--literal", metavar="TEXT", summary="a fixed string")
    add_repeatable_option(
        "-f", "--regex-file", metavar="FILE", summary="a file with one regex per line"
    )
    add_repeatable_option(
        "--literal-file", metavar="FILE", summary="a file with one literal per line"
    )
    add_repeatable_option(
        "-d", "--detect", metavar="NAME[,NAME...]", summary="such as email; `vyre ops` lists them"
    )
    add_argument("--rules", metavar="FILE", help="a TOML rule file, instead of patterns")
    add_argument(
        "-i", "--ignore-case", action="store_true", help="in literals and regexes, as re.IGNORECASE"
    )
    add_argument("--json", action="store_true", help="print JSON Lines")
    add_argument(
        "--scheduler", metavar="ADDRESS", help="distribute the files over this Dask cluster"
    )


def run_scan(options: argparse.Namespace) -> int:
    """Print the matches that `options` selects, and return the exit status, as grep defines it."""
    meter = _ProgressMeter()
    status = EXIT_NO_MATCH
    errors = list[UnreadableError]()

    def report_error(error: UnreadableError) -> None:
        meter.clear_line()
        print(escape_control_characters(f"error: {error}"), file=sys.stderr)
        errors[:] = [error]

    matches = scan(
        options.paths,
        literals=options.literal + _read_pattern_lines(options.literal_file),
        regexes=options.regex + _read_pattern_lines(options.regex_file),
        detectors=[
            name.removeprefix("detect.") for names in options.detect for name in names.split(",")
        ],
        rules=options.rules,
        ignore_case=options.ignore_case,
        scheduler=options.scheduler,
        on_error=report_error,
        on_progress=meter.add_progress,
    )
    format_match = _format_json if options.json else _format_text
    try:
        for match in matches:
            meter.clear_line()
            sys.stdout.write(format_match(match))
            status = EXIT_MATCH
    finally:
        meter.clear_line()
    return EXIT_ERROR if errors else status


def _read_pattern_lines(files: Iterable[str]) -> list[str]:
    from vyre.ops.automata.stray_characters import read_pattern_file  # other commands build no op

    patterns: list[str] = []
    for file in files:
        numbered = enumerate(read_pattern_file(file).split("\n"), 1)
        lines = {line_number: line for line_number, line in numbered if line.strip()}
        if padded := [line_number for line_number, line in lines.items() if line != line.rstrip()]:
            others = f" and {len(padded) - 1:,} more" * (len(padded) > 1)
            warning = (
                f"{file}, line {padded[0]}{others}: trailing whitespace is part of the pattern"
            )
            print(escape_control_characters(f"warning: {warning}"), file=sys.stderr)
        patterns += lines.values()
    return patterns


def _format_text(match: Match) -> str:
    path, line, column, start, end, data, _, rule = match
    text = data.decode(errors="backslashreplace")
    if end - start > MAX_MATCH_BYTES:
        text += f"... ({end - start:,} bytes)"
    if rule is not None:
        text = f"[{rule}] {text}" if data else f"[{rule}]"
    return f"{_format_path(path)}:{line}:{column}: {escape_control_characters(text, '')}\n"


@lru_cache(1)
def _format_path(path: str) -> str:
    return escape_control_characters(
        path.encode(errors="surrogateescape").decode(errors="backslashreplace"), ""
    )


def _format_json(match: Match) -> str:
    text = match.match.decode(errors="surrogateescape")
    return json.dumps(match._asdict() | {"match": text}) + "\n"


class _ProgressMeter:
    """A progress line on standard error, shown only if that is a terminal."""

    def __init__(self) -> None:
        self._file_count = 0
        self._byte_count = 0
        self._line_width = 0
        self._next_update_time = 0.0 if sys.stderr.isatty() else float("inf")

    def add_progress(self, progress: Progress) -> None:
        self._file_count += progress.files
        self._byte_count += progress.size
        if time.monotonic() >= self._next_update_time:
            self._next_update_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS
            line = f"{self._file_count:,} files, {self._byte_count / 1e6:,.0f} MB"
            print(line, end="\r", file=sys.stderr, flush=True)
            self._line_width = len(line)

    def clear_line(self) -> None:
        if self._line_width:
            print(" " * self._line_width, end="\r", file=sys.stderr, flush=True)
            self._line_width = 0

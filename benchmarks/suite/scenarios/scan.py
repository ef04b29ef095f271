"""`vyre scan` beside ripgrep, each as a whole process, with large sets of patterns.

Both must report the same lines. ripgrep is told to search as vyre does: every file, as Unicode.
It does not end a line at a lone CR, so a file that has one can fail the comparison.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from suite.data import SOURCE_REGEXES, read_source_text, sample_identifiers
from suite.dependencies import find_program
from suite.report import format_size
from suite.scenario import register_scenario
from suite.timing import measure_seconds

_RIPGREP_OPTIONS = "-uuu -a --crlf --no-config -o -H -n --column --no-heading"


def _run_search(argv, output_path):
    """Run `argv` with its output in `output_path`. Return its peak memory in bytes."""
    with output_path.open("wb") as output:
        process = subprocess.Popen(argv, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise subprocess.CalledProcessError(process.returncode, argv)
    return usage.ru_maxrss << 10


def _read_locations(output_path):
    """Return the (path, line number) pairs in the search output at `output_path`."""
    with output_path.open("rb") as output:
        return {tuple(line.split(b":")[:2]) for line in output}


def _make_flag_local(regex):
    """Return `regex` with a leading flag made local to it, so `(?i)x` becomes `(?i:x)`.

    ripgrep joins patterns, so a global flag would also apply to the next one.
    """
    has_flag = regex[:2] + regex[3:4] == b"(?)"
    return b"(?%s:%s)" % (regex[2:3], regex[4:]) if has_flag else regex


def _compare_searches(context, path, directory):
    pattern_path = Path(directory, "patterns")
    output_path = Path(directory, "output")
    ripgrep = find_program("rg"), *_RIPGREP_OPTIONS.split()
    searches = [
        ("1,000 literals", sample_identifiers(1000), "-Ff", "--literal-file"),
        (f"{len(SOURCE_REGEXES)} regexes", SOURCE_REGEXES, "-f", "-f"),
    ]
    if context.scan_paths:  # on generated text, this is `command.scan`
        searches.append(("1 literal", [b"deprecated"], "-Ff", "--literal-file"))
    for name, patterns, ripgrep_flag, vyre_flag in searches:
        pattern_path.write_bytes(b"\n".join(map(_make_flag_local, patterns)))
        vyre_argv = sys.executable, "-m", "vyre", "scan", vyre_flag, pattern_path, path
        run_vyre = partial(_run_search, vyre_argv, output_path)
        run_ripgrep = partial(
            _run_search, (*ripgrep, ripgrep_flag, pattern_path, path), output_path
        )
        run_ripgrep()
        expected = _read_locations(output_path)
        peak_bytes = run_vyre()
        if difference := _read_locations(output_path) ^ expected:
            raise ValueError(f"{name}: vyre and ripgrep differ at {difference.pop()}")
        label = f"{Path(path).name}, {name}: {len(expected):,} lines, {format_size(peak_bytes)}"
        context.add_row(label, measure_seconds(run_vyre), {"ripgrep": measure_seconds(run_ripgrep)})


@register_scenario("command.scan_files")
def measure_scan(context):
    """Time searches of `context.scan_paths`, or by default of up to 256 MiB of source text."""
    with tempfile.TemporaryDirectory() as directory:
        paths = context.scan_paths
        if not paths:
            paths = [Path(directory, "sources")]
            text = read_source_text(min(context.max_size, 256 << 20)).tobytes()
            paths[0].write_bytes(text.replace(b"\r", b" "))
        for path in paths:
            _compare_searches(context, path, directory)

"""The options that several commands share."""

import argparse
import re
from collections.abc import Callable, Sequence

import psutil

from vyre_conform.backends.python import count_devices
from vyre_conform.campaign.selection import parse_pattern, resolve_keywords, select_suites
from vyre_conform.check_ids import Pattern
from vyre_conform.suites import STRENGTHS, SUITES, Settings
from vyre_conform.suites.ops import find_unchecked_ops
from vyre_spec.certificate import MAX_SAMPLES, Strength
from vyre_spec.types import CORE_TYPES, VALUES

_SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600}
_DEFAULT_TIMEOUT_SECONDS = 120


def make_int_parser(minimum: int, maximum: int = 1 << 53) -> Callable[[str], int]:
    def parse_int(text: str) -> int:
        if not minimum <= int(text) <= maximum:
            raise argparse.ArgumentTypeError(
                f"{text} is outside the range {minimum} to {maximum:,}"
            )
        return int(text)

    return parse_int


def parse_duration(text: str) -> float:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smh]?)", text.strip())
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a positive duration such as 90s, 10m or 2h"
        )
    return float(match[1]) * _SECONDS_PER_UNIT[match[2]]


def add_backend_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--backend",
        help="a name, module:attribute or exec:COMMAND (default: wgpu, or cpu without an adapter)",
    )
    add(
        "--timeout",
        type=parse_duration,
        default=_DEFAULT_TIMEOUT_SECONDS,
        metavar="TIME",
        help=f"timeout per run (default: {_DEFAULT_TIMEOUT_SECONDS}s)",
    )


def select_backend(options: argparse.Namespace) -> str:
    """Return the backend specifier in `options`: by default wgpu if it has an adapter, or cpu."""
    if options.backend is not None:
        return str(options.backend)
    if count_devices("wgpu", options.timeout):
        return "wgpu"
    print("wgpu has no adapter, so the backend is cpu", flush=True)
    return "cpu"


def format_backend_options(specifier: str, timeout: float) -> list[str]:
    """Return the command-line arguments for the backend `specifier` with `timeout`."""
    timeout_arguments = [] if timeout == _DEFAULT_TIMEOUT_SECONDS else ["--timeout", f"{timeout:g}"]
    return ["--backend", specifier, *timeout_arguments]


def add_jobs_option(parser: argparse.ArgumentParser) -> None:
    process = psutil.Process()
    core_count = (
        len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    )
    default = min(core_count or 1, 16)
    parser.add_argument(
        "--jobs",
        type=make_int_parser(1, 1024),
        default=default,
        metavar="N",
        help=f"worker processes (default: {default})",
    )


def add_corpus_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    type_names = [type_.value for type_ in VALUES]
    add("--strength", choices=STRENGTHS, help="test level (default: quick)")
    add(
        "--seed",
        type=make_int_parser(0),
        metavar="N",
        help="random seed (default: 0)",
    )
    add(
        "--programs",
        type=make_int_parser(0),
        metavar="N",
        help="number of generated programs (default: set by --strength)",
    )
    add(
        "--samples",
        type=make_int_parser(1, MAX_SAMPLES),
        metavar="N",
        help="random inputs per operator (default: set by --strength)",
    )
    add(
        "--suites",
        nargs="+",
        choices=SUITES,
        default=list(SUITES),
        metavar="SUITE",
        help=f"suites to run, from {', '.join(SUITES)}",
    )
    add(
        "--types",
        nargs="+",
        choices=type_names,
        metavar="TYPE",
        help="types to test in addition to u32 and bool",
    )
    add("--skip-ops", nargs="+", default=[], metavar="NAME", help="ops or families to skip")


def add_keyword_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "-k",
        dest="keywords",
        action="append",
        default=[],
        metavar="PATTERN",
        help="select checks by id, by a part of one, or with * as a wildcard. Repeatable",
    )


def parse_corpus_options(
    options: argparse.Namespace, patterns: Sequence[Pattern] = ()
) -> tuple[Settings, tuple[str, ...]]:
    """Return the settings that `options` select, and their suites in which `patterns` can match."""
    strength: Strength = options.strength or "quick"
    sample_counts = STRENGTHS[strength]
    suites = select_suites((name for name in SUITES if name in options.suites), patterns)
    settings = Settings(
        options.seed or 0,
        sample_counts.programs if options.programs is None else options.programs,
        options.samples or sample_counts.samples,
        tuple(type_ for type_ in VALUES if type_ in (*CORE_TYPES, *(options.types or VALUES))),
        strength,
        find_unchecked_ops(options.skip_ops) if "ops" in suites else (),
    )
    return settings, suites


def parse_selection_options(
    options: argparse.Namespace,
) -> tuple[Settings, tuple[str, ...], tuple[Pattern, ...]]:
    """Return the settings, the suites and the patterns that `options` select, with their `-k`."""
    settings, suites = parse_corpus_options(options, list(map(parse_pattern, options.keywords)))
    patterns = resolve_keywords(options.keywords, suites, settings)
    return settings, select_suites(suites, patterns), patterns


def format_corpus_options(settings: Settings) -> list[str]:
    """Return the command-line arguments for `settings`, without those that are the default."""
    sample_counts = STRENGTHS[settings.strength]
    arguments = []
    for flag, value, default in [
        ("--strength", settings.strength, "quick"),
        ("--seed", settings.seed, 0),
        ("--programs", settings.programs, sample_counts.programs),
        ("--samples", settings.samples, sample_counts.samples),
    ]:
        if value != default:
            arguments += [flag, str(value)]
    return arguments if settings.types == VALUES else [*arguments, "--types", *settings.types]

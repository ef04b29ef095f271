"""Prove or refute each operator law, and each rewrite rule of a backend's optimizer."""

import argparse
from collections import Counter

from vyre_conform.campaign.proving import prove_laws
from vyre_conform.commands import options as shared
from vyre_conform.laws import proofs
from vyre_conform.plugins import OPS_GROUP
from vyre_conform.suites.errors import get_import_errors, raise_build_errors
from vyre_spec.backend import find_registered_backends
from vyre_spec.types import VALUES
from vyre_support.terminal import escape_control_characters


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    type_names = [type_.value for type_ in VALUES]
    add(
        "--backend", help="backend whose rewrite rules to prove (default: wgpu, if it is installed)"
    )
    add(
        "--types",
        nargs="+",
        choices=type_names,
        default=type_names,
        metavar="TYPE",
        help="types to prove on (default: all)",
    )
    add(
        "--timeout",
        type=shared.parse_duration,
        default=proofs.DEFAULT_TIMEOUT_SECONDS,
        metavar="TIME",
        help=f"timeout per solver query (default: {proofs.DEFAULT_TIMEOUT_SECONDS}s)",
    )
    shared.add_jobs_option(parser)


def main(options: argparse.Namespace) -> int:
    raise_build_errors(get_import_errors(OPS_GROUP).values())
    backend = options.backend or ("wgpu" if "wgpu" in find_registered_backends() else None)
    counts: Counter[str] = Counter()
    for law, results in prove_laws(backend, options.types, options.timeout, options.jobs):
        counts.update(result.status for result in results)
        if proved := [result.type for result in results if result.status == "proved"]:
            print(escape_control_characters(f"{law} on {', '.join(proved)}: proved"), flush=True)
        for result in (result for result in results if result.status != "proved"):
            print(escape_control_characters(str(result)), flush=True)
    print(f"{counts['proved']} proved, {counts['tested']} only tested, {counts['refuted']} refuted")
    return 1 if counts["refuted"] else 0

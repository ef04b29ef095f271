"""The `vyre-conform` command."""

import argparse
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from vyre_conform import __version__
from vyre_conform.commands import diff, export, mutants, prove, replay, run, verify
from vyre_conform.commands import list as list_command
from vyre_support.terminal import run_command


def main(argv: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(argv)
    # As `python -m` does, so that `module:attribute` resolves in the working directory.
    sys.path.append(str(Path.cwd()))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that cleanup stops the workers
    return run_command(lambda: options.command(options))


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vyre-conform")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (run, list_command, replay, verify, diff, export, prove, mutants):
        name = module.__name__.rpartition(".")[2]
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        subparser.set_defaults(command=module.main)
        module.configure_parser(subparser)
    return parser

"""`python -m vyre_spec`: validate programs and print schemas, with only vyre-spec installed."""

import argparse
import sys
from collections.abc import Sequence

from vyre_spec.schema import DOCUMENTS, generate_schema
from vyre_support.terminal import add_validate_options, run_command, validate_files


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m vyre_spec")
    commands = parser.add_subparsers(dest="command", required=True)
    validate = commands.add_parser("validate", help="check programs or plans")
    add_validate_options(validate.add_argument)
    schema = commands.add_parser("schema", help="print a JSON Schema")
    schema.add_argument("document", nargs="?", choices=DOCUMENTS, default="program")
    options = parser.parse_args(argv)
    if options.command == "schema":
        return run_command(lambda: _print_schema(options.document))
    return run_command(lambda: validate_files(options))


def _print_schema(document: str) -> int:
    sys.stdout.write(generate_schema(document))
    return 0


if __name__ == "__main__":
    sys.exit(main())

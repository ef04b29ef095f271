"""Compare two certificates. The exit status is 1 if the new one has a regression."""

import argparse
from pathlib import Path

from vyre_conform.report.certificate import find_inconsistencies
from vyre_conform.report.diff import iter_differences
from vyre_spec import VyreError
from vyre_spec.certificate import Certificate, load_certificate
from vyre_spec.documents import read_file
from vyre_support.terminal import escape_control_characters

_LABELS = {"change": "changed   ", "improvement": "improved  ", "regression": "REGRESSED "}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD", help="the baseline certificate")
    parser.add_argument("new", type=Path, metavar="NEW", help="the certificate to compare with it")


def main(options: argparse.Namespace) -> int:
    old = _load_consistent_certificate(options.old)
    new = _load_consistent_certificate(options.new)
    differences = list(iter_differences(old, new))
    for kind, label in _LABELS.items():
        for difference in differences:
            if difference.kind == kind:
                print(escape_control_characters(label + difference.text, keep=""))
    regression_count = sum(difference.kind == "regression" for difference in differences)
    if old.digest == new.digest:
        print("no differences")
    else:
        print(f"{regression_count} regression{'s' * (regression_count != 1)}")
    return 1 if regression_count else 0


def _load_consistent_certificate(path: Path) -> Certificate:
    try:
        certificate = load_certificate(read_file(path))
    except VyreError as error:
        raise VyreError(f"{path}: {error.cause}", error.fix) from None
    if inconsistency := next(find_inconsistencies(certificate), None):
        raise VyreError(f"{path} is not valid: {inconsistency}", "write it again with `run`")
    return certificate

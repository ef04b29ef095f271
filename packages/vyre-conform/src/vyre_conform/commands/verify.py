"""Check a certificate."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

from vyre_conform.campaign.worker import describe_installed_suite, describe_suite
from vyre_conform.report import summary
from vyre_conform.report.certificate import compute_corpus_hash, find_inconsistencies
from vyre_conform.report.levels import LEVELS, SCOPES, get_levels, is_below
from vyre_spec.certificate import Certificate, Level, load_certificate
from vyre_spec.documents import read_file
from vyre_support.terminal import escape_control_characters

_REQUIRABLE_LEVELS = LEVELS[LEVELS.index("partial") :]


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("certificate", type=Path, metavar="CERTIFICATE")
    add("--key", type=Path, help="require a signature that matches this public key")
    add("--corpus", action="store_true", help="regenerate the checks and compare the corpus hash")
    add(
        "--require",
        type=_parse_requirement,
        action="append",
        default=[],
        metavar="TRACK=LEVEL",
        help="fail unless the track has at least this level, as in core=standard. Repeatable",
    )


def _parse_requirement(text: str) -> tuple[str, Level]:
    scope, _, level = text.partition("=")
    if scope not in SCOPES or level not in _REQUIRABLE_LEVELS:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not TRACK=LEVEL, with a track from {', '.join(SCOPES)} "
            f"and a level from {', '.join(_REQUIRABLE_LEVELS)}"
        )
    return scope, level


def main(options: argparse.Namespace) -> int:
    certificate = load_certificate(read_file(options.certificate))
    errors = [*find_inconsistencies(certificate), *_find_signature_errors(certificate, options.key)]
    unmet = []
    if options.corpus and not errors and (corpus_error := _find_corpus_error(certificate)):
        suite = describe_suite(certificate.suite_version, certificate.corpus.hypothesis_version)
        if suite == describe_installed_suite() or not certificate.finished:
            errors.append(corpus_error)
        else:
            unmet.append(
                f"CORPUS NOT CHECKED: another version of the suite made this certificate: {suite}. "
                f"This is {describe_installed_suite()}; install that version to check its corpus"
            )
    if errors:
        _print_lines(f"NOT VALID: {error}" for error in errors)
        return 1
    levels = get_levels(certificate)
    unmet += [
        f"REQUIREMENT NOT MET: {scope} has level {levels[scope]}, but {level} is required"
        for scope, level in options.require
        if is_below(levels[scope], level)
    ]
    print(*summary.format_summary(certificate), summary.format_totals(certificate.counts), sep="\n")
    _print_lines([_describe_signature(certificate, options.key), *unmet])
    return 1 if unmet else summary.get_exit_status(certificate.counts)


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(escape_control_characters(line, keep=""))


def _describe_signature(certificate: Certificate, key_path: Path | None) -> str:
    if certificate.seal is None:
        return "valid, but not signed: anyone could have written it"
    if key_path:
        return "valid, and signed by the given key"
    return f"valid, and signed by {certificate.seal.public_key}; pass --key to verify the signer"


def _find_corpus_error(certificate: Certificate) -> str | None:
    if not certificate.finished:
        return "the corpus cannot be regenerated, because the run stopped early"
    regenerated_hash = compute_corpus_hash(certificate)
    if regenerated_hash == certificate.corpus.hash:
        return None
    return (
        f"corpus hash {certificate.corpus.hash} differs from the regenerated {regenerated_hash}; "
        "was it written with other versions of the op libraries or NumPy?"
    )


def _find_signature_errors(certificate: Certificate, key_path: Path | None) -> Iterator[str]:
    if certificate.seal is None:
        yield from ["--key was passed, but the certificate is not signed"] if key_path else []
        return
    from vyre_conform.report import signing  # optional dependency

    if not signing.verify_signature(certificate.seal, certificate.digest):
        yield f"the signature does not match digest {certificate.digest}"
    if key_path and signing.load_public_key(key_path) != certificate.seal.public_key:
        yield f"the certificate is signed by another key: {certificate.seal.public_key}"

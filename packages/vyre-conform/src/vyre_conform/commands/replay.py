"""Run case files."""

import argparse
import os
from contextlib import closing
from pathlib import Path

from vyre_conform.backends import IsolatedBackend, connect_backend
from vyre_conform.campaign.runner import TimedBackend
from vyre_conform.campaign.shard import CheckResult
from vyre_conform.check import describe_missing_features
from vyre_conform.commands import options as shared
from vyre_conform.report.summary import format_totals, get_exit_status
from vyre_conform.suites.invariants import DeterminismCheck, OptimizerCheck, convert_test_case
from vyre_conform.trial import Trial
from vyre_spec import LimitError, VyreError, load_case
from vyre_spec.arguments import bind, grid
from vyre_spec.certificate import Counts
from vyre_spec.documents import read_file
from vyre_support.terminal import escape_control_characters

_RESULT_LABELS = {
    "passed": "ok    ",
    "failed": "FAILED",
    "unsupported": "skip  ",
    "refused": "limit ",
}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    shared.add_backend_options(parser)
    parser.add_argument("cases", nargs="+", type=Path, metavar="CASE", help="a file or a directory")


def main(options: argparse.Namespace) -> int:
    counts = dict.fromkeys(_RESULT_LABELS, 0)
    with closing(connect_backend(shared.select_backend(options), options.timeout)) as backend:
        for case_path in options.cases:
            is_directory = os.path.isdir(case_path)  # noqa: PTH112 - never raises
            for path in (is_directory and sorted(case_path.glob("*.json"))) or [case_path]:
                result, detail = _replay_case(path, backend)
                print(
                    escape_control_characters(
                        f"{_RESULT_LABELS[result]} {path}{detail and ': '}{detail}"
                    ),
                    flush=True,
                )
                counts[result] += 1
    print(format_totals(Counts(**counts)))
    return get_exit_status(Counts(**counts))


def _replay_case(path: Path, backend: IsolatedBackend) -> tuple[CheckResult, str]:
    """Run the case file `path` on `backend`, and return the result and its explanation.

    The case runs repeatedly and through the optimizer, since either may have been how it failed.
    """
    try:
        trial = Trial.from_case(load_case(read_file(path)))
        grid(trial.program, trial.workgroups)
        bind(trial.program.buffers, trial.inputs, trial.sizes)
    except VyreError as error:
        return "failed", f"invalid case file: {error}"
    if missing_features := trial.required_features - backend.supported_features:
        return "unsupported", describe_missing_features(missing_features)
    recorder = TimedBackend(backend)
    for kind in (DeterminismCheck, OptimizerCheck):
        variant = convert_test_case(trial, kind, trial.about)
        if variant.required_features <= backend.supported_features:
            if mismatch := variant.fault_on(recorder):
                return "failed", mismatch
            if isinstance(recorder.last_error, LimitError):
                return "refused", recorder.last_error.cause
    return "passed", ""

"""Converts checks to case files, and fits them into a size limit."""

import json
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from vyre_conform.campaign.selection import SelectedJob
from vyre_conform.check import Check
from vyre_conform.export.sampling import sample_rows
from vyre_conform.suites.errors import raise_build_errors
from vyre_conform.trial import Trial, ceil_div

TOO_LARGE = "too large"
_NOT_A_PROGRAM = "not a single program"
_MIN_BYTES_PER_ELEMENT = 2
_BLOCK_BYTES = 4096
"""Files count in whole blocks, so that the limit also holds for their size on disk."""
_MAX_PREFERRED_BYTES = 3 * _BLOCK_BYTES
"""Sampled cases up to this size are preferred, since each may be the only test of an operator."""
_RESERVED_FRACTION = 0.5
"""The part of the limit that is divided equally among the suites."""


@dataclass(frozen=True)
class ExportedCheck:
    id: str
    compressed_case: bytes = b""
    byte_count: int = 0
    is_sampled: bool = False
    omission: str | None = None
    """The reason why the check has no case file."""

    @property
    def suite(self) -> str:
        return self.id.partition("/")[0]

    @property
    def file_name(self) -> str:
        return f"{self.id.replace('/', '--')}.json"

    @property
    def case(self) -> bytes:
        return zlib.decompress(self.compressed_case)


def export_job(job: SelectedJob, max_bytes: int | None) -> list[ExportedCheck]:
    """Convert the checks of `job`: whole if `max_bytes` is None, and otherwise with fewer rows."""
    return [_export_check(check_id, check, max_bytes) for check_id, check in job.iter_checks()]


def _export_check(check_id: str, check: Check, max_bytes: int | None) -> ExportedCheck:
    raise_build_errors([check])
    if not isinstance(check, Trial):
        return ExportedCheck(check_id, omission=_NOT_A_PROGRAM)
    check = check.with_expected_output()
    if max_bytes is None:
        trial = check
        text = trial.to_case()
    else:
        trial = sample_rows(check)
        if _count_elements(trial) * _MIN_BYTES_PER_ELEMENT > max_bytes:
            return ExportedCheck(check_id, omission=TOO_LARGE)
        text = _minify_case(trial.to_case())
    case = text.encode()
    return ExportedCheck(check_id, zlib.compress(case, 1), len(case), trial is not check)


def _count_elements(trial: Trial) -> int:
    """Return the number of values in the inputs and the expected outputs of `trial`."""
    outputs = trial.expected.values() if isinstance(trial.expected, Mapping) else ()
    return sum(array.size for array in (*trial.inputs.values(), *outputs))


def _minify_case(text: str) -> str:
    fields = (
        f'"{name}":{json.dumps(value, separators=(",", ":"))}'
        for name, value in json.loads(text).items()
    )
    return "{" + ",\n".join(fields) + "}\n"


def fit_into_limit(checks: Sequence[ExportedCheck], max_bytes: int) -> list[ExportedCheck]:
    """Return `checks`, with cases omitted so that they and the list of omissions fit `max_bytes`.

    The smallest cases are kept, which keeps the most. Each suite first fills a reserved share of
    the limit, so that a suite of large programs is still represented.
    """
    candidates = sorted(
        (check for check in checks if not check.omission), key=attrgetter("byte_count")
    )
    suite_count = len({check.suite for check in candidates})
    bytes_by_suite: Counter[str] = Counter()
    reserved_ids = set()
    for check in candidates:
        bytes_by_suite[check.suite] += _round_up_to_block(check.byte_count)
        if bytes_by_suite[check.suite] * suite_count <= max_bytes * _RESERVED_FRACTION:
            reserved_ids.add(check.id)

    def get_priority(check: ExportedCheck) -> tuple[bool, bool]:
        is_preferred = check.is_sampled and check.byte_count <= _MAX_PREFERRED_BYTES
        return check.id not in reserved_ids, not is_preferred

    fitted = {check.id: replace(check, omission=check.omission or TOO_LARGE) for check in checks}
    free_bytes = max_bytes - _round_up_to_block(len(format_omissions(list(fitted.values()))))
    for check in sorted(candidates, key=get_priority):
        added_bytes = _round_up_to_block(check.byte_count)
        if added_bytes < free_bytes:
            fitted[check.id] = check
            free_bytes -= added_bytes
    return list(fitted.values())


def _round_up_to_block(byte_count: int) -> int:
    return ceil_div(byte_count, _BLOCK_BYTES) * _BLOCK_BYTES


def format_omissions(checks: Sequence[ExportedCheck]) -> bytes:
    """Return a line with the id and the reason for each of `checks` that has no case file."""
    return "".join(
        f"{check.id}  # {check.omission}\n" for check in checks if check.omission
    ).encode()

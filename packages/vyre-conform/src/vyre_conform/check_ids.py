"""Check ids, and the patterns that match them.

An id is `suite/job/check`, made from the suite's name, `Job.name` and `Check.about`. The last
segment is omitted if it would only repeat the job. A subcheck adds a segment to its parent's id.
"""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatchcase

from vyre_spec import VyreError

_MAX_SEGMENT_LENGTH = 64
_SYMBOL_NAMES = {
    "<<": "shl",
    ">>": "shr",
    "<=": "le",
    ">=": "ge",
    "==": "eq",
    "!=": "ne",
    "<": "lt",
    ">": "gt",
    "+": "plus",
    "-": "minus",
    "*": "times",
    "/": "div",
    "%": "mod",
    "&": "and",
    "|": "or",
    "^": "xor",
    "~": "not",
}
_TOKEN = re.compile(r"\w+(?:[.-]\w+)*|<<|>>|[<>=!]=|(?<= )[<>/]|[-+*%&|^~]", re.ASCII)
"""A word or an operator. The brackets of `cast<u32>` are not operators."""
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d),(?=\d{3}\b)")
_POWER_SIGN = re.compile(r"(?<=\d)\^(?=\d)")
_INPUT_SEED = re.compile(r", seed \d+")
"""The seed of a check's random inputs. A program "of seed N" is a different check for each N."""
_PATTERN = re.compile(r"[a-z0-9_.*/-]+")


def make_segment(text: str) -> str:
    """Return `text` as lowercase words joined by hyphens, with its operators spelled out.

    A long result is truncated, and ends in a hash of the whole.
    """
    segment = _join_words(text)
    if len(segment) > _MAX_SEGMENT_LENGTH:
        return append_hash(segment[:_MAX_SEGMENT_LENGTH].rpartition("-")[0] or "check", segment)
    return segment or append_hash("check", text)


def append_hash(segment: str, text: str) -> str:
    """Return `segment` with a short hash of `text`, to distinguish it from equal segments."""
    return f"{segment}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:6]}"


def _join_words(text: str) -> str:
    tokens = _TOKEN.findall(_THOUSANDS_SEPARATOR.sub("", _POWER_SIGN.sub(" pow ", text)).lower())
    return "-".join(_SYMBOL_NAMES.get(token, token) for token in tokens)


class CheckIdAllocator:
    """Assigns unique ids to the checks of one job, or to the subchecks of one check."""

    def __init__(self, parent_id: str, job_name: str) -> None:
        self._parent_id = parent_id
        self._job_name = job_name
        self._descriptions_by_id: dict[str, str] = {}
        self._use_counts: Counter[str] = Counter()

    def allocate_check_id(self, about: str) -> str:
        """Return the id of the job's next check, whose description is `about`."""
        about = _INPUT_SEED.sub("", about)
        detail = self._remove_job_name(about)
        first_clause = _join_words(about.partition("; ")[0])
        suite = self._parent_id.partition("/")[0]
        repeats_suite = _join_words(detail) in ("", suite, suite.removesuffix("s"))
        repeats_job = f"{_join_words(self._job_name)}-".startswith(f"{first_clause}-")
        if repeats_suite or repeats_job:
            return self._number_repeats(self._parent_id)
        return self._add_segment(detail)

    def allocate_subcheck_id(self, about: str) -> str:
        """Return the id of the next subcheck, whose description is `about`."""
        return self._add_segment(self._remove_job_name(about))

    def _remove_job_name(self, about: str) -> str:
        return re.sub(rf"(?<!\w){re.escape(self._job_name)}(?!\w)", " ", about, count=1)

    def _add_segment(self, description: str) -> str:
        check_id = f"{self._parent_id}/{make_segment(description)}"
        if self._descriptions_by_id.setdefault(check_id, description) != description:
            check_id = append_hash(check_id, description)
        return self._number_repeats(check_id)

    def _number_repeats(self, check_id: str) -> str:
        """Return `check_id`, with a part number appended if it was used before.

        This distinguishes checks with equal descriptions, such as the chunks of a large input.
        """
        self._use_counts[check_id] += 1
        count = self._use_counts[check_id]
        return check_id if count == 1 else f"{check_id}/part-{count}"


def is_within(check_id: str, ancestor_id: str) -> bool:
    """Return whether `check_id` is `ancestor_id`, or adds segments to it."""
    return f"{check_id}/".startswith(f"{ancestor_id}/")


@dataclass(frozen=True)
class Pattern:
    """Matches the ids that equal `text` or add segments to it. `*` matches any characters."""

    text: str

    def __post_init__(self) -> None:
        if not _PATTERN.fullmatch(self.text):
            raise VyreError(
                f"{self.text!r:.80} is not a check id or a pattern",
                "use one id from `vyre-conform list`, a part of one, or * as a wildcard",
            )

    def matches(self, check_id: str) -> bool:
        return fnmatchcase(f"{check_id}/", f"{self.text}/*")

    def selects(self, check_id: str) -> bool:
        """Return whether this matches `check_id`, or names one of its subchecks."""
        return self.matches(check_id) or is_within(self.text, check_id)

    def may_match_within(self, ancestor_id: str) -> bool:
        """Return whether this can match a check of the suite or job `ancestor_id`."""
        prefix, wildcard, _ = self.text.partition("*")
        if not wildcard:
            return self.selects(ancestor_id)
        return f"{ancestor_id}/".startswith(prefix) or prefix.startswith(f"{ancestor_id}/")

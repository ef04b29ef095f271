"""A shard is one job on one backend: the unit of scheduling, retry and checkpointing."""

from collections import Counter
from typing import Literal, get_args

from pydantic import BaseModel

from vyre_spec.certificate import LawResult, Result

CheckResult = Literal[Result, "refused", "xfailed"]
"""The field of `Counts` that counts a check."""
CHECK_RESULTS: tuple[CheckResult, ...] = get_args(CheckResult)

REFUSAL_SEPARATOR = " Refused: "
"""In an entry of `limits`, separates the description of the check from the backend's reason."""

_MAX_LISTING_LINES = 30


class Counterexample(BaseModel):
    fault: str
    listing: str
    statements: int
    case: str


class Failure(BaseModel):
    id: str = ""
    about: str
    fault: str
    counterexample: Counterexample | None = None

    @property
    def text(self) -> str:
        """The failure as text, with the start and the end of the shrunk trial's listing."""
        counterexample = self.counterexample
        lines = counterexample.listing.splitlines() if counterexample else []
        if len(lines) > _MAX_LISTING_LINES:
            lines[_MAX_LISTING_LINES * 2 // 3 : -_MAX_LISTING_LINES // 3] = ["..."]
        mismatch = counterexample.fault if counterexample else self.fault
        return "\n".join(
            [self.id, f"  {self.about}", f"  {mismatch}", *(f"  | {line:.200}" for line in lines)]
        )


class CheckRecord(BaseModel):
    """The result of one check. A check whose subchecks fail is recorded as those subchecks."""

    id: str
    parent_id: str | None = None
    """For a subcheck, the id of the check that it localizes."""
    result: CheckResult
    reason: str = ""
    """Why the check did not pass."""
    seconds: float = 0


class Shard(BaseModel):
    """The results of one job. The field names are the keys of the checkpoint log."""

    job_id: str
    is_complete: bool = True
    """Whether every check of the job has a record."""
    programs: int = 0
    machine: str = ""
    """The backend, adapter and suite version, which must be equal across a certificate's shards."""
    digest: str = ""
    counts: dict[str, Counter[CheckResult]] = {}
    """Result counts by scope: `all`, `core`, or a track name."""
    records: list[CheckRecord] = []
    laws: list[LawResult] = []
    coverage: int = 0
    limits: list[str] = []
    failures: list[Failure] = []
    expected_failures: list[Failure] = []
    backend_seconds: float = 0
    own_seconds: float = 0

    @property
    def suite(self) -> str:
        return self.job_id.partition("/")[0]
